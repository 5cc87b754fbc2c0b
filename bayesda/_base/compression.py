"""Open a file that may be compressed, or one that is inside a QIIME 2 artifact."""

import bz2
import contextlib
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from bayesda._base.atomic import PathLike

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}  # type: ignore[dict-item]


def opener(path: PathLike) -> Callable[..., IO[Any]]:
    """Return the function like ``open`` that suits a file's suffix."""
    return _OPENERS.get(Path(path).suffix.lower(), open)


@contextlib.contextmanager
def undamaged() -> Iterator[None]:
    """Turn the errors of the decompressors into one that names the cause."""
    try:
        yield
    except (EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, OSError) as error:
        if getattr(error, "errno", None) is not None:  # gzip and bz2 raise an OSError with none.
            raise
        raise ValueError(f"it is truncated or damaged ({error})") from None


def artifact_member(path: PathLike, name: str, kind: str) -> bytes:
    """Read the data of a QIIME 2 artifact, which must be of the kind that has a file of this name.

    An artifact is a zip whose one folder holds ``metadata.yaml`` and ``data``.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            root = archive.namelist()[0].partition("/")[0]
            if f"{root}/data/{name}" in archive.namelist():
                return archive.read(f"{root}/data/{name}")
            kinds = re.findall(r"(?m)^type: *(.*)", archive.read(f"{root}/metadata.yaml").decode())
    except (zipfile.BadZipFile, zlib.error, LookupError) as error:
        raise ValueError(f"it is not a whole QIIME 2 artifact ({error})") from None
    raise ValueError(f"it is a QIIME 2 artifact of the type {''.join(kinds)}, and not a {kind}")
