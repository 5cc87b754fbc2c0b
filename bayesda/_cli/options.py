"""Arguments that several commands share, and the reading of a table from them."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from bayesda._files.tables import Table

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from 'bayesda fit'.")]
TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="One histogram a row; - for standard input.")
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write here, not to standard output.")
]


def option(help: str, *names: str, **settings: Any) -> Any:
    """A Typer option."""
    return typer.Option(*names, help=help, **settings)


def say(message: object) -> None:
    """Write to standard error, which leaves standard output to the results."""
    print(message, file=sys.stderr, flush=True)


@dataclasses.dataclass(frozen=True)
class Reading:
    """The options that say how to read a table."""

    id: Annotated[str | None, option("The column of sample ids.", "--id", "--id-column")] = None
    label: Annotated[
        str | None, option("A column of labels, left out of the bins.", "--label", "--label-column")
    ] = None
    drop: Annotated[list[str] | None, option("Columns to leave out: A,B or FIRST:LAST.")] = None
    sep: Annotated[str | None, option("The separator, if it is not found.")] = None
    decimal: Annotated[str | None, option("The decimal mark: . or ,")] = None
    encoding: Annotated[str, option("The text encoding.")] = "utf-8"
    header: Annotated[
        bool | None, option("Whether a first row of numbers is a header.", "--header/--no-header")
    ] = None

    def open(self, path: Path, **extra: Any) -> "Table":
        """Read a table, and say what was read."""
        from bayesda._files.tables import open_table

        given = {name: x for name, x in dataclasses.asdict(self).items() if x is not None}
        table = open_table(path, **given, **extra)
        say(f"Read {table.describe()}")
        return table


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's ``reading`` parameter by one option for each field of ``Reading``."""
    shared = inspect.signature(Reading).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        reading = Reading(**{name: arguments.pop(name) for name in shared})
        command(reading=reading, **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
