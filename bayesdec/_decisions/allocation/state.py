"""The state behind an Allocation, whose uncertainty is that of the whole queue."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bayesdec._core.blocks import progress
from bayesdec._core.io.record import Record
from bayesdec._core.numerics.ties import cheapest
from bayesdec._core.result import Result
from bayesdec._core.weights import systematic_resample
from bayesdec._decisions.allocation.budget import Problem, by_price, proven, total
from bayesdec._decisions.allocation.capacity import Capacities, assign
from bayesdec._decisions.listed import OverruledDecision, Spread, best_other
from bayesdec._predictions.state import Part

_PROGRAMMES = 400  # draws that are re-solved when each takes a programme or a search
_HELD = 2**24  # expected losses held at a time
_FEW_ROWS = 50  # up to which each draw's plan within a budget is proven the best


class Spending(NamedTuple):
    """A budget, and what became of it."""

    spend: np.ndarray  # (obs, action)
    budget: float
    price: float  # the loss that a unit of it saves at the margin
    gap: float


@dataclass(eq=False)
class AllocationState(OverruledDecision):
    """The choices of least total expected loss under capacities, a budget, or both."""

    capacities: Capacities
    prices: np.ndarray  # (action,) what one more slot would save
    spending: Spending | None = None

    name = "allocation"

    def store(self, record: Record, *, draws: bool) -> None:
        super().store(record, draws=draws)
        record.put("shadow_price", self.prices, "action")
        record.meta["capacities"] = list(self.capacities.items())
        if self.spending is not None:
            record.put("spend", self.spending.spend, "obs", "action")
            record.meta["budget"] = self.spending[1:]

    @classmethod
    def restore(cls, record: Record, predictive: Result, **own: Any) -> Self:
        own = {"capacities": dict(record.meta["capacities"]), "prices": record["shadow_price"]}
        if "spend" in record:
            own["spending"] = Spending(record["spend"], *record.meta["budget"])
        return super().restore(record, predictive, **own)

    @property
    def limits(self) -> Self:
        return self

    @property
    def has_spread(self) -> bool:
        return super().has_spread and self.prediction.weights.are_shared

    def runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        charges = self.prices
        if self.spending is not None:
            charges = charges + self.spending.price * self.spending.spend
        rival, margin = best_other(self.expected + charges, self.choice)
        return rival, np.maximum(margin, 0)

    def fits_all(self) -> np.ndarray:
        """Mark the actions that every row could get within the limits."""
        n_obs, n_action = self.expected.shape
        fits = np.array([self.capacities.get(a, n_obs) >= n_obs for a in range(n_action)])
        if self.spending is None:
            return fits
        return fits & (self.spending.spend.sum(axis=0) <= self.spending.budget)

    def solved_again(self, cost: np.ndarray) -> np.ndarray:
        """Return the best plan under other costs (obs, action), which forbid no more than these."""
        if self.spending is None:
            return assign(cost, cheapest(cost)[0], self.capacities)  # type: ignore[return-value]
        spend, budget = self.spending.spend, self.spending.budget
        problem = Problem(cost, spend, budget, self.capacities).tightened()
        found = by_price(problem)
        best = proven(problem, found)[0] if len(cost) <= _FEW_ROWS else found.choice
        return best if total(cost, best) <= total(cost, self.choice) else self.choice

    def draws_to_solve(self, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions and weights of the draws for which that is affordable."""
        weights = self.prediction.weights.shared(purpose)
        is_slow = len(self.capacities) > 1 or self.spending is not None
        if is_slow and np.count_nonzero(weights) > _PROGRAMMES:
            weights = np.bincount(systematic_resample(weights, _PROGRAMMES)) / _PROGRAMMES
        return np.flatnonzero(weights), weights[weights > 0]

    def measure_spread(self) -> Spread:
        draws, weights = self.draws_to_solve("An allocation's uncertainty")
        rows = np.arange(len(self.choice))
        p_optimal, saving = np.zeros(self.expected.shape), np.zeros(len(rows))
        step = max(1, _HELD // max(self.expected.size, 1))
        with progress(len(draws), "Allocating again", "draw") as bar:
            for part in (slice(start, start + step) for start in range(0, len(draws), step)):
                for weight, cost in zip(weights[part], self._costs(draws[part]), strict=True):
                    best = self.solved_again(cost)
                    p_optimal[rows, best] += weight
                    saving += weight * (cost[rows, self.choice] - cost[rows, best])
                    bar.update()
        return Spread(p_optimal.clip(max=1), saving, super().measure_spread().margin_mcse)

    def _costs(self, draws: np.ndarray) -> np.ndarray:
        """Return the expected losses (sample, obs, action)."""
        prediction, costs = self.prediction, np.empty((len(draws), *self.expected.shape))

        def work(rows: slice) -> None:
            by_draw = self.loss.per_draw(Part(prediction, rows, draws))
            costs[:, rows] = by_draw.transpose(2, 0, 1)

        prediction.for_each_block(
            work, "Computing draws", n_sample=len(draws), width=self.loss.width
        )
        return costs
