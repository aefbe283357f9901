"""R-hat, bulk ESS and the Monte Carlo error of a mean, cheaply enough for every row.

The first two are rank-normalised (Vehtari et al., 2021), of draws (parameter, chain, draw). They
equal ArviZ's, which takes the parameters one by one: too slow for a check that every fit must pass.
"""

from collections.abc import Callable

import numpy as np
import scipy

from bayesdec._core.blocks import for_each_block, row_blocks

DIAGNOSTICS = ("ess_bulk", "ess_tail", "r_hat")
FEWEST_DRAWS = 4  # per chain, which they need
_HIGHEST_R_HAT, _LOWEST_ESS = 1.01, 400
_COPIES = 4  # of a block, which should stay in the cache together
_BATCHES = 128  # over all chains


def r_hat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both. They are NaN for constant or very few draws, and R-hat for a single chain."""
    n_parameter, n_chain, n_draw = draws.shape
    r_hat, ess = np.full((2, n_parameter), np.nan)
    if n_draw < FEWEST_DRAWS:
        return r_hat, ess
    half = n_draw // 2
    size = 2 * n_chain * half
    by_rank = scipy.special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))

    def work(rows: slice) -> None:
        halves = np.concatenate([draws[rows, :, :half], draws[rows, :, -half:]], axis=1)
        values = halves.reshape(-1, size).astype(float, copy=False)
        with np.errstate(all="ignore"):
            bulk, folded = (z.reshape(halves.shape) for z in _normal_scores(values, by_rank))
            ess[rows] = _ess(bulk)
            if n_chain > 1:
                r_hat[rows] = np.fmax(_r_hat(bulk), _r_hat(folded))

    for_each_block(row_blocks(n_parameter, _COPIES * size), work, "Checking the chains")
    return r_hat, ess


def diagnostics(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Return the bulk ESS, that of the 5% and 95% quantiles, and R-hat."""
    (r_hat, bulk), (n_parameter, n_chain, n_draw) = r_hat_and_ess(draws), draws.shape
    tail, half = np.full(n_parameter, np.nan), n_draw // 2
    if n_draw >= FEWEST_DRAWS and n_parameter:
        halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
        with np.errstate(all="ignore"):
            edges = np.quantile(np.sort(draws.reshape(n_parameter, -1)), [0.05, 0.95], axis=1)
            sides = np.array([_ess(1.0 * (halves <= edge[:, None, None])) for edge in edges])
            is_constant = np.ptp(halves, axis=(1, 2)) == 0
        size = 2 * n_chain * half  # which ArviZ gives for what is constant
        tail = np.nan_to_num(sides, nan=size).min(axis=0)
        bulk[is_constant] = size
    found = np.where(np.isnan(draws).any(axis=(1, 2)), np.nan, [bulk, tail, r_hat])
    return dict(zip(DIAGNOSTICS, found, strict=True))


def mixing_faults(
    r_hat: np.ndarray, ess: np.ndarray, named: Callable[[np.ndarray], str]
) -> list[str]:
    """Word any high R-hat and low ESS. `named` names the marked parameters."""
    faults, high, low = [], r_hat > _HIGHEST_R_HAT, ess < _LOWEST_ESS
    if high.any():
        faults.append(f"R-hat is up to {r_hat[high].max():.3f} for {named(high)}")
    if low.any():
        faults.append(f"the ESS is as low as {ess[low].min():.0f} for {named(low)}")
    return faults


def _normal_scores(values: np.ndarray, by_rank: np.ndarray) -> list[np.ndarray]:
    """Replace each line's values, and their distances from its median, by their ranks' scores."""
    size = values.shape[1]
    starts = size * np.arange(len(values))[:, None]
    order = values.argsort(axis=1) + starts
    ascending = values.take(order)
    distance = np.abs(ascending - ascending[:, size // 2 - 1 : size // 2 + 1].mean(axis=1)[:, None])
    outwards = distance.argsort(axis=1, kind="stable") + starts  # which only merges two runs
    found = []
    for line, places in [(ascending, order), (distance.take(outwards), order.take(outwards))]:
        scores = np.empty(values.size)
        scores[places] = _scores_of_sorted(line, by_rank)
        found.append(scores)
    return found


def _scores_of_sorted(lines: np.ndarray, by_rank: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank; `by_rank` goes in steps of one half."""
    size = lines.shape[1]
    scores, repeats = np.tile(by_rank[::2], (len(lines), 1)), np.zeros(lines.shape, bool)
    np.equal(lines[:, 1:], lines[:, :-1], out=repeats[:, :-1])
    tied = np.flatnonzero(repeats)  # with the next value
    first, last = tied[~repeats.take(tied - 1)], tied[~repeats.take(tied + 1)] + 1
    shared = by_rank[first % size + last % size]
    scores.put(tied, np.repeat(shared, last - first))
    scores.put(last, shared)
    return scores


def _r_hat(z: np.ndarray) -> np.ndarray:
    n_draw, means = z.shape[2], z.mean(axis=2)
    within = (np.vecdot(z, z) - n_draw * means**2).mean(axis=1).clip(0) / (n_draw - 1)
    return np.sqrt(means.var(axis=1, ddof=1) / within + (n_draw - 1) / n_draw)


def _ess(z: np.ndarray) -> np.ndarray:
    """Sum the autocorrelations by Geyer's initial monotone sequence."""
    n_parameter, n_chain, n_draw = z.shape
    means, length = z.mean(axis=2), scipy.fft.next_fast_len(2 * n_draw, real=True)
    spectrum = scipy.fft.rfft(z - means[..., None], length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = scipy.fft.irfft(power, length)[:, :n_draw] / n_draw
    within = covariance[:, :1] * n_draw / (n_draw - 1)
    rho = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1)[:, None])
    rho[:, 0] = 1

    n_pair = max(1, (n_draw - 1) // 2)
    pairs = rho[:, : 2 * n_pair].reshape(n_parameter, n_pair, 2).sum(axis=2)
    is_summed = np.logical_and.accumulate(pairs > 0, axis=1) & (np.arange(n_pair) < n_pair - 1)
    lines, stop = np.arange(n_parameter), is_summed.sum(axis=1)
    following = rho[lines, 2 * stop]
    time = 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=is_summed) - 1
    time += np.where(pairs[lines, stop] >= 0, following, following.clip(0))
    size = n_chain * n_draw
    return np.where(np.isnan(rho[:, 1]), np.nan, size / np.maximum(time, 1 / np.log10(size)))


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

    Draws without known chains may be one chain, or a sheet in any order, even sorted. They count
    as independent unless they wander as a chain does.
    """
    terms = centred(values, weights)
    edges = batch_edges(n_chain or 1, values.shape[1] // (n_chain or 1))
    by_batch = batch_mcse(np.add.reduceat(terms, edges[:-1], axis=1), n_chain or 1)
    if n_chain is not None:
        return by_batch
    return np.where(_wanders(values), by_batch, np.sqrt((terms**2).sum(axis=1)))


def _wanders(values: np.ndarray) -> np.ndarray:
    """Tell for each row whether neighbours are more alike than draws some way apart.

    In a sorted sheet both pairs are about as alike, since its trend is slow.
    """
    ranks, size = scipy.stats.rankdata(values, axis=1), values.shape[1]
    near, far = (
        ((ranks[:, lag:] - ranks[:, :-lag]) ** 2).sum(axis=1) / (2 * size)
        for lag in (1, round(size**0.5))
    )
    return far - near > max(0.1, 6 / size**0.5) * ranks.var(axis=1)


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
