"""FiniteMixture: a few components, each of any family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from bayesdec._distributions.numbers.numeric import Form, Numeric, Pair, Pick

_WHOLE = 1e-5  # by which the weights may miss 1, as PyMC allows


@dataclass(frozen=True, eq=False)
class FiniteMixture(Numeric):
    """Weights, and a block for each component."""

    weights: np.ndarray  # (obs, component, sample)
    parts: Sequence[Numeric]

    name, n_parts = "mixture", None

    @classmethod
    def n_own(cls, form: Form) -> int:
        return len(form.parts)

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> Numeric:
        ends = np.cumsum([len(form.parts), *(part.n_parameters for part in form.parts)])
        parts = [part.of(parameters[ends[k] : ends[k + 1]]) for k, part in enumerate(form.parts)]
        return cls(np.concatenate(parameters[: ends[0]], axis=1), parts)

    def flattened(self) -> tuple[Form, np.ndarray] | None:
        parts: list[Any] = [part.flattened() for part in self.parts]
        forms, parameters = zip(*parts, strict=True)
        return Form(self.name, forms), np.concatenate([self.weights, *parameters], axis=1)

    def validated(self) -> Self:
        total = self.weights.sum(axis=1, keepdims=True)
        is_valid = (np.abs(total - 1) < _WHOLE) & (self.weights >= 0)
        return replace(self, weights=np.where(is_valid, self.weights / total, np.nan))

    def select(self, pick: Pick) -> Self:
        return type(self)(pick(self.weights), [part.select(pick) for part in self.parts])

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.parts[0].shape

    @property
    def is_discrete(self) -> bool:
        return all(part.is_discrete for part in self.parts)

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        return self._sum(lambda part: [part.has_mass_at(y)])[0] > 0

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        is_mass = self.has_mass_at(y)  # beside which a density counts for nothing
        return self._log_sum(
            lambda part: [np.where(is_mass & ~part.has_mass_at(y), -np.inf, part.log_pdf(y))]
        )[0]

    def tails(self, y: np.ndarray) -> Pair:
        lower, upper = self._sum(lambda part: part.tails(y))
        return lower, upper

    def log_tails(self, y: np.ndarray) -> Pair:
        lower, upper = self._log_sum(lambda part: part.log_tails(y))
        return lower, upper

    def mean(self) -> np.ndarray:
        return self._sum(lambda part: [part.mean()])[0]

    def variance(self) -> np.ndarray:
        mean = self.mean()
        return self._sum(lambda part: [part.variance() + (part.mean() - mean) ** 2])[0]

    def lacks_mean(self) -> np.ndarray:
        return self._sum(lambda part: [part.lacks_mean()])[0] > 0

    def partial_expectations(self, y: np.ndarray) -> Pair:
        excess, shortfall = self._sum(lambda part: part.partial_expectations(y))
        return excess, shortfall

    def is_invalid(self) -> np.ndarray:
        return self._sum(lambda part: [part.is_invalid()])[0] != 0

    def support(self) -> Pair:
        ends = np.broadcast_arrays(*(end for part in self.parts for end in part.support()))
        return np.fmin.reduce(ends), np.fmax.reduce(ends)

    def location_scale(self) -> Pair:
        found = {part: part.location_scale() for part in self.parts}
        centre = self._sum(lambda part: found[part][:1])[0]
        scale = self._sum(lambda part: [np.hypot(found[part][0] - centre, found[part][1])])[0]
        return centre, scale

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        passed = self.weights[:, :-1].cumsum(axis=1) <= rng.random(self.shape)
        outcomes = np.stack([part.simulate(rng) for part in self.parts], axis=1)
        return np.take_along_axis(outcomes, passed.sum(axis=1, keepdims=True), axis=1)[:, 0]

    def _terms(self, values_of: Callable[[Numeric], Any]) -> Pair:
        """Return weights and values, both (component, value, obs, point, sample)."""
        values = [value for part in self.parts for value in values_of(part)]
        stacked = np.stack(np.broadcast_arrays(*values, np.empty(self.shape))[:-1])
        weights = np.moveaxis(self.weights, 1, 0)[:, None, :, None]
        return weights, stacked.reshape(
            len(self.parts), len(values) // len(self.parts), *stacked.shape[1:]
        )

    def _sum(self, values_of: Callable[[Numeric], Any]) -> np.ndarray:
        weights, values = self._terms(values_of)
        return np.where(weights == 0, 0.0, weights * values).sum(axis=0)

    def _log_sum(self, values_of: Callable[[Numeric], Any]) -> np.ndarray:
        weights, values = self._terms(values_of)
        terms = np.where(weights == 0, -np.inf, np.log(weights) + values)
        return scipy.special.logsumexp(terms, axis=0)
