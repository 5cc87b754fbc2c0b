"""The design of a comparison: each sample's group, what else is known, and how to permute."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Literal, Self

import numpy as np
import pandas as pd

from bayesda._base.errors import listing, warn
from bayesda._study.covariates import Covariates, read_covariates
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, is_categorical, label_name, label_sets, stratum_numbers

# List every way to rearrange a small design, so that its p-values are exact.


def all_arrangements(classes: np.ndarray, blocks: np.ndarray, most: int) -> np.ndarray | None:
    """List one permutation for each distinct order of the classes within their blocks.

    Args:
        classes: A number for each unit. Swapping two units of the same class changes nothing.
        blocks: A number for each unit. A unit moves only within its block.
        most: The most arrangements to list.

    Returns:
        An array with axes (arrangement, unit), with the identity first; or ``None`` if there are
        more than ``most``.
    """
    cell_sizes = np.unique([blocks, classes], axis=1, return_counts=True)[1]
    if _log_factorials(np.bincount(blocks)) - _log_factorials(cell_sizes) > math.log(most + 0.5):
        return None
    identity = np.arange(len(classes))
    found = identity[None]
    for block in np.unique(blocks):
        places = np.flatnonzero(blocks == block)
        members = [places[classes[places] == k].tolist() for k in np.unique(classes[places])]
        if len(members) == 1:
            continue
        seats = places.tolist()
        orders = [[seating[seat] for seat in seats] for seating in _seatings(seats, members)]
        found = np.repeat(found, len(orders), axis=0)
        found[:, places] = np.tile(orders, (len(found) // len(orders), 1))
    return found[np.argsort((found != identity).any(axis=1), kind="stable")]


def _seatings(places: list[int], members: list[list[int]]) -> Iterator[dict[int, int]]:
    """Yield each way to give the classes their places, as a mapping from place to unit."""
    if not members:
        yield {}
        return
    for taken in itertools.combinations(places, len(members[0])):
        seated = dict(zip(taken, members[0], strict=True))
        for others in _seatings([k for k in places if k not in seated], members[1:]):
            yield seated | others


def _log_factorials(sizes: np.ndarray) -> float:
    return sum(math.lgamma(size + 1) for size in sizes.tolist())


# The design itself.

#: A test passes at this p-value, or false discovery rate.
ALPHA = 0.05
# With fewer strata than this, whole strata are not resampled.
_FEWEST_STRATA = 8
_MOST_LISTED = 5040  # a design with no more arrangements than 7! has them all tried
_MOST_NUMBERS = 10  # a label with more distinct numbers than this is a measurement


@dataclasses.dataclass(frozen=True)
class Design:
    """The rows of a table that are compared. Without strata, they are all in one stratum."""

    rows: np.ndarray
    names: list[str]
    groups: np.ndarray
    strata: np.ndarray
    #: Each one's columns of the model: one for a number, and one for each of its categories.
    covariates: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    #: How many of the table's rows are not here, by what they have, such as "no label".
    left_out: Mapping[str, int] = dataclasses.field(default_factory=dict)
    #: How many strata the whole table has, or 0 if none were given.
    all_strata: int = 0

    @property
    def sizes(self) -> np.ndarray:
        """The number of samples in each group."""
        return np.bincount(self.groups)

    @functools.cached_property
    def mixed_strata(self) -> np.ndarray:
        """The strata that hold more than one group."""
        return np.unique(self.strata[self.groups[self.firsts][self.strata] != self.groups])

    @functools.cached_property
    def firsts(self) -> np.ndarray:
        """The first row of each stratum."""
        return np.unique(self.strata, return_index=True)[1]

    @functools.cached_property
    def scheme(self) -> Literal["free", "within strata", "of whole strata"]:
        """How the samples are permuted.

        If no stratum has two groups, as when the group is a subject's diagnosis, strata move whole.
        """
        if not self.strata.any():
            return "free"
        return "within strata" if len(self.mixed_strata) else "of whole strata"

    def subset(self, kept: np.ndarray) -> Self:
        """Return the design of some rows, given as a mask or as their numbers in a new order."""
        present, groups = np.unique(self.groups[kept], return_inverse=True)
        return type(self)(
            self.rows[kept],
            [self.names[k] for k in present],
            groups,
            pd.factorize(self.strata[kept])[0],
            {name: x[kept] for name, x in self.covariates.items()},
            self.left_out,
            self.all_strata,
        )

    @property
    def units(self) -> np.ndarray:
        """The number of samples in each group or, with strata, of the strata that hold it."""
        if self.scheme == "free":
            return self.sizes
        return np.bincount(np.unique([self.groups, self.strata], axis=1)[0])

    def arrangements(self, count: int) -> np.ndarray | None:
        """List every distinct permutation, if they are few or ``count`` would cover them."""
        whole = self.scheme == "of whole strata"
        classes = self.groups[self.firsts] if whole else self.groups
        if self.covariates:  # Then it is residuals that move, and no two of them are alike.
            classes = np.arange(len(classes))
        blocks = np.zeros_like(classes) if whole else self.strata
        return all_arrangements(classes, blocks, max(count + 1, _MOST_LISTED))

    def permutations(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the identity and ``count`` random permutations, or else all there are.

        They are permutations of the rows or, under that scheme, of whole strata.
        """
        listed = self.arrangements(count)
        if listed is not None:
            return listed
        if self.scheme == "of whole strata":
            moved = rng.permuted(np.tile(np.arange(len(self.firsts)), (count, 1)), axis=1)
        else:
            moved = np.empty((count, len(self.groups)), int)
            order = np.argsort(self.strata + rng.random(moved.shape), axis=1)
            moved[:, np.argsort(self.strata, kind="stable")] = order
        return np.vstack([np.arange(moved.shape[1]), moved])

    def relabelled(self, permutations: np.ndarray) -> np.ndarray:
        """Return each row's group, under each permutation."""
        if self.scheme == "of whole strata":
            return np.asarray(self.groups[self.firsts][permutations][:, self.strata])
        return np.asarray(self.groups[permutations])

    def resamples(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield bootstrap weights, which leave no group empty.

        Whole strata are resampled if there are enough of them, and otherwise rows are.
        """
        whole = self.scheme == "of whole strata" or len(self.firsts) >= _FEWEST_STRATA
        unit = self.strata if whole else np.arange(len(self.groups))
        pools = self.groups[self.firsts] if whole else self.groups
        pools = 0 * pools if whole and self.scheme == "within strata" else pools
        members = [np.flatnonzero(pools == pool) for pool in np.unique(pools)]
        while count:
            drawn = np.concatenate([rng.choice(x, len(x)) for x in members])
            weights = np.bincount(drawn, minlength=len(pools))[unit]
            if np.bincount(self.groups, weights).all():
                count -= 1
                yield weights


def design(
    table: Histograms,
    labels: Labels,
    strata: Labels | None = None,
    covariates: Covariates | None = None,
) -> Design:
    """Make a design of the rows that have a label and all their covariates, and check it."""
    entries = label_sets(labels, table)
    overlapping = [row for row, entry in enumerate(entries) if len(entry) > 1]
    if overlapping:
        row = overlapping[0]
        raise ValueError(
            f"{table.place(row)} has several labels, {listing(entries[row])}; groups cannot overlap"
        )
    kept = np.array(list(map(len, entries))) > 0
    left_out = {"no label": int(np.sum(~kept))}
    columns = {} if covariates is None else read_covariates(covariates, table)
    for name, values in columns.items():
        missing = kept & np.isnan(values).any(axis=1)
        if missing.any():
            lost = listing(table.row_names[missing])
            warn(f"the samples {lost} have no value for {name!r}, and are left out")
            kept &= ~missing
            left_out[f"no value for {name!r}"] = int(missing.sum())
    rows = np.flatnonzero(kept)
    groups, names = pd.factorize(np.array([entries[row][0] for row in rows], object), sort=True)
    if not 1 < len(names) < len(rows):
        raise ValueError(
            f"it takes two groups or more, and one with two samples, but {len(rows):,} labelled "
            f"samples are in {len(names):,}"
        )
    if not is_categorical(labels):
        _refuse_measurements(pd.Series(names, name=label_name(labels)), len(rows))
        _refuse_spellings(names)
    blocks, all_strata = np.zeros(len(rows), int), 0
    if strata is not None:
        named = [entry[0] for entry in label_sets(strata, table, "strata") if entry]
        if len(set(named)) < len(table):  # Otherwise each sample is declared to be independent.
            blocks, all_strata = stratum_numbers(strata, table, rows), len(set(named))
    known = {name: x[rows] for name, x in columns.items()}
    return Design(rows, list(names), groups, blocks, known, left_out, all_strata)


def _refuse_spellings(names: np.ndarray) -> None:
    """Refuse groups whose names differ only in letter case, since they may be one group."""
    alike = names[pd.Index(names).str.casefold().duplicated(keep=False)]
    if len(alike):
        raise ValueError(
            f"the groups {listing(alike)} differ only in letter case. If they are one, spell them "
            "alike. If not, make the label categorical (astype('category'), --keep "
            f"'{','.join(alike)}')"
        )


def _refuse_measurements(names: pd.Series, rows: int) -> None:
    """Refuse a label such as age, each of whose many values would be taken as a group."""
    numbers = np.sort(pd.to_numeric(names, errors="coerce").to_numpy(float))
    is_few = len(names) <= _MOST_NUMBERS and len(names) <= max(rows / 2, 4)
    are_codes = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    if is_few or are_codes or np.isnan(numbers).any():
        return
    label = "the label" if names.name is None else f"the label {names.name!r}"
    raise ValueError(
        f"{label} is a number with {len(names):,} values, from {numbers[0]:g} to {numbers[-1]:g}, "
        "and each would be a group of its own. To compare ranges, cut it into a few (pandas.qcut); "
        "to allow for it, give it as a covariate; to test a trend, use vegan's adonis2 on the "
        "distances. If the numbers do name groups, make it categorical (astype('category'), or "
        "'categorical' in a file's #q2:types row)"
    )


def p_value(statistics: np.ndarray) -> float:
    """Return the share of the permutations that match or beat the first, which is the identity."""
    return float(np.mean(~(statistics < statistics[0] * (1 - 1e-9))))


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Turn p-values into q-values, by Benjamini and Hochberg's adjustment.

    This equals ``scipy.stats.false_discovery_control``. But every fit tests its pairs, and to
    import ``scipy.stats`` takes about 0.9 s, which would add two thirds to a small fit's command.
    """
    order, q = np.argsort(-p), np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q


# Find the columns of some metadata that group the samples within their label, as subjects do.

#: At least this share of the samples that have a value in common must also have one label.
_NEARLY_ALL = 0.75
#: A column is passed over if chance would group the samples so well more often than this.
_CHANCE = 0.01


def nested_columns(notes: pd.DataFrame, labels: pd.Series) -> list[tuple[str, int]]:
    """Return each such column's name and its number of values, with the surest first.

    Only the values decide, and never a column's name. Empty text is no value.
    """
    is_labelled = (labels != "").to_numpy()
    groups = pd.factorize(labels[is_labelled])[0]
    found = []
    for name, column in notes[is_labelled].items():
        codes, values = pd.factorize(column.mask(column == ""))
        log_chance = _log_chance(codes, groups)
        if log_chance < math.log(_CHANCE):
            found.append((log_chance, str(name), len(values)))
    return [(name, count) for _, name, count in sorted(found)]


def _log_chance(codes: np.ndarray, groups: np.ndarray) -> float:
    """Return the log of the chance that so many values would each keep to a part of one group.

    A value that is a whole group says nothing of how that group is made up, and is not counted.
    """
    group_sizes = np.bincount(groups)
    by_value = pd.Series(groups[codes >= 0]).groupby(codes[codes >= 0]).agg(["size", "min", "max"])
    sizes, first, last = by_value.to_numpy(int).T
    is_shared = (sizes > 1) & ((first != last) | (sizes < group_sizes[first]))
    is_within = is_shared & (first == last)
    if not is_within.any() or sizes[is_within].sum() < _NEARLY_ALL * sizes[is_shared].sum():
        return 0.0
    log_chance = math.log(math.comb(int(is_shared.sum()), int(is_within.sum())))
    for size, count in zip(*np.unique(sizes[is_within], return_counts=True), strict=True):
        ways = sum(math.comb(x, int(size)) for x in group_sizes.tolist())
        log_chance += count * (math.log(ways) - math.log(math.comb(len(groups), int(size))))
    return log_chance
