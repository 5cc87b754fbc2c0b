"""The paper's model, end to end: Wang, Zha and Qin, "Dirichlet Aggregation", ICML 2007.

A histogram d over N bins is drawn from one of N Dirichlet distributions, each as likely as the
next. Component i has the parameters λᵢ₁ … λᵢN, where Λ is symmetric and has a unit diagonal:

    p(d | Λ) = (1/N) Σᵢ Dirichlet(d | λᵢ)                                        equation (8)

A large λᵢⱼ says that bins i and j share their mass, so moving it between them should be cheap.

The model:

- ``parameters``: Λ, its free entries θ, and the bins that were used.
- ``density``: equations (3) to (8), for proportions and for counts, and draws from them.
- ``distributions``: the same, as NumPyro distributions.
- ``cost_from_affinity``: from Λ to the cost −log λ of the earth mover's distance.

Its estimate by EM, the paper's section 3.3:

- ``encoding``: a table's rows as the likelihood reads them.
- ``xla_blocks``: those rows in the fixed shapes that XLA needs.
- ``e_step``: responsibilities, and the sums over rows. ``e_step_numba`` is its twin for a CPU.
- ``likelihood``: those sums for a whole table, over threads or devices.
- ``m_step``: a Newton step in θ.
- ``em``: the iteration. ``em_traced`` is ``bayesda.em``, and ``em_literal`` the paper's as printed.
- ``modes``: the search among the likelihood's many maxima.
- ``scoring``: the likelihood and the responsibilities of new rows.

Its fit to tables that it does not describe as they are, which the paper does not have:

- ``trial``: whether it describes a table's rows as they are.
- ``sharpening``: gives any table's rows the form that the model expects.
- ``triples``: the likelihood of three tokens from each such row, and its E-step.
- ``effective_size``: a table's counts of triples, and how many independent ones they are worth.
- ``hierarchy``: the prior under which pairs spread round the levels of their bins.
- ``held_out``: how far they spread, and what that gains, by cross-validation.

Its posterior, which the paper does not have:

- ``prior`` and ``posterior``: the log-density of θ, for our sampler and as a NumPyro model.
- ``laplace``: the Gaussian at each mode.
- ``nuts``: the sampler, and the diagnostics of its chains.
- ``predictive``: does the fitted model reproduce the table?
"""
