"""Allocation: a decision under capacities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_count
from bayesdec._base.errors import InputError
from bayesdec._base.labels import plain, position_of
from bayesdec._decision.allocated import Allocated
from bayesdec._decision.capacity import assign, slot_values
from bayesdec._decision.choices import make_choices
from bayesdec._decision.decided import AnyPredictive
from bayesdec._decision.decision import Decision
from bayesdec._forecast.forecast import read_scored
from bayesdec._loss.argument import AnyLoss, bind_cost
from bayesdec._loss.loss import Loss


class Allocation(Decision):
    """A `Decision` that respects capacities. See `allocate`.

    Its uncertainty is that of the queue. ``p_optimal`` is the posterior probability that the
    row would get the action if the parameters were known and the whole allocation solved
    again (for several capacities, on 400 of the draws). ``value_of_parameters`` is the row's
    share of what that would save, negative for a row that would give up its slot. ``margin``
    charges each slot its shadow price, and its Monte Carlo error holds that price fixed.
    ``value_of_outcome`` ignores the capacities.

    Examples
    --------
    >>> import bayesdec as bd
    >>> risks = bd.Predictive.from_hypotheses([[0.9, 0.6], [0.6, 0.8]], [3, 1])
    >>> queue = bd.allocate(risks, capacity={1: 1})
    >>> queue.uncertainty().p_optimal.sel(action=1).values
    array([0.75, 0.25])
    """

    _built_by = "bd.allocate(predictive, loss, capacity)"
    _state: Allocated

    @property
    def shadow_price(self) -> pd.Series:
        """The total expected loss that one more slot would save, by limited action."""
        limited = list(self._state.capacities)
        actions = self._state.loss.actions[limited].rename("action")
        return pd.Series(self._state.prices[limited], actions, name="shadow_price")

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        title, table, _ = super()._display()
        notes = [
            f"{plain(self._state.loss.actions[action])!r} has {limit:,} slots; one more would save "
            f"{self._state.prices[action]:.4g}."
            for action, limit in self._state.capacities.items()
        ]
        return title, table, notes


def allocate(
    predictive: AnyPredictive,
    loss: AnyLoss | None = None,
    capacity: Mapping[Any, int] | None = None,
) -> Allocation:
    """Minimise the total expected loss when some actions can be taken only so often.

    The optimum is exact. A slot that would gain nothing is left empty. Under one capacity,
    rows with equal gains are served in order.

    Parameters
    ----------
    predictive : Predictive or Forecast
        Of all rows that compete for the slots.
    loss : LossMatrix or LossFunction, optional
        With listed actions. By default the 0-1 loss.
    capacity : mapping of action to int
        The most rows that may get each action; other actions are unlimited.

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
    """
    if not isinstance(capacity, Mapping | pd.Series) or not len(capacity):
        raise InputError(
            f"`capacity` must map actions to slots, as in {{'review': 150}}; got {capacity!r}."
        )
    prediction = read_scored(predictive)
    bound = bind_cost(loss, prediction.classes, prediction.obs)
    if not isinstance(bound, Loss):
        raise InputError("allocate needs listed actions. Give the LossFunction `actions`.")
    free = make_choices(predictive, bound)
    n_obs = len(free.choice)
    capacities = {
        position_of(action, free.loss.actions, "`capacity`", "actions"): as_count(
            n_obs if limit == np.inf else limit, f"capacity[{action!r}]", low=0
        )
        for action, limit in capacity.items()
    }
    choice = assign(free.expected, free.choice, capacities)
    if choice is None:
        unlimited = np.delete(free.expected, list(capacities), axis=1)
        raise InputError(
            f"The capacities {dict(capacity)} are infeasible: "
            f"{np.isinf(unlimited).all(axis=1).sum():,} rows have no other allowed action, and do "
            "not all fit. Raise a capacity, or allow an action that has none."
        )
    prices = slot_values(free.expected, free.choice, choice, capacities)
    return Allocation(Allocated(predictive, free.loss, choice, free.expected, capacities, prices))
