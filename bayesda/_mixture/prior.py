"""The prior on Λ."""

import dataclasses
from typing import TYPE_CHECKING

from bayesda._base.errors import check_between

if TYPE_CHECKING:
    from bayesda._base.arrays import TableLike

DEFAULT_MEDIAN = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Prior:
    """A log-normal prior on each off-diagonal affinity. A field that is left out keeps its default.

    Attributes:
        median: The prior median of λ. It is one number or, if something is already known of the
            bins, a symmetric matrix of shape (N, N). A DataFrame is matched to the bins by name,
            and NaN stands for the default. That is about 1/N for sharpened rows, and 0.1 for whole
            rows.
        spread: The standard deviation of log λ. If it is given, the pairs are independent. For
            sharpened rows the default is hierarchical: each bin has a level, and cross-validation
            sets the spread round those. For whole rows the default is 2.

    Examples:
        >>> import bayesda
        >>> table, _, _ = bayesda.synthetic_table(200)
        >>> bayesda.fit(table, "em", prior=bayesda.Prior(median=0.05, spread=1)).converged
        True
    """

    median: "float | TableLike | None" = None
    spread: float | None = None

    def __post_init__(self) -> None:
        is_number = isinstance(self.median, str) or not hasattr(self.median, "__len__")
        if self.median is not None and is_number:
            check_between("the prior's median", self.median)
        if self.spread is not None:
            check_between("the prior's spread", self.spread)

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Prior) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        import numpy as np

        values = np.nan_to_num(np.asarray(self.median, float), nan=0)
        names = tuple(tuple(map(str, axis)) for axis in getattr(self.median, "axes", ()))
        return values.shape, values.tobytes(), names, self.spread


@dataclasses.dataclass(frozen=True, eq=False)
class HierarchicalPrior(Prior):
    """A prior under which the pairs spread round the levels of their bins. See ``hierarchy``."""

    #: The standard deviation of a pair round its bins' levels, and that of a level.
    spread: float = 1.0
    levels: float = 0.4


#: The defaults for whole rows, which put 95% of each λ between 0.002 and 5.
DEFAULT_PRIOR = Prior(DEFAULT_MEDIAN, 2.0)


def check_prior(prior: object) -> Prior | None:
    """Refuse a prior that EM cannot use."""
    if prior is not None and not isinstance(prior, Prior):
        raise ValueError(f"prior must be a bayesda.Prior or None, not {prior!r}")
    return prior
