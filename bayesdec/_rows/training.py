"""TrainingTable: the argument `inputs`, and the readers that are made from it."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import is_unlabelled
from bayesdec._base.tables import to_pandas
from bayesdec._rows import outcome
from bayesdec._rows.applying import Explained
from bayesdec._rows.explaining import Search
from bayesdec._rows.input import Input, by_column
from bayesdec._rows.made_up import made_up_table
from bayesdec._rows.ranges import Ranges
from bayesdec._rows.raw import LONE, TableReader
from bayesdec._rows.reader import Columns
from bayesdec._rows.readings import Coded, Constant, Reading, Scaled
from bayesdec._rows.table import read_table, require_distinct, spread_matrices


class TrainingTable:
    """The user's table. Once a reader has been made, it keeps only the columns that one needs."""

    def __init__(self, inputs: Any, observed: np.ndarray, outcomes: pd.Index | None) -> None:
        inputs = to_pandas(inputs)
        self.matrices: dict[Hashable, list[str]] = {}
        self.lone: Hashable | None = None  # the entry that a bare array of new rows stands for
        if isinstance(inputs, np.ndarray | pd.Series):
            inputs = {getattr(inputs, "name", None) or LONE: inputs}
        if isinstance(inputs, Mapping):
            self.lone = next(iter(inputs)) if len(inputs) == 1 else None
            inputs, self.matrices = spread_matrices(inputs)
        frame = read_table(inputs, "`inputs`")
        require_distinct(frame, "`inputs`")
        self.obs = frame.index if is_unlabelled(frame.index) else frame.index.copy(deep=True)
        self.columns = list(frame.columns)
        self._frame, self._observed = frame, observed
        self._outcome_sources = outcome.sources_of(frame, observed)
        if outcomes is not None:
            outcome.warn_of_other_order(frame, observed, outcomes)
        self._needed: set[Hashable] = set()
        self._search: Search | None = None
        self._found: dict[bytes, list[tuple[Reading, ...]]] = {}

    def remember(self, inputs: dict[str, Input]) -> None:
        """Find the readings of inputs that a later reader may need, while all columns are here."""
        found = (self._readings(spec) for spec in inputs.values() if spec.axis is not None)
        self._needed |= {each.column for entries in found for own in entries for each in own}

    def reader(
        self,
        inputs: dict[str, Input],
        of_priors: dict[str, np.ndarray],
        of_groups: Sequence[Input],
        hint: str,
    ) -> TableReader:
        """Explain every input with a value per row, or refuse one.

        `of_groups` are the model's group-level arrays, spread over the rows. New rows cannot
        change those, so a column that explains one must keep agreeing with its group.
        """
        explained = [self._explain(spec, hint) for spec in inputs.values() if spec.axis is not None]
        checks = [
            Explained(spec, [own for own in self._readings(spec) if _ties_columns(own)])
            for spec in of_groups
        ]
        self._needed |= {each.column for own in explained + checks for each in own.all_readings}
        self._frame = self._frame[[name for name in self._frame if name in self._needed]].copy()
        self._search = None
        scaled = [
            each for own in explained for each in own.all_readings if isinstance(each, Scaled)
        ]
        measured = list(dict.fromkeys(each.column for each in scaled if each.column in self._frame))
        return TableReader(
            inputs,
            of_priors,
            self.obs,
            explained=explained,
            checks=[own for own in checks if own.columns],
            measured=measured,
            ranges=Ranges.of(self._frame[measured].to_numpy(float)),
            known_columns=self.columns,
            matrices=self.matrices,
            lone=self.lone,
        )

    def check_outcome(self, target: str) -> None:
        """Warn, once, if the outcome was made from a column that no reader takes for an input."""
        sources, self._outcome_sources = self._outcome_sources, {}
        if unread := [name for name in sources if name not in self._needed]:
            outcome.warn_of_other_scale(target, unread[0], sources[unread[0]])

    def made_up_rows(self, reader: Any, n_obs: int) -> Columns:
        """Invent rows with the fewest columns that one of its readers can do with."""
        entries = [own for each in reader.explained for own in each.columns]
        chosen: list[Hashable] = []
        for readings in sorted(entries, key=len):
            if not any(each.column is None or each.column in chosen for each in readings):
                chosen.append(readings[0].column)
        entries += [own for each in reader.checks for own in each.columns]
        labels = {each.column for own in entries for each in own if isinstance(each, Coded)}
        # An observed variable that is no column of the table is read under its own name.
        absent = {n: reader.inputs[n].trained for n in chosen if n not in self._frame}
        frame = self._frame.assign(**{str(name): values for name, values in absent.items()})
        ties = [{each.column for each in own} & set(chosen) for own in entries]
        return made_up_table(frame[chosen], labels, n_obs, [tie for tie in ties if len(tie) > 1])

    def _explain(self, spec: Input, hint: str) -> Explained:
        columns = self._readings(spec)
        if all(columns):
            return Explained(spec, columns)
        if spec.is_own_group:
            return Explained(spec, [])
        if spec.origin == "observed" and spec.trained.ndim == 1 and spec.name not in self.columns:
            return Explained(spec, [(Scaled(spec.name),)])
        unexplained = [j for j, own in enumerate(columns) if not own]
        values = by_column(spec.trained, spec.axis or 0)[:5, unexplained[0]].astype(float).round(4)
        part = f"entry {unexplained[0]}, {listing(values, 4)}, of " if len(columns) > 1 else ""
        more = f" Nor its entries {listing(unexplained[1:])}." if unexplained[1:] else ""
        gaps = [name for name in self._frame if self._frame[name].isna().any()]
        untried = f" The columns {listing(gaps)} have missing values, and were not tried."
        raise InputError(
            f"No column of `inputs` explains {part}{spec.describe()}: not as it is, rescaled, or "
            f"looked up from labels.{more} If it is a logarithm or a product, take that step "
            "inside the model, as in pm.math.log(x) or pm.Data('x', x) * z, and raw tables will "
            "do. Or, as for a spline, add it to the table as a column, exactly as the model has "
            "it, in training and for new rows. The table's rows must also be in the model's order."
            + (untried if gaps else "")
            + hint
        )

    def _readings(self, spec: Input) -> list[tuple[Reading, ...]]:
        """List each entry's readings. They are found once, though each estimate has its inputs."""
        columns = np.ascontiguousarray(by_column(spec.trained, spec.axis or 0).T, float)
        key = hashlib.sha256(columns.data).digest() + bytes([spec.groups is None])
        if key not in self._found:
            if self._search is None:
                self._search = Search(self._frame)
            gaps = np.zeros((1, len(columns)), bool)
            if spec.gaps is not None:
                gaps = by_column(spec.gaps, spec.axis or 0)
            found = [
                Search(self._frame[~own]).explain(values[~own], spec.groups)
                if own.any()
                else self._search.explain(values, spec.groups)
                for values, own in zip(columns, gaps.T, strict=True)
            ]
            self._found[key] = [self._without_outcome(own) for own in found]
        return [_preferring_name(own, spec.name) for own in self._found[key]]

    def _without_outcome(self, readings: tuple[Reading, ...]) -> tuple[Reading, ...]:
        """Drop lookups from the observed outcome, which in a small table may fit by chance."""
        others = tuple(
            each
            for each in readings
            if not isinstance(each, Coded)
            or each.is_one_to_one
            or not outcome.is_outcome(self._frame[each.column], self._observed)
        )
        return others or readings


def _preferring_name(readings: tuple[Reading, ...], name: str) -> tuple[Reading, ...]:
    """Read a constant input from a column that equals it, unless it may be an intercept."""
    if len(readings) < 2 or not isinstance(readings[0], Constant):
        return readings
    if Scaled(name) in readings:
        return (Scaled(name),)
    return readings if readings[0].value in (0, 1) else readings[1:]


def _ties_columns(readings: tuple[Reading, ...]) -> bool:
    """Tell whether a numeric column and a column of labels both explain something."""
    kinds = {type(reading) for reading in readings}
    return Scaled in kinds and Constant not in kinds and len(kinds) > 1
