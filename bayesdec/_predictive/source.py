"""Sources: the unlabelled, lazy arrays behind a Predictive.

Draws come last, with chains laid end to end along one ``sample`` axis, so that a row's
draws are contiguous and its result does not depend on the rows beside it.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayesdec._families import categorical as links


@dataclass(frozen=True)
class Block:
    """Every draw of a few rows."""

    link: links.Link
    scores: np.ndarray  # (obs, score, sample), float64
    log_weights: np.ndarray | None = None  # (1 or obs, sample), normalised; None is uniform

    def of(self, rows: np.ndarray) -> "Block":
        log_weights = self.log_weights
        if log_weights is not None and len(log_weights) > 1:
            log_weights = log_weights[rows]
        return Block(self.link, self.scores[rows], log_weights)

    def probabilities(self) -> np.ndarray:
        return links.probabilities(self.link, self.scores)

    def log_probabilities(self) -> np.ndarray:
        return links.log_probabilities(self.link, self.scores)

    def weights(self) -> np.ndarray | None:
        return None if self.log_weights is None else np.exp(self.log_weights)

    def average(self, values: np.ndarray) -> np.ndarray:
        """Take the posterior mean of an array (obs, any, sample); zero weight hides infinity."""
        weights = self.weights()
        if weights is None:
            return values.mean(axis=-1)
        weights = weights[:, None]
        return (np.where(weights > 0, values, 0.0) * weights).sum(axis=-1)


class Linear(NamedTuple):
    """Scores that are a single matrix product."""

    link: links.Link
    features: Callable[[slice], np.ndarray]  # rows → (obs, feature)
    coefficients: np.ndarray  # (feature, score, sample)


class Source(ABC):
    """Class probabilities for every draw and row, computed on demand."""

    n_obs: int
    n_outcome: int
    n_chain: int
    n_draw: int
    rounding: float = float(np.finfo(float).eps)  # of the dtype that the user's numbers had
    log_weights: np.ndarray | None = None  # (1 or obs, sample), if known without a block
    row_weighted: bool = False  # each row has a posterior of its own
    closed_form: bool = False  # `log_mean` is exact
    shared_effects: bool = False  # `joint_block` differs from `block`
    has_draws: bool = True
    thread_safe: bool = True

    @property
    def n_sample(self) -> int:
        return self.n_chain * self.n_draw

    @property
    def width(self) -> int:
        """How many values a block holds at once for each row and draw."""
        return self.n_outcome

    @property
    def weighted(self) -> bool:
        return self.row_weighted or self.log_weights is not None

    @abstractmethod
    def block(self, rows: slice) -> Block:
        """Evaluate some consecutive rows."""

    def linear(self) -> Linear | None:
        """Return the scores as a matrix product, if they are one."""
        return None

    def log_mean(self) -> np.ndarray:
        """Return the log of the mean probabilities (obs, outcome), if it has a closed form."""
        raise NotImplementedError

    def joint_block(self, rows: slice, seed: int) -> Block:
        """Like `block`, but with effects that rows share simulated instead of integrated."""
        return self.block(rows)

    def take(self, samples: np.ndarray) -> "Source":
        """Keep the given draws, as one chain of equal weights."""
        return _Taken(self, samples)

    def _copy_for(self, samples: np.ndarray) -> Self:
        """Start an override of `take`: a shallow copy, resized and unweighted."""
        taken = copy.copy(self)
        taken.n_chain, taken.n_draw = 1, len(samples)
        taken.log_weights, taken.row_weighted = None, False
        return taken

    def _log_weights_of(self, rows: slice) -> np.ndarray | None:
        if self.log_weights is None or not self.row_weighted:
            return self.log_weights
        return self.log_weights[rows]


class DerivedSource(Source):
    """A source that changes another one's blocks."""

    def __init__(self, base: Source) -> None:
        self.base = base
        self.n_obs, self.n_outcome = base.n_obs, base.n_outcome
        self.n_chain, self.n_draw = base.n_chain, base.n_draw
        self.rounding, self.thread_safe = base.rounding, base.thread_safe
        self.log_weights, self.row_weighted = base.log_weights, base.row_weighted
        self.shared_effects, self.has_draws = base.shared_effects, base.has_draws

    @property
    def width(self) -> int:
        return self.base.width

    @abstractmethod
    def derive(self, block: Block, rows: slice) -> Block:
        """Change one block of the base."""

    def block(self, rows: slice) -> Block:
        return self.derive(self.base.block(rows), rows)

    def joint_block(self, rows: slice, seed: int) -> Block:
        return self.derive(self.base.joint_block(rows, seed), rows)


class _Taken(DerivedSource):
    def __init__(self, base: Source, samples: np.ndarray) -> None:
        super().__init__(base)
        self.samples = samples
        self.n_chain, self.n_draw = 1, len(samples)
        self.log_weights, self.row_weighted = None, False

    def derive(self, block: Block, rows: slice) -> Block:
        return Block(block.link, block.scores[..., self.samples])


class ArraySource(Source):
    """Scores held in memory, in the user's dtype."""

    def __init__(
        self, link: links.Link, scores: np.ndarray, n_chain: int, log_weights: np.ndarray | None
    ) -> None:
        self.link, self.scores, self.log_weights = link, scores, log_weights
        self.n_obs, width, n_sample = scores.shape
        self.n_outcome = 2 if width == 1 else links.n_outcomes(link, width)
        self.n_chain, self.n_draw = n_chain, n_sample // n_chain
        self.rounding = float(np.finfo(scores.dtype).eps)
        self.row_weighted = log_weights is not None and len(log_weights) != 1

    def block(self, rows: slice) -> Block:
        scores = self.scores[rows].astype(float)
        if self.link == "identity":
            np.maximum(scores, 0, out=scores)
            if scores.shape[1] == 1:
                scores = np.concatenate([np.maximum(1 - scores, 0), scores], axis=1)
            scores /= scores.sum(axis=1, keepdims=True)
        return Block(self.link, scores, self._log_weights_of(rows))

    def take(self, samples: np.ndarray) -> Source:
        return ArraySource(self.link, self.scores[..., samples], 1, None)


def systematic_resample(weights: np.ndarray, size: int) -> np.ndarray:
    """Pick `size` equally weighted draws that represent weighted ones, without randomness."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(size) + 0.5) / size * cumulative[-1])
