"""The tables of a report that speak of actions and of single rows."""

from typing import Any, NamedTuple

import numpy as np

from bayesdec._base.labels import plain
from bayesdec._decision.allocation.allocated import Allocated
from bayesdec._decision.amounts import Amounts
from bayesdec._decision.choices import Choices

_CLOSEST = 10


class Action(NamedTuple):
    """How often an action is recommended."""

    label: Any
    rows: int
    share: float


class Option(NamedTuple):
    """An action for a lone row."""

    label: Any
    expected: float
    chance_best: float | None
    is_chosen: bool


class Call(NamedTuple):
    """A row whose listed action wins narrowly."""

    row: int
    choice: Any
    rival: Any
    margin: float
    chance_best: float | None


class Stake(NamedTuple):
    """A row whose free action has much riding on it."""

    row: int
    choice: float
    expected: float
    value_of_parameters: float | None


def actions_of(state: Choices) -> list[Action]:
    """List the actions that some row gets, in the loss's order."""
    counts = np.bincount(state.choice, minlength=len(state.loss.actions))
    return [
        Action(plain(label), int(count), count / len(state.choice))
        for label, count in zip(state.loss.actions, counts, strict=True)
        if count
    ]


def chances_best(state: Choices) -> np.ndarray | None:
    """Return `p_optimal`, unless there is none or it would take solving for every draw."""
    is_quick = state.has_spread and not isinstance(state, Allocated)
    return state.spread().p_optimal if is_quick else None


def options_of(state: Choices) -> list[Option]:
    """Rank the first row's best allowed actions."""
    chances, expected = chances_best(state), state.expected[0]
    return [
        Option(
            plain(state.loss.actions[a]),
            expected[a],
            None if chances is None else chances[0, a],
            a == state.choice[0],
        )
        for a in np.argsort(expected, kind="stable")[:_CLOSEST]
        if np.isfinite(expected[a])
    ]


def closest_calls(state: Choices) -> list[Call]:
    """List the rows where the next best action costs most nearly the same."""
    (rival, margin), chances, labels = state.runner_up(), chances_best(state), state.loss.actions
    return [
        Call(
            int(i),
            plain(labels[state.choice[i]]),
            plain(labels[rival[i]]),
            margin[i],
            None if chances is None else chances[i, state.choice[i]],
        )
        for i in np.argsort(np.abs(margin), kind="stable")[:_CLOSEST]
        if np.isfinite(margin[i])
    ]


def largest_stakes(state: Amounts) -> list[Stake]:
    """List the rows that more data would help most or, if that is unknown, the costliest."""
    value = state.spread().value_of_parameters if state.has_spread else None
    return [
        Stake(
            int(i),
            state.choice[i],
            state.expected[i],
            None if value is None else value[i],
        )
        for i in np.argsort(-(state.expected if value is None else value), kind="stable")[:_CLOSEST]
    ]
