"""The comparison of groups of samples, and the ``Comparison`` that it returns."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesda._base.errors import check_seed, check_whole, listing, warn
from bayesda._base.limits import check_memory
from bayesda._base.names import shortened
from bayesda._study import changes
from bayesda._study.design import ALPHA, Design
from bayesda._study.permanova import group_tests
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import find_label
from bayesda._tables.scales import PreparedRows, Scale

_LISTED = 10


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Whether groups of samples differ, and in which bins.

    Attributes:
        statistic: PERMANOVA's pseudo-F.
        r_squared: The share of the variation between samples that lies between the groups.
        p_value: Its permutation p-value.
        dispersion_statistic: F for the samples' distances to their groups' centres.
        dispersion_p_value: Its p-value. If it is small, the groups differ in spread, which
            PERMANOVA may also have seen.
        groups: Each group's ``size``, and its ``spread``, the mean distance to its centre.
        bins: A row for each ``bin`` of each ``group`` ``against`` another, clearest first.
            ``change`` is the difference in mean mass, on the fit's scale, and ``q_value`` its
            false discovery rate. ``lower`` and ``upper`` bound a 95% interval that is widened to
            match, so that it excludes zero only if q ≤ 0.05. ``part`` is the bin's part of the
            distance between the two means. ``share_before`` and ``share_after`` are its mean
            shares of the rows as they were given.
        trades: The moves of that transport, dearest first: ``source``, ``target``, ``mass`` with
            a 95% bootstrap interval, ``recurrence`` in the resamples, ``cost``, and the larger
            ``q_value`` of the two ends.
        permutations: How many relabellings there were.
        scheme: ``"free"``, ``"within strata"`` or ``"of whole strata"``.
        scale: The fit's scale.
        label: The labels' name, if they have one.
    """

    statistic: float
    r_squared: float
    p_value: float
    dispersion_statistic: float
    dispersion_p_value: float
    groups: pd.DataFrame
    bins: pd.DataFrame
    trades: pd.DataFrame
    permutations: int
    scheme: str
    scale: str
    label: str | None

    @property
    def verdict(self) -> str:
        """The two tests, in words."""
        rows, groups = self.groups["size"].sum(), len(self.groups)
        by = f" of {self.label!r}" if self.label else ""
        figures = f"pseudo-F {self.statistic:.3g}, p = {self.p_value:.3g}"
        chance = (groups - 1) / (rows - 1)
        spread = f"p = {self.dispersion_p_value:.3g}"
        if self.p_value > ALPHA:
            return f"The {groups} groups{by} show no difference beyond chance ({figures})." + (
                f" Their spreads may differ ({spread})." * (self.dispersion_p_value <= ALPHA)
            )
        widest = self.groups["spread"].idxmax()
        return (
            f"The {groups} groups{by} differ ({figures}). They account for {self.r_squared:.1%} "
            f"of the variation between {rows:,} samples, where chance gives {chance:.1%}. "
        ) + (
            f"Their spreads differ too ({spread}; {widest} is widest), which may be part of it."
            if self.dispersion_p_value <= ALPHA
            else f"Their spreads do not clearly differ ({spread})."
        )

    def __repr__(self) -> str:
        sizes = ", ".join(
            f"{name} {size:,}" for name, size in self.groups["size"][:_LISTED].items()
        )
        sizes += ", …" * (len(self.groups) > _LISTED)
        how = "" if self.scheme == "free" else f" {self.scheme}"
        lines = [
            f"PERMANOVA, {self.permutations:,} permutations{how}: {sizes}",
            f"R² {self.r_squared:.4f}. {self.verdict}",
        ]
        if not len(self.bins):
            return "\n".join([*lines, "There are too many groups to compare their bins."])
        if (clear := clear_bins(self)).empty:
            return "\n".join([*lines, "No single bin differs beyond chance."])
        lines.append(
            f"{len(clear):,} changes in mass ({self.scale} scale) have q ≤ {ALPHA} [95% interval]:"
        )
        short = dict(zip(names := list(self.bins["bin"].unique()), shortened(names), strict=True))
        for x in clear.head(_LISTED).itertuples():
            interval = f"{x.change:+.2%} [{x.lower:+.2%}, {x.upper:+.2%}]"
            lines.append(f"  {interval}  {short[x.bin]}, in {x.group} against {x.against}")
        return "\n".join(lines)


def clear_bins(comparison: Comparison) -> pd.DataFrame:
    """The changes that pass, largest first. None do, unless the groups differ as a whole."""
    bins = comparison.bins
    clear = bins[(bins["q_value"] <= ALPHA) & (comparison.p_value <= ALPHA)]
    return clear.sort_values("change", key=abs, ascending=False)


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
    table: Histograms,
    scale: Scale,
    cost: changes.Transport,
    distances: Callable[[], np.ndarray],
    design: Design,
    *,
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
    tests = group_tests(distances(), shuffles)
    compared = changes.contrasts(groups, None if base is None else design.names.index(base))
    bins, trades = pd.DataFrame(columns=_BINS), pd.DataFrame(columns=_TRADES)
    if len(compared) <= _MOST_CONTRASTS:
        bins, trades = _accounts(table, scale, cost, design, compared, shuffles, rng)
    sizes = pd.DataFrame(
        {"size": design.sizes, "spread": tests.spreads}, pd.Index(design.names, name="group")
    )
    return Comparison(
        *tests[:5], sizes, bins, trades, int(permutations), design.scheme, scale.name, label
    )


def _accounts(
    table: Histograms,
    scale: Scale,
    cost: changes.Transport,
    design: Design,
    compared: list[changes.Contrast],
    shuffles: np.ndarray,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    masses, names = PreparedRows(table, scale).masses(), np.array(table.names, object)
    all_bins, all_trades, shares = [], [], table.proportions()
    for contrast, bins in zip(
        compared, changes.changes(masses, design, compared, shuffles), strict=True
    ):
        moves = changes.trades(cost, masses, design, contrast, design.resamples(_RESAMPLES, rng))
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
