"""Which precision and which array type an entry point answers in.

NumPy, pandas and lists are computed in double precision and come back as NumPy. JAX arrays
stay JAX arrays in the caller's own precision, so that they compose with ``jit`` and ``grad``.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesda._base.errors import check_choice


def is_traced(*arrays: Any) -> bool:
    """Whether any argument is being traced, so that its values cannot be read."""
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arrays))


def any_jax(*arrays: Any) -> bool:
    """Whether the caller is working in JAX."""
    return any(isinstance(x, jax.Array) or is_traced(x) for x in arrays)


def as_floats(*arrays: Any) -> list[jax.Array]:
    """Convert to JAX arrays of one floating type, single precision at least."""
    converted = [jnp.asarray(x) for x in arrays]
    dtype = jnp.result_type(float, *converted)
    return [x.astype(jnp.promote_types(dtype, jnp.float32)) for x in converted]


def in_double(function: Callable[..., Any], *args: Any) -> Any:
    """Run a JAX function on concrete arguments in double precision, and return NumPy."""
    with jax.enable_x64(True), jax.core.eval_context():
        return jax.tree.map(np.asarray, function(*args))


def choose_backend(backend: str) -> str:
    """Resolve ``"auto"``: the Numba kernels on one CPU device, and pure JAX on anything else."""
    check_choice("backend", backend, ("auto", "numba", "jax"))
    if backend != "auto":
        return backend
    return "numba" if jax.default_backend() == "cpu" and jax.local_device_count() == 1 else "jax"
