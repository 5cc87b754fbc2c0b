"""The restricted Dirichlet mixture and its ground cost, as pure functions on arrays."""
