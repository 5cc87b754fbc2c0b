"""What ``evaluate`` returns."""

import dataclasses

import pandas as pd

MEASURES = ("mean_average_precision", "precision_at_k", "knn_accuracy")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How well each distance retrieves rows that share a label.

    Attributes:
        scores: A row for each distance, learned ones first. ``mean_average_precision`` is the
            area under the precision-recall curve. ``gain`` is the first learned distance's
            lead in it over that row's; ``gain_lower`` and ``gain_upper`` bound 95% intervals
            that hold for all rows at once. There are also ``precision_at_k`` and
            ``knn_accuracy``.
        curves: Mean precision by recall, a column for each distance.
        verdict: The first learned distance against the others, in words.
        learned: The names of the learned distances.
        n_queries: The number of queries.
        k: The number of neighbours.
        winner: The first learned distance's name if it clearly beats every fixed one, the best
            fixed one's if that clearly beats it, and otherwise ``None``.
        chance: The three measures without any distance: the first two for a random order, and
            the accuracy of always naming the commonest label.
        label: The labels' name, if they have one.
    """

    scores: pd.DataFrame
    curves: pd.DataFrame
    verdict: str
    learned: tuple[str, ...]
    n_queries: int
    k: int
    winner: str | None
    chance: pd.Series
    label: str | None
    _unlabelled: str = ""  # what was done with them

    def summary(self) -> pd.DataFrame:
        """``scores`` and ``chance`` as text, for reading."""
        table = self.scores[list(MEASURES)].map("{:.3f}".format)
        table.columns = ["area (mAP)", f"precision at {self.k}", f"{self.k}-NN accuracy"]
        gain = "{gain:+.3f} [{gain_lower:+.3f}, {gain_upper:+.3f}]"
        gains = [gain.format_map(row) for row in self.scores.to_dict("records")]
        table["gain over it [95%]"] = ["", *gains[1:]]
        table.loc["chance; majority vote"] = [*self.chance.map("{:.3f}".format), ""]
        return table.rename_axis(None)

    def __repr__(self) -> str:
        by = "" if self.label is None else f" by {self.label!r}"
        return (
            f"Retrieval{by} over {self.n_queries:,} queries{self._unlabelled}\n"
            f"{self.summary().to_string()}\n"
            "L1 on shares is Bray-Curtis, and Jeffrey ranks as Jensen-Shannon does.\n"
            f"{self.verdict}"
        )
