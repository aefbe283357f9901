"""Rows of unseen groups, whose effects are integrated out or simulated within each draw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayesdec._core.errors import InputError, NoEstimateError
from bayesdec._distributions.numbers.numeric import Form
from bayesdec._predictions.source import ALL, Draws, Facts, Source, Wrapper
from bayesdec._scoring.program.integrating import COMPONENTS, assembled, integrated
from bayesdec._scoring.program.scorer import Arrays, Scorer
from bayesdec._scoring.program.source import ProgramSource, block_of, explaining

MULTIVARIATE = "multivariate_normal"
DISTRIBUTIONS = ("norm", "t", "laplace", "logistic", "cauchy", "beta", MULTIVARIATE)  # SciPy's


class NoHyperparametersError(InputError, NoEstimateError):
    """As a NoEstimateError it leaves one candidate out, and does not stop the others."""


def refusal(cause: str) -> InputError:
    """Explain why a new group's effect cannot be integrated."""
    return InputError(f"New groups cannot be marginalised in this model: {cause}.")


@dataclass(frozen=True, eq=False)
class Effect:
    """The prior of one group's part of a parameter, under each draw of the hyperparameters."""

    name: str
    axis: int  # of the groups
    shape: tuple[int, ...]  # for one group
    distribution: str  # SciPy's name
    parameters: list[np.ndarray]  # (sample, *shape); a covariance as its square root

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def table(self, normal: np.ndarray, draws: Draws) -> np.ndarray:
        """Map standard normal values (group, sample or 1, size) to a value of the parameter."""
        u = normal.reshape(*normal.shape[:2], *self.shape)
        parameters = [values[draws] for values in self.parameters]
        if self.distribution == MULTIVARIATE:
            values = parameters[0] + (parameters[1] @ u[..., None])[..., 0]
        elif self.distribution == "norm":
            values = parameters[0] + parameters[1] * u
        else:
            values = getattr(scipy.stats, self.distribution).ppf(scipy.special.ndtr(u), *parameters)
        return np.ascontiguousarray(np.moveaxis(values, (0, 1), (self.axis, -1)))


@dataclass(frozen=True, eq=False)
class NewFactor:
    """A factor of which some rows have a group that the model has not seen."""

    name: str
    codes: np.ndarray  # (obs,) the number of each row's unseen group, or -1
    effects: list[Effect]

    @property
    def size(self) -> int:
        return sum(effect.size for effect in self.effects)


@dataclass(frozen=True, eq=False)
class OpenRows:
    """The rows that are new in the same factors, and a source that leaves those open."""

    factors: list[NewFactor]
    members: np.ndarray  # (obs,) boolean
    source: ProgramSource

    def tables(self, normal: list[np.ndarray], draws: Draws) -> dict[int, np.ndarray]:
        """Give the open inputs, from each factor's standard normals (group, sample or 1, size)."""
        layout, values = self.source.layout, {}
        for factor, u in zip(self.factors, normal, strict=True):
            values[layout.factors[factor.name].positions] = np.arange(len(u), dtype=float)[:, None]
            ends = np.cumsum([effect.size for effect in factor.effects])
            for effect, own in zip(factor.effects, np.split(u, ends[:-1], axis=-1), strict=True):
                values[layout.parameters[effect.name]] = effect.table(own, draws)
        return values

    def conditional(self, rows: np.ndarray, draws: Draws) -> Callable[[np.ndarray], np.ndarray]:
        """Return the rows' scores as a function of one node, which all of them share."""
        source, ends = self.source, np.cumsum([factor.size for factor in self.factors])
        with explaining(rows):
            program = source.program_for(draws).given(source.values_for(rows), source.lent)

        def at(node: np.ndarray) -> np.ndarray:
            tables = self.tables(np.split(node[None, None], ends[:-1], axis=-1), draws)
            with explaining(rows):
                (scores,) = program.run(tables, source.lent)
            return source.filled(scores, len(rows), draws)

        return at

    @property
    def size(self) -> int:
        return sum(factor.size for factor in self.factors)

    @property
    def family(self) -> Any:
        return self.source.family

    def simulated(self, rows: np.ndarray, draws: Draws, seed: int) -> np.ndarray:
        """Return the scores under one simulated effect per group and draw."""
        source, values, normal = self.source, self.source.values_for(rows), []
        n_sample = len(np.arange(source.n_sample)[draws])
        for factor in self.factors:
            index = source.layout.data[factor.name]
            groups, own = np.unique(factor.codes[rows], return_inverse=True)
            values[index] = own[:, None].astype(float)
            # Seeded by the group, so that its rows share the effect across blocks.
            generators = (np.random.default_rng([seed, index, group]) for group in groups)
            normal.append(
                np.array([g.standard_normal((n_sample, factor.size)) for g in generators])
            )
        with explaining(rows):
            (scores,) = source.program_for(draws).run(
                values | self.tables(normal, draws), source.lent
            )
        return source.filled(scores, len(rows), draws)


@dataclass(frozen=True, eq=False)
class NewGroupSource(Wrapper):
    """Rows of which some have unseen groups. The base reads group 0 in their place."""

    parts: list[OpenRows]
    seed: int | None = None  # given one, the effects are simulated and not integrated

    @cached_property
    def facts(self) -> Facts:
        is_numeric = isinstance(self.parts[0].source.family, Form)
        width = max(self.base.facts.width, COMPONENTS if is_numeric else 1)
        return replace(self.base.facts, width=width, is_thread_safe=False, shares_effects=True)

    def simulating(self, seed: int) -> Source:
        return replace(self, seed=seed)

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        known, pieces = self.base.block(rows, draws), []
        for part in self.parts:
            members = rows.start + np.flatnonzero(part.members[rows])
            if not len(members):
                continue
            if self.seed is not None:
                scores = part.simulated(members, draws, self.seed)
                pieces.append((members, block_of(part.source.family, scores)))
            else:
                pieces += integrated(part, members, draws)
        pieces = [(own - rows.start, block) for own, block in pieces]
        n_obs = rows.stop - rows.start
        return assembled([(np.arange(n_obs), known), *pieces], n_obs)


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
