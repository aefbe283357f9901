"""Bounding a linear score over all draws, without computing it under any.

The program runs as ever, but in place of its draws a value holds four figures, those of an
`Envelope`. The bounds of a sum are the sums of its terms' bounds. A matrix product has sharper
ones, from the covariance of its coefficients.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from bayesdec._scoring.program import operations as op
from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.indexing import Index
from bayesdec._scoring.program.program import Program, Step, Values

_RIDGE = 1e-8  # added to the correlations, so that any can be factorised
_MARGIN = 1.001  # on the bounds of a product, far above the rounding that this ridge allows
_NEGATED = np.array([-1.0, 1.0, 1.0, 1.0])


def bounding(program: Program, weights: np.ndarray) -> Callable[[Values], np.ndarray] | None:
    """Return a function from the inputs to the output's figures, if that is linear in the draws."""
    tables = {value: array for value, array in program.known.items() if array.shape[-1] > 1}
    drawn, steps, lent = program.dependents(tables), dict(program.steps), {}
    if not all(np.isfinite(table).all() for table in tables.values()):
        return None
    for value in drawn - tables.keys():
        operation, inputs = steps[value]
        if operation == op.Dot() and inputs[1] in tables and tables[inputs[1]].shape[1] == 1:
            rule = _product(tables[inputs[1]][:, 0], weights)
            steps[value] = Step(operation, inputs[:1])
        else:
            rule = _rule(operation, [each in drawn for each in inputs])
        if rule is None:
            return None
        lent[value] = rule
    if not lent:
        return None
    rest = Program.of(steps, program.known, program.outputs)
    figures = {v: _figures(tables[v], weights) for v in rest.known.keys() & tables.keys()}
    rest = Program(rest.steps, rest.known | figures, rest.outputs)
    return lambda values: rest.run(values, lent)[0]


def _rule(operation: op.Operation, are_drawn: list[bool]) -> Callable | None:
    """Return what an operation does to the figures, if it is linear in its drawn inputs."""
    moves = isinstance(operation, op.Reshape | op.Transpose | op.Broadcast | Index)
    if moves or (isinstance(operation, op.Reduce) and operation.function == "sum"):
        return None if any(are_drawn[1:]) else operation
    if isinstance(operation, op.Join) or operation == Elementwise("add"):
        return lambda *values: operation(*map(_lifted, values))
    if operation == Elementwise("sub"):
        return lambda first, second: _lifted(first) + _NEGATED * _lifted(second)
    if operation == Elementwise("neg"):
        return partial(np.multiply, _NEGATED)
    multiplies = isinstance(operation, op.Einsum) or operation == Elementwise("mul")
    divides = operation == Elementwise("truediv") and are_drawn[0]
    if (multiplies or divides) and sum(are_drawn) == 1:
        return partial(_scaled, operation)
    return None


def _figures(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mean = table @ weights
    distance = np.abs(table - mean[..., None])
    radius = distance.max(axis=-1)
    return np.stack([mean, np.sqrt(distance**2 @ weights), radius, np.abs(mean) + radius], axis=-1)


def _lifted(value: np.ndarray) -> np.ndarray:
    """Give figures to a value that is the same under all draws."""
    if value.shape[-1] > 1:
        return value
    value = np.asarray(value, float)
    return np.concatenate([value, 0 * value, 0 * value, np.abs(value)], axis=-1)


def _scaled(operation: op.Operation, *values: np.ndarray) -> np.ndarray:
    """Multiply: the mean keeps the signs, and the bounds drop them."""
    figures = operation(*map(np.abs, values))
    figures[..., :1] = operation(*(value[..., :1] for value in values))
    return figures


def _product(coefficients: np.ndarray, weights: np.ndarray) -> Callable | None:
    """Bound ``x @ b`` for draws b (feature, sample), if they outnumber the features well.

    With the covariance L L', the standard deviation is |L'x|. By Cauchy and Schwarz no draw lies
    further from the mean than that times the largest |L⁻¹(b - mean)|.
    """
    n_features, n_sample = coefficients.shape
    if 2 * n_features > n_sample:
        return None
    mean, _, radius, size = _figures(coefficients, weights).T
    unit = np.where(radius > 0, radius, 1.0)[:, None]
    deviations = (coefficients - mean[:, None]) / unit
    root = np.linalg.cholesky((deviations * weights) @ deviations.T + _RIDGE * np.eye(n_features))
    farthest = np.linalg.norm(
        scipy.linalg.solve_triangular(root, deviations, lower=True), axis=0
    ).max()
    root = _MARGIN * root * radius[:, None]

    def figures_of(features: np.ndarray) -> np.ndarray:
        x, figures = np.asarray(features[..., 0], float), np.empty((4, len(features)))
        spread = x @ root
        figures[0], figures[1] = x @ mean, np.sqrt(np.einsum("ij,ij->i", spread, spread))
        figures[2], figures[3] = farthest * figures[1], np.abs(x, out=spread) @ size
        return figures.T[:, None]

    return figures_of
