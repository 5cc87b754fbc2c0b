"""Call NumPy code from a JAX program on the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from bayesda._base.threads import limited_to, thread_count

_cores = 1


def lend_cores(callers: int = 1) -> None:
    """Share this thread's cores among host calls, which XLA makes on threads of its own."""
    global _cores
    _cores = thread_count() // callers


def check_reachable(backend: str) -> None:
    """Refuse to call Numba from a program that will run on an accelerator."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    platform = getattr(device, "platform", device) or jax.default_backend()
    if backend == "numba" and platform != "cpu":
        raise ValueError(
            f"backend='numba' runs on the CPU, but this call is being traced for a {platform}. Use "
            "backend='auto' or 'jax', or make the call outside jit, vmap and grad"
        )


def host_call(
    function: Callable[..., Sequence[Any]], shapes: Sequence[tuple[int, ...]], *arrays: jax.Array
) -> list[jax.Array]:
    """Call a pure function whose results have the given shapes, and the first argument's type.

    It reads XLA's buffers directly. ``jax.pure_callback`` takes thirty times as long, and
    rounds doubles when it runs on a thread where double precision is off. Under ``vmap`` the
    function gets extra leading axes, of length 1 on arguments that are not mapped.
    """
    try:  # experimental, so nothing but this function may depend on it
        from jax.experimental.buffer_callback import buffer_callback
    except ImportError as error:
        raise ImportError(
            "this release of JAX has no buffer_callback, through which traced code reaches the "
            "Numba kernels. Pass backend='jax'"
        ) from error

    def call(_: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        with limited_to(_cores):
            results = function(*map(np.asarray, inputs))
        for output, result in zip(outputs, results, strict=True):
            np.asarray(output)[...] = result

    types = [jax.ShapeDtypeStruct(shape, arrays[0].dtype) for shape in shapes]
    return list(buffer_callback(call, types, vmap_method="expand_dims")(*arrays))
