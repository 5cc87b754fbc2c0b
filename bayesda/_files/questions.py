"""Stop a read with a question, where a file only suggests how it is to be read."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from bayesda._base.errors import counted, listing
from bayesda._files.layout import flag_of


class Question(NamedTuple):
    """A sentence on what is unclear, and a sentence for each way to settle it."""

    what: str
    answers: tuple[str, ...]


def answer(purpose: str, option: str, value: bool | str | Sequence[str]) -> str:
    """Write one way to answer a question, for the command line and for Python."""
    flag = flag_of(option)
    if isinstance(value, bool) and option == "long":
        typed = f"{flag} no"
    elif isinstance(value, bool):
        typed = flag if value else flag_of(f"no_{option}")
    elif isinstance(value, str):
        typed = f"{flag} {shlex.quote(value)}"
    elif any("," in name for name in value):
        typed = " ".join(f"{flag} {shlex.quote(name)}" for name in value)
    else:
        typed = f"{flag} {shlex.quote(','.join(value))}"
    return f"{purpose}, pass {typed} ({option}={value!r})"


def on_names(names: Sequence[str], what: str, reason: str) -> Question:
    """Ask whether some rows or columns are bins or samples, whichever ``what`` says."""
    noun, them = (f"a {what}", "it") if len(names) == 1 else (f"{what}s", "them")
    dropping = "drop" if what == "bin" else "drop_samples"
    return Question(
        f"{listing(names, 12)} may not be {noun}, since {reason}",
        (
            answer(f"To leave {them} out", dropping, list(names)),
            answer(f"To keep {them}", "keep", list(names)),
        ),
    )


def on_axes(reasons: Sequence[str]) -> Question:
    """Ask whether a table's rows are its samples."""
    return Question(
        f"Its rows may be bins, since {' and '.join(reasons)}",
        (
            answer("If they are", "transpose", True),
            answer("If they are samples", "transpose", False),
        ),
    )


def on_axis(name: str) -> Question:
    """Ask whether a first column that only rises, or only falls, is a bin."""
    return Question(
        f"{name!r} may not be a bin, since the rows are in its order",
        (
            answer("If it names bins that are in rows", "transpose", True),
            answer("If it names the samples", "id", name),
            answer("If it is a bin", "keep", [name]),
        ),
    )


def ask(questions: Sequence[Question], beside: ValueError | None = None) -> None:
    """Raise one error that lists all the questions, if there are any.

    ``beside`` is another error about the same file, which the message then reports as well.
    """
    if not questions:
        return
    count = counted(len(questions), "question")
    start = (
        f"it leaves {count} for you to settle"
        if beside is None
        else f"{beside}. It also leaves {count}"
    )
    lines = [f"- {'. '.join([question.what, *question.answers])}" for question in questions]
    raise ValueError("\n".join([f"{start}:", *lines])) from None
