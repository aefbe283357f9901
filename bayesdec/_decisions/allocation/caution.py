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

_STEPS, _ROUND_EVERY = 300, 8
_NEAR = 5e-4  # a gap that is left as it is, as a share of the objective and of the total's spread
_FEW_ROWS = 60  # up to which any gap is worth closing
_CHANGES, _PLANS = 96, 2**16  # that are listed, at most
_TOGETHER, _BATCHES = 16, 60  # plans that are priced at a time, and how often
_GOLDEN = (5**0.5 - 1) / 2


class CautiousPlan(NamedTuple):
    """The choices, and the costs and prices (obs, action) that bound all others."""

    choice: np.ndarray
    gap: float
    cost: np.ndarray
    prices: PricedPlan


def tail_weights(totals: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """Put all weight on the worst 1 - level of (..., scenario), splitting the one at its edge."""
    size = totals.shape[-1]
    first = max(0, size - 1 - int((1 - level) / weights.min()))  # no lower rank can be in it
    worst = np.argpartition(totals, first)[..., first:]
    worst = np.take_along_axis(worst, np.argsort(-np.take_along_axis(totals, worst, -1)), -1)
    own, tail = weights[worst], np.zeros(totals.shape)
    left = 1 - level - (own.cumsum(axis=-1) - own)
    np.put_along_axis(tail, worst, left.clip(0, own) / (1 - level), -1)
    return tail


def cvar_of(totals: np.ndarray, weights: np.ndarray, level: float) -> float:
    """Return the mean of the worst 1 - level of some totals."""
    return float(tail_weights(totals, weights, level) @ totals)


def cautious_plan(
    problem: Problem, scenarios: Scenarios, level: float, weight: float, start: np.ndarray
) -> CautiousPlan:
    """Minimise weight × CVaR + (1 - weight) × the problem's own cost, from a plan it allows."""
    search = _Search(problem, scenarios, level, weight, start)
    weighed, prices = search.bound_from_below()
    for _ in range(3):  # a better plan rules out more, so that the list may then be complete
        before = search.least
        if search.is_done(0 if len(start) <= _FEW_ROWS else _NEAR):
            break
        search.try_all(weighed, prices)
        if search.least == before:
            break
    gap = 0.0 if search.is_done(0) else search.least - search.bound
    return CautiousPlan(search.best, float(gap), weighed.cost, prices)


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

    def is_done(self, share: float, least: float | None = None) -> bool:
        gap = (self.least if least is None else least) - self.bound
        return gap <= max(self.noise, share * min(abs(self.least), self.spread))

    def tried(self, choice: np.ndarray, *near: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Keep a plan if it is the best. Its totals are found from those of the nearest other."""
        known, totals = min([(self.best, self.totals), *near], key=lambda k: (k[0] != choice).sum())
        rows, sums = np.flatnonzero(known != choice), self.scenarios.totals
        totals = totals + (sums(rows, choice[rows]) - sums(rows, known[rows]))
        if (
            value := self.value(total(self.problem.cost, choice), totals)
        ) < self.least - self.noise:
            self.best, self.totals, self.least = choice, totals, value
        return totals

    def bound_from_below(self) -> tuple[Problem, PricedPlan]:
        """Play weights and plans against each other. Return the costs and prices of the bound."""
        problem, scenarios = self.problem, self.scenarios
        is_allowed, actions = problem.cost < np.inf, np.arange(problem.cost.shape[1])
        expected = np.where(is_allowed, problem.cost, 0.0)
        shares, mean_totals = 1.0 * (self.best[:, None] == actions), self.totals.copy()
        last, in_tail = (self.best, self.totals), np.zeros(expected.shape)
        with progress(None, "Weighing the worst cases", "step") as bar:
            for j in range(_STEPS):
                own = scenarios.expected(tail_weights(mean_totals, scenarios.weights, self.level))
                in_tail += 2 / (j + 2) * (np.where(is_allowed, own, 0.0) - in_tail)
                cost = (1 - self.weight) * expected + self.weight * in_tail
                weighed = replace(problem, cost=np.where(is_allowed, cost, np.inf))
                prices = by_price(weighed)
                if (bound := weighed.bounded_by(prices)[0]) > self.bound:
                    self.bound, found = bound, (weighed, prices)
                last = prices.choice, self.tried(prices.choice, last)
                shares += 2 / (j + 3) * ((prices.choice[:, None] == actions) - shares)
                mean_totals += 2 / (j + 3) * (last[1] - mean_totals)
                is_solved = self.is_done(
                    _NEAR / 4, self.value(np.vdot(shares, expected), mean_totals)
                )
                if is_solved or (j + 1) % _ROUND_EVERY == 0:
                    self.tried(self._rounded(shares, j), last)
                if is_solved or self.is_done(_NEAR):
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

    def try_all(self, weighed: Problem, prices: PricedPlan) -> None:
        """List the plans that could be better, and price them. Each one's tail bounds the rest."""
        problem, choice, scenarios = self.problem, self.best, self.scenarios
        floor, excess = weighed.bounded_by(prices)
        row, action, omitted = cheapest_changes(excess, choice, self.least - floor, _CHANGES)
        plans, lower, dropped = _listed(excess, choice, row, action, self.least - floor)

        def change(by_action: np.ndarray) -> np.ndarray:
            return by_action[row, action] - by_action[row, choice[row]]

        is_open = problem.affords(total(problem.spend, choice) + plans @ change(problem.spend))
        for a in problem.capacities:
            is_open &= plans @ (1.0 * (action == a) - (choice[row] == a)) <= problem.room(choice)[a]
        plans, lower = 1.0 * plans[is_open], floor + lower[is_open]
        means = (1 - self.weight) * (total(problem.cost, choice) + plans @ change(problem.cost))
        base = self.totals
        moves = (
            scenarios.losses(row, action) - scenarios.losses(row, choice[row]) if len(row) else None
        )
        for _ in range(_BATCHES if moves is not None else 0):
            is_open = lower < self.least - self.noise
            plans, lower, means = plans[is_open], lower[is_open], means[is_open]
            if not len(plans):
                break
            first = np.argsort(lower)[:_TOGETHER]
            totals = base + plans[first] @ moves
            tails = self.weight * tail_weights(totals, scenarios.weights, self.level)
            values = means[first] + np.vecdot(tails, totals)
            lower = np.maximum(
                lower, means + (plans @ (moves @ tails.T) + tails @ base).max(axis=1)
            )
            better, is_taken = choice.copy(), plans[first[values.argmin()]] > 0
            better[row[is_taken]] = action[is_taken]
            self.tried(better)
            lower[first] = np.inf
        unseen = min(
            floor + omitted, floor + dropped, lower.min(initial=np.inf) if len(row) else np.inf
        )
        self.bound = max(self.bound, min(unseen, self.least))


def _listed(
    excess: np.ndarray, choice: np.ndarray, row: np.ndarray, action: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Combine some changes of a plan in every way whose excess stays below `reach`.

    Returns which changes each makes (plan, change), its excess, and the least that had no room.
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
    return plans, sums, dropped
