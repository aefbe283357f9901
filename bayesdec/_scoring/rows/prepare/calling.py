"""Calling `prepare`: what it is given, and reading what it returns."""

from collections.abc import Callable, Hashable, Mapping, Sized
from decimal import Decimal
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, first_line, listing
from bayesdec._core.labels import label_index
from bayesdec._core.matching import Vocabulary
from bayesdec._core.tables import Table, to_pandas
from bayesdec._scoring.rows.group_labels import label_codes
from bayesdec._scoring.rows.readings import Clock, as_numbers
from bayesdec._scoring.rows.table import as_frame, received, require_distinct, spread_matrices

_FEW_LABELS = 20


class Transformer(Protocol):
    """What is needed of a fitted scikit-learn transformer."""

    def transform(self, X: Table, /) -> Table: ...


Prepare: TypeAlias = Callable[[pd.DataFrame], Table] | Transformer


def require_preparer(prepare: Prepare) -> None:
    """Refuse what is neither a function nor a fitted transformer."""
    if hasattr(prepare, "transform") and hasattr(prepare, "fit"):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(prepare)
        except NotFittedError as error:
            raise InputError(
                f"`prepare` is a {type(prepare).__name__} that has not been fitted. Fit it to the "
                "training table first, and build the model's arrays from its output."
            ) from error
        except (AttributeError, TypeError):  # it follows no more of scikit-learn's protocol
            pass
    elif not callable(prepare):
        raise InputError(
            "`prepare` must be a function from a table to further columns, or a fitted "
            f"scikit-learn transformer; got {type(prepare).__name__}."
        )


def call(prepare: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that it makes of a copy of these rows, which are numbered from 0."""
    rows = frame.reset_index(drop=True).copy()
    try:
        with np.errstate(all="ignore"):
            made, names = (
                _transformed(prepare, rows) if hasattr(prepare, "fit") else (prepare(rows), None)
            )
    except Exception as error:  # a user's code may raise anything
        raise InputError(
            f"`prepare` failed on a table with the columns {listing(frame.columns)}: "
            f"{type(error).__name__}: {first_line(error)}. It gets a pandas DataFrame whose rows "
            "are numbered from 0, so whatever it reads must be a column."
        ) from error
    table = _as_table(made, names)
    if len(table) != len(frame):
        raise InputError(
            f"`prepare` returned {len(table)} rows for {len(frame)}. It must keep every row: "
            "filter the table before you pass it."
        )
    if table.index.dtype.kind == "i" and table.index.sort_values().equals(rows.index):
        table = table.sort_index()
    return table.set_axis(frame.index)


def differing(ours: pd.DataFrame, theirs: pd.DataFrame) -> list[Hashable]:
    """Name our columns that the other table lacks, or has other values in, row for row."""
    return [name for name in ours if name not in theirs or not _are_same(ours[name], theirs[name])]


class Prototype(NamedTuple):
    """What a column was like in training."""

    like: pd.Index  # of its dtype, and with its labels if those repeat
    kind: str  # of its values, as pandas infers it

    @staticmethod
    def of(column: pd.Series) -> "Prototype":
        dtype, labels = column.dtype, getattr(column.dtype, "categories", None)
        kind = pd.api.types.infer_dtype(column if labels is None else labels)
        if labels is not None and _repeat(labels, column):
            return Prototype(pd.CategoricalIndex(labels, dtype=dtype), kind)
        if dtype.kind in "Mm" and (clock := Clock.of(column)):
            return Prototype(pd.Index(clock.read(column)[:0], name=None), kind)
        if dtype.kind in "biuf":
            is_narrow = dtype.kind == "f" and dtype.itemsize < 8
            own = np.float32 if is_narrow else {"b": bool, "f": float}.get(dtype.kind, int)
            return Prototype(pd.Index([], own), kind)
        is_text = kind == "string" and Clock.of(column) is None
        labels = column.dropna().unique() if is_text else []
        return Prototype(label_index(labels if _repeat(labels, column) else []), kind)

    def conformed(self, column: pd.Series, *, may_be_new: bool) -> pd.Series:
        """Give a new column this dtype and spelling."""
        like, name = self.like, f"Column {column.name!r}"
        if isinstance(like, pd.CategoricalIndex) or len(like):
            return _respelled(column, like, may_be_new=may_be_new)
        if like.dtype.kind in "Mm" and (clock := Clock.of(like.to_series())):
            return clock.read(column).astype(like.dtype)
        if self.kind == "date":
            return Clock("dates", None, None).read(column).dt.date
        if self.kind == "string" and column.dtype.kind in "biuf" and column.notna().any():
            raise InputError(
                f"{name} held text in training, but now holds {listing(column, 3)}. To keep codes "
                "as text, read the file with pd.read_csv(..., dtype=str)."
            )
        if self.kind == "decimal" and pd.api.types.infer_dtype(column) != "decimal":
            return pd.Series([Decimal(str(x)) for x in as_floats(column, name)], column.index)
        if like.dtype.kind not in "biuf" or column.dtype == like.dtype:
            return column
        if like.dtype.kind == "i" and column.dtype.kind in "iu":  # floats would round long ids
            return column if column.hasnans or column.max() >= 2**63 else column.astype(like.dtype)
        numbers = pd.Series(as_floats(column, name), column.index, float)
        if like.dtype.kind == "b" and numbers.dropna().isin([0, 1]).all():
            return numbers.astype("boolean" if numbers.hasnans else bool)
        fits = like.dtype.kind == "f" or (like.dtype.kind == "i" and (numbers % 1 == 0).all())
        return numbers.astype(like.dtype) if fits else numbers


def _repeat(labels: Sized, column: pd.Series) -> bool:
    return 2 * len(labels) <= len(column) or len(labels) <= _FEW_LABELS


def _respelled(column: pd.Series, like: pd.Index, *, may_be_new: bool) -> pd.Series:
    """Leave gaps and unseen labels as they are, for `prepare` to deal with."""
    known, is_given = label_index(like), column.notna().to_numpy()
    labels, given = column.to_numpy(object, copy=True), column[is_given]
    codes = label_codes(
        given, given.index, Vocabulary(known), f"Column {column.name!r}", may_be_new=may_be_new
    )
    is_known = codes < len(known)
    labels[np.flatnonzero(is_given)[is_known]] = known.to_numpy(object)[codes[is_known]]
    if not isinstance(like, pd.CategoricalIndex):
        return pd.Series(labels, column.index)
    unseen = given[~is_known].unique().tolist()
    categories = like.categories.append(pd.Index(unseen)) if unseen else like.categories
    return pd.Series(pd.Categorical(labels, categories, like.ordered), column.index)


def _transformed(transformer: Any, rows: pd.DataFrame) -> tuple[Any, list | None]:
    names = getattr(transformer, "feature_names_in_", None)
    if names is None:
        made = transformer.transform(
            rows.to_numpy() if hasattr(transformer, "n_features_in_") else rows
        )
    else:
        # It may do without some of its columns; without any, it would warn before it failed.
        made = transformer.transform(rows[[name for name in names if name in rows] or list(names)])
    try:
        return made, list(transformer.get_feature_names_out())
    except AttributeError:  # it names none, or one of its steps does not
        return made, None


def _as_table(made: Any, names: list | None) -> pd.DataFrame:
    made = made.toarray() if hasattr(made, "toarray") else to_pandas(made)
    if isinstance(made, pd.Series):
        made = made.to_frame("prepared_0" if made.name is None else made.name)
    elif isinstance(made, Mapping):
        made = as_frame(spread_matrices(received(made))[0], "What `prepare` returned")
    elif not isinstance(made, pd.DataFrame):
        if np.ndim(made) not in (1, 2):
            raise InputError(
                "`prepare` must return a table, a mapping of columns or an array; got "
                f"{type(made).__name__}. Does it end with a return?"
            )
        made = pd.DataFrame(np.asarray(made)).infer_objects()
    if isinstance(made.columns, pd.RangeIndex):
        made = made.set_axis(names or [f"prepared_{j}" for j in made.columns], axis=1)
    require_distinct(made.columns, "What `prepare` returned")
    return made


def _are_same(ours: pd.Series, theirs: pd.Series) -> bool:
    x, z = as_numbers(ours), as_numbers(theirs)
    if x is None or z is None:
        a, b = (each.astype(object).where(each.notna(), None).tolist() for each in (ours, theirs))
        return a == b
    tolerance = 1e-5 if np.float32 in (ours.dtype, theirs.dtype) else 1e-10
    size = np.quantile(np.append(np.abs(x[np.isfinite(x)]), 1e-3), 0.75) + 1e-3
    return bool(np.allclose(x, z, rtol=tolerance, atol=tolerance * size, equal_nan=True))
