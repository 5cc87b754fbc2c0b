"""``Metric``: bins, pooling, row scale and cost, and all that can be measured with them."""
