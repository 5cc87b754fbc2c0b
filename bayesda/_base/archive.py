"""The container for saved objects: a zip of ``header.json`` and ``.npy`` arrays, no pickle."""

import functools
import io
import json
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bayesda._base.atomic import PathLike, is_stream, replacing
from bayesda._base.progress import track
from bayesda._base.upgrade import upgrade

#: Raise this, and add a step to ``upgrade``, whenever an older reader would go wrong.
VERSION = 5

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra fields
_ZIP64_FIELD, _PADDING_FIELD = 20, 0xD935


def write_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write a header and some arrays to one file, atomically. ``kind`` says what they define."""
    stamp = {"format": f"bayesda-{kind}", "version": VERSION, "arrays": list(arrays)}
    with replacing(path) as scratch:
        if is_stream(scratch):  # a zip is written with seeks
            whole = io.BytesIO()
            _write(whole, {**stamp, **header}, arrays)
            scratch.write_bytes(whole.getvalue())
        else:
            _write(scratch, {**stamp, **header}, arrays)


def _write(
    file: Path | io.BytesIO, header: Mapping[str, object], arrays: Mapping[str, np.ndarray]
) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))
        for name, array in arrays.items():
            with archive.open(_aligned(archive, f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def is_archive(path: PathLike) -> bool:
    """Return whether a file starts as one of ours does, and not as a workbook or a zipped table."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and b"header.json" in start


def is_index(path: PathLike) -> bool:
    """Return whether a file is a saved index. Our headers begin with the name of their format."""
    if not is_archive(path):
        return False
    with open(path, "rb") as file:
        return b'"bayesda-index"' in file.read(128)


def read_archive(
    path: PathLike, *kinds: str, mapped: bool = False, verify: bool = True
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays in the current format, or say why the file cannot be used.

    ``mapped`` arrays are read on demand, so checking their checksums takes a pass of its own.
    """
    read = functools.partial(_mapped, path) if mapped else _array
    foreign = f"{path} is not a bayesda {kinds[0]} file"
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(foreign)
        try:
            with zipfile.ZipFile(file) as archive:
                header = _header(archive)
                ours = header.get("format") in [f"bayesda-{kind}" for kind in kinds]
                if ours and header["version"] <= VERSION:
                    if mapped and verify:
                        _verify(archive)
                    arrays = {name: read(archive, name) for name in header["arrays"]}
                    if header["version"] < VERSION:
                        upgrade(header, arrays)
                    return header, arrays
        except Exception as error:  # zipfile, json and NumPy report damage in many types
            raise ValueError(f"{path} is truncated or damaged ({error})") from error
    if not ours:
        raise ValueError(foreign)
    raise ValueError(
        f"{path} has format version {header['version']}, from a newer bayesda; this one reads "
        f"up to version {VERSION}. Upgrade bayesda to open it"
    )


def _header(archive: zipfile.ZipFile) -> dict[str, Any]:
    """Return an archive's header, which is empty if the zip is not one of ours."""
    return dict(
        json.loads(archive.read("header.json")) if "header.json" in archive.namelist() else {}
    )


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Read one array into memory."""
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # zipfile checks a member only at its end
            raise ValueError(f"{name} is longer than its shape")
        return array


def _verify(archive: zipfile.ZipFile) -> None:
    """Read every member to its end, which makes ``zipfile`` compare its checksum."""
    with track("Checking bytes", sum(x.file_size for x in archive.infolist())) as advance:
        for info in archive.infolist():
            with archive.open(info) as member:
                while chunk := member.read(2**22):
                    advance(len(chunk))


def _aligned(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Pad a member's header so that its data starts on a 64-byte boundary, and can be mapped."""
    info = zipfile.ZipInfo(name)
    start = archive.start_dir + _LOCAL_HEADER.size + len(name) + _ZIP64_FIELD + 4
    info.extra = struct.pack("<HH", _PADDING_FIELD, -start % 64) + bytes(-start % 64)
    return info


def _mapped(path: PathLike, archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Map one array into memory, straight from its place in the zip."""
    with open(path, "rb") as file:
        file.seek(archive.getinfo(f"{name}.npy").header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        np.lib.format.read_magic(file)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.hasobject:
            raise ValueError(f"{name} does not hold numbers")
        return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C"))
