# The whole public interface. lazy_loader reads this file, and so do editors and type checkers.

from . import plots as plots
from ._base.errors import BayesdaWarning as BayesdaWarning
from ._base.errors import ConvergenceError as ConvergenceError
from ._base.errors import ConvergenceWarning as ConvergenceWarning
from ._estimator import DirichletAggregation as DirichletAggregation
from ._evaluation.evaluate import Evaluation as Evaluation
from ._evaluation.evaluate import evaluate as evaluate
from ._evaluation.synthetic import synthetic_table as synthetic_table
from ._features.images import VisualWords as VisualWords
from ._features.text import TextTopics as TextTopics
from ._files.reader import read_labels as read_labels
from ._files.reader import read_table as read_table
from ._fitting.api import fit as fit
from ._fitting.api import numpyro_model as numpyro_model
from ._fitting.result import Fit as Fit
from ._fitting.result import load as load
from ._metric.index import Index as Index
from ._metric.index import load_index as load_index
from ._metric.metric import Metric as Metric
from ._mixture.cost_from_affinity import ground_cost as ground_cost
from ._mixture.density import log_prob as log_prob
from ._mixture.density import sample as sample
from ._mixture.distributions import DirichletMixture as DirichletMixture
from ._mixture.distributions import DirichletMultinomialMixture as DirichletMultinomialMixture
from ._mixture.em_traced import em as em
from ._mixture.prior import Prior as Prior
from ._report.page import report as report
from ._study.comparison import Comparison as Comparison
from ._study.rarefaction import rarefy as rarefy
from ._transport.emd import emd as emd
from ._transport.emd import pairwise_emd as pairwise_emd
from ._transport.emd import transport_plan as transport_plan
from ._transport.in_jax import solve_exact as solve_exact

__version__: str
