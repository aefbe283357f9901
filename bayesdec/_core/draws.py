"""The one reader of arrays that run along draws: probabilities, outcomes, losses and any values.

Axes are placed by their names, labels are kept, and a coordinate ``weight`` weighs the draws.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import as_floats, as_weights
from bayesdec._core.errors import InputError, counted, listing
from bayesdec._core.labels import is_unlabelled, row_order, spelling_hint
from bayesdec._core.tables import axis_names, in_order, to_pandas
from bayesdec._core.weights import Kind, Weights

# What the draws may be called, beside ``chain``. If several occur, the later ones are rows.
_DRAW_DIMS = ("draw", "__sample__", "hypothesis", "sample", "point")
_LEVELS = ["chain", "draw"]


class DrawAxis(NamedTuple):
    """Which draws there are. Chains lie end to end."""

    n_chain: int
    n_draw: int
    labels: pd.Index | None = None  # several chains need none, if they are numbered from 0

    @staticmethod
    def of(n_chain: int, n_draw: int, labels: pd.Index | None) -> "DrawAxis":
        """Drop labels that say no more than the sizes do."""
        plain = DrawAxis(n_chain, n_draw)
        return (
            plain
            if n_chain > 1 and _are_same(labels, plain.all_labels)
            else plain._replace(labels=labels)
        )

    @property
    def n_sample(self) -> int:
        return self.n_chain * self.n_draw

    @property
    def all_labels(self) -> pd.Index | None:
        """Its labels, given or implied."""
        if self.labels is not None or self.n_chain == 1:
            return self.labels
        return pd.MultiIndex.from_product([range(self.n_chain), range(self.n_draw)], names=_LEVELS)

    @property
    def are_chains(self) -> bool:
        """Whether the draws are known to be in a sampler's order. A sheet's may be in any."""
        return self.n_chain > 1 or (_is_by_chain(self.labels) and _is_sorted(self.labels))

    def coords(self) -> dict[str, np.ndarray]:
        """Label the dimensions ``chain`` and ``draw`` of a result."""
        if self.labels is not None and _is_by_chain(self.labels):
            chains, draws = (self.labels.unique(level) for level in _LEVELS)
            is_whole = (len(chains), len(draws)) == self[:2]
            if is_whole and self.labels.equals(pd.MultiIndex.from_product([chains, draws])):
                return {"chain": chains.to_numpy(), "draw": draws.to_numpy()}
        return {"chain": np.arange(self.n_chain), "draw": np.arange(self.n_draw)}

    def order_of(self, other: "DrawAxis", name: str, *, independent: bool) -> np.ndarray | slice:
        """Return the indexer that puts as many other draws in this order.

        Values that may be `independent` of these draws need not bear the same labels.
        """
        ours, theirs = self.all_labels, other.all_labels
        if theirs is None or _are_same(theirs, ours):
            return slice(None)
        if ours is not None and _is_sorted(ours) and _is_by_chain(ours) > _is_by_chain(theirs):
            ours = pd.RangeIndex(len(ours))  # by which a flat index numbers them
        if ours is not None and ours.nlevels == theirs.nlevels and ours.is_unique:
            order = theirs.get_indexer(ours) if theirs.is_unique else np.array([-1])
            if (order >= 0).all():
                return order
        is_open = ours is None or _is_sorted(ours)
        if _is_plain(theirs) or (is_open and _is_sorted(theirs)):
            return slice(None)
        if _are_names(theirs) != (ours is not None and _are_names(ours)):
            return slice(None)
        if independent and ours is not None and _is_plain(ours):
            return slice(None)
        known = "no labels" if ours is None else f"the labels {listing(ours, 3)}"
        hint = ""
        if ours is not None and _are_names(ours):
            hint = spelling_hint(theirs.difference(ours)[:9], ours)
        raise InputError(
            f"{name} labels its draws {listing(theirs, 3)}, but the draws that it goes with have "
            f"{known}, so the two cannot be paired.{hint} Take both from the same draws or, to "
            "pair them by position, pass an array (.to_numpy())."
        )


@dataclass(frozen=True, eq=False)
class DrawArray:
    """Numbers (chain, draw, ...), and what came with them."""

    values: np.ndarray
    draws: DrawAxis
    dims: tuple[Hashable, ...]  # the names of the other axes, where they have any
    indexes: tuple[pd.Index | None, ...]  # and their labels
    weight: "DrawArray | None" = None

    @property
    def flat(self) -> np.ndarray:
        """The values (sample, ...)."""
        return self.values.reshape(self.draws.n_sample, *self.values.shape[2:])

    def shared_weights(self) -> np.ndarray | None:
        """Return the normalised weights (sample,), if it has any that all its values share."""
        if self.weight is None or self.weight.dims:
            return None
        return as_weights(self.weight.flat, "`weight`")

    def paired_with(
        self, draws: DrawAxis, weights: Weights | None, name: str, *, independent: bool = False
    ) -> np.ndarray:
        """Return the values (sample, ...) in the order of other draws, which have `weights`."""
        own = self.draws
        is_regrouped = min(own.n_chain, draws.n_chain) > 1 and own.n_chain != draws.n_chain
        if own.n_sample != draws.n_sample or (is_regrouped and not independent):
            raise InputError(
                f"{name} has {_described(own)}, but needs a value for each of "
                f"{_described(draws)}, so they cannot be paired. Take both from the same draws."
            )
        order, given = draws.order_of(own, name, independent=independent), self.shared_weights()
        if weights is not None and given is not None:
            if not np.allclose(given[order], weights.of_all.values(), atol=0):
                raise InputError(
                    f"{name} has a coordinate `weight`, but what it goes with weighs its draws "
                    "otherwise. Paired draws must have the same weights, so take both from one "
                    "fit."
                )
        return self.flat[order]

    def weights(self, kind: Kind, given: object, obs: pd.Index) -> Weights:
        """Weigh the draws as `given`, one per draw or per draw and row, or else as they came."""
        equal = Weights(kind, *self.draws[:2])
        found = self.weight if given is None else _read_weights(given, self.draws, len(obs))
        if found is None:
            return equal
        values = found.paired_with(self.draws, None, "`weights`").reshape(equal.n_sample, -1).T
        if len(values) != 1:
            values = values[row_order(found.indexes[0], len(values), obs, "`weights`")]
        values = as_weights(values, "`weights`", axis=1)
        if (values == values[:, :1]).all():
            return equal
        with np.errstate(divide="ignore"):
            logs = np.ascontiguousarray(np.log(values))
        return equal.reweighted(logs[0] if len(logs) == 1 else logs)


def read_draws(value: object, name: str, *, by_chain: bool = False) -> DrawArray:
    """Read an array. If no name shows its draws, they come first: on two axes, if `by_chain`."""
    value = to_pandas(value)
    if isinstance(value, xr.Dataset):
        raise InputError(f"{name} is a Dataset; pass one of its variables {listing(value)}.")
    if isinstance(value, pd.Series | pd.DataFrame):
        table = in_order(value, ("draw", "obs"))
        others = table.axes[1:]
        dims = tuple(axis.name for axis in others)
        return _array(as_floats(table, name)[None], _by_chain(table.index), dims, tuple(others))
    if not isinstance(value, xr.DataArray):
        values = as_floats(value, name)
        values = values if by_chain else np.atleast_1d(values)[None]
        unnamed = (None,) * (values.ndim - 2)
        return _array(values, None, unnamed, unnamed)
    samples = sample_dims(value) or list(value.dims[: 1 + by_chain])
    value = value.transpose(*samples, ...)
    dims, values = value.dims[len(samples) :], as_floats(value.to_numpy(), name)
    values = values.reshape((1, 1, *values.shape)[len(samples) :])
    array = _array(values, labels_of(value, samples), dims, tuple(map(value.indexes.get, dims)))
    weight = value.coords.get("weight")
    if weight is None or set(weight.dims).isdisjoint(samples):
        return array
    absent = {dim: value.sizes[dim] for dim in samples if dim not in weight.dims}
    weight = weight.drop_vars("weight").expand_dims(absent).transpose(*samples, ...)
    own = read_draws(weight, "`weight`", by_chain=len(samples) == 2)
    return replace(array, weight=replace(own, draws=array.draws))


def leading(arrays: Iterable[DrawArray]) -> DrawArray:
    """Pick the array that says most about the draws. The others are to be paired with it."""

    def known(array: DrawArray) -> tuple:
        draws = array.draws
        return draws.n_sample, array.weight is not None, draws.n_chain, draws.labels is not None

    return max(arrays, key=known)


def sample_dims(array: xr.DataArray) -> list[Hashable]:
    """Name the dimension of the chains, if any, and then that of the draws."""
    chains: list[Hashable] = ["chain"] if "chain" in array.dims else []
    return chains + [dim for dim in _DRAW_DIMS if dim in array.dims][:1]


def labels_of(data: xr.DataArray | xr.Dataset, samples: list[Any]) -> pd.Index | None:
    """Return the labels of the draws that lie along some dimensions."""
    if not samples:
        return None
    names = samples
    if len(samples) == 1:
        along = [n for n in _LEVELS if n in data.coords and set(data[n].dims) <= set(samples)]
        if "chain" not in along or samples == ["chain"]:
            return data.indexes.get(samples[0])
        names = along if len(along) == 2 else ["chain", *samples]
    sizes = {dim: data.sizes[dim] for dim in samples}
    levels = [data[name].variable.set_dims(sizes).to_numpy().ravel() for name in names]
    return pd.MultiIndex.from_arrays(levels, names=_LEVELS)


def _array(values: np.ndarray, labels: pd.Index | None, dims: tuple, indexes: tuple) -> DrawArray:
    """Part chains that lie end to end, as ``az.extract`` and tables have them."""
    if len(values) == 1 and labels is not None and len(labels) and _is_by_chain(labels):
        chain = pd.factorize(labels.get_level_values("chain"), use_na_sentinel=False)[0]
        sizes = np.bincount(chain)
        if np.ptp(sizes) == 0 and (np.diff(chain) >= 0).all():
            values = values.reshape(len(sizes), sizes[0], *values.shape[2:])
    return DrawArray(values, DrawAxis.of(len(values), values.shape[1], labels), dims, indexes)


def _read_weights(given: object, draws: DrawAxis, n_obs: int) -> DrawArray:
    names, shape = axis_names(given), np.shape(to_pandas(given))
    if {"outcome", "action"} & set(names) or names == ("obs",):
        raise InputError(f"`weights` runs along {names}, but needs one per draw.")
    if isinstance(given, xr.DataArray) and "obs" in names:
        given = given.transpose(..., "obs")
    found = read_draws(given, "`weights`", by_chain=shape[:2] == draws[:2] and shape != (1, n_obs))
    if found.draws.n_sample != draws.n_sample or found.values.shape[2:] not in [(), (1,), (n_obs,)]:
        wanted = draws[draws.n_chain == 1 : 2]
        raise InputError(
            f"`weights` must have shape {wanted}, one per draw, or {(*wanted, n_obs)}, one per "
            f"draw and row; got {shape}."
        )
    rows = tuple(None if isinstance(index, pd.RangeIndex) else index for index in found.indexes)
    return replace(found, indexes=rows, weight=None)


def _by_chain(index: pd.Index) -> pd.Index | None:
    """Give the index of a table the levels (chain, draw), if it names the chains."""
    if is_unlabelled(index):
        return None
    if "chain" not in index.names:
        return index.copy(deep=True)
    chain, others = index.get_level_values("chain"), [n for n in index.names if n != "chain"]
    if "draw" in others or len(others) == 1:
        draw = index.get_level_values(
            "draw" if "draw" in others else 1 - index.names.index("chain")
        )
    else:
        draw = chain.to_series().groupby(level=0).cumcount()
    return pd.MultiIndex.from_arrays([chain, draw.to_numpy()], names=_LEVELS)


def _is_by_chain(labels: pd.Index | None) -> bool:
    return labels is not None and list(labels.names) == _LEVELS


def _are_same(labels: pd.Index | None, others: pd.Index | None) -> bool:
    return labels is not None and others is not None and labels.equals(others)


def _is_sorted(labels: Any) -> bool:
    return bool(labels.is_monotonic_increasing) and not _are_names(labels)


def _are_names(labels: pd.Index) -> bool:
    """Tell labels of hypotheses from numbers of draws."""
    return not _is_by_chain(labels) and labels.dtype.kind not in "iu"


def _is_plain(labels: pd.Index) -> bool:
    """Tell whether labels merely count the draws, from 0 or 1."""
    last = labels.get_level_values(-1)
    if _are_names(labels) or last.dtype.kind not in "iu" or last[0] not in (0, 1):
        return False
    return bool(((np.diff(last) == 1) | (last[1:] == last[0])).all())


def _described(draws: DrawAxis) -> str:
    chains = f" ({draws.n_chain} chains of {draws.n_draw:,})" if draws.n_chain > 1 else ""
    return counted(draws.n_sample, "draw") + chains
