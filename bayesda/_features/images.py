"""Images → grey SIFT descriptors → k-means words → counts, or LDA topics."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted

from bayesda._base.errors import check_whole
from bayesda._base.extras import require
from bayesda._base.progress import track
from bayesda._features.sources import read_all, skip_empty
from bayesda._features.topics import Topics, fit_topics

_CLUSTERED = 200_000  # descriptors, at most


class VisualWords(BaseEstimator):
    """Turn images into counts of visual words or topics. Needs ``images``, and ``lda`` for topics.

    Images are paths, the bytes of image files, or ``uint8`` arrays (grey or RGB), in a list or
    by name in a mapping. One that cannot be read, or has no keypoint, is named in a warning and
    skipped.

    Args:
        words: The size of the visual vocabulary.
        topics: Reduce the words to this many LDA topics. By default, count the words.
        sweeps: Gibbs sweeps, for topics.
        seed: Fixes the result on a given machine.
        progress: Show progress on standard error.
    """

    def __init__(
        self,
        words: int = 100,
        *,
        topics: int | None = None,
        sweeps: int = 300,
        seed: int = 0,
        progress: bool = False,
    ) -> None:
        self.words = words
        self.topics = topics
        self.sweeps = sweeps
        self.seed = seed
        self.progress = progress

    def fit(self, images: Any, y: Any = None) -> Self:
        """Learn the vocabulary, and the topics if there are any."""
        self.fit_transform(images)
        return self

    def fit_transform(self, images: Any, y: Any = None) -> pd.DataFrame:
        """Fit, and return the images' histograms."""
        check_whole("words", self.words, least=2)
        if self.topics is not None:
            check_whole("topics", self.topics, least=2)
            require("tomotopy", "lda")
        found = self._describe(images)
        pool = np.concatenate(list(found.values()))
        if len(pool) < self.words:
            raise ValueError(
                f"the images have {len(pool)} keypoints, too few for {self.words} words"
            )
        sample = pool[np.random.default_rng(self.seed).permutation(len(pool))[:_CLUSTERED]]
        k_means = MiniBatchKMeans(self.words, batch_size=4096, random_state=self.seed)
        self.centres_ = k_means.fit(sample.astype(np.float32)).cluster_centers_
        self.topics_: Topics | None = None
        words = self._count(found)
        if self.topics is None:
            return words
        counts, names = sparse.csr_array(words.to_numpy()), list(words.columns)
        self.topics_, table = fit_topics(
            counts, names, self.topics, self.sweeps, self.seed, self.progress
        )
        return pd.DataFrame(table, words.index, self.topics_.names)

    def transform(self, images: Any) -> pd.DataFrame:
        """The histograms of new images."""
        check_is_fitted(self)
        words = self._count(self._describe(images))
        if self.topics_ is None:
            return words
        table = self.topics_.encode(sparse.csr_array(words.to_numpy()), list(words.columns))
        return pd.DataFrame(table, words.index, self.topics_.names)

    def _describe(self, images: Any) -> dict[Any, np.ndarray]:
        require("cv2", "images")
        found = read_all(images, _sift, strings_are_paths=True, progress=self.progress)
        if not any(map(len, found.values())):
            raise ValueError("no image has a keypoint")
        skip_empty((name for name, x in found.items() if not len(x)), "keypoint")
        return {name: x for name, x in found.items() if len(x)}

    def _count(self, found: dict[Any, np.ndarray]) -> pd.DataFrame:
        size, counts = len(self.centres_), []
        with track("Counting words", len(found), show=self.progress) as advance:
            for descriptors in found.values():
                nearest = pairwise_distances_argmin(descriptors.astype(np.float32), self.centres_)
                counts.append(np.bincount(nearest, minlength=size))
                advance(1)
        return pd.DataFrame(np.array(counts), list(found), [f"w{k:02d}" for k in range(size)])


def _sift(image: Any) -> np.ndarray:
    cv2 = require("cv2", "images")
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
            raise ValueError("an array must be uint8, and grey or RGB")
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    else:
        content = image if isinstance(image, bytes) else Path(image).read_bytes()
        grey = (
            cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
            if content
            else None
        )
    if grey is None or not grey.size:
        raise ValueError("it is not an image")
    descriptors = cv2.SIFT_create().detectAndCompute(grey, None)[1]
    return np.empty((0, 128), np.uint8) if descriptors is None else descriptors.astype(np.uint8)
