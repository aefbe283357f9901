"""Allocation: a decision under capacities."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_count
from bayesdec._base.blocks import for_each_block, progress
from bayesdec._base.errors import InputError
from bayesdec._base.labels import plain, position_of
from bayesdec._decision.capacity import Capacities, assign, slot_values
from bayesdec._decision.decision import Decision, decide
from bayesdec._decision.draws import block_loss
from bayesdec._decision.uncertainty import Spread
from bayesdec._io.record import Record
from bayesdec._loss.expectation import cheapest, runner_up
from bayesdec._loss.matrix import LossMatrix
from bayesdec._predictive.predictive import Predictive
from bayesdec._predictive.source import Source, systematic_resample

_PROGRAMMES = 400  # draws that are re-solved when each takes a linear programme
_HELD = 2**24  # expected losses held at a time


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

    _capacities: Capacities
    _prices: np.ndarray  # (action,)

    @property
    def shadow_price(self) -> pd.Series:
        """The total expected loss that one more slot would save, by limited action."""
        limited = list(self._capacities)
        actions = self._loss.actions[limited].rename("action")
        return pd.Series(self._prices[limited], actions, name="shadow_price")

    def _store(self, record: Record, *, draws: bool) -> None:
        super()._store(record, draws=draws)
        record.put("shadow_price", self._prices, "action")
        record.meta["capacities"] = list(self._capacities.items())

    @classmethod
    def _restore(cls, record: Record, predictive: Predictive) -> Self:
        self = super()._restore(record, predictive)
        self._capacities, self._prices = dict(record.meta["capacities"]), record["shadow_price"]
        return self

    def _has_spread(self) -> bool:
        return super()._has_spread() and not self._predictive._source.row_weighted

    def _runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        rival, margin = runner_up(self._expected + self._prices, self._choice)
        return rival, np.maximum(margin, 0)

    def _measure_spread(self) -> Spread:
        predictive = self._predictive
        predictive._require_shared_posterior("An allocation's uncertainty")
        weights = predictive._weights()
        if len(self._capacities) > 1 and np.count_nonzero(weights) > _PROGRAMMES:
            picks = systematic_resample(weights, _PROGRAMMES)
            weights = np.bincount(picks) / _PROGRAMMES
        samples, rows = np.flatnonzero(weights), np.arange(len(self._choice))
        p_optimal, saving = np.zeros(self._expected.shape), np.zeros(len(rows))
        step = max(1, _HELD // max(self._expected.size, 1))
        with progress(len(samples), "Allocating again", "draw") as bar:
            for part in np.split(samples, range(step, len(samples), step)):
                costs = self._costs(predictive._source.take(part))
                for weight, cost in zip(weights[part], costs, strict=True):
                    # No draw forbids more than the posterior does, so each has a solution.
                    best = assign(cost, cheapest(cost)[0], self._capacities)
                    p_optimal[rows, best] += weight
                    saving += weight * (cost[rows, self._choice] - cost[rows, best])
                    bar.update()
        return Spread(p_optimal.clip(max=1), saving, super()._measure_spread().margin_mcse)

    def _costs(self, source: Source) -> np.ndarray:
        """Return the expected losses (sample, obs, action)."""
        costs = np.empty((source.n_sample, *self._expected.shape))

        def work(rows: slice) -> None:
            costs[:, rows] = block_loss(source.block(rows), self._loss.of(rows)).transpose(2, 0, 1)

        for_each_block(source, work, "Computing draws")
        return costs

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        title, table, _ = super()._display()
        notes = [
            f"{plain(self._loss.actions[action])!r} has {limit:,} slots; one more would save "
            f"{self._prices[action]:.4g}."
            for action, limit in self._capacities.items()
        ]
        return title, table, notes


def allocate(
    predictive: Predictive,
    loss: LossMatrix | None = None,
    capacity: Mapping[Any, int] | None = None,
) -> Allocation:
    """Minimise the total expected loss when some actions can be taken only so often.

    The optimum is exact. A slot that would gain nothing is left empty. Under one capacity,
    rows with equal gains are served in order.

    Parameters
    ----------
    predictive : Predictive
        Class probabilities of all rows that compete for the slots.
    loss : LossMatrix, optional
        By default the 0-1 loss.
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
    free = decide(predictive, loss)
    n_obs = len(free._choice)
    capacities = {
        position_of(action, free._loss.actions, "`capacity`", "actions"): as_count(
            n_obs if limit == np.inf else limit, f"capacity[{action!r}]", low=0
        )
        for action, limit in capacity.items()
    }
    choice = assign(free._expected, free._choice, capacities)
    if choice is None:
        unlimited = np.delete(free._expected, list(capacities), axis=1)
        raise InputError(
            f"The capacities {dict(capacity)} are infeasible: "
            f"{np.isinf(unlimited).all(axis=1).sum():,} rows have no other allowed action, and do "
            "not all fit. Raise a capacity, or allow an action that has none."
        )
    result = Allocation._new(predictive, free._loss, choice, free._expected, overruled=True)
    result._capacities = capacities
    result._prices = slot_values(free._expected, free._choice, choice, capacities)
    return result
