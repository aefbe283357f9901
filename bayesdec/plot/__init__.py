"""Figures. Each function draws one, takes ``ax=`` and returns the Axes."""

from bayesdec.plot._compare import compare
from bayesdec.plot._risk import margin_losses, risk_functions, risk_set

__all__ = ["compare", "margin_losses", "risk_functions", "risk_set"]
