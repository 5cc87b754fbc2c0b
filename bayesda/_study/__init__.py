"""Questions about the samples, given their distances: groups, ordination and retrieval.

``compare`` tests groups. It takes a ``design`` with its ``covariates``, evens the depths by
``rarefaction``, and builds one ``linear_model``. With that model, ``permanova`` tests whether the
groups differ, and ``changes`` finds the bins in which they do. ``comparison`` holds the answers,
and puts them into words.
"""
