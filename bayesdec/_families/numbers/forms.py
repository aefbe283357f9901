"""Form: which family a stack of parameters belongs to, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdec._base.errors import InputError
from bayesdec._families.numbers import continuous, counts
from bayesdec._families.numbers.composed import Truncated, ZeroInflated
from bayesdec._families.numbers.given import Atoms, FromSciPy
from bayesdec._families.numbers.numeric import Numeric, Parametric, compact
from bayesdec._families.numbers.transformed import CURVES, Affine, Curved

_PARAMETRIC: list[type[Parametric]] = [
    *(continuous.Normal, continuous.StudentT, continuous.LogNormal),
    *(continuous.Gamma, continuous.Weibull, continuous.Beta),
    *(counts.Poisson, counts.NegativeBinomial, counts.Binomial, counts.BetaBinomial),
]
FAMILIES = {family.name: family for family in _PARAMETRIC}
ZERO_INFLATED, TRUNCATED, AFFINE = "zero_inflated", "truncated", "affine"
SIMULATED, SIMULATED_COUNTS, SCIPY = "simulated", "simulated_counts", "scipy."


@dataclass(frozen=True)
class Form:
    """Layers from the outside in. Each has its own parameters first, and then those inside it."""

    layers: tuple[str, ...]
    distribution: Any = None  # SciPy's, if the innermost layer names one

    def __call__(self, scores: np.ndarray) -> Numeric:
        """Build a block, which is NaN wherever a parameter is impossible."""
        return self.of([scores[:, i : i + 1] for i in range(scores.shape[1])])

    def of(self, parameters: Sequence[np.ndarray]) -> Numeric:
        """Do the same from one array for each, which broadcast to (obs, 1, sample)."""
        name, inner = self.layers[0], Form(self.layers[1:], self.distribution)
        first, *rest = parameters = np.broadcast_arrays(*parameters)
        if name == ZERO_INFLATED:
            share = compact(first)
            share = np.where((share >= 0) & (share <= 1), share, np.nan)
            return ZeroInflated(inner.of(rest), np.broadcast_to(share, first.shape))
        if name == TRUNCATED:
            return Truncated(inner.of(rest[1:]), _unvarying(first), _unvarying(rest[0]))
        if name == AFFINE:
            return Affine(inner.of(rest[1:]), _unvarying(first), _unvarying(rest[0]))
        if name in CURVES:
            return Curved(inner.of(parameters), name)
        if name in (SIMULATED, SIMULATED_COUNTS):
            return Atoms(first, np.ones((1, 1, 1)), name == SIMULATED_COUNTS)
        if name.startswith(SCIPY):
            return FromSciPy(parameters, self.distribution)
        return FAMILIES[name](parameters).validated()

    @property
    def is_simulated(self) -> bool:
        return self.layers[-1] in (SIMULATED, SIMULATED_COUNTS)

    def __str__(self) -> str:
        return " ".join(self.layers).replace("_", " ")

    @staticmethod
    def named(layers: list[str]) -> "Form":
        """Find the form that a saved file names."""
        from scipy import stats

        *outer, name = layers
        found = getattr(stats, name.removeprefix(SCIPY), None) if name.startswith(SCIPY) else None
        is_scipy = isinstance(found, stats.rv_continuous | stats.rv_discrete)
        is_known = is_scipy or name in (*FAMILIES, SIMULATED, SIMULATED_COUNTS)
        if not is_known or not set(outer) <= {ZERO_INFLATED, TRUNCATED, AFFINE, *CURVES}:
            raise InputError(f"The family {layers} is none that a file of this release can hold.")
        return Form(tuple(layers), found)


def flattened(block: Numeric) -> tuple[Form, np.ndarray] | None:
    """Return the form and the scores that give a block; a mixture has none."""
    if isinstance(block, FromSciPy):
        return Form((SCIPY + block.distribution.name,), block.distribution), np.concatenate(
            block.parameters, axis=1
        )
    if isinstance(block, Parametric):
        return Form((block.name,)), np.concatenate(block.parameters, axis=1)
    if isinstance(block, Atoms):
        return Form((SIMULATED_COUNTS if block.are_whole else SIMULATED,)), block.values
    match block:
        case ZeroInflated():
            name, own = ZERO_INFLATED, [block.share]
        case Truncated():
            name, own = TRUNCATED, [block.low, block.high]
        case Affine():
            name, own = AFFINE, [block.shift, block.scale]
        case Curved():
            name, own = block.curve, []
        case _:
            return None
    if (inner := flattened(block.base)) is None:
        return None
    form, scores = inner
    scores = np.concatenate([*(np.broadcast_to(each, block.shape) for each in own), scores], axis=1)
    return Form((name, *form.layers), form.distribution), scores


def _unvarying(end: np.ndarray) -> np.ndarray:
    """Keep one draw of a bound that is the same under all, as most are."""
    end = compact(end)
    return end[..., :1] if (end == end[..., :1]).all() else end
