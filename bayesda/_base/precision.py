"""Which precision and which array type an entry point answers in.

NumPy, pandas and lists are computed in double precision and come back as NumPy. JAX arrays
stay JAX arrays in the caller's own precision, so that they compose with ``jit`` and ``grad``.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesda._base.forking import check_not_forked


def as_floats(*arrays: Any) -> list[jax.Array]:
    """Convert to JAX arrays of one floating type, single precision at least."""
    check_not_forked()
    converted = [jnp.asarray(x) for x in arrays]
    dtype = jnp.result_type(float, *converted)
    return [x.astype(jnp.promote_types(dtype, jnp.float32)) for x in converted]


def in_double(function: Callable[..., Any], *args: Any) -> Any:
    """Run a JAX function on concrete arguments in double precision, and return NumPy."""
    check_not_forked()
    with jax.enable_x64(True), jax.core.eval_context():
        return jax.tree.map(np.asarray, function(*args))
