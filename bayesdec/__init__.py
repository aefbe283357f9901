"""From a posterior to the action of least expected loss."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from bayesdec._core.errors import BayesdecError, BayesdecWarning, NoEstimateError
from bayesdec._core.loss import LossMatrix
from bayesdec._core.options import set_options
from bayesdec._core.predictive import Predictive
from bayesdec._decision.decision import Decision, decide
from bayesdec._evaluation.comparison import Comparison, compare
from bayesdec._evaluation.score import Score, evaluate
from bayesdec._inference.fit import Fit, sample
from bayesdec._inference.point import PointEstimate

if _TYPE_CHECKING:
    from bayesdec import plot

__version__ = "1.0.0"

__all__ = [
    "BayesdecError",
    "BayesdecWarning",
    "Comparison",
    "Decision",
    "Fit",
    "LossMatrix",
    "NoEstimateError",
    "PointEstimate",
    "Predictive",
    "Score",
    "compare",
    "decide",
    "evaluate",
    "plot",
    "sample",
    "set_options",
]


def __getattr__(name: str) -> object:
    """Import the public subpackages, and the libraries under them, on first use."""
    if name in __all__:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
