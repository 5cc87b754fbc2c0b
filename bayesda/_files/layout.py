"""How a file is to be read."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from bayesda._base.atomic import PathLike

_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    """``read_table`` documents the fields that users set."""

    transpose: bool | None = None
    id: str | None = None
    label: str | None = None
    columns: str | Sequence[str] = ()
    drop: str | Sequence[str] = ()
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    sheet: str | None = None
    # Set by the command line.
    weights: str | None = None
    model_bins: tuple[str, ...] = ()  # settles which way round the table is
    model_left_out: tuple[str, ...] = ()  # dropped again, wherever they appear


def format_of(path: PathLike) -> str:
    """The lower-case suffix that names a file's format, under any compression."""
    name = Path(str(path).lower())
    return name.with_suffix("").suffix if name.suffix in _COMPRESSED else name.suffix
