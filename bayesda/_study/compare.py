"""Compare groups of samples: rarefy them, and put each question to one linear model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.errors import check_seed, check_whole, listing, warn
from bayesda._base.limits import MAX_NODES, check_memory
from bayesda._study import changes, permanova
from bayesda._study.comparison import Comparison, Samples
from bayesda._study.design import ALPHA, Design
from bayesda._study.group_transport import GroupTransport, Transport
from bayesda._study.linear_model import REST, Contrast, LinearModel
from bayesda._study.rarefaction import (
    Rarefy,
    ask_about_depth,
    choose_depth,
    counts_to_rarefy,
    is_left_to_us,
    rarefied,
    shallowness,
)
from bayesda._tables.counts import totals_of, without_traces
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import find_label
from bayesda._tables.sampling import row_keys
from bayesda._tables.scales import PreparedRows, Scale

_MOST_CONTRASTS = 30
_BINS = [
    *("group", "against", "bin", "change", "lower", "upper", "q_value", "part"),
    *("share_before", "share_after", "fold_change", "fold_lower", "fold_upper"),
    *("prevalence_before", "prevalence_after"),
]
_PAIRWISE = ["group", "against", "statistic", "r_squared", "p_value", "q_value"]


class _Compared(NamedTuple):
    """The samples that are compared, and what was done about their depth."""

    table: Histograms
    design: Design
    counts: Histograms | None  # behind the table, if it has any
    depth: int | None
    lost: pd.Series  # the group of each sample that was too shallow
    weakness: str | None = None


def compare(
    table: Histograms,
    scale: Scale,
    cost: Transport,
    distances: Callable[[Histograms], np.ndarray],
    design: Design,
    *,
    label: str | None,
    reference: object,
    taxa: list[str] | None,
    positions: np.ndarray | None,
    rarefy: Rarefy,
    permutations: int,
    seed: int,
) -> Comparison:
    """Compare the groups of a design. The table must hold just the design's rows.

    ``taxa`` has a name for each bin. If it is given, the changes are those of the bins' sums.
    ``positions`` has each bin's point, if the bins lie on a line.
    """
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
    study = _at_one_depth(*_in_fixed_order(table, design), rarefy, base, seed)
    table, design = study.table, study.design
    model = LinearModel(design)
    refusal = model.refusal()
    if refusal:
        raise ValueError(refusal)
    rng = np.random.default_rng(seed)
    groups = len(design.names)
    listed = design.arrangements(permutations)
    is_exact = listed is not None
    moved = design.permutations(permutations, rng) if listed is None else listed
    weakness = model.weakness(design.relabelled(moved)) or study.weakness
    if weakness:
        warn(f"this design can say little: {weakness}")
    matrix = distances(table)
    if not matrix.any():
        raise ValueError("all the samples are the same, so their groups cannot be compared")
    spread_f, spread_p, spreads = permanova.dispersion(matrix, model, moved)

    start = design.names.index(base) if base is not None else 0 if groups == 2 else REST
    asked = [Contrast(start, end) for end in range(groups) if end != start]
    bins, pairwise = (pd.DataFrame(columns=x) for x in (_BINS, _PAIRWISE))
    samples = transport = curves = None
    if len(asked) <= _MOST_CONTRASTS:
        compared = _estimable(model, asked)
        if compared:
            bins, transport, samples = _changes_of_bins(
                study, scale, cost, taxa, model, compared, moved, rng
            )
        if compared and positions is not None:
            shares = pd.DataFrame(table.proportions(), columns=table.names)
            curves = changes.curves(shares, positions, model, compared, moved)
        if groups > 2:
            pairwise = permanova.pairwise(matrix, design, permutations, seed)
    names = pd.Index(design.names, name="group")
    reasons = {**design.left_out, "too few counts": len(study.lost)}
    return Comparison(
        *permanova.permanova(matrix, model, moved),
        spread_f,
        spread_p,
        groups=pd.DataFrame(
            {"size": design.sizes, "spread": spreads, "units": design.units}, names
        ),
        bins=bins,
        permutations=len(moved) if is_exact else int(permutations),
        scheme=design.scheme,
        scale=scale.name,
        label=label,
        pairwise=pairwise,
        covariates={
            k: "number" if x.shape[1] == 1 else "category" for k, x in design.covariates.items()
        },
        depth=study.depth,
        lost=study.lost,
        weakness=weakness,
        exact=is_exact,
        strata=0 if design.scheme == "free" else len(design.mixed_strata) or len(design.firsts),
        left_out={why: n for why, n in reasons.items() if n},
        lost_strata=max(design.all_strata - len(design.firsts), 0),
        _samples=samples,
        _transport=transport,
        _curves=curves,
    )


def _in_fixed_order(table: Histograms, design: Design) -> tuple[Histograms, Design]:
    """Sort the samples by what they hold, so that no random number depends on their given order."""
    totals = np.concatenate([totals for _, totals in table.entries()])
    numbers = [x[:, 0] for x in design.covariates.values() if x.shape[1] == 1]
    categories = [x.argmax(axis=1) for x in design.covariates.values() if x.shape[1] > 1]
    keys = (*numbers, *categories, design.strata, design.groups, totals, row_keys(table))
    order = np.lexsort(keys)
    return table.take(order), design.subset(order)


def _at_one_depth(
    table: Histograms, design: Design, rarefy: Rarefy, reference: str | None, seed: int
) -> _Compared:
    """Rarefy the samples, if they are counts of unequal depth."""
    counts = counts_to_rarefy(table, rarefy)
    groups = pd.Series(np.array(design.names, object)[design.groups], table.row_names, name="group")
    as_given = _Compared(table, design, counts, depth=None, lost=groups.iloc[:0])
    if counts is None:
        if is_left_to_us(rarefy):
            ask_about_depth(table, design.groups, design.names)
        return as_given
    totals = totals_of(counts)
    depth = choose_depth(totals, design.groups, rarefy)
    if depth is None:
        return as_given
    kept = np.flatnonzero(totals >= depth)
    lost = np.flatnonzero(totals < depth)
    left = design.subset(kept)
    emptied = sorted(set(design.names) - set(left.names))
    if emptied:
        message = f"no sample of the groups {listing(emptied)} has {depth:,} counts"
        user_chose_depth = rarefy is not True and depth == rarefy
        if user_chose_depth or reference in emptied:
            raise ValueError(message)
        warn(
            f"{message}, so they are taken for blanks and left out. To keep them, name a lower "
            "depth (rarefy=, --rarefy)"
        )
    even = rarefied(counts.take(kept), depth, seed)
    weakness = shallowness(depth, totals[kept], left.groups, left.names)
    in_given_order = lost[np.argsort(design.rows[lost])]
    return _Compared(even, left, even, depth, groups.iloc[in_given_order], weakness)


def _estimable(model: LinearModel, asked: list[Contrast]) -> dict[Contrast, list[int]]:
    """Return the terms of each contrast that the design can estimate, and warn of the others."""
    compared = {}
    for contrast in asked:
        terms = model.terms_of(contrast)
        if terms:
            compared[contrast] = terms
            continue
        names = contrast.names(model.design)
        warn(
            f"{names['group']!r} against {names['against']!r} cannot be told apart from the "
            "subjects or the covariates, so its bins are not compared"
        )
    return compared


def _changes_of_bins(
    study: _Compared,
    scale: Scale,
    cost: Transport,
    taxa: list[str] | None,
    model: LinearModel,
    compared: dict[Contrast, list[int]],
    permutations: np.ndarray,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, GroupTransport | None, Samples]:
    """Return each bin's change, the transport between the groups, and the samples behind those."""
    table, design = study.table, study.design
    masses = PreparedRows(table, scale).masses()
    taxon_of, names = pd.factorize(np.array(taxa or table.names, object))
    adder = sparse.csr_array((np.ones(table.width), (np.arange(table.width), taxon_of)))
    shares = np.ascontiguousarray(table.proportions() @ adder)
    present = shares > 0
    amounts = without_traces((study.counts or table).cells())
    if taxa:
        amounts = amounts @ adder
        amounts.sort_indices()
    relative = changes.at_one_level(amounts, design.groups, rng, counts=bool(study.counts))
    frames = changes.changes(
        np.ascontiguousarray(masses @ adder), shares, relative, model, compared, permutations
    )
    all_bins = []
    for contrast, bins in zip(compared, frames, strict=True):
        bins["bin"], bins["part"] = names, np.nan
        sides = contrast.sides(design.groups)
        bins["share_before"], bins["share_after"] = (shares[x].mean(axis=0) for x in sides)
        bins["prevalence_before"], bins["prevalence_after"] = (
            present[x].mean(axis=0) for x in sides
        )
        all_bins.append(bins.assign(**contrast.names(design)))
    trades = None
    if cost.formula or (masses > 0).any(axis=0).sum() <= MAX_NODES:  # That is the simplex's limit.
        q_values = [bins["q_value"].to_numpy() for bins in all_bins]
        trades = GroupTransport(
            cost, masses, taxon_of, names, taxa is None, model, compared, q_values, rng
        )
        for bins, part in zip(all_bins, trades.parts(), strict=True):
            bins["part"] = part
    passes = np.any([bins["q_value"] <= ALPHA for bins in all_bins], axis=0)
    logs = changes.log_abundances(shares, np.ones(len(shares)))[:, passes]
    behind = np.exp(model.without_nuisance(logs)) * present[:, passes]
    return (
        pd.concat(all_bins).sort_values(
            ["q_value", "part"], ascending=[True, False], ignore_index=True
        )[_BINS],
        trades,
        Samples(
            np.array(design.names, object)[design.groups],
            pd.DataFrame(behind, columns=names[passes]),
        ),
    )
