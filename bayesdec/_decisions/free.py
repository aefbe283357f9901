"""The state behind a Decision whose action is any number."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from bayesdec._core.io.record import Record
from bayesdec._core.result import Result
from bayesdec._decisions.state import DecisionState, NamedArrays


class FreeSpread(NamedTuple):
    """The uncertainty of such a decision, each (obs,)."""

    value_of_parameters: np.ndarray
    value_of_outcome: np.ndarray
    choice_mcse: np.ndarray


class FreeDecision(DecisionState):
    """Each row's number of least expected loss."""

    name = "free"

    @classmethod
    def restore(cls, record: Record, predictive: Result, **own: object) -> Self:
        spread = record.fields(FreeSpread) if "choice_mcse" in record else None
        return super().restore(record, predictive, known_spread=spread, **own)

    @property
    def is_priced(self) -> bool:
        return self.prediction.source.facts.has_draws and self.loss.is_available

    def with_choice(self, choice: np.ndarray) -> DecisionState:
        expected = self.expected_of(choice[:, None])[:, 0]
        return _Imposed(self.predictive, self.loss, choice, expected, best=self)

    def labels(self, choice: np.ndarray | None = None) -> np.ndarray:
        return self.choice if choice is None else choice

    def expected_of(self, choices: np.ndarray) -> np.ndarray:
        if not self.prediction.source.facts.has_draws:  # a file keeps those of its own choices
            return np.where(choices == self.choice[:, None], self.expected[:, None], np.nan)
        return self.loss.expected_at(self.prediction, choices)

    def own_expected(self) -> np.ndarray:
        return self.expected

    def uncertainty(self, z: float) -> NamedArrays:
        found = {name: values.copy() for name, values in self.spread()._asdict().items()}
        if self.prediction.follows_action:
            del found["value_of_outcome"]
        return found

    def spread(self) -> FreeSpread:
        """Compare each choice with what would be chosen knowing the draw, or the outcome."""
        if self.known_spread is None:
            solved = self.choice, self.expected
            self.known_spread = FreeSpread(*self.loss.free_spread(self.prediction, solved).T)
        return self.known_spread


@dataclass(eq=False)
class _Imposed(FreeDecision):
    """Amounts that were chosen under another loss, or under a limit."""

    best: FreeDecision = field(kw_only=True)  # each row's own best, which bracket the best for all

    def best_for_all(self, trials: np.ndarray) -> float:
        return self.best.best_for_all(trials)
