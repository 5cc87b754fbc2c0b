"""The ground costs under which the earth mover's distance has a formula, and needs no solver.

- ``tree``: the cost is the length of the path between two nodes. Ordered bins are a tree too.
- ``squared_line``: the cost is the squared gap between two points of a line.

Both are a ``form.ClosedForm``. So is ``chains``, the tree's formula for sparse rows on a deep tree.
Their loops are in ``tree_kernels``, ``line_kernels`` and ``chain_kernels``. ``recognising`` finds a
tree or a line in a matrix, and ``traced`` has both formulas in plain JAX.
"""
