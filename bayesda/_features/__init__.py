"""From documents and images to histograms."""
