"""The summed loss of linear scores, with the derivatives that Newton's method needs."""

from collections.abc import Callable

import numpy as np
from scipy import special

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
        miss = np.where(
            hit, (p * ~hit).sum(axis=1, keepdims=True), p
        )  # |p - hit|, in the tails too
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
