"""The checks that every command passes before it does any work.

They read the command line's own table of parameters, so a new command or flag gets them too.
"""

import inspect
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import typer
from typer.core import TyperCommand
from typer.models import OptionInfo

from bayesda._base.atomic import check_target, is_stream
from bayesda._base.progress import showing


class GuardedCommand(TyperCommand):
    """A command that refuses a repeated flag, and an output that would destroy something."""

    def parse_args(self, ctx: typer.Context, args: list[str]) -> list[str]:  # type: ignore[override]
        """Refuse a flag that takes one value and was given two, since one would be ignored."""
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, times in Counter(given).items():
            if times > 1 and not parameter.multiple:
                raise ValueError(f"{parameter.opts[0]} was given {times} times; give it once")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: typer.Context) -> object:  # type: ignore[override]
        """Check the outputs, and then run."""
        inputs: dict[Path, str] = {}
        outputs: list[tuple[Path, str]] = []
        for parameter in self.params:
            annotation = self.annotations()[str(parameter.name)]
            value = ctx.params[str(parameter.name)]
            if value is None or not holds_paths(annotation):
                continue
            for path in map(Path, value if isinstance(value, list | tuple) else [value]):
                if is_output(annotation):
                    outputs.append((path, parameter.opts[0]))
                else:
                    inputs[path] = parameter.opts[0]
        check_outputs(outputs, inputs)
        with showing():
            return super().invoke(ctx)

    def annotations(self) -> dict[str, object]:
        """Return each parameter's annotation. Typer's own record varies by release."""
        assert self.callback is not None
        parameters = inspect.signature(self.callback).parameters
        return {name: parameter.annotation for name, parameter in parameters.items()}


def holds_paths(annotation: object) -> bool:
    """Return whether a parameter is a path, or a list of them."""
    return annotation is Path or any(map(holds_paths, get_args(annotation)))


def is_output(annotation: object) -> bool:
    """Return whether a parameter was declared with ``options.output_option``."""
    return any(isinstance(x, OptionInfo) and x.writable for x in get_args(annotation))


def check_outputs(outputs: list[tuple[Path, str]], inputs: Mapping[Path, str]) -> None:
    """Refuse an output that cannot be written, that is an input, or that is another output."""
    taken: dict[object, str] = {}
    for path, flag in outputs:
        if str(path) == "-":
            continue
        check_target(path)
        if is_stream(path):
            continue
        if _identity(path) in taken:
            raise ValueError(
                f"will not write {path} twice: {taken[_identity(path)]} and {flag} both name it"
            )
        taken[_identity(path)] = flag
        if path.exists():
            _check_is_no_input(path, flag, inputs)


def _check_is_no_input(output: Path, flag: str, inputs: Mapping[Path, str]) -> None:
    from bayesda._base.archive import is_index
    from bayesda._files.reader import files_behind

    for path, name in inputs.items():
        if (flag, name) == ("--save-index", "model") and is_index(path):
            continue  # An index may be changed in place.
        if _identity(output) in map(_identity, files_behind(path)):
            raise ValueError(f"will not write {output}: it is also an input")


def _identity(path: Path) -> object:
    """Return a value that is equal for any two spellings of one file, or links to it."""
    if not path.exists():
        return os.path.normcase(path.resolve())
    status = path.stat()
    return status.st_dev, status.st_ino


def refuse(flags: Mapping[str, object], why: str) -> None:
    """Raise if any of these flags was given. A flag that was left out is ``None`` or false."""
    given = [flag for flag, value in flags.items() if value is not None and value is not False]
    if given:
        raise ValueError(f"{' and '.join(given)} cannot apply, because {why}")
