import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesdec as bd
from tests.helpers import LOPSIDED, binary, point, refuses


def test_rows_are_outcomes_and_columns_actions():
    decision = bd.decide(point([0.3]), bd.LossMatrix(LOPSIDED))
    assert_allclose(decision.expected_loss, [[2.4, 1.4]])
    assert decision.choice.item() == 1


def test_reordering_a_labelled_matrix_changes_nothing():
    loss = bd.LossMatrix([[0, 8], [2, 0]], ["ill", "well"], ["treat", "wait"])
    decision = bd.decide(point([0.3], ["well", "ill"]), loss)
    assert_allclose(decision.expected_loss.sel(action=["wait", "treat"]), [[2.4, 1.4]])


def test_a_misspelt_label_is_named_with_the_right_spelling():
    loss = bd.LossMatrix.from_actions({"wait": {"benign": 0, "malignent": 50}, "biopsy": 1})
    with refuses("'malignent' meant to be 'malignant'"):
        bd.decide(point([0.3], ["benign", "malignant"]), loss)


def test_true_one_and_one_point_zero_are_one_label():
    loss = bd.LossMatrix([[8, 0], [0, 2]], [1.0, 0], ["wait", "act"])
    assert_allclose(bd.decide(point([0.3], [False, True]), loss).expected_loss, [[2.4, 1.4]])
    with refuses("repeats"):
        bd.LossMatrix(LOPSIDED, [1, True])


def test_default_labels():
    predictive = point([0.3], ["a", "b"])
    assert bd.decide(predictive, bd.LossMatrix(LOPSIDED)).choice.item() == "b"
    assert bd.decide(predictive, bd.LossMatrix([[0, 2, 1], [8, 0, 1]])).choice.item() == 2
    with refuses("needs one for each"):
        bd.decide(predictive, bd.LossMatrix([[0, 1]]))


def read(text, **options):
    return bd.LossMatrix.from_dataframe(pd.read_csv(io.StringIO(text), index_col=0, **options))


@pytest.mark.parametrize(
    "text",
    [
        ",0,1\n0,0,2\n1,8,0\n",
        ",0,1\n0,0,2\n1,8,0\n,,\n",
        ", 0 , 1,\n 0 ,0, 2,\n 1,8 ,0,\n , , ,\n",
        "truth,1,0\n1,0,8\n0,2,0\n",
    ],
)
def test_a_spreadsheet_gives_the_clean_matrix(text):
    decision = bd.decide(point([0.3]), read(text))
    assert_allclose(decision.expected_loss.sel(action=[0, 1]), [[2.4, 1.4]])
    assert decision.choice.item() == 1


@pytest.mark.parametrize(
    ("text", "match"),
    [
        (',wait,act\nwell,0,"2,5"\nill,8,0\n', "decimal comma"),
        (";wait;act\nwell;0;2\nill;8;0\n", "semicolons"),
        (";wait;act\nwell;0;2,5\nill;8,5;0\n", "semicolons"),
        (",well,ill\nwait,0,8\nact,2,0\n", "transposed"),
        ("predicted,well,ill\nwell,0,8\nill,2,0\n", "transposed"),
        (",wait,act\nWell,0,2\nwell,8,0\n", "must cover exactly"),
        (",wait,act\n,0,2\n,8,0\n", "'wait' may hold outcomes"),
        (",wait,act\nwell,0,\nill,8,0\n", "'act' for outcome 'well' is missing"),
        ("Costs,,\n,wait,act\nwell,0,2\nill,8,0\n", "skiprows"),
        (",wait,wait\nwell,0,2\nill,8,0\n", "repeats"),
        (",wait,act\nwell,0,$2\nill,8,0\n", r"'\$2'"),
    ],
)
def test_an_ambiguous_spreadsheet_gets_its_cause(text, match):
    with refuses(match):
        bd.decide(point([0.3], ["well", "ill"]), read(text))


def test_a_label_column_that_is_not_the_index_is_pointed_out():
    with refuses("index_col=0"):
        bd.LossMatrix.from_dataframe(pd.DataFrame({"truth": ["a", "b"], "wait": [0, 8]}))


def test_a_missing_loss_names_its_cell_and_rows():
    with refuses(r"'lend' for outcome 'bad' is missing \(NaN\) in rows \['q'\]"):
        amount = pd.Series([1, np.nan], ["p", "q"])
        bd.LossMatrix.from_actions({"lend": {"good": 0, "bad": amount}, "decline": 1})


def test_a_series_of_costs_goes_by_index_and_an_array_by_position():
    predictive = bd.Predictive.from_point(pd.DataFrame(binary([0.5] * 3), index=list("abc")))
    amount = pd.Series({"c": 30, "a": 10, "b": 20})
    loss = bd.LossMatrix.from_actions({"lend": {0: 0, 1: amount}, "decline": [1, 2, 3]})
    loss = loss.with_reject(pd.Series({"b": 8, "c": 9, "a": 7}))
    assert_allclose(bd.decide(predictive, loss).expected_loss, [[5, 1, 7], [10, 2, 8], [15, 3, 9]])
    with refuses(r"\['z'\].*\['a'\]"):
        bd.decide(predictive, bd.LossMatrix.from_actions({"lend": amount.rename({"a": "z"})}))
    with refuses("2 rows, but there are 3"):
        bd.decide(predictive, bd.LossMatrix.from_actions({"lend": [1, 2]}))


def test_utilities_are_negated_and_minus_infinity_forbids():
    loss = bd.LossMatrix.from_utilities({"go": {0: 10, 1: -np.inf}, "stay": 1})
    assert_array_equal(bd.decide(point([0, 1e-9]), loss).choice, ["go", "stay"])
    with refuses("-inf"):
        bd.LossMatrix([[0, -np.inf], [1, 0]])


def test_rejecting_under_unequal_costs_includes_both_ends():
    decision = bd.decide(point([0.124, 0.125, 0.5, 0.501]), bd.LossMatrix(LOPSIDED).with_reject(1))
    assert decision.choice.values.tolist() == [0, "reject", "reject", 1]


@pytest.mark.parametrize("threshold", [0.8, 0.9, 0.99, 0.9999])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_probability_equal_to_the_threshold_is_rejected(threshold, dtype):
    p = np.array([[round(1 - threshold, 10), threshold]], dtype)
    loss = bd.LossMatrix.zero_one([0, 1]).with_reject(threshold=threshold)
    assert bd.decide(bd.Predictive.from_point(p), loss).choice.item() == "reject"


def test_with_reject_refuses_what_would_mislead():
    with refuses("only under the 0-1 loss"):
        bd.LossMatrix(LOPSIDED).with_reject(threshold=0.8)
    with refuses("exactly one"):
        bd.LossMatrix(LOPSIDED).with_reject()
    with refuses("already"):
        bd.LossMatrix(LOPSIDED).with_reject(1).with_reject(2)


def test_labels_stay_text_in_html():
    html = bd.LossMatrix(LOPSIDED, ["<b>", "$5"])._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html and "tex2jax_ignore" in html
