"""``fit``, from a table to a ``Fit``.

``api`` checks the arguments, and ``posing`` turns the table into a ``problem``. ``recipes`` picks
one of the ``methods`` and a scale, the method returns an ``estimate``, and ``resampling`` may add
draws. ``result`` wraps that record as a ``Fit``, ``findings`` tabulates it, ``schema`` saves it.
"""
