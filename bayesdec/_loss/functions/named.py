"""The squared and the linear loss, whose expectations and best actions have closed forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayesdec._averaging.moments import means
from bayesdec._families.numbers.search import TIED
from bayesdec._families.numbers.warp import normal_score
from bayesdec._loss.functions.pricing import Freedom, Priced, Pricing
from bayesdec._predictive.scored import Part
from bayesdec._predictive.source import ALL, Draws

_LEVELS = (np.arange(32) + 0.5) / 32  # of equally likely errors of a cdf, in its mcse


@dataclass(frozen=True, eq=False)
class _Named(Pricing):
    @property
    def width(self) -> int:
        return 8

    def numbers(self, outcome: np.ndarray) -> np.ndarray:
        return outcome if self.classes is None else self.classes.to_numpy(float)[outcome]


@dataclass(frozen=True, eq=False)
class Squared(_Named):
    """(outcome - action)²."""

    def value(
        self, y: np.ndarray, action: Any, rows: slice | np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        return (y - action) ** 2

    def on(self, part: Part) -> Priced:
        return _PricedSquared(self, part)


@dataclass(frozen=True, eq=False)
class Linear(_Named):
    """A price for each unit by which the action is under the outcome, or over it; each (obs,)."""

    under: np.ndarray
    over: np.ndarray

    def value(
        self, y: np.ndarray, action: Any, rows: slice | np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        return self.price((action - y).clip(0), (y - action).clip(0), rows)

    def price(
        self, excess: np.ndarray, shortfall: np.ndarray, rows: slice | np.ndarray
    ) -> np.ndarray:
        """Charge for gaps whose first axis is the rows, with 0 × inf = 0."""
        under, over = (
            each[rows].reshape(-1, *[1] * (excess.ndim - 1)) for each in (self.under, self.over)
        )
        return _sum(np.where(over > 0, over * excess, 0), np.where(under > 0, under * shortfall, 0))

    def on(self, part: Part) -> Priced:
        return _PricedLinear(self, part)


class _Closed(Priced):
    def expected(self, actions: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        return self.expected_from_draws(actions)

    def least_if_known(self) -> np.ndarray:
        return np.zeros(self.block.family.shape[0])

    def _completed(self, closed: np.ndarray, action: Any) -> np.ndarray:
        """Integrate where the family has no closed form."""
        closed = np.broadcast_to(closed, self.block.family.shape)
        is_open = np.isnan(closed) & (self.block.weights[:, None] > 0)
        return np.where(is_open, Priced.by_draw(self, action), closed) if is_open.any() else closed


class _PricedSquared(_Closed):
    def __init__(self, pricing: Squared, part: Part) -> None:
        super().__init__(pricing, part)
        self._means, self._variances = means(self.block), self.block.family.variance()

    def by_draw(self, action: Any) -> np.ndarray:
        return self._completed(_sum(self._variances, (self._means - action) ** 2), action)

    def best(self) -> np.ndarray:
        return self.block.average(self._means)[..., None]

    def freedom(self, choice: np.ndarray) -> Freedom:
        return Freedom((self._means - choice)[:, 0] ** 2, self.mcse(self._means))


class _PricedLinear(_Closed):
    def __init__(self, pricing: Linear, part: Part) -> None:
        super().__init__(pricing, part)
        under, over = (each[part.rows, None] for each in (pricing.under, pricing.over))
        self._tails = under / (under + over), over / (under + over)

    def by_draw(self, action: Any) -> np.ndarray:
        gaps = self.block.family.gaps(_as_points(action))
        return self._completed(self.pricing.price(*gaps, self.part.rows), action)

    def expected(self, actions: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        if not self.block.is_tame:
            return self.expected_from_draws(actions)
        at = np.hstack([_as_points(action)[..., 0] for action in actions])
        expected = self.pricing.price(*self.block.gaps(at), self.part.rows)
        return expected, np.zeros(len(expected), bool)

    def best(self) -> np.ndarray:
        return self._quantile(*self._tails)[..., None]

    def freedom(self, choice: np.ndarray) -> Freedom:
        family, (lower, upper) = self.block.family, (each[..., None] for each in self._tails)
        own = self._or_an_end(
            family.quantile(normal_score(lower, upper)), lower, upper, *family.support()
        )
        saving = self.by_draw(choice) - self.by_draw(own)
        # Only a count can stay where it is until the cdf is off by more than its error.
        shifts = (
            scipy.special.ndtri(_LEVELS) / scipy.special.ndtri(_LEVELS).std()
            if family.is_discrete
            else np.array([-1.0, 1.0])
        )
        error = self.mcse(family.tails(choice)[0])[:, None]
        reach = 0.99 * np.minimum(*self._tails)
        moved = (error * shifts).clip(-reach, reach)
        others = self._quantile(self._tails[0] + moved, self._tails[1] - moved)
        return Freedom(saving[:, 0], np.where(np.isinf(error[:, 0]), np.inf, others.std(axis=1)))

    def _quantile(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Find where the cdf passes a level; where it stays at that, the larger outcome."""
        is_inner = (lower > 0) & (upper > 0)
        found = self.block.quantile(np.where(is_inner, normal_score(lower, upper) + TIED, 0.0))
        return (
            found if is_inner.all() else self._or_an_end(found, lower, upper, *self.block.warp[:2])
        )

    @staticmethod
    def _or_an_end(
        found: np.ndarray, lower: np.ndarray, upper: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        return np.where(lower == 0, low, np.where(upper == 0, high, found))


def _sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Add two losses. If one is infinite, so is the sum, though the other has no closed form."""
    return np.where(np.isposinf(first) | np.isposinf(second), np.inf, first + second)


def _as_points(action: Any) -> np.ndarray:
    return np.array(action, float, ndmin=3)
