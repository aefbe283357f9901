"""Rows of unseen groups: their effects are integrated out within each draw."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from bayesdec._core import links
from bayesdec._core.source import Block, DerivedSource, Source
from bayesdec._inference.evaluator import Arrays
from bayesdec._inference.graph_source import GraphSource, validated
from bayesdec._inference.group_effects import Effect, refusal
from bayesdec._inference.layout import agree, probe_draws, take_rows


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
            nodes, weights = normal_quadrature(sum(effect.size for effect in effects))
            p[at] = sum(
                weight * self._given(effects, node, rows.start + at)
                for node, weight in zip(nodes, weights, strict=True)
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
            p[at] = self._given(self._effects_of(groups >= 0), np.hstack(normal), rows.start + at)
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

    def _given(self, effects: list[Effect], normal: np.ndarray, rows: np.ndarray) -> np.ndarray:
        base = self.base
        parts = np.split(normal, np.cumsum([effect.size for effect in effects])[:-1], axis=-1)
        tables = {effect.name: effect.at(u) for effect, u in zip(effects, parts, strict=True)}
        scores = base.evaluate(
            {**base.values, **tables}, take_rows(base.data, base.axes, rows), len(rows)
        )
        return links.probabilities(base.link, validated(base.link, scores))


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
def normal_quadrature(n_dims: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes (node, n_dims) and weights for an expectation over standard normals.

    An even lattice converges exponentially and, unlike Gauss-Hermite, copes with a steep link.
    Beyond two dimensions it gives way to mirrored Sobol points.
    """
    from scipy import special, stats

    if n_dims > 2:
        half = special.ndtri(stats.qmc.Sobol(n_dims, rng=0).random_base2(8))
        return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
    axis = np.linspace(-6, 6, 49 if n_dims == 1 else 21)
    nodes = np.stack(np.meshgrid(*[axis] * n_dims), axis=-1).reshape(-1, n_dims)
    nodes = nodes[(nodes**2).sum(axis=1) <= 36]
    return nodes, special.softmax(-(nodes**2).sum(axis=1) / 2)
