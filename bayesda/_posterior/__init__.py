"""From draws to intervals, predictive checks and ArviZ data."""
