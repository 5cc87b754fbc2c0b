"""Permutation tests on a matrix of distances (Anderson, 2001 and 2006).

Gower's matrix G = −D² / 2, doubly centred, holds the inner products of points that have those
distances. So a column q of unit length explains the sum of squares qᵀ G q.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._base.progress import track
from bayesda._base.threads import spans
from bayesda._study.design import Design, false_discovery, p_value
from bayesda._study.linear_model import LinearModel

_BATCH_CELLS = 2**22


class Test(NamedTuple):
    """The test of the groups as the last term of the model, as in vegan's ``adonis2`` by margin."""

    statistic: float
    r_squared: float
    p_value: float


def permanova(distances: np.ndarray, model: LinearModel, permutations: np.ndarray) -> Test:
    """Test whether samples are further apart between the groups than within them."""
    squares = distances**2
    total = np.sum(squares) / (2 * len(distances))
    gram = _residual_gram(squares, model)
    known = model.covariates.shape[1]
    parts, width = [], known + len(model.terms)
    with track("Permutations", len(permutations)) as advance:
        for batch in spans(len(permutations), _BATCH_CELLS // (len(gram) * width)):
            basis = np.linalg.qr(model.columns(model.terms, permutations[batch]))[0]
            units = basis.transpose(0, 2, 1).reshape(-1, len(gram))
            parts.append(np.sum(units @ gram * units, axis=1).reshape(-1, width))
            advance(batch.stop - batch.start)
    explained = np.concatenate(parts)
    between = explained[:, known:].sum(axis=1)
    within = gram.trace() - explained.sum(axis=1)
    between, within = (np.where(x > 1e-12 * total, x, 0) for x in (between, within))
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = between / within * (model.freedom / len(model.terms))
        return Test(float(statistics[0]), float(between[0] / total), p_value(statistics))


def dispersion(
    distances: np.ndarray, model: LinearModel, permutations: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """Test whether the groups differ in spread, as vegan's ``betadisper`` does.

    Return F for the samples' distances to their groups' centroids, its p-value, and each group's
    mean distance.

    Covariates tie the labels to the rows. With them, the p-value is for the distances to the
    centroids once the covariates are taken out, as a response of the linear model.
    """
    design, squares = model.design, distances**2
    adjusted = bool(model.covariates.size)
    labels = design.relabelled(permutations[: 1 if adjusted else None])
    batches = spans(len(labels), _BATCH_CELLS // (len(squares) * len(design.names)))
    found = [_radii(squares, labels[batch], len(design.names)) for batch in batches]
    radii, means = map(np.concatenate, zip(*found, strict=True))
    own = np.take_along_axis(means, labels, axis=1)
    apart = np.sum((own - radii.mean(axis=1, keepdims=True)) ** 2, axis=1)
    ratio = (len(squares) - len(design.names)) / (len(design.names) - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = apart / np.sum((radii - own) ** 2, axis=1) * ratio
    if not adjusted:
        return float(statistics[0]), p_value(statistics), means[0]
    gram = model.without_nuisance(model.without_nuisance(-squares / 2).T)
    squares = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    (left,), _ = _radii(squares, labels, len(design.names))
    test = permanova(np.abs(left - left[:, None]), model, permutations)
    return float(statistics[0]), test.p_value, means[0]


def pairwise(distances: np.ndarray, design: Design, count: int, seed: int) -> pd.DataFrame:
    """Run ``permanova`` on each two groups alone. A pair that cannot be tested gets NaN."""
    rows, rng = [], np.random.default_rng(seed)
    for a, b in itertools.combinations(range(len(design.names)), 2):
        kept = np.isin(design.groups, (a, b))
        model = LinearModel(design.subset(kept))
        test = Test(np.nan, np.nan, np.nan)
        if not model.refusal():
            moved = model.design.permutations(count, rng)
            test = permanova(distances[np.ix_(kept, kept)], model, moved)
        rows.append({"group": design.names[b], "against": design.names[a], **test._asdict()})
    found = pd.DataFrame(rows)
    tested = found["p_value"].dropna()
    found["q_value"] = pd.Series(false_discovery(tested.to_numpy()), tested.index)
    return found.sort_values(["q_value", "r_squared"], ascending=[True, False], ignore_index=True)


def covariate_test(
    distances: np.ndarray, x: np.ndarray, subjects: np.ndarray | None, permutations: int, seed: int
) -> tuple[float, float]:
    """Return the share of the samples' variation that one number explains, and its p-value.

    If some subject has several samples, the number is permuted only within each subject.
    """
    squares = distances**2
    unit = (x - x.mean()) / np.linalg.norm(x - x.mean())
    if subjects is None or len(np.unique(subjects)) == len(x):
        subjects = np.zeros(len(x), int)
    moved = np.empty((permutations, len(x)))
    order = np.argsort(subjects + np.random.default_rng(seed).random(moved.shape), axis=1)
    moved[:, np.argsort(subjects, kind="stable")] = unit[order]
    moved = np.vstack([unit, moved])
    explained = np.maximum(-np.sum(moved @ squares * moved, axis=1), 0) * len(x) / squares.sum()
    return float(explained[0]), p_value(explained)


def _residual_gram(squares: np.ndarray, model: LinearModel) -> np.ndarray:
    """Return Gower's matrix, once the reduced model is taken out of its rows and columns."""
    return model.residuals(model.residuals(-squares / 2).T)


def _radii(squares: np.ndarray, labels: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's distance to its group's centroid, and each group's mean, by labelling."""
    members = (labels[:, None] == np.arange(groups)[:, None]).astype(float)
    sizes = members.sum(axis=2, keepdims=True)
    to_group = (members.reshape(-1, len(squares)) @ squares).reshape(members.shape) / sizes
    within = np.sum(members * to_group, axis=2, keepdims=True) / 2
    # A distance that is not Euclidean can make a square negative. As in vegan, that counts as zero.
    radii = np.sqrt(np.maximum(np.sum(members * (to_group - within / sizes), axis=1), 0))
    return radii, np.sum(members * radii[:, None] / sizes, axis=2)
