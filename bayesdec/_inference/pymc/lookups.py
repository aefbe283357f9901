"""Group indices: where the graph looks a row's group up, and whether that group exists."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort

from bayesdec._base.arrays import refuse_rows
from bayesdec._base.errors import listing
from bayesdec._inference.graph.compat import Variable, indices_of
from bayesdec._inference.graph.evaluator import Arrays
from bayesdec._inference.graph.interpreter import Interpreter
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.pymc import links as peel
from bayesdec._inference.pymc.extraction import ScoreGraph


@dataclass(frozen=True)
class Indexing:
    """One ``table[index]`` in the graph whose index comes from the data."""

    table: Variable
    axis: int
    index: Variable  # before any cast to integers
    inputs: list[str]


@dataclass(frozen=True)
class Lookup:
    """An `Indexing`, measured on the training data."""

    inputs: list[str]
    direct: bool  # the single input is the index itself
    size: int
    dim: str | None
    labels: pd.Index | None
    whole: bool  # the training indices were whole numbers, so nothing is truncated on purpose
    compute: Interpreter

    def check(self, data: Arrays, obs: pd.Index) -> None:
        """Refuse indices that are negative, fractional or past the last group."""
        values = [data[name] for name in self.inputs]
        index = np.atleast_1d(values[0] if self.direct else self.compute(*values)[0])
        bad = ~((index >= 0) & (index < self.size))
        if self.whole:
            bad |= index != np.floor(index)
        if bad.any():
            strays = [int(i) if float(i).is_integer() else i for i in np.unique(index[bad])]
            refuse_rows(
                bad,
                obs if len(index) == len(obs) else None,
                f"The group index from {listing(self.inputs)} is {listing(strays)}",
                f"The model knows {self.size} groups, numbered 0 to {self.size - 1}; -1 is not the "
                'last one. For groups that it has not seen, pass new_groups="marginalize".',
            )


def find_indexings(graph: ScoreGraph) -> list[Indexing]:
    """List the lookups by data, those that others depend on first."""
    found = []
    for node in toposort([graph.scores]):
        indices = [index for index in indices_of(node) or () if index is not None]
        for axis, index in enumerate(indices):
            if not getattr(index, "ndim", 0) or index.dtype == "bool":
                continue
            reads = set(ancestors([index]))
            inputs = [name for name, variable in graph.data.items() if variable in reads]
            if inputs and reads.isdisjoint([graph.n_rows, *graph.parameters.values()]):
                while peel.op_name(index) in ("Cast", "ViewOp", "SpecifyShape"):
                    index = index.owner.inputs[0]
                found.append(Indexing(node.inputs[0], axis, index, inputs))
    return found


def measure(use: Indexing, graph: ScoreGraph, model: Snapshot, theta: Arrays) -> Lookup:
    """Find how many groups a lookup has, and what they are called."""
    values = {name: np.asarray(theta[name][0], v.dtype) for name, v in graph.parameters.items()}
    values |= {name: model.data_value(name) for name in graph.data}
    inputs = graph.parameters | graph.data
    length = Interpreter(list(inputs.values()), [use.table.shape[use.axis]])
    size = int(length(*(values[name] for name in inputs))[0])
    compute = Interpreter([graph.data[name] for name in use.inputs], [use.index])
    trained = compute(*(values[name] for name in use.inputs))[0]

    dims = set(model.dims.get(use.table.name, ())[use.axis : use.axis + 1])
    if not dims:  # an unnamed expression: take the one dimension of that length in it
        names = {variable.name for variable in ancestors([use.table])} & set(values)
        for name in names:
            pairs = zip(model.dims.get(name, ()), values[name].shape, strict=False)
            dims |= {dim for dim, length in pairs if length == size}
    dim = dims.pop() if len(dims) == 1 else None
    return Lookup(
        inputs=use.inputs,
        direct=use.index is graph.data[use.inputs[0]],
        size=size,
        dim=dim,
        labels=model.coords.get(dim) if dim else None,
        whole=bool((trained == np.floor(trained)).all()),
        compute=compute,
    )
