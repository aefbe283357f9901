"""Labels of outcomes, actions and rows: read once, matched by name, never joined."""

import difflib
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set, Sized
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.options import require_room_to_read
from bayesdec._core.tables import require_rows_axis, to_pandas

_LABEL_BYTES = 100.0  # as a Python object, in a list and a set

Labels: TypeAlias = Sequence[Hashable] | np.ndarray | pd.Index


def plain(label: object) -> Any:
    """Unwrap a NumPy scalar."""
    if isinstance(label, np.datetime64):
        return pd.Timestamp(label)
    if isinstance(label, np.timedelta64):
        return pd.Timedelta(label)
    return label.item() if isinstance(label, np.generic) else label


def label_index(labels: Iterable[Hashable]) -> pd.Index:
    """Build a flat index in which every label keeps its type."""
    items = [plain(label) for label in labels]
    kinds = set(map(type, items))
    native = len(kinds) == 1 and kinds <= {bool, int, float, pd.Timestamp}
    return pd.Index(items, dtype=None if native else object, tupleize_cols=False)


def as_labels(labels: object, name: str, size: int | None = None) -> pd.Index:
    """Read a sequence of distinct labels."""
    if isinstance(labels, xr.DataArray):
        labels = labels.to_numpy()
    if isinstance(labels, str | bytes | set | frozenset | Mapping) or not np.iterable(labels):
        raise InputError(f"{name} must be a list of labels, in order; got {labels!r}.")
    if isinstance(labels, Sized):
        require_room_to_read(
            _LABEL_BYTES * len(labels), f"{name}, with {len(labels):,} labels,", "Use fewer."
        )
    index = label_index(labels)
    try:
        distinct = set(index)
    except TypeError as error:
        raise InputError(f"{name} must be a flat list of labels; got {listing(index)}.") from error
    if index.hasnans:
        raise InputError(f"{name} has a missing (NaN) label: {listing(index)}. Name each one.")
    if len(distinct) < len(index):
        items = list(index)
        repeated = [label for i, label in enumerate(items) if label in items[:i]]
        raise InputError(f"{name} repeats the labels {listing(repeated)}. Each must be distinct.")
    if size is not None and len(index) != size:
        raise InputError(
            f"{name} has {len(index)} labels, {listing(index)}, but {size} are needed."
        )
    return index


def positions(labels: Iterable[Hashable], known: Iterable[Hashable]) -> np.ndarray:
    """Find each label among `known`, or -1. ``True``, ``1`` and ``1.0`` are one label."""
    lookup = {plain(label): i for i, label in enumerate(known)}
    return np.array([lookup.get(plain(label), -1) for label in labels], dtype=np.intp)


def spelling_hint(strays: Iterable[Hashable], known: Iterable[Hashable]) -> str:
    """Point out a label that nearly matches a known one."""
    by_text = {str(label).strip().casefold(): label for label in known}
    for stray in map(plain, strays):
        text = str(stray).strip().casefold()
        for close in difflib.get_close_matches(text, by_text, n=1, cutoff=0.75):
            meant = plain(by_text[close])
            if isinstance(stray, str) != isinstance(meant, str):
                if text != close:
                    continue
                return f" {stray!r} and {meant!r} differ in type: one is text. Convert one."
            if isinstance(stray, str):
                why = " They differ only in letter case or spaces." if text == close else ""
                return f" Is {stray!r} meant to be {meant!r}?{why}"
    return ""


def match_labels(
    given: Iterable[Hashable], wanted: Iterable[Hashable], name: str, what: str
) -> np.ndarray:
    """Return the positions in `given` of `wanted`, which must be the same set of labels."""
    given, wanted = list(given), list(wanted)
    order = positions(wanted, given)
    missing = [label for label, at in zip(wanted, order, strict=True) if at < 0]
    extra = [label for label, at in zip(given, positions(given, wanted), strict=True) if at < 0]
    if missing or extra or len(given) != len(wanted):
        faults = [f"lacks {listing(missing)}"] if missing else []
        if extra:
            faults.append(f"has the unknown {listing(extra)}")
        raise InputError(
            f"{name} must cover exactly the {what} {listing(wanted)}, but it "
            f"{' and '.join(faults) or 'repeats some'}.{spelling_hint(extra, missing)}"
        )
    return order


def position_of(label: object, known: Sequence[Hashable] | pd.Index, name: str, what: str) -> int:
    """Find one label, or refuse it."""
    at = positions([label], known)[0] if pd.api.types.is_hashable(label) else -1
    if at < 0:
        raise InputError(
            f"{name} names {label!r}, which is not among the {what} {listing(known)}."
            f"{spelling_hint([label], known)}"
        )
    return int(at)


def row_index(value: object) -> pd.Index | None:
    """Return the row labels that a pandas or xarray object carries."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.index.copy(deep=True)
    if isinstance(value, xr.DataArray) and value.ndim:
        return value.indexes.get(value.dims[0])
    return None


def row_order(index: pd.Index | None, size: int, obs: pd.Index, name: str) -> np.ndarray | slice:
    """Return the indexer that puts `size` rows labelled `index` in the order of `obs`."""
    require_rows_axis(() if index is None else index.names, name, obs.names)
    if size != len(obs):
        can_select = index is not None and size > len(obs)
        remedy = " Select them, as in .loc[rows.index]." if can_select else ""
        raise InputError(f"{name} has {size} rows, but there are {len(obs)} rows to match.{remedy}")
    if index is None or size == 0 or index.equals(obs):
        return slice(None)
    if is_unlabelled(index):
        if _is_shuffled_count(obs):
            warn(
                f"{name} has no row labels, and was matched by position to rows that are labelled "
                f"{listing(obs)}. If its rows are in the order 0, 1, …, label them so."
            )
        return slice(None)
    index, flat = flat_index(index), flat_index(obs)
    if index.equals(flat):
        return slice(None)
    by_position = "To match rows by position instead, pass an array (.to_numpy())."
    if not (index.is_unique and flat.is_unique):
        raise InputError(
            f"The index of {name} differs from the rows' labels, and duplicate labels make the "
            f"match ambiguous. Use a unique index. {by_position}"
        )
    order = index.get_indexer(flat)
    if (order < 0).any():
        raise InputError(
            f"The index of {name} has the labels {listing(index[~index.isin(flat)])} where the "
            f"rows have {listing(flat[order < 0])}. Give both the same index. {by_position}"
        )
    if is_unlabelled(obs):
        raise InputError(
            f"The rows have no labels, and the index of {name} is shuffled, so it may number them "
            f"or not. To match rows by that index, sort it (.sort_index()). {by_position}"
        )
    if _is_count(index) or _is_count(flat):
        warn(
            f"{name} was matched to the rows by its index, which gives another order than matching "
            f"by position. One of the two indexes is just 0, 1, …, as if it had been reset. If so, "
            f"the match is wrong. {by_position} To confirm the index, sort both by it."
        )
    return order


def _is_count(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _is_shuffled_count(index: pd.Index) -> bool:
    return index.dtype.kind in "iu" and not _is_count(index) and _is_count(index.sort_values())


class _Positions(pd.RangeIndex):
    """Row numbers that stand in for labels the user never gave."""


def unlabelled(size: int) -> pd.Index:
    """Return the labels of rows that came without any."""
    return _Positions(size)


def is_unlabelled(obs: pd.Index) -> bool:
    """Tell whether these labels came from `unlabelled`."""
    return isinstance(obs, _Positions)


def public_index(obs: pd.Index) -> pd.Index:
    """Return row labels for a table that the user may keep and change."""
    if is_unlabelled(obs):
        return pd.RangeIndex(len(obs), name="obs")
    return obs.copy()


def flat_index(obs: pd.Index) -> pd.Index:
    """Return row labels with one level and a dtype that xarray handles."""
    if isinstance(obs, pd.MultiIndex):
        return obs.to_flat_index()
    if isinstance(obs, pd.RangeIndex):
        return pd.RangeIndex(obs.start, obs.stop, obs.step)
    if isinstance(obs.dtype, np.dtype | pd.DatetimeTZDtype | pd.PeriodDtype):
        return obs.rename(None)
    values = np.asarray(obs)
    return pd.Index(values, dtype=values.dtype, tupleize_cols=False)


def labelled(values: np.ndarray, name: str | None = None, /, **dims: object) -> xr.DataArray:
    """Wrap an array; each keyword names a dimension and gives its labels, or None."""
    coords = {
        dim: flat_index(labels) if isinstance(labels, pd.Index) else labels
        for dim, labels in dims.items()
        if labels is not None
    }
    return xr.DataArray(values, dims=list(dims), coords=coords, name=name)


def spread_columns(name: Hashable, labels: pd.Index, values: np.ndarray) -> dict[str, np.ndarray]:
    """Turn an array (obs, label) into table columns ``name[label]``."""
    show = str if len(set(map(str, labels))) == len(labels) else repr
    return {f"{name}[{show(label)}]": values[:, i] for i, label in enumerate(labels)}


def as_column(value: object, name: str) -> tuple[Any, pd.Index | None]:
    """Read one value per row, from a sequence or a single column; return it and its index."""
    if isinstance(value, xr.DataArray) and row_index(value) is None:
        require_rows_axis(value.dims[:1], name)
    return as_vector(value, name)


def as_vector(value: object, name: str) -> tuple[Any, pd.Index | None]:
    """Do the same for values along any one axis."""
    value = to_pandas(value)
    index = row_index(value)
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        value = value.iloc[:, 0]
    if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return value, index
    if np.ma.isMaskedArray(value):
        value = np.where(np.ma.getmaskarray(value), None, value.data)  # type: ignore[call-overload]
    if isinstance(value, Mapping | Set):
        raise InputError(f"{name} must be a list, array or Series, got {type(value).__name__}.")
    array = np.asarray(value, dtype=None if hasattr(value, "dtype") else object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        remedy = f" Pass the column itself, as rows[{value!r}]." if isinstance(value, str) else ""
        raise InputError(
            f"{name} must hold one value per row, but has shape {array.shape}.{remedy}"
        )
    return array, index


def numbers_by_row(value: object, obs: pd.Index, name: str) -> np.ndarray:
    """Read one number per row, in the order of `obs`."""
    column, index = as_column(value, name)
    numbers = as_floats(column, name).astype(float)[row_order(index, len(column), obs, name)]
    refuse_rows(np.isnan(numbers), obs, f"{name} is missing (NaN)", "Fill or drop those rows.")
    return numbers


def number_or_by_row(
    value: object, obs: pd.Index, name: str, *, infinite: bool = False
) -> np.ndarray:
    """Do the same, or one number for all rows, which is not repeated in memory."""
    if np.ndim(to_pandas(value)) == 0 and not isinstance(value, Mapping | Set):
        numbers = np.broadcast_to(as_floats(value, name).astype(float), len(obs))
        refuse_rows(np.isnan(numbers), obs, f"{name} is missing (NaN)", "Give a number.")
    else:
        numbers = numbers_by_row(value, obs, name)
    if not infinite:
        refuse_rows(np.isinf(numbers), obs, f"{name} is infinite", "Give finite numbers.")
    return numbers


def factorize(column: object, obs: pd.Index | None, name: str) -> tuple[np.ndarray, list[Any]]:
    """Split a column of labels into codes and distinct values, refusing missing ones."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise InputError(f"{name} must hold one label per row, not nested lists.") from error
    refuse_rows(codes < 0, obs, f"{name} is missing (NaN)", "Fill or drop those rows.")
    return codes, [plain(label) for label in distinct]


def labels_by_row(value: object, obs: pd.Index, name: str) -> tuple[np.ndarray, list[Hashable]]:
    """Read a label for each row: its code, in the order of `obs`, and the distinct labels."""
    column, index = as_column(value, name)
    order = row_order(index, len(column), obs, name)
    codes, distinct = factorize(column, index, name)
    return codes[order], distinct


def label_or_by_row(value: Any, obs: pd.Index, name: str) -> tuple[np.ndarray, list[Hashable]]:
    """Do the same, or one label for all rows."""
    value = to_pandas(value)
    if isinstance(value, tuple) or not (pd.api.types.is_list_like(value) and np.ndim(value)):
        return np.zeros(len(obs), np.intp), [value.item() if hasattr(value, "item") else value]
    return labels_by_row(value, obs, name)


def observed_codes(observed: ArrayLike, outcomes: pd.Index, obs: pd.Index) -> np.ndarray:
    """Read the outcome that each row of `obs` had, as a position in `outcomes`."""
    codes, distinct = labels_by_row(observed, obs, "`observed`")
    found = positions(distinct, outcomes)
    strays = [label for label, at in zip(distinct, found, strict=True) if at < 0]
    result = found[codes]
    hint = spelling_hint(strays, outcomes)
    if len(strays) > len(outcomes) and all(isinstance(label, Real) for label in strays):
        hint += (
            " If they are ranges of a number, as from forecast.cut, pass "
            "pd.cut(observed, [-np.inf, *edges, np.inf], labels=predictive.outcomes)."
        )
    refuse_rows(
        result < 0,
        obs,
        f"`observed` has the unknown labels {listing(strays)}",
        f"The outcomes are {listing(outcomes)}; use these labels.{hint}",
    )
    return result
