"""A test of one row, and the range of a cost, against Bayes' rule written out."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesdec as bd
from tests.helpers import binary, point, refuses

OUTCOMES = ["well", "ill"]
LOSS = bd.LossMatrix.from_actions({"wait": {"well": 0, "ill": 10}, "treat": 1})
SCAN = pd.DataFrame({"clear": [0.95, 0.1], "spot": [0.05, 0.9]}, OUTCOMES)
DECISION = bd.decide(point([0.2, 0.05, 0.001], OUTCOMES), LOSS)


@pytest.mark.parametrize(
    "table",
    [
        SCAN,
        SCAN[::-1],
        SCAN.to_numpy(),
        SCAN.to_dict(),
        SCAN.T.to_dict(),
        SCAN.reset_index(drop=True),
        {"ill": [0.1, 0.9], "well": [0.95, 0.05]},
        pd.read_csv(io.StringIO("outcome,clear,spot\n Ill ,.1,.9\n,,\nwell,.95,.05"), index_col=0),
    ],
)
def test_a_scan_is_worth_what_acting_on_its_result_saves(table):
    # At 20%, a clear scan spares a treatment (0.76 + 0.02) and risks 0.02 × 10.
    # At 5%, a spot gets one (0.0475 + 0.045) and averts 0.045 × 10.
    assert_allclose(DECISION.value_of_test(table), [0.58, 0.3575, 0])


@pytest.mark.parametrize("seed", range(5))
def test_it_equals_enumeration_and_lies_between_a_useless_and_a_perfect_test(seed):
    rng = np.random.default_rng(seed)
    p, table = rng.dirichlet(np.ones(3), (8, 5)), rng.normal(size=(5, 3, 4))
    chances = rng.dirichlet(np.ones(4) / 3, 3)
    decision = bd.decide(bd.Predictive.from_draws(p), bd.LossMatrix(table))
    joint = np.einsum("dny,yr,nya->nra", p / 8, chances, table)
    assert_allclose(
        decision.value_of_test(chances), joint.sum(1).min(1) - joint.min(2).sum(1), atol=1e-12
    )
    assert_allclose(
        decision.value_of_test(np.eye(3)), decision.uncertainty().value_of_outcome, atol=1e-12
    )
    assert_allclose(decision.value_of_test([[0.3, 0.7]] * 3), 0, atol=1e-12)


def test_a_test_that_can_rule_an_outcome_out_frees_a_forbidden_action():
    loss = bd.LossMatrix.from_actions({"wait": {0: 0, 1: np.inf}, "treat": 1})
    assert_allclose(bd.decide(point([0.2]), loss).value_of_test([[0.5, 0.5], [0, 1]]), [0.4])


def test_uncertain_costs_count_by_their_mean_given_the_outcome():
    risk, harm, fee = np.array([0.1, 0.3]), np.array([4.0, 12.0]), np.array([0.5, 1.5])

    def cost(y, action, harm, fee, weight):
        return fee if action == "treat" else y * harm * weight

    loss = bd.LossFunction(
        cost, ["wait", "treat"], per_row={"weight": [1.0]}, per_draw={"harm": harm, "fee": fee}
    )
    decision = bd.decide(bd.Predictive.from_hypotheses(binary(risk[:, None]), [1, 1]), loss)
    clear = 0.95 * (1 - risk) + 0.1 * risk
    assert_allclose(
        decision.value_of_test(SCAN.to_numpy()), (clear * fee - 0.1 * risk * harm).mean()
    )
    assert_allclose(decision.sensitivity("wait", 1).iloc[0, 1:].astype(float), [10, 5, np.inf])
    assert_allclose(decision.sensitivity("treat").iloc[0, 1:].astype(float), [1, -np.inf, 2])
    with refuses("depends on the outcome"):
        decision.sensitivity("wait")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SCAN.T, "transposed"),
        (SCAN.T.to_numpy(), "transposed"),
        (100 * SCAN, "must sum to 1"),
        (SCAN.rename({"ill": "sick"}), "lacks"),
        (SCAN.where(SCAN > 0.06), "probability of each result"),
        ([0.9, 0.95], "a row for each"),
        (SCAN.reset_index(), "likelihood table's column"),
    ],
)
def test_a_bad_table_is_refused(table, message):
    with refuses(message):
        DECISION.value_of_test(table)


def test_rows_that_compete_have_no_value_of_their_own():
    with refuses("shaped these choices"):
        bd.allocate(DECISION, capacity={"treat": 0}).value_of_test(SCAN)
