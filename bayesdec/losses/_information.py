"""Entropies and divergences, in nats, and the softmax's derivative."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError
from bayesdec._core.labels import match_labels
from bayesdec._core.tables import in_order
from bayesdec.losses._scores import as_distributions, classes_last


def entropy(p: ArrayLike) -> np.ndarray:
    """Compute -Σ p ln p: the least expected log loss.

    Parameters
    ----------
    p : array_like of shape (..., outcome)
        Class probabilities.

    Returns
    -------
    ndarray of shape (...)

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.entropy([[0.3, 0.7]]).round(4)
    array([0.6109])
    """
    return special.entr(as_distributions(p, "`p`")).sum(axis=-1)


def cross_entropy(p: ArrayLike, q: ArrayLike) -> np.ndarray:
    """Compute -Σ p ln q: the expected log loss, which is the entropy plus the KL divergence.

    Parameters
    ----------
    p, q : array_like of shape (..., outcome)
        The true and the forecast class probabilities.

    Returns
    -------
    ndarray of shape (...)

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.cross_entropy([[0.3, 0.7]], [0.5, 0.5]).round(4)
    array([0.6931])
    """
    return 0.0 - special.xlogy(*_pair(p, q)).sum(axis=-1)


def kl_divergence(p: ArrayLike, q: ArrayLike) -> np.ndarray:
    """Compute Σ p ln(p / q): the expected log loss in excess of the truth's.

    Parameters
    ----------
    p, q : array_like of shape (..., outcome)
        The true and the forecast class probabilities.

    Returns
    -------
    ndarray of shape (...)

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.kl_divergence([[0.3, 0.7]], [0.5, 0.5]).round(4)
    array([0.0823])
    """
    return special.rel_entr(*_pair(p, q)).sum(axis=-1)


def softmax_jacobian(z: ArrayLike) -> np.ndarray:
    """Compute the derivative of the softmax, diag(p) - p pᵀ.

    Parameters
    ----------
    z : array_like of shape (..., outcome)
        Logits.

    Returns
    -------
    ndarray of shape (..., outcome, outcome)

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.softmax_jacobian([0, 0]).tolist()
    [[0.25, -0.25], [-0.25, 0.25]]
    """
    logits = as_floats(z, "`z`").astype(float)
    if not logits.ndim or not np.isfinite(logits.max(axis=-1, initial=-np.inf)).all():
        raise InputError("`z` must hold logits along its last axis, with no NaN or +inf.")
    p = special.softmax(logits, axis=-1)
    return p[..., None] * (np.eye(p.shape[-1]) - p[..., None, :])


def _pair(p: ArrayLike, q: ArrayLike) -> tuple[np.ndarray, ...]:
    p, q = classes_last(p), classes_last(q)
    if isinstance(p, xr.DataArray):
        q = in_order(q, p.dims)
    truth, forecast = as_distributions(p, "`p`"), as_distributions(q, "`q`")
    for axis, (wanted, own) in enumerate(zip(_labels(p)[::-1], _labels(q)[::-1], strict=False), 1):
        if (
            wanted is not None
            and own is not None
            and set(wanted) == set(own)
            and not own.equals(wanted)
        ):
            forecast = forecast.take(match_labels(own, wanted, "`q`", "labels"), -axis)
    try:
        return np.broadcast_arrays(truth, forecast)
    except ValueError as error:
        raise InputError(
            f"`p` has shape {truth.shape}, but `q` {forecast.shape}. They must broadcast "
            "together, with the classes on the last axis."
        ) from error


def _labels(p: ArrayLike) -> list:
    """Return the labels, or None, of each axis of a pandas or xarray object."""
    if isinstance(p, xr.DataArray):
        return [p.indexes.get(dim) for dim in p.dims]
    return list(getattr(p, "axes", []))
