import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import bayesda


def mean_average_precision(path, method):
    frame = pd.read_csv(path, keep_default_na=False)
    x, labels = (
        frame.iloc[:, 2:],
        frame["label"].str.get_dummies().drop(columns="", errors="ignore").to_numpy(),
    )
    labelled = np.flatnonzero(labels.any(axis=1))
    queries = labelled[np.linspace(0, len(labelled) - 1, 100).astype(int)]
    distances = bayesda.fit(x, method).distances(x.iloc[queries], x)
    return np.mean(
        [
            average_precision_score(np.delete(labels @ labels[q] > 0, q), -np.delete(row, q))
            for q, row in zip(queries, distances, strict=True)
        ]
    )


@pytest.mark.parametrize(
    ("name", "method", "floor"),
    [("reuters-50", "em", 0.47), ("reuters-50", "moments", 0.54), ("caltech-40", "em", 0.67)],
)
def test_retrieval(data, name, method, floor):
    assert mean_average_precision(data / "tables" / f"{name}.csv.gz", method) >= floor


def test_em_converges_on_every_table(data):
    paths = sorted((data / "tables").glob("*.csv.gz"))
    assert paths
    for path in paths:
        fit = bayesda.fit(bayesda.read_table(path), "em")
        assert fit.converged, path.name
        assert (np.diff(fit.trace) >= 0).all(), path.name
