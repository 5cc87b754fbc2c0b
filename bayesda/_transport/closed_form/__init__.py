"""The ground costs under which the earth mover's distance has a formula, and needs no solver.

- ``tree``: the cost is the length of the path between two nodes. Ordered bins are a tree too.
- ``squared_line``: the cost is the squared gap between two points of a line.

Both are a ``form.ClosedForm``, whose loops are in ``tree_kernels`` and ``line_kernels``.
``recognising`` finds either of them in a matrix, and ``traced`` has both formulas in plain JAX.
"""
