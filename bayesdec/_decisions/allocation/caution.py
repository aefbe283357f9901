"""The plan whose total loss has the least CVaR, which is the mean of its worst scenarios.

The CVaR is the largest mean under any weights that favour no scenario by more than 1 / (1 - level).
So the ordinary best plan under such weights bounds every plan from below. The weights are moved
towards the worst scenarios of the plans so far, until that bound meets the best plan. What is left
open is closed by trying all plans that the bound does not rule out.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesdec._core.arrays import of_choice
from bayesdec._core.blocks import progress
from bayesdec._decisions.allocation.budget import (
    ROUNDING,
    PricedPlan,
    Problem,
    by_price,
    cheapest_changes,
    total,
)
from bayesdec._decisions.allocation.scenarios import Scenarios

_STEPS, _ROUND_EVERY = 300, 12
# Gaps, as shares of the objective and of the first plan's spread: one that is left as it is, and
# one that is not worth the slow steps.
_NEAR, _FAIR = 5e-4, 0.01
_DESCENTS = 60
_SETTLED = 0.25  # the share of the gap that further steps could still take from the bound
_FEW_ROWS = 100  # up to which plans are listed
_CHANGES, _PLANS = 96, 2**17  # that are listed, at most
_TOGETHER, _BATCHES = 16, 60  # plans that are priced at a time, and how often
_GOLDEN = (5**0.5 - 1) / 2


class CautiousPlan(NamedTuple):
    """The choices, and the costs and prices (obs, action) that bound all others."""

    choice: np.ndarray
    gap: float
    cost: np.ndarray
    prices: PricedPlan
    totals: tuple[np.ndarray, np.ndarray]  # (scenario,) of these choices, and of the first ones


def tail_weights(totals: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """Put all weight on the worst 1 - level of some totals, splitting the one at its edge."""
    first = max(0, len(totals) - 1 - int((1 - level) / weights.min()))  # no lower rank is in it
    worst = totals.argpartition(first)[first:]
    worst = worst[np.argsort(-totals[worst])]
    own, tail = weights[worst], np.zeros(len(totals))
    left = 1 - level - (own.cumsum() - own)
    tail[worst] = left.clip(0, own) / (1 - level)
    return tail


def cvar_of(totals: np.ndarray, weights: np.ndarray, level: float) -> float:
    """Return the mean of the worst 1 - level of some totals."""
    return float(tail_weights(totals, weights, level) @ totals)


def cautious_plan(
    problem: Problem, scenarios: Scenarios, level: float, weight: float, start: np.ndarray
) -> CautiousPlan:
    """Minimise weight × CVaR + (1 - weight) × the problem's own cost, from a plan it allows."""
    search = _Search(problem, scenarios, level, weight, start)
    first, (weighed, prices) = search.totals, search.bound_from_below()
    is_small = len(start) <= _FEW_ROWS
    for _ in range(3 if is_small else _DESCENTS):  # a better plan makes the list shorter
        before = search.least
        if search.is_done(0 if is_small else _FAIR):
            break
        (search.try_all if is_small else search.try_single_changes)(weighed, prices)
        if search.least == before:
            break
    gap = 0.0 if search.is_done(0) else search.least - search.bound
    return CautiousPlan(search.best, float(gap), weighed.cost, prices, (search.totals, first))


class _Search:
    """The best plan so far, and a bound on all others."""

    def __init__(
        self, problem: Problem, scenarios: Scenarios, level: float, weight: float, start: np.ndarray
    ) -> None:
        self.problem, self.scenarios, self.level, self.weight = problem, scenarios, level, weight
        self.best, self.totals = start, scenarios.totals(np.arange(len(start)), start)
        self.least, self.bound = self.value(total(problem.cost, start), self.totals), -np.inf
        self.spread = (
            cvar_of(self.totals, scenarios.weights, level) - scenarios.weights @ self.totals
        )
        self.noise = ROUNDING * (np.abs(of_choice(problem.cost, start)).sum() + abs(self.least))

    def value(self, mean: float, totals: np.ndarray) -> float:
        cvar = cvar_of(totals, self.scenarios.weights, self.level)
        return (1 - self.weight) * mean + self.weight * cvar

    def is_done(self, share: float) -> bool:
        gap = self.least - self.bound
        return gap <= max(self.noise, share * min(abs(self.least), self.spread))

    def tried(self, choice: np.ndarray, *near: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Keep a plan if it is the best. Its totals are found from those of the nearest other."""
        known, totals = min([(self.best, self.totals), *near], key=lambda k: (k[0] != choice).sum())
        rows, sums = np.flatnonzero(known != choice), self.scenarios.totals
        totals = totals + (sums(rows, choice[rows]) - sums(rows, known[rows]))
        value = self.value(total(self.problem.cost, choice), totals)
        if value < self.least - self.noise:
            self.best, self.totals, self.least = choice, totals, value
        return totals

    def bound_from_below(self) -> tuple[Problem, PricedPlan]:
        """Play weights and plans against each other. Return the costs and prices of the bound."""
        problem, scenarios = self.problem, self.scenarios
        is_allowed, actions = problem.cost < np.inf, np.arange(problem.cost.shape[1])
        expected = np.where(is_allowed, problem.cost, 0.0)
        shares, mean_totals = 1.0 * (self.best[:, None] == actions), self.totals.copy()
        last, before = (self.best, self.totals), np.zeros(len(mean_totals))
        tail = tail_weights(mean_totals, scenarios.weights, self.level)
        own, in_tail = np.zeros((2, *expected.shape))  # under the last weights, and their mean
        near = _NEAR if len(shares) > _FEW_ROWS else 0
        with progress(None, "Weighing the worst cases", "step") as bar:
            for j in range(_STEPS):
                own += np.where(is_allowed, scenarios.expected(tail - before), 0.0)
                in_tail += 2 / (j + 2) * (own - in_tail)
                cost = (1 - self.weight) * expected + self.weight * in_tail
                weighed = replace(problem, cost=np.where(is_allowed, cost, np.inf))
                prices = by_price(weighed)
                if (bound := weighed.bounded_by(prices)[0]) > self.bound:
                    self.bound, found = bound, (weighed, prices)
                last = prices.choice, self.tried(prices.choice, last)
                shares += 2 / (j + 3) * ((prices.choice[:, None] == actions) - shares)
                mean_totals += 2 / (j + 3) * (last[1] - mean_totals)
                before, tail = tail, tail_weights(mean_totals, scenarios.weights, self.level)
                mean = np.vdot(shares, expected)
                mixed = (1 - self.weight) * mean + self.weight * tail @ mean_totals
                settled = _SETTLED if near and self.is_done(_FAIR) else _SETTLED / 10
                is_solved = mixed - self.bound <= settled * (self.least - self.bound)
                if is_solved or (j + 1) % _ROUND_EVERY == 0:
                    self.tried(self._rounded(shares, j), last)
                if is_solved or self.is_done(near):
                    break
                bar.update()
        return found

    def _rounded(self, shares: np.ndarray, turn: int) -> np.ndarray:
        """Give each action to about its share of the rows, as far as the limits allow."""
        levels = (_GOLDEN * np.arange(turn, turn + len(shares)) + 0.5) % 1
        choice = (shares[:, :-1].cumsum(axis=1) <= levels[:, None]).sum(axis=1)
        wish = shares / 2 + (choice[:, None] == np.arange(shares.shape[1]))
        cost = np.where(self.problem.cost < np.inf, -wish, np.inf)
        return by_price(replace(self.problem, cost=cost)).choice

    def try_single_changes(self, weighed: Problem, prices: PricedPlan) -> None:
        """Make the best one of the changes that come nearest to paying."""
        choice, (floor, excess) = self.best, weighed.bounded_by(prices)
        row, action, _ = cheapest_changes(excess, choice, self.least - floor, _CHANGES)
        changes = _Changes(self, row, action)
        if len(plans := changes.allowed(np.eye(len(row)))):
            self.tried(changes.made(plans[changes.priced(plans)[0].argmin()]))

    def try_all(self, weighed: Problem, prices: PricedPlan) -> None:
        """List the plans that could be better, and price them. Each one's tail bounds the rest."""
        floor, excess = weighed.bounded_by(prices)
        row, action, omitted = cheapest_changes(excess, self.best, self.least - floor, _CHANGES)
        plans, dropped = _listed(excess, self.best, row, action, self.least - floor)
        changes = _Changes(self, row, action)
        plans = 1.0 * changes.allowed(plans)
        lower = floor + changes.totals(excess, plans)
        for _ in range(_BATCHES):
            is_open = lower < self.least - self.noise
            plans, lower = plans[is_open], lower[is_open]
            if not len(plans):
                break
            first = np.argsort(lower)[:_TOGETHER]
            values, tails = changes.priced(plans[first])
            self.tried(changes.made(plans[first[values.argmin()]]))
            lower = np.maximum(lower, changes.bounds(plans, tails))
            lower[first] = np.inf
        unseen = min(floor + omitted, floor + dropped, lower.min(initial=np.inf))
        self.bound = max(self.bound, min(unseen, self.least))


class _Changes:
    """Some changes of a search's best plan. Other plans (plan, change) tell which they make."""

    def __init__(self, search: _Search, row: np.ndarray, action: np.ndarray) -> None:
        self.search, self.row, self.action = search, row, action
        self.choice, self.base, losses = search.best, search.totals, search.scenarios.losses
        self.moves = losses(row, action) - losses(row, self.choice[row])  # (change, scenario)

    def made(self, plan: np.ndarray) -> np.ndarray:
        choice = self.choice.copy()
        choice[self.row[plan > 0]] = self.action[plan > 0]
        return choice

    def totals(self, by_action: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """Sum any values (obs, action) for each plan."""
        steps = by_action[self.row, self.action] - by_action[self.row, self.choice[self.row]]
        return total(by_action, self.choice) + plans @ steps

    def allowed(self, plans: np.ndarray) -> np.ndarray:
        problem = self.search.problem
        is_allowed = problem.affords(self.totals(problem.spend, plans))
        for action, limit in problem.capacities.items():
            slots = np.broadcast_to(np.eye(problem.cost.shape[1])[action], problem.cost.shape)
            is_allowed &= self.totals(slots, plans) <= limit
        return plans[is_allowed]

    def priced(self, plans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return their objectives, and the weights (plan, scenario) of their worst cases."""
        search, totals = self.search, self.base + plans @ self.moves
        weights = search.scenarios.weights
        tails = search.weight * np.array([tail_weights(t, weights, search.level) for t in totals])
        return self._means(plans) + np.vecdot(tails, totals), tails

    def bounds(self, plans: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Return the least that their objectives can be, by the worst cases of other plans."""
        return self._means(plans) + (plans @ (self.moves @ tails.T) + tails @ self.base).max(axis=1)

    def _means(self, plans: np.ndarray) -> np.ndarray:
        return (1 - self.search.weight) * self.totals(self.search.problem.cost, plans)


def _listed(
    excess: np.ndarray, choice: np.ndarray, row: np.ndarray, action: np.ndarray, reach: float
) -> tuple[np.ndarray, float]:
    """Combine some changes of a plan in every way whose excess stays below `reach`.

    Returns which changes each makes (plan, change), and the least excess that had no room.
    """
    own = of_choice(excess, choice)
    plans, sums = np.zeros((1, len(row)), bool), np.array([np.delete(own, row).sum()])
    dropped, rows = np.inf, np.unique(row)
    for i in rows[np.argsort([-max(own[i], excess[i, action[row == i]].min()) for i in rows])]:
        options = np.append(-1, np.flatnonzero(row == i))
        sums = np.add.outer(sums, np.append(own[i], excess[i, action[options[1:]]])).ravel()
        kept = np.flatnonzero(sums < reach)
        if len(kept) > _PLANS:
            kept = kept[np.argpartition(sums[kept], _PLANS)]
            dropped, kept = min(dropped, sums[kept[_PLANS]]), kept[:_PLANS]
        plans, sums, made = plans[kept // len(options)], sums[kept], options[kept % len(options)]
        plans[made >= 0, made[made >= 0]] = True
    return plans, dropped
