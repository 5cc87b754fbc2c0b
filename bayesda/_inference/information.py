"""The observed information in the free affinities, by Louis's identity.

It is the complete-data curvature, which the E-step gives, less the variance of the
complete-data gradient over each row's unknown component.
"""

import numpy as np
from scipy.linalg.blas import dsyrk
from scipy.special import digamma, softmax

from bayesda._base.threads import spans
from bayesda._inference.likelihood import Likelihood
from bayesda._model.affinity import pairs

_BLOCK_CELLS = 2**22  # rows × N × N


def information(likelihood: Likelihood, affinity: np.ndarray, *, dense: bool) -> np.ndarray:
    """The negated Hessian of the log-likelihood in λ: its lower triangle, or its diagonal."""
    bins, upper = len(affinity), pairs(len(affinity))
    size = len(upper[0])
    curvature = likelihood.statistics(affinity).curvature
    responsibility = softmax(np.concatenate(list(likelihood.scores(affinity))), axis=1)
    result = np.zeros((size, size) if dense else size, order="F")
    # What each component contributes among its own N parameters.
    own = np.zeros((bins,) * (3 if dense else 2))
    own += curvature[-1].reshape(-1, *[1] * (own.ndim - 1))

    for rows in spans(len(responsibility), _BLOCK_CELLS // bins**2):
        root_weight = np.sqrt(likelihood.weights[rows])[:, None, None]
        root = np.sqrt(responsibility[rows])[:, :, None]
        scaled = _gradients(likelihood, rows, affinity) * root * root_weight
        expected = scaled * root
        expected = (expected + expected.transpose(0, 2, 1))[:, upper[0], upper[1]]
        if dense:
            by_component = np.ascontiguousarray(scaled.transpose(1, 0, 2))
            own -= by_component.transpose(0, 2, 1) @ by_component
            dsyrk(1.0, expected.T, beta=1.0, c=result, lower=True, overwrite_c=True)
        else:
            own -= np.sum(scaled**2, axis=0)
            result += np.sum(expected**2, axis=0)

    separate = (curvature[:-1] + curvature[:-1].T)[upper]
    if not dense:
        return np.asarray(result + separate + (own + own.T)[upper])
    result[np.diag_indices(size)] += separate
    index = np.zeros((bins, bins), dtype=int)
    index[upper] = index.T[upper] = np.arange(size)
    for i in range(bins):
        others = np.arange(bins) != i
        result[np.ix_(index[i, others], index[i, others])] += own[i][np.ix_(others, others)]
    return result


def _gradients(likelihood: Likelihood, rows: slice, affinity: np.ndarray) -> np.ndarray:
    """Entry [m, i, j]: the derivative in λᵢⱼ of row m's log-probability under component i."""
    x = likelihood.encoding.read(likelihood.table, rows, likelihood.used)[:, None, :]
    sums = affinity.sum(axis=1, keepdims=True)
    if likelihood.encoding.likelihood == "counts":
        x = digamma(affinity + x) - digamma(sums + x.sum(axis=2, keepdims=True))
    return np.asarray(x + (digamma(sums) - digamma(affinity)))
