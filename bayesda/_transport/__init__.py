"""Earth mover's distances under a cost that is given. Nothing here knows how one is learned.

``emd`` has the public calls. They check the cost (``cost``) and the options (``solvers``), and
then go one of two ways: ``on_host`` for arrays that can be read, or ``in_jax`` inside the caller's
JAX program. Three solvers do the work:

- ``simplex/``: exact, in Numba, for the CPU.
- ``jax_simplex``: exact, in pure JAX, for accelerators. ``exact`` makes both differentiable.
- ``sinkhorn``: entropic, on ott-jax. ``sinkhorn_plans`` finds its plans.

Under ``trees_and_lines``, a ``formula`` takes the place of the first two. Its loops are in
``formula_kernels``, and in ``jax_formulas``. ``batches`` maps the JAX solvers over pairs of rows,
and ``tiles`` assembles a matrix.
"""
