"""Empirical risk minimisation over linear scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse, special

from bayesdec._core.arrays import as_floats, as_number, read_only, refuse_rows
from bayesdec._core.errors import InputError, NoEstimateError, listing, warn
from bayesdec._core.labels import (
    labels_by_row,
    row_index,
    unlabelled,
)
from bayesdec._core.numerics.highs import linear_programme
from bayesdec._core.numerics.newton import Run, minimize
from bayesdec._core.options import require_memory
from bayesdec._core.tables import Table, in_order
from bayesdec.losses._grid import require_loss
from bayesdec.losses._margins import MARGIN_LOSSES

# From scores (obs, width): the losses (obs,), gradients (obs, width) and Hessians.
RowLoss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


class LinearObjective:
    """Σ loss(design @ W) + Σ penalty W², as a function of the flattened W (feature, width)."""

    def __init__(self, design: np.ndarray, width: int, loss: RowLoss, penalty: np.ndarray) -> None:
        self.design, self.width, self.loss = design, width, loss
        self.penalty = np.repeat(penalty, width)
        self.penalized = bool(penalty.any())
        self.origin = np.zeros(len(self.penalty))
        self.warped = np.zeros(len(self.penalty), dtype=bool)

    def scores(self, x: np.ndarray) -> np.ndarray:
        return self.design @ x.reshape(-1, self.width)

    def value(self, x: np.ndarray) -> float:
        value = float(self.loss(self.scores(x))[0].sum() + self.penalty @ x**2)
        return np.inf if np.isnan(value) else value

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return (self.design.T @ self.loss(self.scores(x))[1]).ravel() + 2 * self.penalty * x

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        return self.value(x), self.gradient(x)

    def hessian(self, x: np.ndarray) -> np.ndarray:
        by_row, design = self.loss(self.scores(x))[2], self.design
        hessian = np.empty((design.shape[1], self.width) * 2)
        for k, m in np.ndindex(self.width, self.width):
            hessian[:, k, :, m] = (design.T * by_row[:, k, m]) @ design
        return hessian.reshape(len(x), len(x)) + np.diag(2 * self.penalty)

    def curvature(self, x: np.ndarray, direction: np.ndarray) -> float:
        along, by_row = self.scores(direction), self.loss(self.scores(x))[2]
        return float(
            np.einsum("nk,nkm,nm->", along, by_row, along) + 2 * self.penalty @ direction**2
        )


def margin_loss(name: str, sign: np.ndarray, rounding: float = 0.0) -> RowLoss:
    """Return a convex margin loss; the hinge's corner is rounded over a width of `rounding`."""

    def loss(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        m = sign * scores[:, 0]
        if name == "logistic":
            wrong = special.expit(-m)
            parts = np.array([np.logaddexp(0, -m), -wrong, wrong * special.expit(m)]) / np.log(2)
        elif name == "squared":
            parts = np.array([(1 - m) ** 2, 2 * (m - 1), np.full_like(m, 2)])
        elif name == "exponential":
            parts = np.outer([1, -1, 1], np.exp(-m))
        else:
            radius = np.hypot(1 - m, rounding)
            parts = np.array([1 - m + radius, (m - 1) / radius - 1, rounding**2 / radius**3]) / 2
        return parts[0], (sign * parts[1])[:, None], parts[2][:, None, None]

    return loss


def softmax_loss(hit: np.ndarray, power: float | None) -> RowLoss:
    """Return the log loss (no `power`) or an L_p loss of the softmax of the scores.

    With two classes there is one score, the log-odds of class 1.
    """
    binary = hit.shape[1] == 2

    def first_order(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = special.softmax(z, axis=1)
        # |p - hit|, in the tails too.
        miss = np.where(hit, (p * ~hit).sum(axis=1, keepdims=True), p)
        if power is None:
            return -special.log_softmax(z, axis=1)[hit], np.where(hit, -miss, miss)
        each = miss**power / (2 if binary else 1)
        # p × ∂loss/∂p for the other classes, and the same times (1 - p) for the observed one.
        others, own = power * each * ~hit, -power * (each * p)[hit][:, None]
        rest = np.divide(p, miss[hit][:, None], out=np.zeros_like(p), where=miss[hit][:, None] > 0)
        gradient = others - p * others.sum(axis=1, keepdims=True) + own * np.where(hit, 1, -rest)
        return each.sum(axis=1), gradient

    def loss(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z = np.column_stack([np.zeros(len(scores)), scores]) if binary else scores
        values, gradient = first_order(z)
        # Scores have no units, so central differences in them are accurate.
        shifts = 1e-4 * np.eye(z.shape[1])
        slopes = [(first_order(z + h)[1] - first_order(z - h)[1]) / 2e-4 for h in shifts]
        centre = np.eye(z.shape[1]) - 1 / z.shape[1]  # a common shift changes nothing, exactly
        hessian = centre @ np.stack(slopes, axis=1) @ centre
        hessian = (hessian + hessian.swapaxes(1, 2)) / 2
        free = slice(1 if binary else 0, None)
        return values, gradient[:, free], hessian[:, free, free]

    return loss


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


def _read(X: Table, observed: ArrayLike) -> tuple[np.ndarray, np.ndarray, tuple]:
    X = in_order(X, ("obs", "feature"))
    features, obs = as_floats(X, "`X`").astype(float), row_index(X)
    if features.ndim != 2:
        raise InputError(f"`X` must have shape (obs, feature), got {features.shape}.")
    obs = unlabelled(len(features)) if obs is None else obs
    problem = "`X` is missing (NaN) or infinite"
    refuse_rows(~np.isfinite(features), obs, problem, "Fill or drop those rows.")
    codes, labels = labels_by_row(observed, obs, "`observed`")
    if len(labels) < 2:
        raise InputError(f"`observed` must hold at least two classes, got {listing(labels)}.")
    rank, outcomes = pd.factorize(np.array(labels, dtype=object), sort=True)
    return features, rank[codes], tuple(outcomes)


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
