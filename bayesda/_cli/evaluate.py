"""The command ``bayesda evaluate``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import bayesda
from bayesda._cli.guards import refuse
from bayesda._cli.options import (
    Independent,
    MethodChoice,
    Sharpen,
    Strata,
    TablePath,
    Top,
    choice,
    option,
    output_option,
)
from bayesda._cli.reading import Reading, reads_tables
from bayesda._fitting.methods import HELP


@reads_tables
def evaluate(
    reading: Reading,
    table: TablePath,
    model: Annotated[Path | None, option("Judge this model. By default, fit the table.")] = None,
    strata: Strata = None,
    independent: Independent = False,
    method: MethodChoice = "auto",
    scale: Annotated[str | None, option(HELP["scale"])] = None,
    top: Top = None,
    sharpen: Sharpen = None,
    distances: Annotated[
        list[Path] | None, option("Also score this square matrix of distances, such as UniFrac's.")
    ] = None,
    unlabelled: Annotated[
        Literal["omit", "wrong"], choice("omit samples with no label, or count them as wrong.")
    ] = "omit",
    queries: Annotated[int, option("How many labelled samples ask; 0 for all.")] = 500,
    k: Annotated[int, option("The number of neighbours.", "-k")] = 10,
    seed: Annotated[int, option("Seeds the intervals.", min=0)] = 0,
    output: Annotated[
        Path | None, output_option("Also write the scores here.", "--output", "-o")
    ] = None,
    curves: Annotated[Path | None, output_option("Write the precision-recall curves here.")] = None,
) -> None:
    """Say whether the learned distance beats the fixed ones at finding samples like a query."""
    from bayesda._files.reader import read_square
    from bayesda._files.writing import Destination, write_frame

    if model:
        fitting = {"--method": method != "auto", "--scale": scale, "--top": top}
        refuse(
            fitting | {"--sharpen": sharpen is True, "--no-sharpen": sharpen is False},
            "--model is already fitted",
        )
    fit = bayesda.load(model) if model else None
    read = reading.open(table, fit, notes=[strata], labelled=True)
    if read.labels is None:
        raise ValueError("name the column that holds the labels, with --label")
    subjects = reading.subjects(read, fit, strata, independent)
    own = {path.stem: read_square(path, reading.layout.encoding) for path in distances or ()}
    if len(own) < len(distances or ()):
        raise ValueError("the files of distances need different names, which label their scores")
    options: dict[str, Any] = {"scale": scale, "top": top, "sharpen": sharpen}
    if not fit and (method != "auto" or any(x is not None for x in options.values())):
        fit = bayesda.fit(read.values, method, **options)
    result = bayesda.evaluate(
        read.values,
        read.labels,
        fit,
        strata=subjects,
        distances=own,
        unlabelled=unlabelled,
        queries=queries or None,
        k=k,
        seed=seed,
        progress=True,
    )
    print(result)
    for target, frame in ((output, result.scores), (curves, result.curves)):
        if target:
            write_frame(Destination(target), frame)
