"""Show progress on standard error: Rich's bars in a terminal, and an occasional line in a log.

A step is shown if it asks to be, or if it runs inside one that is. Rich draws the bars. It cannot
wait before it shows a step, and in a log it prints nothing until the work is over, so a thread of
our own decides when to draw. Rich is imported only then, since that takes a twentieth of the time
of a quick command.
"""

import contextlib
import contextvars
import dataclasses
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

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


@dataclasses.dataclass(eq=False)
class _Step:
    """One step of the work, and how far it has got."""

    description: str
    total: int | None
    done: int = 0
    started: float = dataclasses.field(default_factory=time.monotonic)
    #: Its bar, once it has one.
    task: "TaskID | None" = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def __str__(self) -> str:
        if self.total:
            return f"{self.description}: {self.done:,} of {self.total:,}"
        return f"{self.description}: {self.done:,}" if self.done else self.description


class _Display:
    """The steps that are in progress, with the outermost first."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._lock = threading.Lock()
        self._next_line = 0.0

    @functools.cached_property
    def _bars(self) -> "Progress":
        from rich import console, progress

        return progress.Progress(
            # Markup is off, since a description may hold a file's name.
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )

    @contextlib.contextmanager
    def step(self, description: str, total: int | None) -> Iterator[Advance]:
        """Add a step while the block runs. It is hidden until ``draw`` finds it slow."""
        step = _Step(description, total)

        def advance(amount: int) -> None:
            with self._lock:
                step.done += amount

        with self._lock:
            self._steps.append(step)
        try:
            yield advance
        finally:
            with self._lock:
                self._steps.remove(step)
                if step.task is not None:
                    self._bars.remove_task(step.task)
                    # Idle bars would go on wiping the line on which results are printed.
                    if not self._bars.tasks:
                        self._bars.stop()

    def draw(self) -> None:
        """Show the steps that have been running for a while, if there are any."""
        with self._lock:
            slow = [step for step in self._steps if step.elapsed > _PATIENCE]
            if not slow:
                return
            if sys.stderr.isatty():
                for step in slow:
                    if step.task is None:
                        step.task = self._bars.add_task(str(step), total=step.total)
                    self._bars.update(step.task, description=str(step), completed=step.done)
                self._bars.start()
                self._bars.refresh()
            elif time.monotonic() > self._next_line:
                self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
                line = f"{', '.join(map(str, slow))} ({slow[0].elapsed:.0f} s)"
                print(line, file=sys.stderr, flush=True)
