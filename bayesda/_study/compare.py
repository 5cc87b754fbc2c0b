"""``Fit.compare``."""

import numpy as np
import pandas as pd

from bayesda._base.errors import check_seed, check_whole, listing, warn
from bayesda._base.limits import check_memory
from bayesda._metric.metric import Metric
from bayesda._study import changes
from bayesda._study.comparison import Comparison
from bayesda._study.design import ALPHA, Design
from bayesda._study.variance import group_tests
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import find_label

_MOST_CONTRASTS = 30
_RESAMPLES = 200
_CONTRAST = ["group", "against"]
_BINS = [
    *_CONTRAST,
    "bin",
    "change",
    "lower",
    "upper",
    "q_value",
    "part",
    "share_before",
    "share_after",
]
_TRADES = [
    *_CONTRAST,
    "source",
    "target",
    "mass",
    "lower",
    "upper",
    "recurrence",
    "cost",
    "q_value",
]


def compare(
    metric: Metric,
    table: Histograms,
    design: Design,
    label: str | None,
    reference: object,
    permutations: int,
    seed: int,
) -> Comparison:
    """Compare a design's rows, which are all of the table's."""
    check_whole("permutations", permutations)
    check_seed(seed)
    rows, groups = len(table), len(design.names)
    check_memory(
        8 * rows * (2 * rows + 5 * permutations + 5 * table.width),
        f"Comparing {rows:,} samples",
        "Use a sample of the rows",
    )
    base = None if reference is None else find_label(reference, design.names)
    if reference is not None and base is None:
        raise ValueError(f"there is no group {reference!r}, only {listing(design.names, 12)}")
    rng = np.random.default_rng(seed)
    shuffles = design.shuffles(permutations, rng)
    _warn_if_too_few(shuffles)
    tests = group_tests(np.asarray(metric.distances(table, None)), shuffles)
    compared = changes.contrasts(groups, None if base is None else design.names.index(base))
    bins, trades = pd.DataFrame(columns=_BINS), pd.DataFrame(columns=_TRADES)
    if len(compared) <= _MOST_CONTRASTS:
        bins, trades = _accounts(metric, table, design, compared, shuffles, rng)
    sizes = pd.DataFrame(
        {"size": design.sizes, "spread": tests.spreads}, pd.Index(design.names, name="group")
    )
    return Comparison(
        *tests[:5], sizes, bins, trades, int(permutations), design.scheme, metric.scale.name, label
    )


def _accounts(
    metric: Metric,
    table: Histograms,
    design: Design,
    compared: list[changes.Contrast],
    shuffles: np.ndarray,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    masses, names = metric.prepare(table, "data").masses(), np.array(table.names, object)
    all_bins, all_trades, shares = [], [], table.proportions()
    for contrast, bins in zip(
        compared, changes.changes(masses, design, compared, shuffles), strict=True
    ):
        moves = changes.trades(metric, masses, design, contrast, design.resamples(_RESAMPLES, rng))
        ends, p = (
            [moves[end].to_numpy() for end in ("source", "target")],
            bins["q_value"].to_numpy(),
        )
        paid = np.add(*(np.bincount(end, moves["cost"], len(names)) for end in ends))
        bins["bin"], bins["part"] = names, paid / (paid.sum() or 1)
        bins["share_before"], bins["share_after"] = contrast.means(shares, design.groups)
        moves["source"], moves["target"] = names[ends[0]], names[ends[1]]
        moves["q_value"] = np.maximum(p[ends[0]], p[ends[1]])
        all_bins.append(bins.assign(**contrast.names(design)))
        all_trades.append(moves.assign(**contrast.names(design)))
    return (
        pd.concat(all_bins).sort_values(
            ["q_value", "part"], ascending=[True, False], ignore_index=True
        )[_BINS],
        pd.concat(all_trades).sort_values("cost", ascending=False, ignore_index=True)[_TRADES],
    )


def _warn_if_too_few(shuffles: np.ndarray) -> None:
    """Relabellings that only rename the groups give the same statistic."""
    leaders = np.unique(shuffles[0], return_index=True)[1]
    same = (shuffles == shuffles[:, leaders[shuffles[0]]]).all(axis=1).mean()
    if same > ALPHA:
        warn(
            f"this design cannot give a p-value below about {same:.2g}, whatever the data: it has "
            "too few samples, strata or permutations"
        )
