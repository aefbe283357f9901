"""Families of counts and real outcomes. They need NumPy and SciPy only."""
