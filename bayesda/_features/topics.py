"""LDA by Gibbs sampling, with tomotopy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesda._base.extras import require
from bayesda._base.progress import track


class Topics(NamedTuple):
    """A fitted model, as plain data, so that whatever holds it can be pickled."""

    state: bytes
    names: list[str]

    def encode(self, counts: sparse.csr_array, words: Sequence[str]) -> np.ndarray:
        """Tokens per topic in new rows of word counts. A row's result ignores the other rows."""
        model = require("tomotopy", "lda").LDAModel.loads(self.state)
        documents = [model.make_doc(tokens) for tokens in _tokens(counts, words) if tokens]
        for document in documents:
            model.infer(document, workers=1)
        return _tokens_per_topic(counts, documents, model.k)


def fit_topics(
    counts: sparse.csr_array,
    words: Sequence[str],
    topics: int,
    sweeps: int,
    seed: int,
    progress: bool,
) -> tuple[Topics, np.ndarray]:
    """Fit, on one thread so that the seed fixes the result. Also return tokens per topic."""
    model = require("tomotopy", "lda").LDAModel(k=topics, seed=seed)
    for tokens in filter(None, _tokens(counts, words)):
        model.add_doc(tokens)
    with track("LDA sweeps", sweeps, show=progress) as advance:
        for done in range(0, sweeps, 10):
            model.train(min(10, sweeps - done), workers=1)
            advance(min(10, sweeps - done))
    tops = ([word for word, _ in model.get_topic_words(k, top_n=3)] for k in range(topics))
    names = ["_".join([f"{k:02d}", *top]) for k, top in enumerate(tops)]
    return Topics(model.saves(full=False), names), _tokens_per_topic(counts, model.docs, topics)


def _tokens(counts: sparse.csr_array, words: Sequence[str]) -> list[list[str]]:
    tokens = np.repeat(np.array(words, dtype=object)[counts.indices], counts.data)
    return [list(row) for row in np.split(tokens, np.cumsum(counts.sum(axis=1))[:-1])]


def _tokens_per_topic(counts: sparse.csr_array, documents: Any, topics: int) -> np.ndarray:
    """A row for each row of ``counts``. An empty one has no document."""
    table = np.zeros((counts.shape[0], topics), int)
    for row, document in zip(np.flatnonzero(counts.sum(axis=1)), documents, strict=True):
        assigned = np.asarray(document.topics)
        table[row] = np.bincount(assigned[assigned >= 0], minlength=topics)
    return table
