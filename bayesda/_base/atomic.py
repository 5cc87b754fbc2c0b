"""Replace a file whole, or not at all, and leave nothing behind that others could read."""

import contextlib
import glob
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

_TOKEN_BYTES = 4


def check_target(path: PathLike) -> None:
    """Refuse a path that cannot be written, before the work that would fill it."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")


def is_stream(path: PathLike) -> bool:
    """Return whether a path is a pipe or a device, such as /dev/null, which must stay in place."""
    return Path(path).exists() and not Path(path).is_file()


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden scratch file beside ``path``, and move it onto ``path`` on success."""
    check_target(path)
    if is_stream(path):
        yield Path(path)
        return
    target = Path(path).resolve()
    _clear_stale_scratch(target)
    scratch = target.with_name(f".{secrets.token_hex(_TOKEN_BYTES)}.{target.name}")
    try:
        with blaming(path):
            create_like(scratch, target)
            with _locked(scratch):
                yield scratch
                move_onto(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)


def create_like(scratch: Path, target: Path) -> None:
    """Make sure that a scratch file exists, and that it is no more open than its target."""
    if not target.exists():
        scratch.touch()
        return
    owner_only = stat.S_IRUSR | stat.S_IWUSR
    scratch.touch(owner_only)
    wanted = target.stat()
    if sys.platform != "win32":
        with contextlib.suppress(PermissionError):  # The user may not belong to that group.
            os.chown(scratch, -1, wanted.st_gid)
    scratch.chmod(stat.S_IMODE(wanted.st_mode) | owner_only)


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
def _locked(scratch: Path) -> Iterator[bool]:
    """Mark a scratch file as in use, and yield whether that could be done.

    The system drops the mark when a process dies. Windows needs none, because it refuses to delete
    a file that is open.
    """
    if sys.platform == "win32":
        yield True
        return
    import fcntl

    with scratch.open("rb+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # Another run has it, or this file system has no locks.
            is_ours = False
        else:
            is_ours = True
        yield is_ours


def _clear_stale_scratch(target: Path) -> None:
    """Delete the scratch files that were left by runs that were killed while writing a target."""
    token = "[0-9a-f]" * (2 * _TOKEN_BYTES)
    for scratch in target.parent.glob(f".{token}.{glob.escape(target.name)}"):
        # It may be another user's, or be gone already.
        with contextlib.suppress(OSError), _locked(scratch) as is_abandoned:
            if is_abandoned:
                scratch.unlink()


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

    target = Path(path).resolve()
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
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
