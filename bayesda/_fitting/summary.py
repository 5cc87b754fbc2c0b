"""The few lines that a fit prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from bayesda._base.names import shortened


def closest_pairs(pairs: Any, bins: tuple[str, ...]) -> Iterator[str]:
    """Lines for the rows of ``Fit.pairs``."""
    short, uncertain = dict(zip(bins, shortened(bins), strict=True)), "lower" in pairs
    yield "closest bins, by affinity" + (" [90% interval]:" if uncertain else ":")
    for pair in pairs.itertuples():
        interval = f" [{pair.lower:.3f}, {pair.upper:.3f}]" if uncertain else ""
        yield f"  {pair.affinity:.3f}{interval}  {short[pair.bin]} ~ {short[pair.other]}"


def convergence(converged: bool, steps: int, facts: Mapping[str, Any]) -> Iterator[str]:
    """How the iteration or the sampler ended, given the fit's options and diagnostics."""
    if "max_rhat" in facts:
        yield (
            "{chains} chains × {draws} draws: R-hat at most {max_rhat:.3f}, effective sample "
            "size at least {min_ess:.0f}, {divergences} divergences"
        ).format_map(facts)
    elif steps:
        yield f"{'converged' if converged else 'did NOT converge'} in {steps} iterations"
