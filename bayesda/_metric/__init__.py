"""``Metric``: all that can be measured once there is a ground cost, whoever made it.

A metric is defined by its ``spec``: the ``bins``, the scale on which a row is weighed, and a
``ground_cost``, which is a ``cost_matrix``, has ``coordinates``, or is a ``tree_cost`` or a
``flat_cost``.

- ``metric`` has the public methods. ``measuring``, ``plans``, ``barycentre`` and ``traced`` do
  their work.
- ``own_costs`` checks a user's cost, ``phylogeny`` reads a tree, and ``tips`` matches tables to it.
- ``energy`` and ``tree_vectors`` make vectors that keep a row's shape, on a grid and on a tree.
- ``index`` keeps a table ready for ``search/``, and ``row_names`` keeps the names of its rows.
- ``schema`` saves metrics and indexes, and ``matrix_file`` saves a large matrix of distances.

Nothing here knows how a cost is learned, or that it may be uncertain. That is ``_fitting``'s job.
"""
