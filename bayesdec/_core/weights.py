"""Weights: what a set of draws is, and how much each one counts.

Chains lie end to end along one ``sample`` axis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from bayesdec._core.errors import InputError
from bayesdec._core.numerics.convergence import batch_edges, batch_mcse, centred

Kind = Literal["sampled", "exact", "point"]

RESAMPLED_DRAWS = 4000  # the fewest that stand in for weighted draws


@dataclass(frozen=True, eq=False)
class Weights:
    """Draws that count equally: of a sampler, of a finite set of hypotheses, or a single point."""

    kind: Kind
    n_chain: int = 1
    n_draw: int = 1
    strata: tuple["Weights", ...] = ()  # of the fits whose draws lie end to end, if several do

    @property
    def n_sample(self) -> int:
        return self.n_chain * self.n_draw

    @property
    def are_equal(self) -> bool:
        return True

    @property
    def are_shared(self) -> bool:
        """Whether all rows have one posterior."""
        return True

    @property
    def of_all(self) -> "Weights":
        """The weights before any row had its own."""
        return self

    @property
    def even_shape(self) -> tuple[int, int]:
        """The chains and draws of a block after `resampled`."""
        if self.are_equal:
            return self.n_chain, self.n_draw
        return 1, max(RESAMPLED_DRAWS, self.n_sample)

    def of(self, rows: slice) -> "Weights":
        """Return the weights of one block of rows. The methods below serve such a block."""
        return self

    def within(self, rows: np.ndarray) -> "Weights":
        """Narrow a block's weights to some of its rows."""
        return self

    def narrowed(self, rows: slice) -> "Weights":
        """Return the weights of a prediction that has only these rows."""
        return self

    def logs(self) -> np.ndarray:
        """Return the normalised log-weights, (1 or obs, sample)."""
        return np.full((1, self.n_sample), -np.log(self.n_sample))

    def values(self) -> np.ndarray:
        """Return the normalised weights, (1 or obs, sample)."""
        if self.are_equal:
            return np.full((1, self.n_sample), 1 / self.n_sample)
        return np.exp(self.logs())

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Take the posterior mean of an array (obs, any, sample)."""
        if self.are_equal:
            return values.mean(axis=-1)
        weights = self.values()[:, None]
        return (np.where(weights > 0, values, 0.0) * weights).sum(axis=-1)  # 0 × inf = 0

    def resampled(self, values: np.ndarray) -> np.ndarray:
        """Resample an array (obs, any, sample) to equal weights, which ArviZ needs."""
        if self.are_equal:
            return values
        picks = np.array([systematic_resample(row, self.even_shape[1]) for row in self.values()])
        return np.take_along_axis(values, picks[:, None], axis=2)

    def shared(self, purpose: str) -> np.ndarray:
        """Return the weights (sample,) of all rows, or say that `purpose` needs them."""
        if not self.are_shared:
            raise InputError(
                f"{purpose} needs one posterior that all rows share, but here each row weights the "
                "draws differently (leave-one-out, cross-validation, `given`, a generative "
                "classifier, or per-row weights). Per-row results and their sums, such as the "
                "expected loss, remain valid."
            )
        return self.values()[0]

    def require_posterior(self, purpose: str) -> None:
        """Refuse a point estimate."""
        if self.kind == "point":
            raise InputError(
                f"{purpose} needs a posterior, but a point estimate has no parameter uncertainty "
                'to report, which is not the same as certainty. Use using="bayes", or '
                "make it from draws."
            )

    def reweighted(self, log_weights: np.ndarray) -> "Weights":
        """Give these draws normalised log-weights: (sample,) for all rows, or (obs, sample)."""
        if log_weights.ndim == 1:
            return UnequalWeights(*self._layout, log=log_weights[None])
        return self.by_row(log_weights.__getitem__)

    def by_row(self, log_of: Callable[[slice], np.ndarray]) -> "Weights":
        """Give each row weights of its own, which `log_of` computes for a block when needed."""
        return RowWeights(*self._layout, log_of=log_of, before=self.of_all)

    def batch_edges(self) -> np.ndarray:
        """Divide the draws into batches, none of which spans two chains."""
        edges = [np.zeros(1, int)]
        for each in self.strata or [self]:
            edges.append(edges[-1][-1] + batch_edges(each.n_chain, each.n_draw)[1:])
        return np.concatenate(edges)

    def batch_mcse(self, sums: np.ndarray, rows: slice) -> np.ndarray:
        """Estimate the error of some rows' mean from batch sums of weight × (value - mean).

        Each stratum is centred on its own mean: that fits disagree is no Monte Carlo error.
        """
        if not self.strata:
            return batch_mcse(sums, self.n_chain)
        masses = np.add.reduceat(self.of(rows).values(), self.batch_edges()[:-1], axis=1)
        cuts = np.cumsum([len(each.batch_edges()) - 1 for each in self.strata])[:-1]
        parts = zip(self.strata, np.hsplit(sums, cuts), np.hsplit(masses, cuts), strict=True)
        variance = np.zeros(len(sums))
        for each, own, mass in parts:
            if each.kind == "sampled":
                mean = own.sum(axis=1) / mass.sum(axis=1).clip(1e-300)
                variance += batch_mcse(own - mass * mean[:, None], each.n_chain) ** 2
        return np.sqrt(variance)

    def mcse(self, values: np.ndarray) -> np.ndarray:
        """Do the same from a block's values (obs, sample)."""
        sums = np.add.reduceat(centred(values, self.values()), self.batch_edges()[:-1], axis=1)
        return self.batch_mcse(sums, slice(None))

    @property
    def _layout(self) -> tuple[Kind, int, int, tuple["Weights", ...]]:
        return self.kind, self.n_chain, self.n_draw, self.strata


@dataclass(frozen=True, eq=False, kw_only=True)
class UnequalWeights(Weights):
    """Weights that are held: one line for all rows, or one for each row of a block."""

    log: np.ndarray

    @property
    def are_equal(self) -> bool:
        return False

    def within(self, rows: np.ndarray) -> Weights:
        if len(self.log) == 1:
            return self
        return UnequalWeights(*self._layout, log=self.log[rows])

    def logs(self) -> np.ndarray:
        return self.log


@dataclass(frozen=True, eq=False, kw_only=True)
class RowWeights(Weights):
    """A posterior for each row, as when it is left out. Only its blocks have values."""

    log_of: Callable[[slice], np.ndarray]
    before: Weights

    @property
    def of_all(self) -> Weights:
        return self.before

    @property
    def are_equal(self) -> bool:
        return False

    @property
    def are_shared(self) -> bool:
        return False

    def of(self, rows: slice) -> Weights:
        return UnequalWeights(*self._layout, log=self.log_of(rows))

    def narrowed(self, rows: slice) -> Weights:
        return self.by_row(partial(_from_row, self.log_of, rows.start))

    def logs(self) -> np.ndarray:
        raise TypeError("Weights by row have values only for a block; call `of` first.")


def _from_row(log_of: Callable[[slice], np.ndarray], first: int, rows: slice) -> np.ndarray:
    return log_of(slice(first + rows.start, first + rows.stop))


def systematic_resample(weights: np.ndarray, size: int) -> np.ndarray:
    """Pick `size` equally weighted draws that represent weighted ones, without randomness."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(size) + 0.5) / size * cumulative[-1])


def stratified(parts: Sequence[Weights], shares: np.ndarray) -> Weights:
    """Lay the draws of several fits end to end, so that each fit counts for its share."""
    kind: Kind = "sampled" if any(each.kind == "sampled" for each in parts) else "exact"
    strata = [each for part in parts for each in part.strata or [part]]
    layout = tuple(Weights(each.kind, each.n_chain, each.n_draw) for each in strata)
    whole = Weights(kind, 1, sum(each.n_sample for each in parts), layout)
    whole = whole.reweighted(_end_to_end([each.of_all for each in parts], shares, slice(0, 1))[0])
    is_shared = all(each.are_shared for each in parts)
    return whole if is_shared else whole.by_row(partial(_end_to_end, parts, shares))


def _end_to_end(parts: Sequence[Weights], shares: np.ndarray, rows: slice) -> np.ndarray:
    with np.errstate(divide="ignore"):
        logs = [np.log(s) + each.of(rows).logs() for each, s in zip(parts, shares, strict=True)]
    n_obs = max(map(len, logs))
    return np.hstack([np.broadcast_to(each, (n_obs, each.shape[1])) for each in logs])
