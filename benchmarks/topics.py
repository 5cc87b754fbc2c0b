"""The default on topic tables from several makers, as they are and with one class dominant.

It needs ``--with gensim``. The corpus is Ohsumed, which had no part in the rule. "Two thirds"
resamples the documents so that the commonest class is that share of them, before the topics are
fitted. A score is the mean average precision over that of the best fixed distance.
"""

import warnings

import numpy as np
import pandas as pd
from common import DATA, heading, row
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaModel
from scipy import sparse
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfTransformer

import bayesda
from bayesda._features.topics import fit_topics

ROWS, TOPICS = 1500, 40


def gensim_lda(x: sparse.csr_array) -> np.ndarray:
    """Its variational parameters."""
    corpus = list(Sparse2Corpus(sparse.csr_matrix(x), documents_columns=False))
    return LdaModel(corpus, TOPICS, passes=5, random_state=0).inference(corpus)[0]


MAKERS = {
    "`TextTopics`": lambda x: fit_topics(
        x, list(map(str, range(x.shape[1]))), TOPICS, 300, 0, False
    )[1],
    "scikit-learn's LDA": LatentDirichletAllocation(TOPICS, random_state=0).fit_transform,
    "scikit-learn's NMF": lambda x: NMF(TOPICS, random_state=0).fit_transform(
        TfidfTransformer().fit_transform(x)
    ),
    "gensim's LDA": gensim_lda,
}


def main() -> None:
    """Print one row for each maker and mix."""
    counts = sparse.csr_array(sparse.load_npz(DATA / "words" / "ohsumed.npz")).astype(int)
    labels = pd.Series((DATA / "words" / "ohsumed-labels.txt").read_text().splitlines())
    rng, common = np.random.default_rng(0), (labels == labels.mode()[0]).to_numpy()
    third = common.sum() // 2  # so that no document is drawn twice
    mixes = {
        "as it is": rng.permutation(len(labels))[:ROWS],
        "two thirds": np.r_[
            np.flatnonzero(common), rng.permutation(np.flatnonzero(~common))[:third]
        ],
    }
    heading("maker", "classes", "÷ L1", "÷ the best fixed distance")
    for maker, make in MAKERS.items():
        for mix, rows in mixes.items():
            x = make(counts[rows][:, np.flatnonzero(counts[rows].sum(axis=0))])
            x, y = x[kept := x.any(axis=1)], labels.to_numpy()[rows][kept]
            scores = bayesda.evaluate(x, y, bayesda.fit(x), queries=200).scores
            areas = scores["mean_average_precision"]
            rivals = areas["L1"], areas.drop("learned").max()
            row(maker, mix, *(f"{areas['learned'] / rival:.2f}" for rival in rivals))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # NMF stops at its iteration limit
    main()
