"""Allocation: the best choices for all rows together, and reading the limits that they keep to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import Seed, as_count, as_number, read_only, read_seed, refuse_rows
from bayesdec._core.errors import AbsentError, InputError, amount, recording_warnings
from bayesdec._core.labels import as_labels, number_or_by_row, plain, position_of
from bayesdec._core.result import Display, Result, state_of, wrap
from bayesdec._core.tables import as_table, to_pandas
from bayesdec._decisions.allocation.capacity import Capacities
from bayesdec._decisions.allocation.planning import with_caution, within_budget, within_limits
from bayesdec._decisions.allocation.state import Limited
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.loss.argument import AnyLoss, bind_loss
from bayesdec._decisions.loss.loss import Loss
from bayesdec._decisions.state import DecisionState
from bayesdec._predictions.responses.response import AnyPredictive, read_prediction


class Allocation(Decision):
    """A `Decision` for all rows together: within limits, or cautious. See `allocate`.

    Its uncertainty is that of the queue. ``p_optimal`` is the posterior probability that the
    row would get the action if the parameters were known and the whole allocation solved
    again (for a budget or several capacities, on 400 of the draws). ``value_of_parameters`` is
    the row's share of what that would save, negative for a row that would give up its slot.
    ``margin`` charges slots and spending their shadow prices, and its Monte Carlo error holds
    those fixed. ``value_of_outcome`` ignores the limits. Free amounts have only
    ``value_of_parameters``. A cautious plan's ``margin`` also charges each action its part in the
    worst cases, and such a plan has an `uncertainty` only if it was made from `decide_draws`.

    Examples
    --------
    >>> import bayesdec as bd
    >>> risks = bd.Predictive.from_hypotheses([[0.9, 0.6], [0.6, 0.8]], [3, 1])
    >>> queue = bd.allocate(risks, capacity={1: 1})
    >>> queue.uncertainty().p_optimal.sel(action=1).values
    array([0.75, 0.25])
    """

    _built_by = "bd.allocate(predictive, loss, capacity)"
    _state: Limited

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
        return self._state.spent

    @property
    def gap(self) -> float:
        """The most by which what was minimised lies above its optimum; 0 means proven best.

        Under `cvar`, that holds for the scenarios on which the plan was made.
        """
        return self._state.gap

    @property
    def cvar(self) -> float:
        """The mean of the plan's worst totals, in fresh simulations or in the draws of the loss."""
        if self._state.caution is None:
            raise AbsentError("Only a plan that was made with `cvar`, as in cvar=0.95, has one.")
        return self._state.caution.cvar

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
                f"would save {spending.price:.3g}."
            )
        if (caution := self._state.caution) is not None:
            notes.append(
                f"Its worst {100 * (1 - caution.level):.4g}% of totals average "
                f"{amount(caution.cvar)}. Caution saves {amount(caution.saved)} in such cases, and "
                f"costs {amount(caution.cost)} on average."
            )
        if spending or caution:
            by = f" by over {amount(self.gap)}" if self.gap else ""
            notes[-1] += f" No plan is better{by}."
        return title, table, notes


def allocate(
    predictive: AnyPredictive | Decision,
    loss: AnyLoss | None = None,
    capacity: Mapping[Any, int] | None = None,
    *,
    budget: float | None = None,
    spend: Mapping[Any, ArrayLike] | pd.DataFrame | ArrayLike | None = None,
    cvar: float | None = None,
    cvar_weight: float = 1.0,
    random_seed: Seed = None,
) -> Allocation:
    """Plan for all rows together: when slots or money are limited, or the worst total matters.

    Under capacities alone the optimum is exact. A slot that would gain nothing is left empty, and
    under one capacity, rows with equal gains are served in order. Otherwise the result's ``gap``
    is 0 if the plan is proven best, and else bounds what a better one could save.

    Parameters
    ----------
    predictive : Predictive, Forecast, Response or Decision
        Of all rows that compete. A Decision, also one from `decide_draws`, brings its own loss.
    loss : LossMatrix or LossFunction, optional
        By default the 0-1 loss. If its action is free, the rows' amounts share the `budget`. They
        lie within its bounds or else are not negative, and orders of a count are whole numbers.
    capacity : mapping of action to int, optional
        The most rows that may get each action; other actions are unlimited.
    budget : float, optional
        The most that all rows together may spend.
    spend : mapping of action to float or array_like of shape (obs,), or DataFrame, optional
        What each action takes from the budget; other actions take nothing. For free amounts, what
        one unit takes: a number, or one for each row, and 1 by default. It is not added to the
        loss, so a cost that counts in both must stand in both.
    cvar : float, optional
        With 0.95, minimise the mean of the worst 5% of the total loss, in place of its mean. The
        total includes the outcomes' noise. The actions must be listed.
    cvar_weight : float, default 1
        From 0 to 1: minimise this share of the CVaR, plus the rest of the expected total.
    random_seed : int or Generator, optional
        Seeds the outcomes that `cvar` simulates. By default, the same call gives the same plan.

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
    >>> plan = bd.allocate(queue, budget=12, spend={"review": [5, 9, 5]})
    >>> plan.choice.values.tolist(), plan.spent, plan.gap
    (['pay', 'review', 'pay'], 9.0, 0.0)
    """
    budget = None if budget is None else as_number(budget, "budget", low=0)
    cvar_weight = as_number(cvar_weight, "cvar_weight", low=0, high=1)
    if cvar is not None:
        cvar = as_number(cvar, "cvar", low=0, high=1, strict=True)
    elif cvar_weight != 1:
        raise InputError("`cvar_weight` needs `cvar`, as in cvar=0.95, cvar_weight=0.5.")
    rng = np.random.default_rng(read_seed(random_seed))
    state: Limited
    with recording_warnings() as warnings:
        made = _read_decision(predictive, loss) if isinstance(predictive, Decision) else None
        given: Result = made.predictive if made else predictive
        bound = made.loss if made else bind_loss(loss, read_prediction(predictive))
        obs = state_of(given).obs
        if bound.is_free:
            if capacity is not None or cvar is not None or budget is None:
                raise InputError(
                    "Free amounts share a `budget`, as in budget=5000. For `capacity` or `cvar`, "
                    "list some amounts as the LossFunction's `actions`."
                )
            state = within_budget(given, bound, _read_unit_spend(spend, obs), budget)
        else:
            if (budget is None) != (spend is None):
                raise InputError(
                    "`budget` and `spend` go together, as in budget=4000, spend={'offer': 20}."
                )
            is_needed = budget is None and cvar is None
            capacities = _read_capacities(capacity, bound, len(obs), is_needed=is_needed)
            amounts = None if spend is None else _read_spend(spend, bound.actions, obs)
            wished = made or ListedDecision.solved(given, bound)
            state = within_limits(wished, capacities, amounts, budget or 0.0)
            if cvar is not None and len(obs):
                state = with_caution(state, cvar, cvar_weight, rng)
    state.warnings = tuple(dict.fromkeys([*(made.warnings if made else ()), *warnings]))
    return wrap(Allocation, state)


def _read_decision(decision: Decision, loss: object) -> DecisionState:
    """Return its state, with the choices that it would make if nothing overruled them."""
    state = state_of(decision)
    if loss is not None:
        raise InputError(
            "A Decision brings its own loss. Pass it alone, and the limits by name, as in "
            "bd.allocate(decision, capacity={'review': 150})."
        )
    if not state.is_priced:
        raise InputError(
            "This decision was loaded without its draws or its loss function, so it cannot price "
            "other choices. Allocate from the live decision, or from a prediction and a loss."
        )
    if state.loss.is_free or not state.is_overruled:
        return state
    choice = state.loss.choose(state.prediction, state.expected)
    return ListedDecision(
        state.predictive, state.loss, choice, state.expected, warnings=state.warnings
    )


def _read_capacities(capacity: Any, loss: Loss, n_obs: int, *, is_needed: bool) -> Capacities:
    slots = {} if capacity is None else capacity
    if not isinstance(slots, Mapping | pd.Series) or (is_needed and not len(slots)):
        raise InputError(
            f"`capacity` must map actions to slots, as in {{'review': 150}}; got {capacity!r}. "
            "Or give `budget` and `spend`, or `cvar`."
        )
    return {
        position_of(action, loss.actions, "`capacity`", "actions"): as_count(
            n_obs if limit == np.inf else limit, f"capacity[{action!r}]", low=0
        )
        for action, limit in slots.items()
    }


def _read_unit_spend(spend: object, obs: pd.Index) -> np.ndarray:
    if isinstance(spend, Mapping):
        raise InputError(
            "For free amounts, `spend` is what one unit takes from the budget: a number, or one "
            "for each row."
        )
    return read_only(_spend_by_row(1.0 if spend is None else spend, obs, "`spend`"))


def _spend_by_row(given: object, obs: pd.Index, name: str) -> np.ndarray:
    amounts = np.array(number_or_by_row(given, obs, name))
    if getattr(given, "dtype", None) == np.float32:  # in which 3 × 0.1 exceeds 0.3
        cents = amounts.round(2)
        np.copyto(amounts, cents, where=cents.astype(np.float32) == amounts)
    refuse_rows(amounts < 0, obs, f"{name} is negative", "Put income in the loss.")
    return amounts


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
        a = position_of(action, actions, "`spend`", "actions")
        amounts[:, a] = _spend_by_row(given, obs, f"spend[{action!r}]")
    return read_only(amounts)
