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
import math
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
# The displays of all threads, and the waits that have been announced.
_displays: list["_Display"] = []
_waits: list[str] = []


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
    _displays.append(display)
    try:
        yield display
    finally:
        _displays.remove(display)
        _DISPLAY.reset(token)
        stop.set()
        drawer.join()


@contextlib.contextmanager
def announce(wait: str) -> Iterator[None]:
    """Explain a wait that holds up every thread, such as the compiler's.

    It is shown beside the steps that it delays. If none is being shown, it is printed once.
    """
    if not _displays:
        _print_once(wait)
    _waits.append(wait)
    try:
        yield
    finally:
        _waits.remove(wait)


@functools.cache
def _print_once(message: str) -> None:
    print(f"bayesda: {message}", file=sys.stderr, flush=True)


@dataclasses.dataclass(eq=False)
class _Step:
    """One step of the work, and how far it has got."""

    description: str
    total: int | None
    done: int = 0
    started: float = dataclasses.field(default_factory=time.monotonic)
    #: The time, and the amount done, at the first and the last advance since any wait. What came
    #: before the first may have included compiling, so the pace is measured between the two.
    earliest: tuple[float, int] | None = None
    latest: tuple[float, int] | None = None
    #: Its bar, once it has one.
    task: "TaskID | None" = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def advance(self, amount: int) -> None:
        self.done += amount
        self.latest = time.monotonic(), self.done
        self.earliest = self.earliest or self.latest

    @property
    def seconds_left(self) -> float | None:
        """The time that the rest will take at the pace so far, once there is one to go by."""
        if not (self.total and self.earliest and self.latest) or self.done >= self.total:
            return None
        seconds = self.latest[0] - self.earliest[0]
        amount = self.latest[1] - self.earliest[1]
        if seconds <= _PATIENCE / 2 or amount <= 0:
            return None
        return (self.total - self.done) * seconds / amount

    def __str__(self) -> str:
        if self.total:
            line = f"{self.description}: {self.done:,} of {self.total:,}"
            left = self.seconds_left
            return line if left is None else f"{line}, about {_rounded_time(left)} left"
        return f"{self.description}: {self.done:,}" if self.done else self.description


def _rounded_time(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class _Display:
    """The steps that are in progress, with the outermost first."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._lock = threading.Lock()
        self._next_line = 0.0
        # While its bars are shown, Rich 13 puts a stream in this one's place that is no terminal.
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()

    @functools.cached_property
    def _bars(self) -> "Progress":
        from rich import console, progress

        return progress.Progress(
            # Markup is off, since a description may hold a file's name.
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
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
                step.advance(amount)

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
            waits = _waits[:1]
            if waits:
                for step in self._steps:
                    step.earliest = None
            slow = [step for step in self._steps if step.elapsed > _PATIENCE]
            if not slow:
                return
            lines = [str(step) for step in slow]
            if waits:
                lines[-1] = f"{slow[-1].description}: {waits[0]}"
            if self._is_terminal:
                for step, line in zip(slow, lines, strict=True):
                    if step.task is None:
                        step.task = self._bars.add_task(line, total=step.total)
                    self._bars.update(step.task, description=line, completed=step.done)
                self._bars.start()
                self._bars.refresh()
            elif time.monotonic() > self._next_line:
                self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
                line = f"{'; '.join(lines)} ({slow[0].elapsed:.0f} s)"
                print(line, file=sys.stderr, flush=True)
