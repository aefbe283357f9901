"""The argument `do`: predicting for rows in which an action sets some of the model's inputs."""

import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from bayesdec._core.blocks import split
from bayesdec._core.errors import InputError, holding_warnings, listing, recording_warnings, warn
from bayesdec._core.labels import as_labels, spelling_hint
from bayesdec._core.matching import respelled
from bayesdec._core.result import PickledWithCode
from bayesdec._predictions.cases import for_rows
from bayesdec._predictions.joining import joint_facts
from bayesdec._predictions.responses.domain import Do, Domain, named
from bayesdec._predictions.responses.state import (
    WINDOW,
    ResponseSource,
    ResponseState,
    response_like,
    within_whole,
)
from bayesdec._predictions.source import Facts
from bayesdec._predictions.state import PredictionState
from bayesdec._scoring.actions.overlap import are_same_rows, repeats_training
from bayesdec._scoring.actions.ties import check_hidden_ties, check_ties
from bayesdec._scoring.route import Route
from bayesdec._scoring.rows.editable import EditableRows
from bayesdec._scoring.rows.glimpse import Glimpse
from bayesdec._scoring.rows.group_labels import NewGroups
from bayesdec._scoring.rows.reader import Reader

# By column: each named action's values by row, or None if the action is itself the value.
Settings: TypeAlias = dict[Hashable, list[np.ndarray] | None]

_READING = threading.RLock()  # a user's `prepare` need not be safe in threads


def respond(route: Route, data: object, do: Do, new_groups: NewGroups) -> ResponseState:
    """Read the rows and the actions, and check that the model answers for them."""
    reader = route.find_reader()
    actions = _read_do(do, reader)
    columns = list(dict.fromkeys(column for own in actions.values() for column in own))
    if not columns:
        raise InputError("No action in `do` sets a column, as {'treat': {'dose': 5}} does.")
    always = [column for column in columns if all(column in own for own in actions.values())]
    with recording_warnings() as warnings:
        rows = reader.editable(data, columns, always, new_groups)
        for own in dict.fromkeys(map(tuple, actions.values())):
            _check_ties(rows, reader, own)
        if isinstance(do, Mapping):
            domain = named(as_labels(list(actions), "The actions of `do`"))
            settings: Settings = {c: _by_action(actions, rows, reader.domains[c]) for c in columns}
        else:
            domain, settings = reader.domains[columns[0]], {columns[0]: None}
        carried = None if data is None else route.carried()
        source = RoutedResponses(
            route, rows, new_groups, settings, data is None, carried is not None
        )
        first = source.screened(domain.example)
    return replace(
        response_like(first, source, rows.obs, domain),
        censoring=for_rows(route.censoring, len(rows.obs)),
        warnings=(*route.warnings, *warnings),
        inputs=reader.domains,
        carries_over=not reader.sources_of(carried or ()).isdisjoint(columns),
    )


@dataclass(eq=False)
class RoutedResponses(ResponseSource, PickledWithCode):
    """Rows that go through a fit's route again for each action."""

    route: Route
    rows: EditableRows
    new_groups: NewGroups
    settings: Settings
    of_training: bool
    is_ordered: bool  # so that no row can be read without those before it
    is_left_out: bool = False  # each from the posterior that predicts it

    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        with holding_warnings():  # which `screened` has given
            if not (self.is_ordered and len(actions)):
                return self._predicted(actions, rows)
            whole = slice(0, len(self.rows.obs))
            return within_whole(partial(self._predicted, rows=whole), actions, rows, whole.stop)

    def screened(self, action: float) -> PredictionState:
        """Read all rows once, for their errors and warnings, and return the first few."""
        whole, found, said = slice(0, len(self.rows.obs)), [], list[str]()
        for rows in split(whole, 4 * WINDOW) or [whole]:
            with holding_warnings() as held:
                own = self._predicted(np.full(rows.stop - rows.start, action), rows)
            found.append(own.source.facts)
            said = said or held
        for message in dict.fromkeys(said):
            warn(message)
        self._facts = joint_facts(found)
        return own

    @cached_property
    def facts(self) -> Facts:
        return self._facts

    def is_training(self, outcomes: np.ndarray | None) -> bool:
        trained, labels = self.rows.training_table(), self.route.find_reader().training
        if self.of_training or trained is None or labels is None:
            return self.of_training and not self.is_left_out
        table = self.rows.table()
        if outcomes is None or (seen := self.route.training_outcomes()) is None:
            return are_same_rows(table, trained)
        table = table.reindex(range(len(outcomes))) if table.empty else table
        tables = table.set_axis(self.rows.obs), trained.set_axis(labels)
        return repeats_training(*tables, outcomes, seen)

    def are_alike(self, one: int, other: int) -> np.ndarray:
        return np.all([own[one] == own[other] for own in self.settings.values() if own], axis=0)

    def _predicted(self, actions: np.ndarray, rows: slice) -> PredictionState:
        values = {
            column: actions if own is None else _chosen(own, actions, rows)
            for column, own in self.settings.items()
        }
        with _READING:
            return self.route.predict(self.rows.read(rows, values), self.new_groups)


def _chosen(by_action: list[np.ndarray], actions: np.ndarray, rows: slice) -> np.ndarray:
    values = np.empty(len(actions))
    for code in np.unique(actions).astype(int):
        np.copyto(values, by_action[code][rows], where=actions == code)
    return values


def _read_do(do: Do, reader: Reader) -> dict[Hashable, dict[Hashable, object]]:
    """Return what each action sets, by the columns' own names. One column counts as one action."""
    if not isinstance(do, Mapping):
        if not pd.api.types.is_hashable(do):
            raise InputError(
                f"`do` must name one input, or map actions to what they set; got {do!r}. To set "
                "several, write do={'keep': {}, 'cut': {'price': 9, 'ad': 1}}."
            )
        return {None: {_read_column(do, reader): None}}
    for name, own in do.items():
        if not isinstance(own, Mapping):
            raise InputError(
                f"do[{name!r}] must map columns to their new values, got {type(own).__name__}. "
                "Write do={'keep': {}, 'cut': {'price': 9}}; or do='price', and list the prices "
                "in the loss."
            )
    return {
        name: {_read_column(column, reader): value for column, value in own.items()}
        for name, own in do.items()
    }


def _read_column(column: Hashable, reader: Reader) -> Hashable:
    known, preparation = reader.domains, reader.preparation
    (column,) = respelled([column], known)
    if preparation is not None and preparation.function is None and column in preparation.needs:
        raise InputError(
            f"This fit was saved with a `prepare` that reads {column!r}, which must run again for "
            "each action. Load it with that step: bd.load(path, prepare=...)."
        )
    if column not in known:
        remedy = spelling_hint([column], known) or (
            " If one of those is a recoding of it, leave that one out of `inputs`."
        )
        if preparation is not None and column in preparation.adds:
            remedy = " `prepare` makes it: set a column that it is made from."
        raise InputError(
            f"`do` names {column!r}, which the model does not read as a number or a label that "
            f"varies by row. It reads {listing(known, 20)}.{remedy}"
        )
    return column


def _by_action(actions: dict, rows: EditableRows, domain: Domain) -> list[np.ndarray]:
    """Return a column under each named action. One that does not set it leaves it as it is."""
    column, found = domain.column, []
    for name, own in actions.items():
        if column in own:
            found.append(domain.read_rows(own[column], rows.obs, f"do[{name!r}][{column!r}]"))
            domain.check_range(found[-1])
        else:
            found.append(rows.own(column))
    return found


def _check_ties(rows: EditableRows, reader: Reader, columns: tuple[Hashable, ...]) -> None:
    """Look at the training rows or, where a file has left those behind, at the new ones."""
    trained = rows.training_table()
    table = rows.table() if trained is None else trained
    others = [name for name in table if name not in columns]
    some = (Glimpse() if trained is None else reader.glimpse).rows
    read, unread = table.iloc[some.index], some[[name for name in some if name not in table]]
    for column in (name for name in columns if name in table):
        has_levels = reader.domains[column].levels is not None
        check_ties(table, column, others, has_levels=has_levels)
        check_hidden_ties(read, unread, column, others, has_levels=has_levels)
