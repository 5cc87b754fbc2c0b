"""Replace a file whole, or not at all."""

import contextlib
import os
import secrets
import shutil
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


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffixes, and move it onto ``path`` on success."""
    check_target(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a pipe or a device such as /dev/null, which must not be replaced
        return
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
