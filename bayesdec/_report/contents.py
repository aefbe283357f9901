"""Gathering all that a report says. The template has the words."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, recording_warnings
from bayesdec._core.labels import plain, positions
from bayesdec._core.numerics.stats import HDI_PROB
from bayesdec._core.result import state_of
from bayesdec._decisions.allocation.state import AllocationState
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.state import DecisionState, read_plan
from bayesdec._evaluation.comparison import Comparison, ComparisonState
from bayesdec._evaluation.score import require_rows
from bayesdec._evaluation.verdicts import surprise
from bayesdec._report import figures, rows, worth
from bayesdec._report.rows import rivals_of

Contents = dict[str, Any]

# A warning's list of rows, and any list of their values after it. Quoted labels may hold brackets.
_LIST = r"""\[(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^]'"])*\]"""
_LISTED_ROWS = re.compile(rf"(?:rows?,?|rows that are labelled) {_LIST}(?:, with {_LIST})?")


def contents_of(result: Decision | Comparison, baseline: Any, *, row_labels: bool) -> Contents:
    """Return the template's variables."""
    if isinstance(result, Comparison):
        compared = state_of(result)
        given, state = _recommendation(compared)
    else:
        compared, given, state = None, state_of(result), state_of(result)
    require_rows(state.prediction)
    with recording_warnings() as warnings:
        contents = (
            _choices(state)
            | _limits(given.limits)
            | _worth(state, given.limits, compared, baseline)
        )
        contents |= {} if compared is None else _comparison(compared, given)
    obs, said = state.prediction.obs, [*_warnings(given, compared), *warnings]
    return contents | {
        "row_labels": row_labels,
        "name_row": (lambda i: plain(obs[i])) if row_labels else (lambda i: f"{i + 1:,}"),
        "scenario": "simulated future" if state.prediction.has_outcome else "plausible scenario",
        "resolution": _resolution(state),
        "n_rows": len(state.choice),
        "is_point": state_of(state.predictive).weights.kind == "point",
        "level": HDI_PROB,
        "warnings": list(dict.fromkeys(said if row_labels else map(_without_rows, said))),
    }


def _without_rows(warning: str) -> str:
    return _LISTED_ROWS.sub("rows (not shown)", warning)


def _resolution(state: DecisionState) -> float:
    """Return a step in an amount that is too small to matter, beside the outcome's spread."""
    prediction = state.prediction
    if not state.loss.is_free or prediction.classes is not None:
        return np.inf
    if not prediction.source.facts.has_draws:
        return 1e-6 * np.abs(state.choice).max()
    spreads = prediction.reduce(lambda block, _: block.warp.scale, 1)
    return float(spreads.min() / 50)


def _recommendation(compared: ComparisonState) -> tuple[DecisionState, DecisionState]:
    """Return the reference's choices as they were made, and as the comparison prices them."""
    given, lead = state_of(compared.decisions[compared.reference]), compared.lead
    if given.limits and np.array_equal(given.expected, lead.expected):
        return given, given  # whose margins know of the limits
    return given, lead


def _choices(state: DecisionState) -> Contents:
    is_lone = len(state.choice) == 1
    if state.loss.is_free:
        amounts = {"low": state.choice.min(), "high": state.choice.max(), "sum": state.choice.sum()}
        found = {"amounts": amounts | {"median": np.median(state.choice)}}
        if is_lone:
            return found
        figure = figures.histogram(state.choice, "recommended amount")
        return found | {"stakes": rows.largest_stakes(state), "amounts_figure": figure}
    state = state.require_listed("actions")
    contents: Contents = {"actions": rows.actions_of(state), "n_actions": len(state.loss.actions)}
    if is_lone:
        return contents | {"options": rows.options_of(state)}
    contents |= {
        "calls": rows.closest_calls(state),
        "is_overruled": state.is_overruled,
    }
    margin = state.runner_up()[1]
    if (chances := rows.chances_best(state)) is not None:
        contents["sureness_figure"] = figures.sureness(state.of_choice(chances))
        contents["value_of_parameters"] = state.spread().value_of_parameters.sum()
    elif np.isfinite(margin).any():
        label = "lead over the next best action"
        contents["margins_figure"] = figures.histogram(margin[np.isfinite(margin)], label)
    return contents


def _limits(state: AllocationState | None) -> Contents:
    if state is None:
        return {}
    used = np.bincount(state.choice, minlength=len(state.loss.actions))
    capacities = [
        (plain(state.loss.actions[a]), int(used[a]), limit, state.prices[a])
        for a, limit in state.capacities.items()
    ]
    if state.spending is None:
        return {"capacities": capacities}
    spent = state.of_choice(state.spending.spend).sum()
    return {"capacities": capacities, "budget": (spent, state.spending.budget)}


def _worth(
    state: DecisionState,
    limits: AllocationState | None,
    compared: ComparisonState | None,
    baseline: Any,
) -> Contents:
    cost = worth.own_cost(state, simulate=len(state.choice) == 1)
    contents: Contents = {"cost": cost}
    if cost.draws is not None:
        figure = figures.total(cost.draws, cost.expected, "cost", marks_losses=False)
        contents["cost_figure"] = figure
    rival, name = _baseline(state, limits, compared, baseline)
    if rival is None:
        return contents
    gain = worth.gain_over(state, rival)
    if gain.draws is not None and (rival != state.choice).any():
        label = "gain over the baseline"
        contents["gain_figure"] = figures.total(gain.draws, gain.expected, label, marks_losses=True)
    is_one_action = name is None and np.ptp(rival) == 0
    contents["baseline"] = {
        "name": name,
        "action": [plain(state.labels(rival[:1])[0])] if is_one_action else [],
        "is_default": baseline is None,
        "n_differ": int((rival != state.choice).sum()),
    }
    if compared is not None and compared.cases is not None:
        cases = compared.cases
        saved = state.realized(cases, rival) - state.realized(cases)
        contents["realized_gain"] = cases.total * cases.mean(saved)
    return contents | {"gain": gain}


def _baseline(
    state: DecisionState,
    limits: AllocationState | None,
    compared: ComparisonState | None,
    given: Any,
) -> tuple[np.ndarray | None, str | None]:
    """Return the baseline's choices, and its name if it is a candidate."""
    if given is None:
        return worth.default_baseline(state, limits), None
    if not state.is_priced:
        raise InputError(
            "This decision was loaded without its draws or its loss function, so it cannot price "
            "a `baseline`. Write the report from the live decision."
        )
    if compared is not None and pd.api.types.is_hashable(given) and given in compared.choices:
        if state.loss.is_free and not isinstance(given, str):
            raise InputError(
                f"`baseline` is {given!r}, which may be that amount or the candidate of that name. "
                "Pass an amount for each row, or the candidate's decision: result.decisions[name]."
            )
        if state.loss.is_free or positions([given], state.loss.actions)[0] < 0:
            return compared.choices[given], str(given)
    plan = state_of(given) if isinstance(given, Decision) else given
    return read_plan(state.prediction, state.loss, plan, "`baseline`"), None


def _comparison(compared: ComparisonState, given: DecisionState) -> Contents:
    rivals = rivals_of(compared, has_limits=given.limits is not None)
    contents: Contents = {"rivals": rivals, "reference": compared.reference}
    if (cases := compared.cases) is None:
        return contents
    lead = compared.lead
    is_one_each = cases.weight is None and (cases.sum_by_row(len(lead.choice)) == 1).all()
    observed = {
        "interval": worth.own_cost(lead, simulate=is_one_each).interval,
        "size": cases.total,
        "is_weighted": cases.weight is not None,
        "realized": cases.total * cases.mean(lead.realized(cases)),
        "expected": cases.total * cases.mean(lead.own_expected()[cases.row]),
    }
    return contents | {"observed": observed}


def _warnings(given: DecisionState, compared: ComparisonState | None) -> list[str]:
    """List what was said of the fits, of the rows and of the decisions."""
    others = [] if compared is None else map(state_of, compared.decisions.values())
    warnings = [d for each in (given, *others) for d in (*each.prediction.warnings, *each.warnings)]
    if compared is None:
        return warnings
    cases = compared.cases
    surprises = [] if cases is None else surprise(compared.reference, compared.lead, cases)
    return [*warnings, *compared.warnings, *surprises]
