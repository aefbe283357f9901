"""Making the program of a target's scores, and checking it against PyTensor's graph."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from pytensor.graph import ancestors

from bayesdec._core.errors import BayesdecError, InputError, first_line, listing
from bayesdec._models.graph.builder import Builder
from bayesdec._models.graph.interpreter import Interpreter
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.graph.translation import translate
from bayesdec._models.pymc.target import ScoreGraph, Target
from bayesdec._scoring.program.analysis.layout import (
    Factor,
    Layout,
    Obstacle,
    find_layout,
    training_layout,
)
from bayesdec._scoring.program.analysis.lifting import spread_arrays
from bayesdec._scoring.program.analysis.tracing import OWN_ROW, Draft
from bayesdec._scoring.program.scorer import COUPLED, Arrays, Scorer, rows_are_independent
from bayesdec._scoring.rows.group_labels import Groups
from bayesdec._scoring.rows.input import Input, Origin, by_column
from bayesdec._scoring.rows.ranges import Ranges

_ROWS = 7  # that are compared with PyTensor's
_TOLERANCE = {"float64": 1e-6, "float32": 1e-2}  # of scores, by the precision of the graph


@dataclass(frozen=True, eq=False)
class Plan:
    """A scorer, and the inputs that it takes."""

    scorer: Scorer
    inputs: dict[str, Input]
    trained: Arrays  # their values, as the scorer takes them
    refusal: str | None  # why only the training rows can be answered
    hint: str  # at parameters that may be the real obstacle, where an array seems to be
    has_rows: bool  # the training rows are told apart; without inputs they are all alike
    graph: ScoreGraph

    @property
    def standardized(self) -> tuple[str, ...]:
        """The parameters that stand for standard normal ones."""
        return self.graph.standardized

    @property
    def row_effects(self) -> set[str]:
        """The parameters of which each row has an entry of its own."""
        factor = self.scorer.layout.factors.get(OWN_ROW)
        return set(factor.effects if factor else ())


def make_plan(
    target: Target, graph: ScoreGraph, draws: Arrays, n_sample: int, *, spreads: bool = False
) -> Plan:
    """Translate the graph, trace its rows and groups, and check the result against PyTensor.

    If it `spreads`, an array that the rows look up becomes one with a value per row.
    """
    model, n_train = target.model, target.n_train
    builder = _translated(graph, draws, n_train)
    if spreads:
        spread_arrays(builder.draft, builder.measured, n_train)
    n_rows = builder.shape(builder.draft.outputs[0])[0]
    if n_rows not in (1, n_train):
        raise InputError(
            f"The model's inputs have {n_rows} rows but its labels have {n_train}, probably "
            "after pm.set_data. Restore the training data; new rows go to fit.predictive(data)."
        )
    layout, held = find_layout(builder.draft, builder.measured, n_train)
    trained = {name: builder.measured[value][..., 0] for name, value in builder.draft.data.items()}
    layout = verified(layout, builder, graph, draws, trained | held, n_train)
    hint = _hint(builder.draft, layout, n_train)
    refusal = _refusal(target, layout)
    trained |= held
    has_rows = refusal is not None or any(n_train in array.shape for array in trained.values())
    return Plan(
        scorer=Scorer(graph.family, layout, builder.lent, draws, n_sample),
        inputs=describe_inputs(model, builder, layout, graph.trained, graph.gaps, held),
        trained=trained,
        refusal=refusal,
        hint=hint,
        has_rows=has_rows and n_rows == n_train,
        graph=graph,
    )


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


def _hint(draft: Draft, layout: Layout, n_train: int) -> str:
    in_groups = {name for factor in layout.factors.values() for name in factor.effects}
    latents = [
        name
        for name, value in draft.parameters.items()
        if name not in in_groups
        and (n_train in draft.shapes[value] or name.endswith("_unobserved"))
    ]
    if not latents:
        return ""
    return (
        f" {listing(latents)} may hold a latent value per training row, which says nothing about "
        "new rows."
    )


def _refusal(target: Target, layout: Layout) -> str | None:
    if trees := [name for name in target.model.trees() if name in layout.parameters]:
        return (
            f"{listing(trees)} is BART, whose draws hold its values on the training rows and not "
            "its trees. Call pm.set_data, then pm.sample_posterior_predictive with the probability "
            f"in `var_names` and, on PyMC 6, sample_vars={trees}. Pass that to from_draws."
        )
    if layout.obstacle is None:
        return None
    if target.is_matrix:
        return (
            f"Its labels are a matrix of shape {target.shape}, so its rows are that matrix's "
            "cells. For other rows, write it with one label per row and an index for each axis."
        )
    meeting = layout.obstacle.inputs
    return COUPLED + (
        f" The rows of {listing(meeting)} are combined in this way." if meeting else ""
    )


def describe_inputs(
    model: Snapshot,
    builder: Builder,
    layout: Layout,
    data: Arrays,
    gaps: Arrays,
    held: Mapping[str, np.ndarray],
) -> dict[str, Input]:
    """Describe the model's data, and the arrays that it `held` itself."""
    narrow = {value for variable, value in builder.scope.items() if variable.dtype == "float32"}
    inputs = {}
    for name, value in layout.data.items():
        origin: Origin = "plain" if name in held else "data" if name in model.data else "observed"
        trained = held[name] if name in held else data[name]
        if value in narrow:
            trained = trained.astype(np.float32)
        groups = None
        if name in layout.factors:
            factor = layout.factors[name]
            dim = _group_dim(model, builder, factor)
            labels = model.coords.get(dim) if dim else None
            groups = Groups(factor.size, dim, labels, tuple(factor.effects))
        axis = layout.axes.get(value)
        is_index = any(name in each.inputs and not each.index.steps for each in layout.lookups)
        is_measured = axis is not None and not is_index and origin != "plain"
        inputs[name] = Input(
            name=name,
            trained=trained,
            axis=axis,
            dims=model.dims.get(name, ()),
            coords=tuple(model.labels_of(name, each) for each in range(trained.ndim)),
            groups=groups,
            ranges=Ranges.of(by_column(trained, axis or 0)) if is_measured else None,
            origin=origin,
            gaps=gaps.get(name),
        )
    return inputs


def data_of_priors(
    model: Snapshot, inputs: Mapping[str, Input], *, every: bool
) -> dict[str, np.ndarray]:
    """Return the data that new rows cannot change: what only priors read, or `every` shared one."""
    in_priors = set(ancestors([each for rv in model.free.values() for each in rv.owner.inputs]))
    holders = set(map(model.holder_of, model.observed)) if every else ()
    return {
        name: model.data_value(name)
        for name, variable in model.data.items()
        if name not in inputs and (variable in in_priors or (every and name not in holders))
    }


def arrays_of_groups(model: Snapshot, inputs: Mapping[str, Input]) -> Iterator[tuple[str, Input]]:
    """Yield the arrays that may have a value per group, each after the index that spreads it."""
    for array in model.arrays():
        for spec in inputs.values():
            if (
                spec.groups
                and spec.axis is not None
                and array.shape[:1] == (spec.groups.size,)
                and array.ndim <= 2
            ):
                if len(array) < len(spec.trained) and array.dtype.kind in "biuf":
                    spread = array[spec.trained.astype(int)]
                    yield (
                        spec.name,
                        Input("array of a group-level predictor", spread, 0, origin="plain"),
                    )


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
