"""Scorer: a program and the values of its parameters, ready for any rows."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.options import require_memory
from bayesdec._predictions.source import ALL, Draws
from bayesdec._scoring.program.analysis.layout import Layout
from bayesdec._scoring.program.program import Lent, Program
from bayesdec._scoring.program.source import ProgramSource, TrainingSource

Arrays = Mapping[str, np.ndarray]
_FEW_DRAWS = 16
_COLUMNS = 32  # of each input, whose extreme rows are tried alone
COUPLED = (
    "A row's predictions depend on the other rows, as with `X - X.mean(0)` inside the model, so "
    "the answer would depend on which rows are scored together. Compute such statistics once from "
    "the training data, in NumPy, and use them in the model as constants."
)


class Scorer:
    """What depends on the parameters alone is computed once, for all draws."""

    def __init__(
        self, family: Any, layout: Layout, lent: Lent, draws: Arrays, n_sample: int
    ) -> None:
        self.family, self.layout, self.lent, self.n_sample = family, layout, lent, n_sample
        self.parameters = {
            value: np.moveaxis(np.asarray(draws[name], float), 0, -1)
            for name, value in layout.parameters.items()
        }
        self._programs: dict[frozenset[str], Program] = {}

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """The parameters (sample, ...), by name."""
        values = self.layout.parameters
        return {name: np.moveaxis(self.parameters[value], -1, 0) for name, value in values.items()}

    def check_groups(self, data: Arrays, obs: pd.Index, trusted: Collection[str] = ()) -> None:
        """Refuse rows whose group does not exist, unless only `trusted` inputs say which it is."""
        lookups = [each for each in self.layout.lookups if not set(each.inputs) <= set(trusted)]
        if not lookups:
            return
        positions = {self.layout.positions: np.arange(len(obs), dtype=float)[:, None]}
        values = self._values(data) | positions
        for lookup in lookups:
            lookup.check(values, self.lent, obs)

    def training_source(self, data: Arrays, n_obs: int) -> ProgramSource | TrainingSource:
        """Score the training rows, whose inputs these are."""
        if self.layout.obstacle is None:
            return self.source(data, n_obs)
        program = self.layout.program.given(self._values(data), self.lent)
        return TrainingSource(
            self.family, self.layout, program, self.lent, self.parameters, n_obs, self.n_sample
        )

    def source(self, data: Arrays, n_obs: int, open_factors: Collection[str] = ()) -> ProgramSource:
        """Score some rows. The effects of the `open_factors` are left for the caller to supply."""
        layout, values = self.layout, self._values(data)
        program = self.program_without(frozenset(open_factors))
        shared = {value: array for value, array in values.items() if value not in layout.axes}
        if shared:
            program = program.given(shared, self.lent)
        inputs = {value: values[value] for value in layout.axes}
        return ProgramSource(self.family, layout, program, self.lent, inputs, n_obs, self.n_sample)

    def program_without(self, open_factors: frozenset[str]) -> Program:
        """Return the program with all parameters given, except the effects of these factors."""
        if open_factors not in self._programs:
            layout = self.layout
            require_memory(
                8.0 * layout.table_size * self.n_sample,
                f"A table of {layout.table_size:,} values under {self.n_sample:,} draws",
                "Use fewer draws.",
            )
            values = dict(self.parameters)
            for name, factor in layout.factors.items():
                if name not in open_factors:
                    values[factor.positions] = np.arange(factor.size, dtype=float)[:, None]
                    continue
                for effect in factor.effects:
                    del values[layout.parameters[effect]]
            self._programs[open_factors] = layout.program.given(values, self.lent)
        return self._programs[open_factors]

    def _values(self, data: Arrays) -> dict[int, np.ndarray]:
        return {value: data[name][..., None] for name, value in self.layout.data.items()}


def rows_are_independent(source: ProgramSource) -> bool:
    """Check that rows score alone as they do together: many under a few draws, a few under all.

    Alone, a row is its own minimum, mean and maximum, so the extreme rows tell most.
    """
    if source.n_obs < 2:
        return True
    picks = [0, source.n_obs - 1]
    for value, array in source.inputs.items():
        by_row = np.moveaxis(array[..., 0], source.layout.axes[value], 0)
        columns = by_row.reshape(source.n_obs, -1)[:, :_COLUMNS]
        picks += [*columns.argmin(axis=0), *columns.argmax(axis=0)]
    rows = np.unique(picks)
    few = np.unique(np.linspace(0, source.n_sample - 1, _FEW_DRAWS).astype(int))
    spread = rows[[0, len(rows) // 2, -1]]
    return _same_alone(source, rows, few) and _same_alone(source, spread, ALL)


def _same_alone(source: ProgramSource, rows: np.ndarray, draws: Draws) -> bool:
    together = source.scores(rows, draws)
    alone = np.concatenate([source.scores(row, draws) for row in rows[:, None]])
    return bool(np.allclose(alone, together, rtol=1e-9, atol=1e-9, equal_nan=True))
