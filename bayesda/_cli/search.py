"""``bayesda search``."""

import contextlib
import functools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import bayesda
from bayesda._base.atomic import sole_writer
from bayesda._base.errors import check_whole, listing, warn
from bayesda._cli.guards import refuse
from bayesda._cli.options import ExactIds, Output, Scheduler, option, output_option, placing, say
from bayesda._cli.reading import Model, Reading, adopted, reads_tables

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
        Path | None,
        output_option("Save the samples as an index, to be given in place of the model."),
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

    if k is not None:
        check_whole("k", k)
    indexed = is_index(model)
    if sum(map(bool, (query, queries, indexed and table))) > 1:
        raise ValueError(
            "give the queries in words (--query) or as one table (--queries), not both"
        )
    if indexed:
        queries = queries or table
        refuse({"--scheduler": scheduler}, "an index is searched on this machine")
    asks = query or queries or output or k or radius is not None
    only_saves = (save_index or add or remove) and not asks
    if only_saves:
        for_results = {"--why": why, "--exact-ids": exact_ids, "--scheduler": scheduler}
        refuse(for_results, "nothing is searched: add queries, -k, --radius or -o")
        reading.refuse_idle_labels()
    source: _Table | _Saved
    if indexed:
        source = _Saved(reading, model, add, remove or [], queries, save_index)
    else:
        fit = bayesda.load(model)
        if add or remove:
            raise ValueError(
                f"--add and --remove change an index, and {model} is none; see --save-index"
            )
        if table is None:
            raise ValueError(f"name the table to search: bayesda search {model} TABLE")
        source = _Table(reading, fit, table, queries, save_index)
    if only_saves:
        return
    asked = _typed(query, source.model) if query else source.queries
    found, first, second = source.search(asked, k, radius, scheduler)
    header = ["query", "rank", "neighbour", "distance"]
    header += ["label", "vote", "vote_share"] * bool(second.labels) + ["why"] * why
    lines = _lines(found, first, second, source.model if why else None)
    write_rows(Target(output, exact_ids), header, lines)


class _Table:
    """Samples in a table, with their model."""

    def __init__(
        self, reading: Reading, model: Model, path: Path, queries: Path | None, save: Path | None
    ) -> None:
        read, asked = reading.open_two(path, queries, model)
        self.model, self._rows = model, read.values
        self.queries = asked.values if asked else None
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

    def __init__(
        self,
        reading: Reading,
        path: Path,
        add: Path | None,
        remove: list[str],
        queries: Path | None,
        save: Path | None,
    ) -> None:
        """Open the index. Any change to it is saved in its place, unless another is named."""
        from bayesda._metric.metric import metric_behind

        target = save or (path if add or remove else None)
        with sole_writer(target) if target else contextlib.nullcontext():
            index = bayesda.load_index(path, mmap=not target)
            self.model = metric_behind(index)
            added, self.queries = _tables_for_index(reading, self.model, add, queries)
            if remove:
                index = index.remove(remove)
            if added:
                index = index.add(added)
            if target:
                _save(index, target)
        self._index = index

    def search(
        self, asked: "Histograms | None", k: int | None, radius: float | None, scheduler: str | None
    ) -> "tuple[Found, _Side, _Side]":
        from bayesda._metric.index import nearest_others, stored_rows

        index = self._index
        if len(index) <= (asked is None):
            raise ValueError("the index has no samples to find; use --add")
        rows = functools.cache(lambda: stored_rows(index))
        held = _Side(index.ids.tolist(), lambda number: rows()(number))
        if asked:
            return index.nearest(asked, k, radius=radius, progress=True), _side(asked), held
        numbers = index.live.nonzero()[0]
        asking = _Side(index.ids[numbers].tolist(), lambda q: held.row(numbers[q]))
        return nearest_others(index, k, radius), asking, held


def _tables_for_index(
    reading: Reading, model: Model, add: Path | None, queries: Path | None
) -> "tuple[Histograms | None, Histograms | None]":
    """Read the samples to add and the queries, where there are any."""
    if add:
        reading.refuse_idle_labels()
        added, asked = reading.open_two(add, queries, model)
        return added.values, asked.values if asked else None
    why = "an index holds no labels, and its samples are chosen when they are added"
    refuse({"--where": bool(reading.layout.where), "--labels": reading.labels}, why)
    if queries is None:
        reading.refuse_all("no table is read. To take a sample out of an index, use --remove")
        return None, None
    if reading.layout.label:
        say("An index holds no labels, so there is no vote")
    return None, reading.open(queries, model).values


def _save(index: "bayesda.Index", path: Path) -> None:
    index.save(path)
    say(f"Saved {path}, with {len(index):,} samples")


def _side(table: "Histograms") -> _Side:
    return _Side(list(table.row_names), lambda row: table.part(slice(row, row + 1)))


def _lines(
    found: "Found", queries: _Side, samples: _Side, explain: "Model | None"
) -> Iterator[tuple[object, ...]]:
    labels = samples.labels
    for q, (rows, distances) in enumerate(zip(*found, strict=True)):
        vote = _vote([labels[row] for row in rows]) if labels else ()
        for rank, (row, distance) in enumerate(zip(rows, distances.tolist(), strict=True), 1):
            label = (labels[row], *vote) if labels else ()
            reason = [_why(explain, queries.row(q), samples.row(row))] if explain else []
            yield queries.ids[q], rank, samples.ids[row], distance, *label, *reason


def _typed(texts: list[str], fit: Model) -> "Histograms":
    """Queries in words, as rows in the model's bins."""
    from bayesda._files.documents import count_words
    from bayesda._files.tables import naming
    from bayesda._tables.histograms import Histograms

    with naming("--query"):
        counts, words = count_words(texts)
    ids, known = [textwrap.shorten(text, 60, placeholder="…") for text in texts], set(fit.bins)
    is_known = counts @ [word in known for word in words] > 0
    if not is_known.all():
        message = f"the model knows no word of the query {listing(compress(ids, ~is_known))}"
        if not is_known.any():
            raise ValueError(message)
        warn(f"{message}, so only the others are answered")
    say(f"Read {len(texts)} {'query' if len(texts) == 1 else 'queries'}")
    table = Histograms(counts, tuple(words), ids, words=True).take(is_known.nonzero()[0])
    return adopted(fit, table)[0]


def _why(fit: Model, query: "Row", row: "Row") -> str:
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
