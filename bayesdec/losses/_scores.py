"""Scoring rules: the loss of a probability forecast, and whether the truth scores best."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_count, as_floats, as_number, refuse_rows
from bayesdec._core.errors import InputError
from bayesdec._core.labels import positions, row_index, row_order
from bayesdec._core.numerics.lattice import compositions
from bayesdec._core.tables import axis_names, in_order
from bayesdec._distributions.categorical import brier_table
from bayesdec._predictions.classes.reading import check_probabilities

_POINTS = 1500  # lattice points on the simplex


def log_loss(p: ArrayLike, observed: ArrayLike) -> np.ndarray:
    """Compute -ln p(observed class), in nats. It is strictly proper.

    Parameters
    ----------
    p : array_like of shape (..., outcome)
        Class probabilities; or, with the shape of `observed`, the probability of class 1.
    observed : array_like of shape (...)
        Classes, numbered from 0.

    Returns
    -------
    ndarray of shape (...)

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.log_loss([[0.5, 0.5], [0.0, 1.0]], [0, 0]).round(4)
    array([0.6931,    inf])
    """
    p, hit = _read(p, observed)
    with np.errstate(divide="ignore"):
        return 0.0 - np.log((p * hit).sum(axis=-1))


def brier(p: ArrayLike, observed: ArrayLike) -> np.ndarray:
    """Compute (s - c)² for two classes, and the sum over classes for more. Strictly proper.

    Here s is the probability given to a class, and c is 1 if that class was observed, else 0.

    Parameters
    ----------
    p, observed : array_like
        As in `log_loss`.

    Returns
    -------
    ndarray of shape (...)

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.brier([0.7, 0.7], [1, 0])
    array([0.09, 0.49])
    """
    p, hit = _read(p, observed)
    return (brier_table(p) * hit).sum(axis=-1)


def lp_loss(p: ArrayLike, observed: ArrayLike, *, power: float = 1.0) -> np.ndarray:
    """Compute |s - c| to a power, summed over classes if there are more than two.

    Here s is the probability given to a class, and c is 1 if that class was observed, else 0. Only
    the power 2, the Brier score, is proper.

    Parameters
    ----------
    p, observed : array_like
        As in `log_loss`.
    power : float, default 1
        A positive exponent.

    Returns
    -------
    ndarray of shape (...)

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.lp_loss([0.7, 0.7], [1, 0])
    array([0.3, 0.7])
    """
    power = as_number(power, "power", low=0, strict=True)
    p, hit = _read(p, observed)
    return (np.abs(p - hit) ** power).sum(axis=-1) / (2 if p.shape[-1] == 2 else 1)


def zero_one(p: ArrayLike, observed: ArrayLike) -> np.ndarray:
    """Charge 1 unless the most probable class was observed. Ties go to the last class.

    Parameters
    ----------
    p, observed : array_like
        As in `log_loss`.

    Returns
    -------
    ndarray of shape (...)

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.zero_one([0.7, 0.5], [0, 1])
    array([1., 0.])
    """
    p, hit = _read(p, observed)
    last = p[..., ::-1].argmax(axis=-1)[..., None]
    return 1.0 - np.take_along_axis(hit[..., ::-1], last, axis=-1)[..., 0]


def classes_last(p: Any) -> Any:
    """Move an axis named ``outcome`` to the end."""
    return in_order(p, (*[None] * (np.ndim(p) - 1), "outcome")) if axis_names(p) else p


def as_distributions(p: ArrayLike, name: str) -> np.ndarray:
    """Read probabilities along the last axis, renormalising those that were rounded."""
    array = as_floats(classes_last(p), name)
    if array.ndim == 0 or array.shape[-1] < 2:
        raise InputError(f"{name} needs a last axis of at least two classes, got {array.shape}.")
    if array.size:
        check_probabilities(array.reshape(-1, array.shape[-1], 1), None)
    array = np.maximum(array, 0, dtype=float)
    return array / array.sum(axis=-1, keepdims=True)


def _read(p: ArrayLike, observed: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities, and the observed classes one-hot, in one shape."""
    p = classes_last(p)
    obs, index = row_index(p), row_index(observed)
    if obs is not None and index is not None and np.ndim(observed) == 1:
        observed = np.asarray(observed)[row_order(index, len(index), obs, "`observed`")]
    labels = (
        p.indexes.get(p.dims[-1]) if isinstance(p, xr.DataArray) else getattr(p, "columns", None)
    )
    if (
        labels is not None
        and np.ndim(p) > np.ndim(observed)
        and set(labels) == set(range(len(labels)))
    ):
        p = np.asarray(p)[..., positions(range(len(labels)), labels)]  # 0, 1, … in any order
    classes, array = as_floats(observed, "`observed`"), as_floats(p, "`p`")
    if array.shape == classes.shape:
        array = np.stack([1 - array, array], axis=-1)
    if array.shape[:-1] != classes.shape:
        raise InputError(
            f"`p` has shape {array.shape} and `observed` {classes.shape}. `p` needs the shape of "
            "`observed`, with or without a last axis of classes."
        )
    array = as_distributions(array, "`p`")
    hit = classes[..., None] == np.arange(array.shape[-1])
    problem = f"`observed` is not a class from 0 to {array.shape[-1] - 1}"
    refuse_rows(np.atleast_1d(~hit.any(axis=-1)), None, problem, "For labels, use bd.evaluate.")
    return array, hit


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
