"""``fit``, and the ``Fit`` that it returns: a ``Metric`` that also has a Λ, and perhaps draws.

Start at ``api.fit``. It takes five steps, and each makes one record.

1. **Check.** ``request`` checks the arguments against the tables in ``methods``. They become the
   ``Request``.
2. **Prepare.** The user's table becomes a ``TrainingSet``. ``recipe``, ``choosing_encoding`` and
   ``tuning`` then settle all that the request leaves open, in a ``Recipe``.
3. **Estimate.** ``estimators`` runs a closed form, or one of the ``mixture_methods``. The result is
   an ``Estimate``, which holds the affinities.
4. **Draw.** ``resampling`` adds the draws that come from fitting again.
5. **Record.** ``recording`` makes the ground cost, runs the ``pair_tests``, and builds the ``Fit``.

``result`` is ``Fit`` itself. Its methods use ``summaries``, ``groups``, ``draws``, ``arviz_data``
and ``model_file``.
"""
