"""The options that say how to read a table, which every command that reads one takes."""

import contextlib
import dataclasses
import functools
import inspect
import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bayesda
from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing, warn
from bayesda._base.progress import track
from bayesda._cli.guards import refuse
from bayesda._cli.options import depth_in, keyword, option, say
from bayesda._files.layout import FLAGS, Layout, flag_of

if TYPE_CHECKING:
    from bayesda._files.reader import Contents
    from bayesda._files.with_model import Model
    from bayesda._tables.histograms import Histograms
    from bayesda._tables.labels import Labels


#: Depths differ greatly if the deepest sample has so many times the counts of the shallowest.
_UNEVEN = 10
_Backend = Annotated[str | None, option("auto, numba for the CPU, or jax for an accelerator.")]
_AbsentAsZero = Annotated[
    bool | None, option("For another cohort: the model's bins that it lacks are zero.")
]


@dataclasses.dataclass(frozen=True)
class Reading:
    """What the user said about the tables, and the whole command."""

    layout: Layout
    given: tuple[str, ...]  # the options that were typed, even if with an empty value
    absent_as_zero: bool | None
    backend: str | None
    command: str

    @property
    def labels(self) -> PathLike | None:
        """The file of metadata, if there is one."""
        return self.layout.metadata

    def open(
        self,
        path: Path,
        model: "Model | None" = None,
        *,
        weights: str | None = None,
        notes: Iterable[str | None] = (),
        labelled: bool = False,
        compares: bool = False,
    ) -> "Contents":
        """Read a command's only table, as the model's own was read, and say what was read.

        Args:
            path: The table.
            model: Its record supplies the options that the user has not given.
            weights: The column of weights.
            notes: Further columns that describe the samples.
            labelled: The command wants labels, so the model's column stands in for ``--label``.
            compares: The command compares groups, and so can apply ``rank_to_compare``.
        """
        from bayesda._files.layout import refuse_unused
        from bayesda._files.with_model import usual_label

        layout = dataclasses.replace(self.layout, weights=weights, notes=(*filter(None, notes),))
        if model is not None and labelled:
            layout = dataclasses.replace(layout, usual_label=usual_label(model))
        if not compares:
            self._refuse_idle_rank(model)
        read = self._read(path, layout, model)
        refuse_unused(self.layout, [read.kind])
        return read

    def open_two(
        self, path: Path, other: Path | None, model: "Model"
    ) -> "tuple[Contents, Contents | None]":
        """Read a table and perhaps a second, to which the labels and ``--where`` do not apply."""
        from bayesda._files.layout import refuse_unused

        if other is None:
            return self.open(path, model), None
        self._refuse_idle_rank(model)
        roles = tuple(self.layout.roles)
        for_other = dataclasses.replace(
            self.layout, label=None, metadata=None, where=(), notes=roles, lenient=True
        )
        first = self._read(path, self.layout, model)
        second = self._read(other, for_other, model)
        refuse_unused(self.layout, [first.kind, second.kind])
        return first, second

    def subjects(
        self,
        read: "Contents",
        model: "bayesda.Metric | None",
        strata: str | None,
        independent: bool,
    ) -> "Labels | None":
        """Return what to pass as ``strata``. If no subjects are known, but seem to exist, ask."""
        from bayesda._metric.metric import has_subjects
        from bayesda._study.design import nested_columns

        if strata:
            refuse({"--independent": independent}, "--strata says that the samples are not")
            return read.note(strata)
        if model is not None and has_subjects(model):
            return range(len(read.values)) if independent else None
        nested = (
            [] if independent or read.labels is None else nested_columns(read.notes, read.labels)
        )
        if nested:
            (name, count), others = nested[0], [name for name, _ in nested[1:]]
            raise ValueError(
                f"the column {name!r} puts the {len(read.values):,} samples in {count:,} sets, and "
                "the samples of a set share their label, as those of one subject would. "
                + (f"The same goes for {listing(others)}. " if others else "")
                + "Samples that go together would make a p-value far too small. Name the column "
                f"of subjects, as in --strata {shlex.quote(name)}, or pass --independent"
            )
        return None

    def rank_to_compare(self, model: "Model | None") -> str | None:
        """Return ``--rank`` if the table was not collapsed to it, because a tree needs its tips."""
        from bayesda._metric.metric import bins_of

        return self.layout.rank if model is not None and bins_of(model).are_tips else None

    def _refuse_idle_rank(self, model: "Model | None") -> None:
        refuse(
            {"--rank": self.rank_to_compare(model)},
            "a tree's distances are between its tips. Only compare and report can then use a rank",
        )

    def refuse_all(self, why: str) -> None:
        """Refuse every reading option, because the command will read no table."""
        flags: dict[str, object] = dict.fromkeys(map(flag_of, self.given), True)
        refuse(flags | {"--absent-as-zero": self.absent_as_zero}, why)

    def refuse_idle_labels(self) -> None:
        """Refuse a file of labels, where its only use would be to choose samples."""
        if not self.layout.where:
            refuse({"--labels": self.labels}, "this command uses it only for --where")

    def model_and_table(
        self, first: Path, table: Path | None
    ) -> "tuple[bayesda.Metric | None, Path | None]":
        """Settle arguments that are a model and perhaps a table, or a table alone."""
        from bayesda._base.archive import is_archive

        return (bayesda.load(first), table) if table or is_archive(first) else (None, first)

    def _read(self, path: Path, layout: Layout, model: "Model | None") -> "Contents":
        """Read one table. With a model, read it as the model's was, and put it in its bins."""
        from bayesda._files import remembered_options, with_model

        uses_metadata = layout.label or layout.usual_label or layout.notes or layout.where
        if layout.metadata and not (uses_metadata or layout.weights):
            raise ValueError(
                f"name the column of {layout.metadata} that holds the labels, with --label"
            )
        if model is None:
            refuse({"--absent-as-zero": self.absent_as_zero}, "there is no model")
            return _opened(path, layout)
        layout = with_model.layout_for(model, layout, self.given)
        try:
            read, sentence = with_model.in_bins_of(
                model, path, _opened(path, layout), self.absent_as_zero
            )
        except ValueError as error:
            flags = remembered_options.explanation(layout)
            if not flags:
                raise
            raise ValueError(
                f"{error}. It was read as the model's table was, with {flags}. A flag of your own "
                "overrides one of those, and an empty value ('') clears it"
            ) from None
        if sentence:
            say(f"  {sentence}")
        return read


def at_depth(
    read: "Contents", model: "bayesda.Metric", rarefy: str | None, seed: int
) -> "Histograms":
    """Apply ``--rarefy``. Without it, warn of counts whose depths differ greatly."""
    import numpy as np

    from bayesda._metric.metric import in_terms_of
    from bayesda._study.rarefaction import at_one_depth
    from bayesda._tables.pooling import depths_of

    table = read.values
    refuse({"--seed": seed != 0 and rarefy in (None, "no")}, "nothing is rarefied")
    if rarefy is None:
        totals = depths_of(table)
        if not table.words and totals.max() >= _UNEVEN * totals.min():
            warn(
                f"the samples' depths differ greatly, from {totals.min():,.0f} counts in "
                f"{table.place(int(totals.argmin()))} to {totals.max():,.0f}, so their distances "
                "partly follow depth. Pass --rarefy auto to use the rows that compare tests, or "
                "--rarefy no"
            )
    elif depth_in(rarefy) is not False:
        table = at_one_depth(in_terms_of(model, table)[1], depth_in(rarefy), read.labels, seed)
        totals = np.unique(depths_of(table))
        is_even = len(totals) == 1 and totals[0] > 0
        say(f"Rarefied to {totals[0]:,.0f} counts" if is_even else "It has no counts to rarefy")
    return table


def _opened(path: Path, layout: Layout) -> "Contents":
    """Read a table, say what was read, and check its entries."""
    from bayesda._files.reader import open_table
    from bayesda._files.remembered_options import explanation
    from bayesda._tables.checks import check_entries

    with track(f"Reading {path}"):
        read = open_table(path, layout)
        lines = [f"Read {read.describe()}", *read.remarks]
        flags = explanation(layout, read.kind)
        if flags:
            lines.append(f"Read as the model's table was, with {flags}")
        say("\n  ".join(lines))
        check_entries(read.values, str(path))
    return read


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's ``reading`` parameter by the reader's options."""
    shared = list(_flags())
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def run(
        context: typer.Context,
        absent_as_zero: bool | None = None,
        backend: str | None = None,
        **arguments: Any,
    ) -> None:
        values = {p.name: arguments.pop(p.name) for p in shared}
        given = {name: x for name, x in values.items() if x is not None}
        layout = Layout(**{name: x for name, x in given.items() if x not in ("", [""])})
        typed = shlex.join(["bayesda", *(context.obj or ())])
        reading = Reading(layout, tuple(given), absent_as_zero, backend, typed)
        with _preferring(backend):
            command(reading=reading, **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own]
    parameters += [*shared, keyword("context", inspect.Parameter.empty, typer.Context)]
    if command.__name__ not in ("search", "embed"):  # These two run only on the CPU.
        parameters.append(keyword("backend", None, _Backend))
    if any(p.name == "model" for p in own):
        parameters.append(keyword("absent_as_zero", None, _AbsentAsZero))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


@contextlib.contextmanager
def _preferring(backend: str | None) -> Iterator[None]:
    """Set the backend for every step of a command, on whichever thread it runs."""
    from bayesda._base.arrays import PREFERENCE, preferred

    before = os.environ.get(PREFERENCE, "")
    os.environ[PREFERENCE] = preferred(backend or "auto")
    try:
        yield
    finally:
        os.environ[PREFERENCE] = before


def _flags() -> Iterator[inspect.Parameter]:
    """Yield a parameter for each reading option. Its default, ``None``, lets a model's stand in."""
    for name, (kind, flag) in FLAGS.items():
        declared = option(flag.help, *flag.spellings, metavar="LIST" if kind == list[str] else None)
        optional = (flag.kind or kind) | None  # type: ignore[operator]
        yield keyword(name, None, Annotated[optional, declared])
