"""Walk a collection of documents or images, and give each a row."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from bayesda._base.errors import check_choice, listing, warn
from bayesda._base.progress import track
from bayesda._base.threads import thread_map

Empty: TypeAlias = Literal["flat", "skip", "error"]
_Read = TypeVar("_Read")


class Items(NamedTuple):
    """The items' names, in order, and why some could not be read."""

    names: list[Hashable]
    faults: dict[int, str]  # by position

    def table(
        self, counts: np.ndarray, columns: Sequence[str], empty: Empty, lacking: str
    ) -> pd.DataFrame:
        """Name the rows of counts, and deal with the empty ones as ``empty`` says.

        ``lacking`` names what an empty item has none of.
        """
        check_choice("empty", empty, ("flat", "skip", "error"))
        blank = ~counts.any(axis=1)
        bare = [self.names[k] for k in np.flatnonzero(blank) if k not in self.faults]
        messages = [
            f"{str(self.names[k])!r} could not be read: {x}" for k, x in self.faults.items()
        ]
        if messages and empty != "skip":
            raise ValueError(f"{messages[0]}; leave it out, or pass empty='skip'")
        if bare:
            messages.append(f"there is no {lacking} in {listing(bare, 20)}")
        for message in messages:
            if empty == "error":
                raise ValueError(f"{message}; leave it out, or pass empty='flat'")
            warn(f"{message}; " + ("skipped" if empty == "skip" else "every bin gets a count of 1"))
        table = pd.DataFrame(counts + blank[:, None], self.names, list(columns))
        return table[~blank] if empty == "skip" else table


def read_all(
    items: Iterable[Any],
    read: Callable[[Any], _Read],
    nothing: _Read,
    *,
    strings_are_paths: bool,
    progress: bool,
) -> tuple[Items, list[_Read]]:
    """Read each item, and name it by its key in a mapping, else its path, else its position.

    One that cannot be read gives ``nothing``.
    """
    if isinstance(items, str | os.PathLike):
        raise ValueError("pass a collection of items, not a single one")
    if isinstance(items, pd.DataFrame):
        raise ValueError("pass one column of items, not a DataFrame")

    def attempt(named: tuple[Hashable, object]) -> _Read | Exception:
        try:
            return read(named[1])
        except (OSError, ValueError) as error:
            return error

    paths = (str, os.PathLike) if strings_are_paths else os.PathLike
    named = (
        list(items.items())
        if hasattr(items, "items")
        else [(os.fspath(x) if isinstance(x, paths) else k, x) for k, x in enumerate(items)]
    )
    found: list[_Read] = []
    faults = {}
    with track("Reading", len(named), show=progress) as advance:
        for k, result in enumerate(thread_map(attempt, named)):
            if isinstance(result, Exception):
                faults[k] = str(result)
            found.append(nothing if isinstance(result, Exception) else result)
            advance(1)
    if len(faults) == len(named):
        raise ValueError("there is nothing to read" + (f": {faults[0]}" if faults else ""))
    return Items([name for name, _ in named], faults), found
