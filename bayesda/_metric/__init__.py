"""``Metric``: all that can be measured once there is a ground cost, whoever made it.

A ``space`` is the bins, the scale on which a row is weighed, and a ``ground_cost``. ``metric``
puts the public methods on one, and ``index`` keeps a table ready for ``search/``. ``schema`` and
``matrix_file`` write them and their distances to files.
"""
