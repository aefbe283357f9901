"""Preparation: what `prepare` reads and makes, as learned from the training table."""

import contextlib
import copy
import string
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import label_index
from bayesdec._scoring.rows.group_labels import STRICT, NewGroups
from bayesdec._scoring.rows.made_up import made_up_column
from bayesdec._scoring.rows.prepare.calling import (
    Prepare,
    Prototype,
    call,
    differing,
    require_preparer,
)
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.readings import as_numbers

_CHECK_ROWS = 100
_FEW = 20  # so few numbers, if they repeat, may be codes that only they can stand for
_LARGEST_CODE = 10_000
_FAR = [-30, -3, -0.3, 1.3, 2, 4, 10, 30]  # of the way along a range, where a cap would show
_SOME = 200  # rows on which it is tried
_MOST_ALONE = 24  # rows that are each tried by themselves


@dataclass(frozen=True, eq=False)
class Preparation:
    """A step from a raw table to further columns."""

    columns: list[Hashable]  # of the training table, in its order
    needs: dict[Hashable, Prototype]  # those that it reads
    adds: list[Hashable]
    changes: list[Hashable]  # columns that it returns under their own names, with other values
    fillers: dict[Hashable, pd.Index] = field(default_factory=dict)  # read only for unused columns
    check_rows: dict[Hashable, pd.Index] = field(default_factory=dict)  # made up, for a file
    check_columns: dict[Hashable, pd.Index] = field(default_factory=dict)  # what it made of them
    ranges: dict[Hashable, Ranges] = field(default_factory=dict)  # of the numbers that it reads
    codes: dict[Hashable, pd.Index] = field(default_factory=dict)  # numbers that it takes as labels
    function: Prepare | None = None  # which a file does not hold
    trained: pd.DataFrame | None = None  # nor the training columns that it reads

    def exchange(self) -> tuple[Collection[Hashable], Collection[Hashable]]:
        """Return the columns that it takes, and those that it adds; none, without the function."""
        return ((), ()) if self.function is None else (self.needs, self.adds)

    def applied(
        self, frame: pd.DataFrame, new_groups: NewGroups, *, is_what_if: bool = False
    ) -> pd.DataFrame:
        """Add its columns to a table. In a what-if, only those that follow the change."""
        if self.function is None:
            self._require_optional()
            return frame
        raw = frame
        if is_what_if and self.trained is not None:
            kept = self.trained[[name for name in self.needs if name not in frame]]
            raw = pd.concat([frame, kept.set_axis(frame.index)], axis=1)
        made = (
            self.made(raw, new_groups)
            if len(frame)
            else pd.DataFrame(index=frame.index, columns=self.adds)
        )
        if is_what_if and self.trained is not None:
            moved = differing(made, self.made(self.trained, STRICT))
            made = made[[name for name in made if name in moved or name in frame]]
        elif lacking := [name for name in self.adds if name not in made]:
            raise InputError(
                f"`prepare` did not return {listing(lacking)} for these rows, as it did in "
                "training. It must give the same columns for any rows."
            )
        return with_columns(frame, made)

    def for_columns(self, used: Collection[Hashable]) -> "Preparation":
        """Forget what it makes and the model does not read, and what serves only that."""
        assert self.trained is not None
        adds, changes = (
            [name for name in own if name in used] for own in (self.adds, self.changes)
        )
        own = replace(self, adds=adds, changes=changes)
        whole = own.made(self.trained, STRICT)
        unused = [name for name in whole if name not in used]
        for name in (name for name in self.needs if unused and name not in used):
            filler = label_index(_invented(self.trained[[name]], None).iloc[:, 0].dropna()[:1])
            needs = {key: each for key, each in own.needs.items() if key != name}
            other = replace(own, needs=needs, fillers=own.fillers | {name: filler})
            with contextlib.suppress(InputError):
                moved = differing(whole, other.made(self.trained, STRICT))
                if set(moved) - set(own.fillers) and set(moved).isdisjoint(used):
                    own = other
        codes = {name: own._codes(name, used) for name in own.needs if name in self.ranges}  # noqa: SLF001
        codes = {name: values for name, values in codes.items() if len(values)}
        return replace(own, trained=self.trained[list(own.needs)], codes=codes)

    def _codes(self, name: Hashable, used: Collection[Hashable]) -> pd.Index:
        """List a column's few numbers, if all between them fail, or give one and the same row."""
        assert self.trained is not None
        seen = pd.Index(self.trained[name].dropna().unique()).sort_values()
        if not 2 <= len(seen) <= _FEW or seen.dtype.kind == "b":
            return seen[:0]
        edges = seen.to_numpy(float)
        between = (edges[:-1] + np.diff(edges) * [[0.01], [0.99]]).ravel()
        rows = self.trained.iloc[[0] * (len(between) + len(seen))].reset_index(drop=True)
        rows[name] = np.append(between, edges)
        try:
            made = self.made(rows, STRICT)
        except InputError:
            return seen
        made = made[[column for column in made if column in used]]
        is_new = ~made.duplicated().to_numpy() if made.size else np.zeros(len(rows), bool)
        return seen if is_new[: len(between)].sum() == 1 < is_new.sum() else seen[:0]

    def detached(self, used: Collection[Hashable]) -> "Preparation":
        """Leave the function and the training rows behind, and keep made-up rows to check it by."""
        assert self.trained is not None
        rows = _invented(self.trained, self.needs)
        if not self._accepts(rows):
            rows = rows[[self._accepts(rows.iloc[[i]]) for i in range(len(rows))]]
        if not len(rows):
            raise InputError(
                "`prepare` fails on every made-up row, so a file could not check it on loading. A "
                "saved fit holds made-up rows in place of training rows. Let `prepare` accept "
                "values that were not in training, or add its columns to the table yourself."
            )
        made = self.made(rows, STRICT)
        made = made[[name for name in made if name in used]]
        changes = [name for name in differing(made, rows) if name in rows]
        return replace(
            self,
            changes=list(dict.fromkeys(self.changes + changes)),
            check_rows={name: label_index(column) for name, column in rows.items()},
            check_columns={name: label_index(column) for name, column in made.items()},
            ranges={n: own.widened() for n, own in self.ranges.items() if n in self.needs},
            function=None,
            trained=None,
        )

    def with_function(self, function: Prepare) -> "Preparation":
        """Take the function back, if it still makes of the check rows what it made then."""
        require_preparer(function)
        attached = replace(self, function=function)
        rows, then = (
            pd.DataFrame(
                {name: values.to_series().reset_index(drop=True) for name, values in own.items()}
            )
            for own in (self.check_rows, self.check_columns)
        )
        rows = rows.reindex(range(max(len(rows), len(then))))
        if drifted := differing(then, with_columns(rows, attached.made(rows, STRICT))):
            raise InputError(
                f"`prepare` is not what this fit was saved with: on the stored check rows, its "
                f"{listing(drifted)} are missing or have other values. Pass the same function, "
                "with the same constants, or fit again."
            )
        return attached

    def made(self, frame: pd.DataFrame, new_groups: NewGroups) -> pd.DataFrame:
        """Call it on the columns that it saw in training, in their order and their dtypes then."""
        frame = with_columns(frame, _filled(self.fillers, len(frame)))
        columns = {name: frame[name] for name in self.columns if name in frame}
        for name, own in self.needs.items():
            columns[name] = own.conformed(frame[name], may_be_new=new_groups.allows([name]))
        rows = pd.DataFrame({name: column.array for name, column in columns.items()}, frame.index)
        return call(self.function, rows).drop(columns=list(self.fillers), errors="ignore")

    def _accepts(self, rows: pd.DataFrame) -> bool:
        try:
            self.made(rows, STRICT)
        except InputError:
            return False
        return True

    def _require_optional(self) -> None:
        if self.changes or not self.adds:
            changed = listing(self.changes or self.needs)
            raise InputError(
                f"This fit was saved with a `prepare` that changes {changed} under the same names, "
                "so raw columns could be taken for prepared ones. Load it with that step: "
                "bd.load(path, prepare=...)."
            )


def with_columns(frame: pd.DataFrame, made: pd.DataFrame) -> pd.DataFrame:
    """Add columns to a table of the same rows, in place of any with the same names."""
    rest = frame[[name for name in frame if name not in made]]
    both = pd.concat([each.reset_index(drop=True) for each in (rest, made)], axis=1)
    return both.set_axis(frame.index)


def _filled(fillers: dict[Hashable, pd.Index], n_obs: int) -> pd.DataFrame:
    return pd.DataFrame(
        {name: value.repeat(n_obs) for name, value in fillers.items()}, range(n_obs)
    )


def _invented(trained: pd.DataFrame, needs: dict[Hashable, Prototype] | None) -> pd.DataFrame:
    """Make up rows that cover each column's range, and have a gap if it had any.

    Given the `needs`, they also cover its labels and codes, and a few lie far outside.
    """
    rng, columns = np.random.default_rng(0), {}
    even = (np.arange(_CHECK_ROWS // 2) + 0.5) / (_CHECK_ROWS // 2)
    for name, column in trained.items():
        counts = column.value_counts()
        labels = counts.index[counts > 0]
        values = pd.Series(np.resize(labels.to_numpy(object), _CHECK_ROWS)).infer_objects()
        has_labels = needs and len(needs[name].like)
        if not has_labels and pd.api.types.infer_dtype(values) == "string":
            values = _disguised(values, column, even, rng)
        elif not has_labels and as_numbers(column) is not None:
            shares = np.append(even, even**4)  # a long tail leaves most bins near the lower end
            if needs and len(labels) > 2:
                shares[1 : 1 + len(_FAR)] = _FAR
            values = pd.Series(made_up_column(column, shares))
            if needs and len(labels) <= _FEW and column.dtype.kind in "iuf":
                is_code = (labels % 1 == 0) & (abs(labels) < _LARGEST_CODE) & (counts > 2)
                codes = labels[is_code | (counts > max(2, len(column) / 10))].to_numpy(float)
                values[_CHECK_ROWS - len(codes) :] = codes
        values = values.mask(np.arange(_CHECK_ROWS) == 0) if column.hasnans else values
        columns[name] = values.array[rng.permutation(_CHECK_ROWS)]
    return pd.DataFrame(columns, range(_CHECK_ROWS))


def _disguised(
    texts: pd.Series, column: pd.Series, shares: np.ndarray, rng: np.random.Generator
) -> pd.Series:
    """Keep the form of texts that hardly repeat, such as addresses, but not their content."""
    if as_numbers(column) is not None:
        dates = pd.Series(made_up_column(column, np.tile(shares, 2)))
        return dates.map(lambda date: date.isoformat(" ")[: len(texts[0].strip())])

    def other(character: str) -> str:
        if not character.isalnum():
            return character
        alphabet = string.digits if character.isdigit() else string.ascii_lowercase
        return alphabet[rng.choice(len(alphabet))]

    return texts.map(lambda text: "".join(map(other, text)))


def learn(prepare: Prepare, frame: pd.DataFrame) -> tuple[Preparation, pd.DataFrame]:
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
        ranges={
            name: Ranges.of(frame[name].dropna().to_numpy(float)[:, None])
            for name in needs
            if frame[name].dtype.kind in "biuf"
        },
        function=prepare,
        trained=frame[needs].copy(),
    )
    return preparation, made


def _needs(prepare: Prepare, frame: pd.DataFrame, new: pd.DataFrame) -> list[Hashable]:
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


def _gives(prepare: Prepare, frame: pd.DataFrame, new: pd.DataFrame) -> bool:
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


def _require_by_odd_row(prepare: Prepare, frame: pd.DataFrame) -> None:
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
    prepare: Prepare,
    frame: pd.DataFrame,
    made: pd.DataFrame,
    parts: Iterator[np.ndarray] | list,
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
