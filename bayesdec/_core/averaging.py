"""The posterior mean of the class probabilities."""

from typing import NamedTuple

import numpy as np

from bayesdec._core.acceleration import kernel_arguments, kernels_for, tiled
from bayesdec._core.blocks import for_each_block, row_blocks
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
    linear = None if kernels is None else source.linear()
    if linear is not None and linear.link in ("logit", "softmax"):
        link, tiles = kernels.LINKS[linear.link], tiled(linear.coefficients, source.log_weights)

        largest = np.abs(linear.coefficients).max(axis=(1, 2))

        def fused(rows: slice) -> None:
            features = np.require(linear.features(rows), float, ["C", "W"])
            moderate = (
                linear.link == "softmax" and (abs(features) @ largest).max() < kernels.MODERATE
            )
            kernels.linear_mean(
                kernels.MODERATE_SOFTMAX if moderate else link, features, *tiles, mean[rows]
            )

        # No block of scores is formed, so more rows fit.
        for_each_block(source, fused, "Averaging", per_row=source.n_sample // 4)
        return mean

    def work(rows: slice) -> None:
        block = source.block(rows)
        if kernels is None:
            mean[rows] = block.average(block.probabilities())
        else:
            kernels.mean(*kernel_arguments(kernels, block), mean[rows])

    for_each_block(source, work, "Averaging")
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
