"""A model's negative log-density, as a function of one unconstrained vector."""

import copy

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors, clone_replace

from bayesdec._core.errors import NoEstimateError, first_line
from bayesdec._models.graph import compat
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.density import log_density
from bayesdec._models.graph.interpreter import Interpreter
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.optimize.coordinates import Coordinates, call_flat, derivative
from bayesdec._models.optimize.hessian import DesignHessian, Products, are_alike


class ModelObjective:
    """Minus the log posterior or, without the prior, minus the log-likelihood."""

    is_costly = False
    _both: Interpreter  # the value, then the gradient
    _products: Products | None
    _design: DesignHessian | None
    _last: dict[tuple, tuple[float, np.ndarray]]  # the latest value and gradient

    def __init__(self, model: Snapshot, *, prior: bool) -> None:
        self.penalized = prior
        self._space = space = Coordinates(model, log_density(model, prior=prior))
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
        """Return a copy whose kinks are rounded off over this width."""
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
        if (known := self._last.get(self._key(x))) is not None:
            return known[0]
        value = float(call_flat(self._value, *self._values(x))[0])
        return np.inf if np.isnan(value) else value

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.value_and_gradient(x)[1]

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        if (key := self._key(x)) not in self._last:
            both = np.resize(call_flat(self._both, *self._values(x)), 1 + len(x))
            self._last = {key: (np.inf if np.isnan(both[0]) else float(both[0]), both[1:])}
        return self._last[key]

    def hessian(self, x: np.ndarray) -> np.ndarray:
        if self._products is None:
            lines = np.array([self._times_hessian(x, unit) for unit in np.eye(len(x))])
        elif (through_design := self._through_design(x, self._products)) is not None:
            lines = through_design
        else:
            lines = self._products.times_each(self._values(x), np.eye(len(x)))
        return (lines + lines.T) / 2

    def curvature(self, x: np.ndarray, direction: np.ndarray) -> float:
        return float(direction @ self._times_hessian(x, direction))

    def _times_hessian(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        if self._products is not None:
            return self._products.times(self._values(x), direction)
        step = 1e-6 / max(np.abs(direction).max(), 1e-300)
        ahead, behind = (self.gradient(x + sign * step * direction) for sign in (1, -1))
        return (ahead - behind) / (2 * step)

    def _through_design(self, x: np.ndarray, products: Products) -> np.ndarray | None:
        """Take the slopes' block from the design matrix, as long as a probe confirms it."""
        if self._design is None:
            return None
        names = zip(self._space.shapes, self._inputs, strict=True)
        own = np.isin(self.owner, [name for name, v in names if v in self._design.parameters])
        values, lines = self._values(x), np.empty((len(x), len(x)))
        lines[~own] = products.times_each(values, np.eye(len(x))[~own])
        lines[:, ~own] = lines[~own].T
        lines[np.ix_(own, own)] = self._design.hessian(values, int(own.sum()))
        scale = np.sqrt(np.abs(lines.diagonal()))
        scale[~(scale > 0)] = 1
        probe = np.random.default_rng(0).normal(size=len(x)) / scale
        if are_alike(lines @ probe / scale, products.times(values, probe) / scale):
            return lines
        self._design = None
        return None

    def _compile(self, cost: Variable) -> None:
        inputs = [self._width, *self._inputs]
        self._last = {}
        self._value = Interpreter(inputs, [cost])
        try:
            gradient = derivative(cost, self._inputs)
        except (TypeError, NotImplementedError) as error:
            raise NoEstimateError(f"the model has no gradient ({first_line(error)}).") from error
        self._both = Interpreter(inputs, [cost, *gradient])
        try:
            self._products = Products(gradient, inputs, self._inputs)
        except (AttributeError, TypeError, NotImplementedError):  # no second derivative
            self._products = None
        self._design = DesignHessian.find(cost, inputs) if self._products else None

    def _values(self, x: np.ndarray) -> list:
        return [self._kink_width, *self._space.split(x)]

    def _key(self, x: np.ndarray) -> tuple:
        return self._kink_width, x.tobytes()
