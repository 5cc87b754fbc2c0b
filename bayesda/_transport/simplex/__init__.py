"""The transportation simplex for the CPU, in Numba.

The problem is to minimise Σ cᵢⱼ xᵢⱼ over flows x ≥ 0 that take each *source's* supply to each
*sink's* demand. A *basis* is a spanning tree of the m + n nodes, which fixes the flows. It also
gives each node a *potential*, such that every arc of the tree has a *reduced cost* of zero. A
*pivot* brings in an arc whose reduced cost is negative, sends flow round the cycle that it closes,
and drops the arc that empties first. When no such arc is left, the flows are optimal.

Read in this order:

- ``pairs`` cuts two tables into tiles, and shares them among threads.
- ``solver`` turns two histograms into a problem in integers, in the ``workspace``, and reads its
  answer back.
- ``small`` is the simplex for up to about 42 sources and 42 sinks, which is most problems.
- ``large`` is the same for more. It keeps its tree as an ``euler_tour``, and starts from the
  nearly optimal basis that ``warm_start/`` finds.
"""
