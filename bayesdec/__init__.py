"""From a posterior to the action of least expected loss."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from bayesdec._base.errors import BayesdecError, BayesdecWarning, NoEstimateError
from bayesdec._base.options import set_options
from bayesdec._decision.allocation.allocation import Allocation, allocate
from bayesdec._decision.deciding import choose, decide, decide_draws
from bayesdec._decision.decision import Decision
from bayesdec._decision.information.value import value_of_information
from bayesdec._evaluation.benefit import decision_curve
from bayesdec._evaluation.bias_variance import bias_variance
from bayesdec._evaluation.calibration import calibration, loss_calibration
from bayesdec._evaluation.comparison import Comparison, compare
from bayesdec._evaluation.score import Score, evaluate
from bayesdec._evaluation.selective import RiskCoverage, compare_selective, risk_coverage
from bayesdec._forecast.forecast import Forecast, LooForecast
from bayesdec._inference.fit import Fit, sample
from bayesdec._inference.grid.axes import grid
from bayesdec._inference.grid.fit import GridFit, fit_grid
from bayesdec._inference.optimize.estimate import PointEstimate
from bayesdec._loss.functions.function import LossFunction
from bayesdec._loss.matrix import LossMatrix
from bayesdec._predictive.predictive import LooPredictive, Predictive
from bayesdec._report.page import report
from bayesdec._risk.classifiers import bayes_error, cover_hart_bounds, excess_risk, risk_table
from bayesdec._risk.minimax import Minimax, minimax_decision, minimax_rule
from bayesdec._risk.prevalence import prevalence_risk
from bayesdec._risk.table import RiskTable
from bayesdec._serving.saved import SavedFit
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
    "grid",
    "load",
    "loss_calibration",
    "losses",
    "minimax_decision",
    "minimax_rule",
    "plot",
    "prevalence_risk",
    "procedure_risk",
    "report",
    "risk_coverage",
    "risk_table",
    "sample",
    "set_options",
    "value_of_information",
]


def __getattr__(name: str) -> object:
    """Import the public subpackages, and the libraries under them, on first use."""
    if name in __all__:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
