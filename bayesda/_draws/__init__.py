"""From draws of a cost, by a sampler or by resampling, to intervals, tested pairs and ArviZ."""
