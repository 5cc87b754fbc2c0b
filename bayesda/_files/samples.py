"""From a sheet's cells to samples by bins."""

import re

import pandas as pd

from bayesda._files import columns, numbers
from bayesda._files.layout import Layout
from bayesda._files.matrices import Matrix


def from_cells(cells: pd.DataFrame, layout: Layout) -> Matrix:
    """Find the ids, turn the sheet if its bins are in rows, and convert the bins."""
    _check_header(list(cells.columns), layout)
    decimal_points = cells.attrs.get("decimal_points", True)
    turned = _bins_in_rows(cells, layout)
    cells = indexed(cells, layout, "bin" if turned else "sample")
    if turned:
        notes = [name for name in cells if columns.is_note(cells[name])]  # such as taxonomy
        cells = cells.drop(columns=notes).T.assign(**dict.fromkeys(notes, "about the bins"))
    unwanted = set(left_out(list(cells.columns), layout))
    picked = bool(layout.columns)  # a column that the user picked is never quietly left out
    bins = [x for x in cells if x not in unwanted and (picked or not columns.is_note(cells[x]))]
    if not bins:
        raise ValueError("it has no columns of numbers. Is the separator right (sep=, --sep)?")
    values = columns.to_numbers(cells[bins], layout.decimal, decimal_points=decimal_points)
    return Matrix(values.to_numpy(), bins, cells.drop(columns=bins))


def indexed(cells: pd.DataFrame, layout: Layout, rows: str) -> pd.DataFrame:
    """Move the rows' names, or else their numbers, into the index."""
    names = list(cells.columns)
    spoken_for = [layout.label or "label", layout.weights or "label", layout.groups or "label"]
    at = columns.locate(names, layout.id) if layout.id else columns.find_id(cells, spoken_for)
    if at is None and rows == "bin" and columns.is_note(cells.iloc[:, 0]):
        at = 0  # so that repeated names are reported
    ids = list(map(str, range(len(cells))) if at is None else columns.as_text(cells.iloc[:, at]))
    columns.check_unique(ids, rows)
    cells = cells.iloc[:, [k for k in range(len(names)) if k != at]]
    columns.check_unique(list(cells.columns), "column")
    return cells.set_axis(pd.Index(ids))


def left_out(names: list[str], layout: Layout) -> list[str]:
    """The columns that the options exclude from the bins."""
    roles = {
        name.lower() for name in (layout.label or "label", layout.weights, layout.groups) if name
    }
    dropped = {*columns.select(names, layout.drop), *layout.model_left_out}
    wanted = set(columns.select(names, layout.columns) or names)
    return [x for x in names if x not in wanted or x in dropped or x.lower() in roles]


def _bins_in_rows(cells: pd.DataFrame, layout: Layout) -> bool:
    if layout.transpose is not None:
        return layout.transpose
    if known := set(layout.model_bins):
        down = known.intersection(columns.as_text(cells.iloc[:, 0]))
        return len(down) > len(known.intersection(cells.columns))
    return bool(re.fullmatch(r"#\s*(otu|asv|feature)[ _]?id", cells.columns[0], re.I))


def _check_header(names: list[str], layout: Layout) -> None:
    counted = names in ([str(k + offset) for k in range(len(names))] for offset in (0, 1))
    numeric = len(names) > 1 and all(map(numbers.is_number, names[1:]))
    if (
        layout.header is layout.id is None
        and numeric
        and not (counted or columns.names_ids(names[0]))
    ):
        raise ValueError(
            "its first row holds numbers. Say whether that row is a header "
            "(header=, --header or --no-header)"
        )
