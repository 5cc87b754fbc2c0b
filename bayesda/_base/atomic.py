"""Replace a file whole, or not at all."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_target(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse a path that cannot be written, before the work that would fill it."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.is_file() and any(x and Path(x).exists() and target.samefile(x) for x in inputs):
        raise ValueError(f"will not write {path}: it is also an input")


def is_stream(path: PathLike) -> bool:
    """Whether a path is a pipe, or a device such as /dev/null, which must not be replaced."""
    return Path(path).exists() and not Path(path).is_file()


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffixes, and move it onto ``path`` on success."""
    check_target(path)
    if is_stream(path):
        yield Path(path)
        return
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        with blaming(path):
            yield scratch
            move_onto(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)


def move_onto(finished: Path, target: Path) -> None:
    """Replace a file, once the new one is surely on the disk."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, finished)
    try:
        finished.replace(target)
    except PermissionError as error:
        if sys.platform == "win32":
            error.strerror = (
                "Windows cannot replace a file that is open or mapped. Close it, or load an "
                "index with mmap=False"
            )
        raise


@contextlib.contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Name the user's file in a failure to write, and not a scratch file or none."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextlib.contextmanager
def sole_writer(path: PathLike) -> Iterator[None]:
    """Refuse a second writer, where the work is kept under a fixed name so that it can resume.

    The system releases the lock when a process dies, so a stale lock file does no harm.
    """
    import filelock

    lock = filelock.FileLock(f"{Path(path).resolve()}.lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"another run is writing {path}; wait for it, or write elsewhere"
        ) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows refuses, and there releasing removes it
            Path(lock.lock_file).unlink()
        lock.release()
