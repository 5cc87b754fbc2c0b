"""The package's warnings and errors, and helpers for their messages."""

import contextlib
import contextvars
import importlib
import inspect
import numbers
import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

_NOTED: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("noted", default=None)


class BayesdaWarning(UserWarning):
    """The result is usable, but something about it or its input needs a look."""


class ConvergenceWarning(BayesdaWarning):
    """A fit or a sampler stopped before it settled."""


class ConvergenceError(RuntimeError):
    """A transport solver stopped short of the answer."""


def warn(message: str, category: type[BayesdaWarning] = BayesdaWarning) -> None:
    """Warn, pointing at the first line outside this package."""
    noted = _NOTED.get()
    if noted is not None:
        noted.append(message)
    package = f"{Path(__file__).parents[1]}{os.sep}"
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yield a list that also gets this thread's warnings, for a report."""
    noted: list[str] = []
    token = _NOTED.set(noted)
    try:
        yield noted
    finally:
        _NOTED.reset(token)


def listing(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first few names, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 bin" and "2,000 bins"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices, 9)}, not {value!r}")


def check_whole(name: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def check_between(name: str, value: object, low: float = 0, high: float = float("inf")) -> None:
    """Refuse anything but a number strictly between the two ends."""
    if not isinstance(value, numbers.Real) or not low < float(value) < high:
        raise ValueError(f"{name} must be a number above {low} and below {high}, not {value!r}")


def as_flag(name: str, value: object, *, default: bool = False) -> bool:
    """Return a truth value, where ``None`` stands for the default.

    Anything else is refused, because the text "no" would count as true.
    """
    if getattr(value, "ndim", 0) or value not in (True, False, None):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return default if value is None else bool(value)


def check_seed(seed: object) -> None:
    """Refuse a number or a text that cannot seed a generator."""
    if isinstance(seed, numbers.Number | str) and not isinstance(seed, bool):
        check_whole("seed", seed, least=0)


def require(module: str, extra: str) -> Any:
    """Import an optional module, or say which extra of this package installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module.partition('.')[0]}, from the {extra!r} extra. In the folder "
            f'that bayesda was installed from, run: pip install ".[{extra}]"'
        ) from error
