"""Earth mover's distances under a cost that is given. Nothing here knows how one is learned.

``api`` has the public calls. They check the cost (``cost``) and the options (``solvers``), and
then go one of two ways: ``tables`` for arrays that can be read, or ``traced`` inside the caller's
JAX program. Three solvers do the work:

- ``simplex/``: exact, in Numba, for the CPU.
- ``jax_simplex``: exact, in pure JAX, for accelerators. ``exact`` makes both differentiable.
- ``sinkhorn``: entropic, on ott-jax. ``sinkhorn_plans`` and ``sinkhorn_newton`` find its plans.

If a ``Metric``'s cost is a tree or a line, ``closed_form/`` takes the place of the first two.
``batches`` maps the JAX solvers over pairs of rows, and ``tiles`` assembles a matrix.
"""
