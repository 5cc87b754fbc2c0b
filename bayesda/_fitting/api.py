"""``bayesda.fit`` and ``bayesda.numpyro_model``."""

from collections.abc import Callable
from typing import Unpack

from bayesda._base.arrays import TableLike
from bayesda._base.docstrings import describe_keywords
from bayesda._base.errors import warn
from bayesda._base.progress import track
from bayesda._fitting.estimators import run_method
from bayesda._fitting.methods import HELP, FitOptions, MethodName, ModelOptions
from bayesda._fitting.recipe import Recipe, choose_recipe
from bayesda._fitting.recording import record
from bayesda._fitting.request import Request, check
from bayesda._fitting.resampling import add_draws
from bayesda._fitting.result import Fit
from bayesda._fitting.training_set import TrainingSet, check_least_size, training_set
from bayesda._fitting.tuning import tune
from bayesda._tables.checks import holds_words


def fit(data: TableLike, method: MethodName = "auto", **options: Unpack[FitOptions]) -> Fit:
    """Learn the affinities between bins, and the ground cost that they give.

    Args:
        data: A table of shape (rows, N), with one histogram over N bins in each row. It may be
            NumPy, JAX, pandas, SciPy sparse or Dask. Rows need not sum to 1. A list or a column
            of strings is taken as documents, whose words are the bins.
        method: How the affinities are estimated. ``"auto"`` needs no iteration, and lets the table
            set how strong the learned cost is. For words and past 500 bins it is ``"coordinates"``.
            ``"em"`` fits the paper's model, and ``"nuts"`` and ``"laplace"`` give its posterior.
            docs/choosing.md compares them all.
        **options: Most fits need none. ``top`` pools the rare bins, ``strata`` gives each row's
            subject, ``resamples`` adds intervals, and ``labels`` tunes the default. For the paper's
            model, ``sharpen=False`` gives the paper's own likelihood. docs/options.md lists them
            all. ``None`` stands for an option's default, except that ``prior=None`` is no prior.

    Returns:
        The learned metric. Its ``affinity`` and ``ground_cost`` have the shape (N, N).

    Raises:
        ValueError: The data or an option is unusable. The message names the place.

    Examples:
        >>> import bayesda
        >>> table, _, _ = bayesda.synthetic_table(500)
        >>> fit = bayesda.fit(table)
        >>> fit.affinity.shape
        (20, 20)
        >>> fit.distances(table[:3], table).shape
        (3, 500)

        The paper's own model:

        >>> bayesda.fit(table, "em").converged
        True
    """
    request = check(method, options, holds_words=holds_words(data))
    with track("Fitting", show=bool(request.options["progress"])):
        training = training_set(data, request)
        check_least_size(training, request)
        recipe = _recipe_for(training, request)
        if request.options["labels"] is not None:
            recipe = tune(training, request, recipe)
        estimate = run_method(training, recipe)
        estimate = add_draws(estimate, training, recipe)
        return record(estimate, training, recipe)


describe_keywords(fit, HELP)


def numpyro_model(data: TableLike, **options: Unpack[ModelOptions]) -> Callable[[], None]:
    """Return the model that ``fit(data, "nuts")`` samples, for NumPyro's ``MCMC`` and ``SVI``.

    It is plain JAX, so it runs in either precision, and has derivatives of every order. Unlike
    ``fit`` it does not search for the best mode. Where single precision could not resolve the total
    log-likelihood, a constant is taken off it.

    Args:
        data: A table of shape (rows, N), with one histogram in each row.
        **options: ``scale``, ``top``, ``strata``, ``sample_weight``, ``sharpen``, ``likelihood``,
            ``zeros``, ``resolution``, ``prior`` and ``bounded``, as for ``fit``. With
            ``scale="log-ratios"``, sharpening uses only the cells' ranks.

    Returns:
        A function of no arguments. It samples ``pair_affinity``, the λᵢⱼ with i < j among the bins
        that some row uses, and records the whole matrix as ``affinity``. Where rows are read whole,
        the site ``histogram`` has a term for each row, which ``arviz.loo`` can use. Where they are
        sharpened, the one term is ``triples``. ``Fit.with_affinity`` gives the draws' distances.

    Examples:
        >>> import bayesda, numpyro
        >>> table, _, _ = bayesda.synthetic_table(200)
        >>> model = numpyro.handlers.seed(bayesda.numpyro_model(table), 0)
        >>> sites = numpyro.handlers.trace(model).get_trace()
        >>> sites["pair_affinity"]["value"].shape, sites["affinity"]["value"].shape
        ((190,), (20, 20))
    """
    from bayesda._fitting.mixture_methods import as_numpyro

    accepted = ModelOptions.__annotations__
    for name in options:
        if name not in accepted:
            raise ValueError(f"the model has no option {name!r}; it takes {', '.join(accepted)}")
    request = check("nuts", FitOptions(**options))
    training = training_set(data, request)
    return as_numpyro(training, _recipe_for(training, request))


def _recipe_for(training: TrainingSet, request: Request) -> Recipe:
    """Choose the recipe. The table's warnings wait until then, since the fit may be refused."""
    recipe = choose_recipe(training, request)
    for message in training.warnings:
        warn(message)
    if recipe.encoding.sharpening is None:
        return recipe
    from bayesda._fitting.mixture_methods import cross_validate  # This import brings JAX.

    return cross_validate(training, recipe)
