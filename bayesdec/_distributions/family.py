"""Family: the interface of an outcome's distributions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """A block of distributions of one family: one for each of a few rows, under each draw.

    The fields of a subclass are its parameters. Each is an array with the rows on its first axis
    and the draws on its last, so that a row's draws are contiguous.
    """

    @abstractmethod
    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        """Return the log density or mass (obs, sample) of each row's `outcome` (obs,)."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        """Draw an outcome for each row and draw, (obs, sample)."""

    def simulate_often(self, rng: np.random.Generator, times: int) -> np.ndarray:
        """Do that several times, end to end: (obs, times × sample)."""
        return np.hstack([self.simulate(rng) for _ in range(times)])

    def validated(self) -> Self:
        """Make the parameters NaN where they are impossible."""
        return self

    def select(self, pick: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Keep the rows or draws that `pick` takes from each parameter."""
        return replace(self, **{f.name: pick(getattr(self, f.name)) for f in fields(self)})
