"""The ``--scheduler`` option."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from bayesda._base.extras import require
from bayesda._cli.options import option

Scheduler = Annotated[str | None, option("Work on the Dask cluster whose scheduler is here.")]


@contextlib.contextmanager
def placing(address: str | None) -> Iterator[Callable[[Any], Any]]:
    """Yield a function that puts a table on the cluster or, without one, returns it as it is."""
    if address is None:
        yield lambda table: table
        return
    from bayesda._tables.partitions import partition

    with require("distributed", "dask").Client(address, timeout=10) as client:
        threads = max(sum(client.nthreads().values()), 1)
        yield lambda table: table and partition(table, "the table", least=threads)
