"""``bayesda report``."""

from pathlib import Path
from typing import Annotated

import bayesda
from bayesda._base.atomic import check_target
from bayesda._base.errors import noting_warnings
from bayesda._cli.options import (
    CovariateNames,
    ModelOrTable,
    RarefyChoice,
    Reference,
    Strata,
    Top,
    depth_in,
    names_in,
    option,
    say,
)
from bayesda._cli.reading import Reading, reads_tables
from bayesda._fitting.options import MethodOptions


@reads_tables
def report(
    reading: Reading,
    model: ModelOrTable,
    output: Annotated[Path, option("The page to write.", "--output", "-o")],
    table: Annotated[Path | None, option("After a model: the samples.")] = None,
    strata: Strata = None,
    covariates: CovariateNames = None,
    rarefy: RarefyChoice = "auto",
    reference: Reference = None,
    top: Top = None,
    resamples: Annotated[int | None, option("Refit this often, for intervals (200).")] = None,
    resample_by: Annotated[str | None, option("A column of groups to resample whole.")] = None,
    sharpen: Annotated[
        bool, option("Use the paper's posterior, on sharpened rows, and no resamples.", "--sharpen")
    ] = False,
    seed: Annotated[int, option("Seeds the resamples and the permutations.", min=0)] = 0,
) -> None:
    """Write one self-contained HTML page: what was found, and how far to trust it."""
    from bayesda._report.findings import Provenance, Request
    from bayesda._report.page import write_page

    check_target(output, inputs=[model, table, reading.labels])
    fit, table = reading.model_and_table(model, table)
    if fit and (top or resamples or resample_by or sharpen):
        raise ValueError(
            "--top, --resamples, --resample-by and --sharpen are for a table with no model"
        )
    if table is None:
        if reading.layout.label or reading.labels or strata or covariates or not fit:
            raise ValueError("labels need their samples: add --table")
        write_page(output, fit, Request(), Provenance(command=reading.command))
    else:
        with noting_warnings() as cautions:
            read = reading.open(table, fit, notes=[strata, resample_by, *names_in(covariates)])
        fit = fit or bayesda.fit(
            reading.sourced(table, read),
            "nuts" if sharpen else "auto",
            top=top,
            resamples=200 if resamples is None and not sharpen else resamples,
            resample_by=read.note(resample_by),
            seed=seed,
            **(MethodOptions(sharpen=True) if sharpen else MethodOptions()),
        )
        request = Request(
            read.values,
            read.labels,
            read.note(strata),
            read.covariates(names_in(covariates)),
            depth_in(rarefy),
            reference,
            seed,
        )
        origin = Provenance(
            table.name,
            read.left_out,
            read.account,
            read.lost_samples,
            read.filtered,
            tuple(cautions),
            reading.command,
        )
        write_page(output, fit, request, origin)
    say(f"Saved {output}")
