"""Reading what users hand to Forecast's constructors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows, rounding_of
from bayesdec._core.draws import DrawArray, leading, read_draws, sample_dims
from bayesdec._core.errors import InputError, warn
from bayesdec._core.labels import row_order, unlabelled
from bayesdec._core.options import require_room_to_read
from bayesdec._core.tables import to_pandas
from bayesdec._distributions.numbers.given import RandomVariable
from bayesdec._distributions.numbers.numeric import (
    SCIPY,
    SIMULATED,
    SIMULATED_COUNTS,
    Form,
    Numeric,
    compact,
)
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.source import ALL, Draws, Facts, Source

_SHAPES = "(draw, obs) or (chain, draw, obs)"
_FEW_DRAWS, _MANY_ROWS = 8, 100  # a table of this shape looks like (chain, draw)

_ADD_AN_AXIS = (
    "Give a value per draw a last axis of length one, as in sd[..., None], and a value per row a "
    "first, as in mu[None]."
)
_RENAME = (
    "Rename the dimensions to chain, draw and obs with .rename(), or join several of rows with "
    ".stack()."
)

# SciPy's name → ours, and our parameters from its shapes, location and any scale.
_SHIFTABLE: dict[str, tuple[str, Callable[..., tuple]]] = {
    "norm": ("normal", lambda loc, scale: (loc, scale)),
    "t": ("t", lambda df, loc, scale: (df, loc, scale)),
}
_FROM_ZERO: dict[str, tuple[str, Callable[..., tuple]]] = {
    "lognorm": ("lognormal", lambda s, _, scale: (np.log(scale), s)),
    "gamma": ("gamma", lambda a, _, scale: (a, scale)),
    "expon": ("gamma", lambda _, scale: (np.ones((1, 1)), scale)),
    "weibull_min": ("weibull", lambda c, _, scale: (c, scale)),
    "beta": ("beta", lambda a, b, *_: (a, b)),
    "poisson": ("poisson", lambda mu, _: (mu,)),
    "nbinom": ("negative_binomial", lambda n, p, _: (n, p, 1 - p)),
    "binom": ("binomial", lambda n, p, _: (n, p, 1 - p)),
    "betabinom": ("beta_binomial", lambda n, a, b, _: (n, a, b)),
}


@dataclass(frozen=True, eq=False)
class ParameterSource(Source[Numeric]):
    """Parameters in memory, each (obs, sample), and perhaps a broadcast view."""

    form: Form
    parameters: list[np.ndarray]

    @cached_property
    def facts(self) -> Facts:
        rounding = max(map(rounding_of, self.parameters))
        return Facts(len(self.parameters), rounding=rounding, is_simulated=self.form.is_simulated)

    def block(self, rows: slice, draws: Draws = ALL) -> Numeric:
        parts = [each[rows, None][..., draws] for each in self.parameters]
        return self.form.of(
            [np.broadcast_to(compact(each).astype(float, copy=False), each.shape) for each in parts]
        )


def from_distribution(given: object, weights: ArrayLike | None) -> ForecastState:
    """Read a distribution of SciPy's: a frozen one, or one of its newer classes."""
    distribution = getattr(given, "dist", None)
    if isinstance(distribution, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        arguments = _arguments(given)
    elif isinstance(given, scipy.stats.Normal):
        distribution = scipy.stats.norm
        arguments = {"loc": given.mean(), "scale": given.standard_deviation()}
    elif RandomVariable.is_one(given):
        distribution, arguments = RandomVariable.of(given)
    else:
        raise InputError(
            "`distribution` must be one of scipy.stats, frozen with its parameters, such as "
            f"stats.norm(mu, sd) or stats.Normal(mu=mu, sigma=sd); got {type(given).__name__}."
        )
    arrays, lead = _read(arguments)
    name, translate = _family(distribution, dict(zip(arguments, arrays, strict=True)))
    with np.errstate(all="ignore"):
        parameters = [np.asarray(each) for each in translate(*arrays)]
    form = Form(name, (), distribution if name.startswith(SCIPY) else None)
    return _forecast_state(form, parameters, lead, weights)


def from_draws(y: ArrayLike, weights: ArrayLike | None) -> ForecastState:
    """Read simulated outcomes."""
    y = to_pandas(y)
    if isinstance(y, pd.Series):
        y = y.to_frame().set_axis(unlabelled(1), axis=1)
    elif not isinstance(y, pd.DataFrame | xr.DataArray | xr.Dataset):
        y = as_floats(y, "`y`")
        if y.ndim == 2 and len(y) <= _FEW_DRAWS and y.shape[1] >= _MANY_ROWS:
            warn(
                f"`y` is read as {len(y)} draws of {y.shape[1]:,} rows. If it is (chain, draw) for "
                "one row, pass y[..., None]; if it is (obs, draw), y.T."
            )
        y = y[:, None] if y.ndim == 1 else y
    (values,), lead = _read({"y": y})
    is_bad = ~np.isfinite(values).all(axis=(0, 1))
    problem = "`y` is missing (NaN) or infinite"
    refuse_rows(is_bad, lead.indexes[0], problem, "Fill or drop those rows.")
    name = SIMULATED_COUNTS if (values == np.floor(values)).all() else SIMULATED
    return _forecast_state(Form(name), [values], lead, weights)


def _arguments(frozen: Any) -> dict[str, Any]:
    """Name its shapes, location and any scale, in SciPy's order."""
    shapes = (frozen.dist.shapes or "").replace(",", " ").split()
    defaults = {"loc": 0.0} | ({} if hasattr(frozen.dist, "pmf") else {"scale": 1.0})
    names = [*shapes, *defaults]
    given = defaults | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    return {name: given[name] for name in names}


def _family(distribution: Any, arrays: dict[str, np.ndarray]) -> tuple[str, Callable[..., tuple]]:
    """Prefer our own family, which has more closed forms."""
    name, known = distribution.name, dict(_SHIFTABLE)
    if type(distribution) is not type(getattr(scipy.stats, name, None)):
        return SCIPY + name, lambda *parameters: parameters
    if not arrays["loc"].any() and (name != "beta" or (arrays["scale"] == 1).all()):
        known |= _FROM_ZERO
    if name in known and not np.isinf(arrays.get("df", 1)).any():
        return known[name]
    return SCIPY + name, lambda *parameters: parameters


def _read(given: dict[str, Any]) -> tuple[list[np.ndarray], DrawArray]:
    """Read parameters that broadcast to (chain, draw, obs), and describe that whole."""
    given = {name: to_pandas(value) for name, value in given.items()}
    arrays = {name: _read_one(value, f"`{name}`") for name, value in given.items()}
    lead = leading(arrays.values())
    labelled = [each.indexes[0] for each in arrays.values() if each.indexes[0] is not None]
    n_obs = next((each.values.shape[2] for each in arrays.values() if each.values.shape[2] != 1), 1)
    obs = next((index for index in labelled if len(index) == n_obs), None)
    if len({each.dims[0] for name, each in arrays.items() if _is_named(given[name])} - {None}) > 1:
        raise InputError(f"Cannot tell draws and rows apart in the parameters. {_RENAME}")
    draws, shapes = lead.draws, {name: np.shape(value) for name, value in given.items()}
    if not draws.n_sample:
        raise InputError(f"The shape must be {_SHAPES} with at least one draw, got {shapes}.")
    weights = lead.weights("sampled", None, unlabelled(n_obs))
    found = []
    for name, each in arrays.items():
        values, index, size = each.values, each.indexes[0], each.values.shape[2]
        if size not in (1, n_obs) or each.draws.n_sample not in (1, draws.n_sample):
            raise InputError(f"The shapes {shapes} do not broadcast to {_SHAPES}. {_ADD_AN_AXIS}")
        is_bare = not _is_named(given[name]) and size > 1 and each.draws.n_sample == 1
        if is_bare and len(shapes[name]) == 1 and draws.n_sample in (1, size):
            raise InputError(
                f"`{name}` has shape {shapes[name]}, whose last axis may be draws or rows. "
                + _ADD_AN_AXIS
            )
        if each.draws.n_sample != 1:
            values = each.paired_with(draws, weights, f"`{name}`").reshape(*draws[:2], size)
        if obs is not None and size == n_obs and index is not None:
            values = values[..., row_order(index, size, obs, f"`{name}`")]
        found.append(values)
    whole = np.broadcast_to(0.0, (*draws[:2], n_obs))
    return found, replace(lead, values=whole, indexes=(obs,))


def _is_named(value: object) -> bool:
    return isinstance(value, xr.DataArray)


def _read_one(value: Any, name: str) -> DrawArray:
    """Read (chain, draw, obs). A Series, and an array with one axis, has a value per row."""
    if isinstance(value, pd.Series):
        value = value.to_frame().T.reset_index(drop=True)
    elif _is_named(value):
        value = value if sample_dims(value) else value.expand_dims("draw")
    elif not isinstance(value, pd.DataFrame | xr.Dataset):
        value = np.atleast_2d(as_floats(value, name))
    array = read_draws(value, name, by_chain=getattr(value, "ndim", 0) == 3)
    if not array.dims:
        return replace(array, values=array.values[..., None], dims=(None,), indexes=(None,))
    if len(array.dims) > 1 or {"outcome", "action"} & set(array.dims):
        if _is_named(value):
            raise InputError(f"Cannot tell draws and rows apart in {value.dims}. {_RENAME}")
        raise InputError(f"The shape must be {_SHAPES} with at least one draw, got {value.shape}.")
    return array


def _forecast_state(
    form: Form, parameters: list[np.ndarray], whole: DrawArray, weights: object
) -> ForecastState:
    """Copy the parameters, each no larger than it came."""
    shape, draws, obs = whole.values.shape, whole.draws, whole.indexes[0]
    size = float(sum(each.nbytes for each in parameters))
    require_room_to_read(size, f"A copy of draws of shape {shape}", "Pass fewer.")
    held = []
    for each in parameters:
        n_chain, n_draw, n_obs = (1, 1, 1, *each.shape)[-3:]
        copy = np.array(each.reshape(n_chain * n_draw, n_obs).T, order="C")
        held.append(np.broadcast_to(copy, (shape[2], draws.n_sample)))
    obs = unlabelled(shape[2]) if obs is None else obs
    weights = whole.weights("point" if draws.n_sample == 1 else "sampled", weights, obs)
    return ForecastState(
        ParameterSource(form, held), weights, obs, str(form), draw_labels=draws.labels
    )
