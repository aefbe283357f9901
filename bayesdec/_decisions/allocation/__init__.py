"""Decisions under capacities and budgets."""
