"""Choosing the rule for a block, which may differ between its rows or its models."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy

from bayesdec._distributions.averaging.accelerated import roughly
from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.averaging.cells import COARSE, DEPTH
from bayesdec._distributions.averaging.compressed import ROUGH
from bayesdec._distributions.averaging.pooled import Pooled
from bayesdec._distributions.averaging.quadrature import OverCells
from bayesdec._distributions.averaging.rules import (
    Expectation,
    Integrand,
    OverAtoms,
    OverCounts,
    Rule,
)
from bayesdec._distributions.numbers.composite.mixture import Mixture
from bayesdec._distributions.numbers.given import sorted_quantile

_MOST_TERMS = 2e6  # counts × draws that are summed one by one
_FEWEST_COUNTS, _MOST_COUNTS = 600, 4000  # whatever the number of draws


def rule_for(block: Averaged) -> Rule:
    """Return the rule that suits a block."""
    return _ByModel(block) if isinstance(block, Pooled) else _one_rule(block)


def _one_rule(block: Averaged) -> Rule:
    """Sum over atoms or a few counts; integrate otherwise."""
    family = block.family
    if block.held_atoms is not None:
        return OverAtoms(block, block.held_atoms)
    rough = roughly(block, ROUGH)
    if family.is_discrete:
        if family.sums_tails:  # so that cells would take longer, however wide the range
            return OverCounts(block, np.nan_to_num(np.hstack(block.warp[:2])))
        ends = (rough if isinstance(family, Mixture) else block).quantile(
            np.array([[-DEPTH, DEPTH]])
        )
        most = np.clip(_MOST_TERMS / family.shape[2], _FEWEST_COUNTS, _MOST_COUNTS)
        is_wide = np.diff(ends)[:, 0] >= most
        if not is_wide.all():
            narrow = OverCounts(block, np.nan_to_num(np.where(is_wide[:, None], ends[:, :1], ends)))
            return _ByRow(OverCells(block, rough), narrow, is_wide) if is_wide.any() else narrow
    return OverCells(block, rough)


def crps(block: Averaged, outcome: np.ndarray) -> np.ndarray:
    """Return the continuous ranked probability score of one outcome for each row."""
    family = block.family
    if family.is_discrete or block.held_atoms is not None or family.lacks_mean().any():
        return _one_rule(block).crps(outcome)
    rough = roughly(block, ROUGH._replace(floor=1e-6))
    return OverCells(block, rough, COARSE).crps(outcome)


class _ByRow(Rule):
    """One rule for some rows and another for the rest, so that no row's depends on the others."""

    def __init__(self, marked: Rule, other: Rule, is_marked: np.ndarray) -> None:
        super().__init__(marked.block)
        self._rules, self._is_marked = (marked, other), is_marked

    def per_draw(self, functions: Sequence[Integrand]) -> np.ndarray:
        return self._picked(*(rule.per_draw(functions) for rule in self._rules))

    def mean(self, function: Integrand) -> np.ndarray:
        return self._picked(*(rule.mean(function) for rule in self._rules))

    def assess(self, function: Integrand) -> Expectation:
        return Expectation(*map(self._picked, *(rule.assess(function) for rule in self._rules)))

    def crps(self, outcome: np.ndarray) -> np.ndarray:
        return self._picked(*(rule.crps(outcome) for rule in self._rules))

    def quantiles(self, z: np.ndarray) -> np.ndarray:
        return self._picked(*(rule.quantiles(z) for rule in self._rules))

    def _picked(self, marked: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.where(self._is_marked, marked.T, other.T).T


class _ByModel(Rule):
    """Each model's own rule, weighed by its share."""

    block: Pooled

    def __init__(self, block: Pooled) -> None:
        super().__init__(block)
        self._rules = {k: rule_for(part) for k, part in block.parts.items()}

    def per_draw(self, functions: Sequence[Integrand]) -> np.ndarray:
        found = [np.zeros((1, 1, 1))] * len(self.block.family.parts)
        for k, rule in self._rules.items():
            found[k] = rule.per_draw([partial(self._within, k, each) for each in functions])
        return self.block.family.placed(found)

    def mean(self, function: Integrand) -> np.ndarray:
        def of_part(k: int) -> np.ndarray:
            return self._rules[k].mean(partial(self._within, k, function))[:, None]

        return self.block.total(of_part)[:, 0]

    def assess(self, function: Integrand) -> Expectation:
        def of_part(k: int) -> np.ndarray:
            return np.column_stack(self._rules[k].assess(partial(self._within, k, function)))

        return Expectation(*self.block.total(of_part).T)

    def crps(self, outcome: np.ndarray) -> np.ndarray:
        return crps(self.block, outcome)

    def quantiles(self, z: np.ndarray) -> np.ndarray:
        """Sort the parts' own quantiles, each of which stands for the mass around it."""
        mass = np.diff(scipy.special.ndtr(np.r_[-np.inf, (z[1:] + z[:-1]) / 2, np.inf]))
        values = np.hstack([rule.quantiles(z) for rule in self._rules.values()])
        masses = np.hstack([np.outer(share, mass) for share in self.block.shares.values()])
        masses = np.broadcast_to(masses, values.shape)
        return np.array([sorted_quantile(*row, z) for row in zip(values, masses, strict=True)])

    def _within(self, k: int, function: Integrand, y: np.ndarray) -> np.ndarray:
        """Evaluate a function, which may differ between all draws, for those of one part."""
        family = self.block.family
        if y.shape[2] > 1:
            y, own = np.repeat(y[..., :1], family.shape[2], axis=2), y
            y[..., family.places[k]] = own
        values = function(y)
        return values[..., family.places[k]] if values.shape[2] > 1 else values
