"""The average over several models' draws: each model's own average, by its share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.numbers.composite.stacked import Stacked
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._distributions.numbers.quantiles import Warp


class Pooled(Averaged):
    """Each part keeps its own kernels, and its own rule."""

    family: Stacked

    def __init__(self, family: Stacked, weights: np.ndarray, averaged: Callable) -> None:
        super().__init__(family, weights)
        self.shares: dict[int, np.ndarray] = {}  # (1 or obs,) of the parts that count
        self.parts: dict[int, Averaged] = {}
        for k, at in enumerate(family.places):
            share = weights[:, at].sum(axis=1, keepdims=True)
            if share.any():
                own = np.where(share > 0, weights[:, at] / share, 1 / len(at))
                self.shares[k], self.parts[k] = share[:, 0], averaged(family.parts[k], own)

    @property
    def is_tame(self) -> bool:
        return self.is_of_one_kind and all(part.is_tame for part in self.parts.values())

    @property
    def is_of_one_kind(self) -> bool:
        kinds = {(p.family.is_discrete, p.held_atoms is None) for p in self.parts.values()}
        return len(kinds) == 1

    def tails(self, y: np.ndarray) -> Pair:
        lower, upper = self.total(lambda k: self.parts[k].tails(y))
        return lower, upper

    def density(self, y: np.ndarray) -> np.ndarray:
        return self.total(lambda k: [self.parts[k].density(y)])[0]

    def probe(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lower, upper, density = self.total(lambda k: self.parts[k].probe(y))
        return lower, upper, density

    def partial_expectations(self, y: np.ndarray) -> Pair:
        excess, shortfall = self.total(lambda k: self.parts[k].partial_expectations(y))
        return excess, shortfall

    @cached_property
    def warp(self) -> Warp:
        warps = {k: part.warp for k, part in self.parts.items()}
        (centre,) = self.total(lambda k: [warps[k].centre])
        (variance,) = self.total(lambda k: [warps[k].scale ** 2 + (warps[k].centre - centre) ** 2])
        low, high = np.array([each[:2] for each in warps.values()]).swapaxes(0, 1)
        if not self.is_of_one_kind:  # so that a mass at an end lies on the line
            low, high = low - np.sqrt(variance), high + np.sqrt(variance)
        return Warp(np.fmin.reduce(low), np.fmax.reduce(high), centre, np.sqrt(variance))

    def total(self, of_part: Callable[[int], Any]) -> np.ndarray:
        """Weigh some arrays (obs, point) of each part by its share, with 0 × inf = 0."""
        terms = (
            np.where(share[:, None] > 0, share[:, None] * np.array(of_part(k)), 0.0)
            for k, share in self.shares.items()
        )
        return sum(terms, np.zeros(1))
