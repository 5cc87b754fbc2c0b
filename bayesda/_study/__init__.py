"""Questions about the samples, given their distances: groups, ordination and retrieval."""
