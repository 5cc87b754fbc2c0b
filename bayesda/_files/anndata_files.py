"""Read AnnData, whose ``X`` often holds logs or standard scores, and not amounts."""

import warnings
from pathlib import Path

import numpy as np

from bayesda._base.errors import listing, require
from bayesda._files import annotations
from bayesda._files.doubts import Doubt, answer
from bayesda._files.layout import Layout
from bayesda._files.sheet import Sheet
from bayesda._tables.histograms import Histograms, Matrix

# This many rows are inspected to tell whether the values are amounts.
_ROWS = 100
_LARGEST_LOG = 30


def read_anndata(path: Path, layout: Layout) -> Sheet:
    """Read ``X``, or the layer or the ``raw`` matrix that the option ``sheet`` names."""
    anndata = require("anndata", "anndata")
    path.stat()  # so that a missing file is called that
    try:
        with warnings.catch_warnings():
            # Repeated names are reported later, with advice.
            warnings.filterwarnings("ignore", ".* names are not unique")
            data = anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a readable AnnData file ({error})") from None
    held = {"X": (data.X, data.var)} | {k: (x, data.var) for k, x in data.layers.items() if k}
    if data.raw is not None:
        held[".raw" if "raw" in held else "raw"] = data.raw.X, data.raw.var
    held = {k: x for k, x in held.items() if x[0] is not None}
    name = layout.sheet or "X"
    name = name if name in held else name.removeprefix(".").removesuffix(".X")
    if name not in held:
        raise ValueError(f"name one of its matrices, {listing(held)} (sheet=, --sheet)")
    (values, var), obs = held[name], data.obs
    counts = [k for k, (x, _) in held.items() if _is_counts(x)]
    state = _state(_head(values), noted="log1p" in data.uns, beside_counts=bool(counts))
    if layout.swaps(list(obs.index), list(var.index)):
        values, obs, var = values.T, var, obs
    sheet = Sheet(values, list(var.index), obs, annotations.lineages(var))
    if not state or (layout.sheet and "logs" in state):
        return sheet
    answers = [answer(f"To read the counts in {x!r}", "sheet", x) for x in counts]
    answers = answers or ["It holds no counts, so for amounts save the file again with them"]
    if "logs" in state:
        answers.append(answer("To read it as it is", "sheet", name))
    return sheet.doubting(Doubt(f"Its {name} {state}, and not amounts", tuple(answers)))


def _head(values: Matrix) -> np.ndarray:
    return Histograms(values[:_ROWS]).dense()


def _is_counts(values: Matrix) -> bool:
    head = _head(values)
    return bool(head.any() and (head >= 0).all() and (head == np.rint(head)).all())


def _is_whole(values: np.ndarray) -> bool:
    return np.allclose(values, np.rint(values), rtol=1e-5, atol=0)


def _state(head: np.ndarray, *, noted: bool, beside_counts: bool) -> str:
    """Say how some rows were transformed, or return "" if they were not.

    ``noted`` says that scanpy recorded taking logs. ``beside_counts`` says that the file also has a
    matrix of counts.
    """

    def is_level(rows: np.ndarray) -> bool:
        totals = rows.sum(axis=1)[rows.any(axis=1)]
        return len(totals) > 1 and np.allclose(totals, totals[0], rtol=1e-3)

    if (head < 0).any():
        return "holds scaled or centred values"
    if (
        not np.isfinite(head).all()
        or _is_whole(head)
        or head.max() > _LARGEST_LOG
        or is_level(head)
    ):
        return ""
    if noted or is_level(np.expm1(head)) or _is_whole(np.expm1(head)):
        return "holds logs"
    return "seems to hold logs or scaled values" if beside_counts else ""
