"""Hand-written PyMC models."""
