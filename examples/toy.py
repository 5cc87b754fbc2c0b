"""The paper's Figures 2 and 4, and what each estimator makes of its toy matrix (12)."""

import argparse
import itertools
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
from experiment import METHODS

import bayesda
from bayesda import plots

TOY = np.array([[1, 0.7, 0.1, 0.1], [0.7, 1, 0.1, 0.1], [0.1, 0.1, 1, 0.6], [0.1, 0.1, 0.6, 1]])
WORDS = ("economy", "market", "geography", "terrain")
CORNERS = np.array([[-1, 0, -0.7], [1, 0, -0.7], [0, -1, 0.7], [0, 1, 0.7]])


def main() -> None:
    """Draw the figures, and print the estimates."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("figures"))
    folder = parser.parse_args().output
    folder.mkdir(parents=True, exist_ok=True)

    figure, axes = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
    for ax, alpha in zip(axes, ([0.7, 0.1, 0.1], [0.7, 0.7, 0.1], [0.1, 0.1, 0.1]), strict=True):
        plots.triangle(np.tile(alpha, (3, 1)), ax=ax).set_title(f"α = {alpha}")  # equation (9)
    figure.savefig(folder / "figure2.png", dpi=90)

    x = np.asarray(bayesda.sample(jax.random.key(0), TOY, 50_000))
    figure, ax = plt.subplots(
        figsize=(5, 4.5), layout="constrained", subplot_kw={"projection": "3d"}
    )
    ax.scatter(*(x[:1000] @ CORNERS).T, s=4)
    for edge in itertools.combinations(CORNERS, 2):
        ax.plot(*np.transpose(edge), color="grey", linewidth=0.7)
    for word, corner in zip(WORDS, CORNERS, strict=True):
        ax.text(*corner * 1.15, word, ha="center")
    ax.view_init(12, -50)
    ax.set_axis_off()
    figure.savefig(folder / "figure4.png", dpi=100)

    upper = np.triu_indices(4, 1)
    print(f"{'truth':<15}", TOY[upper])
    for name, options in METHODS.items():
        print(f"{name:<15}", bayesda.fit(x, **options).affinity[upper].round(3))


if __name__ == "__main__":
    main()
