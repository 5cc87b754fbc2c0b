"""Turn documents into counts of words, and those into LDA topics."""

import os
from pathlib import Path
from typing import Any, Self

import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.validation import check_is_fitted

from bayesda._base.errors import check_seed, check_whole, require
from bayesda._features.sources import Empty, Items, read_all
from bayesda._features.topics import fit_topics
from bayesda._tables.words import Tokeniser, stop_list

_LACKING = "word from the vocabulary"


class TextTopics(BaseEstimator):
    """Turn documents into counts of tokens per topic. Needs the ``lda`` extra.

    Documents are strings, or ``Path`` objects for UTF-8 files, in a list or by name in a
    mapping.

    Args:
        topics: The number of topics.
        min_documents: Drop words that fewer documents use.
        stop_words: ``"english"`` for its function words, a list of words to drop, or ``None``.
        sweeps: Gibbs sweeps.
        empty: For one that has no known word: ``"flat"`` warns and puts 1 in every bin, so that
            rows stay in step with labels; ``"skip"`` warns and leaves it out, and does the same
            with one that cannot be read, which is otherwise an error; ``"error"`` raises.
        seed: Fixes the result on a given machine.
        progress: Show progress on standard error.

    Examples:
        >>> import bayesda
        >>> stories = ["crude oil prices", "oil and crude output", "wheat harvest", "wheat prices"]
        >>> bayesda.TextTopics(topics=2).fit_transform(stories).shape  # documents × topics
        (4, 2)
    """

    def __init__(
        self,
        topics: int = 50,
        *,
        min_documents: int = 2,
        stop_words: Any = "english",
        sweeps: int = 300,
        empty: Empty = "flat",
        seed: int = 0,
        progress: bool = False,
    ) -> None:
        self.topics = topics
        self.min_documents = min_documents
        self.stop_words = stop_words
        self.sweeps = sweeps
        self.empty = empty
        self.seed = seed
        self.progress = progress

    def fit(self, documents: Any, y: object = None) -> Self:
        """Learn the vocabulary and the topics."""
        self.fit_transform(documents)
        return self

    def fit_transform(self, documents: Any, y: object = None) -> pd.DataFrame:
        """Fit, and return the documents' histograms."""
        check_whole("topics", self.topics, least=2)
        check_whole("sweeps", self.sweeps)
        check_seed(self.seed)
        require("tomotopy", "lda")
        items, texts = self._read(documents)
        self.vectorizer_ = CountVectorizer(
            analyzer=Tokeniser(stop_list(self.stop_words)), min_df=self.min_documents
        ).fit(texts)
        self.topics_, table = fit_topics(
            *self._count(texts), self.topics, self.sweeps, self.seed, self.progress
        )
        return items.table(table, self.topics_.names, self.empty, _LACKING)

    def transform(self, documents: Any) -> pd.DataFrame:
        """Return the histograms of some documents. One that was fitted gets its fitted row."""
        check_is_fitted(self)
        items, texts = self._read(documents)
        table = self.topics_.encode(*self._count(texts))
        return items.table(table, self.topics_.names, self.empty, _LACKING)

    def _read(self, documents: Any) -> tuple[Items, list[str]]:
        return read_all(documents, _text, "", strings_are_paths=False, progress=self.progress)

    def _count(self, texts: list[str]) -> tuple[sparse.csr_array, list[str]]:
        counts = sparse.csr_array(self.vectorizer_.transform(texts))
        return counts, list(self.vectorizer_.get_feature_names_out())


def _text(document: Any) -> str:
    if isinstance(document, os.PathLike):
        return Path(document).read_text(encoding="utf-8-sig")
    if not isinstance(document, str):
        raise ValueError(f"it is {type(document).__name__}, not text or a Path")
    return document
