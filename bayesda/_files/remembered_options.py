"""Record how a table was read, and read a later one in the same way.

The options that choose samples are never recorded, because the next file has other samples.
``columns``, ``drop`` and ``min_prevalence`` are recorded by the bins that they chose.
"""

import dataclasses
import hashlib
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import cast

from bayesda._base.atomic import PathLike
from bayesda._files.delimited_text import open_text
from bayesda._files.documents import files_in
from bayesda._files.layout import EXCEL, FileKind, Layout, ReadOptions, flag_of, format_of
from bayesda._files.sheet import Sheet
from bayesda._tables.reading_record import FOLDER, STYLE, OptionValue, ReadingRecord

#: The options that a later table inherits as they are.
INHERITED = (
    *("sep", "decimal", "encoding", "header", "sheet", "long", "transpose", "id", "text"),
    *("blank_as_zero", "below_detection", "repeats", "rank", "stop_words"),
)


def record_of(
    path: PathLike, layout: Layout, kind: FileKind, sheet: Sheet, rare: Sequence[str]
) -> ReadingRecord:
    """Record the options that applied to a file, on top of any record that it was read by."""
    earlier = layout.record
    options = {name: x for name, x in earlier.options.items() if name not in INHERITED}
    for name in (*INHERITED, "label", "min_prevalence"):
        value = getattr(layout, name)
        if value != getattr(ReadOptions, name) and kind.takes(name):
            options[name] = _as_json(value)
    if layout.decimal and "decimal" not in layout.remembered:
        options[STYLE] = list(sheet.style)
    options.pop(FOLDER, None)
    if kind.holds_documents and Path(path).is_dir():
        options[FOLDER] = hashlib.sha256(bytes(Path(path).resolve())).hexdigest()[:16]
    return ReadingRecord(
        options,
        format=_family(path),
        name=Path(path).name,
        left_out=_united(earlier.left_out, sheet.left_out, sheet.dropped),
        picked=sheet.picked or earlier.picked,
        filtered=_united(earlier.filtered, rare),
    )


def recalled(
    layout: Layout, given: Collection[str], record: ReadingRecord, bins: tuple[str, ...]
) -> Layout:
    """Fill in, from a model's record, the options that the user has not ``given``."""
    options = {
        name: record.options[name]
        for name in INHERITED
        if name in record.options and name not in given
    }
    if "columns" in given:
        record = dataclasses.replace(record, picked=())
    layout = dataclasses.replace(
        layout,
        model_bins=bins,
        record=record,
        remembered=frozenset(options),
        min_prevalence=_prevalence_left_to_apply(layout, record),
        **options,  # type: ignore[arg-type]
    )
    label = str(record.options.get("label", ""))
    if label and (layout.text or label not in bins):  # It is neither the ids nor a bin.
        layout = dataclasses.replace(layout, notes=(*layout.notes, label))
    return layout


def fitted_to(path: PathLike, layout: Layout) -> Layout:
    """Forget the remembered options that a file shows not to be meant for it."""
    if "sheet" in layout.remembered and _family(path) != layout.record.format:
        layout = dataclasses.replace(layout, sheet=None)
    # Any bytes pass for cp1252 and its kin, so a file in UTF-8 would be garbled with no error.
    if "encoding" in layout.remembered and _is_utf_8(Path(path)):
        layout = dataclasses.replace(layout, encoding="utf-8")
    return layout


def check_mark(style: tuple[str, ...], layout: Layout) -> None:
    """Refuse a decimal mark that a model remembers, if this file's numbers are in another style.

    Otherwise the file's own decimal mark could be read as a separator of thousands.
    """
    other = "." if layout.decimal == "," else ","
    known = cast(list[str], layout.record.options.get(STYLE, []))
    if "decimal" in layout.remembered and other in style and not set(style) <= set(known):
        raise ValueError(
            f"its numbers have {other!r} in them, and it is not written as the model's table was. "
            "Name its decimal mark (--decimal), or let each file show its own (--decimal '')"
        )


def explanation(layout: Layout, kind: FileKind | None = None) -> str:
    """Return the flags that a table was read with, although the user did not type them."""
    flags = []
    for name in (x for x in INHERITED if x in layout.remembered):
        if kind is not None and not kind.takes(name):
            continue
        value = getattr(layout, name)
        if isinstance(value, bool) and name != "long":
            flags.append(flag_of(name) if value else flag_of(f"no_{name}"))
        elif isinstance(value, list):
            flags.append(f"{flag_of(name)} {shlex.quote(','.join(value))}")
        else:
            flags.append(f"{flag_of(name)} {shlex.quote(value or 'no')}")
    return " ".join(flags)


def _prevalence_left_to_apply(layout: Layout, record: ReadingRecord) -> float | None:
    """Return the ``min_prevalence`` to apply to a table that is read for a model.

    The model's bins are fixed, so its own filter can be repeated, but not changed.
    """
    earlier = record.options.get("min_prevalence")
    if layout.min_prevalence is None or (earlier is None and not record.filtered):
        return layout.min_prevalence
    if earlier not in (None, layout.min_prevalence):
        raise ValueError(
            f"--min-prevalence cannot be {layout.min_prevalence:g}, because the model's bins were "
            f"chosen with {earlier:g}. Leave it out, or fit again"
        )
    return None


def _is_utf_8(path: Path) -> bool:
    files = [path / name for name in files_in(path)[0]] if path.is_dir() else [path]
    try:
        for name in filter(Path.is_file, files):
            with open_text(name, "utf-8") as file:
                if any("\0" in line for line in file):  # UTF-16 with no byte-order mark
                    return False
    except ValueError:
        return False
    return True


def _family(path: PathLike) -> str:
    """Name a file's family of formats. Within one, the option ``sheet`` means the same."""
    if format_of(path) in EXCEL:
        return "Excel"
    return "10x" if format_of(path) in (".mtx", ".h5") or Path(path).is_dir() else format_of(path)


def _as_json(value: object) -> OptionValue:
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Collection):
        return list(map(str, value))
    return float(value)  # type: ignore[arg-type]


def _united(*runs: Sequence[str]) -> tuple[str, ...]:
    """Join some lists of names, and keep each name once."""
    return tuple(dict.fromkeys(str(name) for run in runs for name in run))
