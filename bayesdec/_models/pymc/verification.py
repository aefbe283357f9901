"""Checking a program against PyTensor's graph."""

import numpy as np
from pytensor.graph import ancestors

from bayesdec._core.errors import BayesdecError, InputError
from bayesdec._models.graph.builder import Builder
from bayesdec._models.graph.interpreter import Interpreter
from bayesdec._models.pymc.extraction import ScoreGraph
from bayesdec._scoring.program.layout import Layout, Obstacle, training_layout
from bayesdec._scoring.program.scorer import Arrays, Scorer, rows_are_independent

_ROWS = 7  # that are compared with PyTensor's
_TOLERANCE = {"float64": 1e-6, "float32": 1e-2}  # of scores, by the precision of the graph


def verified(
    layout: Layout, builder: Builder, graph: ScoreGraph, draws: Arrays, data: Arrays, n_train: int
) -> Layout:
    """Return the layout if it works, or else one for the training rows together."""
    first = {name: values[:1] for name, values in draws.items()}
    reference = _Reference(graph, first, n_train)
    if layout.obstacle is None:
        rows = np.random.default_rng(0).integers(n_train, size=_ROWS + (n_train == _ROWS))
        meeting = [name for name, value in layout.data.items() if value in layout.axes]
        try:
            scores = (
                Scorer(graph.family, layout, builder.lent, first, 1)
                .source(data, n_train)
                .scores(rows)
            )
        except InputError:  # a borrowed operation insists on the training rows' number
            meeting = []
        else:
            n_sample = max(map(len, draws.values()), default=1)
            if reference.confirms(scores, rows, layout) and (
                not layout.guessed
                or rows_are_independent(
                    Scorer(graph.family, layout, builder.lent, draws, n_sample).source(
                        data, n_train
                    )
                )
            ):
                return layout
        layout = training_layout(builder.draft, builder.measured, Obstacle(meeting))
    source = Scorer(graph.family, layout, builder.lent, first, 1).training_source(data, n_train)
    if not reference.matches(source.scores(slice(0, n_train)), reference.of_all()):
        raise BayesdecError(
            "bayesdec's evaluation of this model differs from PyTensor's on the training rows, so "
            "it gives no answer. Compute the probabilities or the outcomes with PyMC, and use "
            "Predictive.from_draws or Forecast.from_draws."
        )
    return layout


class _Reference:
    """PyTensor's own graph, under one draw."""

    def __init__(self, graph: ScoreGraph, first: Arrays, n_train: int) -> None:
        self.graph, self.n_train = graph, n_train
        self.draw = [first[name][0] for name in graph.parameters]
        inputs = [graph.n_rows, *graph.parameters.values(), *graph.data.values()]
        self.function = Interpreter(inputs, [graph.scores])
        computed = (variable for variable in ancestors([graph.scores]) if variable.owner)
        narrow = any(getattr(v, "dtype", "") in ("float32", "float16") for v in computed)
        self.tolerance = _TOLERANCE["float32" if narrow else "float64"]

    def of_all(self) -> np.ndarray:
        scores = self.function(self.n_train, *self.draw, *self.graph.trained.values())[0]
        return np.broadcast_to(scores, (self.n_train, scores.shape[1]))

    def confirms(self, scores: np.ndarray, rows: np.ndarray, layout: Layout) -> bool:
        """Compare some rows' scores: computed alone if the graph allows, which spares memory."""
        if layout.data.keys() <= self.graph.data.keys():
            data = dict(self.graph.trained)
            for name, value in layout.data.items():
                if value in layout.axes:
                    data[name] = data[name].take(rows, layout.axes[value])
            try:
                if self.matches(scores, self.function(len(rows), *self.draw, *data.values())[0]):
                    return True
            except (AssertionError, IndexError, TypeError, ValueError):
                pass  # it has the number of training rows written into a shape
        return self.matches(scores, self.of_all()[rows])

    def matches(self, ours: np.ndarray, theirs: np.ndarray) -> bool:
        close = np.isclose(ours[..., 0], theirs, rtol=self.tolerance, atol=self.tolerance)
        return bool((close | ~np.isfinite(theirs)).all())
