"""gain_curve: what changing the action gains, row by row, from the most promising row on."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import InputError
from bayesdec._core.numerics import stats
from bayesdec._decisions.deciding import make_decision
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.listed import best_other
from bayesdec._decisions.loss.argument import AnyLoss, bind_loss
from bayesdec._decisions.state import DecisionState
from bayesdec._evaluation.logged import Propensity, warn_if_thin, with_log
from bayesdec._evaluation.score import read_observed, require_rows
from bayesdec._predictions.cases import Cases
from bayesdec._predictions.responses.response import AnyPredictive, read_prediction
from bayesdec._predictions.state import Part

_HELD = 2**24  # points of the curve × draws; with more, the band is interpolated between points
_FEWEST_POINTS = 200


def gain_curve(
    response: AnyPredictive,
    loss: AnyLoss | None,
    over: Decision | Hashable | ArrayLike,
    observed: ArrayLike | None = None,
    *,
    taken: ArrayLike | None = None,
    propensity: Propensity | None = None,
    hdi_prob: float = stats.HDI_PROB,
) -> pd.DataFrame:
    """Show how many rows are worth treating: the total gain, as more and more rows are changed.

    Rows are ranked by what their best other action is expected to gain over the baseline.

    Parameters
    ----------
    response : Response, Predictive or Forecast
        What may happen to the rows.
    loss : LossMatrix or LossFunction
        As in `decide`.
    over : label, number, array_like of shape (obs,), or Decision
        The baseline, as in `Decision.gain`: what rows get until they are changed.
    observed, taken, propensity : optional
        As in `evaluate`, to add what the ranking really gained.
    hdi_prob : float, default 0.94
        The mass of the band.

    Returns
    -------
    DataFrame
        Indexed by the number of rows changed, from 0 to all. ``expected_gain`` is a total over
        those rows, and ``hdi_low`` and ``hdi_high`` bound it over the posterior. They are NaN for
        a point estimate, and where each row has its own posterior. With `observed` it adds
        ``realized_gain`` and ``realized_gain_se``. A row that has no other allowed action comes
        last, and gains nothing.

    Examples
    --------
    >>> import bayesdec as bd
    >>> frost = bd.Predictive.from_point([0.05, 0.5, 0.2], ["mild", "frost"])
    >>> loss = bd.LossMatrix.from_actions({"leave": {"mild": 0, "frost": 30}, "cover": 2})
    >>> bd.gain_curve(frost, loss, over="leave")["expected_gain"].round(1).tolist()
    [0.0, 13.0, 17.0, 16.5]
    """
    prediction, hdi_prob = read_prediction(response, "response"), stats.read_hdi_prob(hdi_prob)
    require_rows(prediction)
    decided = make_decision(response, bind_loss(loss, prediction))
    state, baseline = decided.beside(over, "`over`")
    cases = None
    if observed is not None:
        cases = read_observed(prediction, observed, can_weigh=False)
        cases = with_log(cases, state.loss, taken, propensity)
    elif taken is not None or propensity is not None:
        raise InputError("`taken` and `propensity` tell how outcomes arose. Pass `observed` too.")

    plans = np.column_stack([baseline, _best_change(decided, state, baseline)])
    before, after = state.expected_of(plans).T
    refuse_rows(np.isinf(before), prediction.obs, "`over` is forbidden", "Take another baseline.")
    is_stuck = (plans[:, 1] == baseline) & (not state.loss.is_free)
    order = np.argsort(np.where(is_stuck, np.inf, after - before), kind="stable")
    trials = np.ones(len(order)) if cases is None else cases.sum_by_row(len(order))
    expected = _running((before - after)[order] * trials[order])
    low, high = expected + _band(state, plans, np.argsort(order), trials, hdi_prob)
    columns = {"expected_gain": expected, "hdi_low": low, "hdi_high": high}
    if cases is not None:
        if cases.logged is not None and cases.logged.is_practice(baseline[cases.row]):
            raise InputError(
                "`over` is what the rows were given, so none shows the outcome of a change. Judge "
                "against a baseline that was fixed beforehand, such as one action; or leave out "
                "`observed`. bd.compare judges a whole policy against what was given."
            )
        warn_if_thin(cases, list(plans.T))
        columns |= _realized(state, plans, np.argsort(order), cases)
    return pd.DataFrame(columns, pd.RangeIndex(len(order) + 1, name="rows_changed"))


def _best_change(decided: DecisionState, state: DecisionState, baseline: np.ndarray) -> np.ndarray:
    """Return each row's best action but the baseline's, among those that the user's loss has.

    A row that has none keeps the baseline's.
    """
    if state.loss.is_free:
        return state.choice
    expected = state.expected.copy()
    expected[:, len(decided.loss.actions) :] = np.inf
    with np.errstate(invalid="ignore"):
        other = best_other(expected, baseline)[0]
    return np.where(np.isinf(expected[np.arange(len(other)), other]), baseline, other)


def _running(values: np.ndarray) -> np.ndarray:
    return np.append(0.0, np.cumsum(values))


def _band(
    state: DecisionState, plans: np.ndarray, rank: np.ndarray, trials: np.ndarray, prob: float
) -> np.ndarray:
    """Return how far the band's ends lie from the expected total, (2, obs + 1)."""
    prediction, n_obs = state.prediction, len(rank)
    weights = prediction.weights
    if not (prediction.has_uncertainty and weights.are_shared):
        return np.full((2, n_obs + 1), np.nan)
    n_points = min(n_obs, max(_FEWEST_POINTS, _HELD // weights.even_shape[1] // weights.n_chain))
    points = np.arange(n_points + 1) * n_obs // n_points
    step, totals = np.searchsorted(points, rank, "right"), np.zeros((len(points), weights.n_sample))

    def work(rows: slice) -> None:
        with np.errstate(invalid="ignore"):
            losses = state.loss.per_draw(Part(prediction, rows), plans[rows])
            gains = np.nan_to_num(losses[:, 0] - losses[:, 1], posinf=0, neginf=0)
        steps, at = np.unique(step[rows], return_inverse=True)
        totals[steps] += scipy.sparse.csr_array((trials[rows], (at, np.arange(len(at))))) @ gains

    prediction.for_each_block(work, "Adding up gains", width=state.loss.width, in_order=True)
    np.cumsum(totals, axis=0, out=totals)
    ends = stats.hdi(weights.resampled(totals[None])[0][:, None], prob).T
    ends = ends - totals @ weights.values()[0]
    return np.array([np.interp(np.arange(n_obs + 1), points, end) for end in ends])


def _realized(
    state: DecisionState, plans: np.ndarray, rank: np.ndarray, cases: Cases
) -> dict[str, np.ndarray]:
    """Add up the paired gains. Their error is that of a sum in which unchanged rows gain zero."""
    before, after = (state.realized(cases, plan) for plan in plans.T)
    order = np.argsort(rank[cases.row], kind="stable")
    gain = np.subtract(before, after, out=np.zeros(len(order)), where=before != after)[order]
    own = cases.count[order] * gain
    if cases.group is None:  # each trial is a group of its own
        size, size_squares, squares = np.ones(len(own)), float(cases.total), own * gain
    else:  # what each case adds to the square of its group's sum
        sizes, group = np.bincount(cases.group, cases.count), cases.group[order]
        so_far = pd.Series(own).groupby(group).cumsum().to_numpy()
        size, size_squares, squares = sizes[group], float(sizes @ sizes), own * (2 * so_far - own)
    ends = np.searchsorted(rank[cases.row][order], np.arange(len(rank) + 1))
    total, squares, cross = (_running(each)[ends] for each in (own, squares, own * size))
    mean, n = total / cases.total, cases.n_independent
    spread = (squares - 2 * mean * cross + mean**2 * size_squares).clip(0)
    error = np.sqrt(spread * n / (n - 1)) if n > 1 else np.where(ends > 0, np.inf, 0.0)
    return {"realized_gain": total, "realized_gain_se": error}
