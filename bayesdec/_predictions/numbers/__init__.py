"""Forecasts: the distribution of a count or a real number, for every draw and row."""
