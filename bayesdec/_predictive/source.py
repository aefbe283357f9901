"""Source: the unlabelled, lazy array of distributions behind a prediction."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from bayesdec._base.arrays import EPS, rounding_of
from bayesdec._families.categorical import Categorical, Identity
from bayesdec._families.family import Family
from bayesdec._predictive.weights import Weights

Draws = slice | np.ndarray  # positions along the sample axis, which may repeat
ALL = slice(None)
Block = TypeVar("Block", bound=Family)


class Average(NamedTuple):
    """Mean probabilities (obs, outcome). The logs stay finite where the others underflow."""

    probability: np.ndarray
    log_probability: np.ndarray


class LinearScores(NamedTuple):
    """Scores that are a single matrix product."""

    family: type[Categorical]
    features: Callable[[slice], np.ndarray]  # rows → (obs, feature)
    coefficients: np.ndarray  # (feature, score, sample)


class Envelope(NamedTuple):
    """What is cheap to know of two classes' one score, if it is linear in the draws."""

    family: type[Categorical]
    # Rows → (4, obs): the score's mean, and bounds on its standard deviation, on any draw's
    # distance from the mean, and on the summed sizes of its terms.
    of: Callable[[slice], np.ndarray]
    width: int  # values held for each row
    narrowed: Callable[[np.ndarray], "Source"]  # positions of rows → their own source


class Source(ABC, Generic[Block]):
    """Each row's distribution under each draw, computed on demand.

    A subclass needs only `block`. A row's result must not depend on the rows beside it, nor a
    draw's on the other draws.
    """

    @abstractmethod
    def block(self, rows: slice, draws: Draws = ALL) -> Block:
        """Evaluate some consecutive rows under some draws."""

    @property
    def width(self) -> int:
        """How many values a block holds at once per row and draw, if more than the outcomes."""
        return 1

    @property
    def rounding(self) -> float:
        """The relative spacing of the dtype that the user's numbers had."""
        return EPS

    @property
    def is_thread_safe(self) -> bool:
        return True

    @property
    def has_draws(self) -> bool:
        """Whether `block` can answer; a file may hold the mean alone."""
        return True

    @property
    def has_exact_mean(self) -> bool:
        """Whether the mean is a closed form, to which the draws add no Monte Carlo error."""
        return False

    @property
    def shares_effects(self) -> bool:
        """Whether `block` integrates over effects that several rows have in common."""
        return False

    @property
    def is_simulated(self) -> bool:
        """Whether a draw is one simulated outcome, in which parameters and noise are mixed."""
        return False

    @property
    def prevalence(self) -> np.ndarray | None:
        """The classes' shares that the probabilities were moved to, if they were."""
        return None

    def simulating(self, seed: int) -> "Source[Block]":
        """Return the source that simulates shared effects, anew for each draw that is asked for."""
        return self

    def known_mean(self) -> Average | None:
        """Return the posterior mean, if it takes no pass over the draws."""
        return None

    @property
    def mean_lightness(self) -> int:
        """How many times the rows fit into a block when only `mean_of` is asked."""
        return 1

    def mean_of(self, rows: slice, weights: Weights, kernels: Any) -> np.ndarray | None:
        """Return some rows' mean probabilities, if that is quicker than through `block`."""
        return None

    def linear(self) -> LinearScores | None:
        """Return the scores as a matrix product, if they are one."""
        return None

    def envelope(self, weights: np.ndarray) -> Envelope | None:
        """Return bounds on the scores under these weights (sample,), if they are quick to take."""
        return None

    def remarks(self) -> list[str]:
        """Return what a user should know about how the blocks are computed."""
        return []


@dataclass(frozen=True, eq=False)
class ArraySource(Source[Categorical]):
    """Scores (obs, score, sample) held in memory, in the user's dtype."""

    family: type[Categorical]
    scores: np.ndarray

    @property
    def rounding(self) -> float:
        return rounding_of(self.scores)

    def block(self, rows: slice, draws: Draws = ALL) -> Categorical:
        scores = self.scores[rows][..., draws].astype(float)
        if self.family is Identity:  # as users round them; a lone score is P(class 1)
            np.maximum(scores, 0, out=scores)
            if scores.shape[1] == 1:
                scores = np.concatenate([np.maximum(1 - scores, 0), scores], axis=1)
            scores /= scores.sum(axis=1, keepdims=True)
        return self.family(scores)


@dataclass(frozen=True, eq=False)
class Wrapper(Source):
    """A source whose blocks are made from another's, which answers for all but the mean."""

    base: Source

    @property
    def width(self) -> int:
        return self.base.width

    @property
    def rounding(self) -> float:
        return self.base.rounding

    @property
    def is_thread_safe(self) -> bool:
        return self.base.is_thread_safe

    @property
    def shares_effects(self) -> bool:
        return self.base.shares_effects

    @property
    def is_simulated(self) -> bool:
        return self.base.is_simulated

    @property
    def prevalence(self) -> np.ndarray | None:
        return self.base.prevalence

    def simulating(self, seed: int) -> Source:
        return replace(self, base=self.base.simulating(seed))

    def remarks(self) -> list[str]:
        return self.base.remarks()


@dataclass(frozen=True, eq=False)
class OneDraw(Wrapper):
    """A single draw of another source, as a point estimate."""

    position: int

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        return self.base.block(rows, np.array([self.position])[draws])


@dataclass(frozen=True, eq=False)
class Repeated(Wrapper):
    """A point estimate, once for each draw of something else."""

    n_sample: int

    @property
    def has_draws(self) -> bool:
        return self.base.has_draws

    def known_mean(self) -> Average | None:
        return self.base.known_mean()

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        return self.base.block(rows, np.zeros(self.n_sample, np.intp)[draws])
