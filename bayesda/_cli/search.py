"""``bayesda search``."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import bayesda
from bayesda._base.atomic import check_target
from bayesda._base.errors import check_whole
from bayesda._cli.options import (
    ExactIds,
    ModelPath,
    Output,
    Scheduler,
    TablePath,
    option,
    placing,
    say,
)
from bayesda._cli.reading import Reading, adopted, reads_tables

if TYPE_CHECKING:
    from bayesda._tables.histograms import Histograms

_MOVES_SHOWN = 6


@reads_tables
def search(
    reading: Reading,
    model: ModelPath,
    table: TablePath,
    queries: Annotated[
        Path | None, option("A table of queries. By default each sample asks about the others.")
    ] = None,
    query: Annotated[
        list[str] | None, option("Among documents: a query in words. It may be repeated.")
    ] = None,
    why: Annotated[
        bool, option("Add the moves, bin to bin, that do most to bring each pair close.", "--why")
    ] = False,
    k: Annotated[int | None, option("How many neighbours (10).", "-k", "--k")] = None,
    radius: Annotated[float | None, option("Keep the samples within this distance.")] = None,
    output: Output = None,
    exact_ids: ExactIds = False,
    scheduler: Scheduler = None,
) -> None:
    """Write each query's nearest samples, exactly. With --label, also their labels and vote."""
    from bayesda._files.writing import Target, write_rows

    if output:
        check_target(output, inputs=[model, table, queries, reading.labels])
    if k is not None:
        check_whole("k", k)
    if query and queries:
        raise ValueError("give the queries in words (--query) or as a table (--queries), not both")
    fit = bayesda.load(model)
    read = reading.open(table, fit)
    asked = database = read.values
    if query or queries:
        asked = reading.other().open(queries, fit).values if queries else _typed(query or [], fit)
    among_themselves = asked is database
    k = k or (10 if radius is None else len(database))
    most = min(k + among_themselves, len(database))
    with placing(scheduler) as place:
        found = fit.nearest(asked, place(database), most, radius=radius, progress=True)
    query_ids, ids = list(asked.row_names), list(database.row_names)
    labels = list(read.labels) if reading.layout.label and read.labels is not None else None

    def lines() -> Iterator[tuple[object, ...]]:
        for q, (rows, distances) in enumerate(zip(*found, strict=True)):
            pairs = zip(rows, distances.tolist(), strict=True)
            hits = [x for x in pairs if not (among_themselves and x[0] == q)][:k]
            vote = _vote([labels[row] for row, _ in hits]) if labels else ()
            for rank, (row, distance) in enumerate(hits, 1):
                yield (
                    query_ids[q],
                    rank,
                    ids[row],
                    distance,
                    *((labels[row], *vote) if labels else ()),
                    *(
                        [_why(fit, asked.part(slice(q, q + 1)), database.part(slice(row, row + 1)))]
                        if why
                        else ()
                    ),
                )

    header = [
        "query",
        "rank",
        "neighbour",
        "distance",
        *["label", "vote", "vote_share"] * bool(labels),
        *["why"] * why,
    ]
    write_rows(Target(output, exact_ids), header, lines())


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


def _why(fit: "bayesda.Fit | bayesda.Metric", query: "Histograms", row: "Histograms") -> str:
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
