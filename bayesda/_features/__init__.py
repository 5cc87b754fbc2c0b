"""Turn documents and images into histograms."""
