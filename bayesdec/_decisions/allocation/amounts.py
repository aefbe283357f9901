"""Splitting a budget into amounts of least total loss, where each row's loss is any curve.

Each curve is known at a table of amounts, and taken as straight between them. A price on spending
solves that table, which is then refined around the solution. If the curves are convex, that is the
optimum. Otherwise a dynamic programme finds which rows are worth their start, before refining.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from bayesdec._core.arrays import of_choice
from bayesdec._decisions.allocation.budget import ROUNDING, Problem, by_price, proven, total

Curves = Callable[[np.ndarray], np.ndarray]  # from amounts (obs, any) to their expected losses

_CONVEX = np.linspace(0, 1, 3)  # shares of a row's range that are tried first
_ANY = np.union1d(np.linspace(0, 1, 65), 0.5 ** np.arange(7, 13))
_PASSES, _PRICES = 40, 100  # at most: refinements of a table, and prices tried on each
_FINE, _FINE_FOR_MANY, _MANY_ROWS = 1e-7, 1e-4, 1000  # last steps, as shares of an amount's range
_SAME = 1e-9  # amounts that differ by a smaller share are one
_NEAR = 1e-6  # of what the budget saves: a gap for which no other optimum is looked for
_STEPS, _WORK = 4000, 2e8  # of the dynamic programme: parts of the budget, and sums in all
_WHOLE_POINTS, _MOST_WHOLE = 20_000, 256  # whole amounts around the solution: in all, and each way


class Split(NamedTuple):
    """Amounts (obs,), what one more unit of the budget would save, and how much others could."""

    amounts: np.ndarray
    price: float
    gap: float


class Bracket(NamedTuple):
    """Two plans that tie at a price, of which the first keeps to the budget."""

    under: np.ndarray
    over: np.ndarray
    price: float
    bound: float  # on the loss of any plan from the table


@dataclass(eq=False)
class Table:
    """Amounts and their losses, (obs, point) in any order, and what a unit spends, (obs,)."""

    amounts: np.ndarray
    costs: np.ndarray
    spend: np.ndarray
    budget: float

    def bracket(self, is_open: np.ndarray | bool = True) -> Bracket:
        """Try the price at which two plans tie, until no plan is cheaper there."""
        costs = np.where(is_open, self.costs, np.inf)
        spent = self.amounts * self.spend[:, None]
        over = costs.argmin(axis=1)
        under = np.where(costs < np.inf, spent, np.inf).argmin(axis=1)
        under, price = np.where(self.spend > 0, under, over), 0.0
        if total(spent, over) <= self.budget:
            under = over
        for _ in range(_PRICES):
            if not len(rows := np.flatnonzero(of_choice(spent, under) < of_choice(spent, over))):
                break
            own, outlay = costs[rows], spent[rows]
            saved = total(own, under[rows]) - total(own, over[rows])
            price = saved / (total(outlay, over[rows]) - total(outlay, under[rows]))
            charged = own + price * outlay
            best, tie = charged.argmin(axis=1), of_choice(charged, under[rows])
            size = total(np.abs(own), best) + price * total(np.abs(outlay), best)
            if (tie - of_choice(charged, best)).sum() <= 1e-14 * size:
                break
            extra = total(outlay, best) - total(outlay, under[rows])
            (under if total(spent, under) + extra <= self.budget else over)[rows] = best
        bound = total(costs, under) - price * (self.budget - total(spent, under))
        return Bracket(of_choice(self.amounts, under), of_choice(self.amounts, over), price, bound)

    def filled(self, found: Bracket, *, in_turn: bool) -> np.ndarray:
        """Spend the rest on the way from one plan to the other: row by row, or all alike."""
        extra = ((found.over - found.under) * self.spend).clip(0)
        left = max(self.budget - found.under @ self.spend, 0.0)
        with np.errstate(all="ignore"):
            share = (left - extra.cumsum() + extra) / extra if in_turn else left / extra.sum()
        share = np.where(extra > 0, np.clip(share, 0, 1), 0.0)
        return np.where(share == 1, found.over, found.under + share * (found.over - found.under))

    def around(self, x: np.ndarray) -> np.ndarray:
        """Return each row's next amounts below and above (obs, 2); at an end, its own."""
        offsets, same = self.amounts - x[:, None], _SAME * np.abs(x[:, None])
        below = self.amounts.max(axis=1, where=offsets < -same, initial=-np.inf)
        above = self.amounts.min(axis=1, where=offsets > same, initial=np.inf)
        sides = np.column_stack([below, above])
        return np.where(np.isinf(sides), x[:, None], sides)

    def add(self, amounts: np.ndarray, curves: Curves) -> np.ndarray:
        costs = curves(amounts)
        self.amounts, self.costs = (
            np.hstack([self.amounts, amounts]),
            np.hstack([self.costs, costs]),
        )
        return costs

    def between(self, x: np.ndarray) -> np.ndarray:
        """Interpolate the losses of amounts (obs,) along straight lines."""
        offsets = self.amounts - x[:, None]
        below = np.where(offsets <= 0, offsets, -np.inf).argmax(axis=1)
        above = np.where(offsets >= 0, offsets, np.inf).argmin(axis=1)
        (a, b), (low, high) = (
            [of_choice(values, at) for at in (below, above)] for values in (offsets, self.costs)
        )
        with np.errstate(all="ignore"):
            return np.where(a < b, low + (high - low) * a / (a - b), low)

    def curve(self, row: int, x: np.ndarray) -> np.ndarray:
        """Interpolate one row's losses smoothly. Beside a forbidden amount they are infinite."""
        amounts, first = np.unique(self.amounts[row].astype(np.float32), return_index=True)
        amounts, costs = self.amounts[row, first], self.costs[row, first]
        is_finite, found = costs < np.inf, np.full(len(x), costs.min())
        if is_finite.sum() > 1:
            found = scipy.interpolate.pchip_interpolate(amounts[is_finite], costs[is_finite], x)
        return np.where(np.interp(x, amounts, ~is_finite) > 0, np.inf, found)


def first_table(
    curves: Curves,
    ends: np.ndarray,
    spend: np.ndarray,
    budget: float,
    *,
    is_convex: bool,
    is_whole: bool,
) -> Table:
    """Evaluate each row's range, `ends` (obs, 2)."""
    amounts = ends[:, :1] + np.diff(ends) * (_CONVEX if is_convex else _ANY)
    amounts[:, -1] = ends[:, 1]
    amounts = np.rint(amounts) if is_whole else amounts
    return Table(amounts, curves(amounts), spend, budget)


def best_split(table: Table, curves: Curves, *, is_convex: bool, is_whole: bool) -> Split:
    """Solve a table that has an affordable plan. It is refined in place."""
    ranges = np.ptp(table.amounts, axis=1)
    fine = (_FINE if len(ranges) < _MANY_ROWS else _FINE_FOR_MANY) * ranges[:, None]
    saving = np.ptp(
        np.where(table.costs < np.inf, table.costs, table.costs.min(1)[:, None]), 1
    ).sum()
    for _ in range(_PASSES):
        found = table.bracket()
        x = table.filled(found, in_turn=not is_convex)
        x = np.floor(x + 1e-9) if is_whole else x
        sides = table.around(x)
        if (np.abs(sides - x[:, None]) <= (1 if is_whole else fine)).all():
            break
        middles = (sides + x[:, None]) / 2
        table.add(
            np.where(middles < x[:, None], np.floor(middles), np.ceil(middles))
            if is_whole
            else middles,
            curves,
        )
    if is_whole:
        return _whole(table, curves, x)
    if is_convex:
        return Split(x, found.price, 0.0)
    best = Split(x, found.price, curves(x[:, None]).sum() - found.bound)
    if best.gap > _NEAR * saving:
        is_between = (x != found.under) & (x != found.over)
        starts = [x, np.where(is_between, found.under, x), _by_programme(table)]
        polished = (_polished(table, curves, start, ranges / 32, fine) for start in starts)
        best = min(
            [best, *(own._replace(gap=own.gap - found.bound) for own in polished)],
            key=lambda own: own.gap,
        )
    return best._replace(gap=best.gap if best.gap > _NEAR * saving else 0.0)


def _polished(
    table: Table, curves: Curves, x: np.ndarray, radius: np.ndarray, fine: np.ndarray
) -> Split:
    """Go downhill by steps within a radius. In place of a gap, the result has its total loss."""
    best = Split(x, 0.0, np.inf)
    for _ in range(_PASSES):
        sides = table.around(x)
        value = table.add(np.column_stack([x, (sides + x[:, None]) / 2]), curves)[:, 0].sum()
        reach = np.maximum(radius, np.abs(table.around(x) - x[:, None]).max(axis=1))
        found = table.bracket(np.abs(table.amounts - x[:, None]) <= reach[:, None])
        if value <= best.gap:
            best = Split(x, found.price, value)
        before, x = x, table.filled(found, in_turn=True)
        if not value < np.inf or (np.abs(np.c_[sides, x] - before[:, None]) <= fine).all():
            break
        # A row that lies between two amounts may be where its curve is concave.
        radius = np.where((x != found.under) & (x != found.over), radius / 2, radius)
    return best


def _by_programme(table: Table) -> np.ndarray:
    """Find the best plan in which each row gets a whole number of equal parts of the budget."""
    low, high = table.amounts.min(axis=1), table.amounts.max(axis=1)
    free, needs = table.budget - low @ table.spend, (high - low) * table.spend
    size = int(min(_STEPS, np.sqrt(_WORK * free / needs.sum()), _WORK / 10 / len(low)))
    x = of_choice(table.amounts, table.costs.argmin(axis=1))
    least, picks = np.zeros(size + 1), []  # the loss so far, by the parts that are allowed
    for i in np.flatnonzero(table.spend > 0).tolist():
        steps = np.arange(min(size, int(np.ceil(needs[i] / free * size))) + 1)
        amounts = np.minimum(low[i] + steps * free / size / table.spend[i], high[i])
        padded = np.pad(least, (steps[-1], 0), constant_values=np.inf)
        sums = sliding_window_view(padded, len(steps))[:, ::-1] + table.curve(i, amounts)
        picks.append((i, amounts, sums.argmin(axis=1)))
        least = of_choice(sums, picks[-1][2])
    for i, amounts, pick in reversed(picks):
        x[i], size = amounts[pick[size]], size - pick[size]
    return x


def _whole(table: Table, curves: Curves, x: np.ndarray) -> Split:
    """Treat the whole amounts around a plan, and those of the table, as listed actions."""
    low, high = table.amounts.min(axis=1)[:, None], table.amounts.max(axis=1)[:, None]
    reach = int(min(_WHOLE_POINTS // 2 // len(x), _MOST_WHOLE, (high - low).max()))
    table.add((x[:, None] + np.arange(-reach, reach + 1)).clip(low, high), curves)
    order = np.argsort(table.amounts, axis=1)
    amounts, costs = (np.take_along_axis(each, order, 1) for each in (table.amounts, table.costs))
    steps = np.diff(amounts, prepend=low - 1)
    free = table.budget - low[:, 0] @ table.spend
    spend = (amounts - low) * table.spend[:, None]
    problem = Problem(np.where(steps > 0, costs, np.inf), spend, max(free, 0), {}).tightened()
    found = by_price(problem)
    choice, gap = proven(problem, found)
    # An amount that the table skips has at least about the excess of its neighbours.
    bound, excess = problem.bounded_by(found)
    last = np.maximum.accumulate(np.where(steps > 0, np.arange(steps.shape[1]), 0), axis=1)
    excess = np.take_along_axis(excess, last, 1)
    skipped = np.minimum(excess[:, 1:], excess[:, :-1]).min(where=steps[:, 1:] > 1, initial=np.inf)
    value = total(costs, choice)
    if value - bound - skipped > max(gap, ROUNDING * np.abs(of_choice(costs, choice)).sum()):
        gap = value - bound - skipped
    # Where many plans are as good, as under a very tight budget, the most even one is taken.
    even = x + (table.spend.cumsum() <= table.budget - x @ table.spend) * (x < high[:, 0])
    is_as_good = table.between(even).sum() <= value + 1e-9 * abs(value) and not gap
    return Split(
        even if is_as_good and reach else of_choice(amounts, choice), found.price, float(gap)
    )
