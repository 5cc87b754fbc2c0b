"""``bayesda report``."""

from pathlib import Path
from typing import Annotated

import bayesda
from bayesda._base.atomic import check_target
from bayesda._base.progress import track
from bayesda._cli.options import ModelPath, option, say
from bayesda._cli.reading import Reading, reads_tables


@reads_tables
def report(
    reading: Reading,
    model: ModelPath,
    output: Annotated[Path, option("The page to write.", "--output", "-o")],
    table: Annotated[Path | None, option("The samples, to check the model and draw them.")] = None,
) -> None:
    """Write one self-contained HTML page about a model."""
    check_target(output, inputs=[model, table, reading.labels])
    if table is None and (reading.layout.label or reading.labels):
        raise ValueError("labels need their samples: add --table")
    fit = bayesda.load(model)
    read = reading.open(table, fit) if table else None
    with track("Making the page"):
        bayesda.report(fit, output, *((read.values, read.labels) if read else ()), progress=True)
    say(f"Saved {output}")
