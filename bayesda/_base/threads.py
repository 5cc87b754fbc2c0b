"""Spread GIL-free work over the cores, and no more of them than the user allows."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")

# Numba keeps its limit for each thread, so threads that work for a caller are given a share.
_share = threading.local()


def thread_count() -> int:
    """All cores, unless ``NUMBA_NUM_THREADS`` or ``numba.set_num_threads`` says fewer."""
    if count := getattr(_share, "count", 0):
        return count
    import numba

    try:
        numba.threading_layer()
    except ValueError:  # nobody has set a number, and asking for it would start Numba's own pool
        return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return int(numba.get_num_threads())


@contextlib.contextmanager
def limited_to(count: int) -> Iterator[None]:
    """Set this thread's share of the cores."""
    before, _share.count = getattr(_share, "count", 0), max(count, 1)
    try:
        yield
    finally:
        _share.count = before


def thread_map(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """Map in order, with only a few items in flight, so memory is bounded and Ctrl-C is quick.

    Plain threads, unlike Numba's ``prange``, are safe after a fork and inside other threads.
    """
    cores = thread_count()
    threads = min(cores, len(items)) if isinstance(items, Sized) else cores
    if threads <= 1:
        yield from map(function, items)
        return
    pending: collections.deque[Future[_Out]] = collections.deque()
    pool, work = ThreadPoolExecutor(threads), limited_to(cores // threads)(function)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield result_of(pending.popleft())
        while pending:
            yield result_of(pending.popleft())
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def interruptible(function: Callable[[], _Out]) -> _Out:
    """Make a long call into compiled code on another thread, so that this one hears Ctrl-C."""
    future: Future[_Out] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result_of(future)


def result_of(future: Future[_Out]) -> _Out:
    """Wait in short spells, since on Windows Ctrl-C cannot end a wait that has no timeout."""
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into slices of at most ``size``."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
