"""What several test modules use, and needs no model."""

import contextlib
import warnings

import numpy as np
import pytest
import xarray as xr

import bayesdec as bd

TINY_X = np.array([-2.5, -2.0, -1.5, -1.0, -0.5, -0.2, 0.3, 0.6, 1.0, 1.5, 2.0, 2.5])
TINY_Y = np.array([0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1])
LOPSIDED = [[0, 2], [8, 0]]


def refuses(match):
    """Expect an error that is both the package's and a ValueError."""
    return pytest.raises(ValueError, match=match, check=lambda e: isinstance(e, bd.BayesdecError))


def warns(match):
    return pytest.warns(bd.BayesdecWarning, match=match)


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(action="ignore", category=bd.BayesdecWarning):
        yield


def posterior(**draws):
    """One chain of hand-made draws; each value has the draws on its first axis."""
    arrays = {name: np.asarray(values)[None] for name, values in draws.items()}
    return xr.Dataset(
        {
            name: (("chain", "draw", *(f"{name}_dim_{i}" for i in range(a.ndim - 2))), a)
            for name, a in arrays.items()
        }
    )


def even_draws(distribution, size=4000):
    """Draws with next to no Monte Carlo error: even quantiles, shuffled."""
    return np.random.default_rng(0).permutation(distribution.ppf((np.arange(size) + 0.5) / size))


def binary(p1):
    """Class probabilities from the probability of class 1."""
    p1 = np.asarray(p1)
    return np.stack([1 - p1, p1], axis=-1)


def point(p1, outcomes=None):
    return bd.Predictive.from_point(binary(p1), outcomes)


def p1(predictive):
    return predictive.mean().values[:, 1]
