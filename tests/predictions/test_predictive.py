import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import bayesdec as bd
from tests.helpers import binary, p1, refuses

rng = np.random.default_rng(0)
DRAWS = rng.dirichlet([1, 2, 3], size=(2, 30, 5))


def test_two_lighter_hypotheses_outweigh_the_heaviest():
    bayes = bd.Predictive.from_hypotheses([[[0, 1]], [[1, 0]], [[1, 0]]], [0.4, 0.3, 0.3])
    assert_allclose(bayes.mean(), [[0.6, 0.4]], rtol=1e-15)
    assert_allclose(bd.decide(bayes).expected_loss, [[0.4, 0.6]], rtol=1e-15)
    assert bd.decide(bayes).choice.item() == 0
    assert bd.decide(bayes.most_probable()).choice.item() == 1
    table = bd.compare({"map": bayes.most_probable(), "bayes": bayes}).table
    assert_allclose(table.loc[["map", "bayes"], "expected_loss"], [0.6, 0.4])


def test_probabilities_are_averaged_not_logits():
    predictive = bd.Predictive.from_logits([[[0, z]] for z in (-1, -1, -1, 9)])
    assert_allclose(p1(predictive), 0.4517, atol=5e-5)
    assert bd.decide(predictive).choice.item() == 0


@pytest.mark.parametrize("block_size", [1, 130, 10**6])
def test_mean_and_draws_match_numpy_at_any_block_size(block_size):
    with bd.set_options(block_size=block_size):
        predictive = bd.Predictive.from_logits(DRAWS)
        assert_allclose(predictive.mean(), softmax(DRAWS, -1).mean((0, 1)), rtol=1e-13)
        assert_allclose(predictive.draws(), softmax(DRAWS, -1), rtol=1e-13)
    assert predictive.draws().dims == ("chain", "draw", "obs", "outcome")


@pytest.mark.parametrize("shape", [(2, 30), (2, 30, 5)])
def test_weights_are_normalised_per_row(shape):
    weights = np.random.default_rng(1).random(shape) * 1e300
    full = np.broadcast_to(weights.reshape(2, 30, -1) / 1e300, (2, 30, 5))
    expected = np.einsum("cdo,cdok->ok", full, DRAWS) / full.sum((0, 1))[:, None]
    predictive = bd.Predictive.from_draws(DRAWS, weights=weights)
    assert_allclose(predictive.mean(), expected)
    draws = predictive.draws()
    assert_allclose((draws * draws.weight).sum(["chain", "draw"]), expected)


@pytest.mark.parametrize(
    ("weights", "match"),
    [([1, -1], "non-negative"), ([1, np.nan], "finite"), ([0, 0], "all are zero"), ([1], "shape")],
)
def test_bad_weights_are_refused(weights, match):
    with refuses(match):
        bd.Predictive.from_draws(binary([[0.1], [0.2]]), weights=weights)


def test_rounded_probabilities_are_renormalised_and_others_refused():
    assert_allclose(bd.Predictive.from_point([[0.33, 0.33, 0.33]]).mean(), 1 / 3)
    with refuses("percentages"):
        bd.Predictive.from_point([[70, 30]])
    with refuses(r"sum to 0.9 in rows \[1\]"):
        bd.Predictive.from_point([[0.5, 0.5], [0.5, 0.4]])
    with refuses("negative"):
        bd.Predictive.from_point([[1.2, -0.2]])


def test_a_missing_probability_names_its_row():
    with refuses(r"NaN.*rows \['b'\]"):
        bd.Predictive.from_point(pd.DataFrame([[0.5, 0.5], [np.nan, 1]], index=["a", "b"]))
    with refuses(r"NaN.*rows \[0\]"):
        bd.Predictive.from_logits([[[0, np.nan]]])


def test_a_frames_columns_are_matched_to_outcomes_by_name():
    frame = pd.DataFrame({"yes": [0.9], "no": [0.1]})
    assert_allclose(bd.Predictive.from_point(frame, ["no", "yes"]).mean(), [[0.1, 0.9]])
    with refuses("'yes'"):
        bd.Predictive.from_point(frame, ["no", "si"])


def test_later_changes_to_the_input_or_the_result_change_nothing():
    p = DRAWS.copy()
    predictive = bd.Predictive.from_draws(p)
    p[:] = np.nan
    predictive.mean().values[:] = 0
    assert_allclose(predictive.mean(), DRAWS.mean((0, 1)))
    with pytest.raises(AttributeError, match="immutable"):
        predictive.kind = "exact"


def test_zero_rows_give_empty_results():
    decision = bd.decide(bd.Predictive.from_draws(np.empty((10, 0, 2))))
    assert decision.expected_loss.shape == (0, 2)
    assert decision.uncertainty().sizes["obs"] == len(decision.summary()) == 0
    assert not decision.total_loss().any()


def test_draws_that_would_not_fit_are_refused_with_their_size():
    with bd.set_options(max_memory=1000), refuses(r"0.0072 MB.*mean\(\).*max_memory"):
        bd.Predictive.from_draws(DRAWS).draws()


def test_sampled_draws_have_no_most_probable_one():
    with refuses("not the MAP"):
        bd.Predictive.from_draws(DRAWS).most_probable()


def test_results_survive_pickling():
    decision = bd.decide(bd.Predictive.from_draws(DRAWS))
    xr.testing.assert_identical(pickle.loads(pickle.dumps(decision)).choice, decision.choice)


def test_a_dataarray_may_have_its_own_dimension_names_in_any_order():
    named = xr.DataArray(
        DRAWS,
        dims=["chain", "draw", "patient", "kind"],
        coords={"patient": list("vwxyz"), "kind": list("abc")},
    ).transpose("kind", "draw", "patient", "chain")
    mean = bd.Predictive.from_draws(named).mean()
    assert_allclose(mean, DRAWS.mean((0, 1)))
    assert_array_equal(mean.obs, list("vwxyz"))
    assert_array_equal(mean.outcome, list("abc"))


def test_class_one_alone_is_accepted_where_unambiguous():
    p = DRAWS[..., 0]
    named = xr.DataArray(p, dims=["chain", "draw", "p_dim_0"])
    for given in (named, p.reshape(60, 5), p[..., None]):
        assert_allclose(p1(bd.Predictive.from_draws(given)), p.mean((0, 1)))
    assert_allclose(p1(bd.Predictive.from_point([0.2, 0.4])), [0.2, 0.4])
    with refuses("ambiguous"):
        bd.Predictive.from_draws([[0.3, 0.7], [0.4, 0.6]])
    with refuses("may be one row"):
        bd.Predictive.from_point([0.3, 0.7])
    with refuses("must sum to 1"):
        bd.Predictive.from_draws(p)


def test_labelled_weights_follow_labelled_hypotheses():
    p = xr.DataArray(
        binary([[0.1], [0.8]]), {"hypothesis": ["h1", "h2"]}, ["hypothesis", "obs", "outcome"]
    )
    weights = pd.Series({"h2": 0.1, "h1": 0.9})
    for given in (weights, xr.DataArray(weights.rename_axis("hypothesis"))):
        predictive = bd.Predictive.from_hypotheses(p, given)
        assert_allclose(p1(predictive), 0.17)
        assert bd.risk_table(predictive, predictive).values.loc["h1", "h1"] == pytest.approx(0.1)
    with refuses("'h3'"):
        bd.Predictive.from_hypotheses(p, weights.rename({"h2": "h3"}))
