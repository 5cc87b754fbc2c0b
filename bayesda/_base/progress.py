"""Progress on standard error: bars in a terminal, an occasional line in a log.

A step is shown if it asks to be, or if it runs inside one that is. A thread of its own draws, so
that a step that cannot count its work still shows that it is running.
"""

import contextlib
import contextvars
import dataclasses
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

Advance = Callable[[int], None]

_PATIENCE = 1.0  # seconds that a step runs before it is shown
_SECONDS_BETWEEN_LINES = 3.0
_TICK = 0.1


def silent(amount: int) -> None:
    """The ``Advance`` that shows nothing."""


@contextlib.contextmanager
def track(description: str, total: int | None = None, *, show: bool = False) -> Iterator[Advance]:
    """Yield a thread-safe function that takes the amount of work just done."""
    with showing(show) as display:
        if display is None:
            yield silent
        else:
            with display.step(description, total) as advance:
                yield advance


@contextlib.contextmanager
def showing(show: bool = True) -> Iterator["_Display | None"]:
    """Show the steps that this thread takes inside."""
    if _DISPLAY.get() or not show:
        yield _DISPLAY.get()
        return
    display, stop = _Display(), threading.Event()

    def keep_drawing() -> None:
        while not stop.wait(_TICK):
            display.draw()

    token, drawer = _DISPLAY.set(display), threading.Thread(target=keep_drawing, daemon=True)
    drawer.start()
    try:
        yield display
    finally:
        _DISPLAY.reset(token)
        stop.set()
        drawer.join()


@dataclasses.dataclass
class _Step:
    description: str
    total: int | None
    began: float
    done: int = 0
    task: "TaskID | None" = None

    def __str__(self) -> str:
        count = f": {self.done:,}" + f" of {self.total or 0:,}" * bool(self.total)
        return self.description + count * bool(self.done or self.total)


class _Display:
    def __init__(self) -> None:
        self._steps: list[_Step] = []  # outermost first
        self._lock, self._next_line = threading.Lock(), 0.0
        self._bars: Progress | None = None

    @contextlib.contextmanager
    def step(self, description: str, total: int | None) -> Iterator[Advance]:
        step = _Step(description, total, time.monotonic())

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
                if self._bars and step.task is not None:
                    self._bars.remove_task(step.task)
                    if not self._bars.tasks:
                        self._bars.stop()
                        self._bars = None

    def draw(self) -> None:
        with self._lock:
            now = time.monotonic()
            if not (slow := [step for step in self._steps if now - step.began > _PATIENCE]):
                return
            if sys.stderr.isatty():
                self._draw_bars(slow)
            elif now > self._next_line:
                self._next_line = now + _SECONDS_BETWEEN_LINES
                line = f"{', '.join(map(str, slow))} ({now - slow[0].began:.0f} s)"
                print(line, file=sys.stderr, flush=True)

    def _draw_bars(self, steps: list[_Step]) -> None:
        from rich import console, progress

        if self._bars is None:
            self._bars = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),  # it holds file names
                *progress.Progress.get_default_columns()[1:],
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bars.start()
        for step in steps:
            if step.task is None:
                step.task = self._bars.add_task("", total=step.total)
            self._bars.update(step.task, description=str(step), completed=step.done)


_DISPLAY: contextvars.ContextVar[_Display | None] = contextvars.ContextVar("display", default=None)
