"""Choosing among the readings that fit an array: only what could not have fitted by accident.

A column as it is, or a short formula, ranks first; then a dummy, a contrast or an index; then any
other lookup. The rules are set out in docs/tables.md.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from bayesdec._core.tables import is_unnamed
from bayesdec._scoring.rows.group_labels import Groups
from bayesdec._scoring.rows.raw import lookups
from bayesdec._scoring.rows.raw.columns import Columns, LabelColumn
from bayesdec._scoring.rows.raw.formulas import Formulas
from bayesdec._scoring.rows.readings import Coded, Constant, Polynomial, Reading, Scaled, columns_of


class Rank(IntEnum):
    """How a reading explains an array. The least is best."""

    FORMULA = 1
    CODES = 2
    FEW_VALUED_PRODUCT = 3  # of two dummies, say
    LOOKUP = 4


class Candidate(NamedTuple):
    """A reading that gives an array on every training row."""

    rank: Rank
    reading: Reading


class Array(NamedTuple):
    """One column of a model's array, with the table's rows in which it is known."""

    columns: Columns
    values: np.ndarray
    groups: Groups | None = None  # if it is an index
    is_own_group: bool = False  # if that index gives each row an effect of its own


class Selection(NamedTuple):
    """The readings that may answer, or else the columns that the table cannot tell apart."""

    readings: tuple[Reading, ...] = ()
    finer: tuple[Coded, ...] = ()  # of an index: those from columns that are nested in its source
    rivals: tuple[Hashable, ...] = ()  # if it is refused: the lookup's column, and then the others


class Roles(NamedTuple):
    """What is known of the table's columns beforehand."""

    prepared: Collection[Hashable] = ()  # which outrank the table's own
    outcome: Collection[Hashable] = ()  # never a source
    like_outcome: Collection[Hashable] = ()  # perhaps the outcome, and so a last resort


class Ranking:
    """Judges a model's arrays together, since each tells something about the others."""

    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self._as_numbers: set[Hashable] = set()
        self._in_products: set[tuple[Hashable, Any]] = set()  # dummies, by column and label
        self._indexed: set[Hashable] = set()
        self._n_dummies: Counter[Hashable] = Counter()

    def selections(self, arrays: Sequence[Array]) -> list[Selection]:
        """Explain each array, or refuse it."""
        found = [self._candidates(array) for array in arrays]
        for array, candidates in zip(arrays, found, strict=True):
            by_rank = {rank: [c.reading for c in candidates if c.rank == rank] for rank in Rank}
            parts = (part for reading in by_rank[Rank.FORMULA] for part in reading.parts)
            self._as_numbers |= {part.column for part in parts if isinstance(part, Scaled)}
            self._in_products |= {
                (p.column, p.values.argmax())
                for each in by_rank[Rank.FORMULA]
                for p in each.parts
                if isinstance(p, Coded)
            }
            coded = self._n_dummies if array.groups is None else self._indexed
            coded.update([] if array.is_own_group else columns_of(*by_rank[Rank.CODES]))
        return [self._verdict(*pair) for pair in zip(arrays, found, strict=True)]

    def _candidates(self, array: Array) -> list[Candidate]:
        columns, values = array.columns, array.values
        if array.groups is not None:
            return self._allowed(_indices(array))
        if values.min() == values.max():
            equal = (name for name, value in columns.constants.items() if value == values[0])
            return self._allowed(Candidate(Rank.FORMULA, Scaled(name)) for name in equal)
        formulas = Formulas(columns, values)
        found = self._allowed(Candidate(Rank.FORMULA, each) for each in formulas.of_one_column())
        is_settled = any(not self._is_last_resort(columns, each.reading) for each in found)
        if not is_settled or not (2 * formulas.levels % 1).any():  # as codes may be its rivals
            found += self._allowed(_lookups(array))
        if all(rank == Rank.LOOKUP or self._is_last_resort(columns, own) for rank, own in found):
            rank = Rank.FORMULA if len(formulas.levels) > 4 else Rank.FEW_VALUED_PRODUCT
            found += self._allowed(Candidate(rank, each) for each in formulas.of_two_columns())
        return found or self._allowed(_dummies_of_fractions(array))

    def _allowed(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        outcome = set(self.roles.outcome)
        return [each for each in candidates if outcome.isdisjoint(columns_of(each.reading))]

    def _is_last_resort(self, columns: Columns, reading: Reading) -> bool:
        return not all(self._is_ordinary(columns, name) for name in columns_of(reading))

    def _is_ordinary(self, columns: Columns, name: Hashable) -> bool:
        is_outcome = name in self.roles.outcome or name in self.roles.like_outcome
        return not is_outcome and (name in self.roles.prepared or not columns.is_counter(name))

    def _verdict(self, array: Array, candidates: list[Candidate]) -> Selection:
        columns = array.columns
        candidates = [each for each in candidates if self._is_credible(array, each, candidates)]
        if array.groups is None and np.ptp(array.values) == 0:
            return self._constant(float(array.values[0]), [each.reading for each in candidates])
        if not candidates:
            return Selection()

        def standing(candidate: Candidate) -> tuple:
            rank, reading = candidate
            is_own = set(self.roles.prepared).isdisjoint(columns_of(reading))
            is_lone = rank == Rank.CODES and not self._has_siblings(array, reading)
            is_last = self._is_last_resort(columns, reading)
            return is_last, rank == Rank.LOOKUP, is_own, rank, is_lone

        best = min(map(standing, candidates))
        tied = [each.reading for each in candidates if standing(each) == best]
        winners, rank = _coarsest(columns, tied), best[3]
        if rivals := self._rivals(array, rank, winners):
            labels = [part.column for part in winners[0].parts if isinstance(part, Coded)]
            return Selection(rivals=((labels or columns_of(winners[0]))[0], *rivals))
        taken = columns_of(*winners)
        others = [
            each.reading
            for each in candidates
            if standing(each)[0] == best[0] and standing(each)[2] == best[2]
            if isinstance(each.reading, Coded) and each.reading.column not in taken
        ]
        if array.groups is not None:
            # A county tells its state, if the model reads counties anyway.
            finer = [e for e in others if not e.is_one_to_one and e.column in self._indexed]
            return Selection(tuple(winners), tuple(finer))
        if rank == Rank.FORMULA:
            winners += [each for each in others if self._is_twin(array, each)]
        return Selection(tuple(sorted(winners, key=_is_roundabout)))

    def _constant(self, value: float, equal: list[Reading]) -> Selection:
        """Read a constant from the columns that equal it, unless it may be an intercept."""
        if prepared := [each for each in equal if columns_of(each)[0] in self.roles.prepared]:
            return Selection(tuple(prepared))
        return Selection(
            (Constant(value), *equal) if value in (0, 1) or not equal else tuple(equal)
        )

    def _has_siblings(self, array: Array, reading: Reading) -> bool:
        """Tell whether the model holds other dummies of a column, which shows that it reads it."""
        name = columns_of(reading)[0]
        n_in_products = sum(column == name for column, _ in self._in_products)
        return array.groups is None and max(self._n_dummies[name], n_in_products) > 1

    def _is_twin(self, array: Array, reading: Coded) -> bool:
        """Tell whether labels may be the source of a column of codes, as `arm` of `treated`."""
        is_codes = lookups.is_dummy_or_contrast(array.columns.labels(reading.column), reading)
        if reading.is_one_to_one:
            return is_codes or lookups.is_numbering(reading)
        return is_codes and self._has_siblings(array, reading)

    def _is_credible(self, array: Array, candidate: Candidate, all_found: list[Candidate]) -> bool:
        (rank, reading), columns = candidate, array.columns
        counters = [name for name in columns_of(reading) if columns.is_counter(name)]
        if any(map(is_unnamed, counters)):  # which to_csv wrote, and starts again in every file
            return False
        if not isinstance(reading, Coded) or rank != Rank.CODES:
            return True
        name = reading.column
        if array.groups is None:
            is_chance = lookups.could_flag_any_row(columns.labels(name), reading)
            return not is_chance or self._has_siblings(array, reading)
        if lookups.is_in_order(reading, array.groups.labels):
            return True
        if array.is_own_group:  # which needs no source, as each new row can be a new group
            return self._is_ordinary(columns, name) and name not in self._as_numbers
        # A quantity that merely differs between the groups is not their name.
        is_quantity = name in self._as_numbers and not _looks_like_codes(columns, reading)
        named = [c for c in all_found if c.rank == Rank.CODES and c is not candidate]
        return not is_quantity or all(columns_of(c.reading)[0] in self._as_numbers for c in named)

    def _rivals(self, array: Array, rank: Rank, winners: list[Reading]) -> list[Hashable]:
        """Name the columns that an array may be computed from, though a lookup fits it."""
        columns, first = array.columns, winners[0]
        others = [name for name in columns.frame if self._is_ordinary(columns, name)]
        if self._is_last_resort(columns, first) and set(columns_of(first)) & set(
            self.roles.like_outcome
        ):
            return lookups.thresholds(columns, array.values, others)
        if isinstance(first, Polynomial):
            dummies = (part for part in first.parts if isinstance(part, Coded))
            return [
                name
                for part in dummies
                for name in self._rivals(
                    array._replace(values=part.apply(columns)), Rank.CODES, [part]
                )
            ]
        if not isinstance(first, Coded) or first.column in self.roles.prepared:
            return []
        source = columns.labels(first.column)
        others = [name for name in others if name != source.name]
        if rank == Rank.LOOKUP:
            return lookups.hidden_sources(columns, source, array.values, others)
        if array.groups is not None or len(source) < 3 or self._has_siblings(array, first):
            return []
        others = [name for name in others if name not in columns_of(*winners)]
        return lookups.thresholds(columns, array.values, others)


def _lookups(array: Array) -> Iterable[Candidate]:
    for labels, reading in lookups.lookups(array.columns.label_columns, array.values):
        if lookups.is_dummy_or_contrast(labels, reading):
            yield Candidate(Rank.CODES, reading)
        elif lookups.is_proven(labels, reading):
            yield Candidate(Rank.LOOKUP, reading)


def _dummies_of_fractions(array: Array) -> Iterable[Candidate]:
    """Yield the dummies of a few repeated numbers, such as doses, which are no labels otherwise."""
    columns = array.columns
    found = (columns.any_labels(name) for name in columns.varying if columns.is_measured(name))
    levels = [own for own in found if own and own.counts.min() > 2]
    for labels, reading in lookups.lookups(levels, array.values):
        if lookups.is_dummy_or_contrast(labels, reading):
            yield Candidate(Rank.CODES, reading)


def _indices(array: Array) -> Iterable[Candidate]:
    """Yield an index's lookups. Fractions name groups only where nothing else does."""
    columns, groups = array.columns, array.groups
    assert groups is not None
    candidates = columns.label_columns
    if np.ptp(array.values) == 0:
        candidates = [own for name in columns.frame if (own := columns.any_labels(name))]
        candidates = [own for own in candidates if len(own) == 1]
    found = lookups.lookups(candidates, array.values)
    if not any(reading.is_one_to_one for _, reading in found):
        measured = (
            columns.any_labels(name) for name in columns.varying if columns.is_measured(name)
        )
        repeating = [own for own in measured if own and len(own) < len(columns)]
        found += [
            pair for pair in lookups.lookups(repeating, array.values) if pair[1].is_one_to_one
        ]
    for labels, reading in found:
        if reading.is_one_to_one:
            yield Candidate(Rank.CODES, lookups.with_absent_groups(labels, reading, groups))
        elif lookups.is_proven(labels, reading):
            yield Candidate(Rank.LOOKUP, lookups.with_absent_groups(labels, reading, groups))


def _coarsest(columns: Columns, readings: list[Reading]) -> list[Reading]:
    """Drop the readings whose labels are nested in another's."""

    def labels(reading: Reading) -> list[LabelColumn]:
        return [columns.labels(part.column) for part in reading.parts if isinstance(part, Coded)]

    every = [own for reading in readings for own in labels(reading)]
    kept = [
        reading
        for reading in readings
        if not any(own.is_finer_than(other) for own in labels(reading) for other in every)
    ]
    return kept or readings


def _looks_like_codes(columns: Columns, index: Coded) -> bool:
    is_sorted = lookups.is_in_order(index, index.known.labels.sort_values())
    return is_sorted or columns.is_evenly_spaced(index.column)


def _is_roundabout(reading: Reading) -> bool:
    return not (isinstance(reading, Scaled) and reading.is_plain)
