"""Progress on standard error: a bar in a terminal, an occasional line in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

Advance = Callable[[int], None]

_SECONDS_BETWEEN_LINES = 3.0


def silent(amount: int) -> None:
    """The ``Advance`` that shows nothing."""


@contextlib.contextmanager
def track(description: str, total: int | None, *, show: bool) -> Iterator[Advance]:
    """Yield a thread-safe function that takes the amount of work just done."""
    if not show:
        yield silent
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task(description, total=total)
            yield lambda amount: bar.advance(task, amount)
    else:
        yield _log_lines(description, total)


def _log_lines(description: str, total: int | None) -> Advance:
    lock, done, last = threading.Lock(), 0, time.monotonic()
    goal = f" of {total:,}" if total else ""

    def advance(amount: int) -> None:
        nonlocal done, last
        with lock:
            done += amount
            if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                print(f"{description}: {done:,}{goal}", file=sys.stderr, flush=True)

    return advance
