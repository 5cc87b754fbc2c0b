"""Documents → word counts → LDA topics."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.validation import check_is_fitted

from bayesda._base.errors import check_whole
from bayesda._base.extras import require
from bayesda._features.sources import read_all, skip_empty
from bayesda._features.topics import fit_topics


class TextTopics(BaseEstimator):
    """Turn documents into counts of tokens per topic. Needs the ``lda`` extra.

    Documents are strings, or ``Path`` objects for UTF-8 files, in a list or by name in a
    mapping. One that cannot be read, or has no known word, is named in a warning and skipped.

    Args:
        topics: The number of topics.
        min_documents: Drop words that fewer documents use.
        stop_words: ``"english"``, a list of words to drop, or ``None``.
        sweeps: Gibbs sweeps.
        seed: Fixes the result on a given machine.
        progress: Show progress on standard error.
    """

    def __init__(
        self,
        topics: int = 50,
        *,
        min_documents: int = 2,
        stop_words: Any = "english",
        sweeps: int = 300,
        seed: int = 0,
        progress: bool = False,
    ) -> None:
        self.topics = topics
        self.min_documents = min_documents
        self.stop_words = stop_words
        self.sweeps = sweeps
        self.seed = seed
        self.progress = progress

    def fit(self, documents: Any, y: Any = None) -> Self:
        """Learn the vocabulary and the topics."""
        self.fit_transform(documents)
        return self

    def fit_transform(self, documents: Any, y: Any = None) -> pd.DataFrame:
        """Fit, and return the documents' histograms."""
        check_whole("topics", self.topics, least=2)
        check_whole("sweeps", self.sweeps)
        require("tomotopy", "lda")
        texts = self._read(documents)
        self.vectorizer_ = CountVectorizer(
            token_pattern=r"\b[^\W\d_]{2,}\b", stop_words=self.stop_words, min_df=self.min_documents
        ).fit(texts.values())
        ids, counts, words = self._count(texts)
        self.topics_, table = fit_topics(
            counts, words, self.topics, self.sweeps, self.seed, self.progress
        )
        return pd.DataFrame(table, ids, self.topics_.names)

    def transform(self, documents: Any) -> pd.DataFrame:
        """The histograms of new documents."""
        check_is_fitted(self)
        ids, counts, words = self._count(self._read(documents))
        return pd.DataFrame(self.topics_.encode(counts, words), ids, self.topics_.names)

    def _read(self, documents: Any) -> dict[Any, str]:
        return read_all(documents, _text, strings_are_paths=False, progress=self.progress)

    def _count(self, texts: dict[Any, str]) -> tuple[pd.Index, sparse.csr_array, list[str]]:
        ids, counts = (
            pd.Index(list(texts)),
            sparse.csr_array(self.vectorizer_.transform(texts.values())),
        )
        keep = counts.sum(axis=1) > 0
        if not keep.any():
            raise ValueError("no document has a word from the vocabulary")
        skip_empty(ids[~keep], "word from the vocabulary")
        return (
            ids[keep],
            counts[np.flatnonzero(keep)],
            list(self.vectorizer_.get_feature_names_out()),
        )


def _text(document: Any) -> str:
    if isinstance(document, os.PathLike):
        return Path(document).read_text(encoding="utf-8-sig")
    if not isinstance(document, str):
        raise ValueError(f"it is {type(document).__name__}, not text or a Path")
    return document
