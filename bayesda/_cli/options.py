"""Arguments that several commands share."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.models import OptionInfo

from bayesda._base.errors import require
from bayesda._fitting.methods import HELP, METHODS, MethodName


def option(help: str, *names: str, **settings: Any) -> OptionInfo:
    """Declare a Typer option."""
    return typer.Option(*names, help=help, **settings)


def output_option(help: str, *names: str) -> OptionInfo:
    """Declare an option that names a file to write. ``guards`` finds it by ``writable``."""
    return option(help, *names, writable=True, readable=False)


def choice(help: str) -> OptionInfo:
    """Declare an option whose value the library checks, so that a mistake gets its message."""
    return option(help, parser=str, metavar="NAME")


def keyword(name: str, default: object, annotation: object) -> inspect.Parameter:
    """Make a parameter for a command whose signature is put together from others."""
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def say(message: object) -> None:
    """Write to standard error, which leaves standard output to the results."""
    print(message, file=sys.stderr, flush=True)


ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="From 'bayesda fit' or 'metric'.")]
TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="One histogram a sample; - for standard input.")
]
Output = Annotated[
    Path | None, output_option("Write here, not to standard output.", "--output", "-o")
]
ExactIds = Annotated[
    bool, option("Write names as they are, for programs. Not for spreadsheets.", "--exact-ids")
]
ModelOrTable = Annotated[
    Path, typer.Argument(metavar="MODEL|TABLE", help="A model or, to fit one first, a table.")
]
Strata = Annotated[str | None, option("A column of subjects or blocks, whose samples go together.")]
Independent = Annotated[
    bool, option("The samples are independent, whatever the metadata suggests.", "--independent")
]
CovariateNames = Annotated[
    list[str] | None,
    option("Columns to allow for, numbers or categories.", "--covariates", metavar="A,B"),
]
RarefyChoice = Annotated[
    str,
    option(
        "The depth to draw counts down to: auto, a number, no, or yes if they are estimates.",
        metavar="DEPTH",
    ),
]
RarefyIfAsked = Annotated[
    str | None,
    option("Draw counts down as compare does: auto, a number, no, or yes.", metavar="DEPTH"),
]
RarefySeed = Annotated[int, option("Seeds the rarefying.", min=0)]
Reference = Annotated[str | None, option("The group that the others' bins are compared with.")]
MethodChoice = Annotated[MethodName, choice(f"How to fit: {', '.join(METHODS)}.")]
Sharpen = Annotated[bool | None, option(HELP["sharpen"])]
Top = Annotated[int | None, option(HELP["top"], min=1)]


def names_in(lists: list[str] | None) -> list[str]:
    """Split some lists with commas into their names, and keep each name once."""
    names = (name.strip() for text in lists or () for name in text.split(","))
    return list(dict.fromkeys(filter(None, names)))


def depth_in(text: str) -> int | bool | Literal["auto"]:
    """Read the value of ``--rarefy``."""
    if text.lower() not in ("auto", "yes", "no") and not text.isdecimal():
        raise ValueError(f"--rarefy takes auto, yes, no or a whole number, not {text!r}")
    if text.lower() == "auto":
        return "auto"
    return int(text) if text.isdecimal() else text.lower() == "yes"


Scheduler = Annotated[str | None, option("Work on the Dask cluster whose scheduler is here.")]


@contextlib.contextmanager
def placing(address: str | None) -> Iterator[Callable[[Any], Any]]:
    """Yield a function that puts a table on the cluster or, without one, returns it as it is."""
    if address is None:
        yield lambda table: table
        return
    from bayesda._tables.partitions import partition

    with require("distributed", "dask").Client(address, timeout=10) as client:
        threads = max(sum(client.nthreads().values()), 1)
        yield lambda table: table and partition(table, "the table", least=threads)
