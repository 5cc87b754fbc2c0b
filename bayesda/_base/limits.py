"""Size limits, checked before any work starts."""

from collections.abc import Iterator
from pathlib import Path

import psutil

#: Λ has N² entries, and its closure and Newton step take N³ operations.
MAX_BINS = 5_000
#: For a fit that gives each bin coordinates, in place of Λ.
MAX_WIDE_BINS = 65_000
#: For coordinates that the user supplies. A search takes a pass over all bins for each solve.
MAX_POINTS = 4_000_000
#: Sources and sinks in one transport problem. Each has three 16-bit places in the solver's tree.
MAX_NODES = 21_000

# For fewer bytes than this, the system is not asked how much memory is free.
_NEGLIGIBLE_BYTES = 2**24
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def check_bins(count: int, *, wide: bool = False) -> None:
    """Refuse more bins than a fit can take. A ``wide`` fit has no N × N matrix, and takes more."""
    limit = MAX_WIDE_BINS if wide else MAX_BINS
    if count > limit:
        way = "" if wide else f" for an N × N matrix; method='auto' takes {MAX_WIDE_BINS:,}"
        raise ValueError(
            f"{count:,} bins is past the limit of {limit:,}{way}. Keep the most abundant and "
            "pool the rest (top=, --top), or transpose the table if its bins are in rows"
        )


def check_cost_shape(sources: int, sinks: int) -> None:
    """Refuse a cost matrix that the solvers cannot take. A thin one may have a longer side."""
    if sources == sinks:
        check_bins(sources)
    if sources * sinks > MAX_BINS**2 or sources + sinks > MAX_NODES:
        raise ValueError(
            f"a cost of {sources:,} × {sinks:,} is past the limit of {MAX_BINS**2:,} entries, and "
            f"{MAX_NODES:,} bins on its two sides together. Pool or drop some bins"
        )


def check_memory(size: float, what: str, way_round: str) -> None:
    """Refuse to allocate ``size`` bytes if they would not fit.

    The message says that ``what`` needs them, and ends with the advice in ``way_round``.
    """
    if size <= _NEGLIGIBLE_BYTES:
        return
    free = free_memory()
    if size > free:
        raise ValueError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is "
            f"free. {way_round}"
        )


def free_memory() -> int:
    """Return how many bytes this process may still allocate, under all its limits."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if psutil.LINUX:
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            cap = process.rlimit(resource)[0]
            if cap != psutil.RLIM_INFINITY:
                room.append(cap - taken)
        # The pages of a mapped file are given back when the memory is needed.
        room += [cap - (used.rss - used.shared) for cap in _cgroup_caps()]
    return max(int(min(room)), 0)


def _cgroup_caps() -> Iterator[int]:
    """Yield the memory cap of this process's control group, and of each group above it.

    A container caps the root group. SLURM and systemd cap one further down.
    """
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            root, name = _CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root = _CGROUPS / "memory"
            name = "memory.limit_in_bytes"
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            try:
                cap = (root / group / name).read_text().strip()
            except OSError:  # Inside a container, only the root is there.
                continue
            if cap.isdigit():
                yield int(cap)
