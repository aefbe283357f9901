"""Numeric: the interface of distributions over numbers.

Outcomes have the shape (obs, point, sample), in which any length may be 1, and so do the results.
What takes no outcome gives (obs, 1, sample). Callers silence NumPy's floating-point warnings.
"""

import json
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy

from bayesdec._core.errors import InputError
from bayesdec._distributions.family import Family
from bayesdec._distributions.numbers.quantiles import Warp, real_quantile, whole_quantile

Pair = tuple[np.ndarray, np.ndarray]
Pick = Callable[[np.ndarray], np.ndarray]
FAMILIES: dict[str, type["Numeric"]] = {}  # each one that has been defined with a `name`
SIMULATED, SIMULATED_COUNTS, SCIPY = "simulated", "simulated_counts", "scipy."

_UNDERFLOW = 1e-290  # a smaller tail is found from the log density
_FAR_TERMS = 24  # masses that are summed there, before a geometric series takes over
_FAR_NODES = 8  # of Gauss and Laguerre's rule


@dataclass(frozen=True)
class Form:
    """Which distribution some parameters describe, as a tree: the exponential of a Student t, say.

    The parameters of a node come first, and then those of its parts.
    """

    name: str
    parts: tuple["Form", ...] = ()
    distribution: Any = None  # SciPy's, if the name is of one; or a model's simulator

    def __call__(self, scores: np.ndarray) -> "Numeric":
        """Build a block, which is NaN wherever a parameter is impossible."""
        return self.of([scores[:, i : i + 1] for i in range(scores.shape[1])])

    def of(self, parameters: Sequence[np.ndarray]) -> "Numeric":
        """Do the same from one array for each, which broadcast to (obs, 1, sample)."""
        return self._family.build(self, np.broadcast_arrays(*parameters)).validated()

    @property
    def _family(self) -> type["Numeric"]:
        return FAMILIES[SCIPY if self.name.startswith(SCIPY) else self.name]

    @property
    def n_parameters(self) -> int:
        return self._family.n_own(self) + sum(part.n_parameters for part in self.parts)

    @staticmethod
    def of_scipy(name: str) -> "Form":
        return Form(SCIPY + name, (), getattr(scipy.stats, name))

    @property
    def innermost(self) -> "Form":
        return self.parts[-1].innermost if self.parts else self

    @property
    def is_simulated(self) -> bool:
        return self.innermost.name in (SIMULATED, SIMULATED_COUNTS)

    def __str__(self) -> str:
        return " ".join([self.name.replace("_", " "), *map(str, self.parts)])

    def to_json(self) -> str:
        """Write it as nested lists, [name, *parts], if its names would bring it back."""
        if type(self.distribution) is not type(_of_scipy(self.name)):
            raise InputError(
                f"The distribution {self.distribution.name!r} is not one of SciPy's own, and a "
                "file holds no code. Save a decision on it without draws, or its cut()."
            )
        return json.dumps([self.name, *(json.loads(part.to_json()) for part in self.parts)])

    @staticmethod
    def from_json(text: str) -> "Form":
        name, *parts = json.loads(text)
        family = FAMILIES.get(SCIPY if _of_scipy(name) else name)
        if family is None or family.n_parts not in (len(parts), None):
            raise InputError(f"The family {text} is none that a file of this release can hold.")
        return Form(name, tuple(Form.from_json(json.dumps(p)) for p in parts), _of_scipy(name))


def _of_scipy(name: str) -> object:
    """Find the distribution of SciPy's that a form's name stands for, if there is one."""
    if not name.startswith(SCIPY):
        return None
    found = getattr(scipy.stats, name.removeprefix(SCIPY), None)
    return found if isinstance(found, scipy.stats.rv_continuous | scipy.stats.rv_discrete) else None


class Chart(NamedTuple):
    """Coordinates (obs, 1, sample) in which a block is smooth, and in any box of which it is valid.

    The one that moves the outcome most comes first.
    """

    coordinates: Sequence[np.ndarray]
    build: Callable[..., "Numeric"]  # from other values of those, all of one shape


class Numeric(Family):
    """A distribution over counts or real numbers."""

    name: ClassVar[str]  # in forms, and so in saved files
    n_parts: ClassVar[int | None] = 0  # the distributions that it is made from; None for any

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> "Numeric":
        """Make a block from what `flattened` gives. Only a family with a `name` needs this."""
        raise NotImplementedError

    @classmethod
    def n_own(cls, form: Form) -> int:
        """Count its parameters, without those of its parts."""
        raise NotImplementedError

    def atoms(self) -> Any:
        """Return it as `Atoms`, if a few values make it up."""
        return None

    def each(self, change: Callable[["Numeric"], "Numeric"]) -> "Numeric":
        """Change it or, if its draws come from several models, the block of each."""
        return change(self)

    def chart(self) -> Chart | None:
        """Return its `Chart`, if it has one. That makes averages over many draws quick."""
        return None

    def flattened(self) -> tuple[Form, np.ndarray] | None:
        """Return its form and its parameters (obs, parameter, sample), if they describe it."""
        return None

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """(obs, 1, sample)."""

    @property
    def is_discrete(self) -> bool:
        """Whether its outcomes are whole numbers."""
        return False

    @property
    def sums_tails(self) -> bool:
        """Whether its support has two ends, and a tail takes as long as all masses do."""
        return False

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        """Mark where `log_pdf` is a mass, and not a density."""
        return np.full((1, 1, 1), self.is_discrete)

    @abstractmethod
    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        """Return the log density or, at a point with a mass of its own, the log of that."""

    @abstractmethod
    def tails(self, y: np.ndarray) -> Pair:
        """Return P(Y ≤ y) and P(Y > y), each to full relative precision."""

    @abstractmethod
    def mean(self) -> np.ndarray:
        """Return the mean: inf if one tail is too heavy, and NaN if it has no closed form."""

    def variance(self) -> np.ndarray:
        """Return the variance; NaN if it has no closed form."""
        return np.full(self.shape, np.nan)

    def partial_expectations(self, y: np.ndarray) -> Pair:
        """Return E max(y - Y, 0) and E max(Y - y, 0); NaN if they have no closed form."""
        return (np.full(np.broadcast_shapes(self.shape, y.shape), np.nan),) * 2

    @abstractmethod
    def support(self) -> Pair:
        """Return the least and the largest outcome."""

    @abstractmethod
    def is_invalid(self) -> np.ndarray:
        """Mark where the parameters define no distribution."""

    def location_scale(self) -> Pair:
        """Return the mean and sd or, where those are not finite, their like from the quantiles."""
        centre, scale = self.mean(), np.sqrt(self.variance())
        is_open = ~np.isfinite(centre + scale)
        if not is_open.any() or not (is_open := is_open & ~self.is_invalid()).any():
            return centre, scale
        warp = Warp(*self.support(), np.zeros(self.shape), np.ones(self.shape))
        warp = warp._replace(centre=warp.from_line(np.zeros(self.shape)))
        low, high = (self._solved(warp, np.full(self.shape, z)) for z in (-1.0, 1.0))
        spread = np.maximum(high - low, self.is_discrete) / 2
        return np.where(is_open, (low + high) / 2, centre), np.where(is_open, spread, scale)

    def lacks_mean(self) -> np.ndarray:
        """Mark where both tails are too heavy for a mean. There `mean` is not to be used."""
        return np.zeros(self.shape, bool)

    def log_tails(self, y: np.ndarray) -> Pair:
        """Return the logarithms of `tails`, also where those underflow."""
        (lower, upper), (low, high) = self.tails(y), self.support()
        logs = [
            np.where(upper < 0.5, np.log1p(-upper), np.log(lower)),
            np.where(lower < 0.5, np.log1p(-lower), np.log(upper)),
        ]
        is_inside = (y >= low) & (y < high) & np.isfinite(y)
        for side, tail in enumerate((lower, upper)):
            if (tiny := (tail < _UNDERFLOW) & is_inside).any():
                far = self._far_tail(y, 1 if side else -1)
                logs[side] = np.where(tiny & ~np.isnan(far), far, logs[side])
        return logs[0], logs[1]

    def log_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return log P(low < Y ≤ high)."""
        return log_difference(self.log_tails(low), self.log_tails(high))

    def just_below(self, y: np.ndarray) -> np.ndarray:
        """Return the outcome b for which Y ≤ b means Y < y."""
        return np.ceil(y) - 1 if self.is_discrete else np.nextafter(y, -np.inf)

    def quantile(self, z: np.ndarray) -> np.ndarray:
        """Return each draw's own quantile, at levels given as normal scores."""
        centre, scale = self.location_scale()
        return self._solved(Warp(*self.support(), centre, np.fmax(scale, 1e-300)), z)

    def _solved(self, warp: Warp, z: np.ndarray) -> np.ndarray:
        solve = whole_quantile if self.is_discrete else real_quantile
        return solve(lambda y: (*self.tails(y), np.exp(self.log_pdf(y))), warp, z)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        """Take intervals (obs, 2) too, with one end infinite, as censoring leaves them."""
        with np.errstate(all="ignore"):
            if outcome.ndim == 1:
                return self.log_pdf(outcome[:, None, None])[:, 0]
            low, high = outcome.T[:, :, None, None]
            between = self.log_between(self.just_below(low), high)
            return np.where(low == high, self.log_pdf(low), between)[:, 0]

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.quantile(rng.standard_normal(self.shape))[:, 0]

    def _far_tail(self, y: np.ndarray, sign: int) -> np.ndarray:
        """Sum or integrate the density outwards from where it falls about exponentially."""
        if self.is_discrete:
            first = np.floor(y) + (sign > 0)
            total = previous = last = self.log_pdf(first)
            for j in range(1, _FAR_TERMS):
                previous, last = last, self.log_pdf(first + sign * j)
                total = np.logaddexp(total, last)
            rest = last - np.log(np.expm1(previous - last))
            return np.logaddexp(total, np.where(last > -np.inf, rest, -np.inf))
        warp = Warp(*self.support(), *self.location_scale())
        t = warp.to_line(y)

        def along(t: np.ndarray) -> np.ndarray:
            return self.log_pdf(warp.from_line(t)) + np.log(warp.stretch(t))

        rate = (along(t - sign * 1e-6) - along(t + sign * 1e-6)) / 2e-6
        nodes = zip(*scipy.special.roots_laguerre(_FAR_NODES), strict=True)
        terms = [np.log(weight) + x + along(t + sign * x / rate) for x, weight in nodes]
        return scipy.special.logsumexp(terms, axis=0) - np.log(rate)


def compact(values: np.ndarray) -> np.ndarray:
    """Undo broadcasting, so that what all rows share is computed once."""
    return values[tuple(slice(None) if stride else slice(1) for stride in values.strides)]


def log_difference(at_low: Pair, at_high: Pair) -> np.ndarray:
    """Return the log mass between two points, from their log tails on the thinner side."""
    is_upper = at_low[1] < at_high[0]
    larger = np.where(is_upper, at_low[1], at_high[0])
    smaller = np.where(is_upper, at_high[1], at_low[0])
    return np.where(smaller >= larger, -np.inf, larger + np.log(-np.expm1(smaller - larger)))
