"""What a fit found about its bins, as tables and as the few lines that it prints."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesda._base.errors import check_between, check_whole, warn
from bayesda._base.names import shortened
from bayesda._draws.draws import interval
from bayesda._draws.pair_tests import FEWEST_BINS, PASS, PairTests
from bayesda._fitting.estimate import Estimate
from bayesda._mixture.parameters import pairs, position

_FEWEST_UNITS = 10  # With fewer samples or subjects, it says little that no pair passes.


def pair_table(
    found: Estimate, level: float, top: int | None, max_q: float | None = None, common: bool = False
) -> pd.DataFrame:
    """See ``Fit.pairs``. With ``common``, only the bins that would be tested are looked at."""
    check_between("level", level, 0, 1)
    if top is not None:
        check_whole("top", top, least=0)
    names, cost = np.array(found.space.bins.names, dtype=object), found.space.cost
    if max_q is not None:
        i, j = _passing(found, max_q)
    elif common:
        i, j = (cost.tested[x] for x in pairs(len(cost.tested)))
    else:
        i, j = cost.candidates(top)
    affinity = cost.affinity_between(i, j)
    order = np.argsort(-affinity, kind="stable")[:top]
    i, j = i[order], j[order]
    table = pd.DataFrame({"bin": names[i], "other": names[j], "affinity": affinity[order]})
    if found.draws:
        table["lower"], table["upper"] = interval(np.concatenate(found.draws.of_pairs(i, j)), level)
    table["cost"] = cost.between(i, j)
    if found.pair_tests:
        rank = np.full(len(names), -1)
        rank[cost.tested] = range(len(cost.tested))
        known = (rank[i] >= 0) & (rank[j] >= 0)
        at = position(rank[i], rank[j], len(cost.tested)) * known
        table["support"] = pd.Series(found.pair_tests.support[at]).where(known)
        table["q_value"] = pd.Series(found.pair_tests.q_value[at]).where(known)
    return table


def group_table(found: Estimate) -> pd.DataFrame:
    """See ``Fit.groups``."""
    from bayesda._draws.groups import recurrence, supported_groups

    cost, passes = found.space.cost, _tests(found).q_value <= PASS
    groups = supported_groups(cost.among(cost.tested), passes & (not cost.is_flat))
    names = np.array(found.space.bins.names, object)[cost.tested]
    shares = np.full(len(groups), np.nan)
    if groups and found.draws:
        costs = (x.cost.among(cost.tested) for x in found.draws.thinned(100).spaces())
        shares = recurrence(groups, costs)
    members = pd.Series([tuple(names[group]) for group in groups], dtype=object)
    return pd.DataFrame({"bins": members, "recurrence": shares}).rename_axis("group")


def _passing(found: Estimate, max_q: float) -> tuple[np.ndarray, np.ndarray]:
    if not (isinstance(max_q, numbers.Real) and max_q >= 0):
        raise ValueError(f"max_q must be a number of at least 0, not {max_q!r}")
    passes, tested = _tests(found).q_value <= max_q, found.space.cost.tested
    i, j = (tested[x[passes]] for x in pairs(len(tested)))
    return np.minimum(i, j), np.maximum(i, j)


def _tests(found: Estimate) -> PairTests:
    if found.pair_tests is None:
        raise ValueError("this model holds no tests of its pairs; to get them, fit the table again")
    if found.pair_tests.units is None:
        warn(
            "this model's pairs were tested by an earlier bayesda, which did not allow for the "
            "constant sum, so many that pass may be false. Fit the table again"
        )
    return found.pair_tests


def why_no_pair(found: Estimate) -> str:
    """Say that no pair passes, or that none could have."""
    tests = found.current_pair_tests
    if len(found.space.cost.tested) < FEWEST_BINS:
        return f"with under {FEWEST_BINS} bins, no link can be told from the constant sum"
    if tests and tests.units and tests.units < _FEWEST_UNITS:
        return f"{independent_units(found)} are too few to tell which bins go together"
    return f"no pair of bins goes together more than chance would have it (q ≤ {PASS})"


def independent_units(found: Estimate) -> str:
    """What the tests of the pairs took to be independent, such as "24 subjects"."""
    units = (found.pair_tests and found.pair_tests.units) or found.n_samples
    return f"{units:,} {'subjects' if found.options.get('resample_by') else 'samples'}"


def describe(found: Estimate) -> str:
    """What ran, how it ended, the closest bins, and then any warnings."""
    bins = found.space.bins.names
    how = f"{found.method} on {found.n_samples:,} rows × {len(bins):,} bins"
    lines = [f"bayesda fit: {how} of {found.options['likelihood']}"]
    if found.options.get("sharpen"):
        lines[0] = f"bayesda fit: {how}, sharpened"
    if (scale := found.space.scale.name) != "shares":
        lines[0] += f", on the {scale} scale"
    if "dimensions" in found.options:
        lines[0] += f", in {found.options['dimensions']} dimensions"
    if found.reason:
        lines.append(f"chosen because {found.reason}")
    lines += _convergence(
        not found.failure, len(found.trace), {**found.options, **found.diagnostics}
    )
    lines += _closest_pairs(found)
    return "\n  ".join(lines + [f"warning: {message}" for message in found.warnings])


def _closest_pairs(found: Estimate) -> Iterator[str]:
    if found.space.cost.is_flat:
        yield "all bins are equally far apart"
        return
    bins, uncertain = found.space.bins.names, found.draws is not None
    short = dict(zip(bins, shortened(bins), strict=True))
    words = found.space.scale.name == "tf-idf"  # any two that share their one document are closest
    is_testable = len(bins) >= FEWEST_BINS
    tests = found.current_pair_tests if is_testable else None
    listed = pair_table(found, 0.9, 8, PASS if tests else None, common=words)
    heading = (
        f"closest {'common words' if words else 'bins'}, by affinity"
        + " [90% interval]" * uncertain
    )
    if not is_testable:
        yield f"{heading} (untested: {why_no_pair(found)}):"
    elif not tests:
        yield f"{heading} (untested, so perhaps chance; a new fit would test them):"
    elif listed.empty:
        yield why_no_pair(found)
    else:
        passing = f"{(tests.q_value <= PASS).sum():,} of {len(tests.q_value):,} pairs"
        yield f"{heading}, among the {passing} with q ≤ {PASS} over {independent_units(found)}:"
    form = ".3f" if listed["affinity"].max() >= 0.05 else ".5f"
    for pair in listed.itertuples():
        ends = f" [{pair.lower:{form}}, {pair.upper:{form}}]" if uncertain else ""
        yield f"  {pair.affinity:{form}}{ends}  {short[pair.bin]} ~ {short[pair.other]}"


def _convergence(converged: bool, steps: int, facts: Mapping[str, Any]) -> Iterator[str]:
    """How the iteration or the sampler ended, given the fit's options and diagnostics."""
    if "max_rhat" in facts:
        yield (
            "{chains} chains × {draws} draws: R-hat at most {max_rhat:.3f}, effective sample "
            "size at least {min_ess:.0f}, {divergences} divergences"
        ).format_map(facts)
    elif steps and (converged or "searches" not in facts):
        yield f"{'converged' if converged else 'did NOT converge'} in {steps} iterations"
    elif not converged:
        yield "did NOT converge"
