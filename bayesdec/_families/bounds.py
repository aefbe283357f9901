"""Bounds on the mean probability of the second of two classes, from bounds on its score.

By Taylor's theorem, the mean of F(z) lies within F(mean) + variance / 2 × [least, greatest F''],
taken over the range of the draws.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from bayesdec._families.categorical import Categorical, Logit, Probit, logistic

_ROUNDING = 1e-10  # allowed in a mean probability, and again per unit of the terms' summed size


class _Link(NamedTuple):
    probability: Callable[[np.ndarray], np.ndarray]
    curvature: Callable[[np.ndarray], np.ndarray]  # its second derivative, an odd function
    bend: float  # that is greatest at -bend, and rises all the way there


def _normal(z: np.ndarray) -> np.ndarray:
    return scipy.special.ndtr(z)


def _logistic_curvature(z: np.ndarray) -> np.ndarray:
    p = logistic(z)
    return p * (1 - p) * (1 - 2 * p)


LINKS: dict[type[Categorical], _Link] = {
    Logit: _Link(logistic, _logistic_curvature, np.log(2 + np.sqrt(3))),
    Probit: _Link(_normal, lambda z: -z * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), 1.0),
}


def rounding_error(size: np.ndarray) -> np.ndarray:
    """Bound by how much two ways to compute a mean probability can differ."""
    return _ROUNDING * (1 + size)


def probability_bounds(family: type[Categorical], figures: np.ndarray) -> np.ndarray:
    """Turn an `Envelope`'s figures into the least and greatest mean probability, (2, obs).

    Figures that overflowed give NaN or infinite bounds.
    """
    link, (mean, sd, radius, size) = LINKS[family], figures
    with np.errstate(all="ignore"):
        centre, scale, error = link.probability(mean), sd * sd / 2, rounding_error(size)
        below = scale * _greatest_curvature(link, -mean, radius) + error
        above = scale * _greatest_curvature(link, mean, radius) + error
        return np.array([centre - below, centre + above])


def _greatest_curvature(link: _Link, mean: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Return the greatest F'' in a range, or 0 if that is more."""
    nearest = np.minimum(np.maximum(mean - radius, -link.bend), mean + radius)
    return np.maximum(link.curvature(nearest), 0)
