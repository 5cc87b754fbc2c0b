"""How our Numba code is compiled. Callers allocate, so reference counting is off throughout."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Numba refuses an option that it does not know, so the private ``_nrt`` cannot lapse in silence.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^\s*(?:from|import) (bayesda[\w.]*)(?: import (\([^)]*\)|.*))?", re.M)


def step(function: Callable[..., Any]) -> Any:
    """Compile a step of a kernel, to be inlined into its callers."""
    return _jit(function, forceinline=True, no_cpython_wrapper=True)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a large step that several kernels share, and that is not worth inlining."""
    # Left unset, the flag is inherited from a step that calls it. Its set-up is then hoisted out
    # of the caller's loops, and small problems pay for the solver of large ones.
    return _jit(function, forceinline=False, no_cpython_wrapper=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point: cached on disk, and free of the GIL so that threads scale."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _refuse
    # Numba checks only the kernel's own file for changes, and not the steps, vector types and
    # records that it is built from. So the cache is named after all of those.
    function.__qualname__ += f"_{source_digest(function.__module__)}"
    compiled = _jit(function, nogil=True)
    later = "will not wait for this"
    try:
        _cache(compiled)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        later = "will wait too, unless NUMBA_CACHE_DIR names a folder that can be written"

    @functools.wraps(function)
    def run(*arguments: object) -> object:
        if compiled.overloads:
            return compiled(*arguments)
        with event.install_listener("numba:compile", _Notice(later)):
            return compiled(*arguments)

    return run


@functools.cache
def source_digest(module: str) -> str:
    """Hash a module's source, with that of all our modules that it imports, at any remove."""
    sources: dict[Path, str] = {}
    waiting = [module]
    while waiting:
        path = _ROOT.joinpath(*waiting.pop().split(".")).with_suffix(".py")
        if path not in sources and path.is_file():
            sources[path] = path.read_text(encoding="utf-8")
            for origin, names in _IMPORT.findall(sources[path]):
                waiting += [origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256("".join(sorted(sources.values())).encode()).hexdigest()[:8]


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(**{**_OPTIONS, **options})(function)


def _refuse(*_: object) -> None:
    raise ValueError(
        "NUMBA_DISABLE_JIT is set, but bayesda's kernels are written with LLVM's vector "
        "instructions, and cannot run as Python. Unset it"
    )


def _cache(compiled: Any) -> None:
    """Turn on Numba's cache. If its private parts are where we know them, also load quickly.

    Before a load Numba imports all that it needs to compile, which takes about as long as
    importing pandas. A kernel with no reference counting links to nothing that this sets up, and
    after a miss the compiler sets it up for itself.
    """
    compiled.enable_caching()
    try:
        cache = compiled._cache
        load, save = cache.load_overload, cache.save_overload
    except AttributeError:
        return
    cache.load_overload = lambda signature, context: load(signature, _Unrefreshed(context))

    def save_if_possible(*arguments: object) -> None:
        with contextlib.suppress(OSError):  # a full disk need not stop the work
            save(*arguments)

    cache.save_overload = save_if_possible


class _Unrefreshed:
    """A Numba context whose ``refresh``, which imports the whole compiler, does nothing."""

    def __init__(self, context: object) -> None:
        self._context = context

    def refresh(self) -> None:
        pass

    def __getattr__(self, name: str) -> object:
        return getattr(self._context, name)


class _Notice(event.Listener):
    """A listener that explains the first wait for the compiler. A load from the cache is silent."""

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
