"""Say which options apply to each kind of file, so that none is ignored in silence."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from bayesda._base.atomic import PathLike
from bayesda._files.layout import EXCEL, PARQUET, Layout, ReadOptions, flag_of, format_of

_FOR_ANY_TABLE = frozenset({"transpose", "rank", "taxonomy"})
_FOR_CELLS = _FOR_ANY_TABLE | {"id", "long", "decimal", "below_detection", "blank_as_zero"}
#: The options that only some kinds take. The others, such as ``drop``, apply to every file.
_PARTICULAR = _FOR_CELLS | {"text", "stop_words", "sep", "encoding", "header", "sheet"}


class FileKind(NamedTuple):
    """A kind of file, as a message names it, and the particular options that it takes."""

    name: str
    options: frozenset[str]
    holds_documents: bool = False

    def takes(self, option: str) -> bool:
        """Return whether an option has any meaning for such a file."""
        return option in self.options or option not in _PARTICULAR


def of_cells(path: PathLike) -> FileKind:
    """Return the kind of a file that holds numbers under a header."""
    if format_of(path) in EXCEL:
        return FileKind("a workbook", _FOR_CELLS | {"header", "sheet"})
    if format_of(path) in PARQUET:
        return FileKind("a Parquet file", _FOR_CELLS)
    return FileKind("a text table", _FOR_CELLS | {"header", "sep", "encoding"})


def of_documents(path: PathLike) -> FileKind:
    """Return the kind of a folder of documents, or of a file that has a column of them."""
    if Path(path).is_dir():
        return FileKind(
            "a folder of documents", frozenset({"encoding", "stop_words"}), holds_documents=True
        )
    for_file = of_cells(path).options & {"sep", "encoding", "header", "sheet"}
    return FileKind(
        "a table of documents", for_file | {"id", "text", "stop_words"}, holds_documents=True
    )


def of_matrix(further_options: Collection[str]) -> FileKind:
    """Return the kind of a file that holds a matrix, whose reader may take further options."""
    return FileKind("a matrix in this format", _FOR_ANY_TABLE.union(further_options))


def refuse_unused(layout: Layout, kinds: Sequence[FileKind]) -> None:
    """Raise if the user gave an option that means nothing for any of the files that were read."""
    for option in sorted(_PARTICULAR - layout.remembered):
        value = getattr(layout, option)
        if value == getattr(ReadOptions, option) or (value == [] and option != "stop_words"):
            continue
        if _states_a_fact(option, value) or any(kind.takes(option) for kind in kinds):
            continue
        if option == "encoding" and layout.metadata:
            continue
        names = " or ".join(dict.fromkeys(kind.name for kind in kinds))
        raise ValueError(f"the option {option}= ({flag_of(option)}) does not apply to {names}")


def _states_a_fact(option: str, value: object) -> bool:
    """Return whether an option only says what is true of every file that does not take it."""
    if option == "header":
        return value is True
    return option in ("transpose", "long") and str(value).lower() in ("false", "no")
