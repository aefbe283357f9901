"""Monte Carlo error of a posterior mean, from batch sums, cheaply enough for every row."""

import numpy as np

_BATCHES = 128  # over all chains


def batch_edges(n_chain: int, n_draw: int) -> np.ndarray:
    """Return where batches start along the sample axis, and where the last one ends."""
    per_chain = min(n_draw, max(2, _BATCHES // n_chain))
    starts = np.arange(per_chain) * n_draw // per_chain
    return np.append((np.arange(n_chain)[:, None] * n_draw + starts).ravel(), n_chain * n_draw)


def centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return weight × (value - mean). A draw without weight may hold anything."""
    values = np.where(weights > 0, values, 0.0)
    return weights * (values - (weights * values).sum(axis=1, keepdims=True))


def mean_mcse(values: np.ndarray, weights: np.ndarray, n_chain: int | None) -> np.ndarray:
    """Estimate the error of the mean of (obs, sample), under weights (1 or obs, sample).

    Without chains, the draws count as independent, and their order is ignored.
    """
    terms = centred(values, weights)
    if n_chain is None:
        return np.sqrt((terms**2).sum(axis=1))
    edges = batch_edges(n_chain, values.shape[1] // n_chain)
    return batch_mcse(np.add.reduceat(terms, edges[:-1], axis=1), n_chain)


def batch_mcse(sums: np.ndarray, n_chain: int) -> np.ndarray:
    """Estimate the error of a mean from batch sums (obs, batch) of weight × (value - mean).

    Batches are short, so neighbours may be correlated. Their autocovariances are added in
    pairs for as long as these stay positive (Geyer's initial sequence). Values are centred on
    the mean of all chains, so chains that disagree raise the error.
    """
    n_obs, n_batch = sums.shape
    if n_batch == 1:
        return np.full(n_obs, np.inf)
    series = sums.reshape(n_obs, n_chain, n_batch // n_chain)
    length = series.shape[2]

    def covariance(part: np.ndarray, lag: int) -> np.ndarray:
        return np.einsum("ncb,ncb->n", part[..., lag:], part[..., : max(length - lag, 0)])

    independent = covariance(series, 0)
    previous = independent + covariance(series, 1)
    variance = 2 * previous - independent
    active = np.arange(n_obs)
    for lag in range(2, length, 2):
        part = series[active]
        pair = np.minimum(covariance(part, lag) + covariance(part, lag + 1), previous)
        active, previous = active[pair > 0], pair[pair > 0]
        if not len(active):
            break
        variance[active] += 2 * previous
    # Batches are hardly ever antithetic: a far smaller estimate is noise.
    variance = np.maximum(variance, 0.75 * independent)
    return np.sqrt(variance * n_batch / (n_batch - 1))
