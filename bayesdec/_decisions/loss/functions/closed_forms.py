"""The squared and the linear loss, whose expectations and best actions have closed forms."""

from bisect import bisect
from collections.abc import Sequence
from functools import cache

import numpy as np
import scipy

from bayesdec._core.arrays import refuse_rows
from bayesdec._decisions.loss.functions.base import (
    PRECISION,
    Action,
    Freedom,
    FunctionLoss,
    largest_finite,
)
from bayesdec._decisions.loss.functions.outcomes import Outcomes
from bayesdec._decisions.loss.loss import mean_over_trials
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._distributions.numbers.quantiles import TIED, normal_score
from bayesdec._predictions.source import ALL, Draws, Selector
from bayesdec._predictions.state import PredictionState

_HELD = 2**21  # rows × draws, up to which a search keeps its blocks between passes
_LEVELS = (np.arange(32) + 0.5) / 32  # of equally likely errors of a cdf, in its mcse


class ClosedFormLoss(FunctionLoss):
    """It is zero where the action is the outcome, and infinite only by heavy tails."""

    is_convex = True

    @property
    def width(self) -> int:
        return 8 + len(self.actions)

    def assessed(self, on: Outcomes, actions: Sequence[Action]) -> Pair:
        by_draw = [self.by_draw(on, action) for action in actions]
        means = np.hstack([on.block.average(each) for each in by_draw])
        dominated = [on.is_dominated(each, largest_finite(means)) for each in by_draw]
        return means, np.any(dominated, axis=0) | np.isinf(means).any(axis=1)

    def best_amounts(self, prediction: PredictionState) -> np.ndarray:
        return self.gather(prediction, lambda on: self.best(on)[:, 0], 1)[:, 0]

    def check_expected(self, expected: np.ndarray) -> None:
        refuse_rows(
            np.isinf(expected).all(axis=1),
            self.obs,
            "Every action's expected loss is infinite, since the outcome's tails are too heavy,",
            "Leave the action free, or write a loss with a cap.",
        )

    def least_if_known(self, on: Outcomes) -> np.ndarray:
        return np.zeros(on.block.family.shape[0])

    def _completed(self, on: Outcomes, closed: np.ndarray, action: Action) -> np.ndarray:
        """Integrate where the family has no closed form."""
        closed = np.broadcast_to(closed, on.block.family.shape)
        is_open = np.isnan(closed) & (on.block.weights[:, None] > 0)
        return (
            np.where(is_open, FunctionLoss.by_draw(self, on, action), closed)
            if is_open.any()
            else closed
        )


class SquaredLoss(ClosedFormLoss):
    """(outcome - action)²."""

    name = "squared"

    def value(
        self, y: np.ndarray, action: Action, rows: Selector, draws: Draws = ALL
    ) -> np.ndarray:
        return (y - action) ** 2

    def by_draw(self, on: Outcomes, action: Action) -> np.ndarray:
        means, variances = on.moments
        return self._completed(on, _sum(variances, (means - action) ** 2), action)

    def best(self, on: Outcomes) -> np.ndarray:
        return on.block.average(on.moments[0])[..., None]

    def freedom(self, on: Outcomes, choice: np.ndarray) -> Freedom:
        return Freedom((on.moments[0] - choice)[:, 0] ** 2, on.mcse(on.moments[0]))

    def best_single_number(
        self, prediction: PredictionState, choice: np.ndarray, trials: np.ndarray
    ) -> float:
        """Average the rows' means, from which a budget may have moved the choices."""
        means = self.best_amounts(prediction) if prediction.source.facts.has_draws else choice
        return float(mean_over_trials(means, trials))


class LinearLoss(ClosedFormLoss):
    """A price for each unit by which the action is `under` the outcome, or `over` it."""

    name = "linear"

    def check(self) -> None:
        super().check()
        is_free = (self.by_row["under"] == 0) & (self.by_row["over"] == 0)
        problem = "`under` and `over` are both zero"
        remedy = "Then no action is better than another."
        refuse_rows(is_free[: len(self.obs)], self.obs, problem, remedy)

    def value(
        self, y: np.ndarray, action: Action, rows: Selector, draws: Draws = ALL
    ) -> np.ndarray:
        return self._charge((action - y).clip(0), (y - action).clip(0), rows)

    def best_single_number(
        self, prediction: PredictionState, choice: np.ndarray, trials: np.ndarray
    ) -> float:
        """Find where the total of linear losses starts to rise, which takes only their tails."""
        held: dict[int, Outcomes] = {}  # a small job's blocks, which keep their compressed draws

        @cache
        def slope(action: float) -> float:
            def compute(on: Outcomes) -> np.ndarray:
                if prediction.n_obs * prediction.n_sample <= _HELD:
                    on = held.setdefault(on.part.rows.start, on)
                prices = (self.price(name, on.part.rows)[:, 0] for name in ("over", "under"))
                return np.hstack(
                    list(map(np.multiply, prices, on.block.tails(np.full((1, 1), 1.0 * action))))
                )

            rise, fall = mean_over_trials(self.gather(prediction, compute, 2), trials)
            return rise - fall * (1 + TIED)

        low, high = choice.min(), choice.max()
        if not (choice % 1).any() and high - low < 2**53:
            counts = range(int(low), int(high))
            high = low + bisect(counts, False, key=lambda count: slope(count) > 0)
            if high == low or slope(min(high - PRECISION, np.nextafter(high, low))) <= 0:
                return high
            low = high - 1  # the choices were whole by chance
        if slope(low) > 0 or slope(high) <= 0:
            return low if slope(low) > 0 else high
        return scipy.optimize.brentq(slope, low, high, xtol=PRECISION**2 * (high - low))

    def by_draw(self, on: Outcomes, action: Action) -> np.ndarray:
        parts = on.block.family.partial_expectations(_as_points(action))
        return self._completed(on, self._charge(*parts, on.part.rows), action)

    def assessed(self, on: Outcomes, actions: Sequence[Action]) -> Pair:
        if not on.block.is_tame:
            return super().assessed(on, actions)
        at = np.hstack([_as_points(action)[..., 0] for action in actions])
        expected = self._charge(*on.block.partial_expectations(at), on.part.rows)
        return expected, np.zeros(len(expected), bool)

    def best(self, on: Outcomes) -> np.ndarray:
        return self._quantile(on, *self._tails(on))[..., None]

    def freedom(self, on: Outcomes, choice: np.ndarray) -> Freedom:
        family, tails = on.block.family, self._tails(on)
        lower, upper = (each[..., None] for each in tails)
        own = self._or_an_end(
            family.quantile(normal_score(lower, upper)), lower, upper, *family.support()
        )
        saving = self.by_draw(on, choice) - self.by_draw(on, own)
        # Only a count can stay where it is until the cdf is off by more than its error.
        shifts = (
            scipy.special.ndtri(_LEVELS) / scipy.special.ndtri(_LEVELS).std()
            if family.is_discrete
            else np.array([-1.0, 1.0])
        )
        error = on.mcse(family.tails(choice)[0])[:, None]
        reach = 0.99 * np.minimum(*tails)
        moved = (error * shifts).clip(-reach, reach)
        others = self._quantile(on, tails[0] + moved, tails[1] - moved)
        return Freedom(saving[:, 0], np.where(np.isinf(error[:, 0]), np.inf, others.std(axis=1)))

    def _quantile(self, on: Outcomes, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Find where the cdf passes a level; where it stays at that, the larger outcome."""
        is_inner = (lower > 0) & (upper > 0)
        found = on.block.quantile(np.where(is_inner, normal_score(lower, upper) + TIED, 0.0))
        return found if is_inner.all() else self._or_an_end(found, lower, upper, *on.block.warp[:2])

    @staticmethod
    def _or_an_end(
        found: np.ndarray, lower: np.ndarray, upper: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        return np.where(lower == 0, low, np.where(upper == 0, high, found))

    def _tails(self, on: Outcomes) -> Pair:
        """Return the probabilities (obs, 1) below and above the best action."""
        under, over = (self.price(name, on.part.rows)[:, 0] for name in ("under", "over"))
        return under / (under + over), over / (under + over)

    def _charge(self, excess: np.ndarray, shortfall: np.ndarray, rows: Selector) -> np.ndarray:
        """Price arrays whose first axis is the rows, with 0 × inf = 0."""
        shape = (-1, *[1] * (excess.ndim - 1))
        under, over = (self.price(name, rows).reshape(shape) for name in ("under", "over"))
        return _sum(np.where(over > 0, over * excess, 0), np.where(under > 0, under * shortfall, 0))


class AbsoluteLoss(LinearLoss):
    """Both prices are 1."""

    name = "absolute"


def _sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Add two losses. If one is infinite, so is the sum, though the other has no closed form."""
    return np.where(np.isposinf(first) | np.isposinf(second), np.inf, first + second)


def _as_points(action: Action) -> np.ndarray:
    return np.array(action, float, ndmin=3)
