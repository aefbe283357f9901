"""FunctionLoss: a loss that is a function of the outcome and the action.

Its work is done on one block of `Outcomes` at a time.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesdec._core.arrays import EPS, read_only, refuse_rows
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.io.record import Record
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.options import require_memory
from bayesdec._core.result import state_of, wrap
from bayesdec._core.weights import Weights
from bayesdec._decisions.loss.functions.definition import (
    Bounds,
    Column,
    LossFunctionState,
    are_numbers,
)
from bayesdec._decisions.loss.functions.function import LossFunction
from bayesdec._decisions.loss.functions.outcomes import Outcomes
from bayesdec._decisions.loss.loss import Loss, mean_over_trials, paired_values
from bayesdec._decisions.loss.matrices.binding import place_of_abstaining
from bayesdec._decisions.loss.matrices.tabular import TabularLoss, mean_loss
from bayesdec._distributions.averaging.rules import Integrand
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._predictions.source import ALL, Draws, Selector
from bayesdec._predictions.state import Order, Part, PredictionState

Action = Hashable | np.ndarray  # a label or, if it is free, numbers (obs, 1, 1 or sample)
PerDraw = tuple[dict[str, np.ndarray], np.ndarray | None]  # values, and any weights of their own
_TRIED, PRECISION = 7, 5e-4  # actions in a pass, and the last step as a share of the first range


class Freedom(NamedTuple):
    """How the best free action of some rows varies with the draw."""

    saving: np.ndarray  # (obs, sample) what each draw's own best action would save
    choice_mcse: np.ndarray  # (obs,)

    def value(self, weights: Weights) -> np.ndarray:
        """Average the saving. A draw whose loss is infinite whatever the action saves nothing."""
        return weights.mean(np.nan_to_num(self.saving, posinf=np.inf).clip(0)[:, None])[:, 0]


@dataclass(frozen=True, eq=False)
class FunctionLoss(Loss):
    """A LossFunction, with its values in the order of a prediction's rows and draws."""

    given: LossFunction
    obs: pd.Index
    classes: pd.Index | None  # of a Predictive, whose outcomes are their positions
    by_row: dict[str, np.ndarray]  # each (obs,), constants included
    drawn: PerDraw  # each (sample,)

    effort: ClassVar[int] = 0  # for a row and draw of a forecast, as in `Facts`

    @abstractmethod
    def value(
        self, y: np.ndarray, action: Action, rows: Selector, draws: Draws = ALL
    ) -> np.ndarray:
        """Return the loss under outcomes (obs, point, sample), in which any length may be 1."""

    @abstractmethod
    def assessed(self, on: Outcomes, actions: Sequence[Action]) -> Pair:
        """Return the expected losses (obs, action), and mark the rows where one is unreliable."""

    @abstractmethod
    def best(self, on: Outcomes) -> np.ndarray:
        """Return each row's best free action, (obs, 1, 1)."""

    @abstractmethod
    def freedom(self, on: Outcomes, choice: np.ndarray) -> Freedom:
        """Compare that `choice` with what each draw would choose."""

    @abstractmethod
    def least_if_known(self, on: Outcomes) -> np.ndarray:
        """Return the expected loss (obs,) of a free action that is chosen knowing the outcome."""

    @classmethod
    def bound(
        cls, given: LossFunction, classes: pd.Index | None, obs: pd.Index, drawn: PerDraw
    ) -> Self:
        """Match it to some rows."""
        state, n_obs = state_of(given), max(len(obs), 1)
        by_row = {name: np.broadcast_to(value, n_obs) for name, value in state.constants.items()}
        by_row |= {name: own.along(obs, f"`{name}`") for name, own in state.per_row.items()}
        actions = pd.Index([], float) if state.actions is None else state.actions
        reject = None if classes is None else place_of_abstaining(list(actions), classes)
        loss = cls(actions, reject, given, obs, classes, by_row, drawn)
        loss.check()
        return loss

    def tabulated(self) -> Loss:
        """It can be a table with classes, listed actions and no draws."""
        if self.classes is None or self.is_free or self.n_draws:
            return self
        n_obs = len(self.obs) if state_of(self.given).per_row else 1
        shape = (n_obs, len(self.classes), len(self.actions))
        size = 8.0 * np.prod(shape, dtype=float)
        require_memory(size, f"A table of losses of shape {shape}", "Pass fewer rows.")
        values = np.empty(shape)
        for a, action in enumerate(self.actions.tolist() if n_obs else []):
            values[..., a, None] = self._by_class(action, n_obs)
        return TabularLoss(self.actions, self.reject, read_only(values), EPS)

    def _by_class(self, action: Action, n_obs: int) -> np.ndarray:
        """Return an action's losses in the first rows, (obs, outcome, 1)."""
        assert self.classes is not None
        y = self.numbers(np.arange(len(self.classes)))[None, :, None]
        return np.broadcast_to(self.value(y, action, slice(0, n_obs)), (n_obs, y.size, 1))

    def mean_table(self, prediction: PredictionState) -> tuple[np.ndarray, np.ndarray]:
        assert self.classes is not None
        y = self.numbers(np.arange(len(self.classes)))[None, :, None]
        is_flat = np.ones(len(self.actions), bool)

        def compute(rows: slice) -> np.ndarray:
            part = Part(prediction, rows)
            weights = part.weights.values()[:, None]
            joint = part.family.probabilities() * weights
            mass = joint.sum(axis=2, keepdims=True)
            given, means = np.where(mass > 0, joint / mass, weights), []  # the draws, by class
            for a, action in enumerate(self.actions.tolist()):
                values = self.value(y, action, rows)
                means.append(np.where(given > 0, given * values, 0.0).sum(axis=2))
                if (values != values[:, :1]).any():
                    is_flat[a] = False
            return np.stack(means, axis=2)

        return prediction.collect(compute, y.size, len(is_flat), width=4 * y.size), is_flat

    def check(self) -> None:
        """Refuse outcomes or values for which it is not defined."""
        if self.classes is not None and not are_numbers(self.classes):
            raise InputError(
                f"The {self.name} loss needs outcomes that are numbers, got "
                f"{listing(self.classes)}. Write a function of these labels, or a LossMatrix."
            )

    def changed(self, prediction: PredictionState, **changes: Any) -> Loss:
        """Match it to another prediction, with other fields in its LossFunction."""
        state = replace(state_of(self.given), **changes)
        drawn = paired_values(state.per_draw, prediction)
        loss = self.bound(wrap(LossFunction, state), prediction.classes, prediction.obs, drawn)
        return loss if prediction.follows_action else loss.tabulated()

    def narrowed(self, rows: slice) -> Self:
        by_row = {name: own[rows] for name, own in self.by_row.items()}
        return replace(self, obs=self.obs[rows], by_row=by_row)

    def moved(self, lead: PredictionState, other: PredictionState, order: Order) -> Loss:
        if other is lead:
            return self
        rows = order.rows if isinstance(order.rows, slice) else np.argsort(order.rows)
        names = state_of(self.given).per_row
        return self.changed(
            other, per_row={n: Column(self.by_row[n][rows], other.obs) for n in names}
        )

    def labelled(self, prediction: PredictionState) -> LossFunction:
        return self.given

    def store(self, record: Record) -> None:
        super().store(record)
        state = state_of(self.given)
        record.meta["loss"] |= {"constants": state.constants, "bounds": state.bounds}
        record.meta["loss"]["per_row"] = list(state.per_row)
        for name in state.per_row:
            record.put(name, self.by_row[name], "obs")

    @classmethod
    def restore(cls, record: Record, prediction: PredictionState) -> Loss:
        meta, obs = record.meta["loss"], prediction.obs
        per_row = {name: Column(record[name], obs) for name in meta["per_row"]}
        fields = (
            record.axis("action"),
            meta["bounds"] and tuple(meta["bounds"]),
            meta["constants"],
        )
        given = wrap(LossFunction, LossFunctionState(cls.name, None, *fields, per_row))
        return cls.bound(given, prediction.classes, obs, ({}, None)).tabulated()

    @property
    def bounds(self) -> Bounds | None:
        return state_of(self.given).bounds

    @property
    def has_amounts(self) -> bool:
        is_scale = self.classes is None and len(self.actions) > 2 and are_numbers(self.actions)
        return self.is_free or is_scale

    @property
    def n_draws(self) -> int | None:
        return next(map(len, self.drawn[0].values()), None)

    @property
    def draw_weights(self) -> np.ndarray | None:
        return self.drawn[1]

    def price(self, name: str, rows: Selector) -> np.ndarray:
        """Return one of its values, (obs, 1, 1)."""
        return self.by_row[name][rows][:, None, None]

    def numbers(self, outcome: np.ndarray) -> np.ndarray:
        """Turn the outcomes that a family simulates into those that `value` takes."""
        return outcome if self.classes is None else self.classes.to_numpy(float)[outcome]

    def on(self, part: Part) -> Outcomes:
        """Prepare for one block."""
        if self.classes is None:
            return Outcomes(part, None, self.effort)
        return Outcomes(part, self.numbers(np.arange(len(self.classes))), 0)

    def integrand(self, on: Outcomes, action: Action) -> Integrand:
        """Return an action's loss as a function of the outcome."""
        return lambda y: self.value(y, action, on.part.rows, on.part.draws)

    def by_draw(self, on: Outcomes, action: Action) -> np.ndarray:
        """Return an action's expected loss under each draw, (obs, 1, sample)."""
        return on.rule.per_draw([self.integrand(on, action)])

    def gather(
        self,
        prediction: PredictionState,
        compute: Callable[[Outcomes], np.ndarray],
        size: int,
        *,
        by_draw: bool = False,
    ) -> np.ndarray:
        """Collect an array (obs, size), in smaller blocks if it takes each draw's expected loss."""
        width = self.width if by_draw or self.n_draws else self.width_for(size)
        width = max(width, self.least_width(prediction))
        # Where only averages are held, larger blocks spare Python's own time.
        is_light = self.is_convex and width <= 3 and prediction.source.facts.width <= 4
        return prediction.collect(
            lambda rows: compute(self.on(Part(prediction, rows))),
            size,
            n_sample=max(1, prediction.n_sample // (4 if is_light and prediction.kernels() else 1)),
            description="Averaging losses",
            width=width,
        )

    def least_width(self, prediction: PredictionState) -> int:
        """Return how many values per draw a row takes, whatever is asked."""
        return 1

    def width_for(self, n_actions: int) -> int:
        """Return how many it takes to assess so many actions."""
        return n_actions

    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        with np.errstate(all="ignore"):
            on = self.on(part)
            if actions is not None and self.is_free:
                return np.hstack([self.by_draw(on, a[:, None, None]) for a in actions.T])
            wanted = np.arange(len(self.actions)) if actions is None else np.unique(actions)
            losses = np.hstack([self.by_draw(on, a) for a in self.actions[wanted].tolist()])
        if actions is None:
            return losses
        return np.take_along_axis(losses, np.searchsorted(wanted, actions)[..., None], axis=1)

    def realized(
        self, outcome: np.ndarray, rows: Selector, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        y, labels = self.numbers(outcome)[:, None], self.actions.tolist()
        n_sample = outcome.shape[1] if self.n_draws is None else len(np.arange(self.n_draws)[draws])
        losses = np.empty((len(choice), n_sample))
        if self.is_free:
            losses[:] = self.value(y, choice[:, None, None], rows, draws)[:, 0]
            return losses
        positions = np.arange(*rows.indices(len(self.obs))) if isinstance(rows, slice) else rows
        for action in np.unique(choice):
            own = choice == action
            losses[own] = self.value(y[own], labels[action], positions[own], draws)[:, 0]
        return losses

    def expected(self, prediction: PredictionState) -> np.ndarray:
        labels = self.actions.tolist()
        found = self.gather(
            prediction, lambda on: np.column_stack(self.assessed(on, labels)), len(labels) + 1
        )
        self.check_expected(found[:, :-1])
        warn_if_dominated(prediction, found[:, -1])
        return np.ascontiguousarray(found[:, :-1])

    def check_expected(self, expected: np.ndarray) -> None:
        """Refuse expected losses (obs, action) among which there is no choosing."""

    def expected_at(self, prediction: PredictionState, choices: np.ndarray) -> np.ndarray:
        def compute(on: Outcomes) -> np.ndarray:
            return self.assessed(on, list(choices[on.part.rows].T[..., None, None]))[0]

        if not self.is_free:
            return super().expected_at(prediction, choices)
        return self.gather(prediction, compute, choices.shape[1])

    def assess(self, prediction: Any, action: int | np.ndarray) -> Pair:
        def of(rows: slice) -> Action:
            if isinstance(action, np.ndarray):
                return action[rows, None, None]
            return self.actions[action : action + 1].tolist()[0]

        def compute(on: Outcomes) -> np.ndarray:
            return np.column_stack(self.assessed(on, [of(on.part.rows)]))

        if self.classes is None or self.n_draws:
            expected, is_unreliable = self.gather(prediction, compute, 2).T
            return expected, is_unreliable > 0
        table = self._by_class(of(ALL), prediction.n_obs)
        return mean_loss(prediction.average(), table)[:, 0], np.zeros(prediction.n_obs, bool)

    def free_spread(self, prediction: PredictionState, solved: Pair) -> np.ndarray:
        choice, expected = solved

        def compute(on: Outcomes) -> np.ndarray:
            rows = on.part.rows
            freedom = self.freedom(on, choice[rows, None, None])
            regret = (expected[rows] - self.least_if_known(on)).clip(0)
            return np.column_stack([freedom.value(on.part.weights), regret, freedom.choice_mcse])

        return self.gather(prediction, compute, 3, by_draw=True)

    def value_of_outcome(self, prediction: PredictionState, choice: np.ndarray) -> np.ndarray:
        def compute(on: Outcomes) -> np.ndarray:
            own = choice[on.part.rows, None, None]

            def regret(y: np.ndarray) -> np.ndarray:
                losses = [self.integrand(on, label)(y) for label in self.actions.tolist()]
                chosen = reduce(np.add, (np.where(own == a, losses[a], 0) for a in np.unique(own)))
                least = reduce(np.minimum, losses)
                return np.where(chosen == least, 0.0, chosen - least)

            return on.rule.mean(regret)[:, None]

        return self.gather(prediction, compute, 1)[:, 0]

    def solve(self, prediction: PredictionState) -> Pair:
        def compute(on: Outcomes) -> np.ndarray:
            best = self.best(on)
            refuse_rows(
                ~np.isfinite(best),
                prediction.obs[on.part.rows],
                "No action is best",
                "Every one that was tried has an infinite expected loss, or the outcome has no "
                "mean, or a price of zero makes ever more extreme actions better.",
            )
            return np.column_stack([best[:, 0], *self.assessed(on, [best])])

        if not self.is_free:
            return super().solve(prediction)
        choice, expected, is_unreliable = self.gather(prediction, compute, 3).T
        warn_if_dominated(prediction, is_unreliable)
        warn_if_held(prediction, choice, self.bounds)
        return choice.copy(), expected.copy()

    def best_single_action(
        self, prediction: PredictionState, solved: Pair, trials: np.ndarray
    ) -> float:
        if not self.is_free:
            return super().best_single_action(prediction, solved, trials)
        return self.best_single_number(prediction, solved[0], trials)

    def best_single_number(
        self, prediction: PredictionState, choice: np.ndarray, trials: np.ndarray
    ) -> float:
        """Find it between the rows' own choices."""
        return closed_in(partial(self.expected_at, prediction), choice, trials)


def largest_finite(means: np.ndarray) -> np.ndarray:
    """Return the size (obs, 1) of each row's largest finite expected loss."""
    return np.where(np.isfinite(means), np.abs(means), 0.0).max(axis=1, keepdims=True)


def warn_if_dominated(prediction: PredictionState, is_unreliable: np.ndarray) -> None:
    """Name the rows whose expected loss cannot be trusted."""
    if is_unreliable.any():
        warn(
            f"An expected loss is unreliable in {prediction.name_rows(is_unreliable)}: a few draws "
            "or the farthest tails dominate it, so the true one may be infinite. The choice of "
            "an absolute or linear loss with a free action is a quantile, and still holds; for "
            "any other, cap the loss or tighten the priors."
        )


def closed_in(
    expected_at: Callable[[np.ndarray], np.ndarray], choice: np.ndarray, trials: np.ndarray
) -> float:
    """Close in on the best amount for all rows, with several in each pass."""
    low, high = choice.min(), choice.max()
    precision = PRECISION * (high - low)
    while high > low:
        tried = np.linspace(low, high, _TRIED)
        expected = expected_at(np.broadcast_to(tried, (len(trials), _TRIED)))
        best = int(last_least(mean_over_trials(expected, trials)))
        if np.diff(tried).max() <= precision:
            return float(tried[best])
        low, high = tried[max(best - 1, 0)], tried[min(best + 1, _TRIED - 1)]
    return float(low)


def warn_if_held(prediction: PredictionState, choice: np.ndarray, bounds: Bounds | None) -> None:
    """Name the rows whose free action would go beyond a bound."""
    if bounds is not None and (is_held := np.isin(choice, bounds)).any():
        warn(
            f"The best action lies on a bound of {bounds} in {prediction.name_rows(is_held)}. "
            "Unless that is a true limit, widen `bounds`."
        )
