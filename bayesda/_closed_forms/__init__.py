"""Estimates of the ground cost that need no iteration. docs/default.md gives their formulas.

``moments`` has the cosine between bins and the profiles that are built on it. ``correlation`` fits
the log-ratio scale and correlates the bins on it. ``coordinates`` does either for a wide table,
with no N × N matrix. ``dials`` says how much of the first two the default takes.
"""
