"""The command ``bayesda fit``."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

import bayesda
from bayesda._base.errors import check_choice
from bayesda._cli.guards import refuse
from bayesda._cli.options import (
    MethodChoice,
    ScaleChoice,
    Scheduler,
    Sharpen,
    Strata,
    TablePath,
    Top,
    choice,
    keyword,
    option,
    output_option,
    placing,
    say,
)
from bayesda._cli.reading import Reading, reads_tables
from bayesda._fitting.methods import METHODS, MethodOptions, no_draws


def _with_options_of_methods(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's last parameter by a flag for each of the ``MethodOptions`` with help."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for name, hint in get_type_hints(MethodOptions, include_extras=True).items():
        if hasattr(hint, "__metadata__"):
            kind, help = get_args(hint)
            parameters.append(keyword(name, None, Annotated[kind | None, option(help)]))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


@reads_tables
@_with_options_of_methods
def fit(
    reading: Reading,
    table: TablePath,
    output: Annotated[Path, output_option("The model file to write.", "--output", "-o")],
    method: MethodChoice = "auto",
    scale: ScaleChoice = None,
    tune: Annotated[
        bool, option("Choose the method and the scale by cross-validation on --label.", "--tune")
    ] = False,
    strata: Strata = None,
    resamples: Annotated[int | None, option("Refit this often, for intervals.")] = None,
    top: Top = None,
    likelihood: Annotated[
        Literal["auto", "counts", "proportions"], choice("auto, counts or proportions.")
    ] = "auto",
    zeros: Annotated[float | None, option("The share that stands for a zero.")] = None,
    resolution: Annotated[float | None, option("Round rows to counts of this total.")] = None,
    prior: Annotated[str | None, option("MEDIAN,SPREAD of a log-normal prior, or none.")] = None,
    start: Annotated[float | None, option("Start EM with every affinity at this value.")] = None,
    weights: Annotated[str | None, option("A column of sample weights.")] = None,
    above_one: Annotated[
        Literal["rescale", "clip"], choice("rescale or clip affinities above 1.")
    ] = "rescale",
    closure: Annotated[bool, option("Close the cost under shortest paths.")] = True,
    sharpen: Sharpen = None,
    netcdf: Annotated[Path | None, output_option("Also write the draws here, for ArviZ.")] = None,
    seed: Annotated[int, option("Seeds the restarts and the draws.")] = 0,
    scheduler: Scheduler = None,
    **of_method: object,
) -> None:
    """Learn the affinities between a table's bins, and save the model."""
    check_choice("method", method, METHODS)
    if netcdf and not resamples and not METHODS[method].has_posterior:
        raise ValueError(f"--netcdf has no draws to write: {no_draws(method)}")
    if not tune and not METHODS[method].fits_likelihood:
        refuse({"--backend": reading.backend}, f"method {method!r} has only one")
    optional = {"start": start, "sharpen": sharpen, **of_method}
    options: dict[str, Any] = {name: x for name, x in optional.items() if x is not None}
    if prior is not None:
        options["prior"] = _prior(prior)
    read = reading.open(table, weights=weights, notes=[strata])
    if tune and read.labels is None:
        raise ValueError("--tune needs labels: name their column with --label")
    with placing(scheduler) as place:
        model = bayesda.fit(
            place(read.values),
            method,
            scale=scale,
            labels=read.labels if tune else None,
            strata=read.note(strata),
            resamples=resamples,
            top=top,
            likelihood=likelihood,
            zeros=zeros,
            resolution=resolution,
            sample_weight=read.weights,
            above_one=above_one,
            closure=closure,
            seed=seed,
            progress=True,
            **options,
        )
    model.save(output)
    if netcdf and model.posterior is not None:
        from bayesda._fitting.arviz_data import write_netcdf

        write_netcdf(netcdf, model.posterior)
    print(model.summary())  # The warnings have gone to standard error.
    say(f"Saved {output}")


def _prior(text: str) -> "bayesda.Prior | None":
    """Read the value of ``--prior``."""
    if text.lower() == "none":
        return None
    try:
        median, spread = map(float, text.split(","))
    except ValueError:
        raise ValueError(
            f"--prior takes MEDIAN,SPREAD such as 0.1,2, or none; not {text!r}"
        ) from None
    return bayesda.Prior(median, spread)
