"""Sources that evaluate a model's graph on blocks of rows."""

from collections.abc import Mapping

import numpy as np

from bayesdec._base.errors import InputError, first_line
from bayesdec._base.options import OPTIONS
from bayesdec._families import categorical as links
from bayesdec._families.acceleration import kernels_for
from bayesdec._inference.graph.evaluator import Arrays, Evaluator
from bayesdec._inference.pymc.layout import Layout, take_rows
from bayesdec._inference.theta import Theta
from bayesdec._predictive.source import Block, Linear, Source
from bayesdec._program.program import BoundProgram

_SUM_TOLERANCE = 1e-5  # what float32 draws of a Dirichlet need
_WINDOW = 2**24  # scores kept at a time by a model that evaluates all its rows at once
_PASS = 2**21  # scores that it computes at a time


class GraphSource(Source):
    """Rows that can be evaluated independently of each other."""

    def __init__(
        self,
        evaluate: Evaluator,
        layout: Layout,
        theta: Theta,
        values: Arrays,
        data: Arrays,
        n_obs: int,
        fast: BoundProgram | None = None,
    ) -> None:
        self.fast = fast
        self.evaluate, self.values, self.data = evaluate, values, data
        self.axes: Mapping[str, int] = layout.axes
        self.link, self.n_scores = evaluate.graph.link, layout.width
        self.n_obs, self.n_outcome = n_obs, links.n_outcomes(self.link, layout.width)
        self.n_chain, self.n_draw = theta.n_chain, theta.n_sample // theta.n_chain
        self.log_weights = theta.log_weights

    @property
    def width(self) -> int:
        return max(self.n_outcome, self.fast.width if self._is_fast else 16)  # type: ignore[union-attr]

    @property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return self._is_fast

    @property
    def _is_fast(self) -> bool:
        return self.fast is not None and OPTIONS["accelerate"]

    def block(self, rows: slice) -> Block:
        shape = (rows.stop - rows.start, self.n_scores, self.n_sample)
        try:
            scores = self.scores(rows)
        except (ArithmeticError, AssertionError, IndexError, ValueError) as error:
            raise InputError(
                f"The model cannot be evaluated on the rows at positions {rows.start} to "
                f"{rows.stop - 1}: {first_line(error)}"
            ) from None
        if scores.shape != shape:
            scores = np.broadcast_to(scores, shape)
        return Block(
            self.link, validated(self.link, np.ascontiguousarray(scores)), self.log_weights
        )

    def scores(self, rows: slice) -> np.ndarray:
        data = take_rows(self.data, self.axes, rows)
        if self.fast is not None and self._is_fast:
            return self.fast(data, kernels_for(self))
        return self.evaluate(self.values, data, rows.stop - rows.start)

    def linear(self) -> Linear | None:
        fast = self.fast
        if fast is None or (product := fast.program.product()) is None:
            return None

        def features(rows: slice) -> np.ndarray:
            return fast.program.row_values(take_rows(self.data, self.axes, rows))[product[0]]

        return Linear(self.link, features, fast.tables[product[1]])

    def take(self, samples: np.ndarray) -> "GraphSource":
        taken = self._copy_for(samples)
        taken.values = {name: values[samples] for name, values in self.values.items()}
        taken.fast = self.fast and self.fast.take(samples)
        return taken


class TrainingSource(GraphSource):
    """The training rows of a model that can only evaluate all of them together.

    It goes through the draws a few at a time and keeps a window of rows, so memory is bounded.
    """

    _window: tuple[slice, Arrays, np.ndarray] | None = None

    def scores(self, rows: slice) -> np.ndarray:
        held = self._window
        if (
            held is None
            or held[1] is not self.values
            or not held[0].start <= rows.start <= rows.stop <= held[0].stop
        ):
            held = self._fill(rows)
        self._window = None if rows.stop == self.n_obs else held
        return held[2][rows.start - held[0].start : rows.stop - held[0].start]

    def _fill(self, rows: slice) -> tuple[slice, Arrays, np.ndarray]:
        stop = max(rows.stop, rows.start + _WINDOW // (self.n_scores * self.n_sample))
        window = slice(rows.start, min(stop, self.n_obs))
        scores = np.empty((window.stop - window.start, self.n_scores, self.n_sample))
        step = max(1, _PASS // (self.n_obs * self.n_scores))
        for start in range(0, self.n_sample, step):
            part = {name: values[start : start + step] for name, values in self.values.items()}
            whole = self.evaluate(part, self.data, self.n_obs)
            scores[..., start : start + step] = whole if len(whole) == 1 else whole[window]
        return window, self.values, scores


def validated(link: links.Link, scores: np.ndarray) -> np.ndarray:
    """Normalise probabilities that the model computed itself; make invalid ones NaN."""
    if link not in ("identity", "log"):
        return scores
    p = links.probabilities(link, scores)
    total = p.sum(axis=1, keepdims=True)
    valid = (np.abs(total - 1) <= _SUM_TOLERANCE) & (p.min(axis=1, keepdims=True) >= -1e-12)
    total[~valid] = np.nan
    return np.maximum(p, 0) / total if link == "identity" else scores - np.log(total)
