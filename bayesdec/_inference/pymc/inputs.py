"""A plan's inputs, described by what the model knows of them."""

from collections.abc import Iterator, Mapping

import numpy as np
from pytensor.graph import ancestors

from bayesdec._inference.graph.builder import Builder
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.pymc.extraction import ScoreGraph
from bayesdec._program.layout import Factor, Layout
from bayesdec._rows.group_labels import Groups
from bayesdec._rows.input import Input, Origin, by_column
from bayesdec._rows.ranges import Ranges


def describe_inputs(
    model: Snapshot,
    builder: Builder,
    layout: Layout,
    graph: ScoreGraph,
    held: Mapping[str, np.ndarray],
) -> dict[str, Input]:
    """Describe the model's data, and the arrays that it `held` itself."""
    narrow = {value for variable, value in builder.scope.items() if variable.dtype == "float32"}
    inputs = {}
    for name, value in layout.data.items():
        origin: Origin = "plain" if name in held else "data" if name in model.data else "observed"
        trained = held[name] if name in held else graph.trained[name]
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
            gaps=graph.gaps.get(name),
        )
    return inputs


def data_of_priors(model: Snapshot, inputs: Mapping[str, Input]) -> dict[str, np.ndarray]:
    """Return the model's data that only its priors read."""
    in_priors = set(ancestors([each for rv in model.free.values() for each in rv.owner.inputs]))
    return {
        name: model.data_value(name)
        for name, variable in model.data.items()
        if name not in inputs and variable in in_priors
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
