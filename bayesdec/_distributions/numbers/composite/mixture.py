"""Mixture: one family, averaged over many values of its parameters within each draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy

from bayesdec._distributions.numbers.numeric import Numeric, Pair, Pick

_TOGETHER = 2**15  # distributions that are evaluated in one call
_KEPT = 2**20  # and that are kept; more are computed again for each question


@dataclass(frozen=True, eq=False)
class Mixture(Numeric):
    """Components are computed a few at a time, so that memory does not follow their number."""

    form: Callable[[np.ndarray], Numeric]
    scores_of: Callable[[int], np.ndarray]
    weights: np.ndarray  # (1 or obs, component, 1 or sample)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self._first.shape

    @property
    def is_discrete(self) -> bool:
        return self._first.is_discrete

    @property
    def sums_tails(self) -> bool:
        return self._first.sums_tails

    def select(self, pick: Pick) -> "Mixture":
        n_obs, _, n_sample = self.shape
        weights = np.broadcast_to(self.weights, (n_obs, self.weights.shape[1], n_sample))
        return Mixture(self.form, lambda k: pick(self.scores_of(k)), pick(weights))

    def unrolled(self) -> tuple[Numeric, np.ndarray]:
        """Return each component under each draw as a draw, and its share (1 or obs, sample)."""
        size, n_sample = self.weights.shape[1], self.shape[2]
        shares = np.broadcast_to(self.weights, (len(self.weights), size, n_sample))
        scores = np.concatenate([self.scores_of(k) for k in range(size)], axis=2)
        return self.form(scores), shares.reshape(len(shares), -1)

    def atoms(self) -> Any:
        """Take each of the components' equally many outcomes from one of them, by the weights."""
        if (atoms := self._first.atoms()) is None:
            return None
        values, (_, size, n_sample) = atoms.values, atoms.values.shape
        levels = (np.arange(size)[:, None] + np.random.default_rng(0).random(n_sample)) / size
        for k in range(1, self.weights.shape[1]):
            if (is_reached := levels >= self.weights[:, :k].sum(axis=1, keepdims=True)).any():
                values = np.where(is_reached, self.form(self.scores_of(k)).atoms().values, values)
        return replace(atoms, values=values)

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        return self._first.has_mass_at(y)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        return self._log_sum(lambda part, at: [part.log_pdf(at)], y)[0]

    def tails(self, y: np.ndarray) -> Pair:
        lower, upper = self._sum(lambda part, at: part.tails(at), y)
        return lower, upper

    def log_tails(self, y: np.ndarray) -> Pair:
        lower, upper = self._log_sum(lambda part, at: part.log_tails(at), y)
        return lower, upper

    def mean(self) -> np.ndarray:
        return self._sum(lambda part, _: [part.mean()])[0]

    def variance(self) -> np.ndarray:
        return self._sum(
            lambda part, mean: [part.variance() + (part.mean() - mean) ** 2], self.mean()
        )[0]

    def lacks_mean(self) -> np.ndarray:
        return self._first.lacks_mean()

    def partial_expectations(self, y: np.ndarray) -> Pair:
        excess, shortfall = self._sum(lambda part, at: part.partial_expectations(at), y)
        return excess, shortfall

    def is_invalid(self) -> np.ndarray:
        return self._sum(lambda part, _: [part.is_invalid()])[0] > 0

    def support(self) -> Pair:
        low, high = np.full((1, 1, 1), np.inf), np.full((1, 1, 1), -np.inf)
        for _, ends in self._evaluated(lambda part, _: part.support()):
            low, high = np.minimum(low, ends[0].min(axis=2)), np.maximum(high, ends[1].max(axis=2))
        return low, high

    def location_scale(self) -> Pair:
        def spread(part: Numeric, centre: np.ndarray) -> list[np.ndarray]:
            own, scale = part.location_scale()
            return [np.hypot(own - centre, scale)]

        centre = self._sum(lambda part, _: part.location_scale()[:1])[0]
        return centre, self._sum(spread, centre)[0]

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        uniform, passed = rng.random(self.shape), np.zeros((1, 1, 1))
        scores = self.scores_of(0)
        for k in range(1, self.weights.shape[1]):
            passed = passed + self.weights[:, k - 1 : k]
            is_reached = (uniform >= passed) & (self.weights[:, k : k + 1] > 0)
            scores = np.where(is_reached, self.scores_of(k), scores)
        return self.form(scores).simulate(rng)

    @cached_property
    def _first(self) -> Numeric:
        return self.form(self.scores_of(0))

    @cached_property
    def _kept(self) -> list[tuple[np.ndarray, Numeric]] | None:
        return (
            list(self._groups()) if np.prod(self.shape) * self.weights.shape[1] <= _KEPT else None
        )

    def _groups(self) -> Iterator[tuple[np.ndarray, Numeric]]:
        """Yield a few components' weights, and their distributions end to end along the draws."""
        size, step = self.weights.shape[1], max(1, _TOGETHER // int(np.prod(self.shape)))
        for start in range(0, size, step):
            scores = [self.scores_of(k) for k in range(start, min(start + step, size))]
            yield self.weights[:, start : start + step], self.form(np.concatenate(scores, axis=2))

    def _evaluated(
        self, values_of: Callable, y: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield weights and values, both (value, obs, point, component, sample)."""
        n_obs, _, n_sample = self.shape
        for weights, part in self._kept or self._groups():
            size = weights.shape[1]
            at = np.tile(y, size) if y is not None and y.shape[2] > 1 else y
            values = np.stack(np.broadcast_arrays(*values_of(part, at), np.empty(part.shape))[:-1])
            yield weights[None, :, None], values.reshape(len(values), n_obs, -1, size, n_sample)

    def _sum(
        self, values_of: Callable[[Numeric, Any], Any], y: np.ndarray | None = None
    ) -> np.ndarray:
        terms = (np.where(w > 0, w * v, 0.0).sum(axis=3) for w, v in self._evaluated(values_of, y))
        return reduce(np.add, terms)

    def _log_sum(self, values_of: Callable[[Numeric, Any], Any], y: np.ndarray) -> np.ndarray:
        terms = (
            scipy.special.logsumexp(np.log(w) + v, axis=3) for w, v in self._evaluated(values_of, y)
        )
        return reduce(np.logaddexp, terms)


def joined(parts: Sequence[tuple[np.ndarray, Numeric]], n_obs: int) -> Numeric:
    """Put each block at its positions; a later one replaces an earlier."""
    mixtures = [(rows, _as_mixture(block)) for rows, block in parts]
    form, size = mixtures[0][1].form, max(each.weights.shape[1] for _, each in mixtures)

    def scores_of(k: int) -> np.ndarray:
        found = [
            (rows, each.scores_of(min(k, each.weights.shape[1] - 1))) for rows, each in mixtures
        ]
        scores = np.empty((n_obs, *found[0][1].shape[1:]))
        for rows, own in found:
            scores[rows] = own
        return scores

    if size == 1:
        return form(scores_of(0))
    weights = np.zeros((n_obs, size, 1))
    for rows, each in mixtures:
        weights[rows] = 0
        weights[rows, : each.weights.shape[1]] = each.weights
    return Mixture(form, scores_of, weights)


def _as_mixture(block: Numeric) -> Mixture:
    if isinstance(block, Mixture):
        return block
    if (flat := block.flattened()) is None:
        raise TypeError(f"A {type(block).__name__} around a mixture cannot be joined.")
    return Mixture(flat[0], lambda _: flat[1], np.ones((1, 1, 1)))
