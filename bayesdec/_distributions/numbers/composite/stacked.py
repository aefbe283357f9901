"""Stacked: a block whose draws come from several models, each with a family of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesdec._distributions.numbers.composite.finite_mixture import FiniteMixture
from bayesdec._distributions.numbers.given import Atoms
from bayesdec._distributions.numbers.numeric import Form, Numeric, Pair, Pick


@dataclass(frozen=True, eq=False)
class Stacked(Numeric):
    """Flattened, a draw has its part's number, how many parameters that takes, and those."""

    parts: Sequence[Numeric]
    which: np.ndarray  # (sample,) the part that each draw is from

    name, n_parts = "stacked", None

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> Numeric:
        which, widths = (each[0, 0].astype(np.intp) for each in parameters[:2])
        present, codes = np.unique(which, return_inverse=True)
        parts = [
            form.parts[k].of([each[..., at] for each in parameters[2 : 2 + widths[at][0]]])
            for k in present
            for at in [which == k]
        ]
        return cls(parts, codes)

    def flattened(self) -> tuple[Form, np.ndarray] | None:
        flat: list[Any] = [part.flattened() for part in self.parts]
        if None in flat:
            return None
        forms, scores = zip(*flat, strict=True)
        widths = np.array([own.shape[1] for own in scores])
        values = np.zeros((self.shape[0], 2 + widths.max(), len(self.which)))
        values[:, 0], values[:, 1] = self.which, widths[self.which]
        for own, at in zip(scores, self.places, strict=True):
            values[:, 2 : 2 + own.shape[1], at] = own
        return Form(self.name, forms), values

    @cached_property
    def places(self) -> list[np.ndarray]:
        """The positions of each part's draws."""
        return [np.flatnonzero(self.which == k) for k in range(len(self.parts))]

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.parts[0].shape[0], 1, len(self.which)

    @property
    def is_discrete(self) -> bool:
        return all(part.is_discrete for part in self.parts)

    def each(self, change: Callable[[Numeric], Numeric]) -> Numeric:
        return replace(self, parts=[part.each(change) for part in self.parts])

    def select(self, pick: Pick) -> Any:
        """If the draws move, each entry becomes a mixture that gives one part all the weight."""
        axes = np.indices(self.shape, sparse=True)
        rows, _, draws = (pick(np.broadcast_to(axis, self.shape)) for axis in axes)
        if draws.shape[2] == len(self.which) and (draws == axes[2]).all():
            return replace(self, parts=[part.select(pick) for part in self.parts])

        def picked(own: np.ndarray, values: np.ndarray) -> np.ndarray:
            return values[rows, np.arange(values.shape[1])[:, None], own]

        parts = [
            part.select(partial(picked, np.searchsorted(at, draws).clip(max=len(at) - 1)))
            for part, at in zip(self.parts, self.places, strict=True)
        ]
        return FiniteMixture(1.0 * (self.which[draws] == np.arange(len(parts))[:, None]), parts)

    def atoms(self) -> Atoms | None:
        found = [part.atoms() for part in self.parts]
        if None in found:
            return None
        size = max(own.values.shape[1] for own in found)
        values, masses = np.zeros((2, self.shape[0], size, len(self.which)))
        for own, at in zip(found, self.places, strict=True):
            values[..., at] = own.values[:, :1]
            values[:, : own.values.shape[1], at] = own.values
            masses[:, : own.values.shape[1], at] = own.masses
        return Atoms(values, masses, self.is_discrete)

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        return self._joined("has_mass_at", y)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        return self._joined("log_pdf", y)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        """Beside another model's mass, a density counts for nothing."""
        logs = super().log_density(outcome)
        if outcome.ndim > 1:
            return logs
        is_mass = self.has_mass_at(outcome[:, None, None])[:, 0] & (logs > -np.inf)
        return np.where(is_mass.any(axis=1, keepdims=True) & ~is_mass, -np.inf, logs)

    def tails(self, y: np.ndarray) -> Pair:
        return self._joined("tails", y)

    def log_tails(self, y: np.ndarray) -> Pair:
        return self._joined("log_tails", y)

    def mean(self) -> np.ndarray:
        return self._joined("mean")

    def variance(self) -> np.ndarray:
        return self._joined("variance")

    def lacks_mean(self) -> np.ndarray:
        return self._joined("lacks_mean")

    def partial_expectations(self, y: np.ndarray) -> Pair:
        return self._joined("partial_expectations", y)

    def is_invalid(self) -> np.ndarray:
        return self._joined("is_invalid")

    def support(self) -> Pair:
        return self._joined("support")

    def location_scale(self) -> Pair:
        return self._joined("location_scale")

    def quantile(self, z: np.ndarray) -> np.ndarray:
        return self._joined("quantile", z)

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return self.placed([part.simulate(rng)[:, None] for part in self.parts])[:, 0]

    def placed(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Put each part's values (obs, any, sample) at its draws."""
        shape = self.shape[0], max(own.shape[1] for own in values), len(self.which)
        whole = np.empty(shape, np.result_type(*values))
        for own, at in zip(values, self.places, strict=True):
            whole[..., at] = own
        return whole

    def _joined(self, method: str, *points: np.ndarray) -> Any:
        """Ask each part about its own draws. It answers with an array or a pair."""
        found = [
            getattr(part, method)(*(y[..., at] if y.shape[2] > 1 else y for y in points))
            for part, at in zip(self.parts, self.places, strict=True)
        ]
        if isinstance(found[0], np.ndarray):
            return self.placed(found)
        return tuple(map(self.placed, zip(*found, strict=True)))
