"""The command ``bayesda fit``."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import bayesda
from bayesda._base.errors import check_choice
from bayesda._cli.guards import refuse
from bayesda._cli.options import (
    MethodChoice,
    Scheduler,
    Strata,
    TablePath,
    keyword,
    option,
    output_option,
    placing,
    say,
)
from bayesda._cli.reading import Reading, reads_tables
from bayesda._fitting.methods import GENERAL_DEFAULTS, HELP, METHODS, FitOptions, no_draws

#: No flag is generated for these options of ``bayesda.fit``. Some are set by other flags.
_NO_FLAG = "labels", "sample_weight", "progress", "backend", "log_likelihood", "max_tree_depth"


def _with_options_of_fit(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's last parameter by a flag for each of the ``FitOptions`` that it lacks."""
    own = inspect.signature(command).parameters
    parameters = list(own.values())[:-1]
    for name, hint in FitOptions.__annotations__.items():
        if name not in own and name not in _NO_FLAG:
            types = {hint.__origin__, *get_args(hint.__origin__)}
            kind = next((x for x in (bool, int, float) if x in types), str)
            default = GENERAL_DEFAULTS.get(name)
            parameters.append(keyword(name, default, Annotated[kind | None, option(HELP[name])]))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


@reads_tables
@_with_options_of_fit
def fit(
    reading: Reading,
    table: TablePath,
    output: Annotated[Path, output_option("The model file to write.", "--output", "-o")],
    method: MethodChoice = "auto",
    tune: Annotated[
        bool, option("Choose the method and the scale by cross-validation on --label.", "--tune")
    ] = False,
    strata: Strata = None,
    weights: Annotated[str | None, option("A column of sample weights.")] = None,
    prior: Annotated[str | None, option("MEDIAN,SPREAD of a log-normal prior, or none.")] = None,
    start: Annotated[float | None, option("Start EM with every affinity at this value.")] = None,
    netcdf: Annotated[Path | None, output_option("Also write the draws here, for ArviZ.")] = None,
    scheduler: Scheduler = None,
    **options: Any,
) -> None:
    """Learn the affinities between a table's bins, and save the model."""
    check_choice("method", method, METHODS)
    if netcdf and not options["resamples"] and not METHODS[method].has_posterior:
        raise ValueError(f"--netcdf has no draws to write: {no_draws(method)}")
    if not tune and not METHODS[method].fits_likelihood:
        refuse({"--backend": reading.backend}, f"method {method!r} has only one")
    if prior is not None:
        options["prior"] = _prior(prior)
    read = reading.open(table, weights=weights, notes=[strata])
    if tune and read.labels is None:
        raise ValueError("--tune needs labels: name their column with --label")
    options |= {
        "labels": read.labels if tune else None,
        "strata": read.note(strata),
        "sample_weight": read.weights,
        "start": start,
    }
    with placing(scheduler) as place:
        model = bayesda.fit(place(read.values), method, **options)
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
