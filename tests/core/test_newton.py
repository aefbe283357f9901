"""The optimiser's verdicts, on functions of one or two variables whose ends are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesdec._core.numerics.newton import classify, minimize


class Separable:
    """A sum of functions of one coordinate each, given with their first two derivatives."""

    penalized = False

    def __init__(self, terms, warped=False):
        self.terms, self.origin = terms, np.zeros(len(terms))
        self.warped = np.full(len(terms), warped)

    def _parts(self, x):
        return np.array([term(value) for term, value in zip(self.terms, x, strict=True)], float).T

    def value(self, x):
        return self._parts(x)[0].sum()

    def value_and_gradient(self, x):
        return self.value(x), self.gradient(x)

    def gradient(self, x):
        return self._parts(x)[1]

    def hessian(self, x):
        return np.diag(self._parts(x)[2])

    def curvature(self, x, direction):
        return self._parts(x)[2] @ direction**2


def bowl(unit):
    return lambda x: (
        np.cosh(x / unit - 2),
        np.sinh(x / unit - 2) / unit,
        np.cosh(x / unit - 2) / unit**2,
    )


def tail(x):
    return np.exp(-x), -np.exp(-x), np.exp(-x)


def slope(x):
    return x, 1, 0


def two_wells(x):
    return x**4 - 2 * x**2, 4 * x**3 - 4 * x, 12 * x**2 - 4


def cliff(x):
    return (x - 2) ** 2 + 10 * (x > 1), 2 * (x - 2), 2


@pytest.mark.parametrize(
    ("ratio", "reach", "trend"),
    [
        (1.0, 0.5, "steady"),
        (np.nan, 0.0, "steady"),
        (np.exp(-1), 1.0, "drifting"),
        (np.exp(-1), 1e-5, "unclear"),
        (0.001, 1.0, "unclear"),
        (3.0, 1.0, "unclear"),
        (np.nan, 1.0, "unclear"),
    ],
)
def test_a_step_is_judged_by_how_its_curvature_changes(ratio, reach, trend):
    assert classify(ratio, reach) == trend


def test_a_minimum_is_found_in_any_units():
    run = minimize(Separable([bowl(1e-4), bowl(1e5)]), np.zeros(2))
    assert run.status == "minimum"
    assert_allclose(run.x, [2e-4, 2e5], rtol=1e-10)


def test_a_vanishing_gradient_on_a_tail_is_a_drift():
    run = minimize(Separable([bowl(1), tail]), np.zeros(2))
    assert run.status == "drift"
    assert_allclose(run.step, [0, 1], atol=1e-6)


def test_a_slope_to_the_edge_of_the_support_is_unbounded():
    run = minimize(Separable([slope], warped=True), np.zeros(1))
    assert (run.status, run.step.tolist()) == ("unbounded", [-1])


def test_a_saddle_is_left():
    run = minimize(Separable([two_wells]), np.zeros(1))
    assert run.status == "minimum"
    assert_allclose(np.abs(run.x), 1)


def test_a_jump_and_an_impossible_start_get_no_verdict():
    assert minimize(Separable([cliff]), np.zeros(1)).status == "stuck"
    assert minimize(Separable([lambda x: (np.inf, 0, 1)]), np.zeros(1)).status == "stuck"
