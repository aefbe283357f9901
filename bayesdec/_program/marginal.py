"""Integrating the effects of unseen groups out, within each draw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdec._families.categorical import Categorical, Identity
from bayesdec._families.numbers.forms import Form
from bayesdec._families.numbers.joining import joined
from bayesdec._families.numbers.mixture import Mixture
from bayesdec._families.numbers.numeric import Numeric
from bayesdec._predictive.source import ALL, Draws, Source, Wrapper
from bayesdec._program.new_groups import NewFactor, OpenRows
from bayesdec._program.scorer import Arrays, Scorer
from bayesdec._program.source import block_of

_PROBE = 2.0  # standard deviations, to each side, over which an effect's slope is measured
_IMPOSSIBLE = -40.0  # stands in for the logarithm of 0 there
_STEEP = 0.9  # the share of the draws whose slopes a number's lattice resolves in full
_COMPONENTS = 48  # about so many of a number's distributions are held for a row and draw
_FAR = 6.0  # standard deviations, up to which a Normal's mean is checked to be a straight line


@dataclass(frozen=True, eq=False)
class NewGroupSource(Wrapper):
    """Rows of which some have unseen groups. The base reads group 0 in their place."""

    parts: list[OpenRows]
    seed: int | None = None  # given one, the effects are simulated and not integrated

    @property
    def width(self) -> int:
        is_numeric = isinstance(self.parts[0].source.family, Form)
        return max(self.base.width, _COMPONENTS if is_numeric else 1)

    @property
    def is_thread_safe(self) -> bool:
        return False

    @property
    def shares_effects(self) -> bool:
        return True

    def simulating(self, seed: int) -> Source:
        return replace(self, seed=seed)

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        known, pieces = self.base.block(rows, draws), []
        is_numeric = isinstance(known, Numeric)
        for part in self.parts:
            members = rows.start + np.flatnonzero(part.members[rows])
            if not len(members):
                continue
            if self.seed is not None:
                pieces.append(
                    (
                        members,
                        block_of(part.source.family, part.simulated(members, draws, self.seed)),
                    )
                )
            else:
                pieces += (_numbers if is_numeric else _classes)(part, members, draws)
        pieces = [(own - rows.start, block) for own, block in pieces]
        if is_numeric:
            n_obs = rows.stop - rows.start
            return joined([(np.arange(n_obs), known), *pieces], n_obs) if pieces else known
        p = known.probabilities().copy()
        for own, block in pieces:
            p[own] = block.probabilities()
        return Identity(p)


def with_new_groups(
    base: Source, scorer: Scorer, data: Arrays, factors: list[NewFactor]
) -> NewGroupSource:
    """Score rows whose `data` hold group 0 wherever one of the `factors` has a new group."""
    is_new = np.column_stack([factor.codes >= 0 for factor in factors])
    n_obs, parts = len(is_new), []
    for pattern in np.unique(is_new[is_new.any(axis=1)], axis=0):
        own = [factor for factor, new in zip(factors, pattern, strict=True) if new]
        source = scorer.source(data, n_obs, [factor.name for factor in own])
        parts.append(OpenRows(own, (is_new == pattern).all(axis=1), source))
    return NewGroupSource(base, parts)


def _classes(
    part: OpenRows, rows: np.ndarray, draws: Draws
) -> Iterator[tuple[np.ndarray, Categorical]]:
    """Refine each row's lattice until a step moves its log-odds by at most 1, in any draw."""
    family, at, slopes = part.source.family, part.conditional(rows, ALL), []
    for step in _PROBE * np.eye(part.size):
        up, down = (
            np.nan_to_num(block_of(family, at(u)).log_probabilities(), neginf=_IMPOSSIBLE)
            for u in (step, -step)
        )
        slopes.append(np.ptp(up - down, axis=1).max(axis=1) / (2 * _PROBE))
    for own, nodes, weights in part.lattices(rows, np.column_stack(slopes)):
        at = part.conditional(own, draws)
        terms = (
            w * block_of(family, at(node)).probabilities()
            for node, w in zip(nodes, weights, strict=True)
        )
        yield own, Identity(np.asarray(sum(terms)))


def _numbers(
    part: OpenRows, rows: np.ndarray, draws: Draws
) -> Iterator[tuple[np.ndarray, Numeric]]:
    """Refine it until a step moves the distribution by at most its own width."""
    form = part.source.family
    if (
        form.layers in (("normal",), ("lognormal",))
        and (scores := _widened(part, rows)) is not None
    ):
        yield rows, form(scores[..., draws])
        return
    at, slopes = part.conditional(rows, ALL), []
    with np.errstate(all="ignore"):
        for axis in np.eye(part.size):
            centre, scale = np.stack(
                [np.broadcast_arrays(*form(at(u * axis)).rough()) for u in range(-2, 3)], axis=1
            )
            moves = np.abs(np.diff(centre, axis=0)) / np.sqrt(scale[1:] * scale[:-1])
            moves = np.nan_to_num(moves + 2 * np.abs(np.diff(np.log(scale), axis=0))).max(axis=0)
            slopes.append(np.quantile(moves[:, 0], _STEEP, axis=1))
    for own, nodes, weights in part.lattices(rows, np.column_stack(slopes)):
        at = part.conditional(own, draws)
        yield own, Mixture(form, lambda k, at=at, nodes=nodes: at(nodes[k]), weights[None, :, None])  # type: ignore[misc]


def _widened(part: OpenRows, rows: np.ndarray) -> np.ndarray | None:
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
