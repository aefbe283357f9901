"""LossFunction, against quadrature, brute force and the matrix that says the same."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import bayesdec as bd
from tests.helpers import even_draws, refuses, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
RNG = np.random.default_rng(0)
MU = RNG.normal([3, 6, 30], [0.5, 1, 2], (200, 3))
of, Loss = bd.Forecast.from_distribution, bd.LossFunction
NORMAL = of(stats.norm(pd.DataFrame(MU, columns=list("abc")), 2))

FUNCTIONS = {
    "kink": lambda y: np.maximum(y - 6.3, 0),
    "far kink": lambda y: np.maximum(y - 15.3, 0),
    "step": lambda y: 100.0 * (y > 6.3),
    "steps": lambda y: np.floor(np.clip(y, 0, 30) / 2.5),
    "window": lambda y: 1.0 * ((y > 5.7) & (y <= 5.75)) + 0.01,
    "cap": lambda y: np.minimum(np.abs(y - 4.2), 1.5),
    "smooth": lambda y: np.log1p(y**2),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    "frozen",
    [
        stats.norm(MU[:, 1:2], 2),
        stats.norm(MU[:5, 1:2] * 2, 0.2),
        stats.t(4, MU[:, :1]),
        stats.gamma(MU[:, :1] / 6, scale=6),
        stats.lognorm(1, scale=MU[:, :1]),
        stats.nbinom(2, 1 / MU[:, 1:2]),
        stats.nbinom(0.5, 0.01 / MU[:, 1:2]),
    ],
    ids=lambda frozen: frozen.dist.name,
)
def test_any_function_is_integrated_to_a_thousandth(frozen, name):
    f = FUNCTIONS[name]
    if hasattr(frozen.dist, "pmf"):
        y = np.arange(12_000)
        expected = frozen.pmf(y).mean(0) @ f(y)
    else:
        edges = np.unique([-np.inf, 2.7, 4.2, 5.7, 5.75, 6.3, 15.3, *np.arange(0, 31, 2.5), np.inf])
        spans = np.column_stack([edges[:-1], edges[1:]])
        expected = sum(
            integrate.quad(lambda y: f(y) * frozen.pdf(y).mean(), *ends, epsrel=1e-6, epsabs=0)[0]
            for ends in spans
        )
    found = bd.decide(of(frozen), Loss(lambda y, a: f(y) + a, [0, 1])).expected_loss[0, 0]
    assert_allclose(found, expected, rtol=1e-3, atol=1e-15)


@pytest.mark.parametrize("sd", [2, 0.05])
def test_uncertainty_of_listed_actions_equals_that_of_the_same_matrix(sd):
    forecast = of(stats.norm(MU[:, :2], sd))
    by_function = bd.decide(
        forecast, Loss(lambda y, a: 2 if a == "act" else 5 * (y > 5.5), ["wait", "act"])
    )
    matrix = bd.LossMatrix.from_actions({"wait": {0: 0, 1: 5}, "act": 2})
    by_matrix = bd.decide(forecast.cut([5.5]), matrix)
    assert_array_equal(by_function.choice, by_matrix.choice)
    assert_allclose(by_function.expected_loss, by_matrix.expected_loss, 1e-4, 1e-12)
    for name, values in by_matrix.uncertainty().items():
        assert_allclose(by_function.uncertainty()[name], values * 1.0, rtol=0.02, atol=0.011)
    assert by_function.to_datatree().posterior["expected_loss"].shape == (1, 200, 2, 2)
    assert not hasattr(by_function, "outcome_probability")


@pytest.mark.parametrize(
    "loss", [Loss.squared(), Loss(lambda y, a: (y - a) ** 2, bounds=(-50, 50))]
)
def test_uncertainty_of_a_free_action_under_the_squared_loss(loss):
    decision = bd.decide(NORMAL, loss)
    doubt = decision.uncertainty()
    assert_allclose(decision.choice, MU.mean(0), 1e-5)
    assert_allclose(doubt.value_of_parameters, MU.var(0), 0.01)
    assert_allclose(doubt.value_of_outcome, MU.var(0) + 4, 1e-4)
    assert_allclose(doubt.choice_mcse, MU.std(0) / np.sqrt(200), 0.3)
    assert list(decision.to_dataframe()) == ["choice", "expected_loss"]
    assert (decision.summary().hdi_low > 3.9).all() and not hasattr(decision, "margin")
    total = decision.total_loss(draws=20_000, random_seed=0)
    assert_allclose(total.mean(), decision.expected_loss.sum(), 0.03)


@pytest.mark.parametrize("family", [lambda m: stats.norm(m, 3), stats.poisson])
def test_the_error_of_an_order_matches_its_spread_over_posterior_samples(family):
    decision = bd.decide(
        of(family(RNG.gamma(30, 1.25, (400, 500)))), Loss.linear(9, 1)
    )  # a row is a rerun
    rms = np.sqrt((decision.uncertainty().choice_mcse ** 2).mean())
    assert_allclose(rms, decision.choice.std(), 0.25)


def test_knowing_the_parameters_saves_what_the_closed_form_says():
    forecast = of(stats.norm(even_draws(stats.norm(10, 3))[:, None], 4))
    saving = 10 * stats.norm.pdf(stats.norm.ppf(0.9)) * (5 - 4)
    for loss in (
        Loss.linear(9, 1),
        Loss(lambda y, a: np.maximum(9 * (y - a), a - y), bounds=(0, 99)),
    ):
        assert_allclose(bd.decide(forecast, loss).uncertainty().value_of_parameters, saving, 0.01)


def test_counts_get_whole_actions_and_the_larger_on_a_tie():
    assert bd.decide(of(stats.binom(3, 0.5)), Loss.absolute()).choice.item() == 2
    assert bd.decide(of(stats.binom(3, 0.5)), Loss.absolute([0, 1, 2, 3])).choice.item() == 2
    assert bd.decide(of(stats.binom(2, 0.5)), Loss.linear(3, 1)).choice.item() == 2
    own = Loss(lambda y, a: np.maximum(9 * (y - a), a - y), bounds=(0, 99))
    assert bd.decide(of(stats.poisson(30)), own).choice.item() == stats.poisson(30).ppf(0.9)
    assert bd.decide(of(stats.poisson(30)), Loss.linear(0, 1)).choice.item() == 0


def test_a_narrow_optimum_is_found_within_wide_bounds():
    near = Loss(lambda y, a: 1.0 * (np.abs(y - a) > 1), bounds=(0, 1e6))
    assert_allclose(bd.decide(of(stats.norm(10, 2)), near).choice, 10, atol=0.02)


def test_values_per_row_are_matched_by_label():
    under = pd.Series({"c": 9.0, "a": 1.0, "b": 3.0})
    named = bd.decide(NORMAL, Loss.linear(under, 1))
    assert_allclose(NORMAL.cdf(named.choice), [0.5, 0.75, 0.9])
    kind = pd.Series({"c": "fresh", "a": "dry", "b": "dry"})

    def cost(y, a, under, kind):
        assert set(np.unique(kind)) <= {"fresh", "dry"}
        return np.maximum(under * (y - a), a - y)

    own = bd.decide(NORMAL, Loss(cost, bounds=(0, 50), per_row={"under": under, "kind": kind}))
    assert_allclose(own.choice, named.choice, 1e-3)


def test_a_function_serves_classes_one_label_a_call():
    p = bd.Predictive.from_draws(RNG.dirichlet([3, 1], (50, 3)), ["repay", "default"])

    def cost(outcome, action, amount):
        return 0 if action == "decline" else amount * {"repay": -0.3, "default": 1}[outcome]

    amount = np.array([10, 20, 30])
    own = bd.decide(p, Loss(cost, ["decline", "lend"], per_row={"amount": amount}))
    matrix = bd.LossMatrix.from_actions(
        {"decline": 0, "lend": {"repay": -0.3 * amount, "default": amount}}
    )
    pd.testing.assert_frame_equal(own.summary(), bd.decide(p, matrix).summary())
    free = bd.decide(p, Loss(lambda c, a: (a - (c == "default")) ** 2, bounds=(0, 1)))
    assert_allclose(free.choice, p.mean()[:, 1], 1e-6)
    stars = bd.Predictive.from_point([[0.2, 0.2, 0.6]], [1, 2, 5])
    assert [
        bd.decide(stars, loss).choice.item() for loss in (Loss.squared(), Loss.absolute())
    ] == pytest.approx([3.6, 5])
    with refuses("outcomes that are numbers"):
        bd.decide(p, Loss.squared())


def test_an_optimum_on_a_bound_gives_a_warning():
    with warns(r"bound of \(0.0, 10.0\) in 1 row, \['c'\]"):
        decision = bd.decide(NORMAL, Loss(lambda y, a: (y - a) ** 2, bounds=(0, 10)))
    assert decision.choice[2] == 10 and decision.uncertainty().choice_mcse[2] == 0


def test_inf_forbids_an_action_and_the_function_may_change_its_arguments():
    def cost(y, action, allowed):
        y -= 5
        return np.where(allowed | (action == 0), np.abs(y) - action, np.inf)

    decision = bd.decide(NORMAL, Loss(cost, [0, 1], per_row={"allowed": [True, False, True]}))
    assert decision.choice.values.tolist() == [1, 0, 1]
    assert_allclose(decision.margin, [1, np.inf, 1])
    assert_allclose(decision.uncertainty().value_of_outcome, 0)


def picky(y, action, size):
    if action == "b" and (size > 2).any():
        raise KeyError("too large")
    return y


@pytest.mark.parametrize(
    ("f", "match"),
    [
        (picky, r"raised KeyError.*row 'c' and action 'b'"),
        (lambda y, a, size: max(y, 0), r"raised ValueError.*row 'a' and action 'a'.*np.maximum"),
        (
            lambda y, a, size: np.where(size == 2, np.log(y), 0),
            r"NaN for row 'b', outcome -.* and action 'a'",
        ),
        (lambda y, a, size: -np.inf, "-inf for row 'a'"),
        (lambda y, a, size: None, "None, which is no real number.*row 'a' and action 'a'"),
        (lambda y, a, size: np.max(y, 0), "shape.*row 'a' and action 'a'"),
        (lambda y, a, size: y.ravel(), "shape.*row 'a' and action 'a'"),
        (lambda y, a, size: np.mean(y), "alone than within an array.*action 'a'"),
        (lambda y, a, size: y / y.max(), "alone than within an array"),
    ],
)
def test_a_faulty_function_is_told_its_row_and_action(f, match):
    with refuses(match):
        bd.decide(NORMAL, Loss(f, ["a", "b"], per_row={"size": [1, 2, 3]}))


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: Loss([[0, 1]], [0]), "LossMatrix"),
        (lambda: Loss(np.subtract), "either `actions`"),
        (lambda: Loss(np.subtract, [1], bounds=(0, 1)), "either `actions`"),
        (lambda: Loss(np.subtract, bounds=(0, np.inf)), "finite"),
        (lambda: Loss(np.subtract, [1, 1]), "actions"),
        (lambda: Loss(picky, [1]), "size"),
        (lambda: Loss(picky, [1], per_row={"size": [1, None]}), r"NaN\) in rows \[1\]"),
        (lambda: Loss.linear(-1, 1), "positive"),
        (lambda: Loss.linear([1, np.nan], 1), r"rows \[1\]"),
        (lambda: Loss.squared(["low"]), "finite numbers"),
        (lambda: bd.decide(NORMAL, Loss.linear([1, 2], 1)), "2 rows"),
        (lambda: bd.decide(NORMAL, Loss.linear(0, 0)), "both zero"),
        (lambda: bd.decide(NORMAL, Loss.linear(1, 0)), "No action is best"),
        (lambda: bd.allocate(NORMAL, Loss.squared(), {1: 1}), "list some amounts"),
    ],
)
def test_bad_input_is_named(call, match):
    with refuses(match):
        call()
