"""Each new row's own distribution, without simulation, where its latent values are Normal.

Up to some point the program is linear in the standard normal values. There each row has a few
Normal values, with a mean and a covariance; what follows treats every row by itself.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdec._core.options import require_memory
from bayesdec._models.pymc.joint.paths import Paths
from bayesdec._predictions.source import ALL, Draws
from bayesdec._scoring.program.analysis.tracing import trace
from bayesdec._scoring.program.program import Program, select_draws
from bayesdec._scoring.program.source import explaining

_MOST_DIRECTIONS = 400  # normal values that are tried one by one
_MOST_VALUES, _MOST_INTEGRATED = 8, 2  # of a row: its Normal values, and their dimensions
_FAR = -1e3  # times a first probe, so that a kink shows


@dataclass(frozen=True, eq=False)
class Marginals:
    """The rest of the program, and its inputs. Those with a value per row have the rows first."""

    family: Any
    paths: Paths
    rest: Program
    axes: dict[int, int]  # along which it takes those
    positions: int
    values: dict[int, np.ndarray]  # with the mean of each Normal one
    loadings: dict[int, np.ndarray]  # of those, (dimension, row, ..., sample)
    size: int

    def conditional(self, rows: np.ndarray, draws: Draws) -> Callable[[np.ndarray], np.ndarray]:
        values = {v: own[rows] if v in self.axes else own for v, own in self.values.items()}
        loadings = {v: own[:, rows] for v, own in self.loadings.items()}
        if draws is not ALL:
            values, loadings = select_draws(values, draws), select_draws(loadings, draws)
        n_sample = len(np.arange(self.paths.n_sample)[draws])
        shape = (len(rows), self.paths.draft.shapes[self.paths.scores][1], n_sample)

        def at(node: np.ndarray) -> np.ndarray:
            own = values | {v: values[v] + np.tensordot(node, by, 1) for v, by in loadings.items()}
            own = {v: np.moveaxis(array, 0, self.axes.get(v, 0)) for v, array in own.items()}
            own[self.positions] = np.arange(len(rows), dtype=float)[:, None]
            with explaining(rows):
                (scores,) = self.rest.run(own, self.paths.lent)
            return np.array(np.broadcast_to(scores, shape), float)

        return at


def marginals_of(paths: Paths, family: Any, *, is_apart: bool) -> Marginals | None:
    """Return None where paths must be simulated. Rows that are apart share no normal value."""
    if not is_apart and sum(paths.sizes) > _MOST_DIRECTIONS:
        return None
    draft, n_new, n_sample = paths.draft.copy(), paths.n_new, paths.n_sample
    linear, curved = _parted(paths)
    draft.steps, draft.known = {v: s for v, s in draft.steps.items() if v in curved}, {}
    rows = trace(draft, {paths.scores: 0}, draft.shapes[paths.scores][0])
    rest = Program.of(draft.steps | rows.opened, {}, [paths.scores])
    inputs = sorted(rest.leaves - {rows.positions})
    axes = {v: rows.axes[v] for v in inputs if v in rows.axes} | (
        {} if curved else {paths.scores: 0}
    )
    normal = [value for value in inputs if value in linear]
    if rows.mixing or rows.guessed or not set(normal) <= set(axes):
        return None
    widths = [int(np.prod(np.delete(draft.shapes[v], axes[v]))) for v in normal]
    if (size := sum(widths)) > _MOST_VALUES:
        return None
    require_memory(
        8.0 * n_new * n_sample * (3 * size + len(inputs)),
        f"Appending {n_new:,} rows under {n_sample:,} draws",
        "Pass fewer rows, or use fewer draws.",
    )

    def kept(arrays: list[np.ndarray]) -> dict[int, np.ndarray]:
        pairs = zip(inputs, arrays, strict=True)
        return {v: np.moveaxis(a, axes[v], 0)[-n_new:] if v in axes else a for v, a in pairs}

    def stacked(arrays: dict[int, np.ndarray], n_draws: int) -> np.ndarray:
        parts = [arrays[v].reshape(n_new, -1, arrays[v].shape[-1]) for v in normal]
        parts = [np.broadcast_to(part, (*part.shape[:2], n_draws)) for part in parts]
        return np.concatenate([np.empty((n_new, 0, n_draws)), *parts], axis=1)

    drawn = Program.of(paths.draft.steps, {}, inputs).dependents(
        [*paths.parameters, *paths.normals]
    )
    values: dict[int, np.ndarray] = {}
    columns: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((n_new, size, n_sample)))
    for chunk, at in paths.chunks(inputs, np.arange(n_sample)):
        n_draws, centre = chunk.stop - chunk.start, kept(at(np.zeros((sum(paths.sizes), 1))))
        for v, own in centre.items():
            if v not in values:
                values[v] = np.empty((*own.shape[:-1], n_sample if v in drawn else 1), own.dtype)
            values[v][..., chunk if v in drawn else ALL] = own
        mean, z, moved = stacked(centre, n_draws), np.zeros((sum(paths.sizes), 1)), 0.0
        covariance = np.zeros((n_new, size, size, n_draws))
        for k, direction in enumerate(_directions(paths, is_apart=is_apart) if normal else ()):
            slope = stacked(kept(at(direction)), n_draws) - mean
            covariance += slope[:, :, None] * slope[:, None]
            z, moved = z - (3 + k % 5) * direction, moved - (3 + k % 5) * slope
        if normal and not _are_close(stacked(kept(at(z)), n_draws), mean + moved):
            return None  # it was linear only under the draws that were tried
        for j, column in _root(covariance):
            columns[j][..., chunk] = column
        if len(columns) > _MOST_INTEGRATED:
            return None
    parts = np.split(np.array([*columns.values()]), np.cumsum(widths), axis=2) if columns else []
    loadings = {v: p.reshape(-1, *values[v].shape) for v, p in zip(normal, parts, strict=False)}
    return Marginals(family, paths, rest, axes, rows.positions, values, loadings, len(columns))


def _parted(paths: Paths) -> tuple[set[int], set[int]]:
    """Part the values that depend on the normal ones into the linear ones and the others."""
    program = Program.of(paths.draft.steps, paths.draft.known, [paths.scores])
    moved = program.dependents(paths.normals)
    values = [value for value in program.steps if value in moved]
    u, v = np.random.default_rng(0).standard_normal((2, sum(paths.sizes), 1))
    ((_, at),) = paths.chunks(values, np.array([paths.n_sample // 2]))
    probes = zip(values, *map(at, (0 * u, u, v, _FAR * u + v)), strict=True)
    with np.errstate(all="ignore"):
        bent = [
            value
            for value, centre, one, other, far in probes
            if far.dtype == bool or not _are_close(far, _FAR * (one - centre) + other)
        ]
    curved = program.dependents(bent)
    return moved - curved, curved


def _are_close(ours: np.ndarray, theirs: np.ndarray) -> bool:
    size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return np.allclose(ours, theirs, rtol=0, atol=1e-9 * size, equal_nan=True)


def _directions(paths: Paths, *, is_apart: bool) -> Iterator[np.ndarray]:
    """Move each normal value by itself or, if rows are apart, one of every row at once."""
    first, total = 0, sum(paths.sizes)
    for size in paths.sizes:
        step = size // paths.n_new if is_apart else size
        for j in range(step):
            direction = np.zeros((total, 1))
            direction[first + j : first + size : step] = 1
            yield direction
        first += size


def _root(covariance: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the columns (row, value, sample) of a Cholesky factor that are not zero."""
    for j, variance in enumerate(np.einsum("riis->irs", covariance).copy()):
        pivot = covariance[:, j, j]
        if (is_left := ~(pivot <= 1e-10 * variance)).any():
            column = covariance[:, j] / np.where(is_left, np.sqrt(pivot.clip(0)), np.inf)[:, None]
            covariance -= column[:, :, None] * column[:, None]
            yield j, column
