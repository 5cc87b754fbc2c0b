"""``method="coordinates"``: a place for each bin, and no N × N matrix."""

from typing import TYPE_CHECKING, TypedDict

from bayesda._base.errors import check_whole
from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem


class Options(TypedDict, total=False):
    """docs/reference.md describes it."""

    dimensions: int | None


def _run(problem: "Problem", options: Options) -> Outcome:
    from bayesda._inference.coordinates import MOST_AXES, place

    if (rank := options["dimensions"]) is not None:
        check_whole("dimensions", rank)
        if rank > (most := min(MOST_AXES, len(problem.used))):
            raise ValueError(f"dimensions can be at most {most} here, not {rank}")
    places, common = place(problem.table, problem.weights, problem.scale, rank)
    return Outcome(places, {"dimensions": places.coordinates.shape[1]}, common=common)


METHOD = Method(_run, Options(dimensions=None), on_dask=True)
