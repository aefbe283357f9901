"""Figures. Each function draws one, takes ``ax=`` and returns the Axes."""

from bayesdec.plot._compare import compare
from bayesdec.plot._curves import calibration, decision_curve, risk_coverage
from bayesdec.plot._regions import decision_regions
from bayesdec.plot._response import response
from bayesdec.plot._risk import margin_losses, risk_functions, risk_set
from bayesdec.plot._row import expected_loss
from bayesdec.plot._worth import gain, gain_curve, value_of_information

__all__ = [
    "calibration",
    "compare",
    "decision_curve",
    "decision_regions",
    "expected_loss",
    "gain",
    "gain_curve",
    "margin_losses",
    "response",
    "risk_coverage",
    "risk_functions",
    "risk_set",
    "value_of_information",
]
