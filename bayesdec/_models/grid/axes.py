"""Grids of parameter values."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError
from bayesdec._core.labels import as_labels
from bayesdec._core.options import require_memory
from bayesdec._models.theta import POINT


def grid(**axes: Any) -> xr.Dataset:
    """Form every combination of the given parameter values.

    Parameters
    ----------
    **axes
        The values of each parameter, by its name in the model. A number fixes it. An array's
        first axis runs over its values, so shape (m, d) lists m vectors. A mapping from
        component to values forms a vector parameter from all combinations of them.

    Returns
    -------
    Dataset
        A variable for each parameter, along ``point``. The last one varies fastest.

    Examples
    --------
    >>> import bayesdec as bd
    >>> thetas = bd.grid(a=[0, 1], b={"dose": [1, 2, 3], "age": 0})
    >>> thetas["b"].values[:4].tolist()
    [[1, 0], [2, 0], [3, 0], [1, 0]]
    """
    if not axes:
        raise InputError("A grid needs a parameter, as in bd.grid(b=np.linspace(-2, 2, 41)).")
    factors: dict[tuple[str, Any], np.ndarray] = {}
    for name, values in axes.items():
        parts = values if isinstance(values, Mapping) and values else {None: values}
        factors |= {(name, part): _read_axis(given, name) for part, given in parts.items()}
    shape = [len(values) for values in factors.values()]
    size = math.prod(shape)
    require_memory(
        8.0 * size * sum(1 + values[0].size for values in factors.values()),
        f"A grid of {' × '.join(map(str, shape))} = {size:,} points",
        "Use fewer values per parameter, or sample the posterior.",
    )
    point = POINT if "point" in axes else "point"
    picks = dict(zip(factors, np.unravel_index(np.arange(size), shape), strict=True))
    dataset = xr.Dataset(coords={point: np.arange(size)})
    for name, given in axes.items():
        columns = [factors[key][picks[key]] for key in factors if key[0] == name]
        values = np.stack(columns, axis=1) if isinstance(given, Mapping) else columns[0]
        dataset[name] = ([point, *(f"{name}_dim_{i}" for i in range(values.ndim - 1))], values)
        if isinstance(given, Mapping):
            dataset.coords[f"{name}_dim_0"] = as_labels(list(given), f"The components of {name!r}")
    return dataset


def _read_axis(given: Any, name: str) -> np.ndarray:
    if isinstance(given, range):  # which takes no memory until it is read
        require_memory(8.0 * len(given), f"The grid of {name!r}", "Use fewer values.")
    values = np.atleast_1d(as_floats(given, f"The grid of {name!r}")).astype(float)
    if not values.size or not np.isfinite(values).all():
        raise InputError(f"The grid of {name!r} must hold finite numbers, and at least one.")
    if len(np.unique(values, axis=0)) < len(values):
        raise InputError(f"The grid of {name!r} repeats a value, which would count it twice.")
    return values.astype(int) if np.asarray(given).dtype.kind in "biu" else values
