"""Exact nearest neighbours, from lower bounds and as few solves as possible."""
