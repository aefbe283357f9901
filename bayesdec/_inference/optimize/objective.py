"""A model's negative log-density, as a function of one unconstrained vector."""

import copy
from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors, clone_replace

from bayesdec._base.errors import NoEstimateError, first_line
from bayesdec._inference.graph import compat
from bayesdec._inference.graph.compat import Variable
from bayesdec._inference.graph.density import log_density
from bayesdec._inference.graph.interpreter import Interpreter
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.optimize.coordinates import Coordinates, along, as_vector, derivative


class ModelObjective:
    """Minus the log posterior or, without the prior, minus the log-likelihood."""

    is_costly = False

    def __init__(self, model: Snapshot, *, prior: bool) -> None:
        self.penalized = prior
        self._space = space = Coordinates(model, log_density(model, prior=prior, likelihood=True))
        self.owner, self.origin, self.warped = space.owner, space.origin, space.warped
        self._inputs, self._cost = space.inputs, space.cost
        self._width = pt.dscalar("width")
        self._kink_width = 0.0
        self._compile(self._cost)

    def without_kinks(self) -> "ModelObjective | None":
        """Replace |u| by √(u² + width²), as a Laplace prior needs; None if there is none."""
        kinks = {
            v: pt.sqrt(v.owner.inputs[0] ** 2 + self._width**2).astype(v.dtype)
            for v in ancestors([self._cost])
            if compat.op_name(v) == "Abs" and not set(self._inputs).isdisjoint(ancestors([v]))
        }
        if not kinks:
            return None
        rounded = copy.copy(self)
        rounded._compile(clone_replace(self._cost, kinks))  # noqa: SLF001
        return rounded

    def smoothed(self, width: float) -> "ModelObjective":
        """Set that width."""
        smoothed = copy.copy(self)
        smoothed._kink_width = width  # noqa: SLF001
        return smoothed

    def natural(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return the parameters on their own, constrained scale."""
        return self._space.natural(x)

    def integrated(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return the parameters that `x` does not hold."""
        return {}

    def value(self, x: np.ndarray) -> float:
        value = float(self._call(self._value, x)[0])
        return np.inf if np.isnan(value) else value

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return np.resize(self._call(self._gradient, x), len(x))

    def hessian(self, x: np.ndarray) -> np.ndarray:
        columns = np.array([self._times_hessian(x, unit) for unit in np.eye(len(x))])
        return (columns + columns.T) / 2

    def curvature(self, x: np.ndarray, direction: np.ndarray) -> float:
        return float(direction @ self._times_hessian(x, direction))

    def _times_hessian(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        if self._product is not None:
            return np.resize(self._call(self._product, x, direction), len(x))
        step = 1e-6 / max(np.abs(direction).max(), 1e-300)
        ahead, behind = (self.gradient(x + sign * step * direction) for sign in (1, -1))
        return (ahead - behind) / (2 * step)

    def _compile(self, cost: Variable) -> None:
        inputs = [self._width, *self._inputs]
        self._value = Interpreter(inputs, [cost])
        try:
            gradient = derivative(cost, self._inputs)
        except (TypeError, NotImplementedError) as error:
            raise NoEstimateError(f"the model has no gradient ({first_line(error)}).") from error
        self._gradient = Interpreter(inputs, gradient)
        directions = [v.type() for v in self._inputs]
        self._product: Callable | None
        try:
            product = derivative(along(gradient, directions), self._inputs)
            self._product = Interpreter([*inputs, *directions], product)
        except (AttributeError, TypeError, NotImplementedError):  # no second derivative
            self._product = None

    def _call(self, function: Callable, *vectors: np.ndarray) -> np.ndarray:
        arguments = [part for vector in vectors for part in self._space.split(vector)]
        return as_vector(function, self._kink_width, *arguments)
