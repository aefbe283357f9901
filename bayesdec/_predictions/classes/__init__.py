"""Predictives: class probabilities for every draw and row."""
