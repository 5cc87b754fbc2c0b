"""``bayesda search``."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import bayesda
from bayesda._base.atomic import check_target
from bayesda._base.errors import check_whole
from bayesda._cli.options import ExactIds, ModelPath, Output, Scheduler, TablePath, option, placing
from bayesda._cli.reading import Reading, reads_tables


@reads_tables
def search(
    reading: Reading,
    model: ModelPath,
    table: TablePath,
    queries: Annotated[
        Path | None, option("A table of queries. By default each sample asks about the others.")
    ] = None,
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
    fit = bayesda.load(model)
    read = reading.open(table, fit)
    database = read.values
    asked = reading.other().open(queries, fit).values if queries else database
    k = k or (10 if radius is None else len(database))
    most = min(k + (queries is None), len(database))
    with placing(scheduler) as place:
        found = fit.nearest(asked, place(database), most, radius=radius, progress=True)
    query_ids, ids = list(asked.row_names), list(database.row_names)
    labels = list(read.labels) if reading.layout.label and read.labels is not None else None

    def lines() -> Iterator[tuple[object, ...]]:
        for q, (rows, distances) in enumerate(zip(*found, strict=True)):
            hits = [x for x in zip(rows, distances.tolist(), strict=True) if queries or x[0] != q][
                :k
            ]
            vote = _vote([labels[row] for row, _ in hits]) if labels else ()
            for rank, (row, distance) in enumerate(hits, 1):
                yield (
                    query_ids[q],
                    rank,
                    ids[row],
                    distance,
                    *((labels[row], *vote) if labels else ()),
                )

    header = [
        "query",
        "rank",
        "neighbour",
        "distance",
        *["label", "vote", "vote_share"] * bool(labels),
    ]
    write_rows(Target(output, exact_ids), header, lines())


def _vote(labels: list[str]) -> tuple[str, float]:
    """The commonest label, with ties to the nearest, and its share of those that have one."""
    from bayesda._tables.labels import split_labels

    voters = list(filter(None, map(split_labels, labels)))
    winner, votes = next(
        iter(Counter(x for names in voters for x in names).most_common(1)), ("", 0)
    )
    return winner, votes / max(len(voters), 1)
