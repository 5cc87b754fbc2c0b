"""The prior on Λ."""

import dataclasses
from typing import TYPE_CHECKING

from bayesda._base.errors import check_between

if TYPE_CHECKING:
    from bayesda._base.arrays import TableLike

DEFAULT_MEDIAN = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Prior:
    """An independent log-normal prior on each off-diagonal affinity.

    Attributes:
        median: The prior median of λ. It is one number or, if something is already known of the
            bins, a symmetric matrix of shape (N, N). A DataFrame is matched to the bins by name,
            and NaN stands for the default.
        spread: The standard deviation of log λ. The default puts 95% between 0.002 and 5.

    Examples:
        >>> import bayesda
        >>> table, _, _ = bayesda.synthetic_table(200)
        >>> bayesda.fit(table, "em", prior=bayesda.Prior(median=0.05, spread=1)).converged
        True
    """

    median: "float | TableLike" = DEFAULT_MEDIAN
    spread: float = 2.0

    def __post_init__(self) -> None:
        if isinstance(self.median, str) or not hasattr(self.median, "__len__"):
            check_between("the prior's median", self.median)
        check_between("the prior's spread", self.spread)

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Prior) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        import numpy as np

        values = np.nan_to_num(np.asarray(self.median, float), nan=DEFAULT_MEDIAN)
        names = tuple(tuple(map(str, axis)) for axis in getattr(self.median, "axes", ()))
        return values.shape, values.tobytes(), names, self.spread


DEFAULT_PRIOR = Prior()


def check_prior(prior: object) -> Prior | None:
    """Refuse a prior that EM cannot use."""
    if prior is not None and not isinstance(prior, Prior):
        raise ValueError(f"prior must be a bayesda.Prior or None, not {prior!r}")
    return prior
