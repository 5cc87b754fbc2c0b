"""A nearly optimal first basis for a large problem. It changes the time, and never the answer.

1. ``sinkhorn_duals`` estimates the sinks' potentials, by a few rough Sinkhorn iterations.
2. ``dual_simplex`` subtracts them from the costs, which leaves the arcs worth using near zero, and
   rounds the rest to 14 bits. It solves that coarse problem, 64 arcs to an instruction.
3. ``large`` prices the resulting basis under the true costs, and makes any pivots that remain.

If the costs have many ties, a greedy start from the same estimate takes the place of step 2.

For example, sources A and B have 6 and 4 units, and sinks X and Y want 5 each::

    costs       less the estimate (X: 1, Y: 4)     less each row's least
       X  Y                  X   Y                        X  Y
    A  2  6              A   1   2                     A  0  1
    B  4  5              B   3   1                     B  2  0

Prim's algorithm grows a tree from the largest source, A, by the cheapest arcs: AX, AY, then BY.
The masses fix its flows at AX = 5, AY = 1 and BY = 4. None is negative, so it is optimal, at a
cost of 36.

Had A only 3 units and B 7, the tree from B would be BY, AY, AX, with flows BY = 7, AY = −2 and
AX = 5. A dual pivot drops the negative arc AY, which splits the tree into {A, X} and {B, Y}. The
second part has 2 units to spare, so its cheapest arc to the first, BX, enters. That leaves AX = 3,
BX = 2 and BY = 5, at the optimal cost of 39.
"""
