"""Write the lists in options.md from the code. Run it after a change to an option or a command."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import typer

from bayesda import Prior
from bayesda._cli.main import app
from bayesda._files.layout import FLAGS, flag_of
from bayesda._fitting.methods import GENERAL_DEFAULTS, HELP, METHODS, sharpened_defaults

PAGE = Path(__file__).with_name("options.md")
#: A stand-in for the affinity that sharpening works out from a table. It is shown as "about 1/N".
TYPICAL = 0.123
Rows = Iterator[list[str]]


def methods() -> Rows:
    """Yield a heading, and a row for each method."""
    yield ["method", "the affinities are estimated", "its own options"]
    for name, method in METHODS.items():
        how = method.description.format(dimensions="a few")
        yield [f"`{name}`", how, quoted(method.defaults)]


def fit_options() -> Rows:
    """Yield a heading, and a row for each option of ``fit``."""
    yield ["option", "default", "meaning"]
    for name, meaning in HELP.items():
        yield [f"`{name}`", defaults_of(name), meaning]


def reading_options() -> Rows:
    """Yield a heading, and a row for each option of the reader."""
    yield ["option", "meaning"]
    for name, (_, flag) in FLAGS.items():
        yield [f"`{flag_of(name)}`", flag.help]


def commands() -> Rows:
    """Yield a heading, and a row for each command."""
    yield ["command", "what it does", "its own flags"]
    for name, command in typer.main.get_command(app).commands.items():
        own = (x.opts[0] for x in command.params if name == "metric" or x.name not in FLAGS)
        flags = quoted(flag for flag in own if flag.startswith("-"))
        yield [f"`{name}`", command.help.splitlines()[0], flags]


def defaults_of(option: str) -> str:
    """Say what an option's default is, and name the methods that have another."""
    if option in GENERAL_DEFAULTS:
        return shown(GENERAL_DEFAULTS[option])
    by_text: dict[str, list[str]] = {}
    for name, method in METHODS.items():
        if option in method.defaults:
            values = [method.defaults[option]]
            if "sharpen" in method.defaults:
                values.append(sharpened_defaults(name, TYPICAL).get(option, values[0]))
            by_text.setdefault(" or ".join(dict.fromkeys(map(shown, values))), []).append(name)
    usual, *others = by_text
    return "; ".join([usual, *(f"for {quoted(by_text[text])}, {text}" for text in others)])


def shown(value: object) -> str:
    """Write one default."""
    if isinstance(value, Prior):
        return (
            "hierarchical" if value.spread is None else f"`Prior({value.median}, {value.spread})`"
        )
    return "about 1/N" if value == TYPICAL else "" if value is None else f"`{value!r}`"


def quoted(names: Iterable[str]) -> str:
    """List some names as code."""
    return ", ".join(f"`{name}`" for name in names)


def as_table(rows: Callable[[], Rows]) -> str:
    """Write rows in Markdown, between the two comments that mark their place."""
    heading, *body = rows()
    lines = ["| " + " | ".join(row) + " |" for row in [heading, ["---"] * len(heading), *body]]
    table = "\n".join(lines).replace("<", "&lt;")
    return f"<!-- {rows.__name__} -->\n\n{table}\n\n<!-- end -->"


def updated(page: str) -> str:
    """Return the page, with each of its lists written afresh."""
    tables = {x.__name__: as_table(x) for x in (methods, fit_options, reading_options, commands)}
    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", lambda x: tables[x[1]], page, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
