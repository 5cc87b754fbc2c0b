"""The options that say how to read a table, which every command that reads one takes."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import bayesda
from bayesda._base.errors import listing, warn
from bayesda._cli.options import option, say

if TYPE_CHECKING:
    from bayesda._files.tables import Table


@dataclasses.dataclass(frozen=True)
class Reading:
    """One field for each option."""

    transpose: Annotated[bool | None, option("Whether the bins are in rows.")] = None
    id: Annotated[str | None, option("The column of sample ids.", "--id", "--id-column")] = None
    label: Annotated[
        str | None, option("The column of labels, which is no bin.", "--label", "--label-column")
    ] = None
    labels: Annotated[
        Path | None, option("Take --label from this file, by sample id.", "--labels", "--metadata")
    ] = None
    columns: Annotated[list[str] | None, option("The bins to keep: A,B or FIRST:LAST.")] = None
    drop: Annotated[list[str] | None, option("Columns to leave out: A,B or FIRST:LAST.")] = None
    sep: Annotated[str | None, option("The separator, if it is not found.")] = None
    decimal: Annotated[str | None, option("The decimal mark: . or ,")] = None
    encoding: Annotated[str, option("The text encoding.")] = "utf-8"
    header: Annotated[bool | None, option("Whether a first row of numbers is a header.")] = None
    sheet: Annotated[str | None, option("The Excel sheet, .npz array or AnnData layer.")] = None

    def open(self, path: Path, model: "bayesda.Fit | None" = None, **extra: Any) -> "Table":
        """Read a table, as the model's own was read if there is one, and say what was read."""
        from bayesda._files.layout import Layout
        from bayesda._files.tables import open_table

        given = {name: x for name, x in dataclasses.asdict(self).items() if x is not None}
        if given.pop("labels", None) and not given.pop("label", None):
            raise ValueError(
                f"name the column of {self.labels} that holds the labels, with --label"
            )
        if model:
            source = model.options.get("source", {})
            given |= {"model_bins": model.bins, "model_left_out": tuple(source.get("left_out", ()))}
        table = open_table(path, Layout(**given, **extra))
        say(f"Read {table.describe()}")
        return self._with_labels(table) if self.labels else table

    def _with_labels(self, table: "Table") -> "Table":
        assert self.labels is not None
        assert self.label is not None
        labels, ids = (
            bayesda.read_labels(self.labels, self.label, encoding=self.encoding),
            table.values.ids,
        )
        missing = ids.difference(labels.index, sort=False)
        if len(missing) == len(ids):
            raise ValueError(
                f"{self.labels} has the ids {listing(labels.index, 3)}, and none of the table's, "
                f"{listing(ids, 3)}"
            )
        if len(missing):
            warn(f"{self.labels} has no row for the samples {listing(missing)}; they get no label")
        return dataclasses.replace(table, labels=labels.reindex(ids, fill_value=""))


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's ``reading`` parameter by one option for each field of ``Reading``."""
    shared = inspect.signature(Reading).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        reading = Reading(**{name: arguments.pop(name) for name in shared})
        command(reading=reading, **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
