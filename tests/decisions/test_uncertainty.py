import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import expit

import bayesdec as bd
from tests.helpers import LOPSIDED, binary, point, refuses


def correlated(rho, n_obs, shape=(4, 1000), seed=0):
    """Independent rows, each a stationary AR(1) chain of probabilities."""
    noise = np.random.default_rng(seed).normal(size=(shape[0], shape[1] + 200, n_obs))
    return expit(0.5 + 0.5 * lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 200:])


@pytest.mark.parametrize("weighted", [False, True])
def test_uncertainty_matches_its_definitions(weighted):
    rng = np.random.default_rng(1)
    p, losses = rng.dirichlet([1] * 3, (40, 6)), rng.random((6, 3, 4))
    w = rng.dirichlet([1] * 40) if weighted else np.full(40, 1 / 40)
    found = bd.decide(bd.Predictive.from_draws(p, weights=w), bd.LossMatrix(losses)).uncertainty()
    by_draw = np.einsum("snk,nka->sna", p, losses)
    least = np.einsum("s,sna->na", w, by_draw).min(1)
    assert_allclose(found.p_optimal, np.einsum("s,sna->na", w, np.eye(4)[by_draw.argmin(2)]))
    assert_allclose(found.value_of_parameters, least - w @ by_draw.min(2), atol=1e-14)
    informed = np.einsum("s,snk,nk->n", w, p, losses.min(2))
    assert_allclose(found.value_of_outcome, least - informed, atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("rho", [-0.3, 0, 0.5, 0.9])
@pytest.mark.parametrize("shape", [(4, 1000), (1, 2003)])
def test_margin_mcse_matches_arviz_and_repeated_runs(rho, shape):
    p = correlated(rho, 400, shape)
    decision = bd.decide(bd.Predictive.from_draws(binary(p)))
    mcse = decision.uncertainty().margin_mcse.values
    ratio = mcse / array_stats.mcse(2 * p - 1, chain_axis=0, draw_axis=1, method="mean")
    assert np.median(ratio) == pytest.approx(1, abs=0.1)
    assert np.mean(np.abs(np.log(ratio)) < 0.35) > 0.95
    # The rows are 400 repetitions of one run.
    assert mcse.mean() == pytest.approx(decision.margin.std().item(), rel=0.12)


def test_chains_that_disagree_leave_the_choice_unsettled():
    p = np.array([0.45, 0.58])[:, None, None] + np.random.default_rng(0).normal(
        0, 0.01, (2, 999, 1)
    )
    assert not bd.decide(bd.Predictive.from_draws(binary(p))).uncertainty().settled.item()


def test_settled_follows_z():
    decision = bd.decide(bd.Predictive.from_draws(binary(correlated(0, 1))))
    assert decision.uncertainty().settled.item()
    assert not decision.uncertainty(z=1e4).settled.item()


def test_each_kind_reports_only_the_error_it_has():
    exact = bd.Predictive.from_hypotheses(binary([[0.1], [0.8]]), [1, 1])
    assert bd.decide(exact).uncertainty().margin_mcse.item() == 0
    one_draw = bd.decide(bd.Predictive.from_draws(binary([[0.1]]))).uncertainty()
    assert one_draw.margin_mcse.item() == np.inf and not one_draw.settled.item()
    with refuses("no parameter uncertainty"):
        bd.decide(point([0.1])).uncertainty()
    assert list(bd.decide(point([0.1])).summary()) == ["choice", "expected_loss", "margin"]


def test_summary_is_arvizs():
    p = correlated(0.5, 3)
    summary = bd.decide(bd.Predictive.from_draws(binary(p))).summary(hdi_prob=0.9)
    loss = 1 - p[..., 2]
    assert_allclose(summary.loc[2, ["hdi_low", "hdi_high"]].tolist(), az.hdi(loss.ravel(), 0.9))
    assert_allclose(summary.loc[2, "ess_bulk"], az.ess(loss))
    assert_allclose(summary.loc[2, "r_hat"], az.rhat(loss))


def test_weighted_draws_reach_arviz_only_after_resampling():
    p = np.linspace(0, 0.4, 1001)
    decision = bd.decide(bd.Predictive.from_draws(binary(p[:, None]), weights=p <= 0.1))
    assert decision.summary()["hdi_high"].item() <= 0.1
    resampled = decision.to_datatree().posterior["outcome_probability"]
    assert resampled.sel(outcome=1).mean().item() == pytest.approx(0.05, abs=1e-3)


def test_total_loss_includes_the_error_that_rows_share():
    p = np.random.default_rng(0).beta(2, 18, size=(2, 4000, 1)).repeat(100, axis=2)
    decision = bd.decide(bd.Predictive.from_draws(binary(p)), bd.LossMatrix([[0, 9], [1, 9]]))
    total = decision.total_loss(random_seed=1)
    # A Beta-Binomial(100, 2, 18); independent rows would have variance 9.
    assert total.dims == ("chain", "draw")
    assert total.mean().item() == pytest.approx(10, rel=0.03)
    assert total.var().item() == pytest.approx(9 * 120 / 21, rel=0.08)
    with bd.set_options(block_size=1):
        assert (decision.total_loss(random_seed=1) == total).all()


def test_total_loss_follows_shared_weights_and_refuses_per_row_ones():
    p = binary([[0.0, 0.0], [1.0, 1.0]])
    total = bd.decide(bd.Predictive.from_hypotheses(p, [3, 1])).total_loss(random_seed=0)
    assert set(np.unique(total)) == {0, 2} and total.mean() == 0.5
    with refuses("all rows share"):
        bd.decide(bd.Predictive.from_draws(p, weights=[[1, 2], [2, 1]])).total_loss()


def test_arviz_summarises_and_plots_the_datatree():
    p = correlated(0, 2, (2, 200))
    loss = bd.LossMatrix(LOPSIDED).with_reject(1)
    tree = bd.decide(bd.Predictive.from_draws(binary(p)), loss).to_datatree()
    data = az.from_datatree(tree) if az.__version__.startswith("0.") else tree
    summary = az.summary(data, var_names="expected_loss", kind="stats", round_to=6)
    assert_allclose(summary["mean"].iloc[0], 8 * p[..., 0].mean(), atol=1e-5)
    assert az.plot_forest(data, var_names=["outcome_probability"]) is not None
