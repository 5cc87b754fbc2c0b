"""The prior on Λ."""

import dataclasses

from bayesda._base.errors import check_between


@dataclasses.dataclass(frozen=True)
class Prior:
    """An independent log-normal prior on each off-diagonal affinity.

    Attributes:
        median: The prior median of λ.
        spread: The standard deviation of log λ. The default puts 95% between 0.002 and 5.
    """

    median: float = 0.1
    spread: float = 2.0

    def __post_init__(self) -> None:
        check_between("the prior's median", self.median)
        check_between("the prior's spread", self.spread)


DEFAULT_PRIOR = Prior()


def check_prior(prior: object) -> Prior | None:
    """Refuse a prior that EM cannot use."""
    if prior is not None and not isinstance(prior, Prior):
        raise ValueError(f"prior must be a bayesda.Prior or None, not {prior!r}")
    return prior
