"""How our Numba code is compiled. Callers allocate, so reference counting is off throughout."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def step(function: Callable[..., Any]) -> Any:
    """Compile a step of a kernel, to be inlined into its callers."""
    options = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a large step that several kernels share, and that is not worth inlining."""
    # Left unset, the flag is inherited from a step that calls it. Its set-up is then hoisted out
    # of the caller's loops, and small problems pay for the solver of large ones.
    options = {**_OPTIONS, "forceinline": False, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point: cached on disk, and free of the GIL so that threads scale."""
    # Numba checks only the kernel's own file for changes. Naming the cache after all the
    # compiled sources keeps an upgrade from running stale steps.
    function.__qualname__ += f"_{_source_digest()}"
    compiled, later = numba.njit(nogil=True, **_OPTIONS)(function), "will not wait for this"
    try:
        compiled._cache = _QuickCache(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        later = "will wait too, unless NUMBA_CACHE_DIR names a folder that can be written"

    @functools.wraps(function)
    def run(*arguments: object) -> object:
        if compiled.overloads:
            return compiled(*arguments)
        with event.install_listener("numba:compile", _Notice(later)):
            return compiled(*arguments)

    return run


class _QuickCache(caching.FunctionCache):
    """Loads a kernel without first importing all that Numba needs to compile one.

    That takes about as long as importing pandas. A kernel with no reference counting links to
    nothing that it sets up, and after a miss the compiler sets it up for itself.
    """

    def load_overload(self, sig: object, target_context: object) -> object:
        return super().load_overload(sig, _Unrefreshed(target_context))

    def save_overload(self, sig: object, data: object) -> None:
        with contextlib.suppress(OSError):  # a full disk need not stop the work
            super().save_overload(sig, data)


class _Unrefreshed:
    def __init__(self, context: object) -> None:
        self._context = context

    def refresh(self) -> None:
        pass

    def __getattr__(self, name: str) -> object:
        return getattr(self._context, name)


class _Notice(event.Listener):
    """Explains the wait, once. Loading a kernel from the cache raises no event."""

    given = False

    def __init__(self, later: str) -> None:
        self._later = later

    def on_start(self, event: event.Event) -> None:
        if not _Notice.given:
            _Notice.given = True
            message = f"bayesda: compiling kernels for first use; later runs {self._later}"
            print(message, file=sys.stderr, flush=True)

    def on_end(self, event: event.Event) -> None:
        pass


@functools.cache
def _source_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = b"".join(text for text in sources if b"_kernels.compiling" in text)
    return hashlib.sha256(compiled).hexdigest()[:8]
