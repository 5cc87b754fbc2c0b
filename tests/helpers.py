"""What several test files share, apart from the oracles."""

from pathlib import Path

import bayesda

#: Files that earlier releases saved, with the answers that those releases gave.
SAVED = Path(__file__).parent / "saved"


def contents(fit):
    """Return all that a fit shows without being given a table."""
    names = [x for x in dir(bayesda.Fit) if isinstance(getattr(bayesda.Fit, x), property)]
    groups = () if fit.posterior is None else fit.posterior.groups
    groups = groups() if callable(groups) else groups
    draws = {
        f"{group}/{name}": x.values
        for group in groups
        if group != "/"
        for name, x in fit.posterior[group].data_vars.items()
    }
    return {name: getattr(fit, name) for name in names} | draws
