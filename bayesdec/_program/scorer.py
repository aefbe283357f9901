"""Scorer: a program and the values of its parameters, ready for any rows."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.options import require_memory
from bayesdec._program.layout import Layout
from bayesdec._program.program import Lent, Program
from bayesdec._program.source import ProgramSource, TrainingSource

Arrays = Mapping[str, np.ndarray]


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
