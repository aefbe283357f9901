"""Empirical risk minimisation over linear scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from bayesdec._core.arrays import as_floats, as_number, read_only, refuse_rows
from bayesdec._core.errors import InputError, NoEstimateError, listing, warn
from bayesdec._core.labels import as_column, factorize, row_index, row_order, unlabelled
from bayesdec._core.numerics.highs import linear_programme
from bayesdec._core.numerics.newton import Run, minimize
from bayesdec._core.options import require_memory
from bayesdec._core.tables import in_order
from bayesdec.losses._grid import require_loss
from bayesdec.losses._margins import MARGIN_LOSSES
from bayesdec.losses._objective import LinearObjective, margin_loss, softmax_loss


@dataclass(frozen=True, eq=False)
class LinearMinimizer:
    """The linear score ``X @ coef + intercept`` of least empirical risk. See `erm_linear`.

    Attributes
    ----------
    coef : ndarray of shape (feature,) or (feature, outcome)
        With two classes, a positive score favours the second.
    intercept : ndarray of shape () or (outcome,)
    outcomes : tuple
        The class labels, sorted.
    risk : float
        The mean loss, without the penalty.
    local : bool
        The loss is not convex, so a better optimum may exist.

    Examples
    --------
    >>> import bayesdec as bd
    >>> best = bd.losses.erm_linear([[-1], [1]], ["no", "yes"], "squared")
    >>> best.coef, best.outcomes, best.local
    (array([1.]), ('no', 'yes'), False)
    """

    coef: np.ndarray
    intercept: np.ndarray
    outcomes: tuple
    risk: float
    local: bool


def erm_linear(
    X: ArrayLike,
    observed: ArrayLike,
    loss: str = "log",
    *,
    l2: float = 0.0,
    power: float = 1.0,
    intercept: bool = True,
) -> LinearMinimizer:
    """Minimise the mean loss of linear scores, plus ``l2`` × the sum of squared coefficients.

    Parameters
    ----------
    X : array_like of shape (obs, feature)
        Features, on any scale.
    observed : array_like of shape (obs,)
        Class labels.
    loss : str, default "log"
        As in `erm_grid`, except ``"zero_one"``. Scoring rules apply to the sigmoid or softmax
        of the scores, so ``"log"`` gives the MLE. ``"brier"`` and ``"lp"`` are not convex in
        the coefficients: their optimum is local, and a warning says so.
    l2 : float, default 0
        The weight of the penalty, which spares the intercept.
    power : float, default 1
        The exponent of ``"lp"``.
    intercept : bool, default True
        Whether to fit one.

    Returns
    -------
    LinearMinimizer

    Raises
    ------
    NoEstimateError
        If there is no minimiser, as for the log loss on separable rows without a penalty.

    Examples
    --------
    >>> import bayesdec as bd
    >>> X, y = [[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1]
    >>> bd.losses.erm_linear(X, y).coef.round(4)  # ln 2
    array([0.6931])
    """
    l2 = as_number(l2, "l2", low=0, high=1e300)
    power = as_number(power, "power", low=0, strict=True)
    features, codes, outcomes = _read(X, observed)
    require_loss(loss, len(outcomes))
    if loss == "zero_one":
        raise InputError("The 0-1 loss has no slope to follow. Use erm_grid, or a convex loss.")
    size = (features.shape[1] + 1) * (len(outcomes) if len(outcomes) > 2 else 1)
    require_memory(
        32.0 * (size**2 + len(codes) * len(outcomes) ** 2),
        f"The curvature in {size:,} coefficients",
        "Use fewer features or classes.",
    )
    design = np.column_stack([features, np.ones((len(codes), int(intercept)))])
    penalty = len(codes) * l2 * (np.arange(design.shape[1]) < features.shape[1])
    sign, width = 2.0 * codes - 1, 1 if len(outcomes) == 2 else len(outcomes)
    hit, local = codes[:, None] == np.arange(len(outcomes)), loss in ("brier", "lp")

    if loss == "hinge":
        x = _hinge(design, sign, penalty)
    elif loss in MARGIN_LOSSES:
        f = LinearObjective(design, 1, margin_loss(loss, sign), penalty)
        x = _verified(minimize(f, f.origin), loss)
    else:
        f = LinearObjective(design, width, softmax_loss(hit, None), penalty)
        run = minimize(f, f.origin)
        if local:
            starts = [f.origin] + [k * run.x for k in (1, 4) if run.status == "minimum"]
            f.loss = softmax_loss(hit, 2.0 if loss == "brier" else power)
            run = min((minimize(f, start) for start in starts), key=lambda end: end.value)
        x = _verified(run, loss)
    if loss in MARGIN_LOSSES:
        risk = MARGIN_LOSSES[loss](sign * (design @ x)).mean()
    else:
        risk = f.loss(f.scores(x))[0].mean()
    if local:
        warn(f"The {loss!r} loss is not convex in the coefficients, so this optimum is local.")

    matrix = x.reshape(-1, width)
    matrix = matrix[:, 0] if width == 1 else matrix - matrix.mean(axis=1, keepdims=True)
    offset = np.array(matrix[-1]) if intercept else np.zeros(matrix.shape[1:])
    coef = matrix[: features.shape[1]]
    return LinearMinimizer(read_only(coef), read_only(offset), outcomes, float(risk), local)


def _read(X: Any, observed: Any) -> tuple[np.ndarray, np.ndarray, tuple]:
    X = in_order(X, ("obs", "feature"))
    features, obs = as_floats(X, "`X`").astype(float), row_index(X)
    if features.ndim != 2:
        raise InputError(f"`X` must have shape (obs, feature), got {features.shape}.")
    obs = unlabelled(len(features)) if obs is None else obs
    problem = "`X` is missing (NaN) or infinite"
    refuse_rows(~np.isfinite(features), obs, problem, "Fill or drop those rows.")
    column, index = as_column(observed, "`observed`")
    order = row_order(index, len(column), obs, "`observed`")
    codes, labels = factorize(column, index, "`observed`")
    if len(labels) < 2:
        raise InputError(f"`observed` must hold at least two classes, got {listing(labels)}.")
    rank, outcomes = pd.factorize(np.array(labels, dtype=object), sort=True)
    return features, rank[codes][order], tuple(outcomes)


def _verified(run: Run, loss: str) -> np.ndarray:
    if run.status == "minimum":
        return run.x
    cause = (
        "it keeps falling as the coefficients grow, as happens when the classes are separable"
        if run.status == "drift"
        else "the optimiser got stuck before it could verify one"
    )
    raise NoEstimateError(f"The {loss!r} loss has no minimiser here: {cause}. Set `l2` above 0.")


def _hinge(design: np.ndarray, sign: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Minimise the hinge loss: as a linear programme, or with its corner ever less rounded."""
    n_obs, n_features = design.shape
    if not penalty.any():
        scale = np.maximum(np.abs(design).max(axis=0), 1e-300)
        found = linear_programme(
            np.append(np.zeros(n_features), np.ones(n_obs)),
            A_ub=sparse.hstack([-sign[:, None] * design / scale, -sparse.eye_array(n_obs)]),
            b_ub=-np.ones(n_obs),
            bounds=[(None, None)] * n_features + [(0, None)] * n_obs,
        )
        return found.x[:n_features] / scale
    x = np.zeros(n_features)
    for rounding in 10.0 ** -np.arange(8):
        run = minimize(LinearObjective(design, 1, margin_loss("hinge", sign, rounding), penalty), x)
        if run.status != "minimum" and rounding < 1e-4:
            break  # the last verified optimum is within its rounding of the hinge's
        x = _verified(run, "hinge")
    return x
