"""A model's continuous parameters as one unconstrained vector, and derivatives by them."""

from collections.abc import Callable, Collection

import numpy as np
from pytensor.gradient import grad
from pytensor.graph import ancestors

from bayesdec._core.errors import NoEstimateError, first_line, listing
from bayesdec._models.graph import compat
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.interpreter import Interpreter
from bayesdec._models.graph.snapshot import Snapshot

_MOST_PARAMETERS = 4000  # an optimum is verified with the full Hessian


class Coordinates:
    """The parameters that a density reads, and that density as a graph of plain float64 inputs."""

    def __init__(
        self, model: Snapshot, density: Variable, integrated: Collection[str] = ()
    ) -> None:
        used = set(ancestors([density]))
        rvs = {name: rv for name, rv in model.free.items() if model.values[rv] in used}
        if discrete := [name for name in model.discrete() if name in rvs]:
            raise NoEstimateError(
                f"the parameters {listing(discrete)} are discrete, and cannot be optimised by "
                "gradients. Marginalise them, or enumerate them with bd.fit_grid."
            )
        self.shapes = {name: model.start[name].shape for name in rvs}
        self.owner = np.repeat(list(rvs), [model.start[name].size for name in rvs])
        is_searched = ~np.isin(self.owner, list(integrated))
        if is_searched.sum() > _MOST_PARAMETERS:
            raise NoEstimateError(
                f"an optimum in {is_searched.sum():,} parameters cannot be verified; the limit is "
                f'{_MOST_PARAMETERS:,}. If most are group effects, use "marginal_map"; or pass an '
                "estimate of your own as `using`."
            )
        self.origin = np.concatenate([[], *(model.start[name].ravel() for name in rvs)])
        pairs = {model.values[rv]: compat.stand_in(model.values[rv]) for rv in rvs.values()}
        replace = {value: pair[1] for value, pair in pairs.items()}
        natural = compat.at_values(list(rvs.values()), model.values, model.transforms)
        graphs = [model.frozen(graph, replace) for graph in natural]
        graphs.append(compat.with_soft_checks(-model.frozen(density, replace)))
        # A verdict needs more digits than float32 has.
        wide = compat.float64_twins([plain for plain, _ in pairs.values()])
        self.inputs: list[Variable] = [wide.get(plain, plain) for plain, _ in pairs.values()]
        *natural, self.cost = compat.in_float64(graphs, wide)
        self._natural = Interpreter(self.inputs, natural)
        transformed = [name for name, rv in rvs.items() if model.transforms[rv] is not None]
        self.warped = self._find_warped(np.isin(self.owner, transformed) & is_searched)

    def natural(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return the parameters on their own, constrained scale."""
        values = self._natural(*self.split(x))
        return {name: np.array(v, dtype=float) for name, v in zip(self.shapes, values, strict=True)}

    def split(self, x: np.ndarray) -> list[np.ndarray]:
        parts, start = [], 0
        for shape in self.shapes.values():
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


def derivative(cost: Variable, inputs: list[Variable]) -> list[Variable]:
    """Differentiate, keeping 0 × inf in the branch that a switch did not take from giving NaN."""
    if not inputs:
        return []
    with compat.graph_work():
        return compat.with_switches_outermost(grad(cost, inputs, disconnected_inputs="ignore"))


def along(gradient: list[Variable], directions: list[Variable]) -> Variable:
    """Return the slope in some direction."""
    return sum((g * v).sum() for g, v in zip(gradient, directions, strict=True))


def call_flat(function: Callable, *arguments: np.ndarray | float) -> np.ndarray:
    """Call an Interpreter, and join its results; a lone NaN if the arithmetic failed."""
    try:
        outputs = function(*arguments)
    except (ArithmeticError, np.linalg.LinAlgError):
        return np.array([np.nan])
    except (AssertionError, IndexError, ValueError) as error:
        raise NoEstimateError(
            f"the model cannot be evaluated on its data ({first_line(error)})."
        ) from error
    return np.concatenate([[], *(np.ravel(output) for output in outputs)])
