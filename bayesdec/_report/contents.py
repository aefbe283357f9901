"""What a report says: the recommendation, and its worth beside a baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.errors import InputError, NoTotalError, recording_warnings
from bayesdec._core.labels import plain, positions
from bayesdec._core.numerics import stats
from bayesdec._core.numerics.stats import HDI_PROB
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.result import state_of
from bayesdec._decisions.allocation.state import AllocationState, AmountsState, Limited
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.state import DecisionState
from bayesdec._decisions.totals import simulate_total
from bayesdec._evaluation.comparison import Comparison, ComparisonState
from bayesdec._evaluation.logged import warn_if_thin
from bayesdec._evaluation.score import require_rows
from bayesdec._evaluation.verdicts import surprise
from bayesdec._predictions.cases import Cases
from bayesdec._report import figures, rows
from bayesdec._report.rows import rivals_of
from bayesdec._report.warnings import for_readers

_SEED = 0  # so that a result always gives the same page
_FEWEST = 1000  # simulations
Contents = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Total:
    """A sum over the rows: its exact expectation, and simulations of it if there can be any."""

    expected: float
    draws: np.ndarray | None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.draws is None:
            return None
        low, high = stats.hdi(self.draws[None], stats.HDI_PROB)
        return low, high

    @property
    def chance_below_zero(self) -> float | None:
        return None if self.draws is None else float((self.draws < 0).mean())


def default_baseline(state: DecisionState, limits: Limited | None) -> np.ndarray | None:
    """Return the best other plan that gives all rows one action, within any `limits`."""
    n_obs = len(state.choice)
    if state.loss.is_free:
        if np.ptp(state.choice) == 0 or not state.is_priced:
            return None
        if isinstance(limits, AmountsState):
            return np.full(n_obs, limits.best_within_budget())
        return np.full(n_obs, state.best_for_all(np.ones(n_obs)))
    totals = state.expected.sum(axis=0)
    if np.ptp(state.choice) == 0:
        totals[state.choice[0]] = np.inf
    if isinstance(limits, AllocationState):
        totals[~limits.fits_all()] = np.inf
    return None if np.isinf(totals).all() else np.full(n_obs, last_least(totals))


def gain_over(state: DecisionState, rival: np.ndarray) -> Total:
    """Return by how much less the choices cost than the `rival`'s."""
    theirs, ours = state.expected_of(rival[:, None])[:, 0], state.own_expected()
    expected = float((theirs - ours)[rival != state.choice].sum())
    return Total(expected, _simulated(state, rival) if np.isfinite(expected) else None)


def own_cost(state: DecisionState, *, simulate: bool) -> Total:
    """Return what the choices cost."""
    return Total(float(state.own_expected().sum()), _simulated(state, None) if simulate else None)


def _simulated(state: DecisionState, rival: np.ndarray | None) -> np.ndarray | None:
    prediction = state.prediction
    has_draws = prediction.source.facts.has_draws and state.loss.is_available
    if not (has_draws and prediction.weights.are_shared):
        return None
    size = None if prediction.n_sample >= _FEWEST or not prediction.has_outcome else 4 * _FEWEST
    try:
        draws = simulate_total(state, rival, size, _SEED).values.ravel()
    except NoTotalError:
        return None
    return draws if np.isfinite(draws).all() else None


def contents_of(result: Decision | Comparison, baseline: object, *, row_labels: bool) -> Contents:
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
        "follows_action": state.prediction.follows_action,
        "level": HDI_PROB,
        "warnings": for_readers(said, row_labels=row_labels),
    }


def _resolution(state: DecisionState) -> float:
    """Return a step in an amount that is too small to matter, beside the outcome's spread."""
    prediction = state.prediction
    if not state.loss.is_free or prediction.classes is not None or prediction.follows_action:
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
    is_lone, contents = len(state.choice) == 1, _amounts(state) if state.loss.has_amounts else {}
    if state.loss.is_free:
        return contents if is_lone else contents | {"stakes": rows.largest_stakes(state)}
    state = state.require_listed("actions")
    if not contents:
        contents = {"actions": rows.actions_of(state), "n_actions": len(state.loss.actions)}
    if is_lone:
        return contents | {"options": rows.options_of(state)}
    if state.limits and state.limits.caution:  # a row's worth then depends on all the others
        return contents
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


def _amounts(state: DecisionState) -> Contents:
    """Describe actions that are quantities. Those that set an input go by its name."""
    chosen, prediction = state.labels().astype(float), state.prediction
    name = prediction.domain.column if prediction.follows_action else "amount"
    amounts = {"low": chosen.min(), "high": chosen.max(), "median": np.median(chosen)}
    contents: Contents = {"amounts": amounts | {"sum": chosen.sum(), "name": name}}
    if len(chosen) > 1:
        contents["amounts_figure"] = figures.histogram(chosen, "recommended amount")
    return contents


def _limits(state: Limited | None) -> Contents:
    if state is None:
        return {}
    capacities = [
        (plain(state.loss.actions[a]), int((state.choice == a).sum()), limit, state.prices[a])
        for a, limit in state.capacities.items()
    ]
    budget = state.spending and (state.spent, state.spending.budget)
    # Orders may share a limit on space or weight as well as on money.
    is_money = not state.loss.is_free or state.prediction.follows_action
    return {
        "capacities": capacities,
        "budget": budget,
        "caution": state.caution,
        "is_money": is_money,
    }


def _worth(
    state: DecisionState,
    limits: Limited | None,
    compared: ComparisonState | None,
    baseline: object,
) -> Contents:
    cost = own_cost(state, simulate=len(state.choice) == 1)
    contents: Contents = {"cost": cost}
    if cost.draws is not None:
        figure = figures.total(cost.draws, cost.expected, "cost", marks_losses=False)
        contents["cost_figure"] = figure
    n_listed = len(state.loss.actions)
    state, rival, name = _baseline(state, limits, compared, baseline)
    if rival is None:
        return contents
    gain = gain_over(state, rival)
    if gain.draws is not None and (rival != state.choice).any():
        label = "gain over the baseline"
        contents["gain_figure"] = figures.total(gain.draws, gain.expected, label, marks_losses=True)
    is_listed = len(state.loss.actions) == n_listed  # or the baseline brought actions of its own
    is_one_action = name is None and np.ptp(rival) == 0
    contents["baseline"] = {
        "name": name,
        "action": [plain(state.labels(rival[:1])[0])] if is_one_action else [],
        "is_default": baseline is None,
        "n_differ": int((rival != state.choice).sum()),
        "breaks_limits": bool(limits and is_listed and not limits.allows(rival)),
    }
    # No logged row can bear on a baseline that the loss did not even list.
    if compared is not None and compared.cases is not None and is_listed:
        contents |= _realized_gain(state, rival, compared.cases)
    return contents | {"gain": gain}


def _realized_gain(state: DecisionState, rival: np.ndarray, cases: Cases) -> Contents:
    saved = state.realized(cases, rival) - state.realized(cases)
    gain, size = cases.total * cases.mean(saved), cases.n_independent
    if cases.logged is None or not np.isfinite(gain):
        return {"realized_gain": gain}
    warn_if_thin(cases, [state.choice, rival])
    errors = scipy.special.stdtrit(max(size - 1, 1), (1 + HDI_PROB) / 2)
    reach = errors * cases.total * cases.error(saved)
    return {"realized_gain": gain, "judged": {"low": gain - reach, "high": gain + reach}}


def _baseline(
    state: DecisionState,
    limits: Limited | None,
    compared: ComparisonState | None,
    given: object,
) -> tuple[DecisionState, np.ndarray | None, str | None]:
    """Return the decision as it prices a baseline, that one's choices, and any name of it."""
    if given is None:
        return state, default_baseline(state, limits), None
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
            return state, compared.choices[given], str(given)
    return *state.beside(given, "`baseline`"), None


def _comparison(compared: ComparisonState, given: DecisionState) -> Contents:
    rivals = rivals_of(compared, has_limits=given.limits is not None)
    contents: Contents = {"rivals": rivals, "reference": compared.reference}
    if (cases := compared.cases) is None:
        return contents
    lead = compared.lead
    is_plain = cases.weight is None and cases.logged is None
    is_one_each = is_plain and (cases.sum_by_row(len(lead.choice)) == 1).all()
    observed = {
        "interval": own_cost(lead, simulate=is_one_each).interval,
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
