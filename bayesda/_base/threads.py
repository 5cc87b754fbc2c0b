"""Spread GIL-free work over the cores, and no more of them than the user allows."""

import collections
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")

# Numba keeps its limit for each thread, so threads that work for a caller are given a share.
_share = threading.local()


def thread_count() -> int:
    """Return how many threads the caller may use.

    That is all the cores, unless ``NUMBA_NUM_THREADS`` or ``numba.set_num_threads`` says fewer, or
    the caller is itself one of several threads.
    """
    if getattr(_share, "count", 0):
        return int(_share.count)
    if "numba" not in sys.modules:  # It is slow to import, and reading a file does not need it.
        return int(os.environ.get("NUMBA_NUM_THREADS", _usable_cores()))
    import numba

    try:
        numba.threading_layer()
    except ValueError:  # Nobody has set a number, and to ask for it would start Numba's own pool.
        return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return int(numba.get_num_threads())


def _usable_cores() -> int:
    """Return the number of cores that this process may run on, as Numba counts them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextlib.contextmanager
def limited_to(count: int) -> Iterator[None]:
    """Let this thread use only so many cores, while the block runs."""
    before, _share.count = getattr(_share, "count", 0), max(count, 1)
    try:
        yield
    finally:
        _share.count = before


def thread_map(
    function: Callable[[_In], _Out], items: Iterable[_In], *, threads: int | None = None
) -> Iterator[_Out]:
    """Map a function over a pool of threads, and yield the results in order.

    All the package's parallel work goes through here. Plain threads, unlike Numba's ``prange``, are
    safe after a fork and inside other threads. The pool's own ``map`` would take in every item at
    once, and so read a streamed table whole. Here only a few items are in flight.

    Args:
        function: It should release the GIL. Any ``thread_map`` inside it gets a share of the cores.
        items: The arguments.
        threads: The size of the pool. By default it is ``thread_count()``.
    """
    cores = thread_count()
    if threads is None:
        threads = min(cores, len(items)) if isinstance(items, Sized) else cores
    if threads <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    on_share_of_cores = limited_to(cores // threads)(function)
    pending: collections.deque[Future[_Out]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(on_share_of_cores, item))
            if len(pending) > 2 * threads:
                yield _result_of(pending.popleft())
        while pending:
            yield _result_of(pending.popleft())
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def interruptible(function: Callable[[], _Out]) -> _Out:
    """Make a long call into compiled code on another thread, so that this one hears Ctrl-C.

    It cannot use the pool. Python waits for a pool's threads before it exits, so an interrupted
    script would still sit out the whole call.
    """
    future: Future[_Out] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return _result_of(future)


def _result_of(future: Future[_Out]) -> _Out:
    """Wait for a result in short spells, since on Windows Ctrl-C cannot end an endless wait."""
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into slices of at most ``size``."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
