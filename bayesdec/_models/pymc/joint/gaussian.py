"""The Cholesky factor of a covariance over the training rows and the new ones, in that order.

Its lower rows do the conditioning. Where each new row is wanted by itself, the covariances among
the new rows are never computed.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from bayesdec._core.blocks import single_threaded_blas, split
from bayesdec._models.graph.builder import Builder
from bayesdec._scoring.program.analysis.lifting import lifted, looked_up
from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.indexing import EVERY, Index
from bayesdec._scoring.program.operations import Einsum, Transpose
from bayesdec._scoring.program.program import Program

_TILE = 96  # new rows whose variances are computed together
_JITTER = 1e-10  # of the variance, so that equal rows still have a factor

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]  # positions → (sample, row, column)


def factor_of(builder: Builder, covariance: int, n_known: int, *, is_joint: bool) -> int:
    """Add the whole factor; or its first columns, and then each row's remaining sd."""
    draft, size = builder.draft.copy(), builder.shape(covariance)[0]
    square = {value for value, shape in draft.shapes.items() if shape.count(size) > 1}
    draft.steps = {value: step for value, step in draft.steps.items() if value in square}
    draft.known = {}
    first, indices, part = len(draft.shapes), [draft.leaf((size,)) for _ in range(2)], covariance
    for axis, index in enumerate(indices):
        at_leaf = partial(looked_up, draft, index=index)
        part = lifted(draft, part, axis, index, at_leaf) or at_leaf(part, axis)
    program = Program.of(draft.steps, {}, [part])
    inputs = sorted(value for value in program.leaves if value < first)
    lent = dict(builder.lent)  # whose later numbers mean other values here

    def run(*arrays: np.ndarray) -> np.ndarray:
        given = dict(zip(inputs, arrays, strict=True))

        def kernel(*positions: np.ndarray) -> np.ndarray:
            picks = {index: at[:, None] for index, at in zip(indices, positions, strict=True)}
            return np.moveaxis(program.run(given | picks, lent)[0], -1, 0)

        with single_threaded_blas():  # whose threads only wait on matrices of this size
            return np.moveaxis(_factor(kernel, n_known, size, is_joint=is_joint), 0, -1)

    return builder.lend("Cholesky", run, inputs, (size, size if is_joint else n_known + 1))


def _factor(kernel: Kernel, n: int, size: int, *, is_joint: bool) -> np.ndarray:
    every = np.arange(size)
    cross = kernel(every, every if is_joint else every[:n])
    factor = np.zeros((len(cross), size, size if is_joint else n + 1))
    for own, given in zip(factor, cross, strict=True):
        own[:n, :n] = lower = _cholesky(given[:n, :n])
        own[n:, :n] = shared = _solved(lower, given[n:, :n].T).T
        if is_joint:
            jitter = _JITTER * np.diag(given.diagonal()[n:])
            own[n:, n:] = _cholesky(given[n:, n:] - shared @ shared.T + jitter)
    for tile in () if is_joint else split(slice(n, size), _TILE):
        variance, shared = kernel(every[tile], every[tile]).diagonal(0, 1, 2), factor[:, tile, :n]
        left = variance - np.einsum("srk,srk->sr", shared, shared)
        factor[:, tile, n] = np.sqrt(np.maximum(left, _JITTER * variance))
    return factor


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    try:
        return scipy.linalg.cholesky(matrix, lower=True, check_finite=False)
    except np.linalg.LinAlgError:
        return np.full(matrix.shape, np.nan)


def _solved(lower: np.ndarray, values: np.ndarray) -> np.ndarray:
    return scipy.linalg.solve_triangular(lower, values, lower=True, check_finite=False)


def coloured(builder: Builder, factor: int, white: int, n_known: int, *, is_joint: bool) -> int:
    """Multiply values (row, any) by the factor."""
    product = Einsum(((0, 1), (1, 2)), (0, 2))
    if is_joint:
        return builder.add(product, factor, white)
    known = slice(0, n_known)
    parts = builder.add(Index((EVERY, known)), factor), builder.add(Index((known, EVERY)), white)
    sd = builder.add(Transpose((0, None)), builder.add(Index((EVERY, n_known)), factor))
    own = builder.add(Elementwise("mul"), sd, white)
    return builder.add(Elementwise("add"), builder.add(product, *parts), own)


def whitened(builder: Builder, factor: int, residuals: int) -> int:
    """Return the independent values that the factor turns into the known rows' residuals."""
    (n,) = builder.shape(residuals)

    def run(factors: np.ndarray, values: np.ndarray) -> np.ndarray:
        (n_sample,) = np.broadcast_shapes(factors.shape[-1:], values.shape[-1:])
        if factors.shape[-1] == 1:
            return _solved(factors[:n, :n, 0], values)
        values = np.broadcast_to(values, (n, n_sample))
        return np.stack([_solved(factors[:n, :n, s], values[:, s]) for s in range(n_sample)], -1)

    return builder.lend("Solve", run, [factor, residuals], (n,))
