"""The one linear model behind a comparison: response ~ strata + covariates + groups.

The response is the distances for the global test, and each bin's mass for that bin's. Strata are
in the model only if labels are permuted within them; otherwise they would absorb the groups.

Permutations are Freedman and Lane's (1983): the response's residuals from the model without the
groups are permuted, and the whole model is fitted again. It is the same, and quicker, to keep those
residuals still and permute the model's columns. Whole strata of unequal size cannot trade
residuals, so there it is the groups' residuals from the covariates that move (Dekker, Krackhardt
and Snijders, 2007). With no covariates, both come down to permuting the labels.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesda._base.errors import listing
from bayesda._study.design import ALPHA, Design

REST = -1
# A column depends on the others if less than this share of its length is left without them.
_DEPENDENT = 1e-7
# A design is weak if the covariates leave less than this share of the groups' sum of squares.
_LEAST_LEFT = 0.2


class Contrast(NamedTuple):
    """A comparison from one group, or from the ``REST`` of the samples, to another group."""

    start: int
    end: int

    def sides(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the rows at the start of the contrast, and one of those at its end."""
        return (
            groups != self.end if self.start == REST else groups == self.start,
            groups == self.end,
        )

    def names(self, design: Design) -> dict[str, str]:
        """Return the columns that say, in a table of results, which contrast a row is of."""
        start = "the rest" if self.start == REST else design.names[self.start]
        return {"group": design.names[self.end], "against": start}


class LinearModel:
    """A design's columns, each with the strata's means, or the overall mean, taken out."""

    def __init__(self, design: Design) -> None:
        self.design = design
        rows = len(design.groups)
        self._blocks = design.strata * (design.scheme == "within strata")
        self._indicators = np.eye(len(design.names))[design.groups]
        self.covariates = self._basis(*design.covariates.values())  # orthonormal
        #: The groups whose indicators add to the model: one for each degree of freedom.
        self.terms = self._independent(range(len(design.names)))
        self.reduced_freedom = int(rows - self._blocks.max() - 1 - self.covariates.shape[1])
        self.freedom = self.reduced_freedom - len(self.terms)

    def centred(self, x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Take the strata's means, or else the overall mean, out of some columns."""
        weights = np.ones(len(x)) if weights is None else weights
        members = sparse.csr_array((weights, (self._blocks, np.arange(len(x)))))
        means = members @ x / np.maximum(members.sum(axis=1), np.finfo(float).tiny)[:, None]
        return np.asarray(x - means[self._blocks])

    def residuals(self, x: np.ndarray) -> np.ndarray:
        """Return the residuals from the reduced model, which has all but the groups."""
        x = self.centred(x)
        return np.asarray(x - self.covariates @ (self.covariates.T @ x))

    @functools.cached_property
    def leverage_of_means(self) -> np.ndarray:
        """The part of each row's leverage that ``centred`` accounts for."""
        return np.asarray(1 / np.bincount(self._blocks)[self._blocks])

    def columns(self, terms: list[int], permutations: np.ndarray) -> np.ndarray:
        """Return the covariates and then some groups' indicators, under each permutation.

        The axes are (permutation, row, column).
        """
        design = self.design
        chosen = self._indicators[:, terms]
        if design.scheme != "of whole strata":
            return np.asarray(np.hstack([self.covariates, self.centred(chosen)])[permutations])
        sums = np.zeros((len(design.firsts), self.covariates.shape[1]))
        np.add.at(sums, design.strata, self.covariates)
        known = np.column_stack([np.ones(len(sums)), sums / np.bincount(design.strata)[:, None]])
        fitted = known @ np.linalg.lstsq(known, chosen[design.firsts])[0]
        moved = (fitted + (chosen[design.firsts] - fitted)[permutations])[:, design.strata]
        fixed = np.broadcast_to(self.covariates, (len(moved), *self.covariates.shape))
        return np.concatenate([fixed, moved - moved.mean(axis=1, keepdims=True)], axis=2)

    def terms_of(self, contrast: Contrast) -> list[int] | None:
        """Return the groups whose indicators make the last coefficient a contrast.

        The result is ``None`` if the contrast is confounded.
        """
        groups = () if contrast.start == REST else range(len(self.design.names))
        terms = self._independent([*(k for k in groups if k not in contrast), contrast.end])
        return terms if contrast.end in terms else None

    def coefficient(self, terms: list[int], weights: np.ndarray | None = None) -> np.ndarray:
        """Return row weights c, such that c · response is the last term's coefficient.

        With no strata or covariates, that is a difference between two means. It is NaN if the
        ``weights`` of a resample leave the term confounded.
        """
        root = np.sqrt(np.ones(len(self._blocks)) if weights is None else weights)
        x = self.centred(np.hstack([self.covariates, self._indicators[:, terms]]), weights)
        others = x[:, :-1] * root[:, None]
        last = x[:, -1] * root
        last = last - others @ np.linalg.lstsq(others, last, _DEPENDENT)[0]
        return np.asarray(root * last / (last @ last if last @ last > _DEPENDENT else np.nan))

    def without_nuisance(self, x: np.ndarray) -> np.ndarray:
        """Take out of a response what the model puts down to strata and covariates."""
        chosen = self._indicators[:, self.terms]
        groups = chosen @ np.linalg.lstsq(self.residuals(chosen), x)[0]
        return np.asarray(groups + self.residuals(x - groups) + (x - groups).mean(axis=0))

    def refusal(self) -> str | None:
        """Say why no test can be made, or return ``None`` if one can."""
        covariates = self.design.covariates
        if not self.terms:
            alone = [
                k for k, x in covariates.items() if self._share_left(self._basis(x)) < _DEPENDENT
            ]
            return (
                "the groups cannot be told apart from the covariate "
                f"{listing(alone or covariates)}, which gives each sample's group away"
            )
        if self.freedom < 1:
            return "the groups, subjects and covariates fit every sample, leaving nothing to test"
        return None

    def weakness(self, relabelled: np.ndarray) -> str | None:
        """Say why a test that finds nothing would say little, if that is so."""
        design = self.design
        mixed = len(self.design.mixed_strata)
        if design.scheme == "within strata" and 2 * mixed < len(design.firsts):
            return (
                f"only {mixed:,} of the {len(design.firsts):,} subjects are in several groups, "
                "and only those inform the test. Leave them out to compare whole subjects"
            )
        left = self._share_left(self.covariates)
        if left < _LEAST_LEFT:
            known = [repr(name) for name in design.covariates]
            if design.scheme == "within strata":
                known.insert(0, "the subjects")
            return f"{1 - left:.0%} of the grouping goes with {' and '.join(known)}"
        # A permutation that only renames the groups gives the same statistic.
        leaders = np.unique(design.groups, return_index=True)[1]
        same = (relabelled == relabelled[:, leaders[design.groups]]).all(axis=1).mean()
        if same > ALPHA:
            return (
                f"it cannot give a p-value below about {same:.2g}, whatever the data, since it has "
                "too few samples, subjects or permutations"
            )
        return None

    def _share_left(self, basis: np.ndarray) -> float:
        """Return the share of the groups' sum of squares that a basis does not explain."""
        x = self.centred(self._indicators)
        whole = self._indicators.var(axis=0).sum()
        return float(np.sum((x - basis @ (basis.T @ x)) ** 2) / (len(x) * whole))

    def _basis(self, *columns: np.ndarray) -> np.ndarray:
        """Return an orthonormal basis of some columns, once they are centred."""
        x = np.hstack([np.zeros((len(self._blocks), 0)), *columns])
        x = (x - x[0]) / np.maximum(np.ptp(x, axis=0), np.finfo(float).tiny)
        vectors, strengths, _ = np.linalg.svd(self.centred(x), full_matrices=False)
        return np.asarray(vectors[:, strengths > _DEPENDENT])

    def _independent(self, groups: "range | list[int]") -> list[int]:
        """Keep the groups whose indicators add to the reduced model and those before."""
        left = self.residuals(self._indicators)
        kept = []
        for group in groups:
            unit = left[:, group]
            length = np.linalg.norm(unit)
            if length > _DEPENDENT:
                left = left - np.outer(unit, unit @ left) / length**2
                kept.append(group)
        return kept
