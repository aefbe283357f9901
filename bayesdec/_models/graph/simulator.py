"""Simulating a distribution for which there is no closed form, by the model's own code."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import scipy
from pytensor.graph import graph_inputs

from bayesdec._core.errors import InputError, first_line
from bayesdec._models.graph import compat, random
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.interpreter import Interpreter

_TRIED = 2003  # outcomes, a number that no model has written into its shapes
_CHANCE = 1e-9  # that independent outcomes look related


class GraphSimulator:
    """A variable, rebuilt for vectors of parameters. Each entry gets an outcome of its own."""

    def __init__(self, rv: Variable, name: str, *, keeps_scalars: bool = False) -> None:
        """Code that needs a single number where the model gave one is called for each value."""
        self.name, self.is_discrete, self.seed = name, not rv.dtype.startswith("float"), 0
        given = random.distribution_parameters(rv)
        self._shapes = [
            each.type.shape if keeps_scalars and all(each.broadcastable) else (None,)
            for each in given
        ]
        parameters = [
            pt.tensor(dtype=_wide(each.dtype), shape=shape)
            for each, shape in zip(given, self._shapes, strict=True)
        ]
        size, y = pt.lscalar(), pt.vector(dtype=rv.dtype)
        rv, log_density = compat.with_parameters(rv, parameters, size)
        self._generators = [v for v in graph_inputs([rv]) if compat.is_generator(v)]
        self._draw = Interpreter([size, *parameters, *self._generators], [rv], simplify=False)
        self._density = None
        with contextlib.suppress(Exception):  # a user's `logp` may be absent, or raise anything
            with compat.graph_work():
                density = compat.with_soft_checks(log_density(y))
            self._density = Interpreter([size, y, *parameters], [density])

    def seeded(self, seed: int) -> Self:
        other = copy.copy(self)
        other.seed = seed
        return other

    def simulate(self, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        """Give NaN where a parameter is NaN. Without parameters, one array tells the length."""
        values = np.full(len(parameters[0]), np.nan)
        try:
            for at, own in self._calls(parameters):
                streams: list = rng.spawn(len(self._generators))
                (found,) = self._draw(len(at), *own, *streams)
                if found.shape != at.shape:
                    raise ValueError("it does not give as many outcomes as `size` asks for")
                values[at] = found
        except Exception as error:  # a user's code may raise anything
            raise InputError(
                f"{self.name!r} cannot be simulated: {first_line(error).rstrip('.')}. A CustomDist "
                "needs `dist` or `random`, which must take any `size`, and a value for each entry "
                "in a parameter that varies by row."
            ) from error
        return values

    def log_pdf(self, y: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        values = np.full(len(y), np.nan)
        for at, own in self._calls(parameters) if self._density else ():
            (found,) = self._density(len(at), y[at], *own)  # type: ignore[misc]
            if found.shape == at.shape:  # which a `logp` that sums over the rows has not
                values[at] = np.where(self.is_discrete & (y[at] % 1 != 0), -np.inf, found)
        return values

    def _calls(self, parameters: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, list]]:
        """Yield the positions that one call serves, and its arguments."""
        known = np.flatnonzero(~np.isnan(parameters).any(axis=0))
        pairs = list(zip(parameters, self._shapes, strict=False))
        keys = pd.DataFrame(
            {i: own[known] for i, (own, shape) in enumerate(pairs) if None not in shape}
        )
        groups = keys.groupby(list(keys)).indices.values() if keys.size else [slice(None)]
        for at in (known[group] for group in groups if len(known)):
            yield at, [own[at] if None in s else own[at[0]].reshape(s) for own, s in pairs]

    def require_independent(self, parameters: np.ndarray) -> None:
        """Refuse code that makes a series, or shares a random value among the rows."""
        rng, alike = np.random.default_rng(0), np.repeat(parameters[:, None], _TRIED, axis=1)
        first, *others = (self.simulate(rng, *alike) for _ in range(4))
        if not np.isfinite(first).all() or not np.ptp(first[1:]) * np.ptp(first[:-1]):
            return
        tests = [scipy.stats.spearmanr(first[1:], first[:-1])]
        tests += [scipy.stats.ks_2samp(first, other, method="asymp") for other in others]
        if min(test.pvalue for test in tests) < _CHANCE:
            raise InputError(
                f"The rows of {self.name!r} are not independent given its parameters, as in a "
                "time series. Write that with pm.AR, pm.RandomWalk or named innovations; or "
                "simulate the new rows yourself, and use Forecast.from_draws."
            )


def _wide(dtype: str) -> str:
    return "float64" if dtype.startswith("float") else "int64"
