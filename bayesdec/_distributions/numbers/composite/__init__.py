"""Distributions that are made from others: truncated, transformed, mixed or stacked."""
