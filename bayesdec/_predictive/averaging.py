"""The posterior mean of the class probabilities."""

from typing import NamedTuple

import numpy as np

from bayesdec._base.blocks import for_each_block, row_blocks
from bayesdec._families.acceleration import fused_mean, kernel_arguments, kernels_for
from bayesdec._predictive.source import Block, Source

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
    mean = _mean(source)
    with np.errstate(divide="ignore"):
        log_mean = np.log(mean)
    tiny = mean < _UNDERFLOW
    for rows in row_blocks(source.n_obs, source.n_sample * source.width) if tiny.any() else ():
        if tiny[rows].any():
            log_mean[rows][tiny[rows]] = _log_mean(source.block(rows))[tiny[rows]]
    mean[tiny] = np.exp(log_mean[tiny])
    return Average(mean, log_mean)


def _mean(source: Source) -> np.ndarray:
    mean, kernels = np.zeros((source.n_obs, source.n_outcome)), kernels_for(source)
    fused = None if kernels is None else fused_mean(kernels, source)

    def work(rows: slice) -> None:
        block = source.block(rows)
        if kernels is None:
            mean[rows] = block.average(block.probabilities())
        else:
            kernels.mean(*kernel_arguments(kernels, block), mean[rows])

    def work_fused(rows: slice) -> None:
        if fused is None or not fused(rows, mean[rows]):
            for part in row_blocks(rows.stop - rows.start, source.n_sample * source.width):
                work(slice(rows.start + part.start, rows.start + part.stop))

    if fused is None:
        for_each_block(source, work, "Averaging")
    else:  # no block of scores is formed, so more rows fit
        for_each_block(source, work_fused, "Averaging", per_row=source.n_sample // 4)
    return mean


def _log_mean(block: Block) -> np.ndarray:
    from scipy.special import logsumexp

    if block.link == "identity" and block.log_weights is None:  # nothing has underflowed
        with np.errstate(divide="ignore"):
            return np.log(block.scores.sum(axis=-1)) - np.log(block.scores.shape[-1])
    log_p = block.log_probabilities()
    if block.log_weights is None:
        return logsumexp(log_p, axis=-1) - np.log(log_p.shape[-1])
    return logsumexp(log_p + block.log_weights[:, None], axis=-1)
