"""Draw the README's picture, which needs no data. Usage: ``near_and_far.py PICTURE``.

Three documents have no word in common, so L1 puts them all equally far apart. The learned distance
knows which two are on the same theme.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import bayesda

DOCUMENTS = {
    "A": {"economy": 5, "bank": 3, "price": 2},
    "B": {"market": 6, "trade": 4},
    "C": {"river": 6, "coast": 4},
}
COLOURS = {"A": "#1f77b4", "B": "#2a9d8f", "C": "#e76f51"}


def draw_affinities(fit: bayesda.Fit, ax: Axes) -> None:
    """Draw Λ, with the words in the table's order."""
    image = ax.imshow(fit.affinity, cmap="Blues", vmin=0, vmax=1)
    ax.set_xticks([])
    ax.set_yticks(range(len(fit.bins)), fit.bins, fontsize=9)
    ax.set_title("It learns which bins belong together…", loc="left")
    ax.figure.colorbar(image, ax=ax, shrink=0.6, label="affinity")


def draw_documents(fit: bayesda.Fit, axes: list[Axes]) -> None:
    """Draw each document's histogram, and give its two distances from the first."""
    counts = pd.DataFrame(DOCUMENTS).T.reindex(columns=list(fit.bins)).fillna(0)
    shares = counts.div(counts.sum(axis=1), axis=0)
    learned = fit.distances(shares[:1], shares)[0]
    for ax, (name, row), distance in zip(axes, shares.iterrows(), learned, strict=True):
        ax.bar(fit.bins, row, color=COLOURS[name])
        ax.set(ylim=(0, 0.7), yticks=[], xticks=[])
        ax.set_ylabel(name, rotation=0, fontsize=14, labelpad=12, va="center")
        ax.spines[["top", "right", "left"]].set_visible(False)
        if name != "A":
            l1 = np.abs(row - shares.loc["A"]).sum()
            text = f"L1 distance from A:  {l1:.2f}\nlearned distance from A:  {distance:.2f}"
            ax.text(1, 0.5, text, transform=ax.transAxes, ha="right", va="center", fontsize=10.5)
    axes[0].set_title("…so it knows that B is nearer to A than C is", loc="left")
    axes[-1].set_xticks(range(len(fit.bins)), fit.bins, rotation=90, fontsize=9)


def main(picture: str) -> None:
    """Fit the synthetic table with the defaults, and draw both halves."""
    fit = bayesda.fit(bayesda.synthetic_table()[0])
    figure, axes = plt.subplot_mosaic(
        [["affinity", name] for name in DOCUMENTS],
        figsize=(10, 3.6),
        width_ratios=(1, 1.5),
        layout="constrained",
    )
    draw_affinities(fit, axes["affinity"])
    draw_documents(fit, [axes[name] for name in DOCUMENTS])
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
