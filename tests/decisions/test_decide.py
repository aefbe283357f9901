import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesdec as bd
from tests.helpers import point, refuses


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("n_draws", [1, 4000])
def test_ties_go_to_the_last_action(dtype, n_draws):
    predictive = bd.Predictive.from_draws(np.tile(np.array([0.7, 0.3], dtype), (n_draws, 1, 1)))
    assert bd.decide(predictive, bd.LossMatrix([[0, 3], [7, 0]])).choice.item() == 1
    assert bd.decide(predictive, bd.LossMatrix([[3, 0], [0, 7]])).choice.item() == 1
    assert bd.decide(predictive, bd.LossMatrix([[0, 3], [7, 0]])).margin.item() == 0


def test_a_complement_computed_by_subtraction_still_ties():
    assert bd.decide(point([0.99, 0.5]), bd.LossMatrix([[0, 99], [1, 0]])).choice[0] == 1
    assert bd.decide(point([0.5])).choice.item() == 1


def test_near_ties_are_not_ties():
    assert bd.decide(point([0.5 - 1e-12])).choice.item() == 0
    float32 = point(np.float32([0.49999]))
    assert bd.decide(float32, bd.LossMatrix(1e6 + 1 - np.eye(2))).choice.item() == 0


def test_a_tiny_probability_of_a_huge_loss_counts():
    loss = bd.LossMatrix([[0, 1], [1e20, 0]])
    for predictive in (point([1e-18]), bd.Predictive.from_logits([[[0, np.log(1e-18)]]])):
        assert_allclose(bd.decide(predictive, loss).expected_loss, [[100, 1]])
        assert bd.decide(predictive, loss).choice.item() == 1


def test_zero_times_infinity_is_zero():
    decision = bd.decide(point([0.0]), bd.LossMatrix([[0, 1], [np.inf, 0]]))
    assert_array_equal(decision.expected_loss, [[0, 1]])
    assert decision.choice.item() == 0


def test_an_outcome_whose_probability_underflows_is_still_possible():
    predictive = bd.Predictive.from_logits([[[0, -900]], [[0, -800]]])
    decision = bd.decide(predictive, bd.LossMatrix([[0, 1], [np.inf, 0]]))
    assert (decision.choice.item(), decision.margin.item()) == (1, np.inf)
    assert_array_equal(decision.uncertainty().p_optimal, [[0, 1]])
    assert decision.uncertainty().settled.item()


def test_a_row_with_every_action_forbidden_is_an_error():
    with refuses(r"forbidden.*rows \[1\]"):
        bd.decide(point([0, 0.5]), bd.LossMatrix([[0, np.inf], [np.inf, 0]]))


def test_choices_and_margins_match_brute_force_with_per_row_losses():
    rng = np.random.default_rng(0)
    p, losses = rng.dirichlet([1] * 3, (20, 50)), rng.normal(size=(50, 3, 4))
    expected = np.einsum("nk,nka->na", p.mean(0), losses)
    decision = bd.decide(bd.Predictive.from_draws(p), bd.LossMatrix(losses))
    assert_array_equal(decision.choice, expected.argmin(1))
    assert_allclose(decision.margin, np.diff(np.sort(expected)[:, :2])[:, 0])
    assert_allclose(decision.to_dataframe()["expected_loss"], expected.min(1))
    assert_allclose(decision.loss.values, losses)


def test_wrong_types_get_a_remedy():
    with refuses("from_point"):
        bd.decide(np.array([[0.5, 0.5]]))
    with refuses("Wrap it"):
        bd.decide(point([0.5]), [[0, 1], [1, 0]])
