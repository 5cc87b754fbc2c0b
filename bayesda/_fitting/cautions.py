"""Features of a table that make part of any fit meaningless."""

from collections.abc import Iterator

import numpy as np

from bayesda._base.errors import listing
from bayesda._fitting.problem import Problem
from bayesda._tables.depth import SHALLOWER
from bayesda._tables.table import Table


def cautions(problem: Problem) -> Iterator[str]:
    """One message for each."""
    names, used, survey = np.array(problem.table.names, dtype=object), problem.used, problem.survey
    if not used.all():
        yield (
            f"no row uses the bins {listing(names[~used], 20)}; they stay in the model, "
            "far from every other bin"
        )
    if np.allclose(survey.lowest, survey.highest, rtol=1e-12, atol=0):
        yield "all rows are identical once scaled, so they cannot show which bins go together"
    elif not survey.wide and len(twins := np.argwhere(np.triu(problem.moments() > 1 - 1e-12, 1))):
        groups = (" = ".join(pair) for pair in names[used][twins])
        yield f"some bins duplicate each other, up to a factor: {listing(groups, 3)}"
    if survey.rows < used.sum() and not survey.wide:
        yield (
            f"the table has fewer rows ({survey.rows}) than bins ({used.sum()}), so "
            "many affinities are poorly determined. Pool rare bins (top=, --top), "
            "or check that the samples are in rows"
        )


def thin_caution(table: Table, rows: np.ndarray) -> str:
    """The message about shallow rows."""
    names = rows if (ids := table.ids) is None else [ids[row] for row in rows]
    return (
        f"the samples {listing(names)} have under 1/{SHALLOWER} of the median sample's counts, so "
        "their shares are mostly noise. They do not decide which bins top= keeps, but they are "
        "fitted; consider leaving them out"
    )
