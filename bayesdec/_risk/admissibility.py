"""Which rules no mixture of rules can improve on."""

import numpy as np

from bayesdec._base.blocks import progress
from bayesdec._base.options import require_memory
from bayesdec._numerics.highs import LP_BYTES, linear_programme

_GAIN = 1e-8  # the least improvement that counts, relative to a truth's range of risks
_ROUNDING = 1e-11


def admissible(risk: np.ndarray) -> np.ndarray:
    """Mark the undominated columns of a table (truth, rule)."""
    require_memory(
        LP_BYTES * risk.size,
        f"A linear programme of {risk.shape[0]:,} × {risk.shape[1]:,}",
        "Use fewer truths or rules.",
    )
    distinct, twin = np.unique(risk, axis=1, return_inverse=True)
    keep = np.ones(distinct.shape[1], dtype=bool)
    # A rule that is the only best one under some truth needs no programme.
    best = distinct == distinct.min(axis=1, keepdims=True)
    finite = np.where(np.isfinite(distinct), np.abs(distinct), 0).max(axis=1, keepdims=True)
    close = distinct <= distinct.min(axis=1, keepdims=True) + 1e-13 * finite
    safe = best[close.sum(axis=1) == 1].any(axis=0)
    with progress(len(keep), "Checking admissibility", "rule") as bar:
        for j in range(len(keep)):
            if not safe[j]:
                keep[j] = False  # a dominated rule adds nothing as a rival
                keep[j] = not _dominated(distinct[:, j], distinct[:, keep])
            bar.update()
    return keep[twin.ravel()]


def _dominated(own: np.ndarray, rivals: np.ndarray) -> bool:
    finite = np.isfinite(own)
    rivals = rivals[:, np.isfinite(rivals[finite]).all(axis=0)]
    excess = rivals[finite] - own[finite, None]
    excess[np.abs(excess) <= 1e-13 * np.abs(own[finite, None])] = 0
    excess /= np.maximum(np.abs(excess).max(axis=1, keepdims=True, initial=0), 1e-300)
    if _best_gain(excess) > _GAIN:
        return True
    # A mixture that is no worse elsewhere, and finite where this rule is not, is better too.
    return any(_best_gain(excess[:, np.isfinite(row)]) >= 0 for row in rivals[~finite])


def _best_gain(excess: np.ndarray) -> float:
    """Return the most that a mixture saves in total while nowhere worse; -1 if there is none."""
    if not excess.shape[1]:
        return -1.0
    gains = -excess.sum(axis=0)[(excess <= 0).all(axis=0)]
    if gains.max(initial=0) > _GAIN or not len(excess):
        return float(gains.max())
    # HiGHS can fail to prove a programme infeasible, so this one never is: the weights may sum to
    # less than 1, and are paid for their sum, which then is 1 if any mixture will do and else 0.
    found = linear_programme(
        excess.sum(axis=0) - 1,
        A_ub=np.vstack([excess, np.ones(excess.shape[1])]),
        b_ub=np.append(np.zeros(len(excess)), 1),
    )
    if found.x.sum() < 0.5 or (excess @ found.x).max() > _ROUNDING:
        return -1.0
    return max(0.0, float(-excess.sum(axis=0) @ found.x))
