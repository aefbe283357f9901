"""Integrating over a few standard normal values that each row's scores depend on."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from bayesdec._core.numerics.lattice import levels_for, normal_quadrature
from bayesdec._distributions.categorical import Categorical, Identity
from bayesdec._distributions.numbers.composite.mixture import Mixture, joined
from bayesdec._distributions.numbers.numeric import Form, Numeric
from bayesdec._predictions.source import ALL, Draws
from bayesdec._scoring.program.source import block_of

COMPONENTS = 48  # about so many of a number's distributions are held for a row and draw
_PROBE = 2.0  # standard deviations, to each side, over which an effect's slope is measured
_IMPOSSIBLE = -40.0  # stands in for the logarithm of 0 there
_STEEP = 0.9  # the share of the draws whose slopes a number's lattice resolves in full
_FAR = 6.0  # standard deviations, up to which a Normal's mean is checked to be a straight line

Pieces = list[tuple[np.ndarray, Any]]  # the positions of some rows, and their block


class Conditional(Protocol):
    """Scores that are known once `size` standard normal values are."""

    @property
    def family(self) -> Any: ...

    @property
    def size(self) -> int: ...

    def conditional(self, rows: np.ndarray, draws: Draws) -> Callable[[np.ndarray], np.ndarray]:
        """Return the rows' scores as a function of one node, which all of them share."""


def integrated(part: Conditional, rows: np.ndarray, draws: Draws) -> Pieces:
    """Return the distributions of some rows, in a block for each lattice that they call for."""
    return list((_numbers if isinstance(part.family, Form) else _classes)(part, rows, draws))


def assembled(pieces: Pieces, n_obs: int) -> Any:
    """Put each block at its positions; a later one replaces an earlier."""
    if isinstance(pieces[0][1], Numeric):
        return joined(pieces, n_obs) if len(pieces) > 1 else pieces[0][1]
    found = [(rows, block.probabilities()) for rows, block in pieces]
    p = np.empty((n_obs, *found[0][1].shape[1:]))
    for rows, own in found:
        p[rows] = own
    return Identity(p)


def _lattices(
    rows: np.ndarray, slopes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the rows whose slopes call for the same lattice, its nodes and its weights."""
    levels = levels_for(slopes)
    for level in np.unique(levels, axis=0):
        yield rows[(levels == level).all(axis=1)], *normal_quadrature(tuple(level))


def _classes(
    part: Conditional, rows: np.ndarray, draws: Draws
) -> Iterator[tuple[np.ndarray, Categorical]]:
    """Refine each row's lattice until a step moves its log-odds by at most 1, in any draw."""
    family, at, slopes = part.family, part.conditional(rows, ALL), []
    for step in _PROBE * np.eye(part.size):
        up, down = (
            np.nan_to_num(block_of(family, at(u)).log_probabilities(), neginf=_IMPOSSIBLE)
            for u in (step, -step)
        )
        slopes.append(np.ptp(up - down, axis=1).max(axis=1) / (2 * _PROBE))
    for own, nodes, weights in _lattices(rows, np.column_stack(slopes)):
        at = part.conditional(own, draws)
        terms = (
            w * block_of(family, at(node)).probabilities()
            for node, w in zip(nodes, weights, strict=True)
        )
        yield own, Identity(np.asarray(sum(terms)))


def _numbers(
    part: Conditional, rows: np.ndarray, draws: Draws
) -> Iterator[tuple[np.ndarray, Numeric]]:
    """Refine each row's lattice until a step moves the distribution by at most its own width."""
    form = part.family
    if form.name in ("normal", "lognormal") and (scores := _widened(part, rows)) is not None:
        yield rows, form(scores[..., draws])
        return
    at, slopes = part.conditional(rows, ALL), []
    with np.errstate(all="ignore"):
        for axis in np.eye(part.size):
            centre, scale = np.stack(
                [np.broadcast_arrays(*form(at(u * axis)).location_scale()) for u in range(-2, 3)],
                axis=1,
            )
            moves = np.abs(np.diff(centre, axis=0)) / np.sqrt(scale[1:] * scale[:-1])
            moves = np.nan_to_num(moves + 2 * np.abs(np.diff(np.log(scale), axis=0))).max(axis=0)
            slopes.append(np.quantile(moves[:, 0], _STEEP, axis=1))
    for own, nodes, weights in _lattices(rows, np.column_stack(slopes)):
        at = part.conditional(own, draws)
        yield own, Mixture(form, lambda k, at=at, nodes=nodes: at(nodes[k]), weights[None, :, None])  # type: ignore[misc]


def _widened(part: Conditional, rows: np.ndarray) -> np.ndarray | None:
    """Return a Normal's exact scores, if the effects are Normal and only add to its mean."""
    at = part.conditional(rows, ALL)
    centre = at(np.zeros(part.size))
    slopes = np.stack([at(axis) - centre for axis in np.eye(part.size)], axis=-1)
    spread = np.sqrt((slopes[:, 0] ** 2).sum(axis=-1))
    tolerance = 1e-9 * (np.abs(centre[:, :1]) + spread[:, None])
    direction = np.random.default_rng(0).uniform(0.5, 1, part.size)
    for node in (*(_FAR * np.eye(part.size)), *(-_FAR * np.eye(part.size)), direction, -direction):
        if slopes[:, 1].any() or not (np.abs(at(node) - centre - slopes @ node) <= tolerance).all():
            return None
    return np.stack(
        [centre[:, 0], np.where(centre[:, 1] > 0, np.hypot(centre[:, 1], spread), np.nan)], axis=1
    )
