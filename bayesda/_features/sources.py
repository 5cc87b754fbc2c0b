"""Walk a collection of documents or images, naming and skipping those that give nothing."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from bayesda._base.errors import listing, warn
from bayesda._base.progress import track
from bayesda._base.threads import thread_map

_Read = TypeVar("_Read")


def read_all(
    items: Any, read: Callable[[Any], _Read], *, strings_are_paths: bool, progress: bool
) -> dict[Any, _Read]:
    """Read each item, under its key in a mapping, else its path, else its position."""
    if isinstance(items, str | os.PathLike):
        raise ValueError("pass a collection of items, not a single one")

    def attempt(named: tuple[Any, Any]) -> _Read | Exception:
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
    if len(dict(named)) < len(named):
        raise ValueError("two items have the same name")
    found = {}
    with track("Reading", len(named), show=progress) as advance:
        for (name, _), result in zip(named, thread_map(attempt, named), strict=True):
            advance(1)
            if isinstance(result, Exception):
                warn(f"skipped {name!r}, which could not be read: {result}")
            else:
                found[name] = result
    if not found:
        raise ValueError("there is nothing to read")
    return found


def skip_empty(names: Iterable[Any], lacking: str) -> None:
    """Name the items that would give an empty histogram."""
    if names := list(names):
        warn(f"skipped {listing(names, 20)}, for having no {lacking}")
