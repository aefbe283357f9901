"""Living in a process beside other code: pickles, threads, full disks and oversize requests."""

import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import bambi as bmb
import joblib
import numpy as np
import pandas as pd
import pytensor
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

import bayesdec as bd
from bayesdec._models.graph.compat import graph_work
from tests.fits import fit_with, line_model
from tests.helpers import TINY_X, TINY_Y, p1, refuses


def test_a_pickled_fit_carries_only_what_its_formula_uses():
    script = {"bmb": bmb, "np": np, "fit_with": fit_with, "secret": "unrelated-text", "shift": 3}
    script["table"] = pd.DataFrame({"x": TINY_X, "y": TINY_Y, "name": "a patient's name"})
    code = 'model = bmb.Model("y ~ np.log(x + shift)", table, family="bernoulli")'
    exec(code, script)
    fit = fit_with(script["model"], **{"Intercept": [0.0], "np.log(x + shift)": [1.0]})
    script["shift"] = 30
    blob = pickle.dumps(fit)
    assert b"unrelated-text" not in blob and b"patient's name" not in blob
    assert_allclose(p1(pickle.loads(blob).predictive({"x": [1.0]})), expit(np.log(4)))


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_gives_our_error_and_leaves_the_old_file(tmp_path):
    code = """
import resource, signal, numpy as np, bayesdec as bd
bd.Predictive.from_point([0.3]).to_netcdf("saved.nc")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1))
try:
    bd.Predictive.from_draws(np.random.default_rng(0).random((100, 900))).to_netcdf("saved.nc")
except bd.BayesdecError:
    print("refused")
"""
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stdout.strip()) == (0, b"refused")
    assert os.listdir(tmp_path) == ["saved.nc"]
    assert_allclose(p1(bd.load(tmp_path / "saved.nc")), 0.3)


def test_threads_change_neither_warning_filters_nor_pytensors_flags():
    def work(i):
        return fits[i].candidates({"x": [1.0]}), fits[i].loo_predictive()

    def settings():
        return pytensor.config.cxx, str(pytensor.config.mode), list(warnings.filters)

    noise = np.random.default_rng(0).normal(0, 0.1, 500)
    fits = [fit_with(line_model(), b0=noise, b1=1 + noise[::-1]) for _ in range(4)]
    work(0)  # imports may add filters
    before = settings()
    with ThreadPoolExecutor(3) as pool:
        tasks = [pool.submit(work, i) for i in (1, 2, 3)]
        while not all(task.done() for task in tasks):
            assert settings()[1] == before[1]
            with graph_work():  # within which PyMC 6 itself unsets `cxx`, to derive a density
                assert settings()[0] == before[0]
        assert all(len(task.result()[0]) == 3 for task in tasks)
    assert settings() == before


def test_numba_may_be_switched_off():
    code = """
import numpy as np, bayesdec as bd
assert np.allclose(bd.Predictive.from_logits(np.zeros((4000, 4000, 1), "f")).mean(), 0.5)
"""
    run = subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert run.returncode == 0


@pytest.mark.parametrize(
    "request_",
    [
        lambda: bd.decide(bd.Predictive.from_point([0.3])).total_loss(draws=10**12),
        lambda: bd.Predictive.from_draws(np.broadcast_to([0.4, 0.6], (10**6, 10**6, 2))),
        lambda: bd.LossMatrix.zero_one(range(10**6)),
        lambda: bd.LossMatrix.zero_one(range(10**12)),
        lambda: bd.grid(a=range(10**12)),
        lambda: bd.estimators.BayesianNaiveBayes(draws=10**12).fit(TINY_X[:, None], TINY_Y),
    ],
)
def test_oversize_requests_are_refused_before_the_work(request_):
    with refuses("would need .* of memory"):
        request_()


def test_the_bootstrap_keeps_copies_of_a_row_out_of_a_searchs_folds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]})
    model = bd.estimators.BayesianBootstrap(search, draws=10, random_state=0)
    model.fit(X, rng.random(120) < 0.5)
    # The labels are noise. With copies on both sides of a split, one neighbour scores about 0.8.
    assert np.mean([member.best_score_ for member in model.estimators_]) < 0.62


class Recorder(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        self.memory_ = sklearn.get_config()["working_memory"]
        return super().fit(X, y, sample_weight)


def test_the_bootstrap_keeps_scikit_learns_configuration():
    model = bd.estimators.BayesianBootstrap(Recorder(), draws=4, n_jobs=2, random_state=0)
    with sklearn.config_context(working_memory=77), joblib.parallel_config("threading"):
        model.fit(TINY_X[:, None], TINY_Y)
    assert {member.memory_ for member in model.estimators_} == {77}
