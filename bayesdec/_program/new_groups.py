"""Rows of unseen groups: their effects are integrated out within each draw."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from bayesdec._inference.graph.evaluator import Arrays
from bayesdec._inference.pymc.effects import Effect, refusal
from bayesdec._inference.pymc.layout import agree, probe_draws, take_rows
from bayesdec._predictive.source import Block, DerivedSource, Source
from bayesdec._program.source import GraphSource, validated

_REACH, _SPACING = 6.0, 0.75  # of the coarsest lattice, in standard deviations
_MOST_NODES = 4500


class MarginalSource(DerivedSource):
    """`new` numbers each row's unseen group by index input, or holds -1; `base` reads group 0."""

    base: GraphSource

    def __init__(
        self, base: GraphSource, new: Mapping[str, np.ndarray], effects: Mapping[str, list[Effect]]
    ) -> None:
        super().__init__(base)
        self.inputs, self.effects = list(new), effects
        self.codes = np.column_stack(list(new.values()))
        self.thread_safe, self.shared_effects = False, True

    def derive(self, block: Block, rows: slice) -> Block:
        p, is_new = block.probabilities().copy(), self.codes[rows] >= 0
        for pattern in np.unique(is_new[is_new.any(axis=1)], axis=0):
            at = np.flatnonzero((is_new == pattern).all(axis=1))
            effects = self._effects_of(pattern)
            levels = self._levels(effects, rows.start + at)
            for level in np.unique(levels, axis=0):
                own = at[(levels == level).all(axis=1)]
                p[own] = sum(
                    weight * self._given(effects, node, rows.start + own).probabilities()
                    for node, weight in zip(*normal_quadrature(tuple(level)), strict=True)
                )
        return Block("identity", p, block.log_weights)

    def joint_block(self, rows: slice, seed: int) -> Block:
        block, codes = self.base.block(rows), self.codes[rows]
        p = block.probabilities().copy()
        for groups in np.unique(codes[(codes >= 0).any(axis=1)], axis=0):
            at = np.flatnonzero((codes == groups).all(axis=1))
            normal = [  # seeded by the group, so that its rows share it across blocks
                np.random.default_rng([seed, i, groups[i]]).standard_normal(
                    (self.n_sample, sum(effect.size for effect in self.effects[name]))
                )
                for i, name in enumerate(self.inputs)
                if groups[i] >= 0
            ]
            effects = self._effects_of(groups >= 0)
            p[at] = self._given(effects, np.hstack(normal), rows.start + at).probabilities()
        return Block("identity", p, block.log_weights)

    def take(self, samples: np.ndarray) -> Source:
        taken = self._copy_for(samples)
        taken.base = self.base.take(samples)
        taken.effects = {n: [e.take(samples) for e in own] for n, own in self.effects.items()}
        return taken

    def _effects_of(self, pattern: np.ndarray) -> list[Effect]:
        return [
            e
            for name, on in zip(self.inputs, pattern, strict=True)
            if on
            for e in self.effects[name]
        ]

    def _levels(self, effects: list[Effect], rows: np.ndarray) -> np.ndarray:
        """Refine each row's lattice until a step moves its log-odds by at most 1, in any draw."""
        slopes = []
        for step in 2 * np.eye(sum(effect.size for effect in effects)):
            up, down = (self._given(effects, u, rows).log_probabilities() for u in (step, -step))
            change = np.nan_to_num(up, neginf=-40) - np.nan_to_num(down, neginf=-40)
            slopes.append(np.ptp(change, axis=1).max(axis=1) / 4)
        return np.ceil(np.log2((_SPACING * np.column_stack(slopes)).clip(1, 256))).astype(int)

    def _given(self, effects: list[Effect], normal: np.ndarray, rows: np.ndarray) -> Block:
        base = self.base
        parts = np.split(normal, np.cumsum([effect.size for effect in effects])[:-1], axis=-1)
        tables = {effect.name: effect.at(u) for effect, u in zip(effects, parts, strict=True)}
        scores = base.evaluate(
            {**base.values, **tables}, take_rows(base.data, base.axes, rows), len(rows)
        )
        return Block(base.link, validated(base.link, scores))


def require_exchangeable(
    base: GraphSource, name: str, effects: list[Effect], size: int, trained: Arrays
) -> None:
    """Check by experiment that a group's scores depend on its own effects and on no others."""
    values = probe_draws(base.values)
    rng = np.random.default_rng(0)
    for effect in effects:  # unlike each other, whatever the draws are
        table = values[effect.name]
        normal = rng.standard_normal((size, len(table), effect.size))
        picks = np.linspace(0, base.n_sample - 1, len(table)).astype(int)
        values[effect.name] = np.concatenate(
            [effect.take(picks).at(u) for u in normal], effect.axis
        )
    n_rows = min(len(trained[name]), 32)
    data = dict(take_rows(trained, base.axes, slice(n_rows)))
    for group in np.unique(np.linspace(0, size - 1, 12).astype(int)):
        among_all = base.evaluate(values, data | {name: np.full(n_rows, group)}, n_rows)
        alone = values | {e.name: values[e.name].take([group], e.axis) for e in effects}
        try:
            same = agree(base.evaluate(alone, data | {name: np.zeros(n_rows)}, n_rows), among_all)
        except (AssertionError, IndexError, ValueError):
            same = False
        if not same:
            raise refusal(
                f"a row's probabilities depend on more than its own group's "
                f"{[effect.name for effect in effects]}, as with a group-level predictor, a "
                "per-group variable without `dims`, or effects centred on their mean"
            )


@cache
def normal_quadrature(levels: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes (node, dimension) and weights for an expectation over standard normals.

    An even lattice, whose spacing halves with each level, converges exponentially and, unlike
    Gauss-Hermite, copes with a steep link. If it would be too large, mirrored Sobol points serve.
    """
    from scipy import special, stats

    counts = [round(2 * _REACH / _SPACING) * 2 ** int(level) + 1 for level in levels]
    if math.prod(counts) > _MOST_NODES:
        half = special.ndtri(
            stats.qmc.Sobol(len(levels), rng=0).random(1024 if any(levels) else 256)
        )
        return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
    axes = [np.linspace(-_REACH, _REACH, count) for count in counts]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(levels))
    nodes = nodes[(nodes**2).sum(axis=1) <= _REACH**2]
    return nodes, special.softmax(-(nodes**2).sum(axis=1) / 2)
