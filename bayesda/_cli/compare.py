"""``bayesda compare``."""

from pathlib import Path
from typing import Annotated

import typer

import bayesda
from bayesda._base.atomic import check_target
from bayesda._cli.options import ModelOrTable, Reference, Strata, Top, option
from bayesda._cli.reading import Reading, reads_tables


@reads_tables
def compare(
    reading: Reading,
    model: ModelOrTable,
    table: Annotated[Path | None, typer.Argument(metavar="[TABLE]", help="After a model.")] = None,
    strata: Strata = None,
    reference: Reference = None,
    permutations: Annotated[int, option("How many relabellings.")] = 999,
    top: Top = None,
    seed: Annotated[int, option("Seeds the permutations.", min=0)] = 0,
    output: Annotated[
        Path | None, option("Write each bin's change here.", "--output", "-o")
    ] = None,
    trades: Annotated[Path | None, option("Write what is traded for what here.")] = None,
) -> None:
    """Say whether the groups of --label differ, and which bins account for it."""
    from bayesda._files.writing import Target, write_frame

    for path in filter(None, (output, trades)):
        check_target(path, inputs=[model, table, reading.labels])
    fit, table = reading.model_and_table(model, table)
    if table is None or (fit and top):
        raise ValueError("pass MODEL TABLE, or TABLE alone; --top is only for the second")
    read = reading.open(table, fit, notes=[strata])
    if read.labels is None:
        raise ValueError("name the column that holds the groups, with --label")
    fit = fit or bayesda.fit(read.values, top=top, seed=seed)
    result = fit.compare(
        read.values,
        read.labels,
        strata=read.note(strata),
        reference=reference,
        permutations=permutations,
        seed=seed,
    )
    print(result)
    for target, frame in ((output, result.bins), (trades, result.trades)):
        if target:
            write_frame(Target(target), frame.set_index("group"))
