"""Losses that are functions of the outcome and the action."""
