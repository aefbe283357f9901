"""The states behind an Allocation, whose uncertainty is that of the whole plan."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from bayesdec._core.blocks import progress, split
from bayesdec._core.errors import AbsentError
from bayesdec._core.io.record import Record
from bayesdec._core.numerics.ties import cheapest
from bayesdec._core.result import Result
from bayesdec._core.weights import systematic_resample
from bayesdec._decisions.allocation.amounts import Table
from bayesdec._decisions.allocation.budget import Problem, by_price, proven, total
from bayesdec._decisions.allocation.capacity import Capacities, assign
from bayesdec._decisions.free import FreeDecision, FreeSpread
from bayesdec._decisions.listed import OverruledDecision, Spread, best_other
from bayesdec._decisions.state import DecisionState, NamedArrays
from bayesdec._predictions.state import Part

_PROGRAMMES = 400  # draws that are re-solved when each takes a programme or a search
_HELD = 2**24  # expected losses held at a time
_COMBINED = 2**9  # combinations of changes that the search for each draw's plan may list
_OFFSETS = 0.6 ** np.arange(24)  # shares of the way to a bound, at which a draw's amounts are tried


class Spending(NamedTuple):
    """A budget, and what became of it."""

    spend: np.ndarray  # (obs, action); or (obs,), for each unit of a free amount
    budget: float
    price: float  # the loss that a unit of it saves at the margin
    gap: float


class Caution(NamedTuple):
    """The worst cases that a plan guards against, beside the plan of least expected loss."""

    premium: np.ndarray  # (obs, action) what caution adds to each expected loss
    level: float
    weight: float
    gap: float
    cvar: float
    saved: float  # by how much the other plan's CVaR is higher
    cost: float  # and its expected total lower


@dataclass(eq=False, kw_only=True)
class Limited(DecisionState):
    """Choices that were made for all rows together."""

    capacities: Capacities = field(default_factory=dict)
    prices: np.ndarray = field(default_factory=lambda: np.empty(0))  # (action,) of one more slot
    spending: Spending | None = None
    caution: Caution | None = None

    def store(self, record: Record, *, draws: bool) -> None:
        super().store(record, draws=draws)
        if not self.loss.is_free:
            record.put("shadow_price", self.prices, "action")
        record.meta["capacities"] = list(self.capacities.items())
        if self.spending is not None:
            record.put("spend", self.spending.spend, *("obs", "action")[: self.expected.ndim])
            record.meta["budget"] = self.spending[1:]
        if self.caution is not None:
            record.put("premium", self.caution.premium, "obs", "action")
            record.meta["caution"] = self.caution[1:]

    @classmethod
    def restore(cls, record: Record, predictive: Result, **own: object) -> Self:
        own["capacities"] = dict(record.meta["capacities"])
        if "shadow_price" in record:
            own["prices"] = record["shadow_price"]
        if "spend" in record:
            own["spending"] = Spending(record["spend"], *record.meta["budget"])
        if "premium" in record:
            own["caution"] = Caution(record["premium"], *record.meta["caution"])
        return super().restore(record, predictive, **own)

    @property
    def limits(self) -> Self:
        return self

    @property
    def is_wary_of_outcomes(self) -> bool:
        """Whether it would still be cautious if the parameters were known."""
        return self.caution is not None and self.prediction.has_outcome

    @property
    def has_spread(self) -> bool:
        can_solve = self.prediction.weights.are_shared and not self.is_wary_of_outcomes
        return super().has_spread and can_solve

    @property
    def spent(self) -> float:
        return self.spent_by(self.choice)

    def spent_by(self, choice: np.ndarray) -> float:
        """Return what a plan takes of the budget."""
        if self.spending is None:
            return 0.0
        spend = self.spending.spend
        return float(spend @ choice) if self.loss.is_free else total(spend, choice)

    def allows(self, choice: np.ndarray) -> bool:
        """Tell whether a plan keeps within the capacities and the budget."""
        budget = np.inf if self.spending is None else self.spending.budget
        fits = all((choice == a).sum() <= limit for a, limit in self.capacities.items())
        return fits and self.spent_by(choice) <= budget + 1e-9 * abs(budget)

    @property
    def gap(self) -> float:
        return next((own.gap for own in (self.caution, self.spending) if own is not None), 0.0)


@dataclass(eq=False)
class AllocationState(Limited, OverruledDecision):
    """Listed actions under capacities or a budget, of least expected loss or of least CVaR."""

    name = "allocation"

    def runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        charges = self.prices if self.caution is None else self.prices + self.caution.premium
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
        best = proven(problem, by_price(problem), _COMBINED)[0]
        return best if total(cost, best) <= total(cost, self.choice) else self.choice

    def draws_to_solve(self, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions and weights of the draws for which that is affordable."""
        is_slow = len(self.capacities) > 1 or self.spending is not None
        return _some_draws(
            self.prediction.weights.shared(purpose), _PROGRAMMES if is_slow else np.inf
        )

    def measure_spread(self) -> Spread:
        if self.is_wary_of_outcomes:
            raise AbsentError(
                "A cautious plan has no uncertainty(), which would take a new search for each "
                "draw. total_loss() and gain() show its risks."
            )
        draws, weights = self.draws_to_solve("An allocation's uncertainty")
        rows = np.arange(len(self.choice))
        p_optimal, saving = np.zeros(self.expected.shape), np.zeros(len(rows))
        for weight, cost in zip(weights, _costs_by_draw(self, draws, None), strict=True):
            best = self.solved_again(cost)
            p_optimal[rows, best] += weight
            saving += weight * (cost[rows, self.choice] - cost[rows, best])
        return Spread(p_optimal.clip(max=1), saving, super().measure_spread().margin_mcse)


@dataclass(eq=False)
class AmountsState(Limited, FreeDecision):
    """Free amounts that share a budget."""

    name, is_overruled = "amounts", True

    @property
    def are_whole(self) -> bool:
        """Whether the amounts are orders of a count."""
        return self.prediction.has_counts and not (self.choice % 1).any()

    def best_within_budget(self) -> float:
        """Return the best amount that all rows can get alike."""
        assert self.spending is not None
        with np.errstate(all="ignore"):
            most = np.nan_to_num(self.spending.budget / self.spending.spend.sum(), nan=np.inf)
        best = max(self.best_for_all(np.ones(len(self.choice))), self.loss.ends[0])
        return min(best, np.floor(most) if self.are_whole else most)

    def uncertainty(self, z: float) -> NamedArrays:
        return {"value_of_parameters": self.spread().value_of_parameters.copy()}

    def spread(self) -> FreeSpread:
        """Split the budget again under some draws, on amounts that are dense around the chosen."""
        if self.known_spread is not None:
            return self.known_spread
        assert self.spending is not None
        (spend, budget, *_), x = self.spending, self.choice[:, None]
        weights = self.prediction.weights.shared("An allocation's uncertainty")
        draws, weights = _some_draws(weights, _PROGRAMMES)
        low, high = self.loss.bounds or (0.0, 4 * x + 4 * x.mean())
        amounts = np.hstack([x, x + (low - x) * _OFFSETS, x + (high - x) * _OFFSETS])
        amounts, saving = np.rint(amounts) if self.are_whole else amounts, np.zeros(len(x))
        amounts = amounts.clip(*self.loss.ends) if self.loss.bounds else amounts
        for weight, costs in zip(weights, _costs_by_draw(self, draws, amounts), strict=True):
            table = Table(amounts, costs, spend, budget)
            own = costs[:, 0] - table.between(table.filled(table.bracket(), in_turn=True))
            saving += weight * own * (own.sum() > 0)
        self.known_spread = FreeSpread(saving, *np.full((2, len(x)), np.nan))
        return self.known_spread


def _some_draws(weights: np.ndarray, most: float) -> tuple[np.ndarray, np.ndarray]:
    if np.count_nonzero(weights) > most:
        weights = np.bincount(systematic_resample(weights, int(most))) / most
    return np.flatnonzero(weights), weights[weights > 0]


def _costs_by_draw(state: Limited, draws: np.ndarray, amounts: Any) -> Iterator[np.ndarray]:
    """Yield each draw's expected losses (obs, action): of the listed actions, or of `amounts`."""
    prediction, loss = state.prediction, state.loss
    shape = (state.expected if amounts is None else amounts).shape

    def compute(own: np.ndarray, rows: slice) -> np.ndarray:
        return loss.per_draw(
            Part(prediction, rows, own), None if amounts is None else amounts[rows]
        )

    with progress(len(draws), "Allocating again", "draw") as bar:
        for part in split(slice(0, len(draws)), max(1, _HELD // max(shape[0] * shape[1], 1))):
            size, width = part.stop - part.start, max(loss.width, shape[1])
            costs = prediction.collect(
                partial(compute, draws[part]), shape[1], size, n_sample=size, width=width
            )
            for cost in np.ascontiguousarray(costs.transpose(2, 0, 1)):
                yield cost
                bar.update()
