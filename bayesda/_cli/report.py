"""The command ``bayesda report``."""

from pathlib import Path
from typing import Annotated

import bayesda
from bayesda._base.errors import noting_warnings
from bayesda._cli.guards import refuse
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
    say,
)
from bayesda._cli.reading import Reading, reads_tables


@reads_tables
def report(
    reading: Reading,
    model: ModelOrTable,
    output: Annotated[Path, output_option("The page to write.", "--output", "-o")],
    table: Annotated[Path | None, option("After a model: the samples.")] = None,
    strata: Strata = None,
    independent: Independent = False,
    covariates: CovariateNames = None,
    rarefy: RarefyChoice = "auto",
    reference: Reference = None,
    top: Top = None,
    resamples: Annotated[int | None, option("Refit this often, for intervals (200).")] = None,
    sharpen: Annotated[
        bool, option("Use the paper's posterior, on sharpened rows, and no resamples.", "--sharpen")
    ] = False,
    evaluate: Annotated[
        bool, option("Also score the distance beside the fixed ones.", "--evaluate")
    ] = False,
    seed: Annotated[int, option("Seeds the resamples and the permutations.", min=0)] = 0,
) -> None:
    """Write one self-contained HTML page: what was found, and how far to trust it."""
    from bayesda._report.analyses import Provenance, Study
    from bayesda._report.page import write_page

    fit, table = reading.model_and_table(model, table)
    if fit:
        fitting = {"--top": top, "--resamples": resamples, "--sharpen": sharpen}
        refuse(fitting, "the model is already fitted")
    comparing = {
        "--covariates": covariates,
        "--independent": independent,
        "--rarefy": rarefy != "auto",
        "--reference": reference,
        "--evaluate": evaluate,
        "--rank": reading.rank_to_compare(fit),
    }
    if table is None:
        why = "there are no samples: add --table"
        reading.refuse_all(why)
        refuse(
            comparing | {"--strata": strata, "--seed": seed != 0, "--backend": reading.backend}, why
        )
        assert fit is not None
        write_page(output, fit, Study(), Provenance(command=reading.command))
    else:
        notes = [strata, *names_in(covariates)]
        with noting_warnings() as warnings:
            read = reading.open(table, fit, notes=notes, labelled=True, compares=True)
        if read.labels is None:
            refuse(comparing, "there are no groups to compare: name their column with --label")
        subjects = reading.subjects(read, fit, strata, independent)
        fit = fit or bayesda.fit(
            read.values,
            "nuts" if sharpen else "auto",
            top=top,
            resamples=200 if resamples is None and not sharpen else resamples,
            strata=subjects,
            seed=seed,
        )
        study = Study(
            read.values,
            read.labels,
            subjects,
            read.covariates(names_in(covariates)),
            depth_in(rarefy),
            reference,
            seed,
            reading.rank_to_compare(fit),
            evaluate,
        )
        origin = Provenance(
            table.name,
            read.left_out,
            read.remarks,
            read.lost_samples,
            read.filtered,
            tuple(warnings),
            reading.command,
        )
        write_page(output, fit, study, origin)
    say(f"Saved {output}")
