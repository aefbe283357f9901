"""New rows of Gaussian processes, against PyMC's own conditionals."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax

import bayesdec as bd
from bayesdec._models.pymc.joint import source
from tests.fits import fit_with
from tests.helpers import quietly, refuses

rng, N, cov = np.random.default_rng(0), 14, pm.gp.cov
TABLE = pd.DataFrame({"a": rng.uniform(0, 5, N + 5), "b": rng.uniform(0, 3, N + 5)})
TABLE["y"] = np.sin(TABLE["a"]) + rng.normal(0, 0.3, N + 5)
TRAIN, NEW = TABLE[:N], TABLE[N:]
X, X_NEW = TRAIN[["a", "b"]].to_numpy(), NEW[["a", "b"]].to_numpy()
DRAWS = {"length": rng.uniform(0.8, 1.5, 4), "size": rng.uniform(0.8, 2, 4)}
KERNELS = {
    "two lengths": lambda length: cov.ExpQuad(2, length * np.array([1, 2.0])),
    "sum": lambda length: (
        cov.Matern52(2, length, active_dims=[0]) + cov.Linear(2, 1.0) + cov.Constant(0.5)
    ),
    "product": lambda length: (
        cov.Periodic(2, 3.0, length) * cov.RatQuad(2, 2.0, 3.0) + cov.WhiteNoise(0.1)
    ),
}
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def kernel(name="two lengths"):
    return pm.HalfNormal("size") ** 2 * KERNELS[name](pm.Gamma("length", 2, 1))


def moments(model, variable, draws):
    """The mean (draw, obs) and covariance (draw, obs, obs) of one of PyMC's conditionals."""
    inputs, mode = [model[name] for name in draws], pytensor.compile.Mode("py", None)
    at = pytensor.function(
        inputs, list(variable.owner.inputs[-2:]), mode=mode, on_unused_input="ignore"
    )
    return map(
        np.array, zip(*(at(*point) for point in zip(*draws.values(), strict=True)), strict=True)
    )


def marginal(name="two lengths", as_data=False):
    with pm.Model() as model:
        mean = pm.gp.mean.Linear(np.array([0.1, -0.2]), 0.3)
        gp = pm.gp.Marginal(mean_func=mean, cov_func=kernel(name))
        gp.marginal_likelihood("y", pm.Data("X", X) if as_data else X, TRAIN["y"].to_numpy(), 0.3)
        fit = fit_with(model, inputs=None if as_data else TRAIN, **DRAWS)
        return fit, *moments(model, gp.conditional("new", X_NEW, pred_noise=True), DRAWS)


def sds(covariance):
    return np.sqrt(np.einsum("sii->si", covariance))


@pytest.mark.parametrize("as_data", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_a_marginal_process(name, as_data):
    fit, mean, covariance = marginal(name, as_data)
    forecast = fit.forecast({"X": X_NEW} if as_data else NEW)
    assert_allclose(forecast.draws()[0], mean, atol=1e-4)
    assert_allclose(
        forecast.cdf(0.2), stats.norm.cdf(0.2, mean, sds(covariance)).mean(0), atol=1e-4
    )


def test_its_rows_vary_together_and_come_in_windows(monkeypatch):
    fit, mean, covariance = marginal()
    monkeypatch.setattr(source, "_WINDOW", 2)
    forecast = pickle.loads(pickle.dumps(fit.forecast(NEW)))
    assert_allclose(forecast.mean(), mean.mean(0), atol=1e-4)
    total = stats.norm(mean.sum(1), np.sqrt(covariance.sum((1, 2))))
    for y in total.mean().mean() + np.array([-2, 1]):
        assert_allclose(forecast.sum().cdf(y), total.cdf(y).mean(), atol=0.004)
    assert_allclose(fit.forecast().mean(), fit.forecast(TRAIN).mean())
    assert fit.forecast(NEW[:0]).mean().shape == (0,)


def latent(outcome, observed, *, centred=False, **options):
    with pm.Model() as model:
        gp = pm.gp.Latent(cov_func=kernel())
        outcome(gp.prior("f", X, reparameterize=not centred, **options), observed)
        shape = (4, *options.values(), N)
        draws = DRAWS | {
            "f" if centred else "f_rotated_": rng.normal(0, 0.4 if centred else 1, shape)
        }
        return fit_with(model, inputs=TRAIN[["a", "b"]], **draws), model, gp, draws


@pytest.mark.parametrize("centred", [False, True])
def test_a_latent_process_for_classes(centred):
    def outcome(f, y):
        return pm.Bernoulli("y", logit_p=f, observed=y)

    fit, model, gp, draws = latent(outcome, np.arange(N) % 2, centred=centred)
    with model:
        mean, covariance = moments(model, gp.conditional("new", X_NEW), draws)
    expected = expit(mean[..., None] + sds(covariance)[..., None] * NODES) @ WEIGHTS
    assert_allclose(fit.predictive(NEW).draws()[0, ..., 1], expected, atol=1e-4)
    assert_allclose(fit.predictive(TRAIN).mean(), fit.predictive().mean(), atol=0.02)  # by jitter
    treated = fit.predictive(NEW, do="b").at(NEW["b"])
    assert_allclose(treated.mean()[:, 1], expected.mean(0), atol=1e-4)


def test_a_latent_process_for_counts():
    fit, model, gp, draws = latent(
        lambda f, y: pm.Poisson("y", pm.math.exp(f), observed=y), np.arange(N) % 3
    )
    with model:
        mean, covariance = moments(model, gp.conditional("new", X_NEW), draws)
    rates = np.exp(mean[..., None] + sds(covariance)[..., None] * NODES)
    assert_allclose(
        fit.forecast(NEW).cdf(1), (stats.poisson.cdf(1, rates) @ WEIGHTS).mean(0), atol=1e-3
    )


def test_a_process_for_each_class():
    def outcome(f, y):
        return pm.Categorical("y", logit_p=f.T, observed=y)

    fit, *_, draws = latent(outcome, np.arange(N) % 3, n_outputs=3)
    expected = []
    for length, size, white in zip(*draws.values(), strict=True):
        both = np.vstack([X, X_NEW]) / (length * np.array([1, 2]))
        K = size**2 * np.exp(-((both[:, None] - both) ** 2).sum(-1) / 2) + 1e-6 * np.eye(N + 5)
        z = np.concatenate(
            [np.tile(white, (20_000, 1, 1)), rng.normal(size=(20_000, 3, 5))], axis=2
        )
        expected.append(softmax(z @ np.linalg.cholesky(K)[N:].T, axis=1).mean(0).T)
    assert_allclose(fit.predictive(NEW).mean(), np.mean(expected, axis=0), atol=0.01)


def test_plug_ins_and_refusals(tmp_path):
    fit = marginal()[0]
    with quietly():
        forecasts = fit.forecasts(NEW, ["bayes", "map", "mle"])
    assert list(bd.compare(forecasts, bd.LossFunction.squared(), NEW["y"]).table.index[:3]) == list(
        forecasts
    )
    with refuses("needs its training rows"):
        fit.to_netcdf(tmp_path / "fit.nc", using="bayes")
    with refuses("depend on each other"):
        fit.loo_forecast()
    with refuses("real number, not a class"):
        fit.predictive(NEW)


def test_inputs_that_are_centred_within_the_model_are_refused():
    with pm.Model() as model:
        data = pm.Data("X", X)
        gp = pm.gp.Marginal(cov_func=kernel())
        gp.marginal_likelihood("y", data / data.std(0), TRAIN["y"].to_numpy(), 0.3)
    with refuses("depend on the other rows"):
        fit_with(model, **DRAWS).forecast({"X": X_NEW})


def test_ready_distances_are_refused():
    distances = np.abs(X[:, :1] - X[:, 0])
    with pm.Model() as model:
        K = pm.HalfNormal("size") * pm.math.exp(-distances / pm.Gamma("length", 2, 1))
        pm.MvNormal("y", np.zeros(N), K, observed=TRAIN["y"])
    with refuses("matrix of distances"):
        fit_with(model, inputs=TRAIN, **DRAWS).forecast(NEW)
