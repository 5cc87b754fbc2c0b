"""Errors, limits, atomic files, threads and progress. It knows nothing of histograms."""
