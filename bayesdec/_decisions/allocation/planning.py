"""Making an allocation's state from a loss, and limits that have been read."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesdec._core.arrays import read_only, refuse_rows
from bayesdec._core.errors import InputError, holding_warnings
from bayesdec._core.numerics.ties import cheapest
from bayesdec._core.result import Result, state_of
from bayesdec._decisions.allocation.amounts import best_split, first_table
from bayesdec._decisions.allocation.budget import ROUNDING, Problem, by_price, proven, total
from bayesdec._decisions.allocation.capacity import Capacities, assign, slot_values
from bayesdec._decisions.allocation.caution import cautious_plan, cvar_of
from bayesdec._decisions.allocation.scenarios import n_scenarios, scenarios_of
from bayesdec._decisions.allocation.state import AllocationState, AmountsState, Caution, Spending
from bayesdec._decisions.loss.functions.base import warn_if_dominated
from bayesdec._decisions.loss.loss import Loss, paired
from bayesdec._decisions.state import DecisionState
from bayesdec._predictions.state import PredictionState


def within_limits(
    wished: DecisionState, capacities: Capacities, spend: np.ndarray | None, budget: float
) -> AllocationState:
    """Find the plan of least expected loss, given the one that knows no limits."""
    choice = assign(wished.expected, wished.choice, capacities)
    if choice is None:
        unlimited = np.delete(wished.expected, list(capacities), axis=1)
        named = dict(
            zip(wished.loss.actions[list(capacities)].tolist(), capacities.values(), strict=True)
        )
        raise InputError(
            f"The capacities {named} are infeasible: "
            f"{np.isinf(unlimited).all(axis=1).sum():,} rows have no other allowed action, and do "
            "not all fit. Raise a capacity, or allow an action that has none."
        )
    if spend is None:
        prices, spending = slot_values(wished.expected, wished.choice, choice, capacities), None
    else:
        choice, prices, spending = _within(
            Problem(wished.expected, spend, budget, capacities), choice
        )
    return AllocationState(
        wished.predictive,
        wished.loss,
        choice,
        wished.expected,
        capacities=capacities,
        prices=prices,
        spending=spending,
    )


def _within(problem: Problem, wish: np.ndarray) -> tuple[np.ndarray, np.ndarray, Spending]:
    """Solve a problem whose best plan without the budget is `wish`."""
    spend, budget, cost = problem.spend, problem.budget, problem.cost
    if problem.affords(total(spend, wish)):
        prices = slot_values(cost, cheapest(cost)[0], wish, problem.capacities)
        return wish, prices, Spending(spend, budget, 0.0, 0.0)
    least = total(spend, problem.thriftiest())
    if not problem.affords(least):
        raise _infeasible(budget, least)
    tight = problem.tightened()
    found = by_price(tight)
    choice, gap = proven(tight, found)
    if (spend > budget).any():  # more money would bring those actions within reach
        found = by_price(problem)
    return choice, found.slots, Spending(spend, budget, found.price, gap)


def _infeasible(budget: float, least: float) -> InputError:
    return InputError(
        f"The budget of {budget:,.10g} is infeasible: the allowed actions spend at least "
        f"{least:,.10g}. Raise it, or allow an action that spends less."
    )


def with_caution(
    neutral: AllocationState, level: float, weight: float, rng: np.random.Generator
) -> AllocationState:
    """Keep to the same limits, and guard against the worst totals."""
    expected, spending, size = neutral.expected, neutral.spending, n_scenarios(neutral, level)
    spend, budget = (np.zeros(expected.shape), 0.0) if spending is None else spending[:2]
    problem = Problem(expected, spend, budget, neutral.capacities).tightened()
    scenarios = scenarios_of(neutral, size, rng)
    found = cautious_plan(problem, scenarios, level, weight, neutral.choice)
    totals, weights = found.totals, scenarios.weights
    if neutral.prediction.has_outcome:  # a plan is flattered by those that it was fitted to
        del scenarios
        fresh = scenarios_of(neutral, size, rng)
        rows = np.flatnonzero(found.choice != neutral.choice)
        new = fresh.totals(np.arange(len(expected)), found.choice)
        extra = fresh.totals(rows, neutral.choice[rows]) - fresh.totals(rows, found.choice[rows])
        totals = new, new + extra
    own, bold = (cvar_of(each, weights, level) for each in totals)
    premium = np.subtract(found.cost, expected, out=0 * spend, where=found.cost < np.inf)
    cost = total(expected, found.choice) - total(expected, neutral.choice)
    return replace(
        neutral,
        choice=found.choice,
        prices=found.prices.slots,
        spending=spending and spending._replace(price=found.prices.price),
        caution=Caution(read_only(premium), level, weight, found.gap, own, bold - own, cost),
    )


def within_budget(predictive: Result, loss: Loss, spend: np.ndarray, budget: float) -> AmountsState:
    """Split a budget into free amounts. None exceeds what its row would take without it."""
    prediction, low = paired(state_of(predictive), loss), loss.ends[0]
    with holding_warnings():  # which are about amounts that may not be chosen
        wish = np.maximum(loss.best_amounts(prediction), low)
    is_whole = _are_orders(prediction, loss, wish)
    low, wish = (np.ceil(low), np.floor(wish).clip(np.ceil(low))) if is_whole else (low, wish)
    if (free := budget * (1 + ROUNDING / 2) - low * spend.sum()) < 0:
        raise _infeasible(budget, low * spend.sum())
    with np.errstate(all="ignore"):
        high = np.where(spend > 0, np.minimum(wish, low + free / spend), wish)
    remedy = "Its outcome has no mean, or more of it is always better and spends nothing."
    refuse_rows(~np.isfinite(high), prediction.obs, "No amount is best", remedy)
    amounts, price, gap = wish, 0.0, 0.0
    if not np.isfinite(wish).all() or wish @ spend > budget:
        curves = partial(loss.expected_at, prediction)
        ends = np.column_stack([np.full(len(high), low), np.floor(high) if is_whole else high])
        kind = {"is_convex": loss.is_convex, "is_whole": is_whole}
        table = first_table(curves, ends, spend, budget, **kind)
        least = np.where(table.costs < np.inf, table.amounts, np.inf).min(axis=1)
        remedy = "Raise the budget; or, if heavy tails make it so, write a loss with a cap."
        problem = "Every amount within the budget has an infinite expected loss"
        refuse_rows(np.isinf(least), prediction.obs, problem, remedy)
        if least @ spend > budget * (1 + ROUNDING):
            raise _infeasible(budget, least @ spend)
        amounts, price, gap = best_split(table, curves, **kind)
    expected, is_unreliable = loss.assess(prediction, amounts)
    warn_if_dominated(prediction, is_unreliable)
    spending = Spending(spend, budget, float(price), float(gap))
    return AmountsState(predictive, loss, amounts, expected, spending=spending)


def _are_orders(prediction: PredictionState, loss: Loss, wish: np.ndarray) -> bool:
    """Tell whether amounts count what the outcome does, so that the loss bends only at counts."""
    (low, high), is_inside = loss.ends, ~np.isin(wish, loss.ends)
    if not prediction.has_counts or (wish[is_inside] % 1).any() or high - np.ceil(low) < 1:
        return False
    if is_inside.any() or loss.is_convex or not len(wish):
        return high - low > 1
    tried = np.broadcast_to(np.floor(high) - np.array([1, 0.5, 0]), (len(wish), 3))
    before, between, after = loss.expected_at(prediction, tried).T
    return high - low > 1 and np.allclose(between, (before + after) / 2, rtol=1e-9, atol=0)
