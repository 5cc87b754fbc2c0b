"""Tell what kind of array a caller has passed, without being the first to import JAX."""

import sys
from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from numpy.typing import ArrayLike

from bayesda._base.errors import check_choice

Backend: TypeAlias = Literal["auto", "numba", "jax"]


@runtime_checkable
class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


#: One histogram a row: NumPy, JAX, pandas, SciPy sparse, Dask, or lists.
TableLike: TypeAlias = _Shaped | Sequence[object] | ArrayLike


def is_traced(*arrays: object) -> bool:
    """Whether any argument is being traced, so that its values cannot be read."""
    if "jax" not in sys.modules:
        return False
    import jax

    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arrays))


def any_jax(*arrays: object) -> bool:
    """Whether the caller is working in JAX."""
    if "jax" not in sys.modules:
        return False
    import jax

    return any(isinstance(x, jax.Array) or is_traced(x) for x in arrays)


def platform_of(array: object) -> str:
    """Where a concrete array lives: ``"cpu"``, or the name of an accelerator."""
    if not any_jax(array):
        return "cpu"
    import jax

    return str(next(iter(array.devices())).platform) if isinstance(array, jax.Array) else "cpu"


def choose_backend(backend: str, platform: str) -> Literal["numba", "jax"]:
    """The one rule for ``"auto"``: Numba for data on the CPU, JAX for data on an accelerator."""
    check_choice("backend", backend, ("auto", "numba", "jax"))
    return "numba" if backend == "numba" or (backend, platform) == ("auto", "cpu") else "jax"
