"""The options that say how to read a table, which every command that reads one takes."""

import contextlib
import dataclasses
import functools
import inspect
import os
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_type_hints

import typer

import bayesda
from bayesda._base.atomic import PathLike
from bayesda._base.progress import track
from bayesda._cli.options import option, say
from bayesda._files.layout import Layout, ReadOptions

if TYPE_CHECKING:
    from bayesda._files.tables import Contents
    from bayesda._tables.histograms import Histograms

_Backend = Annotated[str | None, option("auto, numba for the CPU, or jax for an accelerator.")]
_AbsentAsZero = Annotated[
    bool, option("For another cohort: the model's bins that it lacks are zero.", "--absent-as-zero")
]
#: What a model remembers of the options, and applies to later tables.
_INHERITED = ("rank", "below_detection", "blank_as_zero", "repeats")


@dataclasses.dataclass(frozen=True)
class Reading:
    """What the user said about the tables, and the whole command."""

    layout: Layout
    absent_as_zero: bool
    command: str

    @property
    def labels(self) -> PathLike | None:
        """The file of metadata, if there is one."""
        return self.layout.metadata

    def open(
        self,
        path: Path,
        model: "bayesda.Fit | bayesda.Metric | None" = None,
        *,
        weights: str | None = None,
        notes: Iterable[str | None] = (),
    ) -> "Contents":
        """Read a table, as the model's own was read if there is one, and say what was read."""
        from bayesda._files.tables import open_table
        from bayesda._fitting.result import as_metric
        from bayesda._tables.checks import check_entries

        layout = dataclasses.replace(self.layout, weights=weights)
        layout = dataclasses.replace(layout, notes=(*layout.notes, *filter(None, notes)))
        if self.labels and not (layout.label or layout.notes or layout.where):
            raise ValueError(
                f"name the column of {self.labels} that holds the labels, with --label"
            )
        with track(f"Reading {path}"):
            read = open_table(path, _as_for(model, layout) if model else layout)
            say("\n  ".join([f"Read {read.describe()}", *read.account]))
            check_entries(read.values, str(path))
        if model and (
            self.absent_as_zero
            or read.listed
            or read.values.words
            or as_metric(model).scale == "tf-idf"
        ):
            values, said = adopted(model, read.values)
            read = dataclasses.replace(read, values=values, account=(*read.account, said))
        return read

    def other(self) -> "Reading":
        """For a second table, to which the labels and the choice of samples do not apply."""
        roles = tuple(self.layout.roles)
        layout = dataclasses.replace(
            self.layout, label=None, metadata=None, where=(), notes=roles, lenient=True
        )
        return dataclasses.replace(self, layout=layout)

    def sourced(self, path: Path, read: "Contents") -> "Histograms":
        """A table that tells its fit how it was read."""
        from bayesda._tables.histograms import Source

        record = {name: getattr(self.layout, name) for name in _INHERITED}
        record |= {"filtered": read.filtered, "account": read.account, "command": self.command}
        return dataclasses.replace(read.values, source=Source(path.name, read.left_out, record))

    def model_and_table(
        self, first: Path, table: Path | None
    ) -> "tuple[bayesda.Fit | bayesda.Metric | None, Path | None]":
        """Settle arguments that are a model and perhaps a table, or a table alone."""
        from bayesda._base.archive import is_archive

        return (bayesda.load(first), table) if table or is_archive(first) else (None, first)


def adopted(model: "bayesda.Fit | bayesda.Metric", table: "Histograms") -> "tuple[Histograms, str]":
    """Put a table in a model's bins, and say what that took."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = model.align(table)  # type: ignore[arg-type, assignment]
    nothing = "the model knows all its words" if table.words else "it has exactly the model's bins"
    said = str(caught[0].message) if caught else nothing
    say(f"  {(said := said[0].upper() + said[1:])}")
    return table, said


def _as_for(model: "bayesda.Fit | bayesda.Metric", layout: Layout) -> Layout:
    options = model.options if isinstance(model, bayesda.Fit) else {}
    record = options.get("reading", {})
    return dataclasses.replace(
        layout,
        model_bins=model.bins,
        model_left_out=tuple(options.get("source", {}).get("left_out", ())),
        model_filtered=tuple(record.get("filtered", ())),
        **{name: getattr(layout, name) or record[name] for name in _INHERITED if name in record},
    )


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's ``reading`` parameter by the reader's options."""
    shared = list(_flags())
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def run(
        context: typer.Context,
        absent_as_zero: bool = False,
        backend: str | None = None,
        **arguments: Any,
    ) -> None:
        given = {p.name: arguments.pop(p.name) for p in shared}
        layout = Layout(**{name: x for name, x in given.items() if x is not None})
        typed = shlex.join(["bayesda", *(context.obj or ())])
        with _preferring(backend):
            command(reading=Reading(layout, absent_as_zero, typed), **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own]
    parameters += [*shared, _keyword("context", inspect.Parameter.empty, typer.Context)]
    if command.__name__ not in ("search", "embed"):  # which have only one
        parameters.append(_keyword("backend", None, _Backend))
    if any(p.name == "model" for p in own):
        parameters.append(_keyword("absent_as_zero", False, _AbsentAsZero))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


@contextlib.contextmanager
def _preferring(backend: str | None) -> Iterator[None]:
    """Choose for every step of a command, on whichever thread it runs."""
    from bayesda._base.arrays import PREFERENCE, preferred

    before = os.environ.get(PREFERENCE, "")
    os.environ[PREFERENCE] = preferred(backend or "auto")
    try:
        yield
    finally:
        os.environ[PREFERENCE] = before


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
