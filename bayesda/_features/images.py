"""Turn images into SIFT descriptors, those into k-means words, and perhaps those into topics."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted

from bayesda._base.errors import check_seed, check_whole, require
from bayesda._base.progress import track
from bayesda._features.sources import Empty, Items, read_all
from bayesda._features.topics import Topics, fit_topics

# At most this many descriptors are clustered.
_CLUSTERED = 200_000
_NO_KEYPOINT = np.empty((0, 128), np.uint8)


class VisualWords(BaseEstimator):
    """Turn images into counts of visual words or topics. Needs ``images``, and ``lda`` for topics.

    Images are paths, the bytes of image files, or ``uint8`` arrays (grey or RGB), in a list or
    by name in a mapping.

    Args:
        words: The size of the visual vocabulary.
        topics: Reduce the words to this many LDA topics. By default, count the words.
        sweeps: Gibbs sweeps, for topics.
        empty: For one that has no keypoint: ``"flat"`` warns and puts 1 in every bin, so that
            rows stay in step with labels; ``"skip"`` warns and leaves it out, and does the same
            with one that cannot be read, which is otherwise an error; ``"error"`` raises.
        seed: Fixes the result on a given machine.
        progress: Show progress on standard error.

    Examples:
        >>> import bayesda, numpy as np
        >>> images = np.random.default_rng(0).integers(256, size=(3, 128, 128), dtype=np.uint8)
        >>> bayesda.VisualWords(words=8).fit_transform(list(images)).shape  # images × words
        (3, 8)
    """

    def __init__(
        self,
        words: int = 100,
        *,
        topics: int | None = None,
        sweeps: int = 300,
        empty: Empty = "flat",
        seed: int = 0,
        progress: bool = False,
    ) -> None:
        self.words = words
        self.topics = topics
        self.sweeps = sweeps
        self.empty = empty
        self.seed = seed
        self.progress = progress

    def fit(self, images: Any, y: object = None) -> Self:
        """Learn the vocabulary, and the topics if there are any."""
        self.fit_transform(images)
        return self

    def fit_transform(self, images: Any, y: object = None) -> pd.DataFrame:
        """Fit, and return the images' histograms."""
        check_whole("words", self.words, least=2)
        check_seed(self.seed)
        if self.topics is not None:
            check_whole("sweeps", self.sweeps)
            check_whole("topics", self.topics, least=2)
            require("tomotopy", "lda")
        items, found = self._describe(images)
        pool = np.concatenate(found)
        if len(pool) < self.words:
            raise ValueError(
                f"the images have {len(pool)} keypoints, too few for {self.words} words"
            )
        sample = pool[np.random.default_rng(self.seed).permutation(len(pool))[:_CLUSTERED]]
        k_means = MiniBatchKMeans(self.words, batch_size=4096, random_state=self.seed)
        self.centres_ = k_means.fit(sample.astype(np.float32)).cluster_centers_
        self.topics_: Topics | None = None
        counts, names = self._count(found)
        if self.topics is not None:
            self.topics_, counts = fit_topics(
                sparse.csr_array(counts), names, self.topics, self.sweeps, self.seed, self.progress
            )
            names = self.topics_.names
        return items.table(counts, names, self.empty, "keypoint")

    def transform(self, images: Any) -> pd.DataFrame:
        """Return the histograms of new images."""
        check_is_fitted(self)
        items, found = self._describe(images)
        counts, names = self._count(found)
        if self.topics_ is not None:
            counts = self.topics_.encode(sparse.csr_array(counts), names)
            names = self.topics_.names
        return items.table(counts, names, self.empty, "keypoint")

    def _describe(self, images: Any) -> tuple[Items, list[np.ndarray]]:
        """Return the images' names, and the SIFT descriptors of each."""
        require("cv2", "images")
        return read_all(images, _sift, _NO_KEYPOINT, strings_are_paths=True, progress=self.progress)

    def _count(self, found: list[np.ndarray]) -> tuple[np.ndarray, list[str]]:
        """Count each image's descriptors by their nearest word, and name the words."""
        size = len(self.centres_)
        counts = np.zeros((len(found), size), int)
        with track("Counting words", len(found), show=self.progress) as advance:
            for row, descriptors in zip(counts, found, strict=True):
                if len(descriptors):
                    words = pairwise_distances_argmin(descriptors.astype(np.float32), self.centres_)
                    row[:] = np.bincount(words, minlength=size)
                advance(1)
        return counts, [f"w{k:02d}" for k in range(size)]


def _sift(image: Any) -> np.ndarray:
    cv2 = require("cv2", "images")
    try:
        descriptors = cv2.SIFT_create().detectAndCompute(_grey(image), None)[1]
    except cv2.error as error:
        raise ValueError(f"OpenCV refused it ({error.err})") from None
    return _NO_KEYPOINT if descriptors is None else descriptors.astype(np.uint8)


def _grey(image: Any) -> np.ndarray:
    cv2 = require("cv2", "images")
    if not isinstance(image, np.ndarray | bytes | str | os.PathLike):
        raise ValueError(f"it is {type(image).__name__}, not a path, bytes or an array")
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
    return grey
