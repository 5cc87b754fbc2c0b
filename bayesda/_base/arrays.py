"""Tell what kind of array a caller has passed, without being the first to import JAX."""

import os
import sys
from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias, get_args, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bayesda._base.errors import check_choice

Backend: TypeAlias = Literal["auto", "numba", "jax"]
PREFERENCE = "BAYESDA_BACKEND"
_NOT_A_TIME = -(2.0**63)  # NumPy's NaT, as a number


@runtime_checkable
class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


#: One histogram a row: NumPy, JAX, pandas, SciPy sparse, Dask, or lists.
TableLike: TypeAlias = _Shaped | Sequence[object] | ArrayLike


def is_traced(*arrays: object) -> bool:
    """Return whether JAX is tracing any of the arguments, so that its values cannot be read."""
    if "jax" not in sys.modules or {np.ndarray, type(None)}.issuperset(map(type, arrays)):
        return False
    import jax

    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arrays))


def any_jax(*arrays: object) -> bool:
    """Return whether any of the arguments is a JAX array, or holds a traced value."""
    if "jax" not in sys.modules:
        return False
    import jax

    return any(isinstance(x, jax.Array) or is_traced(x) for x in arrays)


def platform_of(array: object) -> str:
    """Return where a concrete array lives: ``"cpu"``, or the name of an accelerator."""
    if not any_jax(array):
        return "cpu"
    import jax

    return str(next(iter(array.devices())).platform) if isinstance(array, jax.Array) else "cpu"


def on_device(array: object) -> bool:
    """Return whether an array must stay where it is, being traced or on an accelerator."""
    return is_traced(array) or platform_of(array) != "cpu"


def preferred(backend: str) -> str:
    """Check the name of a backend, and let ``BAYESDA_BACKEND`` stand in for ``"auto"``."""
    check_choice("backend", backend, get_args(Backend))
    if backend == "auto":
        backend = os.environ.get(PREFERENCE) or "auto"
        check_choice(PREFERENCE, backend, get_args(Backend))
    return backend


def choose_backend(backend: str, platform: str) -> Literal["numba", "jax"]:
    """Settle a backend. ``"auto"`` is Numba for data on the CPU, and JAX for any other."""
    backend = preferred(backend)
    return "numba" if backend == "numba" or (backend, platform) == ("auto", "cpu") else "jax"


def has_mask(array: object) -> bool:
    """Return whether an array, or any of a list of rows, has masked entries."""
    rows = array if isinstance(array, list | tuple) else [array]
    return any(np.ma.isMaskedArray(row) and np.ma.is_masked(row) for row in rows)


def as_doubles(array: object, masked: float = float("nan")) -> np.ndarray:
    """Copy an array into NumPy, in double precision.

    A masked entry becomes ``masked``, and not its hidden value. A missing date becomes NaN, and not
    the huge number that stands for it.
    """
    if has_mask(array):
        return np.array(np.ma.array(array, dtype=np.float64).filled(masked), order="C")
    values = np.array(array, dtype=np.float64, order="C")
    if values.size and values.min() <= _NOT_A_TIME:
        import pandas as pd

        values[pd.isna(np.asarray(array))] = np.nan
    return values


def read_only(array: np.ndarray) -> np.ndarray:
    """Forbid changes to an array, and return it."""
    array.flags.writeable = False
    return array


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """Return at most ``most`` positions below ``count``, spread from the first to the last."""
    return np.linspace(0, count - 1, min(most, count)).astype(int)
