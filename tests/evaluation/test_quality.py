"""The learned distance retrieves well on each kind of table, with no outside data.

Each metric is fitted to half of the rows, and scored on the other half by scikit-learn. The rivals
are written here, so no score passes through our own ``evaluate``.
"""

import numpy as np
import pytest
from oracles import shares, survey_like
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import cosine_distances

import bayesda

QUERIES = 60


def mean_average_precision(distances, labels):
    """Score the first rows as queries. Each ranks all the others."""
    return np.mean(
        [
            average_precision_score(np.delete(labels == labels[k], k), -np.delete(distances[k], k))
            for k in range(QUERIES)
        ]
    )


def held_out_scores(table, labels, rival, method="auto"):
    """Return the learned distance's score, and the rival's, on rows that the fit did not see."""
    half = len(table) // 2
    fit = bayesda.fit(table[:half], method)
    table, labels = table[half:], labels[half:]
    learned = mean_average_precision(fit.distances(table[:QUERIES], table), labels)
    return learned, mean_average_precision(rival(table), labels)


def l1(table):
    return cdist(shares(table), shares(table), "cityblock")


def aitchison(table):
    logs = np.log(table + 0.5)
    centred = logs - logs.mean(axis=1, keepdims=True)
    return cdist(centred, centred)


def tf_idf_cosine(table):
    return cosine_distances(TfidfTransformer(sublinear_tf=True).fit_transform(table))


def topic_counts(rng, rows=1600):
    """Tokens in 24 topics, which do not follow the paper's model. Each class has four topics."""
    labels = rng.choice(6, rows, p=[0.35, 0.25, 0.15, 0.1, 0.1, 0.05])
    concentration = np.where(np.arange(24) // 4 == labels[:, None], 0.25, 0.015)
    proportions = shares(rng.gamma(concentration) + 1e-12)
    return rng.multinomial(rng.integers(30, 120, rows), proportions), labels


@pytest.mark.parametrize("method", ["auto", "em"])
@pytest.mark.parametrize("smoothing", [0, 0.1], ids=["counts", "smoothed proportions"])
def test_on_topics_it_clearly_beats_l1(method, smoothing):
    counts, labels = topic_counts(np.random.default_rng(0))
    table = shares(counts + smoothing) if smoothing else counts
    learned, fixed = held_out_scores(table, labels, l1, method)
    assert learned > 1.05 * fixed


def test_the_lead_on_topics_goes_if_the_fit_sees_shuffled_columns():
    rng = np.random.default_rng(0)
    counts, labels = topic_counts(rng)
    shuffled = rng.permuted(counts[:800], axis=0)
    shuffled[shuffled.sum(axis=1) < 5] += 1  # Shuffling leaves a few rows nearly empty.
    learned, fixed = held_out_scores(np.vstack([shuffled, counts[800:]]), labels, l1)
    assert learned < 1.02 * fixed


def test_on_uneven_bins_it_beats_l1_and_keeps_up_with_aitchison():
    table, sites = survey_like(600)
    table, sites = table.to_numpy(), sites.to_numpy()
    learned, fixed = held_out_scores(table, sites, aitchison)
    assert learned > 0.95 * fixed
    assert learned > 1.05 * mean_average_precision(l1(table[300:]), sites[300:])


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")  # of words that the fit never saw
def test_on_short_documents_it_beats_tf_idf():
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=800)
    frequency = 1 / (np.arange(700) + 30)
    preference = np.where(np.arange(700) % 5 == labels[:, None], 6, 1)
    counts = rng.multinomial(rng.integers(10, 40, 800), shares(frequency * preference))
    learned, fixed = held_out_scores(counts, labels, tf_idf_cosine)
    assert learned > 1.2 * fixed


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")  # of pixels that are never inked
def test_on_real_digits_it_keeps_up_with_l1():
    pixels, digits = load_digits(return_X_y=True)  # They come with scikit-learn.
    learned, fixed = held_out_scores(pixels, digits, l1)
    assert learned > 0.98 * fixed
