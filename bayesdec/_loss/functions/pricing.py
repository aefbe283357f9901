"""Pricing: a loss function that is matched to some rows, and its expectations for a block.

An action is a label, or numbers (obs, 1, 1 or sample) if it is free. Callers silence NumPy's
floating-point warnings.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._averaging.averaged import Averaged
from bayesdec._averaging.dominance import is_dominated
from bayesdec._averaging.rules import Integrand, Rule, rule_for
from bayesdec._base.arrays import refuse_rows
from bayesdec._families.numbers.given import Atoms
from bayesdec._forecast.forecasting import checked
from bayesdec._numerics.mcse import mean_mcse
from bayesdec._predictive.scored import Part
from bayesdec._predictive.source import ALL, Draws

CELLS = 100  # about so many values are held for each row and draw when a rule is asked by draw
_RARE, _HEAVIEST, _REMOTE = 0.02, 0.01, 1e-3  # shares of the row's largest expected loss


class Freedom(NamedTuple):
    """How the best free action of some rows varies with the draw."""

    saving: np.ndarray  # (obs, sample) what each draw's own best action would save
    choice_mcse: np.ndarray  # (obs,)


@dataclass(frozen=True, eq=False)
class Pricing(ABC):
    """The loss of any action under any outcome."""

    obs: pd.Index
    classes: pd.Index | None  # of a Predictive, whose outcomes are their positions

    @property
    def n_draws(self) -> int | None:
        return None

    @property
    def width(self) -> int:
        """How many values are held for each row and draw, when asked by draw."""
        return CELLS if self.classes is None else len(self.classes)

    @abstractmethod
    def value(
        self, y: np.ndarray, action: Any, rows: slice | np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        """Return the loss under outcomes (obs, point, sample), in which any length may be 1."""

    @abstractmethod
    def on(self, part: Part) -> "Priced":
        """Prepare for one block."""

    def numbers(self, outcome: np.ndarray) -> np.ndarray:
        """Turn the outcomes that a family simulates into those that `value` takes."""
        return outcome


class Priced(ABC):
    """Expected losses in one block. A subclass overrides what it has closed forms for."""

    def __init__(self, pricing: Any, part: Part) -> None:
        self.pricing, self.part = pricing, part
        family, weights = part.family, part.weights.values()
        if pricing.classes is not None:
            values = pricing.numbers(np.arange(len(pricing.classes)))[None, :, None].astype(float)
            family = Atoms(values, family.probabilities(), are_whole=bool((values % 1 == 0).all()))
        self.block: Averaged = checked(
            family, weights, part.whole.kernels(), part.whole.obs, part.rows
        )
        self._rule: Rule | None = None

    @property
    def rule(self) -> Rule:
        if self._rule is None:
            self._rule = rule_for(self.block)
        return self._rule

    def integrand(self, action: Any) -> Integrand:
        """Return an action's loss as a function of the outcome."""
        return lambda y: self.pricing.value(y, action, self.part.rows, self.part.draws)

    def by_draw(self, action: Any) -> np.ndarray:
        """Return an action's expected loss under each draw, (obs, 1, sample)."""
        return self.rule.per_draw([self.integrand(action)])

    def expected(self, actions: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected losses (obs, action), and mark the rows where one is unreliable."""
        assessed = [self.rule.assess(self.integrand(action)) for action in actions]
        means, rare, remote = (np.column_stack(each) for each in zip(*assessed, strict=True))
        refuse_rows(
            ~(means > -np.inf),
            self.pricing.obs[self.part.rows],
            "An expected loss does not exist, since the outcome's tails are too heavy for it,",
            "Give the loss a floor and a cap, or the model lighter tails.",
        )
        scale, is_finite = _scale(means), np.isfinite(means)
        is_doubtful = (is_finite & (remote > _REMOTE * scale)).any(axis=1)
        for j in np.flatnonzero((is_finite & (rare > _RARE * scale)).any(axis=0)).tolist():
            is_doubtful |= is_finite[:, j] & self.is_dominated(self.by_draw(actions[j]), scale)
        return means, is_doubtful

    def expected_from_draws(self, actions: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Do the same through `by_draw`, for a loss that is infinite only by heavy tails."""
        by_draw = [self.by_draw(action) for action in actions]
        means = np.hstack([self.block.average(each) for each in by_draw])
        dominated = [self.is_dominated(each, _scale(means)) for each in by_draw]
        return means, np.any(dominated, axis=0) | np.isinf(means).any(axis=1)

    def is_dominated(self, by_draw: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Mark where a few draws dominate an expected loss, by an amount that could matter."""
        values, weights = by_draw[:, 0], self.block.weights
        matters = (
            np.where(weights > 0, np.abs(values) * weights, 0).max(axis=1) > _HEAVIEST * scale[:, 0]
        )
        rows = np.flatnonzero(matters)
        matters[rows] = is_dominated(values[rows], weights if len(weights) == 1 else weights[rows])
        return matters

    def mcse(self, by_draw: np.ndarray) -> np.ndarray:
        """Return the Monte Carlo error (obs,) of the average of (obs, 1, sample)."""
        whole, shape = self.part.whole, self.block.family.shape
        if not whole.has_monte_carlo_error:
            return np.zeros(shape[0])
        return mean_mcse(
            np.broadcast_to(by_draw, shape)[:, 0], self.block.weights, whole.weights.n_chain
        )

    @abstractmethod
    def best(self) -> np.ndarray:
        """Return each row's best free action, (obs, 1, 1)."""

    @abstractmethod
    def freedom(self, choice: np.ndarray) -> Freedom:
        """Compare that `choice` with what each draw would choose."""

    @abstractmethod
    def least_if_known(self) -> np.ndarray:
        """Return the expected loss (obs,) of a free action that is chosen knowing the outcome."""


def _scale(means: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(means), np.abs(means), 0.0).max(axis=1, keepdims=True)
