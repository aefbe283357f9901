"""The Numba kernels against the NumPy route, and how blocks are run."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_limits

import bayesdec as bd
from bayesdec._core.blocks import for_each_block, row_blocks, thread_limit
from bayesdec._core.result import state_of
from bayesdec._distributions.categorical import family_of_link
from bayesdec._distributions.kernels import classes as kernels
from bayesdec._distributions.kernels import dispatch

rng = np.random.default_rng(0)
CENTRES = np.concatenate([rng.normal(0, 3, 40), np.linspace(-760, 760, 41)])[:, None, None]


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(dispatch, "_WORTHWHILE", 0)


@pytest.mark.parametrize(("link", "width"), [("logit", 1), ("softmax", 4), ("cumulative", 3)])
def test_links_agree_in_the_tails(link, width):
    rng = np.random.default_rng(1)
    spread = rng.normal(size=(81, width, 67)) * np.geomspace(1e-6, 30, 81)[:, None, None]
    scores = np.sort(CENTRES * (np.arange(width)[:, None] if link == "softmax" else 1) + spread, 1)
    scores[0, 0, 3], scores[1, 0, 3] = np.nan, -np.inf
    expected = family_of_link(link)(scores).probabilities().mean(axis=2)
    found = np.zeros_like(expected)
    kernels.mean(kernels.LINKS[link], scores, np.full((1, 67), 1 / 67), found)
    assert np.isnan(found[0]).any()
    assert_allclose(found[1:], expected[1:], rtol=1e-13, atol=1e-300)


def test_tanh():
    rng = np.random.default_rng(1)
    x = np.concatenate([np.geomspace(1e-300, 1e3, 2000), -rng.exponential(size=2000), [0, np.inf]])
    found = x.copy()
    kernels.tanh(found)
    assert_allclose(found, np.tanh(x), rtol=1e-14)


@pytest.mark.parametrize("weights", [None, rng.random((2, 301)), rng.random((2, 301, 50))])
@pytest.mark.parametrize("shape", [(3, 4), (50, 3, 4)])
def test_decisions_agree_at_any_block_size_and_thread_count(compiled, weights, shape):
    z = np.random.default_rng(1).normal(size=(2, 301, 50, 3)) + [0, 0, -1]
    z[:, :, 5] = 0  # a tie under every draw
    z[:, :, 6, 0] -= 900
    losses = np.random.default_rng(2).random(shape)
    losses[..., :2] = [[0, 1], [1, 0], [0.5, 0.5]]

    def results(**options):
        with bd.set_options(**options):
            predictive = bd.Predictive.from_logits(z, weights=weights)
            decision = bd.decide(predictive, bd.LossMatrix(losses))
            log_loss = bd.evaluate(decision, [0] * 50).log_loss
            return [log_loss, decision.expected_loss, *decision.uncertainty().values()]

    fast = results(threads=1)
    for found, expected in zip(fast, results(accelerate=False), strict=True):
        assert_allclose(found, expected, rtol=1e-12, atol=1e-15)
    for found, expected in zip(fast, results(threads=3, block_size=1), strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("weights", [None, rng.random(301)])
@pytest.mark.parametrize("width", [1, 3])
def test_totals_and_bands_agree_however_they_are_computed(compiled, monkeypatch, weights, width):
    monkeypatch.setattr("bayesdec._decisions.totals._STREAM", 3000)
    own = np.random.default_rng(1)
    z, n_outcome = own.normal(size=(301, 90, width)), max(width, 2)
    z[:, 5, 0] = -900
    loss = bd.LossMatrix(own.random((90, n_outcome, 2)))
    observed = own.integers(n_outcome, size=90)

    def results(**options):
        with bd.set_options(**options):
            predictive = bd.Predictive.from_logits(z, weights=weights)
            decision = bd.decide(predictive, loss)
            curve = bd.decision_curve(predictive, observed, [0.5, 0, 0.35, 0.5], event=1)
            return [decision.total_loss(random_seed=0), decision.gain(0, random_seed=0), curve]

    fast = results(threads=1, block_size=1000)
    for options in ({"accelerate": False}, {"threads": 3, "block_size": 1}, {}):
        for found, expected in zip(fast, results(**options), strict=True):
            assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
    for found, expected in zip(fast, results(threads=3, block_size=1000), strict=True):
        assert_array_equal(found, expected)


def test_rows_of_different_streams_are_independent(compiled, monkeypatch):
    monkeypatch.setattr("bayesdec._decisions.totals._STREAM", 10_000)
    total = bd.decide(bd.Predictive.from_point([0.25] * 300)).total_loss(random_seed=0)
    assert_allclose([total.mean(), total.var()], [300 / 4, 300 * 3 / 16], rtol=0.06)


def test_options_are_read_as_numbers_and_flags():
    with bd.set_options(block_size=1e1):
        assert row_blocks(12, 2)[0] == slice(0, 5)
    with pytest.raises(ValueError, match="True or False"):
        bd.set_options(accelerate="no")


def test_thread_limits_are_respected(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(1):
        assert thread_limit() == 1
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert thread_limit() == 1


def test_an_interrupt_leaves_the_other_blocks_undone():
    done, before = [], threading.active_count()

    def work(rows):
        done.append(rows)
        if rows.start == 3:
            raise KeyboardInterrupt

    with (
        bd.set_options(block_size=1, threads=2, progressbar=False),
        pytest.raises(KeyboardInterrupt),
    ):
        for_each_block(row_blocks(5000, 1), work, "")
    assert len(done) < 100 and threading.active_count() <= before + 1  # tqdm's monitor


def test_importing_and_small_jobs_load_nothing_heavy():
    code = (
        "import sys, bayesdec as bd\n"
        "print(*{'pymc', 'sklearn', 'matplotlib', 'numba', 'arviz'} & set(sys.modules))\n"
        "bd.decide(bd.Predictive.from_logits([[[0, 1]]] * 4000)).uncertainty()\n"
        "print(*{'pymc', 'bambi', 'bayesdec._distributions.kernels.classes'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_cut_takes_the_kernels_when_its_forecast_does():
    forecast = bd.Forecast.from_distribution(stats.poisson(np.full((1000, 200), 3.0)))
    assert state_of(forecast).kernels() is state_of(forecast.cut([2])).kernels() is not None
    assert_allclose(forecast.cut([2]).mean()[:, 0], stats.poisson.cdf(2, 3))
