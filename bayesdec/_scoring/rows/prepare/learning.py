"""Learning from the training table what `prepare` reads, and that it treats each row alone."""

import copy
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, listing
from bayesdec._scoring.rows.clock import as_numbers
from bayesdec._scoring.rows.prepare.calling import Prototype, call, differing, require_preparer
from bayesdec._scoring.rows.prepare.preparation import Preparation

_SOME = 200  # rows on which it is tried
_MOST_ALONE = 24  # rows that are each tried by themselves


def learn(prepare: Any, frame: pd.DataFrame) -> tuple[Preparation, pd.DataFrame]:
    """Try it on the training table. Return what is known of it, and the columns that it makes."""
    require_preparer(prepare)
    if hasattr(prepare, "fit"):  # which its owner may fit again
        prepare = copy.deepcopy(prepare)
    made = call(prepare, frame)
    new = made[differing(made, frame)]
    some = np.random.default_rng(0).permutation(len(frame))[:_SOME]
    _require_by_row(prepare, frame, made, [some[: max(1, len(some) // 2)]])
    needs = _needs(prepare, frame.iloc[some], new.iloc[some])
    if not _gives(prepare, frame[needs], new):  # rare rows read more
        needs = _needs(prepare, frame, new)
    own = call(prepare, frame[needs])
    _require_by_row(prepare, frame, made, _lone_rows(frame[needs]))
    _require_by_odd_row(prepare, frame[needs].iloc[some])
    preparation = Preparation(
        columns=list(frame.columns),
        needs={name: Prototype.of(frame[name]) for name in needs},
        adds=[name for name in own if name not in needs],
        changes=[name for name in new if name in needs],
        function=prepare,
        trained=frame[needs].copy(),
    )
    return preparation, made


def _needs(prepare: Any, frame: pd.DataFrame, new: pd.DataFrame) -> list[Hashable]:
    """Drop columns, in ever smaller batches, for as long as it still makes the same."""
    needs = list(frame.columns)
    size = len(needs)
    while size:
        for batch in [needs[start : start + size] for start in range(0, len(needs), size)]:
            rest = [name for name in needs if name not in batch]
            if _gives(prepare, frame[rest], new):
                needs = rest
        size = min(size - 1, (size + 3) // 4)
    return needs


def _gives(prepare: Any, frame: pd.DataFrame, new: pd.DataFrame) -> bool:
    try:
        return not differing(new, call(prepare, frame))
    except InputError:
        return False


def _lone_rows(frame: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield the rows that tell most. Alone, a row is its own minimum, mean and maximum."""
    rows = [0, len(frame) - 1]
    for _, column in frame.items():
        rows += np.flatnonzero(column.isna())[:1].tolist()
        if (x := as_numbers(column)) is not None and not np.isnan(x).all():
            rows += [int(np.nanargmin(x)), int(np.nanargmax(x))]
    return (np.array([row]) for row in list(dict.fromkeys(rows))[:_MOST_ALONE])


def _require_by_odd_row(prepare: Any, frame: pd.DataFrame) -> None:
    """Try rows that training lacks, on which a fill or a cap would show. It may refuse those."""
    numeric = [name for name, column in frame.items() if column.dtype.kind in "iuf"]
    own = frame[numeric].astype(float)
    reach = 1e3 * (own.max() - own.min() + 1)
    gaps = dict.fromkeys(frame, np.nan)
    for changes in (gaps, dict.fromkeys(numeric, np.nan), own.max() + reach, own.min() - reach):
        odd = frame.copy()
        for name, value in changes.items():
            odd[name] = (own if name in own else frame)[name].mask(np.arange(len(odd)) == 0, value)
        try:
            made, _ = call(prepare, odd), call(prepare, odd[:1])
        except InputError:
            continue
        _require_by_row(prepare, odd, made, [np.array([0])])


def _require_by_row(
    prepare: Any, frame: pd.DataFrame, made: pd.DataFrame, parts: Iterator[np.ndarray] | list
) -> None:
    for rows in parts:
        try:
            other = differing(made.iloc[rows], call(prepare, frame.iloc[rows]))
            fault = f"its {listing(other)} are missing or have other values" if other else None
        except InputError as error:
            fault = f"it fails ({error.__cause__ or error})"
        if fault:
            raise InputError(
                f"`prepare` must treat each row alone, but on a part of some rows {fault}. "
                "A new row's answer would depend on the rows beside it. Take means, knots, bins "
                "and lists of labels from the training table once, outside the function, or pass a "
                "fitted transformer."
            )
