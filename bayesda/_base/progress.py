"""Show progress on standard error: Rich's bars in a terminal, and an occasional line in a log.

A step is shown if it asks to be, or if it runs inside one that is. Rich keeps the steps' counts and
times, and draws the bars. It cannot wait before it shows a step, and in a log it prints nothing
until the work is over. So a thread of our own decides when to draw.
"""

import contextlib
import contextvars
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Task

#: A function that takes the amount of work that has just been done. Any thread may call it.
Advance = Callable[[int], None]

#: A step is shown once it has run for this many seconds.
_PATIENCE = 1.0
_SECONDS_BETWEEN_LINES = 3.0
_SECONDS_BETWEEN_FRAMES = 0.1

_DISPLAY: contextvars.ContextVar["_Display | None"] = contextvars.ContextVar(
    "display", default=None
)


def silent(amount: int) -> None:
    """Take an amount of work, and show nothing."""


@contextlib.contextmanager
def track(description: str, total: int | None = None, *, show: bool = False) -> Iterator[Advance]:
    """Mark a step of the work, and yield the function that counts what has been done of it."""
    if _DISPLAY.get() is None and not show:
        yield silent
        return
    with showing() as display, display.step(description, total) as advance:
        yield advance


@contextlib.contextmanager
def showing() -> Iterator["_Display"]:
    """Show all the steps that this thread takes inside."""
    display = _DISPLAY.get()
    if display is not None:
        yield display
        return
    display = _Display()
    stop = threading.Event()

    def keep_drawing() -> None:
        while not stop.wait(_SECONDS_BETWEEN_FRAMES):
            display.draw()

    drawer = threading.Thread(target=keep_drawing, daemon=True)
    drawer.start()
    token = _DISPLAY.set(display)
    try:
        yield display
    finally:
        _DISPLAY.reset(token)
        stop.set()
        drawer.join()


class _Display:
    """The steps that are in progress, with the outermost first."""

    def __init__(self) -> None:
        from rich import console, progress

        self._bars = progress.Progress(
            # Markup is off, since a description may hold a file's name.
            progress.TextColumn("{task.fields[label]}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self._lock = threading.Lock()
        self._next_line = 0.0

    @contextlib.contextmanager
    def step(self, description: str, total: int | None) -> Iterator[Advance]:
        """Add a step while the block runs. It is hidden until ``draw`` finds it slow."""
        task = self._bars.add_task(description, total=total, visible=False)
        try:
            yield functools.partial(self._bars.advance, task)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                # Idle bars would go on wiping the terminal's line, while results are printed there.
                if self._bars.live.is_started and not any(x.visible for x in self._bars.tasks):
                    self._bars.stop()

    def draw(self) -> None:
        """Show the steps that have been running for a while, if there are any."""
        with self._lock:
            slow = [task for task in self._bars.tasks if (task.elapsed or 0) > _PATIENCE]
            if not slow:
                return
            if sys.stderr.isatty():
                for task in slow:
                    self._bars.update(task.id, visible=True, label=_describe(task))
                self._bars.start()
                self._bars.refresh()
            elif time.monotonic() > self._next_line:
                self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
                line = f"{', '.join(map(_describe, slow))} ({slow[0].elapsed:.0f} s)"
                print(line, file=sys.stderr, flush=True)


def _describe(task: "Task") -> str:
    """Name a step, and count its work if it can be counted."""
    if task.total:
        return f"{task.description}: {task.completed:,.0f} of {task.total:,.0f}"
    return f"{task.description}: {task.completed:,.0f}" if task.completed else task.description
