"""The tables of a report: of actions, of single rows, and of the other candidates."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from bayesdec._core.labels import plain
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.state import DecisionState
from bayesdec._evaluation.comparison import ComparisonState
from bayesdec._evaluation.verdicts import Verdict

_CLOSEST = 10
_ONE_RULE = "the best rule that treats all alike"
_SHORTCUT = "a shortcut that ignores how uncertain the model is, and trusts only"
_KNOWN = {
    "map": ("MAP", f"{_SHORTCUT} its single most plausible version"),
    "mle": ("MLE", f"{_SHORTCUT} the version that fits past data best"),
    "mean": ("The average model", f"{_SHORTCUT} its average version"),
    "marginal_map": ("Marginal MAP", f"{_SHORTCUT} one plausible version"),
    "marginal_mle": ("Marginal MLE", f"{_SHORTCUT} one version that fits past data well"),
}


class ActionCount(NamedTuple):
    """How often an action is recommended."""

    label: Hashable
    rows: int
    share: float


class Option(NamedTuple):
    """An action for a lone row."""

    label: Hashable
    expected: float
    chance_best: float | None
    is_chosen: bool


class Call(NamedTuple):
    """A row whose listed action wins narrowly."""

    row: int
    choice: Hashable
    rival: Hashable
    margin: float
    chance_best: float | None


class Stake(NamedTuple):
    """A row whose free action has much riding on it."""

    row: int
    choice: float
    expected: float
    value_of_parameters: float | None


def actions_of(state: ListedDecision) -> list[ActionCount]:
    """List the actions that some row gets, in the loss's order."""
    counts = np.bincount(state.choice, minlength=len(state.loss.actions))
    return [
        ActionCount(plain(label), int(count), count / len(state.choice))
        for label, count in zip(state.loss.actions, counts, strict=True)
        if count
    ]


def chances_best(state: ListedDecision) -> np.ndarray | None:
    """Return `p_optimal`, unless there is none or it would take solving for every draw."""
    return state.spread().p_optimal if _is_quick(state) else None


def _is_quick(state: DecisionState) -> bool:
    return state.has_spread and state.limits is None


def options_of(state: ListedDecision) -> list[Option]:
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


def closest_calls(state: ListedDecision) -> list[Call]:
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


def largest_stakes(state: DecisionState) -> list[Stake]:
    """List the rows that get most of a budget, that data would help most, or that cost most."""
    value = state.uncertainty(1)["value_of_parameters"] if _is_quick(state) else None
    sizes = state.choice if state.limits else state.expected if value is None else value
    return [
        Stake(
            int(i),
            state.choice[i],
            state.expected[i],
            None if value is None else value[i],
        )
        for i in np.argsort(-sizes, kind="stable")[:_CLOSEST]
    ]


class Rival(NamedTuple):
    """Another way to choose. Its costs are those beyond the recommendation's."""

    name: str
    meaning: str
    n_differ: int
    distance: float | None  # the median one between amounts that differ
    expected: float
    realized: float | None
    verdict: Verdict | None


def rivals_of(compared: ComparisonState, *, has_limits: bool) -> list[Rival]:
    """List the candidates but the reference, and the one action for all rows."""
    cases, lines = compared.cases, dict(compared.table.iterrows())
    size = compared.lead.prediction.n_obs if cases is None else cases.total
    verdicts = {} if cases is None else compared.verdicts(cases)
    own = lines.pop(compared.reference)["expected_loss"]
    one_rule = _ONE_RULE + (", were there no limits" if has_limits else "")
    return [
        Rival(
            *(_introduced(name) if name in compared.decisions else (f"“{name}”", one_rule)),
            int(line["n_differ"]),
            _distance(compared, name),
            size * (line["expected_loss"] - own),
            None if cases is None else size * line["loss_diff"],
            verdicts.get(name),
        )
        for name, line in lines.items()
    ]


def _introduced(name: Hashable) -> tuple[str, str]:
    return _KNOWN.get(name, (f"“{name}”", ""))  # type: ignore[call-overload]


def _distance(compared: ComparisonState, name: Hashable) -> float | None:
    lead = compared.lead
    if not lead.loss.has_amounts:
        return None
    gaps = np.abs(lead.labels(compared.choices[name]).astype(float) - lead.labels().astype(float))
    return float(np.median(gaps[gaps > 0])) if gaps.any() else None
