"""The command ``bayesda compare``."""

from pathlib import Path
from typing import Annotated

import typer

import bayesda
from bayesda._cli.options import (
    CovariateNames,
    Independent,
    ModelOrTable,
    RarefyChoice,
    Reference,
    Strata,
    Top,
    depth_in,
    names_in,
    option,
    output_option,
)
from bayesda._cli.reading import Reading, reads_tables


@reads_tables
def compare(
    reading: Reading,
    model: ModelOrTable,
    table: Annotated[Path | None, typer.Argument(metavar="[TABLE]", help="After a model.")] = None,
    strata: Strata = None,
    independent: Independent = False,
    covariates: CovariateNames = None,
    rarefy: RarefyChoice = "auto",
    reference: Reference = None,
    permutations: Annotated[int, option("How many permutations.")] = 999,
    top: Top = None,
    seed: Annotated[int, option("Seeds the permutations and the rarefying.", min=0)] = 0,
    output: Annotated[
        Path | None, output_option("Write each bin's change here.", "--output", "-o")
    ] = None,
    trades: Annotated[
        Path | None, output_option("Write the transport between the groups here.")
    ] = None,
    pairwise: Annotated[
        Path | None, output_option("Write the test of each two groups here.")
    ] = None,
) -> None:
    """Say whether the groups of --label differ, and which bins account for it."""
    from bayesda._files.writing import Destination, write_frame

    fit, table = reading.model_and_table(model, table)
    if table is None or (fit and top):
        raise ValueError("pass MODEL TABLE, or TABLE alone; --top is only for the second")
    notes = [strata, *names_in(covariates)]
    read = reading.open(table, fit, notes=notes, labelled=True, compares=True)
    if read.labels is None:
        raise ValueError("name the column that holds the groups, with --label")
    subjects = reading.subjects(read, fit, strata, independent)
    fit = fit or bayesda.fit(read.values, top=top, seed=seed)
    result = fit.compare(
        read.values,
        read.labels,
        strata=subjects,
        covariates=read.covariates(names_in(covariates)),
        rarefy=depth_in(rarefy),
        reference=reference,
        rank=reading.rank_to_compare(fit),
        permutations=permutations,
        seed=seed,
    )
    print(result)
    for target, name in ((output, "bins"), (trades, "trades"), (pairwise, "pairwise")):
        if target:
            write_frame(Destination(target), getattr(result, name).set_index("group"))
