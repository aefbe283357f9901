"""Values of a model's parameters: posterior draws, a grid, or one point."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.errors import InputError
from bayesdec._base.labels import label_index, match_labels
from bayesdec._predictive.weights import Kind, Weights

_SAMPLE_DIMS = ("chain", "draw", "sample", "point")


@dataclass(eq=False)
class Theta:
    """A Dataset of parameter values, and what they count for."""

    dataset: xr.Dataset
    weights: Weights
    sample_dims: list[str]
    cache: dict[str, Any] = field(default_factory=dict)  # what an engine derived from it

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"cache": {}}  # several times the size of the draws, and derived

    @property
    def names(self) -> list[str]:
        return [str(name) for name in self.dataset.data_vars]

    def scalars(self, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Return the values (sample,) of every scalar parameter, under labels like ``b[age]``."""
        columns = {}
        for name in self.names if names is None else names:
            variable, values = self.dataset[name], self.array(name)
            axes = [variable[d].to_numpy() for d in variable.dims if d not in self.sample_dims]
            for at in np.ndindex(values.shape[1:]):
                where = ", ".join(str(axis[i]) for axis, i in zip(axes, at, strict=True))
                label = f"{name}[{where}]" if at else name
                columns[f"{label}{at}" if label in columns else label] = values[(slice(None), *at)]
        return columns

    def hypotheses(self) -> pd.Index | None:
        """Label each point of a finite set by its parameter values."""
        columns = self.scalars() if self.weights.kind == "exact" else {}
        if not columns:
            return None
        if len(columns) == 1:
            return pd.Index(*columns.values(), name=next(iter(columns)))
        return pd.MultiIndex.from_arrays(list(columns.values()), names=list(columns))

    def array(
        self, name: str, dims: Sequence[Any] = (), coords: Mapping[str, pd.Index] | None = None
    ) -> np.ndarray:
        """Return one variable as (sample, ...), in the order of the model's dims and coords."""
        variable = self.dataset[name]
        absent = {d: self.dataset.sizes[d] for d in self.sample_dims if d not in variable.dims}
        own = [dim for dim in variable.dims if dim not in self.sample_dims]
        order = list(dims) if set(own) == set(dims) and len(own) == len(dims) else own
        variable = variable.expand_dims(absent).transpose(*self.sample_dims, *order)
        for dim, meant in zip(order, dims, strict=False):
            labels, wanted = variable.indexes.get(dim), (coords or {}).get(meant)
            if labels is None or wanted is None or list(labels) == list(wanted):
                continue
            if set(labels) == set(wanted) or list(labels) != list(range(len(labels))):
                where = f"Dimension {dim!r} of the values of {name!r}"
                variable = variable.isel({dim: match_labels(labels, wanted, where, "coords")})
        values = variable.to_numpy()
        if values.dtype.kind not in "biuf" or np.isnan(values).any():
            raise InputError(f"The values of {name!r} must be numbers, with none missing (NaN).")
        return values.reshape(self.weights.n_sample, *values.shape[len(self.sample_dims) :])


def as_theta(dataset: xr.Dataset) -> Theta:
    """Read a Dataset along (chain, draw), along ``point``, or with no such dimension."""
    dims = [dim for dim in _SAMPLE_DIMS if dim in dataset.dims]
    if len(dims) > 1 and dims != ["chain", "draw"]:
        raise InputError(f"Parameter values must run along chain and draw, or point; got {dims}.")
    sizes = [dataset.sizes[dim] for dim in dims]
    if 0 in sizes:
        raise InputError(f"There are no parameter values: the sizes are {dict(dataset.sizes)}.")
    kind: Kind = "sampled" if dims else "point"
    n_chain, n_draw = [1, 1, *sizes][-2:]
    return Theta(dataset, Weights("exact" if dims == ["point"] else kind, n_chain, n_draw), dims)


def points_dataset(
    points: Sequence[Mapping[str, np.ndarray]],
    dims: Mapping[str, tuple],
    coords: Mapping[str, pd.Index],
) -> xr.Dataset:
    """Stack values of the parameters along ``point``, under the model's dims and coords."""
    variables = {}
    for name in points[0]:
        values = np.stack([point[name] for point in points])
        known = [*dims.get(name, ()), *[None] * values.ndim][: values.ndim - 1]
        own = [dim or f"{name}_dim_{i}" for i, dim in enumerate(known)]
        variables[name] = (["point", *own], values)
    used = {dim for own, _ in variables.values() for dim in own}
    return xr.Dataset(variables, {d: label_index(c) for d, c in coords.items() if d in used})


def group_of(idata: Any, group: str) -> xr.Dataset | None:
    """Return a group of an InferenceData or DataTree; a bare Dataset is a posterior."""
    if isinstance(idata, xr.Dataset):
        return idata if group == "posterior" else None
    if isinstance(idata, xr.DataTree):
        if group in idata.children:
            return idata[group].to_dataset()
        return idata.to_dataset() if group == "posterior" and idata.has_data else None
    return getattr(idata, group, None)


def read_posterior(idata: Any, wanted: Iterable[str]) -> Theta:
    """Copy the wanted variables out of a sampler's result."""
    posterior = group_of(idata, "posterior")
    if not isinstance(posterior, xr.Dataset):
        raise InputError(
            f"`idata` must hold posterior draws, as an InferenceData, DataTree or Dataset; this "
            f"{type(idata).__name__} has none. Pass the result of pm.sample, or use bd.sample."
        )
    names = [name for name in wanted if name in posterior]
    theta = as_theta((posterior[names] if names else posterior).copy(deep=True))
    if theta.weights.kind != "sampled":
        raise InputError(
            f"Posterior draws need the dimensions chain and draw, got {list(posterior.dims)}. For "
            "other parameter values, use fit.predictive(data, using=dataset)."
        )
    return theta
