"""Cluster the grain sizes of loess, and draw each cluster with its barycentre.

Usage: ``loess.py TABLE PICTURE``. The table has an id and then a column for each size, in µm. Ours
is the Chinese loess that comes with QGrain, by Yuming Liu.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans

import bayesda

CLUSTERS = 3


def main(path: str, picture: str) -> None:
    """Follow the recipe in docs/distances.md."""
    table = bayesda.read_table(path, header=True)
    sizes = table.columns.astype(float)
    metric = bayesda.Metric.from_header(table, log=True)
    clusters = KMeans(CLUSTERS, random_state=0).fit_predict(metric.embed(table))
    for _ in range(10):
        centres = table.groupby(clusters).apply(metric.barycentre)
        clusters = metric.distances(table, centres).argmin(axis=1)

    figure, axes = plt.subplots(1, CLUSTERS, figsize=(10, 3), sharey=True, layout="constrained")
    percent = 100 * metric.transform(table)
    for ax, cluster in zip(axes, np.argsort(centres.to_numpy() @ np.log2(sizes)), strict=True):
        members = percent[clusters == cluster]
        ax.plot(sizes, members.T, color="0.8", linewidth=0.5)
        others = ax.plot(sizes, 100 * centres.drop(cluster).T, "--", color="0.2", linewidth=0.8)
        ours = ax.plot(sizes, 100 * centres.loc[cluster], color="C3")
        ax.set(
            xscale="log", xlim=(0.2, 200), xlabel="grain size, µm", title=f"{len(members)} samples"
        )
        ax.xaxis.set_major_formatter("{x:g}")
    axes[0].set_ylabel("share of the volume, %")
    axes[0].legend([ours[0], others[0]], ["its barycentre", "the others'"], frameon=False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
