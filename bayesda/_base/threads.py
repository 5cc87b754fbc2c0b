"""Spread GIL-free work over the cores."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def thread_count() -> int:
    """All cores, unless ``NUMBA_NUM_THREADS`` or ``numba.set_num_threads`` says fewer."""
    import numba

    try:
        numba.threading_layer()
    except ValueError:  # nobody has set a number, and asking for it would start Numba's own pool
        return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return int(numba.get_num_threads())


def thread_map(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """Map in order, with only a few items in flight, so memory is bounded and Ctrl-C is quick.

    Plain threads, unlike Numba's ``prange``, are safe after a fork and inside other threads.
    """
    threads = thread_count()
    if threads == 1 or (isinstance(items, Sized) and len(items) <= 1):
        yield from map(function, items)
        return
    pending: collections.deque[Future[_Out]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into slices of at most ``size``."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
