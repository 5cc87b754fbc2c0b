"""``fit``, and the ``Fit`` that it returns: a ``Metric`` that also has a Λ, and perhaps draws.

Start at ``api.fit``. It takes five steps, and passes three records between them.

1. **Check.** ``settings`` checks the arguments against the table of ``methods``. They become the
   ``Settings``.
2. **Prepare.** ``training_set`` turns the user's table into a ``TrainingSet``. ``choosing``,
   ``choosing_encoding`` and ``tuning`` then replace each "auto" in the settings with a choice.
3. **Estimate.** ``estimators`` runs a closed form, or one of the ``mixture_methods``. The result is
   an ``Estimate``, which holds the affinities.
4. **Draw.** ``resampling`` adds the draws that come from fitting again.
5. **Record.** ``recording`` makes the ground cost, runs the ``pair_tests``, and builds the ``Fit``.

``result`` is ``Fit`` itself. Its methods use ``summaries``, ``groups``, ``draws``, ``arviz_data``
and ``model_file``.
"""
