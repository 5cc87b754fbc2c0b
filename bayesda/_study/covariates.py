"""Turn what a user knows of the samples into columns of a linear model."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import (
    Labels,
    is_categorical,
    label_name,
    may_be_missing,
)
from bayesda._tables.matching import in_row_order

#: A DataFrame, a mapping from each one's name to its values, or the values of one or of several.
Covariates: TypeAlias = pd.DataFrame | Mapping[str, Labels] | Labels

_MOST_CATEGORIES = 1_000  # each is a column of the model
_LIKE_A_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
_DAY_AND_MONTH = r"(\d{1,2})([-/.])(\d{1,2})[-/.](?:\d{4}|\d{2})\b"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_LIKE_A_DATE = (
    rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d|{_DAY_AND_MONTH}"
    rf"|\d{{1,2}}[- ]?{_MONTH}[- ]?\d{{2}}|{_MONTH} \d{{1,2}},? \d{{4}}"
)
# Dates name batches if there are at most eight of them, with five samples or more to a date.
_MOST_BATCHES, _LEAST_BATCH = 8, 5


def covariate_frame(covariates: Covariates, table: Histograms) -> pd.DataFrame:
    """Return a column for each covariate, in the order of the table's rows.

    A missing value is NaN or ``None``.
    """
    found = {}
    for name, given in _named(covariates).items():
        values = pd.Series(in_row_order(given, table.ids, f"the covariate {name!r}"))
        values = values.reset_index(drop=True)
        if len(values) != len(table):
            raise ValueError(
                f"the covariate {name!r} has {len(values)} values for {len(table)} rows"
            )
        if is_categorical(given):
            values = values.astype("category")
            values = values.mask(values == "")
        elif values.dtype.kind == "O":
            values = _from_objects(values, name)
        found[name] = values
    return pd.DataFrame(found, range(len(table)))


def _from_objects(values: pd.Series, name: str) -> pd.Series:
    """Read numbers and dates, among which a word such as "NA" can only mean no value.

    Among categories it is one more, which loses no sample.
    """
    given = values.mask(values.astype(object).map(may_be_missing).astype(bool)).infer_objects()
    if _holds_dates(given):
        return _as_dates(given, name)
    is_empty = values.astype(str).str.strip() == ""
    return values.mask(is_empty) if given.dtype.kind == "O" else given


def read_covariates(covariates: Covariates, table: Histograms) -> dict[str, np.ndarray]:
    """Return each covariate's columns of the model.

    A number or a date has one column. Anything else has one for each of its categories.
    """
    found = {}
    for name, values in covariate_frame(covariates, table).items():
        if values.dtype.kind in "Mm":
            values = (values - values.min()).dt.total_seconds()
        if values.dtype.kind in "iuf":
            columns = values.to_numpy(float, na_value=np.nan)[:, None]
            if np.isinf(columns).any():
                row = int(np.argmax(np.isinf(columns)))
                raise ValueError(f"the covariate {name!r} is infinite in {table.place(row)}")
        else:
            codes, categories = pd.factorize(
                values.astype(object).map(str, na_action="ignore"), sort=True
            )
            if len(categories) > _MOST_CATEGORIES:
                raise ValueError(
                    f"the covariate {name!r} has {len(categories):,} categories, and the limit is "
                    f"{_MOST_CATEGORIES:,}. If it holds numbers or dates, convert it; if it names "
                    "subjects, pass it as strata"
                )
            columns = np.eye(max(len(categories), 2))[codes]
            columns[codes < 0] = np.nan
        found[str(name)] = columns
    return found


def from_text(cells: pd.Series, decimal: str = ".") -> pd.Series:
    """Read a file's column as numbers, if that is what it mostly holds."""
    if is_categorical(cells):
        return cells
    given = cells.mask(cells.map(may_be_missing).astype(bool))
    if _holds_dates(given):
        return cells
    if not given.dropna().astype(str).str.fullmatch(_LIKE_A_NUMBER.pattern).mean() > 0.5:
        return cells
    if decimal == ",":
        given = given.str.replace(".", "", regex=False).str.replace(",", ".")
    numbers = pd.to_numeric(given, errors="coerce")
    unreadable = given[given.notna() & numbers.isna()]
    if len(unreadable):
        sample, cell = next(iter(unreadable.items()))
        raise ValueError(
            f"the covariate {cells.name!r} is mostly numbers, but is {cell!r} for {sample!r}. "
            "Write numbers with a decimal point, and leave an unknown one empty"
        )
    return numbers


def _holds_dates(values: pd.Series) -> bool:
    """Return whether most of a column is dates that are still written as text."""
    if values.dtype.kind != "O":
        return False
    text = values.dropna().astype(str).str.strip()
    return bool(text.str.match(_LIKE_A_DATE, case=False).mean() > 0.5)


def _as_dates(values: pd.Series, name: str) -> pd.Series:
    """Read a column of dates. A few that many samples share are batches, and stay categories."""
    text = values.dropna().astype(str).str.strip()
    if text.nunique() <= min(_MOST_BATCHES, len(text) / _LEAST_BATCH):
        return values
    parts = text.str.extract(f"^{_DAY_AND_MONTH}").dropna()
    day_is_first = bool((parts[0].astype(int) > 12).any() or (parts[1] == ".").any())
    day_is_second = bool((parts[2].astype(int) > 12).any())
    if len(parts) and day_is_first == day_is_second:
        raise ValueError(
            f"the covariate {name!r} has dates such as {text[parts.index[0]]!r}, in which the day "
            "cannot be told from the month. Write them as year-month-day"
        )
    dates = pd.to_datetime(text, format="mixed", dayfirst=day_is_first, errors="coerce", utc=True)
    if dates.isna().any():
        raise ValueError(
            f"the covariate {name!r} is mostly dates, but one is {text[dates.isna()].iloc[0]!r}. "
            "Write dates as year-month-day, and leave an unknown one empty"
        )
    return dates.reindex(values.index)


def _named(covariates: Covariates) -> dict[str, Labels]:
    """Return the covariates by name, in whichever form they were given."""
    if isinstance(covariates, pd.DataFrame | Mapping):
        named = {str(name): values for name, values in covariates.items()}
        if len(named) < len(covariates.keys()):
            raise ValueError("the covariates must have different names")
    elif isinstance(covariates, str):
        raise ValueError(f"covariates must hold the values, as in frame[[{covariates!r}]]")
    elif np.ndim(covariates) == 2:  # type: ignore[arg-type]
        named = {str(k): x.to_numpy() for k, x in pd.DataFrame(covariates).items()}
    else:
        named = {label_name(covariates) or "covariate": covariates}
    return named
