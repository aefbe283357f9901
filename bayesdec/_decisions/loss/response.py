"""ResponseLoss: any loss, where each action has a distribution of outcomes of its own.

Some rows under one action are an ordinary prediction, on which the loss works as ever.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.blocks import progress, rows_per_block, split
from bayesdec._core.errors import AbsentError, InputError
from bayesdec._core.io.record import Record
from bayesdec._core.labels import label_index
from bayesdec._core.numerics.line_search import grid_search
from bayesdec._decisions.loss.functions.base import closed_in, warn_if_dominated, warn_if_held
from bayesdec._decisions.loss.functions.definition import Bounds, are_numbers
from bayesdec._decisions.loss.functions.freedom import searched_freedom
from bayesdec._decisions.loss.loss import Loss, paired
from bayesdec._distributions.averaging.rules import COUNT_RULE_SIZE
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._predictions.responses.state import WINDOW, ResponseState
from bayesdec._predictions.source import ALL, Draws, Selector
from bayesdec._predictions.state import Order, Part, PredictionState

_HELD_ROWS = 2**16  # rows × actions whose inputs are kept while their draws are gone through
_SEARCHED = 2**20  # rows × draws whose own best amounts are searched for together
_INSET = 1e-9  # of the range: how far inside a bound at which the model is undefined
_CHOSEN = "chosen"  # the one action whose prediction a file keeps, if the action is free
_NOT_SAVED = (
    "A file holds neither the model nor the loss function of a free action. Save the fit, and "
    "decide again."
)


@dataclass(frozen=True, eq=False)
class ResponseLoss(Loss):
    """A loss, and the response that tells what follows each of its actions."""

    own: Loss
    response: ResponseState
    _held: dict[tuple[int, int], tuple[slice, Any]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, own: Loss, response: Any) -> Self:
        """Join the two, which are matched to the same rows."""
        actions = own.actions
        if response.has_amounts and actions.dtype == object and are_numbers(actions):
            actions = actions.astype(float)  # whole numbers among fractions
        return cls(actions, None, own, response)

    def checked(self) -> Self:
        """Refuse actions that the response does not take, and warn of extrapolations."""
        domain = self.response.domain
        if not self.is_free:
            domain.check_range(self.settings)
            return self
        self.response.require_one_action(None)
        if domain.levels is not None:
            if domain.levels.labels.tolist() == [_CHOSEN]:
                raise InputError(_NOT_SAVED)
            what = "The response" if domain.column is None else repr(domain.column)
            raise InputError(
                f"{what} has levels, and is no free number. Give the loss `actions`, not `bounds`."
            )
        if self.bounds is None:
            raise InputError(
                f"The loss must list or bound the values of {domain.column!r}, as in "
                "bd.LossFunction(cost, bounds=(low, high))."
            )
        return self

    @cached_property
    def settings(self) -> np.ndarray:
        """The listed actions, as the response holds them."""
        return self.response.domain.read(self.actions.tolist(), "The loss's list of actions")

    @classmethod
    def restore(cls, record: Record, prediction: PredictionState) -> Loss:
        raise TypeError("A file holds the loss within, under that one's name.")

    def store(self, record: Record) -> None:
        self.own.tabulated().store(record)

    def needed_of(self, prediction: PredictionState, choice: np.ndarray) -> PredictionState:
        if not self.is_free:
            return self.response.among(self.actions, list(self.settings))
        if self.response.domain.levels is not None:  # it has been loaded
            return self.response
        return self.response.among(label_index([_CHOSEN]), [choice])

    def labelled(self, prediction: PredictionState) -> Any:
        return self.own.labelled(prediction)

    def moved(self, lead: PredictionState, other: PredictionState, order: Order) -> Loss:
        return self if other is lead else self.of(self.own.moved(lead, other, order), other)

    def with_actions(self, actions: pd.Index) -> Self:
        """Price other actions by the same function; any number, if there are none."""
        return self.of(replace(self.own, actions=actions), self.response)

    @property
    def is_available(self) -> bool:
        return self.own.is_available

    @property
    def has_amounts(self) -> bool:
        return self.response.has_amounts

    @property
    def bounds(self) -> Bounds | None:
        return self.own.bounds

    @property
    def n_draws(self) -> int | None:
        return self.own.n_draws

    @property
    def draw_weights(self) -> np.ndarray | None:
        return self.own.draw_weights

    @property
    def width(self) -> int:
        if self.n_draws:
            return self.own.width
        by_rule = 3 * COUNT_RULE_SIZE // self.response.n_sample * (self.response.classes is None)
        return max(len(self.actions) + 2 * self.response.n_value, by_rule, 8)

    def under(self, prediction: PredictionState, choice: np.ndarray) -> PredictionState:
        return self._arm(choice if self.is_free else self.settings[choice], None)

    def realized(
        self, outcome: np.ndarray, rows: Selector, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        return self.own.realized(outcome, rows, choice, draws)

    def value_of_outcome(self, prediction: PredictionState, choice: np.ndarray) -> np.ndarray:
        raise AbsentError(
            "No row shows its outcome under two actions, so none can be known. There is no "
            "`value_of_outcome` where the action changes the outcome."
        )

    def expected(self, prediction: PredictionState) -> np.ndarray:
        expected = prediction.empty(len(self.actions))
        is_unreliable = np.zeros(prediction.n_obs, bool)
        for rows, loss in self._windows(WINDOW):
            for a, setting in enumerate(self.settings):
                expected[rows, a], is_doubtful = loss.assess(self._arm(setting, rows), a)
                is_unreliable[rows] |= is_doubtful
        warn_if_dominated(prediction, is_unreliable)
        return expected

    def expected_at(self, prediction: PredictionState, choices: np.ndarray) -> np.ndarray:
        if not self.is_free:
            return super().expected_at(prediction, choices)
        expected = np.empty(choices.shape)
        for rows, loss in self._windows(WINDOW):
            for j, amounts in enumerate(choices[rows].T):
                expected[rows, j] = self._mean(loss, rows, amounts)
        return expected

    def assess(self, prediction: PredictionState, action: Any) -> Pair:
        """It takes only amounts, and warns of those beyond the training range."""
        expected, is_unreliable = np.empty((2, prediction.n_obs))
        for rows, loss in self._windows(WINDOW):
            own = action[rows]
            expected[rows], is_unreliable[rows] = loss.assess(self._arm(own, rows), own)
        self.response.domain.check_range(action)
        return expected.copy(), is_unreliable > 0

    def solve(self, prediction: PredictionState) -> Pair:
        if not self.is_free:
            return super().solve(prediction)
        choice = np.empty(prediction.n_obs)
        for rows, loss in self._windows(WINDOW):
            mean = partial(self._mean, loss, rows)
            choice[rows] = grid_search(mean, *self.ends, rows.stop - rows.start)[0]
        expected, is_unreliable = self.assess(prediction, choice)
        remedy = "Every one that was tried has an infinite expected loss."
        refuse_rows(~np.isfinite(expected), prediction.obs, "No action is best", remedy)
        warn_if_dominated(prediction, is_unreliable)
        warn_if_held(prediction, np.interp(choice, self.ends, self.bounds or ()), self.bounds)
        return choice, expected

    def best_single_action(
        self, prediction: PredictionState, solved: Pair, trials: np.ndarray
    ) -> float:
        if not self.is_free:
            return super().best_single_action(prediction, solved, trials)
        return closed_in(partial(self.expected_at, prediction), solved[0], trials)

    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        rows, n_obs = part.rows, part.rows.stop - part.rows.start
        if actions is not None and self.is_free:
            loss, whole = self.own.narrowed(rows), slice(0, n_obs)
            parts = ((Part(self._arm(a, rows), whole, part.draws), a[:, None]) for a in actions.T)
            return np.hstack([loss.per_draw(*each) for each in parts])
        wanted = np.arange(len(self.actions)) if actions is None else np.unique(actions)
        losses = np.hstack([self._listed(int(a), part) for a in wanted])
        if actions is None:
            return losses
        return np.take_along_axis(losses, np.searchsorted(wanted, actions)[..., None], axis=1)

    def free_spread(self, prediction: PredictionState, solved: Pair) -> np.ndarray:
        spread = np.full((prediction.n_obs, 3), np.nan)
        step = min(WINDOW, rows_per_block(prediction.n_sample, _SEARCHED))
        for rows, loss in self._windows(step):
            part, by_draw = Part(prediction, rows), partial(self._by_draw, loss, rows)
            with np.errstate(all="ignore"):
                freedom = searched_freedom(by_draw, part, solved[0][rows, None, None], self.ends)
            spread[rows, 0], spread[rows, 2] = freedom.value(part.weights), freedom.choice_mcse
        return spread

    def _arm(self, actions: np.ndarray | float, rows: slice | None) -> Any:
        """Predict some rows under their actions, with a draw for each of the loss's own."""
        if self.is_free and self.response.domain.levels is not None:
            raise InputError(_NOT_SAVED)
        return paired(self.response.under(actions, rows), self.own)

    def _mean(self, loss: Loss, rows: slice, amounts: np.ndarray) -> np.ndarray:
        return loss.assess(self._arm(amounts, rows), amounts)[0]

    def _by_draw(self, loss: Loss, rows: slice, amounts: np.ndarray) -> np.ndarray:
        arm = self._arm(amounts[:, 0, 0], rows)

        def compute(own: slice) -> np.ndarray:
            return loss.per_draw(Part(arm, own), amounts[own, 0])

        return arm.collect(compute, 1, arm.n_sample, width=self.width)

    def _windows(self, most: int) -> Iterator[tuple[slice, Loss]]:
        """Yield the rows in about equal parts, each with its share of the loss."""
        n_obs = self.response.n_obs
        with progress(n_obs, "Trying the actions") as bar:
            for rows in split(slice(0, n_obs), max(1, -(-n_obs // (n_obs // most + 1)))):
                yield rows, self.own.narrowed(rows)
                bar.update(rows.stop - rows.start)

    def _listed(self, action: int, part: Part) -> np.ndarray:
        """Return one action's losses (obs, 1, sample). Inputs are read for many blocks."""
        rows, step = part.rows, max(1, min(WINDOW, _HELD_ROWS // len(self.actions)))
        turn = rows.start // step
        window, arm = self._held.get((action, turn % 2), (slice(0, 0), None))
        if not window.start <= rows.start < rows.stop <= window.stop:
            reach = max(rows.stop, (turn + 1) * step + rows.stop - rows.start)
            window = slice(turn * step, min(reach, self.response.n_obs))
            arm = self._arm(self.settings[action], window), self.own.narrowed(window)
            self._held[action, turn % 2] = window, arm
        within = slice(rows.start - window.start, rows.stop - window.start)
        actions = np.full((rows.stop - rows.start, 1), action)
        return arm[1].per_draw(Part(arm[0], within, part.draws), actions)

    @cached_property
    def ends(self) -> Bounds:
        """The bounds, or just inside one at which the model is undefined, as log(price) is at 0."""
        assert self.bounds is not None
        (low, high), rows = self.bounds, slice(0, min(1, self.response.n_obs))

        def is_defined(end: float) -> bool:
            try:
                self._mean(self.own.narrowed(rows), rows, np.full(rows.stop, end))
            except InputError:
                return False
            return True

        inset = _INSET * (high - low)
        return low if is_defined(low) else low + inset, high if is_defined(high) else high - inset

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_held": {}}
