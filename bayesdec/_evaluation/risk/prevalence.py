"""The risk of thresholds on a probability, as the event grows rarer or more common."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import as_labels, plain
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.options import require_memory
from bayesdec._core.result import wrap
from bayesdec._decisions.loss.argument import AnyLoss, bind_table
from bayesdec._evaluation.risk.table import RiskTable, RiskTableState
from bayesdec._predictions.cases import read_cases
from bayesdec._predictions.classes.events import Cutoffs, read_event, read_thresholds
from bayesdec._predictions.classes.predictive import Predictive, read_predictive
from bayesdec._predictions.classes.prevalence import warn_if_far


def prevalence_risk(
    predictive: Predictive,
    loss: AnyLoss | None,
    prevalence: ArrayLike,
    *,
    observed: ArrayLike | None = None,
    thresholds: ArrayLike | None = None,
    event: Hashable | None = None,
) -> RiskTable:
    """Tabulate the mean loss of each threshold at each prevalence of the event.

    The rows of each class stay as they are, and only the classes' shares change. Where the event's
    probability is at least the threshold, a row gets the action that is best under the event;
    elsewhere, the one that is best without it.

    Parameters
    ----------
    predictive : Predictive
        The probabilities that the thresholds will be applied to.
    loss : LossMatrix, LossFunction or None
        With listed actions; None is the 0-1 loss.
    prevalence : array_like
        The shares that the event may have.
    observed : array_like of shape (obs,), or DataFrame, optional
        The rows' outcomes, as in `evaluate`. Without them, each row belongs to each class by the
        model's own probability, which trusts its calibration on these rows.
    thresholds : array_like, optional
        By default 0, 0.01 … 1. A rare event needs finer ones.
    event : label, optional
        With two outcomes, by default the second. Several others keep their proportions.

    Returns
    -------
    RiskTable
        Prevalences × thresholds.

    Examples
    --------
    >>> import bayesdec as bd
    >>> risks, y = bd.Predictive.from_point([0.1, 0.3, 0.6, 0.8]), [0, 1, 0, 1]
    >>> bd.prevalence_risk(risks, None, [0.1, 0.9], observed=y, thresholds=[0.2, 0.7]).values
    threshold    0.2   0.7
    prevalence
    0.1         0.45  0.05
    0.9         0.05  0.45
    """
    prediction = read_predictive(predictive)
    k, shares = read_event(prediction, event), _read_shares(prevalence, prediction.outcomes)
    t = np.arange(101) / 100 if thresholds is None else read_thresholds(thresholds)
    if not len(t):
        raise InputError("`thresholds` is empty. List at least one.")
    require_memory(24.0 * len(shares) * len(t), "The table of risks", "Use fewer thresholds.")
    rules = as_labels(t, "`thresholds`").rename("threshold")
    bound = bind_table(loss, prediction.outcomes, prediction.obs)
    p = members = prediction.average().probability
    if observed is not None:
        cases = read_cases(observed, prediction.outcomes, prediction.obs)
        members = np.zeros(p.shape)
        members[cases.row, cases.outcome] = cases.count
    elif len(p) and prediction.source.facts.prevalence is not None:
        remedy = "Pass `observed`, or the predictive as it was before with_prevalence."
        warn_if_far(prediction, p.mean(axis=0), len(p), "The predictive", remedy)

    is_event = np.arange(prediction.n_outcome) == k
    groups = [members * ~is_event, members * is_event]
    if not all(group.any() for group in groups):
        raise InputError(
            f"These rows need both the event {plain(prediction.outcomes[k])!r} and another "
            "outcome, since each class's risk is measured on its own rows."
        )
    others = np.where(p[:, ~is_event].any(axis=1, keepdims=True), p, 1) * ~is_event
    waiting = bound.by_outcome(last_least(_weighted(others[..., None], bound.values).sum(axis=1)))
    acting = bound.by_outcome(np.broadcast_to(last_least(bound.values[:, k]), prediction.n_obs))
    cutoffs, risk = Cutoffs.of(prediction, k, t), np.zeros((len(shares), len(t)))
    for group, share in zip(groups, (1 - shares, shares), strict=True):
        above, below = (_weighted(group, losses).sum(axis=1) for losses in (acting, waiting))
        mean = (cutoffs.sum_above(above) + cutoffs.sum_below(below)) / group.sum()
        risk += _weighted(share[:, None], mean)
    return wrap(
        RiskTable,
        RiskTableState(risk, as_labels(shares, "`prevalence`").rename("prevalence"), rules),
    )


def _read_shares(prevalence: ArrayLike, outcomes: pd.Index) -> np.ndarray:
    is_series = isinstance(prevalence, pd.Series) and set(prevalence.index) == set(outcomes)
    is_by_outcome = is_series and np.isclose(np.asarray(prevalence).sum(), 1)
    if isinstance(prevalence, Mapping) or is_by_outcome:
        raise InputError(
            "`prevalence` must list the event's shares, as in [0.02, 0.1], not each outcome's."
        )
    shares = np.atleast_1d(as_floats(prevalence, "`prevalence`")).astype(float)
    if shares.ndim != 1 or not len(shares) or not ((shares >= 0) & (shares <= 1)).all():
        raise InputError(f"`prevalence` must list shares in [0, 1], got {listing(shares.flat)}.")
    return shares


def _weighted(weights: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Multiply, so that a forbidden action costs nothing where it has no weight."""
    return weights * np.where(weights > 0, losses, 0.0)
