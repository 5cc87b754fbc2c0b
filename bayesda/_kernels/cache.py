"""Keep machine code on disk, one file for each kernel or routine.

Numba's own cache does not serve an image or a cluster. It will not read from a folder that it
cannot write to, and it goes by the time stamp of one source file, which copying may change. Here a
file is named after all that its code depends on, and is read from wherever it is found.

To load a file is to run it. So it is passed over unless its checksum holds, and nobody but this
user or the administrator could have written it.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import llvmlite
import numba
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

from bayesda._base import IMPORTED_AT
from bayesda._base.atomic import replacing
from bayesda._kernels.pipeline import Compiled

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^\s*(?:from|import) (bayesda[\w.]*)(?: import (\([^)]*\)|.*))?", re.M)


#: The kernels that this process compiled, and could not keep.
unsaved: list[str] = []


def file_name(function: Callable[..., object], arguments: Sequence[numba.types.Type]) -> str | None:
    """Name a function's machine code after its source, its types, the compiler and the CPU.

    There is no name if the source on disk may not be the one that this process runs.
    """
    source = source_digest(function.__module__)
    if source is None:
        return None
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    processor = cpu_target.target_context.codegen().magic_tuple()
    key = repr((source, arguments, versions, processor))
    module = function.__module__.rpartition(".")[2]
    return f"{module}.{function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.kernel"


@functools.cache
def source_digest(module: str) -> str | None:
    """Hash a module's source, with that of all our modules that it imports, at any remove.

    Return ``None`` if any of them has changed since the package was imported.
    """
    sources: dict[Path, str] = {}
    waiting = [module]
    while waiting:
        path = _ROOT.joinpath(*waiting.pop().split(".")).with_suffix(".py")
        if path not in sources and path.is_file():
            sources[path] = path.read_text(encoding="utf-8")
            status = path.stat()
            if any(IMPORTED_AT <= x <= time.time() for x in (status.st_mtime, status.st_ctime)):
                return None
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
    """Return the first of the folders that we can write to and that others cannot, if any."""
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if _is_trusted(folder.stat()):
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    return None


def load(name: str) -> Compiled | None:
    """Load some machine code into this process, if any folder has a sound copy."""
    for folder in folders():
        with contextlib.suppress(OSError), (folder / name).open("rb") as file:
            if not (_is_trusted(folder.stat()) and _is_trusted(os.fstat(file.fileno()))):
                continue
            checksum, code = file.read(hashlib.sha256().digest_size), file.read()
            if checksum == _checksum(name, code):
                return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(code))
    return None


def save(name: str, compiled: Compiled) -> None:
    """Keep some machine code, if that is possible. A full disk need not stop the work."""
    folder, code = writable_folder(), pickle.dumps(compiled._reduce())
    if folder:
        with contextlib.suppress(OSError):
            (folder / name).unlink(missing_ok=True)  # Its mode would be passed on.
            with replacing(folder / name) as scratch:
                scratch.chmod(0o644)
                scratch.write_bytes(_checksum(name, code) + code)
            return
    unsaved.append(name)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _is_trusted(status: os.stat_result) -> bool:
    """Return whether only this user, the administrator or the package's owner can write a file."""
    if sys.platform == "win32":  # It has no such bits, and keeps each user's folders private.
        return True
    owners = os.geteuid(), 0, Path(__file__).stat().st_uid
    return status.st_uid in owners and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
