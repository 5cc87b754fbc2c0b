"""The command ``bayesda search``."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeAlias

import typer

import bayesda
from bayesda._base.atomic import sole_writer
from bayesda._base.errors import check_whole, counted, listing
from bayesda._cli.guards import refuse
from bayesda._cli.options import ExactIds, Output, Scheduler, option, output_option, placing, say
from bayesda._cli.reading import Reading, reads_tables

if TYPE_CHECKING:
    import pandas as pd

    from bayesda._files.reader import Contents
    from bayesda._metric.search.neighbours import Found
    from bayesda._tables.histograms import Histograms

#: A table, or the texts that were typed.
_Queries: TypeAlias = "Histograms | pd.Series"
_MOVES_SHOWN = 6
_STILL_IN_MODEL = (
    "If the model was fitted on a removed sample, its words or bins stay in the vocabulary, which "
    "the index holds too, until a new fit"
)


class _Results(NamedTuple):
    """What a search found, and what it takes to write that out."""

    found: "Found"
    query_ids: Sequence[object]
    sample_ids: Sequence[object]
    #: From the numbers of a query and of a sample to the moves that bring the two close.
    plan: "Callable[[int, int], pd.DataFrame]"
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
        option(
            "Among documents: a query in words, which may be repeated. Lower scores are better, "
            "and a long query's score is its distance.",
            metavar="TEXT",
        ),
    ] = None,
    why: Annotated[
        bool, option("Add the moves, bin to bin, that do most to bring each pair close.", "--why")
    ] = False,
    k: Annotated[int | None, option("How many neighbours (10).", "-k")] = None,
    radius: Annotated[float | None, option("Keep the samples within this distance.")] = None,
    save_index: Annotated[
        Path | None,
        output_option("Save the samples as an index, to be given in place of the model."),
    ] = None,
    add: Annotated[
        Path | None, option("Add a table's samples, or a folder's new and changed files.")
    ] = None,
    same_folder: Annotated[
        bool,
        option("That folder is the one indexed, and its files replace theirs.", "--same-folder"),
    ] = False,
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
    from bayesda._files.with_model import answerable
    from bayesda._files.writing import Destination, write_rows

    if k is not None:
        check_whole("k", k)
    if not (add and add.is_dir()):
        refuse({"--same-folder": same_folder}, "it is for a folder that --add names")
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
        source = _Saved(reading, model, add, same_folder, remove or [], queries, save_index)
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
    asked = answerable(source.model, query) if query else source.queries
    results = source.search(asked, k, radius, scheduler)
    header = ["query", "rank", "neighbour", "score" if query else "distance"]
    if results.labels:
        header += ["label", "vote", "vote_share"]
    if why:
        header.append("why")
    write_rows(Destination(output, exact_ids), header, _lines(results, why))


class _Table:
    """The samples of a table, to be searched under a model."""

    def __init__(
        self,
        reading: Reading,
        model: "bayesda.Metric",
        path: Path,
        queries: Path | None,
        save: Path | None,
    ) -> None:
        read, asked = reading.open_two(path, queries, model)
        self.model, self._rows = model, read.values
        self.queries = asked.values if asked else None
        self._labels = None
        if reading.layout.label and read.labels is not None:
            self._labels = list(read.labels)
        if save:
            with sole_writer(save):
                _save(model.index(self._rows), save)

    def search(
        self, asked: "_Queries | None", k: int | None, radius: float | None, scheduler: str | None
    ) -> _Results:
        """Search the table. Without queries, each sample asks about the others."""
        import pandas as pd

        rows = self._rows
        queries = rows if asked is None else asked
        if k is None:
            k = 10 if radius is None else len(rows)
        most = k + (asked is None)  # A sample finds itself too, and is then dropped.
        with placing(scheduler) as place:
            numbers, distances = self.model.nearest(
                queries, place(rows), min(most, len(rows)), radius=radius, progress=True
            )
        found: Found = list(numbers), list(distances)
        if asked is None:
            for query in range(len(rows)):
                others = (numbers[query] != query).nonzero()[0][:k]
                found[0][query], found[1][query] = numbers[query][others], distances[query][others]

        def plan(query: int, row: int) -> pd.DataFrame:
            pair = _one_row(queries, query), _one_row(rows, row)
            return pd.DataFrame(self.model.transport_plan(*pair, closest=True))

        return _Results(found, _ids(queries), list(rows.row_names), plan, self._labels)


class _Saved:
    """The samples of a saved index."""

    def __init__(
        self,
        reading: Reading,
        path: Path,
        add: Path | None,
        same_folder: bool,
        remove: list[str],
        queries: Path | None,
        save: Path | None,
    ) -> None:
        """Open the index. Any change to it is saved in its place, unless another is named."""
        target = save or (path if add or remove else None)
        with sole_writer(target) if target else contextlib.nullcontext():
            index = bayesda.load_index(path, mmap=not target)
            added, self.queries = _tables_for_index(reading, index, add, queries)
            if remove:
                index = index.remove(remove)
                say(_STILL_IN_MODEL)
            if added and add and add.is_dir() and added.kind.holds_documents:
                index = _in_step(index, added, reading, same_folder)
            elif added:
                index = index.add(added.values)
            if target:
                _save(index, target)
        self.model = index

    def search(
        self, asked: "_Queries | None", k: int | None, radius: float | None, scheduler: str | None
    ) -> _Results:
        """Search the index. Without queries, each sample asks about the others."""
        index = self.model
        if len(index) < 1 + (asked is None):
            raise ValueError("the index has no samples to find; use --add")
        live = index.live.nonzero()[0]

        def plan(query: int, row: int) -> "pd.DataFrame":
            asking = int(live[query]) if asked is None else _one_row(asked, query)
            return index.transport_plan(asking, row, closest=True)

        found = index.nearest(asked, k, radius=radius, progress=True)
        query_ids = index.ids[live].tolist() if asked is None else _ids(asked)
        return _Results(found, query_ids, index.ids.tolist(), plan)


def _tables_for_index(
    reading: Reading, model: "bayesda.Index", add: Path | None, queries: Path | None
) -> "tuple[Contents | None, Histograms | None]":
    """Read the samples to add and the queries, where there are any."""
    if add:
        reading.refuse_idle_labels()
        added, asked = reading.open_two(add, queries, model)
        return added, asked.values if asked else None
    why = "an index holds no labels, and its samples are chosen when they are added"
    refuse({"--where": bool(reading.layout.where), "--labels": reading.labels}, why)
    if queries is None:
        reading.refuse_all("no table is read. To take a sample out of an index, use --remove")
        return None, None
    if reading.layout.label:
        say("An index holds no labels, so there is no vote")
    return None, reading.open(queries, model).values


def _in_step(
    index: "bayesda.Index", folder: "Contents", reading: Reading, same_folder: bool
) -> "bayesda.Index":
    """Take a folder's new and changed documents into an index, and say what that did."""
    from bayesda._files.with_model import is_own_folder

    before = set(index.ids[index.live])
    updated = index.add(folder.values, update=True)
    taken = list(updated.ids[len(index.ids) :])
    changed = [name for name in taken if name in before]
    # Unless an option left it out, a lost file has changed so that the model knows no word of it.
    chooses = {"where", "drop", "drop_samples", "min_total"}.intersection(reading.given)
    emptied = [] if chooses else sorted(before.intersection(folder.lost_samples))
    if not (same_folder or is_own_folder(index, folder.values)):
        _check_apart(set(map(str, before)), [*taken, *emptied])
    said = f"Added {counted(len(taken) - len(changed), 'new file')}"
    if changed:
        said += f", replaced {len(changed):,} that had changed ({listing(changed)})"
    say(f"{said}, and left {len(folder.values) - len(taken):,} unchanged")
    if emptied:
        say(f"Removed {listing(emptied)}, in which no known word is left")
    gone = sorted(map(str, before.difference(folder.values.row_names, folder.lost_samples)))
    if gone:
        say(f"Kept {listing(gone)}, which the folder does not have. To take one out, use --remove")
    return updated.remove(emptied) if emptied else updated


def _check_apart(ids: set[str], files: list[str]) -> None:
    """Refuse files of another folder that would replace some of an index's, or repeat them."""

    def endings(path: str) -> set[str]:
        return {path.split("/", k)[-1] for k in range(path.count("/") + 1)}

    known_endings = {ending for name in ids for ending in endings(name)}
    clashes = [name for name in files if name in known_endings or endings(name) & ids]
    if clashes:
        raise ValueError(
            f"the index has files named like {listing(clashes)}, and is not known to be of this "
            "folder alone. A file's id is its path within its folder. So index one folder that "
            "holds them all or, if this is that folder, pass --same-folder"
        )


def _save(index: "bayesda.Index", path: Path) -> None:
    index.save(path)
    say(f"Saved {path}, with {len(index):,} samples")


def _ids(queries: _Queries) -> list[object]:
    from bayesda._tables.histograms import Histograms

    return list(queries.row_names if isinstance(queries, Histograms) else queries.index)


def _one_row(rows: _Queries, row: int) -> _Queries:
    from bayesda._tables.histograms import Histograms

    return rows.part(slice(row, row + 1)) if isinstance(rows, Histograms) else rows[row : row + 1]


def _lines(results: _Results, why: bool) -> Iterator[list[object]]:
    """Yield a line of output for each neighbour of each query."""
    labels = results.labels
    for query, (rows, distances) in enumerate(zip(*results.found, strict=True)):
        vote = _vote([labels[row] for row in rows]) if labels else ()
        for rank, (row, distance) in enumerate(zip(rows, distances.tolist(), strict=True), 1):
            line = [results.query_ids[query], rank, results.sample_ids[row], distance]
            if labels:
                line += [labels[row], *vote]
            if why:
                # The search has already warned of whatever a query has that the model lacks.
                with warnings.catch_warnings(action="ignore", category=bayesda.BayesdaWarning):
                    line.append(_describe(results.plan(query, row)))
            yield line


def _describe(plan: "pd.DataFrame") -> str:
    """Write the first moves, as in ``oil 12%, crude→petroleum 8%``. A lone name stays put."""
    moves = []
    for source, target, mass, _ in plan.head(_MOVES_SHOWN).itertuples(index=False):
        route = source if source == target else f"{source}→{target}"
        moves.append(f"{route} {mass:.0%}")
    return ", ".join(moves)


def _vote(labels: list[str]) -> tuple[str, float]:
    """Return the commonest label, and its share of the labelled rows. Ties go to the nearest."""
    from bayesda._tables.labels import split_labels

    voters = list(filter(None, map(split_labels, labels)))
    if not voters:
        return "", 0.0
    ((winner, votes),) = Counter(name for names in voters for name in names).most_common(1)
    return winner, votes / len(voters)
