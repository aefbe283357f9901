"""Source: the unlabelled, lazy array of distributions behind a prediction."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bayesdec._core.arrays import EPS, rounding_of
from bayesdec._core.weights import Weights
from bayesdec._distributions.categorical import Categorical, Identity
from bayesdec._distributions.family import Family

Draws = slice | np.ndarray  # positions along the sample axis, which may repeat
Selector = slice | np.ndarray  # of rows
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


@dataclass(frozen=True)
class Facts:
    """What is known of a source without evaluating it."""

    width: int = 1  # values that a block holds per row and draw, if more than the outcomes
    effort: int = 1  # the time that a row and draw take NumPy, in class probabilities
    rounding: float = EPS  # the relative spacing of the dtype that the user's numbers had
    is_thread_safe: bool = True
    has_draws: bool = True  # so `block` can answer; a file may hold the mean alone
    has_exact_mean: bool = False  # a closed form, to which the draws add no Monte Carlo error
    shares_effects: bool = False  # `block` integrates over effects that rows have in common
    is_simulated: bool = False  # a draw is one outcome, in which parameters and noise are mixed
    prevalence: tuple[float, ...] | None = None  # the shares that the classes were moved to
    remarks: tuple[str, ...] = ()  # what a user should know about how blocks are computed


class Shortcuts:
    """Quicker ways to class probabilities' mean. A source that has some inherits from this too."""

    mean_lightness = 1  # how many times the rows fit into a block when only `mean_of` is asked

    def known_mean(self) -> Average | None:
        """Return the posterior mean, if it takes no pass over the draws."""
        return None

    def mean_of(self, rows: slice, weights: Weights, accelerate: bool) -> np.ndarray | None:
        """Return some rows' mean probabilities, if that is quicker than through `block`."""
        return None

    def linear(self) -> LinearScores | None:
        """Return the scores as a matrix product, if they are one."""
        return None

    def envelope(self, weights: np.ndarray) -> Envelope | None:
        """Return bounds on the scores under these weights (sample,), if they are quick to take."""
        return None


class Source(ABC, Generic[Block]):
    """Each row's distribution under each draw, computed on demand.

    A subclass needs only `block`. A row's result must not depend on the rows beside it, nor a
    draw's on the other draws.
    """

    @abstractmethod
    def block(self, rows: slice, draws: Draws = ALL) -> Block:
        """Evaluate some consecutive rows under some draws."""

    @cached_property
    def facts(self) -> Facts:
        return Facts()

    @property
    def shortcuts(self) -> Shortcuts:
        return self if isinstance(self, Shortcuts) else Shortcuts()

    def simulating(self, seed: int) -> "Source[Block]":
        """Return the source that simulates shared effects, anew for each draw that is asked for."""
        return self


@dataclass(frozen=True, eq=False)
class ArraySource(Source[Categorical]):
    """Scores (obs, score, sample) held in memory, in the user's dtype."""

    family: type[Categorical]
    scores: np.ndarray

    @cached_property
    def facts(self) -> Facts:
        return Facts(rounding=rounding_of(self.scores))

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

    @cached_property
    def facts(self) -> Facts:
        return replace(self.base.facts, has_exact_mean=False)

    def simulating(self, seed: int) -> Source:
        return replace(self, base=self.base.simulating(seed))


@dataclass(frozen=True, eq=False)
class OneDraw(Wrapper):
    """A single draw of another source, as a point estimate."""

    position: int

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        return self.base.block(rows, np.array([self.position])[draws])


@dataclass(frozen=True, eq=False)
class Repeated(Wrapper, Shortcuts):
    """A point estimate, once for each draw of something else."""

    n_sample: int

    def known_mean(self) -> Average | None:
        return self.base.shortcuts.known_mean()

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        return self.base.block(rows, np.zeros(self.n_sample, np.intp)[draws])
