"""The command ``bayesda export``."""

from typing import Annotated

import bayesda
from bayesda._base.errors import check_choice
from bayesda._cli.guards import refuse
from bayesda._cli.options import ExactIds, ModelPath, Output, option


def export(
    model: ModelPath,
    what: Annotated[str, option("affinity, ground-cost, pairs or groups.")] = "affinity",
    top: Annotated[int | None, option("Only this many pairs.", min=1)] = None,
    max_q: Annotated[float | None, option("Only the pairs that pass at this rate.")] = None,
    output: Output = None,
    exact_ids: ExactIds = False,
) -> None:
    """Write Λ, the ground cost, the pairs or the groups, with the bins' names."""
    import pandas as pd

    from bayesda._files.writing import Destination, write_frame

    check_choice("--what", what, ("affinity", "ground-cost", "pairs", "groups"))
    if what != "pairs":
        refuse({"--top": top, "--max-q": max_q}, "only --what pairs writes pairs")
    fit = bayesda.load(model)
    target = Destination(output, exact_ids)
    if not isinstance(fit, bayesda.Fit):
        if what != "ground-cost":
            raise ValueError(f"{model} is a metric, with no fit; it has only --what ground-cost")
        write_frame(target, pd.DataFrame(fit.ground_cost, list(fit.bins), list(fit.bins)))
    elif what == "pairs":
        write_frame(target, fit.pairs(top=top, max_q=max_q).set_index("bin"))
    elif what == "groups":
        write_frame(target, fit.groups().explode("bins").rename(columns={"bins": "bin"}))
    else:
        write_frame(target, fit.to_frame("affinity" if what == "affinity" else "ground_cost"))
