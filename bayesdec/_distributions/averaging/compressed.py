"""Averaging over thousands of draws by evaluating a few dozen distributions.

A tail, a density or a partial expectation is a smooth function of the parameters. So it is
interpolated on the box that holds a row's draws, and the interpolant is averaged exactly. Its
highest terms show how good it is. Where they are too large a finer grid is tried, and last the
draws themselves.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesdec._core.blocks import split
from bayesdec._core.numerics.cubature import degrees_within, grid_of
from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.numbers.numeric import Chart, Numeric, Pair, compact
from bayesdec._distributions.numbers.quantiles import Warp

# Of each grid, the degrees along the coordinates that vary. The first moves the outcome most.
_LADDER = [(11, 6, 4), (17, 9, 6), (27, 13, 8), (43, 19, 10), (75, 25, 12), (143, 32, 16)]
_GAIN = 5  # times fewer nodes than draws, from which on a grid is worth trying
_CHUNK = 8192  # of twice as many draws or more, each so many with like parameters get a box
_THIN = 1e-3  # a smaller tail keeps its digits
_TAME = 20.0  # times the least, that the mean distance of an outcome may be under any draw
_AT_ONCE = 2**18  # distributions that are evaluated together
_SKETCH = 256  # draws that tell roughly where a row's outcomes lie

Evaluate = Callable[[Numeric, np.ndarray], Sequence[np.ndarray]]


class Tolerance(NamedTuple):
    """How large the highest terms may be. The error itself is over twenty times smaller."""

    probability: float
    share: float  # of a thin tail, a density or a partial expectation
    degree: int  # that it takes at least
    floor: float = 0.0  # an error in a thin tail that is always allowed
    kernel: Callable | None = None  # for the moments, if the job is large enough to load one


USUAL, CLOSE, ROUGH = (
    Tolerance(4e-5, 1e-4, 6),
    Tolerance(1e-10, 1e-9, 12),
    Tolerance(4e-5, 3e-3, 6, 1e-22),
)


def compressed(family: Numeric, weights: np.ndarray, tolerance: Tolerance) -> "Compressed | None":
    """Return None unless the family is smooth in up to three coordinates, and has many draws."""
    if family.shape[2] < 64 * _GAIN or (chart := family.chart()) is None:
        return None
    coordinates = [compact(each)[:, 0] for each in chart.coordinates]
    varying = [j for j, x in enumerate(coordinates) if _varies(x)]
    if not 0 < len(varying) <= len(_LADDER[0]):
        return None
    return Compressed(family, weights, tolerance, chart._replace(coordinates=coordinates), varying)


def _varies(x: np.ndarray) -> bool:
    return bool((x[:, -1] != x[:, 0]).any() or (x != x[:, :1]).any())


class Compressed(Averaged):
    """Its boxes are those of the rows or, under very many draws, of chunks of each row's."""

    def __init__(
        self,
        family: Numeric,
        weights: np.ndarray,
        tolerance: Tolerance,
        chart: Chart,
        varying: list[int],
    ) -> None:
        super().__init__(family, weights)
        self.tolerance, self._build, self._varying = tolerance, chart.build, varying
        n_obs, _, n_sample = family.shape
        self._n_chunks = n_sample // _CHUNK if n_sample >= 2 * _CHUNK else 1
        self._n_boxes = n_obs * self._n_chunks
        self._coordinates, self._masses = list(chart.coordinates), weights
        if self._n_chunks > 1:
            self._cut_into_chunks()
        tops = (each[: len(varying)] for each in _LADDER)
        most = self._masses.shape[1] / _GAIN
        self._grids = [own for own in tops if len(degrees_within(own)) <= most]
        self.precision = tolerance.probability / 100
        self._node_weights: dict[tuple, tuple[np.ndarray, np.ndarray]] = {}

    def tails(self, y: np.ndarray) -> Pair:
        lower, upper = self._average(lambda block, at: block.tails(at), y, self._for_tails)
        return lower.clip(0, 1), upper.clip(0, 1)

    def density(self, y: np.ndarray) -> np.ndarray:
        return self._average(lambda block, at: [np.exp(block.log_pdf(at))], y, self._for_sizes)[0]

    def probe(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def allowed(values: np.ndarray) -> np.ndarray:
            tails = self._for_tails(values[:2])
            # A mass is subtracted from a tail, but a density only guides a search.
            own, share = tails.min(axis=0), np.abs(tails / values[:2]).min(axis=0)
            density = np.fmax(share, ROUGH.share) * np.abs(values[2])
            return np.array([*tails, own if self.family.is_discrete else density])

        lower, upper, density = self._average(
            lambda block, at: [*block.tails(at), np.exp(block.log_pdf(at))], y, allowed
        )
        return lower.clip(0, 1), upper.clip(0, 1), density.clip(0)

    def partial_expectations(self, y: np.ndarray) -> Pair:
        found = self._average(lambda block, at: block.partial_expectations(at), y, self._for_sizes)
        return found[0], found[1]

    @property
    def points_at_once(self) -> int:
        return max(1, _AT_ONCE // self._n_boxes)

    @cached_property
    def is_tame(self) -> bool:  # type: ignore[override]
        corners = np.array(np.meshgrid(*[[-1.0, 1.0]] * len(self._varying))).reshape(
            len(self._varying), -1
        )
        block = self._at(np.arange(self._n_boxes), corners.T)
        centres = self.warp.centre.repeat(self._n_chunks, axis=0)[..., None]
        distances = np.add(*block.partial_expectations(centres)).reshape(self.family.shape[0], -1)
        return bool((distances.max(axis=1) / distances.min(axis=1) <= _TAME).all())

    @cached_property
    def warp(self) -> Warp:
        step = self.family.shape[2] // _SKETCH | 1
        weights = self.weights[:, ::step]
        if step == 1 or self._n_chunks > 1 or (self.weights != self.weights[:, :1]).any():
            return super().warp
        sketch = self.family.select(lambda values: values[..., ::step])
        return Averaged(sketch, weights / weights.sum(axis=1, keepdims=True)).warp

    def _for_tails(self, values: np.ndarray) -> np.ndarray:
        """Ask of the thinner tail alone, since the other is one minus it."""
        thinner, tolerance = values.min(axis=0), self.tolerance
        thin = np.maximum(tolerance.share * thinner, tolerance.floor)
        allowed = np.where(thinner > _THIN, tolerance.probability, thin)
        return np.where(values > thinner, np.inf, allowed)

    def _for_sizes(self, values: np.ndarray) -> np.ndarray:
        return self.tolerance.share * values

    def _average(self, evaluate: Evaluate, y: np.ndarray, allowed_for: Callable) -> np.ndarray:
        """Return (quantity, obs, point). Each box goes up the ladder for each point by itself."""
        n_obs, n_chunks = self.family.shape[0], self._n_chunks
        y = np.broadcast_to(y, (n_obs, y.shape[1])).repeat(n_chunks, axis=0)
        values = errors = None
        is_open, rung = np.ones(y.shape, bool), self._first_rung[:, None].repeat(y.shape[1], 1)
        while is_open.any():
            for k in np.unique(rung[is_open]).tolist():
                boxes, points = np.nonzero(is_open & (rung == k))
                found = self._on_rung(k, evaluate, boxes, y[boxes, points])
                if values is None or errors is None:
                    values, errors = np.empty((2, found.shape[1], *y.shape))
                values[:, boxes, points], errors[:, boxes, points] = found
            assert values is not None and errors is not None
            total = values.reshape(len(values), n_obs, n_chunks, -1).sum(axis=2)
            is_good = errors <= allowed_for(total).repeat(n_chunks, axis=1) / n_chunks
            rung += is_open
            is_open = ~is_good.all(axis=0) & (rung <= len(self._grids))
        if y.shape[1] == 1:  # a search will ask again nearby
            np.maximum(
                self._first_rung, np.minimum(rung[:, 0], len(self._grids)) - 1, out=self._first_rung
            )
        return total

    def _on_rung(self, k: int, evaluate: Evaluate, boxes: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return values and errors (2, quantity, pair), for pairs of a box and an outcome."""
        grid = grid_of(self._grids[k]) if k < len(self._grids) else None
        weights = self._masses if grid is None else self._weights_on(self._grids[k], boxes)
        found = []
        for part in split(slice(0, len(y)), max(1, _AT_ONCE // weights.shape[1])):
            own = _of(weights, boxes[part])
            block = (
                self._draws_of(boxes[part]) if grid is None else self._at(boxes[part], grid.nodes)
            )
            values = np.array(np.broadcast_arrays(*evaluate(block, y[part, None, None])))[:, :, 0]
            if grid is None:
                means = np.vecdot(np.where(own > 0, values, 0.0), own)
                found.append([means, np.zeros(means.shape)])
            else:
                errors = np.abs(values @ grid.highest).sum(axis=2) * np.abs(own).sum(axis=1)
                found.append([np.vecdot(values, own), errors])
        return np.concatenate(found, axis=2)

    def _weights_on(self, tops: tuple[int, ...], boxes: np.ndarray) -> np.ndarray:
        """Return the weights (box, node), of which those of some boxes are now known."""
        grid = grid_of(tops)
        if tops not in self._node_weights:
            empty = np.empty((self._n_boxes, len(grid.nodes))), np.zeros(self._n_boxes, bool)
            self._node_weights[tops] = empty
        weights, is_known = self._node_weights[tops]
        if len(new := np.unique(boxes[~is_known[boxes]])):
            own: Any = slice(None) if len(new) == self._n_boxes else new
            points = [
                (_of(self._coordinates[j], own) - _of(centre, own))
                * (1 / _of(half, own).clip(1e-300))
                for j, (centre, half) in self._boxes.items()
            ]
            weights[new] = grid.weights(points, _of(self._masses, own), self.tolerance.kernel)
            is_known[new] = True
        return weights

    @cached_property
    def _boxes(self) -> dict[int, Pair]:
        """The centres and half widths (1 or box, 1) of each coordinate that varies."""
        ends = {
            j: (x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True))
            for j, x in enumerate(self._coordinates)
            if j in self._varying
        }
        return {j: ((low + high) / 2, (high - low) / 2) for j, (low, high) in ends.items()}

    @cached_property
    def _first_rung(self) -> np.ndarray:
        """Skip the grids that are too coarse for how far the outcome moves across a box."""
        ends = np.eye(len(self._varying))[0] * [[-1.0], [1.0]]
        centres, scales = np.broadcast_arrays(
            *self._at(np.arange(self._n_boxes), ends).location_scale()
        )
        moves = np.ptp(centres[:, 0], axis=1) / np.sqrt(scales[:, 0].prod(axis=1))
        needed = self.tolerance.degree + 2.5 * np.nan_to_num(moves)
        return np.searchsorted([tops[0] for tops in self._grids], needed)

    def _at(self, boxes: np.ndarray, nodes: np.ndarray) -> Numeric:
        """Return the distributions at nodes (node, axis) within some boxes."""
        values = [_of(x[:, :1], boxes) for x in self._coordinates]
        for (j, (centre, half)), x in zip(self._boxes.items(), nodes.T, strict=True):
            values[j] = _of(centre, boxes) + _of(half, boxes) * x
        return self._built(values, (len(boxes), 1, len(nodes)))

    def _draws_of(self, boxes: np.ndarray) -> Numeric:
        if self._n_chunks == 1:
            return self.family.select(lambda values: _picked(values, boxes))
        shape = (len(boxes), 1, self._masses.shape[1])
        return self._built([_of(x, boxes) for x in self._coordinates], shape)

    def _built(self, values: list[np.ndarray], shape: tuple[int, ...]) -> Numeric:
        return self._build(*(np.broadcast_to(x[:, None], shape) for x in values))

    def _cut_into_chunks(self) -> None:
        """Sort each row's draws along the first coordinate. The last fills up, without weight."""
        (n_obs, _, n_sample), size = self.family.shape, -(-self.family.shape[2] // self._n_chunks)
        order = np.argsort(self._coordinates[self._varying[0]], axis=1)
        order = np.pad(order, ((0, 0), (0, size * self._n_chunks - n_sample)), mode="edge")

        def cut(x: np.ndarray) -> np.ndarray:
            return np.take_along_axis(np.broadcast_to(x, (n_obs, n_sample)), order, 1)

        masses = cut(self._masses)
        masses[:, n_sample:] = 0
        self._masses = masses.reshape(-1, size)
        self._coordinates = [
            x if x.size == 1 else cut(x).reshape(-1, size) for x in self._coordinates
        ]


def _of(values: np.ndarray, boxes: Any) -> np.ndarray:
    return values if len(values) == 1 else values[boxes]


def _picked(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Take some rows, without copying what they share."""
    return np.broadcast_to(_of(compact(values), rows), (len(rows), *values.shape[1:]))
