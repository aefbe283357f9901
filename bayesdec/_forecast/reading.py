"""Reading what users hand to Forecast's constructors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesdec._base.arrays import as_floats, refuse_rows, rounding_of
from bayesdec._base.axes import in_order
from bayesdec._base.errors import InputError, first_line, listing, warn
from bayesdec._base.labels import flat_index, is_unlabelled, row_index, unlabelled
from bayesdec._base.options import require_room_to_read
from bayesdec._base.tables import to_pandas
from bayesdec._families.numbers.forms import SCIPY, SIMULATED, SIMULATED_COUNTS, Form
from bayesdec._families.numbers.numeric import Numeric, compact
from bayesdec._forecast.forecasting import Forecasting
from bayesdec._predictive.source import ALL, Draws, Source
from bayesdec._predictive.weights import Weights
from bayesdec._predictive.weights_input import own_weights, read_weights, sample_dims

_SHAPES = "(draw, obs) or (chain, draw, obs)"
_FEW_DRAWS, _MANY_ROWS = 8, 100  # a table of this shape looks like (chain, draw)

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
class Held(Source[Numeric]):
    """Parameters in memory, each (obs, sample), and perhaps a broadcast view."""

    form: Form
    parameters: list[np.ndarray]

    @property
    def width(self) -> int:
        return len(self.parameters)

    @property
    def rounding(self) -> float:
        return max(map(rounding_of, self.parameters))

    @property
    def is_simulated(self) -> bool:
        return self.form.is_simulated

    def block(self, rows: slice, draws: Draws = ALL) -> Numeric:
        parts = [each[rows, None][..., draws] for each in self.parameters]
        return self.form.of(
            [np.broadcast_to(compact(each).astype(float, copy=False), each.shape) for each in parts]
        )


class _Labels(NamedTuple):
    obs: pd.Index | None = None
    samples: tuple[pd.Index | None, ...] = ()
    weights: xr.DataArray | None = None


def from_distribution(frozen: Any, weights: Any) -> Forecasting:
    """Read a frozen distribution of SciPy's."""
    distribution = getattr(frozen, "dist", None)
    if not isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        raise InputError(
            "`distribution` must be one of scipy.stats's lower-case distributions, frozen with its "
            f"parameters, such as stats.norm(mu, sd); got {type(frozen).__name__}."
        )
    given = _arguments(frozen)
    arrays, labels = _read(given)
    shape = _common_shape(dict(zip(given, arrays, strict=True)))
    name, translate = _family(distribution, dict(zip(given, arrays, strict=True)))
    with np.errstate(all="ignore"):
        parameters = [np.asarray(each) for each in translate(*arrays)]
    return _forecasting(Form((name,), distribution), parameters, shape, labels, weights)


def from_draws(y: Any, weights: Any) -> Forecasting:
    """Read simulated outcomes."""
    (values,), labels = _read({"y": y})
    values = values[:, None] if values.ndim == 1 else values
    shape = _common_shape({"y": values})
    if (
        values.ndim == 2
        and not labels.samples
        and shape[1] <= _FEW_DRAWS
        and shape[2] >= _MANY_ROWS
    ):
        warn(
            f"`y` is read as {shape[1]} draws of {shape[2]:,} rows. If it is (chain, draw) for one "
            "row, pass y[..., None]; if it is (obs, draw), y.T."
        )
    is_bad = ~np.isfinite(values.reshape(shape)).all(axis=(0, 1))
    refuse_rows(is_bad, labels.obs, "`y` is missing (NaN) or infinite", "Fill or drop those rows.")
    name = SIMULATED_COUNTS if (values == np.floor(values)).all() else SIMULATED
    return _forecasting(Form((name,)), [values], shape, labels, weights)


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
    if not arrays["loc"].any() and (name != "beta" or (arrays["scale"] == 1).all()):
        known |= _FROM_ZERO
    is_scipys = type(distribution) is type(getattr(stats, name, None))
    if is_scipys and name in known and not np.isinf(arrays.get("df", 1)).any():
        return known[name]
    return SCIPY + name, lambda *parameters: parameters


def _read(given: dict[str, Any]) -> tuple[list[np.ndarray], _Labels]:
    """Read arrays whose last axis is the rows. DataArrays are matched by their names and labels."""
    given = {name: in_order(to_pandas(value), ("draw", "obs")) for name, value in given.items()}
    for name, value in given.items():
        if isinstance(value, xr.Dataset):
            raise InputError(
                f"`{name}` is a Dataset; pass one of its variables {listing(value.data_vars)}."
            )
    named = {name: value for name, value in given.items() if isinstance(value, xr.DataArray)}
    labels = _Labels()
    if named:
        values, labels = _read_named(named)
        given |= values
    rows, draws = [labels.obs] if labels.obs is not None else [], []
    for value in given.values():
        if isinstance(value, pd.DataFrame):
            rows.append(value.columns)
            draws += [value.index] if len(value) > 1 else []
        elif (own := row_index(value)) is not None:
            (draws if isinstance(value, pd.Series) and len(given) == 1 else rows).append(own)
    for what, indexes in (("rows", rows), ("draws", draws)):
        if any(not own.equals(indexes[0]) for own in indexes):
            raise InputError(
                f"The parameters label their {what} differently. Put them in one order."
            )
    if draws and not labels.samples and not is_unlabelled(draws[0]):
        labels = labels._replace(samples=(flat_index(draws[0]),))
    arrays = [as_floats(value, f"`{name}`") for name, value in given.items()]
    return arrays, labels._replace(obs=rows[0] if rows else None)


def _read_named(named: dict[str, xr.DataArray]) -> tuple[dict[str, np.ndarray], _Labels]:
    try:
        whole = xr.broadcast(*xr.align(*named.values(), join="exact", copy=False))[0]
    except ValueError as error:
        raise InputError(f"The parameters' labels differ: {first_line(error)}") from error
    samples = sample_dims(whole)
    rest = [dim for dim in whole.dims if dim not in samples]
    if len(rest) > 1 or {"outcome", "action"} & set(rest):
        raise InputError(
            f"Cannot tell draws and rows apart in {whole.dims}. Rename the dimensions to chain, "
            "draw and obs with .rename(), or join several of rows with .stack()."
        )
    dims = [*(samples or ["draw"]), *(rest or ["obs"])]
    values = {
        name: value.expand_dims([dim for dim in dims if dim not in value.dims])
        .transpose(*dims)
        .to_numpy()
        for name, value in named.items()
    }
    obs = whole.indexes.get(rest[0]) if rest else None
    return values, _Labels(obs, tuple(map(whole.indexes.get, samples)), own_weights(whole, samples))


def _common_shape(arrays: dict[str, np.ndarray]) -> tuple[int, int, int]:
    """Return (chain, draw, obs)."""
    shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
    remedy = (
        "Give a value per draw a last axis of length one, as in sd[..., None], and a value per row "
        "a first, as in mu[None]."
    )
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError as error:
        raise InputError(f"The shapes {shapes} do not broadcast to {_SHAPES}. {remedy}") from error
    if len(shape) > 3 or 0 in shape[:-1]:
        raise InputError(f"The shape must be {_SHAPES} with at least one draw, got {shape}.")
    for name, own in shapes.items():
        may_be_draws = len(shape) == 1 or (
            len(own) < len(shape) and own == shape[-1 - len(own) : -1]
        )
        if may_be_draws and own[-1] > 1:
            raise InputError(
                f"`{name}` has shape {own}, whose last axis may be draws or rows. {remedy}"
            )
    n_chain, n_draw, n_obs = (1, 1, 1, *shape)[-3:]
    return n_chain, n_draw, n_obs


def _forecasting(
    form: Form,
    parameters: list[np.ndarray],
    shape: tuple[int, int, int],
    labels: _Labels,
    weights: Any,
) -> Forecasting:
    """Copy the parameters, each no larger than it came."""
    n_chain, n_draw, n_obs = shape
    size = float(sum(each.nbytes for each in parameters))
    require_room_to_read(size, f"A copy of draws of shape {shape}", "Pass fewer.")
    held = []
    for each in parameters:
        each = each.reshape((1, 1, 1, *each.shape)[-3:])
        if each.shape[:2] != (1, 1):
            each = np.broadcast_to(each, (n_chain, n_draw, each.shape[2]))
        copy = np.array(np.moveaxis(each, 2, 0), order="C").reshape(
            each.shape[2], each.shape[0] * each.shape[1]
        )
        held.append(np.broadcast_to(copy, (n_obs, n_chain * n_draw)))
    obs = unlabelled(n_obs) if labels.obs is None else labels.obs
    equal = Weights("point") if n_chain * n_draw == 1 else Weights("sampled", n_chain, n_draw)
    weights = read_weights(
        labels.weights if weights is None else weights, equal, labels.samples, obs
    )
    return Forecasting(Held(form, held), weights, obs, str(form))
