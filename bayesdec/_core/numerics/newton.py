"""A damped Newton method that tells a minimum from a slope that merely flattens.

A small gradient proves nothing: under separation the gradient vanishes while the coefficients
grow for ever. At a true minimum the curvature is the same one Newton step further on; on an
exponential tail it has fallen to 1/e. That test, made in coordinates scaled by the Hessian's
diagonal, does not depend on the units of the features. SciPy's optimisers offer no such
verdict, so they only provide a head start for large problems.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

import numpy as np
import scipy

Status = Literal["minimum", "drift", "unbounded", "stuck"]
Trend = Literal["steady", "drifting", "unclear"]

# The Newton decrement, which is twice the gain still expected.
_SUSPECT = 1e-6  # a drift is looked for from here on, before rounding hides it
_SMALL = 1e-10  # a verdict is sought
_EXHAUSTED = 1e-22  # nothing is left to gain
# The ratio of the curvature one step on to that here, and the step's reach.
_STEADY_RATIO = 0.1  # so near 1 at a minimum
_SAME_RATIO = 1e-3  # so near 1 that the Hessian serves again
_DRIFT_RATIOS = (0.05, 0.9)  # around the 1/e of an exponential tail
_NO_REACH, _LONG_REACH = 1e-9, 1e-2
# Steps in a row that it takes.
_STEADY_STEPS, _EXHAUSTED_STEPS, _DRIFTING_STEPS = 4, 2, 2
_MOST_STEPS = 300  # of one descent
_MANY, _LONG = 12, 50  # parameters, and steps
_LOOK_AHEAD = 30  # along a drift, in which the value must not rise again
# Eigenvalues of the scaled Hessian, and the slopes along them that are rounding error.
_FLAT, _FLAT_NOISE = 1e-13, 1e-9  # relative to the largest: such a direction does not matter
_SOFT, _SOFT_NOISE = 1e-7, 1e-12  # a negative one above this is no saddle
_SIDEWAYS = 10.0 ** np.arange(1, 10)  # the lengths at which such a direction is probed
_ROUNDING = 1e-13  # of the value
# Warped coordinates.
_STRIDE = 3.0  # the longest step
_FAR = 25.0  # this far from its origin it is at the edge of its support
_OUTWARD = 1e-3  # the slope there that shows the value to be unbounded

_ENOUGH_GAIN = 0.05  # the share of the promised gain that a damped step must deliver
_HEAD_START = 40  # parameters above which BFGS goes first, as Hessians get expensive
_DEFINITE = 1e-6  # the least eigenvalue of a scaled Hessian whose minimum is clearly isolated
# The steps and the final slope of BFGS: from a start, and back to a known minimum.
_HEAD, _RETURN = (500, 1e-4), (30, 3e-3)
_DENSE = 300  # parameters up to which plain BFGS is cheap
_ARRIVED = 1e-2


class Objective(Protocol):
    """A twice differentiable function to minimise."""

    origin: np.ndarray  # a typical point
    penalized: bool  # by a prior, however weak, so that a long drift may yet come to an end
    warped: np.ndarray  # coordinates such as log σ, in which infinity is the edge of a support

    def value(self, x: np.ndarray) -> float: ...
    def gradient(self, x: np.ndarray) -> np.ndarray: ...
    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]: ...
    def hessian(self, x: np.ndarray) -> np.ndarray: ...
    def curvature(self, x: np.ndarray, direction: np.ndarray) -> float: ...


class Run(NamedTuple):
    """Where a descent ended, and why.

    ``minimum``: verified. ``drift``: the value keeps falling, ever more slowly, along `step`.
    ``unbounded``: it falls without limit along `step`. ``stuck``: no verdict was reached.
    """

    status: Status
    x: np.ndarray
    value: float
    step: np.ndarray
    scale: np.ndarray  # the square root of the largest curvature seen in each coordinate
    hessian: np.ndarray  # the last one
    is_exhausted: bool  # stuck, but still descending


def minimize(
    f: Objective,
    x: np.ndarray,
    on_step: Callable[[], object] = lambda: None,
    *,
    is_costly: bool = False,
) -> Run:
    """Descend from `x` until there is a verdict. `is_costly` says that even a small Hessian is."""
    largest = np.zeros_like(x)
    with np.errstate(all="ignore"):
        if (len(x) > _HEAD_START or is_costly) and np.isfinite(f.value(x)):
            hessian = f.hessian(x)
            largest = np.abs(np.nan_to_num(hessian.diagonal(), posinf=0, neginf=0))
            x = _head_start(f, x, hessian, *_HEAD)
        return _descend(f, x, largest, on_step)


def leads_to(f: Objective, x: np.ndarray, run: Run) -> bool:
    """Tell cheaply that `x` descends to a run's isolated minimum. False is no verdict."""
    if len(x) <= _HEAD_START or run.status != "minimum" or _root(run.hessian, run.scale) is None:
        return False
    with np.errstate(all="ignore"):
        miss = _head_start(f, x, run.hessian, *_RETURN) - run.x
    return bool(np.abs(miss).max() < _ARRIVED and miss @ run.hessian @ miss < _ARRIVED)


def is_large_likelihood(f: Objective) -> bool:
    """Tell whether descents without end are both likely and costly, so that they are cut short."""
    return not f.penalized and len(f.origin) > _MANY


def classify(ratio: float, reach: float) -> Trend:
    """Judge one Newton step by its curvature `ratio`, NaN if unknown, and its scaled length."""
    if abs(ratio - 1) < _STEADY_RATIO or reach < _NO_REACH:
        return "steady"
    if _DRIFT_RATIOS[0] < ratio <= _DRIFT_RATIOS[1] and reach > _LONG_REACH:
        return "drifting"
    return "unclear"


def _descend(
    f: Objective, x: np.ndarray, largest: np.ndarray, on_step: Callable[[], object]
) -> Run:
    value, step, hessian = f.value(x), np.zeros_like(x), np.empty((0, 0))
    damping, steady, drifting, is_unchanged = 0.0, 0, 0, False
    last_drift: np.ndarray | None = None

    def result(status: Status, *, is_exhausted: bool = False) -> Run:
        return Run(status, x, value, step, np.sqrt(largest), hessian, is_exhausted)

    if not np.isfinite(value):
        return result("stuck")
    sizes = []
    for _ in range(_MOST_STEPS):
        on_step()
        sizes.append(np.abs(x - f.origin).max())
        if is_large_likelihood(f) and _runs_away(sizes):
            return result("stuck", is_exhausted=True)
        gradient, hessian = f.gradient(x), hessian if is_unchanged else f.hessian(x)
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            break
        if (outward := _over_the_edge(f, x, gradient)).any():
            step = outward
            return result("unbounded")
        largest = np.maximum(largest, np.abs(hessian.diagonal()))
        local = _Quadratic(gradient, hessian, largest, f.warped)
        step, noise = local.step(0), _ROUNDING * (abs(value) + 1e-2)
        is_small = local.decrement < _SMALL

        reach = np.abs(step) * np.where(f.warped, 1.0, np.sqrt(largest))
        ratio = _curvature_ratio(f, x, step, local)
        trend = classify(ratio, reach.max())
        is_unchanged = abs(ratio - 1) < _SAME_RATIO and local.eigenvalues[0] > _DEFINITE
        steady = steady + 1 if trend == "steady" and is_small else 0
        drifting = drifting + 1 if trend == "drifting" else 0
        # A limit on the edge of the support is an answer, so it is followed to full precision.
        is_growing = reach[~f.warped].max(initial=0) > _LONG_REACH
        if drifting >= _DRIFTING_STEPS and (is_growing or is_small):
            last_drift = step if is_growing and not f.penalized else last_drift
            if drifting >= _LOOK_AHEAD or f.value(x + _LOOK_AHEAD * step) <= value + noise:
                return result("drift")

        if not is_small:
            moved = _damped_step(f, x, value + noise, local, damping)
            if moved is None:
                break
            x, value, damping = moved
            continue
        if not local.is_convex:
            step = _escape(f, x, value - 10 * noise, local, step)
        ahead = f.value(x + step)
        if ahead <= value + max(1e3 * noise, _SMALL):
            x, value = x + step, ahead
        elif not steady:
            break
        if steady >= (_EXHAUSTED_STEPS if local.decrement < _EXHAUSTED else _STEADY_STEPS):
            if not f.penalized and (away := _hidden_drift(f, x, value, local)) is not None:
                step = away
                return result("drift")
            return result("minimum")
    else:
        return result("stuck", is_exhausted=True)
    # Redundant parameters, like a scale and its effects, bend a drift so that no line follows it.
    return result("stuck") if last_drift is None else result("drift")._replace(step=last_drift)


def _hidden_drift(
    f: Objective, x: np.ndarray, value: float, local: "_Quadratic"
) -> np.ndarray | None:
    """Find a direction that rounding makes look flat, but along which only one side rises.

    A feature that lies far from zero, such as a year, hides separation so.
    """
    for axis in local.axes.T[local.eigenvalues < _SOFT][:_MANY]:
        if np.abs(axis[f.warped]).max(initial=0) > _SOFT:
            continue
        for length in _SIDEWAYS:
            step = length * axis / local.scale
            rises = [f.value(x + sign * step) - value for sign in (1, -1)]
            if max(rises) > 1:
                if min(rises) < _SUSPECT:
                    return step if rises[0] < rises[1] else -step
                break
    return None


def _runs_away(sizes: list[float]) -> bool:
    """Tell whether a long descent still doubles its distance from the origin."""
    return len(sizes) > 2 * _LONG and sizes[-1] > 2 * sizes[-_LONG]


def _over_the_edge(f: Objective, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Return the direction, if any, in which the value still falls at the edge of the support."""
    away = x - f.origin
    falling = f.warped & (np.abs(away) > _FAR) & (gradient * np.sign(away) < -_OUTWARD)
    return np.sign(away) * falling


def _curvature_ratio(f: Objective, x: np.ndarray, step: np.ndarray, local: "_Quadratic") -> float:
    """Compare the curvature one step on with that here; NaN while the end is still far."""
    if local.decrement >= (_SMALL if f.penalized else _SUSPECT) or not local.is_convex:
        return np.nan
    here = f.curvature(x, step)
    return f.curvature(x + step, step) / here if here > 0 else 1.0


class _Quadratic:
    """The local model, diagonalised in scaled coordinates."""

    def __init__(
        self, gradient: np.ndarray, hessian: np.ndarray, largest: np.ndarray, warped: np.ndarray
    ) -> None:
        # Extra curvature keeps warped coordinates from leaping onto a plateau.
        brake = np.maximum(np.abs(gradient) / _STRIDE - np.abs(hessian.diagonal()), 0) * warped
        hessian = hessian + np.diag(np.where(hessian.diagonal() < 0, -brake, brake))
        diagonal = np.maximum(np.abs(hessian.diagonal()), 1e-14 * largest)
        self.scale = np.sqrt(np.where(diagonal > 1e-200, diagonal, 1.0))
        self.warped = warped
        self.eigenvalues, self.axes = np.linalg.eigh(hessian / np.outer(self.scale, self.scale))
        floor = _FLAT * max(np.abs(self.eigenvalues).max(), 1.0)
        slope = self.axes.T @ (gradient / self.scale)
        # Where the parameters are not identified, what is left of the slope is rounding error.
        noise = np.select(
            [np.abs(self.eigenvalues) < limit for limit in (floor, _SOFT)],
            [_FLAT_NOISE, _SOFT_NOISE],
        )
        self.slope = np.where(np.abs(slope) < noise, 0, slope)
        self.stiffness = np.maximum(np.abs(self.eigenvalues), floor)
        self.decrement = float((self.slope**2 / self.stiffness).sum())
        self.is_convex = self.eigenvalues[0] >= -_SOFT

    def step(self, damping: float) -> np.ndarray:
        return -(self.axes @ (self.slope / (self.stiffness + damping))) / self.scale


def _damped_step(
    f: Objective, x: np.ndarray, ceiling: float, local: _Quadratic, damping: float
) -> tuple[np.ndarray, float, float] | None:
    """Raise the damping until a step goes downhill; return the point, value and next damping."""
    for _ in range(80):
        step = local.step(damping)
        if not np.any(x + step != x):
            break
        if np.abs(step[local.warped]).max(initial=0) <= 2 * _STRIDE:
            value = f.value(x + step)
            promised = (local.slope**2 / (local.stiffness + damping)).sum()
            if value <= ceiling - _ENOUGH_GAIN * promised:
                return x + step, value, damping / 30 if damping > 1e-12 else 0.0
        damping = max(damping * 6, local.stiffness.min(), 1e-10)
    return None


def _escape(
    f: Objective, x: np.ndarray, ceiling: float, local: _Quadratic, otherwise: np.ndarray
) -> np.ndarray:
    """Find a step off a saddle, along its most negative curvature."""
    for length in (1, -1, 0.1, -0.1, 0.01, -0.01):
        step = length * local.axes[:, 0] / local.scale
        if f.value(x + step) < ceiling:
            return step
    return otherwise


def _root(hessian: np.ndarray, scale: np.ndarray) -> np.ndarray | None:
    """Return steps along which the Hessian is the identity, if it is clearly definite."""
    if not (len(scale) and scale.all() and np.isfinite(hessian).all()):
        return None
    eigenvalues, axes = np.linalg.eigh(hessian / np.outer(scale, scale))
    return axes / np.sqrt(eigenvalues) / scale[:, None] if eigenvalues[0] > _DEFINITE else None


def _head_start(
    f: Objective, x: np.ndarray, hessian: np.ndarray, max_steps: int, slope: float
) -> np.ndarray:
    """Run BFGS in coordinates that a Hessian makes round. Warped ones keep their axes."""
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale = np.where((scale > 1e-8) & np.isfinite(scale), scale, 1.0)
    steps, plain = np.diag(1 / scale), np.ix_(~f.warped, ~f.warped)
    if (root := _root(hessian[plain], scale[~f.warped])) is not None:
        steps[plain] = root

    def at(u: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = f.value_and_gradient(x + steps @ u)
        return min(value, 1e100), np.nan_to_num(gradient) @ steps

    start, options = np.zeros_like(x), {"maxiter": max_steps, "gtol": slope}
    if root is not None and not f.warped.any() and len(x) <= _DENSE:
        # It keeps to NumPy's BLAS. The idle threads of SciPy's own would slow the objective.
        found = scipy.optimize.minimize(at, start, jac=True, method="BFGS", options=options)
    else:
        reach = np.where(f.warped, 2 * _STRIDE, np.inf) * scale
        bounds, options = scipy.optimize.Bounds(-reach, reach), options | {"ftol": 1e-10}
        found = scipy.optimize.minimize(at, start, jac=True, bounds=bounds, options=options)
    better = x + steps @ found.x
    return better if f.value(better) < f.value(x) else x
