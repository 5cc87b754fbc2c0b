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
    """Yield a scratch file, and move it onto ``path`` on success.

    It has the target's own name, which a compressor records, in a hidden folder beside the target.
    """
    check_target(path)
    if is_stream(path):
        yield Path(path)
        return
    target = Path(path).resolve()
    _clear_stale_scratch(target)
    folder = target.with_name(f".{secrets.token_hex(_TOKEN_BYTES)}.{target.name}")
    try:
        with blaming(path), contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError, NotImplementedError):  # Some disks have no locks.
                stack.enter_context(_locked(folder))
            folder.mkdir(mode=stat.S_IRWXU)
            create_like(folder / target.name, target)
            yield folder / target.name
            move_onto(folder / target.name, target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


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
def _locked(path: Path) -> Iterator[None]:
    """Hold a path's lock, or raise ``TimeoutError`` at once if another run has it.

    The lock is on a file of its own, since on SMB it would also stop our own writes. The system
    releases it when a process dies, so a stale lock file does no harm.
    """
    import filelock

    lock = filelock.FileLock(path.with_name(f".{path.name.lstrip('.')}.lock"))
    with lock.acquire(timeout=0):
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows refuses, and there releasing removes it.
                Path(lock.lock_file).unlink()


def _clear_stale_scratch(target: Path) -> None:
    """Delete the scratch folders that were left by runs that were killed while writing a target."""
    token = "[0-9a-f]" * (2 * _TOKEN_BYTES)
    for folder in target.parent.glob(f".{token}.{glob.escape(target.name)}"):
        # It may be in use, be another user's, or be gone already.
        with contextlib.suppress(OSError, NotImplementedError), _locked(folder):
            shutil.rmtree(folder)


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
    """Refuse a second writer, where the work is kept under a fixed name so that it can resume."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_locked(Path(path).resolve()))
        except TimeoutError:
            raise ValueError(
                f"another run is writing {path}; wait for it, or write elsewhere"
            ) from None
        yield
