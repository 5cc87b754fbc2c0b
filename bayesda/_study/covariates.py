"""From what a user knows of the samples to columns of a linear model."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, is_missing, label_name
from bayesda._tables.matching import in_row_order

#: A DataFrame, a mapping from each one's name to its values, or the values of one or of several.
Covariates: TypeAlias = pd.DataFrame | Mapping[str, Labels] | Labels

_MOST_CATEGORIES = 1_000  # each is a column of the model
_LIKE_A_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


def covariate_frame(covariates: Covariates, table: Histograms) -> pd.DataFrame:
    """A column for each, in the order of the table's rows. A missing value is NaN or ``None``."""
    found = {}
    for name, given in _named(covariates).items():
        values = pd.Series(in_row_order(given, table.ids, f"the covariate {name!r}"))
        if len(values) != len(table):
            raise ValueError(
                f"the covariate {name!r} has {len(values)} values for {len(table)} rows"
            )
        if values.dtype.kind == "O":
            values = values.mask(values.astype(object).map(is_missing).astype(bool)).infer_objects()
        found[name] = values.reset_index(drop=True)
    return pd.DataFrame(found, range(len(table)))


def read_covariates(covariates: Covariates, table: Histograms) -> dict[str, np.ndarray]:
    """Each one's columns: itself if it is a number or a date, or else one for each category."""
    found = {}
    for name, values in covariate_frame(covariates, table).items():
        if values.dtype.kind in "Mm":
            values = (values - values.min()).dt.total_seconds()
        if values.dtype.kind in "iuf":
            columns = values.to_numpy(float, na_value=np.nan)[:, None]
            for row in np.flatnonzero(np.isinf(columns))[:1]:
                raise ValueError(f"the covariate {name!r} is infinite in {table.place(row)}")
        else:
            codes, categories = pd.factorize(values)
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


def from_text(cells: pd.Series) -> pd.Series:
    """A file's column as numbers, if that is what it mostly holds, and otherwise as it is."""
    given = cells.mask(cells.map(is_missing).astype(bool))
    if not given.dropna().astype(str).str.fullmatch(_LIKE_A_NUMBER.pattern).mean() > 0.5:
        return given
    numbers = pd.to_numeric(given, errors="coerce")
    for sample, cell in given[given.notna() & numbers.isna()].items():
        raise ValueError(
            f"the covariate {cells.name!r} is mostly numbers, but is {cell!r} for {sample!r}. "
            "Write numbers with a decimal point, and leave an unknown one empty"
        )
    return numbers


def _named(covariates: Covariates) -> dict[str, Labels]:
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
