"""Estimators of Λ. Nothing here knows about transport."""
