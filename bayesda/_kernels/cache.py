"""Keep machine code on disk, one file for each kernel or routine.

Numba's own cache does not serve an image or a cluster. It will not read from a folder that it
cannot write to, and it goes by the time stamp of one source file, which copying may change. Here a
file is named after all that its code depends on, and is read from wherever it is found.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import llvmlite
import numba
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

from bayesda._base.atomic import replacing
from bayesda._kernels.pipeline import Compiled

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^\s*(?:from|import) (bayesda[\w.]*)(?: import (\([^)]*\)|.*))?", re.M)


def file_name(function: Callable[..., object], arguments: Sequence[numba.types.Type]) -> str:
    """Name a function's machine code after its source, its types, the compiler and the CPU."""
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    processor = cpu_target.target_context.codegen().magic_tuple()
    key = repr((source_digest(function.__module__), arguments, versions, processor))
    module = function.__module__.rpartition(".")[2]
    return f"{module}.{function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.kernel"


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
    return hashlib.sha256("".join(sorted(sources.values())).encode()).hexdigest()


def folders() -> list[Path]:
    """List where machine code may be: in ``NUMBA_CACHE_DIR``, or else the package or the home."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    if chosen:
        return [Path(chosen) / "bayesda"]
    return [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("bayesda", False))]


def writable_folder() -> Path | None:
    """Return the first of the folders that can be written, if any can."""
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return None


def load(name: str) -> Compiled | None:
    """Load some machine code into this process, if any folder has it."""
    for folder in folders():
        with contextlib.suppress(OSError):
            parts = pickle.loads((folder / name).read_bytes())
            return CompileResult._rebuild(cpu_target.target_context, *parts)
    return None


def save(name: str, compiled: Compiled) -> None:
    """Keep some machine code, if that is possible. A full disk need not stop the work."""
    folder = writable_folder()
    if folder:
        with contextlib.suppress(OSError), replacing(folder / name) as scratch:
            scratch.write_bytes(pickle.dumps(compiled._reduce()))
