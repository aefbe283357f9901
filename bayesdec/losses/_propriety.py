"""Searching for a forecast that a scoring rule prefers to the truth."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesdec._core.arrays import as_count
from bayesdec._core.errors import InputError
from bayesdec._core.numerics.lattice import compositions

_POINTS = 1500  # lattice points on the simplex


@dataclass(frozen=True)
class Propriety:
    """The verdict of `check_proper`. It is true in an ``if`` when the rule is proper.

    Attributes
    ----------
    proper : bool
        No forecast that was tried has a lower expected loss than the truth.
    strict : bool
        Every other forecast has a higher one.
    truth, forecast : tuple of float, or None
        If the rule is not proper, the counterexample with the largest gain.
    gain : float
        The expected loss that this forecast saves over reporting the truth.

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.check_proper(bd.losses.zero_one)
    Propriety(proper=True, strict=False, truth=None, forecast=None, gain=0.0)
    """

    proper: bool
    strict: bool
    truth: tuple[float, ...] | None = None
    forecast: tuple[float, ...] | None = None
    gain: float = 0.0

    def __bool__(self) -> bool:
        return self.proper


def check_proper(
    rule: Callable[[np.ndarray, np.ndarray], np.ndarray], n_outcomes: int = 2
) -> Propriety:
    """Check whether reporting the true probabilities minimises a rule's expected loss.

    All pairs of up to 1,500 distributions on a lattice are compared. A counterexample is a
    proof; its absence is only evidence.

    Parameters
    ----------
    rule : callable
        ``rule(p, observed)`` gives a loss per row, for `p` of shape (obs, outcome).
    n_outcomes : int, default 2
        The number of classes.

    Returns
    -------
    Propriety

    Examples
    --------
    >>> import bayesdec as bd
    >>> bool(bd.losses.check_proper(bd.losses.brier))
    True
    >>> verdict = bd.losses.check_proper(bd.losses.lp_loss)
    >>> verdict.proper, sorted(verdict.truth), sorted(verdict.forecast)
    (False, [0.25, 0.75], [0.0, 1.0])
    """
    k = as_count(n_outcomes, "n_outcomes", low=2)
    if not callable(rule):
        raise InputError(f"`rule` must be a function such as bd.losses.brier, got {rule!r}.")
    steps = max((n for n in range(3, 1001) if math.comb(n + k - 1, n) <= _POINTS), default=0)
    if not steps:
        raise InputError(f"{k} classes are too many to search; the limit is 19. Check fewer.")
    p = compositions(steps, k) / steps
    with np.errstate(divide="ignore"):
        scores = np.array([rule(p.copy(), np.full(len(p), c)) for c in range(k)], dtype=float)
    if scores.shape != (k, len(p)) or not (scores > -np.inf).all():
        raise InputError("`rule(p, observed)` must return one loss per row, never NaN or -inf.")
    finite = np.where(np.isinf(scores), 0.0, scores)
    expected = np.where(p @ np.isinf(scores) > 0, np.inf, p @ finite)  # (truth, forecast)
    with np.errstate(invalid="ignore"):
        gain = np.nan_to_num(expected.diagonal()[:, None] - expected, posinf=np.inf)
    rounding = 1e-12 * np.abs(finite).max()
    truth, forecast = np.unravel_index(gain.argmax(), gain.shape)
    if gain[truth, forecast] > rounding:
        pair = (tuple(p[i].tolist()) for i in (truth, forecast))
        return Propriety(False, False, next(pair), next(pair), float(gain[truth, forecast]))
    return Propriety(True, strict=bool((gain >= -rounding).sum() == len(p)))
