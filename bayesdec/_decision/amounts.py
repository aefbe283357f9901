"""Amounts: the state behind a Decision whose action is any number."""

from bisect import bisect
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from bayesdec._base.arrays import read_only
from bayesdec._base.result import Result
from bayesdec._decision.decided import Columns, Decided, mean_over_trials
from bayesdec._families.numbers.search import TIED
from bayesdec._loss.functions.free import FreeLoss
from bayesdec._loss.functions.named import Linear, Squared
from bayesdec._loss.functions.pricing import Priced
from bayesdec._numerics.ties import last_least

_TRIED, _PRECISION = 7, 5e-4  # actions in a pass, and the last step as a share of the first range


class FreeSpread(NamedTuple):
    """The uncertainty of such a decision, each (obs,)."""

    value_of_parameters: np.ndarray
    value_of_outcome: np.ndarray
    choice_mcse: np.ndarray


@dataclass(eq=False)
class Amounts(Decided):
    """Each row's number of least expected loss."""

    predictive: Result
    loss: FreeLoss
    choice: np.ndarray
    expected: np.ndarray  # (obs,)
    known_spread: FreeSpread | None = None

    def __post_init__(self) -> None:
        read_only(self.choice)
        read_only(self.expected)

    def labels(self, choice: np.ndarray | None = None) -> np.ndarray:
        return self.choice if choice is None else choice

    def expected_of(self, choices: np.ndarray) -> np.ndarray:
        if not self.prediction.source.has_draws:  # a file has kept only those of its own choices
            return np.where(choices == self.choice[:, None], self.expected[:, None], np.nan)
        return self.loss.expected_at(self.prediction, choices)

    def best_for_all(self, trials: np.ndarray) -> float:
        """Close in on it between the rows' own choices, with several actions in each pass."""
        if isinstance(self.loss.pricing, Squared):
            return float(mean_over_trials(self.choice, trials))
        low, high = self.choice.min(), self.choice.max()
        if isinstance(self.loss.pricing, Linear):
            return self._turning_point(low, high, trials)
        precision = _PRECISION * (high - low)
        while high > low:
            tried = np.linspace(low, high, _TRIED)
            means = mean_over_trials(
                self.expected_of(np.broadcast_to(tried, (len(trials), len(tried)))), trials
            )
            best = int(last_least(means))
            if np.diff(tried).max() <= precision:
                return float(tried[best])
            low, high = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
        return float(low)

    def _turning_point(self, low: float, high: float, trials: np.ndarray) -> float:
        """Find where the total of linear losses starts to rise, which takes only their tails."""
        from scipy import optimize

        @cache
        def slope(action: float) -> float:
            def compute(priced: Priced) -> np.ndarray:
                pricing, rows = priced.pricing, priced.part.rows
                lower, upper = priced.block.tails(np.full((1, 1), float(action)))
                return np.hstack(
                    [pricing.over[rows, None] * lower, pricing.under[rows, None] * upper]
                )

            rise, fall = mean_over_trials(self.loss.gather(self.prediction, compute, 2), trials)
            return rise - fall * (1 + TIED)

        if not (self.choice % 1).any() and high - low < 2**53:
            counts = range(int(low), int(high))
            high = low + bisect(counts, False, key=lambda count: slope(count) > 0)
            if high == low or slope(min(high - _PRECISION, np.nextafter(high, low))) <= 0:
                return high
            low = high - 1  # the choices were whole by chance
        if slope(low) > 0 or slope(high) <= 0:
            return low if slope(low) > 0 else high
        return optimize.brentq(slope, low, high, xtol=_PRECISION**2 * (high - low))

    def own_expected(self) -> np.ndarray:
        return self.expected

    def uncertainty(self, z: float) -> Columns:
        return {name: values.copy() for name, values in self.spread()._asdict().items()}

    def spread(self) -> FreeSpread:
        """Compare each choice with what would be chosen knowing the draw, or the outcome."""

        def compute(priced: Priced) -> np.ndarray:
            rows = priced.part.rows
            saving, mcse = priced.freedom(self.choice[rows, None, None])
            # A draw whose expected loss is infinite whatever the action has nothing to compare.
            saving = priced.block.average(np.nan_to_num(saving, posinf=np.inf).clip(0)[:, None])
            return np.column_stack(
                [saving, (self.expected[rows] - priced.least_if_known()).clip(0), mcse]
            )

        if self.known_spread is None:
            self.known_spread = FreeSpread(
                *self.loss.gather(self.prediction, compute, 3, by_draw=True).T
            )
        return self.known_spread
