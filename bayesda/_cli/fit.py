"""``bayesda fit``."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import bayesda
from bayesda._base.atomic import check_target
from bayesda._cli.options import Reading, TablePath, option, reads_tables, say


@reads_tables
def fit(
    reading: Reading,
    table: TablePath,
    output: Annotated[Path, option("The model file to write.", "--output", "-o")],
    method: Annotated[str, option("auto, moments, em or em-literal.")] = "auto",
    likelihood: Annotated[str, option("auto, counts or proportions.")] = "auto",
    zeros: Annotated[float | None, option("The share that stands for a zero.")] = None,
    resolution: Annotated[float | None, option("Round rows to counts of this total.")] = None,
    prior: Annotated[str | None, option("MEDIAN,SPREAD of a log-normal prior, or none.")] = None,
    start: Annotated[float | None, option("Start EM with every affinity at this value.")] = None,
    tol: Annotated[float | None, option("Stop EM below this gain, in nats a row.")] = None,
    max_iter: Annotated[int | None, option("The most iterations.")] = None,
    weights: Annotated[str | None, option("A column of sample weights.")] = None,
    above_one: Annotated[str, option("rescale or clip affinities above 1.")] = "rescale",
    closure: Annotated[bool, option("Close the cost under shortest paths.")] = True,
) -> None:
    """Learn the affinities between a table's bins, and save the model."""
    check_target(output, inputs=[table])
    optional = {"start": start, "tol": tol, "max_iter": max_iter}
    options: dict[str, Any] = {name: x for name, x in optional.items() if x is not None}
    if prior is not None:
        options["prior"] = _prior(prior)
    read = reading.open(table, weights=weights)
    model = bayesda.fit(
        read.values,
        method,
        likelihood=likelihood,
        zeros=zeros,
        resolution=resolution,
        sample_weight=read.weights,
        above_one=above_one,
        closure=closure,
        progress=True,
        **options,
    )
    model.save(output)
    print(dataclasses.replace(model, warnings=()))  # the warnings went to standard error
    say(f"Saved {output}")


def _prior(text: str) -> "bayesda.Prior | None":
    if text.lower() == "none":
        return None
    try:
        median, spread = map(float, text.split(","))
    except ValueError:
        raise ValueError(
            f"--prior takes MEDIAN,SPREAD such as 0.1,2, or none; not {text!r}"
        ) from None
    return bayesda.Prior(median, spread)
