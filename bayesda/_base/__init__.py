"""Plumbing shared by every layer. It knows nothing of the model."""
