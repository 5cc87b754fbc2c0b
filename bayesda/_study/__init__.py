"""Questions about the samples, given their distances: groups, ordination and retrieval.

``compare`` tests groups. It takes a ``design`` with its ``covariates``, evens the depths by
``rarefaction``, and builds one ``linear_model``. ``permanova`` asks that whether the groups differ,
and ``changes`` in which bins. ``comparison`` holds the answers, and puts them in words.
"""
