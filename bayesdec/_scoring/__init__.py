"""Answering for new rows, from a live fit or a saved one. Nothing here needs PyMC."""
