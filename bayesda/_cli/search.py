"""``bayesda search``."""

import contextlib
import functools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import bayesda
from bayesda._base.atomic import check_target, sole_writer
from bayesda._base.errors import check_whole, listing
from bayesda._cli.options import ExactIds, Output, Scheduler, option, placing, say
from bayesda._cli.reading import Reading, adopted, reads_tables

if TYPE_CHECKING:
    from bayesda._metric.plans import Row
    from bayesda._metric.search.neighbours import Found
    from bayesda._tables.histograms import Histograms

_MOVES_SHOWN = 6


class _Side(NamedTuple):
    """The queries, or the samples that are searched."""

    ids: Sequence[object]
    row: "Callable[[int], Row]"
    labels: list[str] | None = None


@reads_tables
def search(
    reading: Reading,
    model: Annotated[
        Path, typer.Argument(metavar="MODEL|INDEX", help="From 'fit', 'metric' or --save-index.")
    ],
    table: Annotated[
        Path | None,
        typer.Argument(metavar="[TABLE]", help="The samples or, after an index, the queries."),
    ] = None,
    queries: Annotated[
        Path | None, option("A table of queries. By default each sample asks about the others.")
    ] = None,
    query: Annotated[
        list[str] | None,
        option("Among documents: a query in words. It may be repeated.", metavar="TEXT"),
    ] = None,
    why: Annotated[
        bool, option("Add the moves, bin to bin, that do most to bring each pair close.", "--why")
    ] = False,
    k: Annotated[int | None, option("How many neighbours (10).", "-k", "--k")] = None,
    radius: Annotated[float | None, option("Keep the samples within this distance.")] = None,
    save_index: Annotated[
        Path | None, option("Save the samples as an index, to be given in place of the model.")
    ] = None,
    add: Annotated[Path | None, option("Add this table's samples to the index.")] = None,
    remove: Annotated[
        list[str] | None,
        option("Take this sample out of the index first. It may be repeated.", metavar="ID"),
    ] = None,
    output: Output = None,
    exact_ids: ExactIds = False,
    scheduler: Scheduler = None,
) -> None:
    """Write each query's nearest samples, exactly. With --label, also their labels and vote.

    A run that saves or changes an index searches only if it has queries, -k, --radius or -o.
    """
    from bayesda._base.archive import is_index
    from bayesda._files.writing import Target, write_rows

    if output:
        check_target(output, inputs=[model, table, queries, add, save_index, reading.labels])
    if k is not None:
        check_whole("k", k)
    indexed = is_index(model)
    if sum(map(bool, (query, queries, indexed and table))) > 1:
        raise ValueError(
            "give the queries in words (--query) or as one table (--queries), not both"
        )
    if save_index:
        check_target(save_index, inputs=[None if indexed else model, table, queries, add, output])
    source: _Table | _Saved
    if indexed:
        source, queries = _opened(reading, model, add, remove or [], save_index), queries or table
    elif add or remove:
        raise ValueError(
            f"--add and --remove change an index, and {model} is none; see --save-index"
        )
    elif table is None:
        bayesda.load(model)  # a file that is no model has the better message
        raise ValueError(f"name the table to search: bayesda search {model} TABLE")
    else:
        source = _Table(reading, bayesda.load(model), table, save_index)
    asks = query or queries or output or k or radius is not None
    if (save_index or add or remove) and not asks:
        return
    asked = _typed(query, source.model) if query else None
    if queries:
        asked = reading.other().open(queries, source.model).values
    found, first, second = source.search(asked, k, radius, scheduler)
    header = ["query", "rank", "neighbour", "distance"]
    header += ["label", "vote", "vote_share"] * bool(second.labels) + ["why"] * why
    lines = _lines(found, first, second, source.model if why else None)
    write_rows(Target(output, exact_ids), header, lines)


class _Table:
    """Samples in a table, with their model."""

    def __init__(
        self, reading: Reading, model: "bayesda.Fit | bayesda.Metric", path: Path, save: Path | None
    ) -> None:
        read = reading.open(path, model)
        self.model, self._rows = model, read.values
        self._labels = (
            list(read.labels) if reading.layout.label and read.labels is not None else None
        )
        if save:
            with sole_writer(save):
                _save(model.index(self._rows), save)

    def search(
        self, asked: "Histograms | None", k: int | None, radius: float | None, scheduler: str | None
    ) -> "tuple[Found, _Side, _Side]":
        k, rows = k or (10 if radius is None else len(self._rows)), self._rows
        most = min(k + (asked is None), len(rows))
        with placing(scheduler) as place:
            found = self.model.nearest(
                asked or rows, place(rows), most, radius=radius, progress=True
            )
        if asked is None:
            others = [(numbers != q).nonzero()[0][:k] for q, numbers in enumerate(found[0])]
            found = tuple([x[at] for x, at in zip(part, others, strict=True)] for part in found)  # type: ignore[assignment]
        return found, _side(asked or rows), _side(rows)._replace(labels=self._labels)


class _Saved:
    """Samples in an index."""

    def __init__(self, index: "bayesda.Index") -> None:
        self.model, self._index = _metric(index), index

    def search(
        self, asked: "Histograms | None", k: int | None, radius: float | None, scheduler: str | None
    ) -> "tuple[Found, _Side, _Side]":
        from bayesda._metric.index import nearest_others, stored_rows

        index = self._index
        if scheduler:
            raise ValueError("an index is searched on this machine; --scheduler needs MODEL TABLE")
        if len(index) <= (asked is None):
            raise ValueError("the index has no samples to find; use --add")
        k = min(k or (10 if radius is None else len(index)), len(index) - (asked is None))
        rows = functools.cache(lambda: stored_rows(index))
        held = _Side(index.ids.tolist(), lambda number: rows()(number))
        if asked:
            return index.nearest(asked, k, radius=radius, progress=True), _side(asked), held
        numbers = index.live.nonzero()[0]
        asking = _Side(index.ids[numbers].tolist(), lambda q: held.row(numbers[q]))
        return nearest_others(index, k, radius), asking, held


def _opened(
    reading: Reading, path: Path, add: Path | None, remove: list[str], save: Path | None
) -> _Saved:
    """Open an index. Any change to it is saved in its place, unless another is named."""
    target = save or (path if add or remove else None)
    with sole_writer(target) if target else contextlib.nullcontext():
        index = bayesda.load_index(path, mmap=not target)
        if remove:
            index = index.remove(_numbers(index, remove))
        if add:
            rows = reading.open(add, _metric(index)).values
            held = set(map(str, index.ids[index.live]))
            if repeated := [x for x in rows.row_names if str(x) in held]:
                raise ValueError(
                    f"the index already has samples named {listing(repeated)}. Rename those in "
                    f"{add} or, to replace one, also give --remove {repeated[0]}"
                )
            index = index.add(rows)
        if target:
            _save(index, target)
    if reading.layout.label and not add:
        say("An index holds no labels, so there is no vote")
    return _Saved(index)


def _metric(index: "bayesda.Index") -> "bayesda.Metric":
    from bayesda._metric.metric import metric_behind

    return metric_behind(index)


def _numbers(index: "bayesda.Index", names: list[str]) -> list[int]:
    """The live rows that are so named, when their ids are written out."""
    ids, wanted = list(map(str, index.ids)), set(names)
    numbers = [k for k in index.live.nonzero()[0].tolist() if ids[k] in wanted]
    if missing := wanted - {ids[k] for k in numbers}:
        raise ValueError(f"the index has no sample {listing(sorted(missing))}")
    return numbers


def _save(index: "bayesda.Index", path: Path) -> None:
    index.save(path)
    say(f"Saved {path}, with {len(index):,} samples")


def _side(table: "Histograms") -> _Side:
    return _Side(list(table.row_names), lambda row: table.part(slice(row, row + 1)))


def _lines(
    found: "Found", queries: _Side, samples: _Side, explain: "bayesda.Fit | bayesda.Metric | None"
) -> Iterator[tuple[object, ...]]:
    labels = samples.labels
    for q, (rows, distances) in enumerate(zip(*found, strict=True)):
        vote = _vote([labels[row] for row in rows]) if labels else ()
        for rank, (row, distance) in enumerate(zip(rows, distances.tolist(), strict=True), 1):
            label = (labels[row], *vote) if labels else ()
            reason = [_why(explain, queries.row(q), samples.row(row))] if explain else []
            yield queries.ids[q], rank, samples.ids[row], distance, *label, *reason


def _typed(texts: list[str], fit: "bayesda.Fit | bayesda.Metric") -> "Histograms":
    """Queries in words, as rows in the model's bins."""
    from bayesda._files.documents import count_words
    from bayesda._files.tables import naming
    from bayesda._tables.histograms import Histograms

    with naming("--query"):
        counts, words = count_words(texts)
    ids, known = [textwrap.shorten(text, 60, placeholder="…") for text in texts], set(fit.bins)
    for name, held in zip(ids, counts @ [word in known for word in words], strict=True):
        if not held:
            raise ValueError(f"the model knows no word of the query {name!r}")
    say(f"Read {len(texts)} {'query' if len(texts) == 1 else 'queries'}")
    return adopted(fit, Histograms(counts, tuple(words), ids, words=True))[0]


def _why(fit: "bayesda.Fit | bayesda.Metric", query: "Row", row: "Row") -> str:
    """Such as ``oil 12%, crude→petroleum 8%``, where a lone name is mass that stays."""
    from bayesda._fitting.result import as_metric
    from bayesda._metric.metric import closest_moves

    moves = closest_moves(as_metric(fit), query, row).head(_MOVES_SHOWN)
    return ", ".join(
        f"{source}{f'→{target}' * (source != target)} {mass:.0%}"
        for source, target, mass, _ in moves.itertuples(index=False)
    )


def _vote(labels: list[str]) -> tuple[str, float]:
    """The commonest label, with ties to the nearest, and its share of those that have one."""
    from bayesda._tables.labels import split_labels

    voters = list(filter(None, map(split_labels, labels)))
    winner, votes = next(
        iter(Counter(x for names in voters for x in names).most_common(1)), ("", 0)
    )
    return winner, votes / max(len(voters), 1)
