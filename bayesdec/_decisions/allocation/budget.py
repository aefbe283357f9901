"""The cheapest plan within a budget and any capacities, or a proof of how near a plan is to that.

Arrays are (obs, action).


A price on spending turns the budget into part of the cost. The least price at which the cheapest
plan is affordable gives a good plan, and a lower bound on the cost of every affordable one.

At given prices, each of a row's actions has an excess over the row's cheapest. An affordable plan
costs at least the prices' bound plus its excesses. So a better plan can differ only by changes of
small excess, and only those need to be combined.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesdec._core.arrays import of_choice
from bayesdec._core.numerics.ties import cheapest
from bayesdec._decisions.allocation.capacity import Capacities, assign, slot_values
from bayesdec._decisions.allocation.combining import Changes, best_combination

ROUNDING = 1e-12  # of a sum, relative to the sum of its terms' sizes
_TILT = 1e-8  # by which the price rises from the first row to the last, to break ties
_STEPS, _FILLS = 200, 50  # at most: prices that are tried, and changes that use up the rest
_CHANGES = (200, 3000)  # that the first and the second search may look at
# Combinations that each half of those may have. Unlike a limit on time, this gives the same answer
# on every machine.
_COMBINED = 2**17
_MANY_ROWS, _NEAR = 10_000, 1e-5  # from so many rows on, this relative gap is left as it is


class PricedPlan(NamedTuple):
    """An affordable plan, with the prices that bound every other."""

    choice: np.ndarray
    price: float  # of one unit of spending
    slots: np.ndarray  # (action,) the price of one slot


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the total `cost`, where inf forbids, with a total `spend` of at most `budget`."""

    cost: np.ndarray
    spend: np.ndarray
    budget: float
    capacities: Capacities

    def affords(self, spent: Any) -> Any:
        return spent <= self.budget * (1 + ROUNDING)

    def counts(self, choice: np.ndarray) -> np.ndarray:
        return np.bincount(choice, minlength=self.cost.shape[1])

    def room(self, choice: np.ndarray) -> np.ndarray:
        """Return each action's free slots."""
        limits = np.full(self.cost.shape[1], np.inf)
        limits[list(self.capacities)] = list(self.capacities.values())
        return limits - self.counts(choice)

    def least(self, cost: np.ndarray) -> np.ndarray:
        """Minimise another cost, which forbids no more, under the capacities alone."""
        choice = assign(cost, cheapest(cost)[0], self.capacities)
        assert choice is not None
        return choice

    def thriftiest(self) -> np.ndarray:
        """Return a plan that spends least."""
        return self.least(np.where(np.isinf(self.cost), np.inf, self.spend))

    def bounded_by(self, found: PricedPlan) -> tuple[float, np.ndarray]:
        """Return the least that a plan can cost by these prices, and each action's excess."""
        charged = self.cost + found.price * self.spend + found.slots
        least = cheapest(charged)[1]
        slots = found.slots[list(self.capacities)] @ list(self.capacities.values())
        return least.sum() - found.price * self.budget - slots, charged - least[:, None]

    def tightened(self) -> "Problem":
        """Forbid what no plan can afford, and cut off the part of the budget that none can use."""
        cost = np.where(self.spend > self.budget * (1 + ROUNDING), np.inf, self.cost)
        budget, unit = min(self.budget, float(self.spend.sum())), _common_unit(self.spend)
        if unit:
            budget = min(budget, unit * np.floor(budget * (1 + ROUNDING) / unit))
        return replace(self, cost=cost, budget=budget)


def total(by_action: np.ndarray, choice: np.ndarray) -> float:
    """Sum each row's entry for its choice."""
    return float(of_choice(by_action, choice).sum())


def by_price(problem: Problem) -> PricedPlan:
    """Find a good plan for a feasible problem."""
    cost, spend = problem.cost, problem.spend
    choice, price, slots = problem.least(cost), 0.0, np.zeros(cost.shape[1])
    if not problem.affords(total(spend, choice)):
        over, under = _bracket(problem, choice, problem.thriftiest())
        choice, price = _filled(problem, under), max(0.0, _slope(cost, spend, over, under))
    if problem.capacities:
        charged = cost + price * spend
        wish = cheapest(charged)[0]
        slots = slot_values(charged, wish, problem.least(charged), problem.capacities)
    return PricedPlan(choice, price, slots)


def _slope(cost: np.ndarray, spend: np.ndarray, over: np.ndarray, under: np.ndarray) -> float:
    """Return the price at which two plans tie."""
    saved = (of_choice(cost, under) - of_choice(cost, over)).sum()
    return float(saved / (of_choice(spend, over) - of_choice(spend, under)).sum())


def _bracket(
    problem: Problem, over: np.ndarray, under: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bisect on the price, until a plan that overspends and one that does not are neighbours."""
    cost, spend, over, under = problem.cost, problem.spend, over.copy(), under.copy()
    rows, settled = np.arange(len(cost)), 0.0
    tilt = 1 + _TILT * rows[:, None] / len(rows)
    low, high, price = 0.0, np.inf, _slope(cost, spend, over, under)
    for _ in range(_STEPS):
        if price <= 0 or high <= low * (1 + 1e-15):
            break
        choice = problem.least(cost + price * tilt * spend)
        if problem.affords(settled + total(spend, choice)):
            under[rows], high = choice, price
        else:
            over[rows], low = choice, price
        price = 4 * low if high == np.inf else np.sqrt(low) * np.sqrt(high) if low else high / 4
        differ = over[rows] != under[rows]
        if high < np.inf and (
            differ.sum() <= 1 or _slope(cost, spend, over[rows], under[rows]) <= 0
        ):
            break
        if high < np.inf and not problem.capacities:  # a row that agrees at both prices is done
            settled += float(of_choice(spend, choice)[~differ].sum())
            rows, cost, spend, tilt = rows[differ], cost[differ], spend[differ], tilt[differ]
    return over, under


def _filled(problem: Problem, choice: np.ndarray) -> np.ndarray:
    """Use what is left of the budget, each time for the change that saves most."""
    cost, spend, choice = problem.cost, problem.spend, choice.copy()
    left, room = problem.budget - total(spend, choice), problem.room(choice)
    saving = of_choice(cost, choice)[:, None] - cost
    extra = spend - of_choice(spend, choice)[:, None]
    row, action = np.nonzero((saving > 0) & (extra <= left))
    for _ in range(_FILLS):
        fits = (extra[row, action] <= left) & (room[action] > 0)
        row, action = row[fits], action[fits]
        if not len(row):
            break
        best = saving[row, action].argmax()
        i, a = row[best], action[best]
        room[choice[i]] += 1
        room[a] -= 1
        choice[i], left = a, left - extra[i, a]
        row, action = row[row != i], action[row != i]
    return choice


def _common_unit(spend: np.ndarray) -> float:
    """Return the greatest whole number of cents that divides all spending, or else 0."""
    cents = np.rint(100 * spend)
    if cents.max(initial=0) > 2**53 or (np.abs(100 * spend - cents) > 1e-14 * cents).any():
        return 0.0
    return float(np.gcd.reduce(cents.astype(np.int64), axis=None)) / 100


def proven(problem: Problem, found: PricedPlan, room: int = _COMBINED) -> tuple[np.ndarray, float]:
    """Improve the plan, and return it with how much it may cost above the optimum."""
    cost, choice = problem.cost, found.choice
    excess = problem.bounded_by(found)[1]
    noise = ROUNDING * (np.abs(of_choice(cost, choice)).sum() + found.price * problem.budget)

    def above_bound(choice: np.ndarray) -> float:
        limited = list(problem.capacities)
        unused = found.price * (problem.budget - total(problem.spend, choice))
        return total(excess, choice) + unused + found.slots[limited] @ problem.room(choice)[limited]

    gap = above_bound(choice)
    size = min(abs(total(cost, choice)), found.price * problem.budget)
    ranking = excess
    if len(cost) <= _MANY_ROWS:  # shuffle changes that are alike, so that both ways are tried
        ranking = excess + noise / max(len(cost), 1) * np.random.default_rng(0).random(cost.shape)
    for most in _CHANGES:
        if gap <= noise or (len(cost) > _MANY_ROWS and gap <= _NEAR * size):
            break
        row, action, omitted = cheapest_changes(ranking, choice, above_bound(choice), most)
        better, left_out = _best_changes(
            problem, choice, (excess, ranking), row, action, above_bound(choice) - noise, room
        )
        gap -= (of_choice(cost, choice) - of_choice(cost, better)).sum()
        choice = better
        gap = min(gap, above_bound(choice) - min(omitted, left_out))
    return choice, float(gap) if gap > noise else 0.0


def cheapest_changes(
    excess: np.ndarray, choice: np.ndarray, reach: float, most: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """List the changes of least excess, and return the least excess that was left out."""
    row, action = np.nonzero((excess < reach) & (np.arange(excess.shape[1]) != choice[:, None]))
    if len(row) <= most:
        return row, action, np.inf
    order = np.argpartition(excess[row, action], most)
    return row[order[:most]], action[order[:most]], excess[row, action][order[most]]


def _best_changes(
    problem: Problem,
    choice: np.ndarray,
    excesses: tuple[np.ndarray, np.ndarray],
    row: np.ndarray,
    action: np.ndarray,
    reach: float,
    room: int,
) -> tuple[np.ndarray, float]:
    """Make the best of these changes. Also return the least excess of those that had no room."""
    limited, (excess, ranking) = np.array(list(problem.capacities), int), excesses
    own, now = (row, action), (row, choice[row])
    slots = 1.0 * (action[:, None] == limited) - (choice[row, None] == limited)
    steps = [each[own] - each[now] for each in (problem.cost, problem.spend, excess)]
    changes = Changes(row, np.column_stack([*steps, slots]), ranking[own])
    left = problem.budget * (1 + ROUNDING / 2) - total(problem.spend, choice)
    limits = np.append(max(left, 0), problem.room(choice)[limited])
    taken, left_out = best_combination(changes, limits, reach - total(excess, choice), room)
    better = choice.copy()
    better[row[taken]] = action[taken]
    return better, left_out
