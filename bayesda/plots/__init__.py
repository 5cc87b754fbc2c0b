"""Pictures. Each function draws on the Matplotlib axis ``ax``, or a new one, and returns it."""

from bayesda.plots._bins import affinity, bin_map, dendrogram, intervals
from bayesda.plots._comparison import comparison
from bayesda.plots._fit import precision_recall, trace, triangle
from bayesda.plots._samples import samples, transport

__all__ = [
    "affinity",
    "bin_map",
    "comparison",
    "dendrogram",
    "intervals",
    "precision_recall",
    "samples",
    "trace",
    "transport",
    "triangle",
]
