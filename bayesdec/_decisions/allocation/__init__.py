"""Decisions for all rows together: under capacities or a budget, or cautious."""
