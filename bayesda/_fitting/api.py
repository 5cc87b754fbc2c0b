"""``bayesda.fit`` and ``bayesda.numpyro_model``."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, Unpack, cast, get_args

from bayesda._base.arrays import TableLike
from bayesda._base.errors import (
    ConvergenceWarning,
    as_flag,
    check_choice,
    check_seed,
    check_whole,
    warn,
)
from bayesda._base.progress import track
from bayesda._closed_forms.coordinates import searched_axes
from bayesda._draws.pair_tests import test_pairs
from bayesda._fitting import recipes, resampling
from bayesda._fitting.estimate import plain
from bayesda._fitting.methods import AUTO, METHODS, MethodName
from bayesda._fitting.options import MethodOptions, Model, sharpened_defaults
from bayesda._fitting.posing import EncodingOptions, pose
from bayesda._fitting.problem import Problem
from bayesda._fitting.result import Fit
from bayesda._fitting.sharpen import ReadingRequest, read_rows, requested_reading
from bayesda._mixture.ground_cost import AboveOne
from bayesda._mixture.parameters import matched
from bayesda._mixture.prior import DEFAULT_MEDIAN, Prior
from bayesda._tables.checks import holds_words
from bayesda._tables.labels import Labels, label_name, subject_numbers
from bayesda._tables.scales import ScaleName
from bayesda._tables.subjects import Subjects, fingerprints

_Options = TypeVar("_Options", MethodOptions, Model)


def fit(
    data: TableLike,
    method: MethodName = "auto",
    *,
    scale: ScaleName | Literal["auto"] | None = None,
    labels: Labels | None = None,
    strata: Labels | None = None,
    resamples: int | None = None,
    resample_by: Labels | None = None,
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
        data: One histogram a row: NumPy, JAX, pandas, SciPy sparse or Dask. Rows need not sum
            to 1.
        method: ``"auto"``, which picks ``"correlation"``, ``"profiles"`` or, for words and past
            500 bins, ``"coordinates"``; or one of the others that docs/method.md describes.
        scale: How rows are weighed before transport: ``"shares"`` as in the paper, or
            ``"roots"`` or ``"log-ratios"``, which let rare bins count, or ``"tf-idf"`` for words.
            The default is ``"auto"`` with ``method="auto"`` or where the rows are sharpened, and
            otherwise ``"shares"``.
        labels: One entry a row, as for ``evaluate``. With them, ``"auto"`` chooses among a few
            recipes by cross-validation, and ``Fit.reason`` says which won.
        strata: Each row's subject. The tests of pairs, the resamples, a posterior and the tuning
            all allow for it. The fit remembers it, for ``compare``, ``evaluate`` and ``report``.
        resamples: Fit this many resamples of the rows too, which gives intervals. 200 is usual.
            It is for the methods that give no posterior.
        resample_by: The same as ``strata``. Where both are given, this one is for the pairs, the
            resamples and a posterior, and ``strata`` is for all that uses labels.
        likelihood: ``"counts"`` (Dirichlet-multinomial), ``"proportions"`` (density (8)), or
            ``"auto"``: counts if every entry is a whole number.
        zeros: The share that stands for a zero in proportions. By default, half the least
            positive share in the table.
        resolution: Round each row to counts that total about this.
        sample_weight: One weight a row; a Series is matched by id. A weight of 2 counts the row
            twice.
        top: Keep this many of the most abundant bins, and pool the rest. The fit pools new
            tables in the same way.
        above_one: ``"rescale"`` or ``"clip"`` affinities above 1.
        closure: Replace each cost by the shortest path, which makes a metric.
        seed: Seeds the methods that draw random numbers.
        progress: Show progress on standard error. By default only ``"nuts"`` does.
        **options: The method's own, which docs/reference.md describes. ``"em"`` takes ``prior``,
            ``start``, ``tol``, ``max_iter``, ``restarts``, ``search``, ``bounded``, ``sharpen``
            and ``backend``. ``"em-literal"`` takes ``start``, ``tol`` and ``max_iter``.
            ``"coordinates"`` takes ``dimensions``, up to 256; given that, ``"auto"`` picks it.
            ``"laplace"`` takes ``chains``, ``draws``, ``prior``, ``bounded``, ``dense_mass``,
            ``sharpen``, ``log_likelihood``, ``start``, ``restarts`` and ``backend``. ``"nuts"``
            adds ``warmup``, ``target_accept`` and ``max_tree_depth``. ``sharpen=False`` is the
            paper's likelihood of whole rows. ``True`` reads three tokens from each sharpened row,
            which suits any table. The default, ``"auto"``, sharpens unless the model describes the
            rows as they are, or ``likelihood``, ``zeros``, ``resolution`` or ``log_likelihood``
            is given. ``Fit.reason`` says which ran.

    Raises:
        ValueError: The data or an option is unusable. The message names the place.
    """
    check_choice("method", method, ("auto", *METHODS))
    asked, options = METHODS.get(method, AUTO), _given(options)
    scale = "auto" if scale is None and asked is AUTO else scale
    ranked = asked is AUTO and "dimensions" in options
    _check_options("coordinates" if ranked else method, options)
    check_choice("scale", "auto" if scale is None else scale, ("auto", *get_args(ScaleName)))
    check_choice("above_one", above_one, ("rescale", "clip"))
    check_seed(seed)
    closure = as_flag("closure", closure, default=True)
    if labels is not None and asked is not AUTO:
        raise ValueError(f"labels are for choosing the method, so it cannot also be {method!r}")
    if labels is not None and ranked:
        raise ValueError("labels are for choosing the method, so dimensions cannot also be given")
    _check_resampling(method, resamples)
    unit_option = "strata" if resample_by is None else "resample_by"
    resample_by = strata if resample_by is None else resample_by
    strata = resample_by if strata is None else strata
    encoding = EncodingOptions(likelihood, zeros, resolution)
    # Resamples allow for subjects under either reading. Without them, only sharpening does.
    subjects_matter = resample_by is not None and not resamples
    request = ReadingRequest(sharpen=False)
    if "sharpen" in asked.defaults:
        pointwise = options.get("log_likelihood", False)
        request = requested_reading(
            options.get("sharpen", "auto"), encoding, subjects_matter, pointwise
        )

    show = asked.slow if progress is None else progress
    words = asked is AUTO and (scale == "tf-idf" or (scale == "auto" and holds_words(data)))
    with track("Surveying the table", show=bool(progress)):
        posed, messages = pose(
            data,
            "coordinates" if ranked or words else method,
            sample_weight,
            top,
            encoding,
        )
    table, survey = posed.table, posed.survey
    unit = (
        resampling.units(posed, resample_by, unit_option) if resamples or subjects_matter else None
    )
    subjects = None if resample_by is None else unit
    if request.sharpen is not False:
        from bayesda._fitting.mixture_methods import check_least_size

        check_least_size(posed, method, options)
    with track("Reading the rows", show=show):
        posed, why_read = read_rows(posed, request, subjects, scale, options.get("backend", "auto"))
    scale = scale or ("auto" if posed.triples else "shares")
    recipe, reason = recipes.choose(survey, method, scale, words)
    if why_read:
        # Uneven bins can be the reason for both the reading and the scale. It is then given once.
        reason = f"{why_read}; {reason}" if reason and reason not in why_read else why_read
    posed = dataclasses.replace(
        posed,
        seed=seed,
        progress=show,
        above_one=above_one,
        closure=closure,
        scale_name=recipe.scale,
    )
    _check_cost_options(recipe.method, posed)
    if resamples:
        axes = searched_axes(recipe.scale, survey.weight, options.get("dimensions"))
        resampling.check_resamples(resamples, len(table.names), axes if survey.wide else None)
    if subjects is not None and (resamples or asked.has_posterior):
        messages += resampling.few_subjects(subjects)
    for message in messages:
        warn(message)

    tuned = None
    if labels is not None:
        with track("Tuning", show=show):
            tuned = recipes.tune(posed, labels, strata, recipe, scale == "auto")
        recipe, reason = tuned.recipe, tuned.reason
        _check_cost_options(recipe.method, posed)
    settings = _settings(recipe.method, options, posed)
    with track("Fitting", show=show):
        found = recipe.run(posed, settings)
        found.space.cost.build()
    if resamples and unit is not None:
        again = settings | {k: found.options[k] for k in settings.keys() & {"dimensions"}}
        draws, failure = resampling.resample(posed, recipe, again, int(resamples), unit)
        found = found.updated(draw_arrays=draws, failure=found.failure or failure)
    if asked.has_posterior:
        with track("Draws of the scale", show=show):
            shape = settings["chains"], settings["draws"]
            scales = resampling.scale_draws(posed, subjects, shape)
        found = found.updated(draw_arrays={**found.draw_arrays, **scales})
    with track("Testing the pairs", show=show):
        pair_tests = test_pairs(table, posed.weights, subjects, found.space.cost.tested)
    for message in found.cautions:
        warn(message)
    if found.failure:
        warn(found.failure, ConvergenceWarning)

    # The record of how it was made.
    choices = {
        "scale": recipe.scale,
        "tuning": tuned and tuned.record,
        "strata": None if strata is None else {"name": label_name(strata)},
        "resamples": resamples or None,
        "resample_by": None
        if subjects is None
        else {"name": label_name(resample_by), "groups": subjects.max() + 1},
        "likelihood": posed.encoding.likelihood,
        "zeros": posed.encoding.zeros,
        "resolution": posed.encoding.resolution,
        "weighted": posed.weights is not None,
        "top": top,
        "above_one": above_one,
        "closure": closure,
        "seed": seed,
        **settings,
        **found.options,
    }
    if posed.triples:
        choices["effective_triples"] = posed.triples.total
    if found.draws and (posed.triples or resamples):
        choices["centred_draws"] = True
    if source := table.source:
        choices["source"] = {"name": source.name, "left_out": source.left_out}
        choices["reading"] = {"account": source.account, "command": source.command}
    space = dataclasses.replace(found.space, tuned_on=tuned.rows) if tuned else found.space
    if strata is not None:
        numbers = subject_numbers(strata, table, "strata")
        known = Subjects(label_name(strata), fingerprints(table), numbers)
        space = dataclasses.replace(space, subjects=known)
    return Fit(
        found.updated(
            space=space,
            pair_tests=pair_tests,
            method=recipe.method,
            reason=reason,
            n_samples=len(table),
            options=plain(choices),
            cautions=(*messages, *found.cautions),
            diagnostics=plain(found.diagnostics),
        )
    )


def numpyro_model(
    data: TableLike,
    *,
    likelihood: Literal["auto", "counts", "proportions"] = "auto",
    zeros: float | None = None,
    resolution: float | None = None,
    sample_weight: TableLike | None = None,
    resample_by: Labels | None = None,
    top: int | None = None,
    **options: Unpack[Model],
) -> Callable[[], None]:
    """The model that ``fit(data, "nuts")`` samples, for NumPyro's own ``MCMC`` and ``SVI``.

    It is plain JAX, so it runs in either precision, and has derivatives of every order. Unlike
    ``fit`` it does not search for the best mode. Where single precision could not resolve the total
    log-likelihood, a constant is taken off it.

    Args:
        data: One histogram a row.
        likelihood: See ``fit``.
        zeros: See ``fit``.
        resolution: See ``fit``.
        sample_weight: See ``fit``.
        resample_by: Each row's subject, which a sharpened model allows for.
        top: See ``fit``.
        **options: ``prior``, ``bounded`` and ``sharpen``, as for ``"nuts"``.

    Returns:
        A function of no arguments. It samples ``pair_affinity``, the λᵢⱼ with i < j among the bins
        that some row uses, and records the whole matrix as ``affinity``. Where rows are read whole,
        the site ``histogram`` has a term for each row, which ``arviz.loo`` can use. Where they are
        sharpened, the one term is ``triples``. ``Fit.with_affinity`` gives the draws' distances.
    """
    from bayesda._fitting.mixture_methods import as_numpyro

    for name in options.keys() - Model.__annotations__:
        raise ValueError(f"the model has no option {name!r}; it takes prior, bounded and sharpen")
    options = _given(options)
    _check_options("nuts", options)
    encoding = EncodingOptions(likelihood, zeros, resolution)
    request = requested_reading(options.get("sharpen", "auto"), encoding, resample_by is not None)
    posed, messages = pose(data, "nuts", sample_weight, top, encoding)
    for message in messages:
        warn(message)
    subjects = None if resample_by is None else resampling.units(posed, resample_by)
    posed, _ = read_rows(posed, request, subjects, None, "auto")
    settings = _settings("nuts", MethodOptions(**options), posed)
    return as_numpyro(posed, cast(Model, settings))


def _settings(method: str, options: MethodOptions, posed: Problem) -> dict[str, Any]:
    """All of a method's options: the user's, and the defaults that go with them."""
    settings: dict[str, Any] = dict(METHODS[method].defaults)
    median = DEFAULT_MEDIAN
    if sharpening := posed.encoding.sharpening:
        median = sharpening.typical_affinity
        settings |= sharpened_defaults(method, median)
    settings |= options
    if "sharpen" in settings:
        settings["sharpen"] = sharpening is not None
    if isinstance(prior := settings.get("prior"), Prior):
        settings["prior"] = matched(prior, posed.table.names, bool(posed.table.unpooled), median)
    return settings


def _given(options: _Options) -> _Options:
    """Leave out the options that are ``None``, apart from ``prior``, where that means no prior."""
    optional = MethodOptions.__annotations__.keys() - {"prior"}
    given = {name: x for name, x in options.items() if x is not None or name not in optional}
    return cast(_Options, given)


def _check_cost_options(method: str, posed: Problem) -> None:
    """Refuse the options that turn Λ into a cost, where the cost comes from coordinates instead."""
    if not METHODS[method].is_wide(len(posed.table.names)):
        return
    if not posed.closure or posed.above_one != "rescale":
        given = f"above_one={posed.above_one!r}" if posed.closure else "closure=False"
        raise ValueError(
            f"{given} cannot apply, because method {method!r} takes its cost from the distances "
            "between coordinates, and not from affinities"
        )


def _check_options(method: str, options: Mapping[str, object]) -> None:
    accepted = list(METHODS.get(method, AUTO).defaults)
    for name in options.keys() - accepted:
        takers = [other for other, record in METHODS.items() if name in record.defaults]
        hint = f"try method {takers[0]!r}" if takers else "nor has any other"
        takes = f"it takes {', '.join(accepted)}" if accepted else hint
        raise ValueError(f"method {method!r} has no option {name!r}; {takes}")
    for name in options:
        if isinstance(METHODS[method].defaults[name], bool):
            as_flag(name, options[name])


def _check_resampling(method: str, resamples: int | None) -> None:
    if resamples is not None:
        check_whole("resamples", resamples, least=0)
    if resamples and METHODS.get(method, AUTO).has_posterior:
        raise ValueError(f"method {method!r} has draws of its own; for resamples, use method 'em'")
