"""Scoring rules, margin losses, and empirical risk minimisation.

The functions take arrays and return one value per row; classes are numbered from 0. For the
softmax and the sigmoid, use ``scipy.special.softmax`` and ``scipy.special.expit``.
"""

from bayesdec.losses._grid import GridMinimizer, erm_grid
from bayesdec.losses._information import cross_entropy, entropy, kl_divergence, softmax_jacobian
from bayesdec.losses._linear import LinearMinimizer, erm_linear
from bayesdec.losses._margins import (
    exponential_margin,
    hinge_margin,
    logistic_margin,
    squared_margin,
    zero_one_margin,
)
from bayesdec.losses._scores import Propriety, brier, check_proper, log_loss, lp_loss, zero_one

__all__ = [
    "GridMinimizer",
    "LinearMinimizer",
    "Propriety",
    "brier",
    "check_proper",
    "cross_entropy",
    "entropy",
    "erm_grid",
    "erm_linear",
    "exponential_margin",
    "hinge_margin",
    "kl_divergence",
    "log_loss",
    "logistic_margin",
    "lp_loss",
    "softmax_jacobian",
    "squared_margin",
    "zero_one",
    "zero_one_margin",
]
