"""Files, processes and memory under strain."""

import ctypes
import os
import pickle
import shutil
import stat
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with, line_model
from tests.helpers import LOPSIDED, TINY_Y, quietly, refuses

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, pipes and limits")
of, LOSS = bd.Forecast.from_distribution, bd.LossMatrix(LOPSIDED)
rng = np.random.default_rng(0)


def run(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_has_its_mode_from_the_first_byte(mode, tmp_path, monkeypatch):
    path, modes = tmp_path / "loss.nc", []
    path.touch()
    path.chmod(mode)
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(os.fstat(file).st_mode))
    LOSS.to_netcdf(path)
    assert set(map(stat.S_IMODE, [*modes, path.stat().st_mode])) == {mode}


@posix
def test_only_ordinary_files_are_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for path in (pipe, tmp_path):
        with pytest.raises(bd.BayesdecError, match="no ordinary file"):
            LOSS.to_netcdf(path)
    assert stat.S_ISFIFO(pipe.stat().st_mode)


@pytest.mark.parametrize("kept", ["format_2/pymc6", "format_3/pymc6"])
def test_a_broken_heap_never_reaches_hdf5(kept, tmp_path, monkeypatch):
    path = Path(shutil.copy(Path(__file__).parents[1] / "scoring" / kept / "linear.nc", tmp_path))
    content = bytearray(path.read_bytes())
    at = content.index(b"GCOL") + 16
    content[at : at + 16] = bytes(16)  # on which HDF5 loops for ever
    path.write_bytes(content)
    monkeypatch.setattr(xr, "open_dataset", lambda *_, **__: pytest.fail("HDF5 was asked"))
    with refuses("is damaged"):
        bd.load(path)


@posix
def test_allocate_prints_nothing(capfd):
    for seed in (4, 12):
        own = np.random.default_rng(seed)
        amount = own.lognormal(9, 1, 40).round(-2)
        risks = bd.Predictive.from_point(own.uniform(0.01, 0.1, 40))
        loss = bd.LossMatrix.from_actions({"lend": {0: -0.1 * amount, 1: 0.6 * amount}, "no": 0})
        bd.allocate(risks, loss, budget=round(amount.sum() / 3), spend={"lend": amount})
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == ""


@posix
@pytest.mark.slow
def test_a_full_disk_under_numbas_cache_stops_nothing(tmp_path):
    script = """
import resource, signal, sys, numpy as np, bayesdec as bd
from scipy import stats
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
bd.Forecast.from_distribution(stats.poisson(np.full((4000, 3000), 3.0))).quantile(0.9)
assert "numba" in sys.modules
"""
    done = run(script, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")
    assert done.returncode == 0, done.stderr


def results():
    fit = fit_with(line_model(), b0=rng.normal(size=200), b1=rng.normal(1, 0.3, 200))
    with pm.Model() as model:
        effect = pm.Normal("u", 0, pm.HalfNormal("s"), shape=2)[np.arange(12) % 2]
        pm.Poisson("y", pm.math.exp(effect), observed=TINY_Y)
    table = {"g": list("ab") * 6, "n": TINY_Y + 1}
    counts = fit_with(model, inputs=table, s=[0.5] * 40, u=rng.normal(0, 0.1, (40, 2)))
    forecast = counts.forecast({"g": ["a", "z"]}, new_groups="marginalize")
    decision = bd.decide(fit.predictive(), LOSS)
    yield from (fit, fit.find_map(), fit.power_scaled(prior=0.9), counts, decision, LOSS)
    yield from (forecast, forecast.given(above=1), forecast.cut([2]), counts.loo_forecast())
    yield bd.decide(forecast.given(above=1), bd.LossFunction.linear(3, 1))
    yield fit.loo_predictive().with_prevalence({1: 0.1}, {1: 0.5})
    yield bd.evaluate(decision, TINY_Y)
    yield bd.compare(fit.candidates(), LOSS, TINY_Y)
    yield bd.allocate(fit.predictive(), LOSS, {1: 3})
    yield bd.risk_coverage(decision, TINY_Y)
    yield bd.decide_draws({"a": rng.normal(size=50), "b": 0})
    yield bd.cross_validate(lambda *_: fit, pd.DataFrame({"x": TINY_Y}), TINY_Y, cv=2)["bayes"]


def test_every_result_pickles():
    with quietly():
        for result in results():
            copy = pickle.loads(pickle.dumps(result))
            assert repr(copy) == repr(result)
            if hasattr(result, "mean"):
                xr.testing.assert_allclose(copy.mean(), result.mean())


def test_diagnostics_survive_every_wrapper(tmp_path):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=[0.0, 1.0, 9.0])
    with quietly():
        loo = fit_with(model, mu=rng.normal(size=200)).loo_forecast()
        wrapped = loo.given(above=0).cut([1]).with_prevalence({1: 0.1}, {1: 0.5})
    wrapped.to_netcdf(tmp_path / "p.nc")
    for each in (wrapped, bd.load(tmp_path / "p.nc")):
        xr.testing.assert_equal(each.pareto_k, loo.pareto_k)
        bd.report(bd.allocate(each, LOSS, {1: 1}), tmp_path / "page.html")
        assert "Pareto k exceeds" in (tmp_path / "page.html").read_text("utf8")


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_blocks_allow_for_the_number_of_actions():
    risks = bd.Predictive.from_draws(rng.beta(2, 2, (1000, 260)))
    costs = {a: {0: a**2, 1: (1 - a) ** 2} for a in np.linspace(0, 1, 60)}
    assert peak_megabytes(bd.decide(risks, bd.LossMatrix.from_actions(costs)).uncertainty) < 100


@pytest.mark.parametrize(
    "call",
    [
        lambda f, levels: f.quantile(levels),
        lambda f, levels: f.cut(levels).mean(),
        lambda f, levels: bd.decide(f, bd.LossFunction.squared(levels)),
        lambda f, levels: bd.decide(f, bd.LossFunction.squared()).total_loss(draws=10**6),
    ],
)
def test_a_result_beyond_max_memory_is_refused(call):
    forecast = of(stats.norm(np.zeros((1, 500))))
    with bd.set_options(max_memory=1e6), refuses("max_memory"):
        call(forecast, np.linspace(0.01, 0.99, 500))
