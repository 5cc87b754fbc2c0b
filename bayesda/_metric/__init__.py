"""``Metric``: all that can be measured once there is a ground cost, whoever made it.

A ``metric`` has its ``bins``, the scale on which a row is weighed, and one of the ``ground_costs``.

- ``traced`` measures rows inside a JAX program. ``plans``, ``barycentre`` and ``vectors`` serve the
  methods that give those.
- ``own_costs`` checks a user's cost, and ``phylogeny`` reads a tree.
- ``index`` keeps a table ready for ``search/``, and ``row_names`` keeps the names of its rows.
- ``metric_file`` saves metrics and indexes, and ``distance_file`` saves a large matrix.

Nothing here knows how a cost is learned, or that it may be uncertain. That is ``_fitting``'s job.
"""
