"""Fit latent Dirichlet allocation (LDA) by Gibbs sampling, with tomotopy."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesda._base.errors import require
from bayesda._base.progress import track


class Topics(NamedTuple):
    """A fitted model, as plain data, so that whatever holds it can be pickled."""

    state: bytes
    names: list[str]
    fitted: dict[bytes, np.ndarray]  # each fitted document's row, by its digest

    def encode(self, counts: sparse.csr_array, words: Sequence[str]) -> np.ndarray:
        """Count the tokens of each topic in rows of word counts. Each row is treated alone.

        Sampling a fitted document's topics again would give another row, so it gets its own.
        """
        model = require("tomotopy", "lda").LDAModel.loads(self.state)
        table = np.zeros((counts.shape[0], model.k), int)
        for row, tokens in zip(table, _tokens(counts, words), strict=True):
            digest = _digest(tokens)
            if digest in self.fitted:
                row[:] = self.fitted[digest]
            elif tokens:
                document = model.make_doc(tokens)
                model.infer(document, workers=1)
                row[:] = _tokens_per_topic(document.topics, model.k)
        return table


def fit_topics(
    counts: sparse.csr_array,
    words: Sequence[str],
    topics: int,
    sweeps: int,
    seed: int,
    progress: bool,
) -> tuple[Topics, np.ndarray]:
    """Fit the topics, and return them with each document's count of tokens in each.

    It runs on one thread, so that the seed fixes the result.
    """
    model = require("tomotopy", "lda").LDAModel(k=topics, seed=seed)
    documents = list(filter(None, _tokens(counts, words)))
    for tokens in documents:
        model.add_doc(tokens)
    with track("LDA sweeps", sweeps, show=progress) as advance:
        for done in range(0, sweeps, 10):
            model.train(min(10, sweeps - done), workers=1)
            advance(min(10, sweeps - done))
    tops = ([word for word, _ in model.get_topic_words(k, top_n=3)] for k in range(topics))
    names = ["_".join([f"{k:02d}", *top]) for k, top in enumerate(tops)]
    fitted: dict[bytes, np.ndarray] = {}
    for tokens, document in zip(documents, model.docs, strict=True):
        fitted.setdefault(_digest(tokens), _tokens_per_topic(document.topics, topics))
    found = Topics(model.saves(full=False), names, fitted)
    return found, found.encode(counts, words)


def _tokens(counts: sparse.csr_array, words: Sequence[str]) -> list[list[str]]:
    """Write each row of counts out as a list of words."""
    tokens = np.repeat(np.array(words, dtype=object)[counts.indices], counts.data)
    return [list(row) for row in np.split(tokens, np.cumsum(counts.sum(axis=1))[:-1])]


def _digest(tokens: list[str]) -> bytes:
    return hashlib.blake2b(" ".join(sorted(tokens)).encode(), digest_size=16).digest()


def _tokens_per_topic(assigned: Sequence[int], topics: int) -> np.ndarray:
    """Count a document's tokens by topic, without the unknown words, which have topic −1."""
    return np.bincount(np.asarray(assigned, int) + 1, minlength=topics + 1)[1:]
