"""Distributions of an outcome, for blocks of rows and draws."""
