"""A model's negative log-density, as a function of one unconstrained vector."""

import copy
from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad
from pytensor.graph import ancestors, clone_replace

from bayesdec._base.errors import NoEstimateError, first_line, listing
from bayesdec._inference.graph import compat
from bayesdec._inference.graph.compat import Variable, graph_work
from bayesdec._inference.graph.density import log_density
from bayesdec._inference.graph.interpreter import Interpreter
from bayesdec._inference.graph.snapshot import Snapshot

_MOST_PARAMETERS = 4000  # an optimum is verified with the full Hessian


def _derivative(cost: Variable, inputs: list[Variable]) -> list[Variable]:
    """Differentiate, keeping 0 × inf in the branch that a switch did not take from giving NaN."""
    if not inputs:
        return []
    return compat.with_switches_outermost(grad(cost, inputs, disconnected_inputs="ignore"))


class ModelObjective:
    """Minus the log posterior or, without the prior, minus the log-likelihood."""

    def __init__(self, model: Snapshot, *, prior: bool) -> None:
        self.penalized = prior
        density = log_density(model, prior=prior, likelihood=True)
        used = set(ancestors([density]))
        rvs = {name: rv for name, rv in model.free.items() if model.values[rv] in used}
        discrete = [name for name, rv in rvs.items() if not rv.type.dtype.startswith("float")]
        if discrete:
            raise NoEstimateError(
                f"the parameters {listing(discrete)} are discrete, and cannot be optimised by "
                "gradients. Marginalise them, or enumerate them with bd.fit_grid."
            )
        self._shapes = {name: model.start[name].shape for name in rvs}
        self.owner = np.repeat(list(rvs), [model.start[name].size for name in rvs])
        if len(self.owner) > _MOST_PARAMETERS:
            raise NoEstimateError(
                f"an optimum in {len(self.owner):,} parameters cannot be verified; the limit is "
                f"{_MOST_PARAMETERS:,}. Pass an estimate of your own as `using`."
            )
        self.origin = np.concatenate([[], *(model.start[name].ravel() for name in rvs)])
        pairs = {model.values[rv]: compat.stand_in(model.values[rv]) for rv in rvs.values()}
        replace = {value: pair[1] for value, pair in pairs.items()}
        natural = compat.at_values(list(rvs.values()), model.values, model.transforms)
        graphs = [model.frozen(graph, replace) for graph in natural]
        graphs.append(compat.with_soft_checks(-model.frozen(density, replace)))
        # A verdict needs more digits than float32 has.
        wide = compat.float64_twins([plain for plain, _ in pairs.values()])
        self._inputs: list[Variable] = [wide.get(plain, plain) for plain, _ in pairs.values()]
        *natural, self._cost = compat.in_float64(graphs, wide)
        self._natural = Interpreter(self._inputs, natural)
        self._width = pt.dscalar("width")
        self._kink_width = 0.0
        self._compile(self._cost)
        transformed = [name for name, rv in rvs.items() if model.transforms[rv] is not None]
        self.warped = self._find_warped(np.isin(self.owner, transformed))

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
        values = self._natural(*self._split(x))
        return {
            name: np.array(v, dtype=float) for name, v in zip(self._shapes, values, strict=True)
        }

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
            with graph_work():
                gradient = _derivative(cost, self._inputs)
        except (TypeError, NotImplementedError) as error:
            raise NoEstimateError(f"the model has no gradient ({first_line(error)}).") from error
        self._gradient = Interpreter(inputs, gradient)
        directions = [v.type() for v in self._inputs]
        self._product: Callable | None
        try:
            with graph_work():
                slope = sum((g * v).sum() for g, v in zip(gradient, directions, strict=True))
                product = _derivative(slope, self._inputs)
            self._product = Interpreter([*inputs, *directions], product)
        except (AttributeError, TypeError, NotImplementedError):  # no second derivative
            self._product = None

    def _call(self, function: Callable, *vectors: np.ndarray) -> np.ndarray:
        arguments = [part for vector in vectors for part in self._split(vector)]
        try:
            outputs = function(self._kink_width, *arguments)
        except (ArithmeticError, np.linalg.LinAlgError):
            return np.array([np.nan])
        except (AssertionError, IndexError, ValueError) as error:
            raise NoEstimateError(
                f"the model cannot be evaluated on its data ({first_line(error)})."
            ) from error
        return np.concatenate([[], *(np.ravel(output) for output in outputs)])

    def _split(self, x: np.ndarray) -> list[np.ndarray]:
        parts, start = [], 0
        for shape in self._shapes.values():
            stop = start + int(np.prod(shape))
            parts.append(x[start:stop].reshape(shape))
            start = stop
        return parts

    def _find_warped(self, transformed: np.ndarray) -> np.ndarray:
        """Mark the coordinates that map to the parameters other than linearly."""
        warped = np.zeros(len(self.origin), dtype=bool)
        for i in np.flatnonzero(transformed):
            unit = np.arange(len(warped)) == i
            a, b, c = (self.natural(self.origin + k * unit)[self.owner[i]] for k in range(3))
            warped[i] = np.abs(a - 2 * b + c).max() > 1e-3 * np.abs(b - a).max()
        return warped
