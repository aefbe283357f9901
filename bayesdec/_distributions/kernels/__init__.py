"""Numba kernels for large jobs. NumPy code elsewhere defines what each computes."""
