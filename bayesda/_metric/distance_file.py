"""Write a distance matrix to a ``.npy`` file a strip at a time, and resume if interrupted."""

import hashlib
import json
import operator
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from bayesda._base.atomic import (
    PathLike,
    blaming,
    check_target,
    create_like,
    is_stream,
    move_onto,
    replacing,
    sole_writer,
)
from bayesda._base.progress import Advance, track
from bayesda._base.threads import spans
from bayesda._tables.histograms import Histograms
from bayesda._tables.table import Table, map_pairs, map_parts

_STRIP_CELLS = 2**22
_HEADER = 128  # bytes, in version 1.0 of the format


def strips(rows: int, columns: int) -> list[slice]:
    """Cut the rows of a matrix into runs whose distances take some tens of megabytes."""
    return spans(rows, _STRIP_CELLS // columns)


def write_matrix(
    path: PathLike,
    solve: Callable[[Histograms, Histograms | None], np.ndarray],
    a: Table,
    b: Table | None,
    model: bytes,
    progress: bool,
) -> None:
    """Work in ``PATH.partial``, note each finished strip in ``PATH.progress``, then rename."""
    check_target(path)
    if is_stream(path):
        raise ValueError(f"cannot write {path}: a .npy matrix needs a file, not a pipe or a device")
    target = Path(path).resolve()
    partial, record = Path(f"{target}.partial"), Path(f"{target}.progress")
    with sole_writer(path), blaming(path), track("Rows", len(a), show=progress) as advance:
        _fill(target, partial, record, solve, a, b, model, advance)
        move_onto(partial, target)
        record.unlink(missing_ok=True)


def _fill(
    target: Path,
    partial: Path,
    record: Path,
    solve: Callable[[Histograms, Histograms | None], np.ndarray],
    a: Table,
    b: Table | None,
    model: bytes,
    advance: Advance,
) -> None:
    """Work out the strips that an earlier run has not, and append each to the partial file."""
    shape = len(a), len(b or a)
    written = partial.stat().st_size if partial.exists() else 0
    check_disk(partial, shape, 8, written)
    job = {"model": hashlib.sha256(model).hexdigest(), "table": [_digest(x) for x in (a, b) if x]}
    done = _rows_done(record, job) if written and record.exists() else 0
    done = min(done, max(written - _HEADER, 0) // (8 * shape[1]))
    create_like(partial, target)
    if not done:
        record.unlink(missing_ok=True)
        with partial.open("wb") as new:
            np.lib.format.write_array_header_1_0(
                new, {"descr": "<f8", "fortran_order": False, "shape": shape}
            )

    with partial.open("r+b") as file:
        advance(done)
        for strip in strips(len(a) - done, shape[1]):
            rows = slice(strip.start + done, strip.stop + done)
            pieces = [map_pairs(a.part(rows), solve, b)] if b else _within(file, solve, a, rows)
            block = np.hstack([np.asarray(piece) for piece in pieces])
            file.seek(_HEADER + 8 * shape[1] * rows.start)
            file.write(np.ascontiguousarray(block, "<f8").data)  # tofile can fail in silence
            file.flush()
            os.fsync(file.fileno())
            with replacing(record) as scratch:
                scratch.write_text(json.dumps({**job, "rows": rows.stop}))
            advance(rows.stop - rows.start)


def check_disk(path: PathLike, shape: tuple[int, int], cell: int, written: int = 0) -> None:
    """Refuse a matrix of ``cell`` bytes an entry that the disk cannot hold."""
    size = cell * shape[0] * shape[1]
    free = shutil.disk_usage(Path(path).parent).free
    if size - written > free:
        raise ValueError(
            f"a {shape[0]:,} × {shape[1]:,} matrix needs {size / 2**30:,.1f} GiB of disk, and "
            f"{free / 2**30:,.1f} GiB is free. Keep only each row's nearest neighbours instead "
            "(Fit.nearest, bayesda search)"
        )


def _within(
    file: IO[bytes], solve: Callable[..., np.ndarray], table: Table, rows: slice
) -> Iterator[ArrayLike]:
    """Yield the pieces of one strip of a symmetric matrix, from left to right.

    The piece left of the diagonal is read back from the rows above. The rest is solved.
    """
    above = np.empty((rows.start, rows.stop - rows.start), "<f8")
    for k, line in enumerate(above):
        file.seek(_HEADER + 8 * (len(table) * k + rows.start))
        line[:] = np.frombuffer(file.read(line.nbytes), "<f8")
    yield above.T
    yield map_pairs(table.part(rows), solve, None)
    if rows.stop < len(table):
        yield map_pairs(table.part(rows), solve, table.part(slice(rows.stop, None)))


def _digest(table: Table) -> str:
    """Hash a table row by row, so that the result does not depend on how it is partitioned."""
    return hashlib.sha256(map_parts(table, _row_digests).reduce(operator.add)).hexdigest()


def _row_digests(part: Histograms, _weights: object) -> bytes:
    rows = (row for block in part.blocks() for row in part.dense(block))
    return b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows)


def _rows_done(record: Path, job: Mapping[str, object]) -> int:
    """Return how many rows an interrupted run finished, if it was working on the same job."""
    earlier = json.loads(record.read_text())
    changed = [name for name in job if earlier[name] != job[name]]
    if changed:
        raise ValueError(
            f"cannot resume: the {' and the '.join(changed)} changed since the interrupted run. "
            f"Restore it, or delete {record} to start again"
        )
    return int(earlier["rows"])
