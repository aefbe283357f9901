"""Allocation: the best choices under limits, whose uncertainty is that of the whole queue."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_count, as_number, read_only, refuse_rows
from bayesdec._core.blocks import progress
from bayesdec._core.errors import InputError, recording_warnings
from bayesdec._core.io.record import Record
from bayesdec._core.labels import as_labels, number_or_by_row, plain, position_of
from bayesdec._core.numerics.ties import cheapest
from bayesdec._core.result import Display, Result, wrap
from bayesdec._core.tables import as_table, to_pandas
from bayesdec._core.weights import systematic_resample
from bayesdec._decisions.allocation.budget import Problem, by_price, proven, total
from bayesdec._decisions.allocation.capacity import Capacities, assign, slot_values
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.listed import ListedDecision, OverruledDecision, Spread, best_other
from bayesdec._decisions.loss.argument import AnyLoss, bind_loss
from bayesdec._predictions.responses.response import AnyPredictive, read_prediction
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
    def restore(cls, record: Record, predictive: Result, **own: object) -> Self:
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


class Allocation(Decision):
    """A `Decision` that respects capacities and a budget. See `allocate`.

    Its uncertainty is that of the queue. ``p_optimal`` is the posterior probability that the
    row would get the action if the parameters were known and the whole allocation solved
    again (for a budget or several capacities, on 400 of the draws). ``value_of_parameters`` is
    the row's share of what that would save, negative for a row that would give up its slot.
    ``margin`` charges slots and spending their shadow prices, and its Monte Carlo error holds
    those fixed. ``value_of_outcome`` ignores the limits.

    Examples
    --------
    >>> import bayesdec as bd
    >>> risks = bd.Predictive.from_hypotheses([[0.9, 0.6], [0.6, 0.8]], [3, 1])
    >>> queue = bd.allocate(risks, capacity={1: 1})
    >>> queue.uncertainty().p_optimal.sel(action=1).values
    array([0.75, 0.25])
    """

    _built_by = "bd.allocate(predictive, loss, capacity)"
    _state: AllocationState

    @property
    def shadow_price(self) -> pd.Series:
        """The total expected loss that one more slot would save, by limited action.

        Under a budget, that is net of the slot's spending at the budget's own shadow price.
        """
        limited = list(self._state.capacities)
        actions = self._state.loss.actions[limited].rename("action")
        return pd.Series(self._state.prices[limited], actions, name="shadow_price")

    @property
    def spent(self) -> float:
        """What the choices spend of the budget; 0 if there is none."""
        spending = self._state.spending
        return 0.0 if spending is None else total(spending.spend, self._state.choice)

    @property
    def gap(self) -> float:
        """The most by which the total expected loss lies above the optimum; 0 means proven best."""
        return 0.0 if self._state.spending is None else self._state.spending.gap

    def _display(self) -> Display:
        title, table, _ = super()._display()
        notes = [
            f"{plain(self._state.loss.actions[action])!r} has {limit:,} slots; one more would save "
            f"{self._state.prices[action]:.4g}."
            for action, limit in self._state.capacities.items()
        ]
        if (spending := self._state.spending) is not None:
            notes.append(
                f"It spends {self.spent:,.10g} of {spending.budget:,.10g}; at the margin, one more "
                f"would save {spending.price:.3g}. "
                + (
                    f"No plan is better by over {self.gap:.2g}."
                    if self.gap
                    else "No plan is better."
                )
            )
        return title, table, notes


def allocate(
    predictive: AnyPredictive,
    loss: AnyLoss | None = None,
    capacity: Mapping[Any, int] | None = None,
    *,
    budget: float | None = None,
    spend: Mapping[Any, ArrayLike] | pd.DataFrame | None = None,
) -> Allocation:
    """Minimise the total expected loss when slots or money are limited.

    Under capacities alone the optimum is exact. A slot that would gain nothing is left empty, and
    under one capacity, rows with equal gains are served in order. Under a budget, the result's
    ``gap`` is 0 if the plan is proven best, and else bounds what a better one could save.

    Parameters
    ----------
    predictive : Predictive, Forecast or Response
        Of all rows that compete for the slots.
    loss : LossMatrix or LossFunction, optional
        With listed actions. By default the 0-1 loss.
    capacity : mapping of action to int, optional
        The most rows that may get each action; other actions are unlimited.
    budget : float, optional
        The most that all rows together may spend.
    spend : mapping of action to float or array_like of shape (obs,), or DataFrame, optional
        What each action takes from the budget; other actions take nothing. It is not added to the
        loss, so a cost that counts in both must stand in both.

    Returns
    -------
    Allocation

    Examples
    --------
    >>> import bayesdec as bd
    >>> loss = bd.LossMatrix.from_actions({"pay": {0: 0, 1: [100, 900, 50]}, "review": 5})
    >>> queue = bd.allocate(bd.Predictive.from_point([0.5, 0.1, 0.3]), loss, {"review": 1})
    >>> queue.choice.values.tolist(), float(queue.shadow_price["review"])
    (['pay', 'review', 'pay'], 45.0)
    >>> plan = bd.allocate(queue.predictive, loss, budget=12, spend={"review": [5, 9, 5]})
    >>> plan.choice.values.tolist(), plan.spent, plan.gap
    (['pay', 'review', 'pay'], 9.0, 0.0)
    """
    prediction = read_prediction(predictive)
    if (budget is None) != (spend is None):
        raise InputError(
            "`budget` and `spend` go together, as in budget=4000, spend={'offer': 20}."
        )
    if budget is not None:
        budget = as_number(budget, "budget", low=0)
        capacity = {} if capacity is None else capacity
    if not isinstance(capacity, Mapping | pd.Series) or not (len(capacity) or budget is not None):
        raise InputError(
            f"`capacity` must map actions to slots, as in {{'review': 150}}; got {capacity!r}. "
            "Or give `budget` and `spend`."
        )
    with recording_warnings() as warnings:
        bound = bind_loss(loss, prediction)
        if bound.is_free:
            raise InputError("allocate needs listed actions. Give the LossFunction `actions`.")
        amounts = None if spend is None else _read_spend(spend, bound.actions, prediction.obs)
        wished = ListedDecision.solved(predictive, bound)
    n_obs = len(wished.choice)
    capacities = {
        position_of(action, wished.loss.actions, "`capacity`", "actions"): as_count(
            n_obs if limit == np.inf else limit, f"capacity[{action!r}]", low=0
        )
        for action, limit in capacity.items()
    }
    choice = assign(wished.expected, wished.choice, capacities)
    if choice is None:
        unlimited = np.delete(wished.expected, list(capacities), axis=1)
        raise InputError(
            f"The capacities {dict(capacity)} are infeasible: "
            f"{np.isinf(unlimited).all(axis=1).sum():,} rows have no other allowed action, and do "
            "not all fit. Raise a capacity, or allow an action that has none."
        )
    if budget is None or amounts is None:
        prices, spending = slot_values(wished.expected, wished.choice, choice, capacities), None
    else:
        choice, prices, spending = _within(
            Problem(wished.expected, amounts, budget, capacities), choice
        )
    state = AllocationState(
        predictive, wished.loss, choice, wished.expected, capacities, prices, spending
    )
    state.warnings = tuple(warnings)
    return wrap(Allocation, state)


def _read_spend(spend: object, actions: pd.Index, obs: pd.Index) -> np.ndarray:
    """Return what each row's actions spend, (obs, action)."""
    spend = as_table(to_pandas(spend), ("obs", "action"))
    if not isinstance(spend, Mapping | pd.Series | pd.DataFrame) or not len(spend.keys()):
        raise InputError(
            "`spend` must map actions to amounts, as in {'offer': 20}, or have a column for each; "
            f"got {type(spend).__name__}."
        )
    as_labels(list(spend.keys()), "The actions of `spend`")  # which refuses one that comes twice
    amounts = np.zeros((len(obs), len(actions)))
    for action, given in spend.items():
        name, a = f"spend[{action!r}]", position_of(action, actions, "`spend`", "actions")
        amounts[:, a] = number_or_by_row(given, obs, name)
        if getattr(given, "dtype", None) == np.float32:  # in which 3 × 0.1 exceeds 0.3
            cents = amounts[:, a].round(2)
            np.copyto(amounts[:, a], cents, where=cents.astype(np.float32) == amounts[:, a])
        refuse_rows(amounts[:, a] < 0, obs, f"{name} is negative", "Put income in the loss.")
    return read_only(amounts)


def _within(problem: Problem, wish: np.ndarray) -> tuple[np.ndarray, np.ndarray, Spending]:
    """Solve a problem whose best plan without the budget is `wish`."""
    spend, budget, cost = problem.spend, problem.budget, problem.cost
    if problem.affords(total(spend, wish)):
        prices = slot_values(cost, cheapest(cost)[0], wish, problem.capacities)
        return wish, prices, Spending(spend, budget, 0.0, 0.0)
    least = total(spend, problem.thriftiest())
    if not problem.affords(least):
        raise InputError(
            f"The budget of {budget:,.10g} is infeasible: the allowed actions spend at least "
            f"{least:,.10g}. Raise it, or allow an action that spends less."
        )
    tight = problem.tightened()
    found = by_price(tight)
    choice, gap = proven(tight, found)
    if (spend > budget).any():  # more money would bring those actions within reach
        found = by_price(problem)
    return choice, found.slots, Spending(spend, budget, found.price, gap)
