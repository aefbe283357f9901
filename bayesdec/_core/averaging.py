"""The posterior mean of the class probabilities."""

from typing import NamedTuple

import numpy as np

from bayesdec._core.blocks import for_each_block
from bayesdec._core.source import Block, Source

_UNDERFLOW = 1e-280  # smaller means are recomputed from logs


class Average(NamedTuple):
    """Arrays (obs, outcome). The logs stay finite where the probabilities underflow."""

    probability: np.ndarray
    log_probability: np.ndarray


def average(source: Source) -> Average:
    """Average over the draws. Rows that a draw cannot answer come out as NaN."""
    if source.closed_form:
        exact = source.log_mean()
        return Average(np.exp(exact), exact)
    mean, log_mean = (np.empty((source.n_obs, source.n_outcome)) for _ in range(2))

    def work(rows: slice) -> None:
        block = source.block(rows)
        mean[rows] = block.average(block.probabilities())
        with np.errstate(divide="ignore"):
            log_mean[rows] = np.log(mean[rows])
        tiny = mean[rows] < _UNDERFLOW
        if tiny.any():
            log_mean[rows][tiny] = _log_mean(block)[tiny]
            mean[rows][tiny] = np.exp(log_mean[rows][tiny])

    for_each_block(source, work, "Averaging")
    return Average(mean, log_mean)


def _log_mean(block: Block) -> np.ndarray:
    from scipy.special import logsumexp

    log_p = block.log_probabilities()
    if block.log_weights is None:
        return logsumexp(log_p, axis=-1) - np.log(log_p.shape[-1])
    return logsumexp(log_p + block.log_weights[:, None], axis=-1)
