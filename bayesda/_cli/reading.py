"""The options that say how to read a table, which every command that reads one takes."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_type_hints

import bayesda
from bayesda._base.errors import listing, warn
from bayesda._base.progress import track
from bayesda._cli.options import option, say
from bayesda._files.layout import Layout, ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from bayesda._files.tables import Contents

_Labels = Annotated[
    Path | None, option("Take --label from this file, by sample id.", "--labels", "--metadata")
]


@dataclasses.dataclass(frozen=True)
class Reading:
    """What the user said about the tables, and the file of labels if there is one."""

    layout: Layout
    labels: Path | None

    def open(
        self,
        path: Path,
        model: "bayesda.Fit | None" = None,
        weights: str | None = None,
        groups: str | None = None,
    ) -> "Contents":
        """Read a table, as the model's own was read if there is one, and say what was read."""
        from bayesda._files.tables import open_table

        layout = dataclasses.replace(self.layout, weights=weights, groups=groups)
        if self.labels:
            if not (layout.label or groups):
                raise ValueError(
                    f"name the column of {self.labels} that holds the labels, with --label"
                )
            layout = dataclasses.replace(layout, label=None, groups=None)
        if model:
            left_out = tuple(model.options.get("source", {}).get("left_out", ()))
            layout = dataclasses.replace(layout, model_bins=model.bins, model_left_out=left_out)
        with track(f"Reading {path}"):
            table = open_table(path, layout)
            line = table.describe()
        say(f"Read {line}")
        if not self.labels:
            return table
        labels, grouping = (
            self._joined(self.labels, column, table) if column else None
            for column in (self.layout.label, groups)
        )
        return dataclasses.replace(table, labels=labels, groups=grouping)

    def _joined(self, path: Path, column: str, table: "Contents") -> "pd.Series":
        labels = bayesda.read_labels(path, column, encoding=self.layout.encoding)
        ids = table.values.row_names
        missing = ids.difference(labels.index, sort=False)
        if len(missing) == len(ids):
            raise ValueError(
                f"{self.labels} has the ids {listing(labels.index, 3)}, and none of the table's, "
                f"{listing(ids, 3)}"
            )
        if len(missing):
            warn(f"{self.labels} has no row for the samples {listing(missing)}; they get no label")
        return labels.reindex(ids, fill_value="")


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's ``reading`` parameter by ``--labels`` and the reader's own options."""
    shared = list(_flags())
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def run(labels: Path | None, **arguments: Any) -> None:
        given = {p.name: arguments.pop(p.name) for p in shared}
        layout = Layout(**{name: x for name, x in given.items() if x is not None})
        command(reading=Reading(layout, labels), **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own]
    parameters += [*shared, _keyword("labels", None, _Labels)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def _flags() -> Iterator[inspect.Parameter]:
    for name, hint in get_type_hints(ReadOptions, include_extras=True).items():
        if hasattr(hint, "__metadata__"):
            kind, flag = get_args(hint)
            default = None if flag.kind else getattr(ReadOptions, name)
            yield _keyword(
                name, default, Annotated[flag.kind or kind, option(flag.help, *flag.spellings)]
            )


def _keyword(name: str, default: object, annotation: object) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)
