"""Learn which bins of a histogram belong together, and search with the distance that follows.

This file lists the whole public interface. Names load on first use, so that importing the
package, and ``bayesda --help``, do not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from bayesda._base import forking as _forking  # noqa: F401  (it has to see every fork)

if TYPE_CHECKING:
    from bayesda import plots as plots
    from bayesda._base.errors import BayesdaWarning as BayesdaWarning
    from bayesda._base.errors import ConvergenceError as ConvergenceError
    from bayesda._base.errors import ConvergenceWarning as ConvergenceWarning
    from bayesda._estimator import DirichletAggregation as DirichletAggregation
    from bayesda._evaluation.evaluate import Evaluation as Evaluation
    from bayesda._evaluation.evaluate import evaluate as evaluate
    from bayesda._evaluation.synthetic import synthetic_table as synthetic_table
    from bayesda._features.images import VisualWords as VisualWords
    from bayesda._features.text import TextTopics as TextTopics
    from bayesda._files.tables import read_labels as read_labels
    from bayesda._files.tables import read_table as read_table
    from bayesda._fitting.api import fit as fit
    from bayesda._fitting.api import numpyro_model as numpyro_model
    from bayesda._fitting.result import Fit as Fit
    from bayesda._fitting.result import load as load
    from bayesda._metric.index import Index as Index
    from bayesda._metric.index import load_index as load_index
    from bayesda._metric.metric import Metric as Metric
    from bayesda._mixture.density import log_prob as log_prob
    from bayesda._mixture.density import sample as sample
    from bayesda._mixture.distributions import DirichletMixture as DirichletMixture
    from bayesda._mixture.distributions import (
        DirichletMultinomialMixture as DirichletMultinomialMixture,
    )
    from bayesda._mixture.em_traced import em as em
    from bayesda._mixture.ground_cost import ground_cost as ground_cost
    from bayesda._mixture.prior import Prior as Prior
    from bayesda._report.page import report as report
    from bayesda._study.comparison import Comparison as Comparison
    from bayesda._transport.api import emd as emd
    from bayesda._transport.api import pairwise_emd as pairwise_emd
    from bayesda._transport.api import transport_plan as transport_plan
    from bayesda._transport.traced import solve_exact as solve_exact

__version__ = "0.1.0"

_HOMES = {
    "BayesdaWarning": "_base.errors",
    "Comparison": "_study.comparison",
    "ConvergenceError": "_base.errors",
    "ConvergenceWarning": "_base.errors",
    "DirichletAggregation": "_estimator",
    "DirichletMixture": "_mixture.distributions",
    "DirichletMultinomialMixture": "_mixture.distributions",
    "Evaluation": "_evaluation.evaluate",
    "Fit": "_fitting.result",
    "Index": "_metric.index",
    "Metric": "_metric.metric",
    "Prior": "_mixture.prior",
    "TextTopics": "_features.text",
    "VisualWords": "_features.images",
    "em": "_mixture.em_traced",
    "emd": "_transport.api",
    "evaluate": "_evaluation.evaluate",
    "fit": "_fitting.api",
    "ground_cost": "_mixture.ground_cost",
    "load": "_fitting.result",
    "load_index": "_metric.index",
    "log_prob": "_mixture.density",
    "numpyro_model": "_fitting.api",
    "pairwise_emd": "_transport.api",
    "read_labels": "_files.tables",
    "read_table": "_files.tables",
    "report": "_report.page",
    "sample": "_mixture.density",
    "solve_exact": "_transport.traced",
    "synthetic_table": "_evaluation.synthetic",
    "transport_plan": "_transport.api",
}
__all__ = [*_HOMES, "plots"]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module("bayesda.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesda' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayesda.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
