"""Evaluating a score graph for many draws at once, by PyTensor's own vectorisation."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from bayesdec._base.errors import InputError, first_line
from bayesdec._inference.graph.compat import Variable, without_compiler
from bayesdec._inference.graph.interpreter import Interpreter
from bayesdec._inference.pymc.extraction import ScoreGraph

Arrays = Mapping[str, np.ndarray]


class Evaluator:
    """Scores for parameters with a leading sample axis. The general route, for any graph."""

    def __init__(self, graph: ScoreGraph, indices: Collection[str]) -> None:
        self.graph = graph
        try:
            # In float64, so that a feature that was whole or float32 in training need not be so.
            self._compile({name for name in graph.data if name not in indices})
        except Exception:
            try:
                self._compile(None)
            except Exception as error:
                raise InputError(
                    f"The model's graph cannot be evaluated for many draws ({first_line(error)}). "
                    "Compute the class probabilities yourself, and use Predictive.from_draws."
                ) from None

    def _compile(self, widen: set[str] | None) -> None:
        graph, new = self.graph, {}
        for name, v in graph.parameters.items():
            wide = widen is not None and v.dtype.startswith("float")
            dtype = "float64" if wide else v.dtype
            new[v] = pt.TensorType(dtype, (None, *v.type.shape))(name)
        for name, v in graph.data.items():
            dtype = "float64" if name in (widen or ()) and v.dtype != "bool" else v.dtype
            new[v] = pt.TensorType(dtype, v.type.shape)(name)
        with without_compiler():
            scores = vectorize_graph(graph.scores, new) if new else graph.scores
        self.dtypes = {v.name: np.dtype(v.dtype) for v in new.values()}
        self._function = Interpreter([graph.n_rows, *new.values()], [scores])

    def widened(self) -> tuple[Variable, dict[str, Variable], dict[str, Variable]]:
        """Rebuild one draw's graph on the dtypes used here; return it, its parameters and data."""
        old = self.graph.parameters | self.graph.data
        new = {n: pt.TensorType(self.dtypes[n].name, v.type.shape)(n) for n, v in old.items()}
        with without_compiler():
            scores = vectorize_graph(self.graph.scores, {old[name]: new[name] for name in old})
        parameters, data = (
            {n: new[n] for n in part} for part in (self.graph.parameters, self.graph.data)
        )
        return scores, parameters, data

    def __call__(self, theta: Arrays, data: Arrays, n_rows: int) -> np.ndarray:
        """Return (obs or 1, width, sample or 1)."""
        given: dict[str, Any] = {**theta, **data}
        scores = np.asarray(self._function(n_rows, *(given[n] for n in self.dtypes))[0], float)
        return scores[..., None] if scores.ndim == 2 else scores.transpose(1, 2, 0)
