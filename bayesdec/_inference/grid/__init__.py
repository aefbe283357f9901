"""Exact posteriors on grids."""
