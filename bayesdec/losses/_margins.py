"""Margin losses. Each convex one bounds the 0-1 loss from above, and touches it at 0."""

import numpy as np
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows


def zero_one_margin(margin: ArrayLike) -> np.ndarray:
    """Charge 1 unless the margin is positive: a margin of 0 is an error.

    Parameters
    ----------
    margin : array_like
        A score times its label, +1 or -1.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.zero_one_margin([-1, 0, 3]).round(3)
    array([1., 1., 0.])
    """
    return (_read(margin) <= 0).astype(float)


def logistic_margin(margin: ArrayLike) -> np.ndarray:
    """Compute log₂(1 + exp(-m)), which is the log loss in bits.

    Parameters
    ----------
    margin : array_like
        A score times its label, +1 or -1.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.logistic_margin([-1, 0, 3]).round(3)
    array([1.895, 1.   , 0.07 ])
    """
    return np.logaddexp(0, -_read(margin)) / np.log(2)


def squared_margin(margin: ArrayLike) -> np.ndarray:
    """Compute (1 - m)², which rises again beyond a margin of 1.

    Parameters
    ----------
    margin : array_like
        A score times its label, +1 or -1.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.squared_margin([-1, 0, 3]).round(3)
    array([4., 1., 4.])
    """
    return (1 - _read(margin)) ** 2


def hinge_margin(margin: ArrayLike) -> np.ndarray:
    """Compute max(0, 1 - m).

    Parameters
    ----------
    margin : array_like
        A score times its label, +1 or -1.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.hinge_margin([-1, 0, 3]).round(3)
    array([2., 1., 0.])
    """
    return np.maximum(0, 1 - _read(margin))


def exponential_margin(margin: ArrayLike) -> np.ndarray:
    """Compute exp(-m).

    Parameters
    ----------
    margin : array_like
        A score times its label, +1 or -1.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.losses.exponential_margin([-1, 0, 3]).round(3)
    array([2.718, 1.   , 0.05 ])
    """
    return np.exp(-_read(margin))


MARGIN_LOSSES = {
    "zero_one": zero_one_margin,
    "logistic": logistic_margin,
    "squared": squared_margin,
    "hinge": hinge_margin,
    "exponential": exponential_margin,
}


def _read(margin: ArrayLike) -> np.ndarray:
    array = as_floats(margin, "`margin`").astype(float)
    refuse_rows(np.atleast_1d(np.isnan(array)), None, "`margin` is missing (NaN)", "Drop them.")
    return array
