"""Distributions that are known by many simulated outcomes under each draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from bayesdec._distributions.numbers.given import Atoms
from bayesdec._distributions.numbers.numeric import FAMILIES, Form, Numeric, Pair
from bayesdec._distributions.numbers.parametric import Parametric

_FEWEST, _IN_ALL = 256, 2**18  # outcomes of a row: under each draw, and under all


class Sample(Atoms):
    """Equally likely outcomes (obs, outcome, sample), which stand for a smoother distribution."""

    @classmethod
    def of(cls, values: np.ndarray, *, are_whole: bool) -> Self:
        return cls(values, np.full((1, values.shape[1], 1), 1 / values.shape[1]), are_whole)

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> Numeric:
        return cls.of(np.concatenate(parameters, axis=1), are_whole=form.name == "sampled_counts")

    def flattened(self) -> tuple[Form, np.ndarray]:
        return Form("sampled_counts" if self.are_whole else "sampled"), self.values

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        return np.full(np.broadcast_shapes(self.shape, y.shape), np.nan)

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        at = rng.integers(self.values.shape[1], size=self.shape)
        return np.take_along_axis(self.values, at, axis=1)[:, 0]


FAMILIES.update(dict.fromkeys(["sampled", "sampled_counts"], Sample))


class Simulator(Protocol):
    """A model's own code for a distribution. Its arguments are vectors of one length."""

    name: str
    is_discrete: bool
    seed: int

    def simulate(self, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray: ...

    def log_pdf(self, y: np.ndarray, *parameters: np.ndarray) -> np.ndarray: ...


def n_simulations(n_sample: int) -> int:
    """Return how many outcomes are simulated under each of so many draws."""
    return max(_FEWEST, _IN_ALL // n_sample)


@dataclass(frozen=True, eq=False)
class Simulations(Parametric):
    """Every row uses the same random numbers, so its answer does not depend on the other rows."""

    simulator: Simulator

    name = "simulator"

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> Numeric:
        return cls(parameters, form.distribution)

    def flattened(self) -> tuple[Form, np.ndarray]:
        return Form(self.name, (), self.simulator), super().flattened()[1]

    def validated(self) -> Self:
        return self

    @property
    def is_discrete(self) -> bool:
        return self.simulator.is_discrete

    def atoms(self) -> Sample:
        return self._sample

    def is_invalid(self) -> np.ndarray:
        return self._sample.is_invalid()

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        y, *parameters = np.broadcast_arrays(y, *self.parameters)
        return self.simulator.log_pdf(y.ravel(), *map(np.ravel, parameters)).reshape(y.shape)

    def tails(self, y: np.ndarray) -> Pair:
        return self._sample.tails(y)

    def log_tails(self, y: np.ndarray) -> Pair:
        return self._sample.log_tails(y)

    def mean(self) -> np.ndarray:
        return self._sample.mean()

    def variance(self) -> np.ndarray:
        return self._sample.variance()

    def partial_expectations(self, y: np.ndarray) -> Pair:
        return self._sample.partial_expectations(y)

    def support(self) -> Pair:
        return self._sample.support()

    def quantile(self, z: np.ndarray) -> np.ndarray:
        return self._sample.quantile(z)

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return self.simulator.simulate(rng, *map(np.ravel, self.parameters)).reshape(
            self.shape[::2]
        )

    @cached_property
    def _sample(self) -> Sample:
        (n_obs, _, n_sample), simulator = self.shape, self.simulator
        values = np.empty((n_obs, size := n_simulations(n_sample), n_sample))
        for row, own in enumerate(values):
            parameters = (np.tile(each[row, 0], size) for each in self.parameters)
            rng = np.random.default_rng(simulator.seed)
            own[:] = simulator.simulate(rng, *parameters).reshape(own.shape)
        return Sample.of(values, are_whole=self.is_discrete)
