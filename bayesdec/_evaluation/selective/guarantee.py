"""A threshold whose selective risk is bounded with a stated probability.

Candidates are fixed beforehand as ranks. Given the confidence at a rank, the rows strictly above
it are a random sample of all rows that exceed it, so an ordinary one-sided test applies to them.
Bonferroni's correction pays for trying several ranks.
"""

import numpy as np
import scipy

_COVERAGES = np.append([0.01, 0.025], np.linspace(0.05, 1, 20))


def certified_threshold(
    confidence: np.ndarray,
    loss: np.ndarray,
    count: np.ndarray,
    risk: float,
    level: float,
    *,
    binary: bool,
) -> float | None:
    """Return the lowest certified threshold.

    Rows come surest first, each standing for a `count` of trials, with losses in [0, 1].
    """
    if risk >= 1:
        return -np.inf
    if risk <= 0:
        return None
    before = np.append(0, np.cumsum(count))
    ranks = np.unique(np.ceil(_COVERAGES * before[-1]).astype(np.int64).clip(1, before[-1]))
    above = np.nextafter(
        np.append(confidence, 0)[np.searchsorted(before, ranks, "right") - 1], np.inf
    )
    thresholds = np.where(ranks < before[-1], above, -np.inf)
    ends = np.searchsorted(-confidence, -thresholds, side="right")
    n, total = before[ends], np.append(0, np.cumsum(loss * count))[ends]
    if binary:  # Clopper and Pearson's exact test
        p_value = scipy.special.bdtr(np.round(total), n, risk)
    else:  # Hoeffding's bound, in its relative-entropy form
        mean = np.minimum(total / np.maximum(n, 1), risk)
        p_value = np.exp(
            -n * (scipy.special.rel_entr(mean, risk) + scipy.special.rel_entr(1 - mean, 1 - risk))
        )
    passed = p_value <= (1 - level) / len(ranks)
    return float(thresholds[passed].min()) if passed.any() else None
