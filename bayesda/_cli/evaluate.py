"""``bayesda evaluate``."""

from pathlib import Path
from typing import Annotated

import bayesda
from bayesda._base.atomic import check_target
from bayesda._cli.options import MethodChoice, TablePath, Top, option
from bayesda._cli.reading import Reading, reads_tables


@reads_tables
def evaluate(
    reading: Reading,
    table: TablePath,
    model: Annotated[Path | None, option("Judge this model. By default, fit the table.")] = None,
    method: MethodChoice = "auto",
    top: Top = None,
    queries: Annotated[int, option("How many labelled samples ask; 0 for all.")] = 500,
    k: Annotated[int, option("The number of neighbours.", "-k", "--k")] = 10,
    seed: Annotated[int, option("Seeds the bootstrap.", min=0)] = 0,
    output: Annotated[Path | None, option("Also write the scores here.", "--output", "-o")] = None,
    curves: Annotated[Path | None, option("Write the precision-recall curves here.")] = None,
) -> None:
    """Say whether the learned distance beats the fixed ones at finding samples like a query."""
    from bayesda._files.writing import write_frame

    for path in filter(None, (output, curves)):
        check_target(path, inputs=[model, table, reading.labels])
    fit = bayesda.load(model) if model else None
    read = reading.open(table, fit)
    if read.labels is None:
        raise ValueError("name the column that holds the labels, with --label")
    fit = fit or bayesda.fit(read.values, method, top=top, progress=True)
    result = bayesda.evaluate(
        read.values, read.labels, fit, queries=queries or None, k=k, seed=seed, progress=True
    )
    print(result)
    for target, frame in ((output, result.scores), (curves, result.curves)):
        if target:
            write_frame(target, frame)
