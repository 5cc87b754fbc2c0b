"""What a fit found about its bins, as tables and as the few lines that it prints."""

import numbers
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from bayesda._base.errors import check_between, check_whole
from bayesda._base.names import shortened
from bayesda._fitting.draws import Draws, interval
from bayesda._fitting.estimate import Estimate
from bayesda._fitting.pair_tests import FEWEST_BINS, PASS, PairTests
from bayesda._metric.bins import Bins
from bayesda._metric.ground_costs import GroundCost
from bayesda._mixture.parameters import pairs, position

#: With fewer samples or subjects than this, it says little that no pair passes.
_FEWEST_UNITS = 10
#: A group's recurrence is counted in this many draws.
_DRAWS_FOR_GROUPS = 100
_PAIRS_PRINTED = 8
_ROUNDING = 1e-9
#: A gain on held-out rows is clear if it is this many standard errors, and this many nats.
_CLEAR_GAIN, _LEAST_GAIN = 2.0, 1e-4


def pair_table(
    bins: Bins,
    cost: GroundCost,
    estimate: Estimate,
    level: float,
    top: int | None,
    max_q: float | None,
) -> pd.DataFrame:
    """Return the table that ``Fit.pairs`` describes."""
    check_between("level", level, 0, 1)
    if top is not None:
        check_whole("top", top, least=0)
    if max_q is None:
        i, j = estimate.affinities.candidate_pairs(top)
    else:
        i, j = _passing_pairs(estimate, max_q)
    table = _strongest(bins, cost, estimate, i, j, level, top)
    table.attrs["units"] = _independent_units(estimate)
    if estimate.pair_tests:
        table.attrs["confirmed"] = int(_confirmed(bins, estimate).sum())
    if max_q is not None and not len(i):
        table.attrs["why_empty"] = _why_no_pair(estimate, max_q)
    elif table.attrs.get("confirmed") == 0:
        table.attrs["why_empty"] = _why_no_pair(estimate, PASS)
    return table


def group_table(bins: Bins, cost: GroundCost, estimate: Estimate) -> pd.DataFrame:
    """Return the table that ``Fit.groups`` describes."""
    from bayesda._fitting.groups import recurrence, supported_groups

    affinities, tested = estimate.affinities, estimate.affinities.tested
    links = (_pair_tests(estimate).q_value <= PASS) & _is_above_usual(bins, estimate)
    groups = supported_groups(affinities.unweakened(cost, tested), links)
    recurrences = np.full(len(groups), np.nan)
    if groups and estimate.draws:
        draws = Draws(bins, estimate).thinned(_DRAWS_FOR_GROUPS)
        recurrences = recurrence(groups, draws.costs_among(tested))
    names = np.array(bins.names, object)[tested]
    members = pd.Series([tuple(names[group]) for group in groups], dtype=object)
    return pd.DataFrame({"bins": members, "recurrence": recurrences}).rename_axis("group")


def summary(bins: Bins, cost: GroundCost, estimate: Estimate) -> str:
    """Say what ran, why, how it ended, and which bins are closest."""
    options = estimate.options
    title = f"bayesda fit: {estimate.method} on {estimate.n_samples:,} rows"
    title += f" × {len(bins.names):,} bins"
    title += ", sharpened" if options.get("sharpen") else f" of {options['likelihood']}"
    if options["scale"] != "shares":
        title += f", on the {options['scale']} scale"
    if "dimensions" in options:
        title += f", in {options['dimensions']} dimensions"
    lines = [title]
    if estimate.reason:
        lines.append(f"chosen because {estimate.reason}")
    lines += _lines_on_convergence(estimate)
    lines += filter(None, [describe_gain(estimate.diagnostics, estimate.options)])
    lines += _lines_on_pairs(bins, cost, estimate)
    return "\n  ".join(lines)


def describe_gain(diagnostics: Mapping[str, object], options: Mapping[str, object]) -> str | None:
    """Say whether Λ is worth having, or return ``None`` if it was not cross-validated."""
    gain = diagnostics.get("held_out_gain")
    if not isinstance(gain, Mapping):
        return None
    units = "subjects" if options.get("strata") else "rows"
    figure = f"{gain['nats']:.2g} ± {gain['standard_error']:.2g} nats a row"
    if gain["nats"] > max(_CLEAR_GAIN * gain["standard_error"], _LEAST_GAIN):
        return f"Λ predicts held-out {units} better than the bins' levels alone, by {figure}"
    return (
        f"Λ shows no clear gain over the bins' levels alone on held-out {units} ({figure}), so it "
        "may say only how much each bin mixes with any other"
    )


def _strongest(
    bins: Bins,
    cost: GroundCost,
    estimate: Estimate,
    i: np.ndarray,
    j: np.ndarray,
    level: float,
    top: int | None,
) -> pd.DataFrame:
    """Tabulate the ``top`` strongest of some pairs, with their intervals and their tests."""
    names = np.array(bins.names, object)
    affinity = estimate.affinities.between(i, j)
    order = np.argsort(-affinity, kind="stable")[:top]
    i, j = i[order], j[order]
    table = pd.DataFrame({"bin": names[i], "other": names[j], "affinity": affinity[order]})
    if estimate.draws:
        draws = np.concatenate(Draws(bins, estimate).of_pairs(i, j))
        table["lower"], table["upper"] = interval(draws, level)
    table["cost"] = cost.between(i, j)
    if estimate.pair_tests:
        tested = estimate.affinities.tested
        among_tested = np.full(len(names), -1)
        among_tested[tested] = range(len(tested))
        is_tested = (among_tested[i] >= 0) & (among_tested[j] >= 0)
        at = np.where(is_tested, position(among_tested[i], among_tested[j], len(tested)), 0)
        table["support"] = pd.Series(estimate.pair_tests.support[at]).where(is_tested)
        table["q_value"] = pd.Series(estimate.pair_tests.q_value[at]).where(is_tested)
        table["confirmed"] = _confirmed(bins, estimate)[at] & is_tested
    return table


def _confirmed(bins: Bins, estimate: Estimate) -> np.ndarray:
    """Return the one verdict on each tested pair: is its λ above the usual, and does it pass?"""
    tests = estimate.pair_tests
    return _is_above_usual(bins, estimate) & (tests is not None and tests.q_value <= PASS)


def _is_above_usual(bins: Bins, estimate: Estimate) -> np.ndarray:
    """Return whether each tested pair's affinity is above the median over the used bins' pairs."""
    tested = estimate.affinities.tested
    i, j = pairs(len(tested))
    values = estimate.affinities.among(tested)[i, j]
    is_used = bins.is_used[tested]
    return np.asarray(values > (1 + _ROUNDING) * np.median(values[is_used[i] & is_used[j]]))


def _passing_pairs(estimate: Estimate, max_q: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the two bins of each pair whose q-value is at most ``max_q``, the lower bin first."""
    if not (isinstance(max_q, numbers.Real) and max_q >= 0):
        raise ValueError(f"max_q must be a number of at least 0, not {max_q!r}")
    passes = _pair_tests(estimate).q_value <= max_q
    tested = estimate.affinities.tested
    i, j = (tested[side[passes]] for side in pairs(len(tested)))
    return np.minimum(i, j), np.maximum(i, j)


def _pair_tests(estimate: Estimate) -> PairTests:
    """Return a fit's tests, or raise if it has none."""
    if estimate.pair_tests is None:
        raise ValueError("this model holds no tests of its pairs; to get them, fit the table again")
    return estimate.pair_tests


def _why_no_pair(estimate: Estimate, max_q: float) -> str:
    """Say that no pair passes or is confirmed, or that none could have been."""
    tests = estimate.pair_tests
    if tests is None:
        return "this model has no tests of its pairs; a new fit would test them"
    if len(estimate.affinities.tested) < FEWEST_BINS:
        return f"with under {FEWEST_BINS} bins, no link can be told from the constant sum"
    if tests.units < _FEWEST_UNITS:
        return f"{_independent_units(estimate)} are too few to tell which bins go together"
    if (tests.q_value <= max_q).any():
        return f"the pairs that pass their test (q ≤ {max_q}) have no more than the usual affinity"
    return f"no pair of bins goes together more than chance would have it (q ≤ {max_q})"


def _independent_units(estimate: Estimate) -> str:
    """Say what the tests of the pairs took to be independent, such as "24 subjects"."""
    tests = estimate.pair_tests
    count = tests.units if tests else estimate.n_samples
    return f"{count:,} {'subjects' if estimate.options.get('strata') else 'samples'}"


def _lines_on_convergence(estimate: Estimate) -> Iterator[str]:
    """Yield a line on how the iteration or the sampler ended, unless there was neither."""
    converged = estimate.failure is None
    steps = len(estimate.trace)
    if "max_rhat" in estimate.diagnostics:
        yield (
            "{chains} chains × {draws} draws: R-hat at most {max_rhat:.3f}, effective sample "
            "size at least {min_ess:.0f}, {divergences} divergences"
        ).format_map({**estimate.options, **estimate.diagnostics})
    elif steps and (converged or "searches" not in estimate.diagnostics):
        yield f"{'converged' if converged else 'did NOT converge'} in {steps} iterations"
    elif not converged:
        yield "did NOT converge"


def _lines_on_pairs(bins: Bins, cost: GroundCost, estimate: Estimate) -> Iterator[str]:
    """Yield a heading that says how far to trust the closest pairs, and then a line for each."""
    affinities = estimate.affinities
    if affinities.is_flat:
        yield "all bins are equally far apart"
        return
    heading = f"closest {'common words' if bins.are_words else 'bins'}, by affinity"
    if estimate.draws:
        heading += " [90% interval]"
    # Among all the bins of a wide table, any two that share their one row would be closest.
    i, j = (affinities.tested[side] for side in pairs(len(affinities.tested)))
    count = _confirmed(bins, estimate).sum()
    if count:
        yield (
            f"{heading}; {count:,} of {len(i):,} pairs {'is' if count == 1 else 'are'} confirmed, "
            f"with q ≤ {PASS} over {_independent_units(estimate)}:"
        )
    else:
        yield f"{heading}; all are unconfirmed, since {_why_no_pair(estimate, PASS)}:"

    listed = _strongest(
        bins, cost, estimate, np.minimum(i, j), np.maximum(i, j), 0.9, _PAIRS_PRINTED
    )
    short = dict(zip(bins.names, shortened(bins.names), strict=True))
    form = ".3f" if listed["affinity"].max() >= 0.05 else ".5f"
    for pair in listed.itertuples():
        ends = f" [{pair.lower:{form}}, {pair.upper:{form}}]" if estimate.draws else ""
        mark = " (unconfirmed)" if count and not pair.confirmed else ""
        yield f"  {pair.affinity:{form}}{ends}  {short[pair.bin]} ~ {short[pair.other]}{mark}"
