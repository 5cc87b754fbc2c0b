"""A model's bins, and how a new table is matched to them."""

from typing import Any, NamedTuple

from bayesda._base.histograms import Histograms, as_histograms, reorder


class Bins(NamedTuple):
    """The names of the bins."""

    names: tuple[str, ...]

    def align(self, data: Any, name: str) -> Histograms:
        """Check a table, and put its columns in the model's order."""
        return reorder(as_histograms(data, name), self.names, name)
