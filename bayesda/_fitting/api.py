"""``bayesda.fit`` and ``bayesda.numpyro_model``."""

from collections.abc import Callable
from typing import Literal, Unpack

from bayesda._base.arrays import TableLike
from bayesda._base.errors import warn
from bayesda._base.progress import track
from bayesda._fitting.choosing import check_cost_options, choose_method_and_scale, complete_options
from bayesda._fitting.choosing_encoding import choose_encoding
from bayesda._fitting.estimators import run_method
from bayesda._fitting.methods import MethodName, MethodOptions, ModelOptions
from bayesda._fitting.recording import record
from bayesda._fitting.resampling import add_draws
from bayesda._fitting.result import Fit
from bayesda._fitting.settings import Settings, check
from bayesda._fitting.training_set import (
    TrainingSet,
    check_least_size,
    check_resamples,
    training_set,
)
from bayesda._fitting.tuning import tune
from bayesda._mixture.cost_from_affinity import AboveOne
from bayesda._mixture.encoding import Encoding
from bayesda._tables.checks import holds_words
from bayesda._tables.labels import Labels
from bayesda._tables.scales import ScaleName


def fit(
    data: TableLike,
    method: MethodName = "auto",
    *,
    scale: ScaleName | Literal["auto"] | None = None,
    labels: Labels | None = None,
    strata: Labels | None = None,
    resamples: int | None = None,
    likelihood: Literal["auto", "counts", "proportions"] = "auto",
    zeros: float | None = None,
    resolution: float | None = None,
    sample_weight: TableLike | None = None,
    top: int | None = None,
    above_one: AboveOne = "rescale",
    closure: bool = True,
    seed: int = 0,
    progress: bool | None = None,
    **options: Unpack[MethodOptions],
) -> Fit:
    """Learn the affinities between bins, and the ground cost that they give.

    Args:
        data: A table of shape (rows, N), with one histogram over N bins in each row. It may be
            NumPy, JAX, pandas, SciPy sparse or Dask. Rows need not sum to 1. A list or a column
            of strings is taken as documents, whose words are the bins.
        method: How the affinities are estimated. ``"auto"`` needs no iteration, and lets the table
            set how strong the learned cost is. For words and past 500 bins it is ``"coordinates"``.
            ``"em"`` fits the paper's model, and ``"nuts"`` and ``"laplace"`` give its posterior.
            docs/choosing.md compares them all.
        scale: How rows are weighed before transport: ``"shares"`` as in the paper, or
            ``"roots"`` or ``"log-ratios"``, which let rare bins count, or ``"tf-idf"`` for words.
            ``"mixed"`` is part shares and part log-ratios, as the table sets. ``"auto"`` is that,
            except for words and wide tables. It is the default with ``method="auto"`` or where the
            rows are sharpened. Otherwise the default is ``"shares"``.
        labels: One label for each row, as for ``evaluate``. With them, ``"auto"`` chooses the
            method and the scale by cross-validation, and ``Fit.reason`` says which won.
        strata: Each row's subject. The tests of pairs, the resamples, a posterior and the tuning
            all allow for it. The fit remembers it, for ``compare``, ``evaluate`` and ``report``.
        resamples: Fit this many resamples of the rows too, which gives intervals. 200 is usual.
            It is for the methods that give no posterior.
        likelihood: ``"counts"`` (Dirichlet-multinomial), ``"proportions"`` (density (8)), or
            ``"auto"``: counts if every entry is a whole number. This and the next two are for the
            paper's model, which then reads its rows whole.
        zeros: The share that stands for a zero in proportions. By default, half the least
            positive share in the table.
        resolution: Round each row to counts that total about this.
        sample_weight: A weight for each row, of shape (rows,). A Series is matched to the rows by
            id. A weight of 2 counts the row twice.
        top: Keep this many of the most abundant bins, and pool the rest. The fit pools new
            tables in the same way.
        above_one: ``"rescale"`` or ``"clip"`` affinities above 1.
        closure: Replace each cost by the shortest path, which makes a metric.
        seed: Seeds the methods that draw random numbers.
        progress: Show progress on standard error. By default only ``"nuts"`` does.
        **options: The method's own, which docs/options.md lists with their defaults. The main ones
            are ``sharpen`` and ``prior`` for the paper's model, ``chains`` and ``draws`` for its
            posterior, and ``dimensions`` for ``"coordinates"``. By default the paper's model is
            fitted to three tokens from each sharpened row. ``sharpen=False`` gives the
            paper's likelihood of whole rows.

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
    asked = Settings(
        method=method,
        options=options,
        encoding=Encoding(likelihood, zeros, resolution),
        scale=scale,
        labels=labels,
        strata=strata,
        resamples=resamples,
        sample_weight=sample_weight,
        top=top,
        above_one=above_one,
        closure=closure,
        seed=seed,
        progress=method == "nuts" if progress is None else progress,
        holds_words=holds_words(data),
    )
    settings = check(asked)
    training, settings = prepare(data, settings)
    with track("Fitting", show=settings.progress):
        estimate = run_method(training, settings)
    estimate = add_draws(estimate, training, settings)
    return record(estimate, training, settings)


def prepare(data: TableLike, asked: Settings) -> tuple[TrainingSet, Settings]:
    """Make a table ready to be fitted, and make every choice that the user has left to it."""
    with track("Surveying the table", show=asked.progress):
        training = training_set(data, asked)
    if asked.options.get("sharpen"):  # To choose the encoding may take a trial fit.
        check_least_size(training, asked)
    with track("Reading the rows", show=asked.progress):
        settings = choose_encoding(training, asked)
    settings = choose_method_and_scale(training, settings)
    check_cost_options(training, settings)
    check_resamples(training, settings)
    for message in training.warnings:
        warn(message)
    if asked.labels is not None:
        with track("Tuning", show=asked.progress):
            settings = tune(training, settings, asked.labels, any_scale=asked.scale == "auto")
        check_cost_options(training, settings)
    return training, complete_options(training, settings)


def numpyro_model(
    data: TableLike,
    *,
    scale: ScaleName | Literal["auto"] | None = None,
    strata: Labels | None = None,
    likelihood: Literal["auto", "counts", "proportions"] = "auto",
    zeros: float | None = None,
    resolution: float | None = None,
    sample_weight: TableLike | None = None,
    top: int | None = None,
    **options: Unpack[ModelOptions],
) -> Callable[[], None]:
    """Return the model that ``fit(data, "nuts")`` samples, for NumPyro's ``MCMC`` and ``SVI``.

    It is plain JAX, so it runs in either precision, and has derivatives of every order. Unlike
    ``fit`` it does not search for the best mode. Where single precision could not resolve the total
    log-likelihood, a constant is taken off it.

    Args:
        data: A table of shape (rows, N), with one histogram in each row.
        scale: See ``fit``. With ``"log-ratios"``, sharpening uses only the cells' ranks.
        strata: Each row's subject, which a sharpened model allows for.
        likelihood: See ``fit``.
        zeros: See ``fit``.
        resolution: See ``fit``.
        sample_weight: See ``fit``.
        top: See ``fit``.
        **options: ``prior``, ``bounded`` and ``sharpen``, as for ``"nuts"``.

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

    for name in options:
        if name not in ModelOptions.__annotations__:
            raise ValueError(
                f"the model has no option {name!r}; it takes prior, bounded and sharpen"
            )
    asked = Settings(
        method="nuts",
        options=MethodOptions(**options),
        encoding=Encoding(likelihood, zeros, resolution),
        scale=scale,
        strata=strata,
        sample_weight=sample_weight,
        top=top,
    )
    settings = check(asked)
    training = training_set(data, settings)
    for message in training.warnings:
        warn(message)
    settings = complete_options(training, choose_encoding(training, settings))
    return as_numpyro(training, settings)
