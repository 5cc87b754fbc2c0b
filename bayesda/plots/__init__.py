"""Each function draws on the Matplotlib axis ``ax``, or on a new one, and returns that axis.

Past 150 bins, the bins' names are left off.
"""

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
