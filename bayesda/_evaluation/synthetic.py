"""A made-up table whose Λ is known."""

import numpy as np
import pandas as pd

from bayesda._base.errors import check_seed, check_whole
from bayesda._mixture.parameters import draw_shares

_THEMES = {
    "finance": ("economy", "market", "bank", "trade", "price"),
    "land": ("geography", "terrain", "river", "valley", "coast"),
    "sport": ("match", "goal", "league", "coach", "stadium"),
    "food": ("recipe", "oven", "flour", "spice", "kitchen"),
}


def synthetic_table(
    rows: int = 6000, *, words: int = 15, seed: int = 0
) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """Draw word counts from the model: 20 named words in four themes.

    Args:
        rows: The number of documents.
        words: The length of each document.
        seed: Seeds both Λ and the counts.

    Returns:
        The counts, of shape (rows, 20); each row's theme; and the true Λ, of shape (20, 20).

    Examples:
        >>> import bayesda
        >>> table, themes, affinity = bayesda.synthetic_table(100)
        >>> table.shape, sorted(set(themes))
        ((100, 20), ['finance', 'food', 'land', 'sport'])
    """
    check_whole("rows", rows)
    check_whole("words", words)
    check_seed(seed)
    rng = np.random.default_rng(seed)
    bins = [word for theme in _THEMES.values() for word in theme]
    themes = np.array([name for name, theme in _THEMES.items() for _ in theme], dtype=object)
    size = (len(bins), len(bins))
    together = themes[:, None] == themes
    upper = np.triu(
        np.where(together, rng.uniform(0.1, 0.6, size), rng.uniform(0.01, 0.06, size)), 1
    )
    affinity = upper + upper.T + np.eye(len(bins))
    shares, components = draw_shares(affinity, rng, rows)
    counts = rng.multinomial(words, shares)
    ids = pd.Index([f"doc{k}" for k in range(rows)], name="id")
    return (
        pd.DataFrame(counts, index=ids, columns=bins),
        pd.Series(themes[components], index=ids, name="theme"),
        pd.DataFrame(affinity, index=bins, columns=bins),
    )
