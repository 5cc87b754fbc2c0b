"""Checked tables of histograms, and what is known of their rows.

``checks`` turns a user's table into ``histograms``, and ``partitions`` does so for a table on a
Dask cluster. ``table`` runs a function on either.

``scales`` weighs the rows before they are transported. ``survey``, ``pooling``, ``sampling``,
``counts`` and ``levels`` work on a whole table. ``labels`` describes its rows, and ``matching``
pairs those with the rows by name. ``reading_record`` says how its file was read.
"""
