"""Which precision and which array type an entry point answers in.

NumPy, pandas and lists are computed in double precision and come back as NumPy. JAX arrays
stay JAX arrays in the caller's own precision, so that they compose with ``jit`` and ``grad``.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from bayesda._base.forking import check_not_forked

_Out = TypeVar("_Out")


def as_floats(*arrays: Any) -> list[jax.Array]:
    """Convert to JAX arrays of one floating type: single precision at least, and on a TPU at most.

    A TPU only emulates doubles, with fewer bits and a narrower range than the solvers assume.
    """
    check_not_forked()
    converted = [jnp.asarray(x) for x in arrays]
    dtype = jnp.float32 if jax.default_backend() == "tpu" else jnp.result_type(float, *converted)
    return [x.astype(jnp.promote_types(dtype, jnp.float32)) for x in converted]


def single_on_tpu(function: Callable[..., _Out], *arrays: jax.Array) -> _Out:
    """Call a routine of linear algebra, which a TPU has only in single precision.

    Doubles get here if a program is traced on another machine, and then exported for a TPU.
    """
    if arrays[0].dtype != jnp.float64:
        return function(*arrays)

    def in_single(*arrays: jax.Array) -> _Out:
        found = function(*(x.astype(jnp.float32) for x in arrays))
        return jax.tree.map(lambda x: x.astype(jnp.float64), found)

    return jax.lax.platform_dependent(*arrays, tpu=in_single, default=function)


def devices_for(backend: str) -> "list[jax.Device]":
    """Return the devices for a backend's JAX work.

    The JAX work that goes with the Numba backend stays on the CPU, even where JAX would choose an
    accelerator.
    """
    check_not_forked()
    if backend == "jax":
        return jax.local_devices()
    try:
        return jax.local_devices(backend="cpu")[:1]
    except RuntimeError:
        raise ValueError(
            "this runs on the CPU, which JAX_PLATFORMS hides. Add cpu to it, or pass backend='jax'"
        ) from None


@contextlib.contextmanager
def working(backend: str = "numba") -> Iterator[None]:
    """Run our own JAX code on a backend's devices: in double precision, but in single on a TPU.

    Matrix products keep that precision. By default a TPU rounds their factors to bfloat16, and a
    GPU to TensorFloat-32.
    """
    device = devices_for(backend)[0]
    with (
        jax.default_device(device),
        jax.enable_x64(backend != "jax" or jax.default_backend() != "tpu"),
        jax.default_matmul_precision("highest"),
    ):
        yield


def on_backend(backend: str, function: Callable[..., Any], *args: Any) -> Any:
    """Run a JAX function on concrete arguments, under ``working``, and return NumPy arrays."""
    with working(backend), jax.core.eval_context():
        return jax.tree.map(np.asarray, function(*args))


in_double = functools.partial(on_backend, "numba")
