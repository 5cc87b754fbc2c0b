"""``fit``, from a table to a ``Fit``.

``api`` checks the arguments and poses a ``problem``. ``recipes`` picks one of the ``methods`` and a
scale, the method returns an ``estimate``, and ``resampling`` may add draws to it. ``result`` wraps
that one record as a ``Fit``, ``findings`` tabulates it, and ``schema`` saves it.
"""
