"""Selective classification: acting only on the surest rows."""
