"""Figures. Each function draws one, takes ``ax=`` and returns the Axes."""

from bayesdec.plot._compare import compare

__all__ = ["compare"]
