"""Compare groups of samples: rarefy them, and put each question to one linear model."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesda._base.errors import check_seed, check_whole, listing, warn
from bayesda._base.limits import MAX_BINS, MAX_NODES, check_memory
from bayesda._study import changes, permanova
from bayesda._study.comparison import Comparison, Samples
from bayesda._study.design import ALPHA, Design
from bayesda._study.linear_model import REST, Contrast, LinearModel
from bayesda._study.rarefaction import Rarefy, choose_depth, rarefied, totals_of
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import find_label
from bayesda._tables.scales import PreparedRows, Scale

_MOST_CONTRASTS = 30
_RESAMPLES = 200
_BINS = [
    *("group", "against", "bin", "change", "lower", "upper", "q_value", "part"),
    *("share_before", "share_after", "fold_change", "fold_lower", "fold_upper"),
    *("prevalence_before", "prevalence_after"),
]
_TRADES = [
    *("group", "against", "source", "target", "mass", "lower", "upper"),
    *("recurrence", "cost", "q_value"),
]
_PAIRWISE = ["group", "against", "statistic", "r_squared", "p_value", "q_value"]


def compare(
    table: Histograms,
    scale: Scale,
    cost: changes.Transport,
    distances: Callable[[Histograms], np.ndarray],
    design: Design,
    *,
    label: str | None,
    reference: object,
    rarefy: Rarefy,
    permutations: int,
    seed: int,
) -> Comparison:
    """Compare a design's rows, which are all of the table's."""
    check_whole("permutations", permutations)
    check_seed(seed)
    check_memory(
        8 * len(table) * (5 * len(table) + 5 * permutations + 7 * table.width),
        f"Comparing {len(table):,} samples",
        "Use a sample of the rows",
    )
    base = None if reference is None else find_label(reference, design.names)
    if reference is not None and base is None:
        raise ValueError(f"there is no group {reference!r}, only {listing(design.names, 12)}")
    table, design, depth, lost = _at_one_depth(table, design, rarefy, seed)
    if refusal := (model := LinearModel(design)).refusal():
        raise ValueError(refusal)
    rng, groups = np.random.default_rng(seed), len(design.names)
    moved = design.permutations(permutations, rng)
    if weakness := model.weakness(design.relabelled(moved)):
        warn(f"this design can say little: {weakness}")
    if not (matrix := distances(table)).any():
        raise ValueError("all the samples are the same, so their groups cannot be compared")
    spread_f, spread_p, spreads = permanova.dispersion(matrix, model, moved)

    start = design.names.index(base) if base is not None else 0 if groups == 2 else REST
    asked = [Contrast(start, end) for end in range(groups) if end != start]
    bins, trades, pairwise = (pd.DataFrame(columns=x) for x in (_BINS, _TRADES, _PAIRWISE))
    samples = None
    if len(asked) <= _MOST_CONTRASTS:
        if compared := _estimable(model, asked):
            bins, trades, samples = _accounts(table, scale, cost, model, compared, moved, rng)
        if groups > 2:
            pairwise = permanova.pairwise(matrix, design, permutations, seed)
    names = pd.Index(design.names, name="group")
    return Comparison(
        *permanova.permanova(matrix, model, moved),
        spread_f,
        spread_p,
        groups=pd.DataFrame({"size": design.sizes, "spread": spreads}, names),
        bins=bins,
        trades=trades,
        permutations=int(permutations),
        scheme=design.scheme,
        scale=scale.name,
        label=label,
        pairwise=pairwise,
        covariates={
            k: "number" if x.shape[1] == 1 else "category" for k, x in design.covariates.items()
        },
        depth=depth,
        lost=lost,
        weakness=weakness,
        _samples=samples,
    )


def _at_one_depth(
    table: Histograms, design: Design, rarefy: Rarefy, seed: int
) -> tuple[Histograms, Design, int | None, pd.Series]:
    """The table and the design after rarefying, the depth, and the group of each sample lost."""
    depth = choose_depth(totals := totals_of(table), design.groups, rarefy)
    kept = np.ones(len(table), bool) if depth is None or totals is None else totals >= depth
    lost = pd.Series(np.array(design.names, object)[design.groups[~kept]], table.row_names[~kept])
    if depth is None:
        return table, design, None, lost.rename("group")
    if emptied := set(design.names) - set((left := design.subset(kept)).names):
        raise ValueError(f"no sample of the groups {listing(sorted(emptied))} has {depth:,} counts")
    return (
        rarefied(table.take(np.flatnonzero(kept)), depth, seed),
        left,
        depth,
        lost.rename("group"),
    )


def _estimable(model: LinearModel, asked: list[Contrast]) -> dict[Contrast, list[int]]:
    compared = {contrast: terms for contrast in asked if (terms := model.terms_of(contrast))}
    for names in (x.names(model.design) for x in asked if x not in compared):
        warn(
            f"{names['group']!r} against {names['against']!r} cannot be told apart from the strata "
            "or the covariates, so its bins are not compared"
        )
    return compared


def _accounts(
    table: Histograms,
    scale: Scale,
    cost: changes.Transport,
    model: LinearModel,
    compared: dict[Contrast, list[int]],
    permutations: np.ndarray,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame, Samples]:
    masses, shares, design = PreparedRows(table, scale).masses(), table.proportions(), model.design
    names, present = np.array(table.names, object), shares > 0
    logs, held = np.log(np.maximum(shares, shares[present].min() / 2)), present.any(axis=0).sum()
    all_bins, all_trades = [], []
    for (contrast, terms), bins in zip(
        compared.items(), changes.changes(masses, logs, model, compared, permutations), strict=True
    ):
        bins["bin"], bins["part"] = names, np.nan
        means = changes.adjusted_means(shares, model, contrast, terms)
        bins["share_before"], bins["share_after"] = np.clip(means, 0, 1)
        sides = contrast.sides(design.groups)
        bins["prevalence_before"], bins["prevalence_after"] = (
            present[x].mean(axis=0) for x in sides
        )
        if held <= MAX_NODES:  # the solver's limit
            resamples = design.resamples(_RESAMPLES if held <= MAX_BINS else 0, rng)
            moves = changes.trades(cost, masses, model, contrast, terms, resamples)
            ends, q = (
                [moves[x].to_numpy() for x in ("source", "target")],
                bins["q_value"].to_numpy(),
            )
            paid = np.add(*(np.bincount(end, moves["cost"], len(names)) for end in ends))
            bins["part"] = paid / (paid.sum() or 1)
            moves["source"], moves["target"] = names[ends[0]], names[ends[1]]
            moves["q_value"] = np.maximum(q[ends[0]], q[ends[1]])
            all_trades.append(moves.assign(**contrast.names(design)))
        all_bins.append(bins.assign(**contrast.names(design)))
    passes = np.any([bins["q_value"] <= ALPHA for bins in all_bins], axis=0)
    behind = np.exp(model.without_nuisance(logs[:, passes])) * present[:, passes]
    trades = pd.concat(all_trades or [pd.DataFrame(columns=_TRADES)])
    return (
        pd.concat(all_bins).sort_values(
            ["q_value", "part"], ascending=[True, False], ignore_index=True
        )[_BINS],
        trades.sort_values("cost", ascending=False, ignore_index=True)[_TRADES],
        Samples(
            np.array(design.names, object)[design.groups],
            pd.DataFrame(behind, columns=names[passes]),
        ),
    )
