"""Describe the public interface: names, arguments, members and flags."""

import dataclasses
import inspect

import typer

import bayesda
from bayesda._cli.main import app


def arguments(function):
    """Each parameter as ``[name, kind, default]``."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def members(kind):
    """The names that our own classes give a type."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("bayesda")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(name for name in names if not name.startswith("_"))


def names():
    """Every public name, with its arguments if it is called."""
    found = {}
    for module, prefix in ((bayesda, ""), (bayesda.plots, "plots.")):
        for name in module.__all__:
            value = getattr(module, name)
            made_by_us = name in ("Fit", "Index", "Evaluation", "Comparison")
            opaque = name == "plots" or made_by_us or name.endswith(("Warning", "Error"))
            found[prefix + name] = None if opaque else arguments(value)
            for member in members(value) if inspect.isclass(value) else ():
                method = getattr(value, member, None)
                is_ours = inspect.isfunction(method) and not member.endswith("_request")
                found[f"{name}.{member}"] = arguments(method) if is_ours else None
    return found


def flags():
    """Each command's positional arguments in order, and its flags."""
    commands = typer.main.get_command(app).commands
    return {
        name: [spelling for p in command.params for spelling in (*p.opts, *p.secondary_opts)]
        for name, command in commands.items()
    }


def contents(fit):
    """All that a fit shows without being given a table."""
    names = [x for x in members(bayesda.Fit) if isinstance(getattr(bayesda.Fit, x), property)]
    groups = () if fit.posterior is None else fit.posterior.groups
    groups = groups() if callable(groups) else groups
    draws = {
        f"{group}/{name}": x.values
        for group in groups
        if group != "/"
        for name, x in fit.posterior[group].data_vars.items()
    }
    return {name: getattr(fit, name) for name in names} | draws
