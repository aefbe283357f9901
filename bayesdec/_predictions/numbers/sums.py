"""Simulating a forecast's rows together: their outcomes, and the distribution of their totals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.blocks import split
from bayesdec._core.errors import InputError
from bayesdec._core.labels import label_index, labels_by_row, unlabelled
from bayesdec._core.options import BLOCK_SIZE, require_memory
from bayesdec._distributions.numbers.composite.mixture import Mixture
from bayesdec._distributions.numbers.continuous import Normal
from bayesdec._distributions.numbers.counts import Poisson
from bayesdec._distributions.numbers.given import Atoms
from bayesdec._distributions.numbers.numeric import Form, Numeric
from bayesdec._distributions.numbers.simulations import Sample, n_simulations
from bayesdec._predictions.numbers.state import ForecastState, checked
from bayesdec._predictions.source import ALL, Draws, Facts, Source

_TOGETHER = 2**14  # simulations of a row that are made at a time
_WORK, _HELD = 2**28, 2**25  # outcomes in all, and totals that are kept, unless that is too few
_FEWEST = 4  # simulations under each draw
_SMOOTH = 4  # times fewer serve where the outcome's own noise is added exactly


def read_by(by: object, obs: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Return the total that each row belongs to, and the totals' labels."""
    if not len(obs):
        raise InputError("There are zero rows, so there is nothing to add up.")
    if by is None:
        return np.zeros(len(obs), np.intp), unlabelled(1)
    codes, labels = labels_by_row(by, obs, "`by`")
    codes, order = pd.factorize(codes)
    return codes, label_index([labels[code] for code in order])


def summed(forecast: ForecastState, codes: np.ndarray, obs: pd.Index, seed: int) -> ForecastState:
    """Add up the rows that have the same code. Normal and Poisson noise is added exactly."""
    forecast.weights.shared("sum()")
    facts, n_sample, rng = forecast.source.facts, forecast.n_sample, np.random.default_rng(seed)
    first = forecast.source.simulating(0).block(slice(0, 1), np.zeros(1, np.intp))
    form = Form(first.name) if type(first) in (Normal, Poisson) else None
    # A mix counts as simulated if one model is, but the others' draws are whole distributions.
    are_outcomes = facts.is_simulated and len(forecast.weights.strata) < 2
    size = 1
    if facts.shares_effects or not (form or are_outcomes):
        most = min(_WORK // (forecast.n_obs * n_sample), _HELD // (len(obs) * n_sample))
        size = max(_FEWEST, min(n_simulations(n_sample) // (_SMOOTH if form else 1), most)) // 2 * 2
    shape = (len(obs), 2 if isinstance(first, Normal) else 1, n_sample * size)
    require_memory(8.0 * np.prod(shape), f"Simulating {len(obs):,} totals", "Ask for fewer.")
    totals = np.zeros(shape)
    for part in split(slice(0, n_sample * size), size * max(1, _TOGETHER // size)):
        draws = np.arange(part.start, part.stop) // size
        source = forecast.source.simulating(int(rng.integers(2**63)))
        for rows in split(slice(0, forecast.n_obs), max(1, BLOCK_SIZE // len(draws))):
            terms = _terms(source.block(rows, draws), form, rng)
            own, at = np.unique(codes[rows], return_inverse=True)
            adding = scipy.sparse.csr_array((np.ones(len(at)), (at, np.arange(len(at)))))
            totals[own, :, part] += np.stack([adding @ each for each in terms], axis=1)
    totals[:, 1:] **= 0.5
    remarks = (f"Totals are simulated, {size:,} times a draw.",) * (size > 1)
    is_shared = facts.shares_effects and len(obs) > 1
    facts = Facts(
        2 * size, shares_effects=is_shared, is_simulated=facts.is_simulated, remarks=remarks
    )
    source = _Totals(totals.reshape(*shape[:2], n_sample, size), form, forecast.is_count, facts)
    known = {"warnings": forecast.warnings, "draw_labels": forecast.draw_labels}
    return ForecastState(source, forecast.weights, obs, f"sum of {forecast.family}", **known)  # type: ignore[arg-type]


def _terms(block: Numeric, form: Form | None, rng: np.random.Generator) -> list[np.ndarray]:
    """Return what adds up, each (obs, sample): outcomes, or else the mean and any variance."""
    if form is None:
        return [block.simulate(rng)]
    moments = [block.mean(), block.variance()]
    return [each[:, 0] for each in moments[: form.n_parameters]]


@dataclass(frozen=True, eq=False)
class _Totals(Source):
    """Totals, or their parameters: (obs, value, sample, simulation)."""

    values: np.ndarray
    form: Form | None
    are_whole: bool
    known: Facts
    seed: int | None = None  # given one, all totals come from the same one of the simulations

    @cached_property
    def facts(self) -> Facts:
        return self.known

    def simulating(self, seed: int) -> Source:
        return replace(self, seed=seed)

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        (*_, n_sample, size), values = self.values.shape, self.values[rows]
        if self.seed is None:
            values = values[:, :, draws]
        else:
            picks = np.arange(n_sample)[draws]
            at = np.random.default_rng(self.seed).integers(size, size=len(picks))
            values, size = values[:, :, picks, at, None], 1
        if self.form is not None:
            mixture = Mixture(self.form, lambda k: values[..., k], np.full((1, size, 1), 1 / size))
            return mixture if size > 1 else self.form(values[..., 0])
        outcomes = np.ascontiguousarray(values[:, 0].swapaxes(1, 2))
        if self.known.is_simulated and size == 1:
            return Atoms(outcomes, np.ones((1, 1, 1)), self.are_whole)
        return Sample.of(outcomes, are_whole=self.are_whole)


def simulated(
    forecast: ForecastState, draws: Draws, n_sample: int, rng: np.random.Generator
) -> np.ndarray:
    """Return outcomes (obs, sample), in which rows share what they have in common."""
    source = forecast.source.simulating(int(rng.integers(2**63)))

    def compute(rows: slice) -> np.ndarray:
        block = source.block(rows, draws)
        return checked(block, np.ones((1, n_sample)), False, forecast.obs, rows).family.simulate(
            rng
        )

    return forecast.collect(
        compute, n_sample, description="Simulating", n_sample=n_sample, is_seeded=True
    )
