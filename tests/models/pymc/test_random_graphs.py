"""Random models of ordinary pieces: each equals PyMC's own computation, or is refused."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

import bayesdec as bd
from tests.fits import fit_with, scan
from tests.helpers import quietly

N_DRAW, N_GROUP = 3, 4
DTYPES = ["float64", "float32", "int64", "int16", "uint8"]

# Each makes a term from two columns, a group index, and a function that gives new parameters.
ROW_BY_ROW = {
    "slope": lambda x, z, g, new: new() * x,
    "product": lambda x, z, g, new: new() * pt.log1p(abs(x)) * z / 4,
    "matrix": lambda x, z, g, new: pt.stack([x, z], axis=1) @ new(2),
    "group": lambda x, z, g, new: new(N_GROUP)[g],
    "non-centred": lambda x, z, g, new: (pt.exp(new()) * new(N_GROUP))[g] * z,
    "group matrix": lambda x, z, g, new: (new(N_GROUP, 2)[g] * pt.stack([x, z]).T).sum(axis=1),
    "threshold": lambda x, z, g, new: new() * (x >= 0.8),
    "learned threshold": lambda x, z, g, new: pt.switch(z > 2 + new(), new(), 0.0),
    "crossed clip": lambda x, z, g, new: pt.clip(x * 1.0, 2 + new(), 2 + new()),
    "layer": lambda x, z, g, new: pt.tanh(x[:, None] * new(3) + new(3)) @ new(3),
    "within the row": lambda x, z, g, new: (pt.stack([x, z], axis=1) * new(2)).max(axis=1),
}
ROW_STATISTICS = {
    "centred": lambda x, z, g, new: new() * (x - x.mean()),
    "largest": lambda x, z, g, new: new() * z / (1.0 + z.max()),
    "running sum": lambda x, z, g, new: new() * pt.cumsum(x) / 20,
    "previous row": lambda x, z, g, new: new() * pt.roll(z, 1),
    "rank": lambda x, z, g, new: new() * pt.argsort(pt.argsort(x + z / 7.3, kind="stable")) / 9,
    "row count": lambda x, z, g, new: new() * x / x.shape[0],
    "group total": lambda x, z, g, new: new() * pt.zeros(N_GROUP)[g].inc(x)[g] / 9,
    "mean effect": lambda x, z, g, new: new(N_GROUP)[g].mean() * z,
}
PIECES = ROW_BY_ROW | ROW_STATISTICS


def columns(rng, n, dtypes, *, is_sorted):
    """Values on a coarse lattice, so that some lie right on a threshold."""
    x, z = (
        (rng.integers(0, 12, n) * (0.4 if "float" in dtype else 0.5)).astype(dtype)
        for dtype in dtypes
    )
    order = np.sort if is_sorted else np.asarray
    return {"x": order(x), "z": z, "g": order(rng.integers(N_GROUP, size=n))}


def random_model(rng):
    names = list(rng.choice(list(ROW_BY_ROW), rng.integers(1, 4)))
    if rng.random() < 0.35:
        names.append(rng.choice(list(ROW_STATISTICS)))
    n, dtypes = rng.choice([2, 3, 4, 9, 40]), rng.choice(DTYPES, 2)
    train, draws = columns(rng, n, dtypes, is_sorted=rng.random() < 0.5), {}

    def new(*shape):
        name = f"b{len(draws)}"
        draws[name] = rng.normal(0, 0.5, (N_DRAW, *shape))
        return pm.Normal(name, shape=shape)

    with pm.Model() as model:
        data = [pm.Data(name, values) for name, values in train.items()]
        score, y = sum(PIECES[name](*data, new) for name in names), np.arange(n) % 2
        if (link := rng.integers(3)) == 0:
            p = pm.math.invprobit(score)
        elif link == 1:
            p = pm.math.sigmoid(score)
        else:
            p = pt.special.softmax(pt.stack([0 * score, score, new() - score], axis=1), axis=1)
        (pm.Categorical if link == 2 else pm.Bernoulli)("y", p, observed=y)
    return model, p, draws, names, columns(rng, 7, dtypes, is_sorted=False)


def by_pymc(model, p, draws):
    function = pytensor.function(
        [model[name] for name in draws], p, mode=pytensor.compile.Mode("py", None)
    )
    found = np.array([function(*point) for point in zip(*draws.values(), strict=True)])
    return found if found.ndim == 3 else np.stack([1 - found, found], axis=-1)


@pytest.mark.parametrize("seed", range(100))
def test_a_random_model_is_right_or_refused(seed):
    model, p, draws, names, new = random_model(np.random.default_rng(seed))
    # PyTensor's Python mode takes the logarithm of an 8-bit integer in float16.
    atol = 2e-3 if "product" in names and model["x"].dtype == "uint8" else 1e-5
    fit = fit_with(model, **draws)
    assert_allclose(fit.predictive().draws()[0], by_pymc(model, p, draws), atol=atol)
    if names[-1] in ROW_STATISTICS:
        with pytest.raises(bd.BayesdecError, match=r"cannot answer for new rows|ahead=True"):
            fit.predictive(new)
        return
    with quietly():
        found = fit.predictive(new).draws()[0]
    pm.set_data(new, model=model)
    assert_allclose(found, by_pymc(model, p, draws), atol=atol)


def _length(x):
    return x.type.shape[0] or len(x.get_value())


# Pieces whose rows depend on each other. From the training inputs, a function that gives a
# parameter and its draws, and all inputs, each makes a term and the new rows' moments by draw.
def _walk(x, new, every):
    (sd, sds), n = new(pm.HalfNormal), _length(x)
    path, paths = new(pm.GaussianRandomWalk, 0, sd, init_dist=pm.Normal.dist(), shape=(n,))
    return path, paths[:, -1:] + 0 * every[n:], sds[:, None, None] ** 2 * _shared_steps(every, n)


def _summed(x, new, every):
    n = _length(x)
    (sd, sds), (z, zs) = new(pm.HalfNormal), new(pm.Normal, shape=(n,))
    mean = np.outer(sds * zs.sum(1), every[n:])
    steps = np.outer(every[n:], every[n:]) * _shared_steps(every, n)
    return sd * z.cumsum() * x, mean, sds[:, None, None] ** 2 * steps


def _shared_steps(every, n):
    steps = np.arange(1, len(every) - n + 1)
    return np.minimum.outer(steps, steps)


def _decaying(x, new, every):
    (rate, rates), n = new(pm.HalfNormal), _length(x)
    stock = scan(
        lambda x, s, r: r * s + x, sequences=x, outputs_info=pt.zeros(()), non_sequences=rate
    )
    return stock, np.array([lfilter([1], [1, -r], every)[n:] for r in rates]), 0


def _lagged(x, new, every):
    (slope, slopes), n = new(pm.Normal), _length(x)
    return slope * pt.concatenate([[0.0], x[:-1]]), np.outer(slopes, every[n - 1 : -1]), 0


def _smooth(x, new, every):
    (length, lengths), n = new(pm.HalfNormal), _length(x)
    z, zs = new(pm.Normal, shape=(n,))
    K = pm.gp.cov.ExpQuad(1, length)(x[:, None]) + 0.01 * pt.eye(n)
    full = np.exp(-(((every[:, None] - every) / lengths[:, None, None]) ** 2) / 2)
    lower = np.linalg.cholesky(full + 0.01 * np.eye(len(every)))[:, n:]
    rest = lower[..., n:]
    return pt.linalg.cholesky(K) @ z, (lower[..., :n] @ zs[..., None])[..., 0], rest @ rest.mT


def _own(x, new, every):
    (slope, slopes), n = new(pm.Normal), _length(x)
    return slope * x, np.outer(slopes, every[n:]), 0


SPOILERS = [
    lambda t: t - t.mean(),
    lambda t: t[::-1],
    lambda t: t / t.max(),
    lambda t: pt.roll(t, 1),
]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_series_is_right_or_refused(seed):
    rng, draws = np.random.default_rng(seed), {}
    n, m = rng.choice([5, 12, 40]), rng.choice([1, 3, 12])
    every, pieces = rng.uniform(1, 3, n + m), [_walk, _summed, _decaying, _lagged, _smooth, _own]

    def new(family, *args, **options):
        name = f"b{len(draws)}"
        draws[name] = rng.uniform(0.2, 0.9, (N_DRAW, *options.get("shape", ())))
        return family(name, *args, **options), draws[name]

    is_spoilt, is_skewed = rng.random(2) < 0.25
    with pm.Model() as model:
        x = pm.Data("x", every[:n]) if rng.random() < 0.5 else pt.as_tensor(every[:n])
        terms, means, covariances = zip(
            *(p(x, new, every) for p in rng.choice(pieces, rng.integers(1, 4))), strict=True
        )
        mean = sum(terms) + (SPOILERS[rng.integers(4)](new(pm.Normal)[0] * x) if is_spoilt else 0)
        (pm.Gumbel if is_skewed else pm.Normal)("y", mean, 0.7, observed=rng.normal(size=n))

    def forecast():
        with quietly():
            return fit_with(model, inputs={"x": every[:n]}, **draws).forecast(
                {"x": every[n:]}, ahead=True
            )

    if is_spoilt:
        with pytest.raises(bd.BayesdecError, match="depend on the other rows"):
            forecast()
        return
    mean, covariance = sum(means), sum(covariances) + np.zeros((N_DRAW, m, m))
    sd, y = np.sqrt(np.einsum("sii->si", covariance)), mean.mean(0) + 0.5
    z = np.linspace(-8, 8, 4001)
    cdf = (stats.gumbel_r if is_skewed else stats.norm).cdf(
        y[:, None], mean[..., None] + sd[..., None] * z, 0.7
    )
    assert_allclose(forecast().cdf(y), cdf.mean(0) @ stats.norm.pdf(z) * (z[1] - z[0]), atol=1e-3)
    noise = 0.49 * m * (np.pi**2 / 6 if is_skewed else 1)
    total = bd.decide(forecast().sum(), bd.LossFunction.squared())
    expected = covariance.sum((1, 2)).mean() + noise + mean.sum(1).var()
    assert_allclose(total.expected_loss, expected, rtol=0.03)
