"""Empirical risk minimisation over finitely many hypotheses."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.errors import InputError, NoEstimateError, require_option
from bayesdec._core.numerics.ties import last_least
from bayesdec._distributions.categorical import Categorical
from bayesdec._predictions.cases import read_cases
from bayesdec._predictions.classes.predictive import Predictive, read_predictive
from bayesdec.losses._margins import MARGIN_LOSSES
from bayesdec.losses._scores import brier, lp_loss, zero_one

LOSSES = ["log", "brier", "lp", *MARGIN_LOSSES]


@dataclass(frozen=True, eq=False)
class GridMinimizer:
    """The hypothesis of least empirical risk. See `erm_grid`.

    Attributes
    ----------
    label : label
        Its parameter values, or its number.
    point : int
        Its position, as in ``thetas.isel(point=...)``.
    risk : float
        Its mean loss.
    risks : Series
        The mean loss of every hypothesis.

    Examples
    --------
    >>> import bayesdec as bd
    >>> coins = bd.Predictive.from_hypotheses([[[0.5, 0.5]], [[0.0, 1.0]]], [1, 1])
    >>> bd.losses.erm_grid(coins, [0], "brier")
    GridMinimizer(label=0, point=0, risk=0.25)
    """

    label: Hashable
    point: int
    risk: float
    risks: pd.Series = field(repr=False)


def erm_grid(
    hypotheses: Predictive, observed: ArrayLike, loss: str | Callable = "log", *, power: float = 1.0
) -> GridMinimizer:
    """Find the hypothesis with the least mean loss on observed rows. Ties go to the last.

    Parameters
    ----------
    hypotheses : Predictive
        As from ``fit.predictive(data, using=thetas)``. Its weights are ignored.
    observed : array_like of shape (obs,), or DataFrame
        Outcome labels, or a table of their counts.
    loss : str or callable, default "log"
        A scoring rule: ``"log"``, ``"brier"``, ``"lp"``, ``"zero_one"``, or a function like
        `brier`. Or, for two classes, a loss of the margin, the log-odds of the observed
        class: ``"logistic"``, ``"squared"``, ``"hinge"`` or ``"exponential"``.
    power : float, default 1
        The exponent of ``"lp"``.

    Returns
    -------
    GridMinimizer

    Examples
    --------
    >>> import bayesdec as bd
    >>> coins = bd.Predictive.from_hypotheses([[[1 - p, p]] * 4 for p in (0.5, 0.75, 1)], [1] * 3)
    >>> [bd.losses.erm_grid(coins, [1, 1, 1, 0], loss).point for loss in ("log", "lp")]
    [1, 2]
    """
    prediction = read_predictive(hypotheses, "hypotheses")
    if not prediction.n_obs:
        raise InputError("There are zero rows, so no mean loss is defined. Pass at least one.")
    cases = read_cases(observed, prediction.outcomes, prediction.obs)
    rules: dict[str, Callable] = {
        "brier": brier,
        "lp": partial(lp_loss, power=power),
        "zero_one": zero_one,
    }
    if not callable(loss):
        require_loss(loss, prediction.n_outcome)
    rule = loss if callable(loss) else rules.get(loss)
    prediction.average()
    total = np.zeros(prediction.n_sample)

    def work(rows: slice) -> None:
        own = slice(*np.searchsorted(cases.row, [rows.start, rows.stop]))
        block = prediction.source.block(rows).select(lambda v: v[cases.row[own] - rows.start])
        if own.start < own.stop:
            total[:] += cases.count[own] @ _losses(block, cases.outcome[own], loss, rule)

    prediction.for_each_block(work, "Scoring hypotheses", in_order=True)
    risks = pd.Series(total / cases.total, prediction.hypotheses, name="risk")
    if np.isnan(total).any():
        raise InputError("`loss` returned NaN. It must give a number for every forecast.")
    if np.isinf(total).all():
        raise NoEstimateError("Every hypothesis has infinite loss, so none is best.")
    point = int(last_least(total))
    return GridMinimizer(risks.index[[point]].tolist()[0], point, float(risks.iloc[point]), risks)


def require_loss(loss: str, n_outcomes: int) -> None:
    """Refuse an unknown loss, and a margin loss for more than two classes."""
    require_option(loss, LOSSES, "loss")
    if loss in MARGIN_LOSSES and loss != "zero_one" and n_outcomes != 2:
        raise InputError(
            f"The margin loss {loss!r} needs two classes, got {n_outcomes}. Use 'log' or 'brier'."
        )


def _losses(
    block: Categorical, codes: np.ndarray, loss: object, rule: Callable | None
) -> np.ndarray:
    """Return the loss (obs, hypothesis)."""
    if rule is not None:
        p = block.probabilities().swapaxes(1, 2)
        flat = rule(p.reshape(-1, p.shape[2]), np.repeat(codes, p.shape[1]))
        return np.reshape(flat, p.shape[:2])
    log_p, rows = block.log_probabilities(), np.arange(len(codes))
    if loss == "log":
        return -log_p[rows, codes]
    with np.errstate(over="ignore"):
        return MARGIN_LOSSES[str(loss)](log_p[rows, codes] - log_p[rows, 1 - codes])
