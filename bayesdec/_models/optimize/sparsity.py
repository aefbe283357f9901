"""The Hessian of a density by its group effects, from a few passes over its terms.

A term, such as one row's likelihood, reads one group of each factor. So a *colour*, such as the
slopes of all groups, can be moved at once, and each term still tells the derivative by its own
group's slope alone. The Hessian takes one pass for each pair of colours, however many groups there
are.
"""

from collections.abc import Collection, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayesdec._core.errors import NoEstimateError, first_line, listing
from bayesdec._core.numerics.arrow import Pattern
from bayesdec._models.graph.interpreter import Interpreter
from bayesdec._models.optimize.coordinates import Coordinates, along, call_flat, derivative

_MOST_COLOURS = 24
_MOST_DENSE = 4000  # effects outside the largest factor


class _Pair(NamedTuple):
    """Two colours, and the terms that read both."""

    directions: tuple[np.ndarray, np.ndarray]
    terms: np.ndarray
    copies: int  # off the diagonal, an entry stands twice


class EffectsHessian:
    """Derivatives of a vector of terms. `x` holds all parameters, and `u` the effects alone."""

    def __init__(self, space: Coordinates, effects: Collection[str]) -> None:
        self.space, self.is_effect = space, np.isin(space.owner, list(effects))
        self._own = [name in effects for name in space.shapes]
        try:
            self._compile()
        except (AttributeError, TypeError, NotImplementedError) as error:
            raise NoEstimateError(
                f"Laplace's approximation needs three derivatives, which the model lacks "
                f"({first_line(error)})."
            ) from error
        self._rng = np.random.default_rng(0)
        self._probe = (
            space.origin + self._rng.uniform(0.01, 0.02, len(space.origin)) * self.is_effect
        )
        self._ones = np.ones(len(call_flat(self._terms, *space.split(self._probe))))
        self._find_pattern([name for name in space.shapes if name in effects])

    def value(self, x: np.ndarray) -> float:
        return float(call_flat(self._terms, *self.space.split(x)).sum())

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return np.resize(call_flat(self._gradient, *self.space.split(x)), len(x))

    def times(self, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Multiply the Hessian by all parameters with a direction of the effects."""
        return np.resize(self._call(self._product, x, self._ones, u), len(x))

    def entries(self, x: np.ndarray) -> np.ndarray:
        """Return the Hessian by the effects, in the order of `pattern`."""
        parts = []
        for directions, terms, copies in self._pairs:
            by_term = np.resize(
                self._call(self._second, x, self._ones, *directions), len(self._ones)
            )
            parts += [by_term[terms]] * copies
        return np.concatenate(parts)

    def gradient_of_entries(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Differentiate a symmetrically weighted sum of those entries, by all parameters."""
        total, start = np.zeros(len(x)), 0
        for directions, terms, copies in self._pairs:
            by_term = np.zeros(len(self._ones))
            by_term[terms] = copies * weights[start : start + len(terms)]
            total += self._call(self._third, x, by_term, *directions)
            start += copies * len(terms)
        return total

    def _compile(self) -> None:
        inputs, terms = self.space.inputs, self.space.cost
        effects = [v for v, own in zip(inputs, self._own, strict=True) if own]
        weights = pt.dvector("weights")
        first, second = ([v.type() for v in effects] for _ in range(2))
        slope = along(derivative((weights * terms).sum(), effects), first)
        bend = along(derivative(slope, effects), second)
        self._terms = Interpreter(inputs, [terms])
        self._gradient = Interpreter(inputs, derivative(terms.sum(), inputs))
        self._first = Interpreter([*inputs, weights, *first], derivative(slope, [weights]))
        self._product = Interpreter([*inputs, weights, *first], derivative(slope, inputs))
        self._second = Interpreter([*inputs, weights, *first, *second], derivative(bend, [weights]))
        self._third = Interpreter([*inputs, weights, *first, *second], derivative(bend, inputs))

    def _call(
        self, function: Interpreter, x: np.ndarray, weights: np.ndarray, *directions: np.ndarray
    ) -> np.ndarray:
        arguments = [*self.space.split(x), weights]
        for u in directions:
            full = np.zeros(len(x))
            full[self.is_effect] = u
            arguments += [
                v for v, own in zip(self.space.split(full), self._own, strict=True) if own
            ]
        return call_flat(function, *arguments)

    def _find_pattern(self, names: list[str]) -> None:
        owner = self.space.owner[self.is_effect]
        parts = [np.flatnonzero(owner == name) for name in names]
        colours = [
            colour
            for name, part in zip(names, parts, strict=True)
            for colour in self._colours(name, part)
        ]
        if len(colours) > _MOST_COLOURS:
            raise NoEstimateError(
                f"each row reads {len(colours)} of the effects {listing(names)}; Laplace's "
                f"approximation is limited to {_MOST_COLOURS}."
            )
        self._pairs, i, j = [], [], []
        for (a, read_a), (b, read_b) in combinations_with_replacement(colours, 2):
            terms = np.flatnonzero((read_a >= 0) & (read_b >= 0))
            if len(terms):
                copies = 1 if a is b else 2
                self._pairs.append(_Pair((a, b), terms, copies))
                i += [read_a[terms], read_b[terms]][:copies]
                j += [read_b[terms], read_a[terms]][:copies]
        self.pattern = Pattern(np.concatenate(i), np.concatenate(j), parts, len(colours))
        if len(self.pattern.outer) > _MOST_DENSE:
            raise NoEstimateError(
                f"{len(self.pattern.outer):,} effects are crossed with the largest factor; the "
                f"limit is {_MOST_DENSE:,}. Laplace's approximation needs a dense matrix for the "
                "effects outside the grouping with the most levels. Use the posterior."
            )

    def _colours(self, name: str, part: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Split a parameter into the fewest colours: each a direction, and what each term reads."""
        for members in _splits(part.reshape(self.space.shapes[name])):
            if len(members) > _MOST_COLOURS:
                break
            found = []
            for own in members:
                direction = np.isin(np.arange(self.is_effect.sum()), own).astype(float)
                if (read := self._read_by_term(direction)) is None:
                    break
                found.append((direction, read))
            else:
                return found
        raise NoEstimateError(
            f"{name!r} has a learned scale, but a row reads more than one group of it, as with "
            f"zero-sum effects, a spline or a shrinkage prior. Laplace's approximation allows that "
            f"only for up to {_MOST_COLOURS} effects."
        )

    def _read_by_term(self, direction: np.ndarray) -> np.ndarray | None:
        """Find the one effect, of these, that each term reads, or -1; None if any reads several."""
        numbers, noise = np.arange(len(direction)), self._rng.uniform(1, 2, len(direction))
        plain, numbered, noisy = (
            self._call(self._first, self._probe, self._ones, direction * each)
            for each in (1, numbers, noise)
        )
        if not np.isfinite(plain).all():
            raise NoEstimateError(
                "the model's density has no derivative where PyMC starts. Check the initial point "
                "with model.debug()."
            )
        with np.errstate(all="ignore"):
            read = np.nan_to_num(np.rint(numbered / plain)).clip(0, len(direction) - 1).astype(int)
        if not np.allclose(noisy, plain * noise[read], rtol=1e-7, atol=1e-200):
            return None
        return np.where(plain != 0, read, -1)


def _splits(positions: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ways (colour, member) to split an array: not at all, along each axis, and entirely."""
    yield positions.reshape(1, -1)
    for axis in np.argsort(positions.shape)[::-1]:
        yield np.moveaxis(positions, axis, -1).reshape(-1, positions.shape[axis])
    yield positions.reshape(-1, 1)
