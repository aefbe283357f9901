"""A model's negative log-density with its Normal effects integrated out, by Laplace's method.

For parameters θ and the effects' mode û it is f(θ, û) + ½ log det(H / 2π), where H is the Hessian
of f by the effects. Its gradient is exact, and its Hessian comes from differences of that.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from bayesdec._core.errors import NoEstimateError
from bayesdec._core.numerics.arrow import Factorized
from bayesdec._models.graph.density import log_terms
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.optimize.coordinates import Coordinates
from bayesdec._models.optimize.sparsity import EffectsHessian

_MOST_STEPS = 100  # towards the effects' mode
_AT_MODE = 1e-20  # the Newton decrement there; the determinant needs the mode to ten digits
_NEAR_MODE = 1e-8  # below this, a step that gains nothing has met rounding error
# Tried in turn where the effects' Hessian is indefinite.
_RIDGES = (0.0, 1e-3, 1e-1, 1.0, 10.0, 1e3)
_STEP, _WARPED_STEP = 1e-3, 3e-3  # for differences: in standard errors, and in log σ and the like
_FLAT = 1e-6  # eigenvalues of the scaled Hessian that differences cannot tell from zero


class _Mode(NamedTuple):
    """The effects' mode, at one value of the other parameters."""

    x: np.ndarray  # all parameters
    value: float
    gradient: np.ndarray
    hessian: Factorized


class LaplaceObjective:
    """A function of the parameters other than the `effects`."""

    is_costly = True

    def __init__(self, model: Snapshot, effects: Collection[str], *, prior: bool) -> None:
        self.penalized = prior
        terms = log_terms(model, model.free if prior else effects, potentials=prior)
        vector = pt.concatenate([pt.as_tensor(term).ravel() for term in terms])
        self._space = space = Coordinates(model, vector, effects)
        self._joint = EffectsHessian(space, effects)
        self._inner, self._outer = self._joint.is_effect, ~self._joint.is_effect
        self.owner, self.origin, self.warped = (
            each[self._outer] for each in (space.owner, space.origin, space.warped)
        )
        self._last: _Mode | None = None
        self._hessian: tuple[np.ndarray, np.ndarray] | None = None
        self._steps = self._step_sizes()

    def natural(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return these parameters on their own, constrained scale."""
        values = self._space.natural(self._joined(x, self._space.origin))
        return {name: value for name, value in values.items() if name in self.owner}

    def integrated(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return the effects at their mode, having checked that their Hessian missed nothing."""
        mode, joint = self._mode(x), self._joint
        if mode is None:
            raise NoEstimateError(
                "the group effects have no mode at the best parameters, so Laplace's "
                "approximation cannot integrate them out. Use the posterior."
            )
        u, pattern = np.random.default_rng(0).normal(size=self._inner.sum()), joint.pattern
        ours = sparse.coo_array((joint.entries(mode.x), (pattern.i, pattern.j)), (len(u),) * 2) @ u
        if not np.allclose(
            joint.times(mode.x, u)[self._inner], ours, atol=1e-6 * np.abs(ours).max()
        ):
            raise NoEstimateError(
                "which group effects a row reads depends on their values, but Laplace's "
                "approximation needs each row's groups to be fixed. Use the posterior."
            )
        values = self._space.natural(mode.x)
        return {name: value for name, value in values.items() if name not in self.owner}

    def without_kinks(self) -> None:
        """Decline to round off an absolute value."""

    def value(self, x: np.ndarray) -> float:
        mode = self._mode(x)
        if mode is None:
            return np.inf
        return (
            mode.value + (mode.hessian.log_determinant - self._inner.sum() * np.log(2 * np.pi)) / 2
        )

    def gradient(self, x: np.ndarray) -> np.ndarray:
        mode = self._mode(x)
        if mode is None:
            return np.full(len(x), np.nan)
        partial = (
            mode.gradient
            + self._joint.gradient_of_entries(mode.x, mode.hessian.inverse_entries()) / 2
        )
        through_mode = self._joint.times(mode.x, mode.hessian.solve(partial[self._inner]))
        return (partial - through_mode)[self._outer]

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        return self.value(x), self.gradient(x)

    def hessian(self, x: np.ndarray) -> np.ndarray:
        if self._hessian is None or (np.abs(x - self._hessian[0]) > self._steps).any():
            columns = np.array([self._times_hessian(x, unit) for unit in np.eye(len(x))])
            self._hessian = x.copy(), _without_noise((columns + columns.T) / 2)
        return self._hessian[1]

    def curvature(self, x: np.ndarray, direction: np.ndarray) -> float:
        return float(direction @ self._times_hessian(x, direction)) if direction.any() else 0.0

    def _times_hessian(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        step = 1 / np.abs(direction / self._steps).max()
        ahead, behind = (self.gradient(x + sign * step * direction) for sign in (1, -1))
        return (ahead - behind) / (2 * step)

    def _step_sizes(self) -> np.ndarray:
        """Size each coordinate's step by the joint density's curvature, whatever its units."""
        origin, nudge = self._space.origin, 1e-8
        here, steps = self._joint.gradient(origin), []
        for i in np.flatnonzero(self._outer):
            there = self._joint.gradient(origin + nudge * (np.arange(len(origin)) == i))
            steps.append(_STEP / np.sqrt(np.fmax(abs(there[i] - here[i]) / nudge, 1.0)))
        return np.where(self.warped, _WARPED_STEP, steps)

    def _joined(self, x: np.ndarray, effects_of: np.ndarray) -> np.ndarray:
        joined = effects_of.copy()
        joined[self._outer] = x
        return joined

    def _mode(self, x: np.ndarray) -> _Mode | None:
        """Find the effects' mode, from where it last was or else from PyMC's start."""
        if self._last is not None and np.array_equal(self._last.x[self._outer], x):
            return self._last
        starts = [self._space.origin] if self._last is None else [self._last.x, self._space.origin]
        with np.errstate(all="ignore"):
            for start in starts:
                if (mode := self._descend(self._joined(x, start))) is not None:
                    self._last = mode
                    return mode
        return None

    def _descend(self, x: np.ndarray) -> _Mode | None:
        joint, previous = self._joint, np.inf
        value = joint.value(x)
        for _ in range(_MOST_STEPS if np.isfinite(value) else 0):
            gradient, entries = joint.gradient(x), joint.entries(x)
            if not (np.isfinite(gradient).all() and np.isfinite(entries).all()):
                return None
            hessian, ridge = self._factorized(entries)
            if hessian is None:
                return None
            step = np.zeros(len(x))
            step[self._inner] = -hessian.solve(gradient[self._inner])
            decrement = -gradient @ step
            if decrement < _AT_MODE or _NEAR_MODE > decrement > previous / 4:
                return None if ridge else _Mode(x, value, gradient, hessian)
            for length in 0.5 ** np.arange(40):
                ahead = joint.value(x + length * step)
                if ahead <= value - 0.1 * length * decrement or decrement < _NEAR_MODE:
                    break
            else:
                return None
            x, value, previous = x + length * step, ahead, decrement
        return None

    def _factorized(self, entries: np.ndarray) -> tuple[Factorized | None, float]:
        for ridge in _RIDGES:
            try:
                return Factorized(self._joint.pattern, entries, ridge), ridge
            except np.linalg.LinAlgError:
                continue
        return None, np.inf


def _without_noise(hessian: np.ndarray) -> np.ndarray:
    """Make the directions in which the parameters are not identified exactly flat."""
    scale = np.sqrt(np.abs(hessian.diagonal()))
    if not (np.isfinite(hessian).all() and scale.all()):
        return hessian
    eigenvalues, axes = np.linalg.eigh(hessian / np.outer(scale, scale))
    if (np.abs(eigenvalues) > _FLAT).all():
        return hessian
    return (
        (axes * np.where(np.abs(eigenvalues) > _FLAT, eigenvalues, 0))
        @ axes.T
        * np.outer(scale, scale)
    )
