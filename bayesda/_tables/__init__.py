"""Checked histograms, local or in Dask partitions, behind the one interface of ``table``."""
