"""The few lines that a fit prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from bayesda._base.names import shortened
from bayesda._fitting.frames import pair_table
from bayesda._fitting.model import Model
from bayesda._posterior.evidence import PASS


def describe(model: Model) -> str:
    """What ran, how it ended, the closest bins, and then any warnings."""
    bins = model.metric.bins.names
    how = f"{model.method} on {model.n_samples:,} rows × {len(bins):,} bins"
    lines = [f"bayesda fit: {how} of {model.options['likelihood']}"]
    if (scale := model.metric.scale.name) != "shares":
        lines[0] += f", on the {scale} scale"
    if model.method == "coordinates":
        lines[0] += f", in {model.options['dimensions']} dimensions"
    if model.reason:
        lines.append(f"chosen because {model.reason}")
    lines += _convergence(model.converged, len(model.trace), model.options | model.diagnostics)
    lines += _closest_pairs(model)
    return "\n  ".join(lines + [f"warning: {message}" for message in model.warnings])


def _closest_pairs(model: Model) -> Iterator[str]:
    if model.flat:
        yield "all bins are equally far apart"
        return
    bins, uncertain = model.metric.bins.names, model.draws is not None
    short = dict(zip(bins, shortened(bins), strict=True))
    pairs = pair_table(model, 0.9, top=8, max_q=PASS if model.evidence else None)
    heading = "closest bins, by affinity" + " [90% interval]" * uncertain
    if not model.evidence:
        yield f"{heading} (untested, so perhaps chance; resamples=200 tests them):"
    elif pairs.empty:
        yield f"no pair of bins goes together more than chance would have it (q ≤ {PASS})"
    else:
        q = model.evidence.q_value
        yield f"{heading}, among the {(q <= PASS).sum():,} of {len(q):,} pairs with q ≤ {PASS}:"
    for pair in pairs.itertuples():
        interval = f" [{pair.lower:.3f}, {pair.upper:.3f}]" if uncertain else ""
        yield f"  {pair.affinity:.3f}{interval}  {short[pair.bin]} ~ {short[pair.other]}"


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
