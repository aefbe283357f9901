"""Values of a model's parameters: posterior draws, a grid, or one point."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.draws import DrawAxis, labels_of, read_draws
from bayesdec._core.errors import InputError
from bayesdec._core.labels import label_index, match_labels, unlabelled
from bayesdec._core.tables import order_by_name
from bayesdec._core.weights import Kind, Weights

if TYPE_CHECKING:
    from arviz import InferenceData

SamplerResult: TypeAlias = Union["InferenceData", xr.DataTree, xr.Dataset]
POINT = "__point__"  # in place of "point", where a model may have its own of that name
_SAMPLE_DIMS = ("chain", "draw", "sample", "point", POINT)


@dataclass(eq=False)
class Theta:
    """A Dataset of parameter values, and what they count for."""

    dataset: xr.Dataset
    weights: Weights
    sample_dims: list[str]
    cache: dict[Any, Any] = field(default_factory=dict)  # what an engine derived from it

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"cache": {}}  # several times the size of the draws, and derived

    @property
    def names(self) -> list[str]:
        return [str(name) for name in self.dataset.data_vars]

    def at(self, position: int) -> "Theta":
        """Return one of the values alone."""
        sizes = [self.dataset.sizes[dim] for dim in self.sample_dims]
        where = dict(zip(self.sample_dims, np.unravel_index(position, sizes), strict=True))
        return Theta(self.dataset.isel(where, drop=True), Weights("point"), [])

    def mean(self) -> "Theta":
        """Return the one value that is the mean of all."""
        shape = [self.dataset.sizes[dim] for dim in self.sample_dims]
        weights = xr.DataArray(self.weights.values().reshape(shape), dims=self.sample_dims)
        return Theta(
            self.dataset.weighted(weights).mean(self.sample_dims, skipna=False),
            Weights("point"),
            [],
        )

    def keeping(self, names: Iterable[str]) -> "Theta":
        """Copy these variables, or all if there is none of them."""
        present = [name for name in names if name in self.dataset]
        dataset = self.dataset[present] if present else self.dataset
        return Theta(dataset.copy(deep=True), self.weights, self.sample_dims)

    def with_values(
        self, name: str, values: np.ndarray, dims: Sequence[str], coords: Mapping[str, pd.Index]
    ) -> "Theta":
        """Replace a variable by an array (sample, ...) in the model's order."""
        sizes = [self.dataset.sizes[dim] for dim in self.sample_dims]
        shaped = values.reshape((*sizes, *values.shape[1:]))
        labels = {dim: coords[dim] for dim in dims if dim in coords and dim in self.dataset.indexes}
        variable = xr.DataArray(shaped, labels, [*self.sample_dims, *dims])
        return Theta(self.dataset.assign({name: variable}), self.weights, self.sample_dims)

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

    def labels(self) -> pd.Index | None:
        """Return the labels of the draws. Those of a finite set are its parameter values."""
        weights = self.weights
        if weights.kind == "sampled":
            own = labels_of(self.dataset, self.sample_dims)
            return DrawAxis.of(weights.n_chain, weights.n_draw, own).labels
        columns = self.scalars() if weights.kind == "exact" else {}
        if not columns:
            return None
        if len(columns) == 1:
            return pd.Index(*columns.values(), name=next(iter(columns)))
        return pd.MultiIndex.from_arrays(list(columns.values()), names=list(columns))

    def array(
        self,
        name: str,
        dims: Sequence[Any] = (),
        coords: Mapping[str, pd.Index] | None = None,
        *,
        finite: bool = True,
    ) -> np.ndarray:
        """Return one variable as (sample, ...), in the order of the model's dims and coords."""
        variable = self.dataset[name]
        absent = {d: self.dataset.sizes[d] for d in self.sample_dims if d not in variable.dims}
        own = [dim for dim in variable.dims if dim not in self.sample_dims]
        numbered = [dim for dim in own if re.fullmatch(r".*_dim_\d+", str(dim))]  # as ArviZ does
        ranked = iter(sorted(numbered, key=lambda dim: int(str(dim).rpartition("_")[2])))
        own = [next(ranked) if dim in numbered else dim for dim in own]
        order = [own[axis] for axis in order_by_name(own, dims)]
        variable = variable.expand_dims(absent).transpose(*self.sample_dims, *order)
        for dim, meant in zip(order, dims, strict=False):
            labels, wanted = variable.indexes.get(dim), (coords or {}).get(meant)
            if labels is None or wanted is None or list(labels) == list(wanted):
                continue
            if set(labels) == set(wanted) or list(labels) != list(range(len(labels))):
                where = f"Dimension {dim!r} of the values of {name!r}"
                variable = variable.isel({dim: match_labels(labels, wanted, where, "coords")})
        values = variable.to_numpy()
        if values.dtype.kind not in "biuf" or (finite and np.isnan(values).any()):
            raise InputError(f"The values of {name!r} must be numbers, with none missing (NaN).")
        return values.reshape(self.weights.n_sample, *values.shape[len(self.sample_dims) :])


def as_theta(dataset: xr.Dataset, model_dims: Mapping[str, tuple] | None = None) -> Theta:
    """Read a Dataset along (chain, draw), along ``point``, or with no such dimension.

    `model_dims` gives each variable's own dimensions, which may bear such names too.
    """
    own = {
        dim
        for name, dims in (model_dims or {}).items()
        if name in dataset
        for dim in dims
        if dim in dataset[name].dims
        and (
            dataset[name].ndim == len(dims) or len(set(dataset[name].dims) & set(_SAMPLE_DIMS)) > 1
        )
    }
    dims = [dim for dim in _SAMPLE_DIMS if dim in dataset.dims and dim not in own]
    if len(dims) > 1 and dims != ["chain", "draw"]:
        raise InputError(f"Parameter values must run along chain and draw, or point; got {dims}.")
    sizes = [dataset.sizes[dim] for dim in dims]
    if 0 in sizes:
        raise InputError(f"There are no parameter values: the sizes are {dict(dataset.sizes)}.")
    kind: Kind = "sampled" if dims else "point"
    n_chain, n_draw = [1, 1, *sizes][-2:]
    kind = "exact" if dims in (["point"], [POINT]) else kind
    weights = Weights(kind, n_chain, n_draw)
    if (weight := dataset.coords.get("weight")) is not None and set(dims) >= set(
        weight.dims
    ) > set():
        given = weight.variable.set_dims(dict(zip(dims, sizes, strict=True))).to_numpy()
        given = given.reshape(n_chain, n_draw)
        weights = read_draws(given, "`weight`", by_chain=True).weights(kind, given, unlabelled(1))
    return Theta(dataset, weights, dims)


def theta_of_points(
    points: Sequence[Mapping[str, np.ndarray]],
    dims: Mapping[str, tuple],
    coords: Mapping[str, pd.Index],
) -> Theta:
    """Stack some values of the parameters, under the model's dims and coords."""
    variables = {}
    for name in points[0]:
        values = np.stack([point[name] for point in points])
        known = [*dims.get(name, ()), *[None] * values.ndim][: values.ndim - 1]
        own = [dim or f"{name}_dim_{i}" for i, dim in enumerate(known)]
        variables[name] = ([POINT, *own], values)
    used = {dim for own, _ in variables.values() for dim in own}
    dataset = xr.Dataset(variables, {d: label_index(c) for d, c in coords.items() if d in used})
    if not variables:
        return Theta(dataset, Weights("point"), [])
    return Theta(dataset, Weights("exact", 1, len(points)), [POINT])


def group_of(idata: SamplerResult | None, group: str) -> xr.Dataset | None:
    """Return a group of an InferenceData or DataTree; a bare Dataset is a posterior."""
    if isinstance(idata, xr.Dataset):
        return idata if group == "posterior" else None
    if isinstance(idata, xr.DataTree):
        if group in idata.children:
            return idata[group].to_dataset()
        return idata.to_dataset() if group == "posterior" and idata.has_data else None
    return getattr(idata, group, None)
