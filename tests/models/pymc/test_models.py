"""Class probabilities from the graph, against the same formulas in NumPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr, softmax

import bayesdec as bd
from tests.fits import fit_with, scan
from tests.helpers import binary, p1, refuses

rng = np.random.default_rng(0)
N, S = 12, 6
X, NEW = rng.normal(size=(N, 2)), rng.normal(size=(5, 2))
Y2, Y3 = np.arange(N) % 2, np.arange(N) % 3
B, W = rng.normal(size=(S, 2)), rng.normal(size=(S, 2, 3))
CUTS = np.sort(rng.normal(size=(S, 2)))
Z = B @ NEW.T


def between_cuts(cdf):
    return np.diff(cdf(CUTS[:, None] - Z[..., None]), prepend=0, append=1)


def custom_logp(value, z):
    return pm.logp(pm.Bernoulli.dist(logit_p=z), value)


def with_extras(z):
    pm.Potential("penalty", -z.sum())
    pm.Normal("other", z, observed=X[:, 0])
    pm.Bernoulli("y", pm.Deterministic("p", pm.math.sigmoid(z)), observed=Y2, shape=z.shape[0])


def by_scan(z):
    doubled = scan(lambda s: 2 * s, outputs_info=z, n_steps=2)
    pm.Bernoulli("y", logit_p=doubled[-1], observed=Y2)


def cuts():
    return pm.Normal("c", [-1, 1], transform=pm.distributions.transforms.ordered)


LINKS = {
    "logit": (lambda z: pm.Bernoulli("y", logit_p=z, observed=Y2), binary(expit(Z))),
    "probit": (lambda z: pm.Bernoulli("y", pm.math.invprobit(z), observed=Y2), binary(ndtr(Z))),
    "by hand": (
        lambda z: pm.Bernoulli("y", 1 - 1 / (1 + pt.exp(z)), observed=Y2),
        binary(expit(Z)),
    ),
    "cloglog": (
        lambda z: pm.Bernoulli("y", 1 - pt.exp(-pt.exp(z)), observed=Y2),
        binary(-np.expm1(-np.exp(Z))),
    ),
    "binomial": (lambda z: pm.Binomial("y", 1, logit_p=z, observed=Y2), binary(expit(Z))),
    "column": (
        lambda z: pm.Bernoulli("y", logit_p=z[:, None], observed=Y2[:, None]),
        binary(expit(Z)),
    ),
    "total size": (
        lambda z: pm.Bernoulli("y", logit_p=z, observed=Y2, total_size=100),
        binary(expit(Z)),
    ),
    "missing label": (
        lambda z: pm.Bernoulli("y", logit_p=z, observed=np.ma.masked_equal(Y3, 2)),
        binary(expit(Z)),
    ),
    "extras": (with_extras, binary(expit(Z))),
    "scan": (by_scan, binary(expit(4 * Z))),
    "ordered logit": (
        lambda z: pm.OrderedLogistic("y", z, cuts(), observed=Y3),
        between_cuts(expit),
    ),
    "ordered probit": (lambda z: pm.OrderedProbit("y", z, cuts(), observed=Y3), between_cuts(ndtr)),
    "mixture": (
        lambda z: pm.Mixture(
            "y", [0.9, 0.1], [pm.Bernoulli.dist(logit_p=z), pm.Bernoulli.dist(0.5)], observed=Y2
        ),
        binary(0.9 * expit(Z) + 0.05),
    ),
    "custom logp": (
        lambda z: pm.CustomDist("y", z, logp=custom_logp, observed=Y2, dtype="int64"),
        binary(expit(Z)),
    ),
    "custom dist": (
        lambda z: pm.CustomDist(
            "y", z, dist=lambda z, size: pm.Bernoulli.dist(logit_p=z, size=size), observed=Y2
        ),
        binary(expit(Z)),
    ),
    "censored": (
        lambda z: pm.Censored("y", pm.Poisson.dist(pt.exp(z)), None, 1, observed=Y2),
        binary(-np.expm1(-np.exp(Z))),
    ),
}


def linear(observe, x=None):
    with pm.Model() as model:
        observe((pm.Data("X", X) if x is None else x()) @ pm.Normal("b", shape=2))
    return model


@pytest.mark.filterwarnings("ignore:.*(imput|invalid value)")
@pytest.mark.parametrize("name", LINKS)
def test_every_link_matches_numpy(name):
    observe, expected = LINKS[name]
    fit = fit_with(linear(observe), target="y", b=B, c=CUTS)
    assert_allclose(fit.predictive({"X": NEW}).draws()[0], expected, atol=1e-7)
    assert fit.predictive().mean().shape == (N, expected.shape[-1])
    assert_allclose(fit.predictive({"X": NEW[:1]}).mean(), expected.mean(0)[:1], atol=1e-7)


def test_softmax_network_and_hierarchy():
    rng = np.random.default_rng(1)
    group, effects = np.arange(N) % 4, rng.normal(size=(S, 4, 3))
    with pm.Model() as model:
        hidden = pt.tanh(pt.dot(pm.Data("X", X), pm.Normal("w", shape=(2, 3))))
        a = pm.ZeroSumNormal("a", pm.HalfNormal("s"), shape=(4, 3))
        pm.Categorical("y", logit_p=hidden + a[pm.Data("g", group)], observed=Y3)
    g = [3, 0, 0, 2, 1]
    predictive = fit_with(model, w=W, a=effects).predictive({"X": NEW, "g": g})
    assert_allclose(predictive.draws()[0], softmax(np.tanh(NEW @ W) + effects[:, g], -1))


@pytest.mark.parametrize("name", ["logit", "probit", "by hand", "ordered logit"])
def test_both_tails_keep_their_precision(name):
    fit = fit_with(linear(LINKS[name][0]), b=[[1.0, 0.0]], c=[[0.0, 1e-9]])
    z = 10.0 if name == "probit" else 60.0
    mean = fit.predictive({"X": [[z, 0], [-z, 0]]}).mean().values
    assert_allclose([mean[0, 0], mean[1, -1]], ndtr(-z) if name == "probit" else expit(-z), 1e-5)


@pytest.mark.slow
def test_hsgp_is_safe_in_blocks():
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        gp = pm.gp.HSGP(m=[5], c=2, cov_func=pm.gp.cov.ExpQuad(1, ls=1))
        pm.Bernoulli("y", logit_p=gp.prior("f", pm.Data("X", X[:, :1])), observed=Y2)
    fit = fit_with(model, f_hsgp_coeffs=rng.normal(size=(S, 5)))
    assert_allclose(p1(fit.predictive({"X": X[3:5, :1]})), p1(fit.predictive())[3:5])


def test_minibatches_are_undone():
    with pm.Model() as model:
        x, y = pm.Minibatch(pm.Data("X", X), pm.Data("labels", Y2), batch_size=4)
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", shape=2), observed=y, total_size=N)
    assert_allclose(p1(fit_with(model, b=B).predictive({"X": NEW})), expit(Z).mean(0))


def test_named_dimensions():
    import pymc.dims as pmd

    with pm.Model(coords={"row": range(N), "k": ["u", "v"]}) as model:
        z = pmd.Data("X", X, dims=("row", "k")).dot(pmd.Normal("b", dims="k"))
        if hasattr(pmd, "Bernoulli"):
            pmd.Bernoulli("y", logit_p=z, observed=pmd.as_xtensor(Y2, dims=("row",)))
        else:
            pm.Bernoulli("y", logit_p=z.values, observed=Y2)
    fit = fit_with(model, b=B)
    assert_allclose(p1(fit.predictive({"X": NEW})), expit(Z).mean(0))
    plain = bd.Fit(linear(LINKS["logit"][0]))
    assert_allclose(fit.find_map().params["b"], plain.find_map().params["b"])


def test_a_model_without_inputs_gives_one_row():
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=Y3)
    p = rng.dirichlet([1] * 3, S)
    fit = fit_with(model, p=p)
    assert_allclose(fit.predictive().mean(), p.mean(0)[None])
    assert_allclose(fit.predictive({}).mean(), p.mean(0)[None])


def test_a_stored_deterministic_stands_in_for_variables_that_were_dropped():
    with pm.Model() as model:
        b = pm.Deterministic("b", pm.HalfNormal("s") * pm.Normal("raw", shape=2))
        pm.Bernoulli("y", logit_p=pm.Data("X", X) @ b, observed=Y2)
    assert_allclose(p1(fit_with(model, b=B).predictive({"X": NEW})), expit(Z).mean(0))
    with refuses(r"lack \['raw'\]"):
        fit_with(model, s=np.ones(S)).predictive()


def centred():
    x = pm.Data("X", X)
    return x - x.mean(0)


def observed_parent(z):
    pm.Bernoulli("y", logit_p=z + pm.Normal("m", z, observed=X[:, 0]), observed=Y2)


def row_effect(z):
    pm.Bernoulli("y", logit_p=z + pm.Normal("e", shape=N), observed=Y2)


E = rng.normal(size=(S, N))
LOGIT = LINKS["logit"][0]
TRAINING_ONLY = {
    "baked in": (LOGIT, lambda: X, "must be a pm.Data", B @ X.T),
    "half baked in": (LOGIT, lambda: pm.Data("X", X) + X, "must be a pm.Data", 2 * B @ X.T),
    "coupled": (LOGIT, centred, "depend on the other rows", B @ (X - X.mean(0)).T),
    "row effect": (row_effect, None, r"\['e'\] may hold a latent", B @ X.T + E),
    "observed parent": (observed_parent, None, r"observed variables \['m'\]", B @ X.T + X[:, 0]),
}


@pytest.mark.parametrize("name", TRAINING_ONLY)
def test_new_rows_are_refused_where_only_training_rows_are_sound(name):
    observe, x, match, logits = TRAINING_ONLY[name]
    fit = fit_with(linear(observe, x), target="y", b=B, e=E)
    for rows in (X, NEW, NEW[:1]):
        with refuses(match):
            fit.predictive({"X": rows})
    with bd.set_options(block_size=2 * S):
        assert_allclose(p1(fit.predictive()), expit(logits).mean(0))


def test_coupling_that_only_new_rows_reveal_is_refused():
    def capped():
        x = pm.Data("X", X)
        return x / pt.maximum(x.max(), 10)

    with refuses("depend on the other rows"):
        fit_with(linear(LOGIT, capped), b=B).predictive({"X": NEW * 100})


@pytest.mark.parametrize(
    ("observe", "match"),
    [
        (lambda z: pm.Poisson("y", pt.exp(z), observed=Y3), "do not sum to 1"),
        (lambda z: pm.Normal("y", z, observed=X[:, 0]), "do not sum to 1"),
        (lambda z: pm.Bernoulli("y", logit_p=z + pm.Normal.dist(), observed=Y2), "not part of"),
        (lambda z: pm.Bernoulli("y", logit_p=z, observed=Y2 + 1), "Number the classes from 0"),
        (lambda z: pm.Bernoulli("y", z, observed=Y2), "no valid probabilities"),
    ],
)
def test_what_is_no_classifier_is_refused(observe, match):
    with refuses(match):
        fit_with(linear(observe), b=B).predictive().mean()
