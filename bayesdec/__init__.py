"""From a posterior to the action of least expected loss."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from bayesdec._core.errors import BayesdecError, BayesdecWarning, NoEstimateError
from bayesdec._core.options import set_options
from bayesdec._decisions.allocation.allocation import Allocation, allocate
from bayesdec._decisions.deciding import choose, decide, decide_draws
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.information.value import value_of_information
from bayesdec._decisions.loss.functions.function import LossFunction
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._evaluation.benefit import decision_curve
from bayesdec._evaluation.bias_variance import bias_variance
from bayesdec._evaluation.calibration import calibration, loss_calibration
from bayesdec._evaluation.comparison import Comparison, compare
from bayesdec._evaluation.gain_curve import gain_curve
from bayesdec._evaluation.risk.classifiers import (
    bayes_error,
    cover_hart_bounds,
    excess_risk,
    risk_table,
)
from bayesdec._evaluation.risk.minimax import Minimax, minimax_decision, minimax_rule
from bayesdec._evaluation.risk.prevalence import prevalence_risk
from bayesdec._evaluation.risk.table import RiskTable
from bayesdec._evaluation.score import Score, evaluate
from bayesdec._evaluation.selective.curve import RiskCoverage, compare_selective, risk_coverage
from bayesdec._evaluation.stacking import mix, stacking_weights
from bayesdec._models.fit import Fit, sample
from bayesdec._models.grid.axes import grid
from bayesdec._models.grid.fit import GridFit, fit_grid
from bayesdec._models.optimize.estimate import PointEstimate
from bayesdec._predictions.classes.predictive import LooPredictive, Predictive
from bayesdec._predictions.numbers.forecast import Forecast, LooForecast
from bayesdec._predictions.responses.response import Response
from bayesdec._report.page import report
from bayesdec._scoring.saved_fit import SavedFit
from bayesdec._workflows.cross_validation import cross_validate
from bayesdec._workflows.loading import load
from bayesdec._workflows.partitions import decide_dask
from bayesdec._workflows.procedures import procedure_risk

if _TYPE_CHECKING:
    from bayesdec import estimators, losses, plot

__version__ = "2.0.0"

__all__ = [
    "Allocation",
    "BayesdecError",
    "BayesdecWarning",
    "Comparison",
    "Decision",
    "Fit",
    "Forecast",
    "GridFit",
    "LooForecast",
    "LooPredictive",
    "LossFunction",
    "LossMatrix",
    "Minimax",
    "NoEstimateError",
    "PointEstimate",
    "Predictive",
    "Response",
    "RiskCoverage",
    "RiskTable",
    "SavedFit",
    "Score",
    "allocate",
    "bayes_error",
    "bias_variance",
    "calibration",
    "choose",
    "compare",
    "compare_selective",
    "cover_hart_bounds",
    "cross_validate",
    "decide",
    "decide_dask",
    "decide_draws",
    "decision_curve",
    "estimators",
    "evaluate",
    "excess_risk",
    "fit_grid",
    "gain_curve",
    "grid",
    "load",
    "loss_calibration",
    "losses",
    "minimax_decision",
    "minimax_rule",
    "mix",
    "plot",
    "prevalence_risk",
    "procedure_risk",
    "report",
    "risk_coverage",
    "risk_table",
    "sample",
    "set_options",
    "stacking_weights",
    "value_of_information",
]


def __getattr__(name: str) -> object:
    """Import the public subpackages, and the libraries under them, on first use."""
    if name in __all__:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
