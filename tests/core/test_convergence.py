import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayesdec._core.numerics.convergence import diagnostics, r_hat_and_ess


@pytest.mark.parametrize("n_chain", [1, 2, 4])
@pytest.mark.parametrize("n_draw", [4, 5, 9, 12, 14, 101, 500])
def test_they_equal_arviz(n_chain, n_draw):
    rng = np.random.default_rng(n_draw)
    noise = rng.normal(size=(n_chain, n_draw))
    chains = np.arange(n_chain)[:, None]
    draws = np.array(
        [lfilter([1], [1, -rho], noise) for rho in (-0.9, -0.3, 0, 0.5, 0.95, 1)]
        + [noise + chains, noise * (1 + 3 * chains), noise.round(), np.exp(9 * noise)]
        + [noise.repeat(3, axis=1)[:, :n_draw]]
    )
    r_hat, ess = r_hat_and_ess(draws)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ess, array_stats.ess(draws, method="bulk"), rtol=1e-8)
        expected = array_stats.rhat(draws) if n_chain > 1 else np.nan
    np.testing.assert_allclose(r_hat.clip(max=1e3), np.clip(expected, 0, 1e3), rtol=1e-8)


@pytest.mark.parametrize("n_chain", [1, 4])
@pytest.mark.parametrize("n_draw", [4, 9, 101])
def test_a_summary_equals_arviz_also_for_constant_rare_and_missing_draws(n_chain, n_draw):
    noise = np.random.default_rng(n_draw).normal(size=(n_chain, n_draw))
    is_top = noise == noise.max()
    draws = np.array([noise.cumsum(1), 0 * noise, 1.0 * is_top, np.where(is_top, np.nan, noise)])
    with np.errstate(all="ignore"):
        expected = {
            "ess_bulk": array_stats.ess(draws, method="bulk"),
            "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
            "r_hat": array_stats.rhat(draws) if n_chain > 1 else np.nan,
        }
    found = diagnostics(draws)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-8)


def test_a_constant_has_neither():
    assert np.isnan(r_hat_and_ess(np.ones((1, 2, 50)))).all()
