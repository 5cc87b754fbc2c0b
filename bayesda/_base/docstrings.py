"""Complete a docstring from a table of options, so that ``help`` describes each of them."""

import inspect
from collections.abc import Callable, Mapping


def describe_keywords(function: Callable[..., object], meanings: Mapping[str, str]) -> None:
    """Add a section to a function's docstring, with a line for each keyword."""
    lines = [f"    {name}: {meaning}" for name, meaning in meanings.items()]
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *lines])
