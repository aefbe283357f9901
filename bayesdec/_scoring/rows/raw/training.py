"""TrainingTable: the argument `inputs`, and the readers that are made from it."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, listing
from bayesdec._core.tables import Table
from bayesdec._predictions.numbers.units import Units
from bayesdec._scoring.rows.glimpse import Glimpse
from bayesdec._scoring.rows.input import Input, by_column
from bayesdec._scoring.rows.prepare.calling import Prepare
from bayesdec._scoring.rows.prepare.preparation import learn, with_columns
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.raw import safeguards
from bayesdec._scoring.rows.raw.applying import Entry, Explained
from bayesdec._scoring.rows.raw.columns import Columns
from bayesdec._scoring.rows.raw.outcome import Observed, Outcome
from bayesdec._scoring.rows.raw.ranking import Array, Ranking, Roles, Selection
from bayesdec._scoring.rows.raw.reader import LONE, TableReader
from bayesdec._scoring.rows.raw.subsets import observed_rows
from bayesdec._scoring.rows.readings import Clock, Constant, Scaled, as_numbers, columns_of
from bayesdec._scoring.rows.table import (
    as_frame,
    misread_hint,
    obs_of,
    received,
    require_distinct,
    spread_matrices,
)
from bayesdec._scoring.rows.timeline import Timeline

_PREPARE = (
    "compute it in a function of the table, and pass that as prepare=, as in "
    "prepare=lambda rows: {'made': ...}"
)


class TableOptions(NamedTuple):
    """The user's arguments about the training table."""

    inputs: Table | None = None
    prepare: Prepare | None = None
    units: Hashable | None = None

    def checked(self) -> "TableOptions":
        """Refuse `units` that cannot be a column's name."""
        if not pd.api.types.is_hashable(self.units):
            raise InputError(f"`units` must name one column, got {self.units!r}.")
        return self


class TrainingTable:
    """The user's table. Once a reader has been made, it keeps only the columns that one needs."""

    def __init__(
        self,
        options: TableOptions,
        observed: Observed,
        shape: tuple[int, ...],
        *,
        may_have_others: bool = False,
    ) -> None:
        """It `may_have_others`: rows that are not observed, but enter a Potential."""
        inputs = received(options.inputs) if may_have_others else options.inputs
        own = observed_rows(inputs, observed.values) if may_have_others else None
        self.has_others = own is not None
        self.timeline: Timeline | None = None
        raw, self.matrices, self.lone = read_inputs(
            inputs if own is None else own, observed.name, shape
        )
        self.obs, self.headers = obs_of(raw), list(raw.columns)
        self._glimpse = Glimpse.of(raw)
        self.frame, self._preparation, prepared = raw, None, []
        if options.prepare is not None:
            self._preparation, made = learn(options.prepare, raw)
            self.frame = with_columns(raw, made)
            prepared = self._preparation.adds + self._preparation.changes
        self._columns: Columns | None = Columns(self.frame)
        outcome = Outcome(self._columns, observed)
        self._roles = Roles(prepared, outcome.certain(options.units), outcome.lookalikes)
        self._outcome: Outcome | None = Outcome(Columns(raw), observed) if prepared else outcome
        self._in_units = self._outcome.constants(options.units)
        self._units = None
        if options.units is not None:
            owner = self._outcome if options.units not in set(prepared) - set(raw) else outcome
            self._units, self._outcome = owner.named_units(options.units), None
        self._constants = self._columns.constants
        self._contradictions: dict[Hashable, str] = {}
        self._needed: set[Hashable] = set()
        self._verdicts: dict[bytes, list[Selection]] = {}
        self._group_level: dict[bytes, list[Entry]] = {}

    def constant_columns(self) -> list[float]:
        """Return the values of the numeric columns that never vary."""
        return list(self._constants.values())

    def name_classes(self, outcomes: pd.Index) -> None:
        """Note the columns that contradict the user's names for the classes."""
        self._contradictions = self._outcome.other_orders(outcomes) if self._outcome else {}

    def check_classes(self) -> None:
        """Refuse those names, unless that column is an input. So a reader must come first."""
        for name, message in self._contradictions.items():
            if name not in self._needed:
                raise InputError(message)

    def units(self) -> Units | None:
        """Return the units of forecasts. An input's column is none, so a reader must come first."""
        if self._outcome is not None:
            self._units = self._outcome.units(set(self.headers) - self._needed)
            self._outcome = None
        return self._units

    def explains(self, spec: Input) -> bool:
        """Tell whether its columns give every entry of an input."""
        return all(selection.readings for selection in self._judge([spec])[spec.name])

    def takes_spread(
        self,
        spread: dict[str, Input],
        held: dict[str, Input],
        of_groups: Sequence[tuple[str, Input]],
    ) -> bool:
        """Tell whether columns give the arrays that were spread over the rows, also of new groups.

        Each must be tied to its groups, whose own value then serves where the column is absent.
        """
        if self.has_others:
            return True
        selections = self._judge(spread.values())
        old = {_verdict_key(spec) for spec in held.values() if spec.axis is not None}
        indices, tied = self._judge(held[name] for name, _ in of_groups), {}
        for name, spec in of_groups:
            index = Explained(held[name], [Entry(indices[name][0].readings)])
            for column, *sources in (e.readings for e in self._check(spec, index).entries):
                tied[columns_of(column)[0]] = [
                    self._searched().labels(n) for n in columns_of(*sources)
                ]
        verdicts = {}
        for spec in (spread[name] for name in selections if _verdict_key(spread[name]) not in old):
            verdicts[_verdict_key(spec)] = own = list[Selection]()
            for found, values in zip(
                selections[spec.name], by_column(spec.trained, spec.axis or 0).T, strict=True
            ):
                columns = columns_of(*found.readings)
                if not found.readings or not set(columns) <= set(tied):
                    return False
                groups = (each for name in columns[:1] for each in tied[name])
                own.append(found._replace(finer=tuple(g.reading(values[g.first]) for g in groups)))
        self._verdicts |= verdicts
        return bool(verdicts)

    def remember(self, inputs: dict[str, Input], *, with_dates: bool = False) -> None:
        """Find the readings of inputs that a later reader may need, while all columns are here."""
        if with_dates:
            timelines = (Timeline.of(name, column) for name, column in self.frame.items())
            self.timeline = next(filter(None, timelines), None)
        selections = (each for own in self._judge(inputs.values()).values() for each in own)
        self._needed |= {
            name for selection in selections for name in columns_of(*selection.readings)
        }
        self._needed |= set(safeguards.suspect_constants([], self._constants, self._in_units))

    def reader(
        self,
        inputs: dict[str, Input],
        of_priors: dict[str, np.ndarray],
        of_groups: Sequence[tuple[str, Input]],
        trials: float | None,
        hint: str,
        *,
        in_units: bool,
    ) -> TableReader:
        """Explain every input with a value per row, or refuse one.

        `of_groups` are the model's group-level arrays, spread over the rows by the named index.
        `trials` is a Binomial's one number of trials, which holds where its column is absent.
        """
        selections = self._judge(inputs.values())
        explained = [
            self._explained(inputs[name], own, trials, hint) for name, own in selections.items()
        ]
        by_name = {own.spec.name: own for own in explained}
        checks = [self._check(spec, by_name[index]) for index, spec in of_groups]
        checks = [own for own in checks if own.entries]
        constants = safeguards.suspect_constants(
            explained, self._constants, self._in_units if in_units else []
        )
        readings = [each for own in explained + checks for each in own.all_readings]
        used = [*columns_of(*readings), *constants]
        self._needed |= set(used)
        self.frame = self.frame[[name for name in self.frame if name in self._needed]].copy()
        self._columns = None

        scaled = {
            part.column for each in readings for part in each.parts if isinstance(part, Scaled)
        }
        numeric = [name for name in self.frame if name in scaled or name in constants]
        clocks = {name: clock for name in numeric if (clock := Clock.of(self.frame[name]))}
        in_inputs = set(columns_of(*(each for own in explained for each in own.all_readings)))
        measured = [name for name in numeric if name in in_inputs and name not in clocks]
        numbers = np.array([as_numbers(self.frame[name]) for name in measured], float)
        preparation = self._preparation and self._preparation.for_columns(used)
        return TableReader(
            inputs,
            of_priors,
            self.obs,
            preparation=preparation,
            glimpse=self._glimpse,
            explained=explained,
            checks=checks,
            constants=constants,
            clocks=clocks,
            measured=measured,
            ranges=Ranges.of(numbers.reshape(len(measured), len(self.frame)).T),
            known_columns=self.headers,
            matrices=self.matrices,
            lone=self.lone,
            kept=self.frame,
            unconfirmed=safeguards.unconfirmed(explained, checks)
            - set(preparation.needs if preparation else ()),
        )

    def _searched(self) -> Columns:
        if self._columns is None:
            self._columns = Columns(self.frame)
        return self._columns

    def _judge(self, specs: Iterable[Input]) -> dict[str, list[Selection]]:
        """Judge each entry. That is done once, though each estimate has inputs of its own."""
        keys, unjudged = {}, {}
        for spec in (spec for spec in specs if spec.axis is not None):
            keys[spec.name] = key = _verdict_key(spec)
            if key not in self._verdicts:
                unjudged[key] = self._arrays(spec)
        selections = iter(
            Ranking(self._roles).selections([a for own in unjudged.values() for a in own])
        )
        self._verdicts |= {key: [next(selections) for _ in own] for key, own in unjudged.items()}
        return {name: self._verdicts[key] for name, key in keys.items()}

    def _arrays(self, spec: Input) -> list[Array]:
        entries = _entries_of(spec)
        if spec.gaps is None:
            return [
                Array(self._searched(), each, spec.groups, spec.is_own_group) for each in entries
            ]
        return [
            Array(Columns(self.frame[~gaps]), values[~gaps], spec.groups)
            for values, gaps in zip(entries, by_column(spec.gaps, spec.axis or 0).T, strict=True)
        ]

    def _check(self, spec: Input, index: Explained) -> Explained:
        key = _key(np.ascontiguousarray(spec.trained, float))
        if key not in self._group_level:
            self._group_level[key] = safeguards.group_level(
                self._searched(), self._roles, spec, index
            )
        return Explained(spec, self._group_level[key])

    def _explained(
        self,
        spec: Input,
        selections: list[Selection],
        trials: float | None,
        hint: str,
    ) -> Explained:
        if spec.origin == "observed" and spec.trained.ndim == 1 and spec.name not in self.headers:
            if spec.groups is None or not selections[0].readings:  # it may come under its own name
                return Explained(spec, [Entry((*selections[0].readings, Scaled(spec.name)))])
        if all(selection.readings for selection in selections):
            return Explained(spec, [_entry(spec, each, trials) for each in selections])
        if spec.is_own_group:
            return Explained(spec, [])
        first, *others = (j for j, selection in enumerate(selections) if not selection.readings)
        values = by_column(spec.trained, spec.axis or 0)[:5, first].astype(float).round(4)
        part = f"entry {first}, {listing(values, 4)}, of " if len(selections) > 1 else ""
        if selections[first].rivals:
            source, *rivals = selections[first].rivals
            raise InputError(
                f"`inputs` does not show how {part}{spec.describe()} was made. It can be looked up "
                f"from the column {source!r}, but it may as well be computed from "
                f"{listing(rivals)}, and new rows would get different answers. To say how, "
                f"{_PREPARE}. Or leave out of `inputs` the columns that it was not made from."
            )
        more = f" Nor its entries {listing(others)}." if others else ""
        gaps = [name for name in self.frame if self.frame[name].isna().any()]
        untried = f" The columns {listing(gaps)} have missing values, and were not tried."
        outcome = f" The outcome, {listing(self._roles.outcome)}, is never an input."
        raise InputError(
            f"No column of `inputs` explains {part}{spec.describe()}: not as it is, by a short "
            f"formula, or from labels.{more} For a spline, bins or any other step, {_PREPARE}. Or "
            "take that step inside the model, or add it to the table as a column. The table's rows "
            "must also be in the model's order."
            + (untried if gaps else "")
            + (outcome if self._roles.outcome else "")
            + (misread_hint(pd.Index(self.headers)) if len(self.headers) == 1 else "")
            + hint
        )


def read_inputs(
    inputs: Table, target: str, shape: tuple[int, ...]
) -> tuple[pd.DataFrame, dict[Hashable, list[str]], Hashable | None]:
    """Return the table, the matrices that were split into its columns, and any lone entry."""
    n_train, lone = int(np.prod(shape)), None
    matrices: dict[Hashable, list[str]] = {}
    is_whole = isinstance(inputs, pd.DataFrame) and len(inputs) == n_train  # empty rows and all
    inputs = inputs if is_whole else received(inputs)
    if isinstance(inputs, np.ndarray | pd.Series):
        inputs = {getattr(inputs, "name", None) or LONE: inputs}
    if isinstance(inputs, Mapping):
        lone = next(iter(inputs)) if len(inputs) == 1 else None
        inputs, matrices = spread_matrices(inputs)
    frame = as_frame(inputs, "`inputs`")
    require_distinct(frame.columns, "`inputs`")
    if len(frame) != n_train and len(shape) > 1 and len(frame) == shape[0]:
        raise InputError(
            f"{target!r} has shape {shape}, several outcomes for each row of `inputs`, but a row "
            "can have only one. Give each outcome a row (DataFrame.melt), or fit each column alone."
        )
    if len(frame) != n_train or not n_train:
        raise InputError(
            f"`inputs` has {len(frame)} rows, but {target!r} has shape {shape}. Pass the table "
            "that the model's arrays were made from, after any dropna or filter, with one row for "
            "each of its labels. If the outcome's own lag took some rows, make that a column "
            f"first, or use pm.AR.{misread_hint(frame.columns)}"
        )
    return frame, matrices, lone


def _entry(spec: Input, selection: Selection, trials: float | None) -> Entry:
    readings = selection.readings
    if Scaled(spec.name) in readings and np.ptp(spec.trained.astype(float)) == 0:
        return Entry((Scaled(spec.name),))
    if trials is not None and spec.origin == "plain" and (spec.trained == trials).all():
        return Entry(readings, () if Constant(trials) in readings else (Constant(trials),))
    return Entry(readings, selection.finer)


def _key(values: np.ndarray) -> bytes:
    return hashlib.sha256(values.data).digest()


def _entries_of(spec: Input) -> np.ndarray:
    """Return an input's training values as (entry, obs)."""
    return np.ascontiguousarray(by_column(spec.trained, spec.axis or 0).T, float)


def _verdict_key(spec: Input) -> bytes:
    return _key(_entries_of(spec)) + bytes([spec.groups is None])
