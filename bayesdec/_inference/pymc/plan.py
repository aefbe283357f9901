"""Plan: how a PyMC model scores rows, for one set of parameter values."""

from dataclasses import dataclass

import numpy as np
from pytensor.graph import ancestors

from bayesdec._base.errors import BayesdecError, InputError, first_line, listing
from bayesdec._inference.graph.builder import Builder
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.graph.translation import translate
from bayesdec._inference.pymc.extraction import ScoreGraph
from bayesdec._inference.pymc.verification import verified
from bayesdec._program.layout import Factor, Layout, find_layout
from bayesdec._program.scorer import Arrays, Scorer
from bayesdec._program.tracing import Draft
from bayesdec._rows.group_labels import Groups
from bayesdec._rows.input import Input, by_column
from bayesdec._rows.named import NamedReader
from bayesdec._rows.ranges import Ranges

COUPLED = (
    "A row's probabilities depend on the other rows, as with `X - X.mean(0)` inside the model, so "
    "the answer would depend on which rows are scored together. Compute such statistics once from "
    "the training data, in NumPy, and use them in the model as constants."
)


@dataclass(frozen=True, eq=False)
class Plan:
    """A scorer, and what it takes to hand it rows."""

    scorer: Scorer
    reader: NamedReader
    trained: Arrays  # the values of the inputs, as the scorer takes them
    refusal: str | None  # why only the training rows can be answered
    has_rows: bool  # the training rows are told apart; without inputs they are all alike


def make_plan(
    model: Snapshot, graph: ScoreGraph, draws: Arrays, n_sample: int, n_train: int
) -> Plan:
    """Translate the graph, trace its rows and groups, and check the result against PyTensor."""
    builder = _translated(graph, draws, n_train)
    n_rows = builder.shape(builder.draft.outputs[0])[0]
    if n_rows not in (1, n_train):
        raise InputError(
            f"The model's inputs have {n_rows} rows but its labels have {n_train}, probably "
            "after pm.set_data. Restore the training data; new rows go to fit.predictive(data)."
        )
    trained = {name: builder.measured[value][..., 0] for name, value in builder.draft.data.items()}
    layout = find_layout(builder.draft, builder.measured, n_train)
    layout = verified(layout, builder, graph, draws, n_train)
    inputs = {
        name: _input(model, builder, layout, name, graph.trained[name]) for name in layout.data
    }
    in_priors = set(ancestors([each for rv in model.free.values() for each in rv.owner.inputs]))
    others = [name for name in model.data if name not in inputs]
    of_priors = {name: model.data_value(name) for name in others if model.data[name] in in_priors}
    reader = NamedReader(inputs, of_priors, [name for name in others if name not in of_priors])
    refusal = _refusal(model, builder.draft, layout, n_train)
    has_rows = refusal is not None or any(n_train in array.shape for array in trained.values())
    scorer = Scorer(graph.family, layout, builder.lent, draws, n_sample)
    return Plan(scorer, reader, trained, refusal, has_rows and n_rows == n_train)


def _translated(graph: ScoreGraph, draws: Arrays, n_train: int) -> Builder:
    builder = Builder()
    builder.scope[graph.n_rows] = builder.constant(n_train)
    for name, variable in graph.parameters.items():
        builder.add_parameter(name, variable, draws[name][0])
    for name, variable in graph.data.items():
        builder.add_data(name, variable, graph.trained[name])
    try:
        builder.draft.outputs = translate(builder, [graph.scores])
    except BayesdecError:
        raise
    except Exception as error:  # a borrowed operation may raise anything
        raise InputError(
            f"The model cannot be evaluated on its own data with these parameter values "
            f"({first_line(error)}). Check that they come from this model, and that its pm.Data "
            "still hold the training rows."
        ) from error
    return builder


def _input(
    model: Snapshot, builder: Builder, layout: Layout, name: str, trained: np.ndarray
) -> Input:
    coords = tuple(model.labels_of(name, axis) for axis in range(trained.ndim))
    groups = None
    if name in layout.factors:
        dim = _group_dim(model, builder, layout.factors[name])
        groups = Groups(layout.factors[name].size, dim, model.coords.get(dim) if dim else None)
    axis = layout.axes.get(layout.data[name])
    is_index = any(name in lookup.inputs and not lookup.index.steps for lookup in layout.lookups)
    ranges = None if axis is None or is_index else Ranges.of(by_column(trained, axis))
    return Input(name, trained, axis, model.dims.get(name, ()), coords, groups, ranges)


def _group_dim(model: Snapshot, builder: Builder, factor: Factor) -> str | None:
    """Name the dimension of the groups: that of the named variable nearest to the lookup."""
    named = [(value, v.name) for v, value in builder.scope.items() if v.name in model.dims]
    for value, axis in factor.axes.items():
        for name in (name for each, name in named if each == value):
            if any(model.dims[name][axis : axis + 1]):
                return model.dims[name][axis]
    # Where tracing ends, as at a running sum, take the one dimension of that length behind it.
    behind = builder.draft.program.towards(factor.tables).leaves
    dims = {
        dim
        for value, name in named
        for dim, length in zip(model.dims[name], builder.shape(value), strict=False)
        if value in behind and length == factor.size
    }
    return dims.pop() if len(dims) == 1 else None


def _refusal(model: Snapshot, draft: Draft, layout: Layout, n_train: int) -> str | None:
    if trees := [name for name in model.trees() if name in layout.parameters]:
        return (
            f"{listing(trees)} is BART, whose draws hold its values on the training rows and not "
            "its trees. Call pm.set_data, then pm.sample_posterior_predictive with the "
            f"probability in `var_names` (on PyMC 6, also sample_vars={trees}), and pass that to "
            "Predictive.from_draws."
        )
    observed = [
        n for n, value in layout.data.items() if n in model.observed and value in layout.axes
    ]
    if observed:
        return (
            f"The classes depend on the observed variables {listing(observed)}, whose values for "
            "new rows the model does not know. Put those values in a pm.Data, and use that as the "
            "input."
        )
    if layout.obstacle is not None and layout.obstacle.inputs:
        return f"{COUPLED} The rows of {listing(layout.obstacle.inputs)} meet in this way."
    if layout.obstacle is None and not layout.fixed and not layout.latents:
        return None
    message = (
        f"Part of the model is fixed to its {n_train} training rows. Every input that has a value "
        'per row must be a pm.Data, as in X = pm.Data("X", X_train).'
    )
    latents = layout.latents
    if layout.obstacle is not None:
        latents = [
            name
            for name, value in draft.parameters.items()
            if n_train in draft.shapes[value] or name.endswith("_unobserved")
        ]
    if latents:
        message += (
            f" {listing(latents)} may hold a latent value per training row (a row effect, an "
            "imputed covariate, gp.Latent, BART), which says nothing about new rows: remove it, "
            "impute beforehand, or use pm.gp.HSGP."
        )
    return message
