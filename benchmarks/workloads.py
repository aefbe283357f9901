"""The models that the benchmarks score, with synthetic draws, and a meter."""

import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import psutil
import pymc as pm
import xarray as xr
from scipy.special import expit, softmax

import bayesdec as bd

CHAINS, DRAWS, TRAINING_ROWS = 4, 1000, 200


def best_of(job, rounds=3, patience=np.inf):
    """Return a job's least time and its result. No run starts after `patience` seconds."""
    times = []
    while len(times) < rounds and sum(times) < patience:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


class Meter:
    """Wall time, and the peak resident memory above that at the start."""

    def __enter__(self):
        self._process, self._done = psutil.Process(), threading.Event()
        self._base, self.peak = self._process.memory_info().rss, 0
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        self._start = time.perf_counter()
        return self

    def _watch(self):
        while not self._done.wait(0.01):
            self.peak = max(self.peak, self._process.memory_info().rss - self._base)

    def __exit__(self, *exception):
        self.seconds = time.perf_counter() - self._start
        self._done.set()
        self._watcher.join()


@dataclass
class Workload:
    """A PyMC model, its draws, new rows, and the formula in NumPy."""

    name: str
    model: pm.Model
    draws: dict[str, np.ndarray]  # (sample, ...)
    data: dict[str, np.ndarray]
    by_hand: Callable  # (draws, data) → mean probabilities, or simulated numbers

    def posterior(self):
        variables = {}
        for name, values in self.draws.items():
            dims = ["chain", "draw", *(f"{name}_dim_{i}" for i in range(values.ndim - 1))]
            variables[name] = (dims, values.reshape(CHAINS, DRAWS, *values.shape[1:]))
        return xr.Dataset(variables, {"chain": range(CHAINS), "draw": range(DRAWS)})

    def fit(self):
        with warnings.catch_warnings(action="ignore", category=bd.BayesdecWarning):
            return bd.Fit(self.model, self.posterior())


def _draws(rng, **shapes):
    return {
        name: rng.normal(0, 0.3, shape) + rng.normal(0, 0.1, (CHAINS * DRAWS, *shape))
        for name, shape in shapes.items()
    }


def _start(n_rows, n_features):
    rng = np.random.default_rng(0)
    return rng, rng.normal(size=(TRAINING_ROWS, n_features)), rng.normal(size=(n_rows, n_features))


def _observe(kind, p, n_classes):
    p = pm.Deterministic("p", p)
    kind("y", p=p, observed=np.arange(TRAINING_ROWS) % n_classes, shape=p.shape[0])


def logit(n_rows=25_000):
    rng, train, new = _start(n_rows, 30)
    with pm.Model() as model:
        z = pm.Normal("a") + pm.Data("X", train) @ pm.Normal("b", shape=30)
        _observe(pm.Bernoulli, pm.math.sigmoid(z), 2)

    def by_hand(t, d):
        return expit(t["a"] + d["X"] @ t["b"].T).mean(1)

    return Workload("binary logit", model, _draws(rng, a=(), b=(30,)), {"X": new}, by_hand)


def multinomial(n_classes, n_rows):
    rng, train, new = _start(n_rows, 30)
    with pm.Model() as model:
        slopes = pm.Normal("b", shape=(30, n_classes))
        z = pm.Normal("a", shape=n_classes) + pm.Data("X", train) @ slopes
        _observe(pm.Categorical, pm.math.softmax(z, axis=-1), n_classes)

    def by_hand(t, d):  # classes before draws, which is NumPy's fastest layout
        return softmax(t["a"].T + np.tensordot(d["X"], t["b"].transpose(1, 2, 0), 1), 1).mean(2)

    draws = _draws(rng, a=(n_classes,), b=(30, n_classes))
    return Workload(f"softmax, {n_classes} classes", model, draws, {"X": new}, by_hand)


def hierarchical(n_rows=25_000):
    rng, train, new = _start(n_rows, 10)
    with pm.Model() as model:
        effect = pm.Normal("a") + pm.HalfNormal("s") * pm.Normal("u", shape=100)
        group = pm.Data("g", np.arange(TRAINING_ROWS) % 100)
        z = effect[group] + pm.Data("X", train) @ pm.Normal("b", shape=10)
        _observe(pm.Bernoulli, pm.math.sigmoid(z), 2)

    def by_hand(t, d):
        return expit((t["a"] + t["s"] * t["u"].T)[d["g"]] + d["X"] @ t["b"].T).mean(1)

    draws = _draws(rng, a=(), s=(), u=(100,), b=(10,))
    draws["s"] = np.exp(draws["s"])
    data = {"X": new, "g": rng.integers(100, size=n_rows).astype("int32")}
    return Workload("hierarchical logit", model, draws, data, by_hand)


def ordered(n_rows=5_000):
    rng, train, new = _start(n_rows, 10)
    with pm.Model() as model:
        cuts = pm.Normal("c", [-1, 0, 1], transform=pm.distributions.transforms.ordered)
        eta = pm.Data("X", train) @ pm.Normal("b", shape=10)
        _observe(pm.Categorical, pm.OrderedLogistic.compute_p(eta, cuts), 4)

    def by_hand(t, d):
        below = expit(t["c"].T - (d["X"] @ t["b"].T)[:, None]).mean(2)
        return np.diff(below, prepend=0, append=1)

    draws = _draws(rng, c=(3,), b=(10,))
    draws["c"] = np.sort(draws["c"] + [-1, 0, 1])
    return Workload("ordered logit", model, draws, {"X": new}, by_hand)


def network(n_rows=3_000):
    rng, train, new = _start(n_rows, 10)
    with pm.Model() as model:
        inner = pm.Data("X", train) @ pm.Normal("w", shape=(10, 8)) + pm.Normal("c", shape=8)
        z = pm.math.tanh(inner) @ pm.Normal("v", shape=8) + pm.Normal("a")
        _observe(pm.Bernoulli, pm.math.sigmoid(z), 2)

    def by_hand(t, d):
        hidden = np.tanh(np.tensordot(d["X"], t["w"].transpose(1, 2, 0), 1) + t["c"].T)
        return expit(np.einsum("nhs,sh->ns", hidden, t["v"]) + t["a"]).mean(1)

    draws = _draws(rng, w=(10, 8), c=(8,), v=(8,), a=())
    return Workload("network, 8 hidden", model, draws, {"X": new}, by_hand)


# Each family's observed variable, and its simulation in NumPy, from a score and a positive number.
NUMBERS = {
    "normal": (
        lambda z, s: (pm.Normal, z, s),
        lambda rng, z, s: z + s * rng.standard_normal(z.shape),
    ),
    "poisson": (
        lambda z, s: (pm.Poisson, pm.math.exp(z)),
        lambda rng, z, s: rng.poisson(np.exp(z)),
    ),
    "student t": (
        lambda z, s: (partial(pm.StudentT, nu=5, mu=z, sigma=s),),
        lambda rng, z, s: z + s * rng.standard_t(5, z.shape),
    ),
    "lognormal": (
        lambda z, s: (pm.LogNormal, z, s),
        lambda rng, z, s: np.exp(z + s * rng.standard_normal(z.shape)),
    ),
    "gamma": (
        lambda z, s: (pm.Gamma, 3 * s, pm.math.exp(-z)),
        lambda rng, z, s: rng.gamma(3 * s, np.exp(z)),
    ),
    "weibull": (
        lambda z, s: (pm.Weibull, 2 * s, pm.math.exp(z)),
        lambda rng, z, s: np.exp(z) * rng.weibull(2 * s, z.shape),
    ),
    "beta": (
        lambda z, s: (pm.Beta, pm.math.exp(z), 9 * s),
        lambda rng, z, s: rng.beta(np.exp(z), 9 * s),
    ),
    "negative binomial": (
        lambda z, s: (pm.NegativeBinomial, pm.math.exp(z), 5 * s),
        lambda rng, z, s: rng.negative_binomial(5 * s, 5 * s / (5 * s + np.exp(z))),
    ),
    "binomial": (
        lambda z, s: (pm.Binomial, 30, pm.math.sigmoid(z - 2)),
        lambda rng, z, s: rng.binomial(30, expit(z - 2)),
    ),
    "beta binomial": (
        lambda z, s: (partial(pm.BetaBinomial, n=30, alpha=pm.math.exp(z), beta=9 * s),),
        lambda rng, z, s: rng.binomial(30, rng.beta(np.exp(z), 9 * s)),
    ),
    "zero-inflated poisson": (
        lambda z, s: (pm.ZeroInflatedPoisson, 0.8, pm.math.exp(z)),
        lambda rng, z, s: rng.poisson(np.exp(z)) * (rng.random(z.shape) < 0.8),
    ),
}


def regression(family, n_rows, seed=0, spread=1):
    """A regression on 10 features, whose `by_hand` simulates outcomes (obs, sample).

    Its posterior is like that after 300 rows or, with a `spread` of 4, after 20.
    """
    _, train, new = _start(n_rows, 10)
    observe, simulate = NUMBERS[family]
    with pm.Model() as model:
        z = pm.Normal("a") + pm.Data("X", train) @ pm.Normal("b", shape=10)
        kind, *arguments = observe(z, pm.HalfNormal("s"))
        kind(
            "y",
            *arguments,
            observed=np.full(TRAINING_ROWS, 0.5 if family == "beta" else 1),
            shape=z.shape[0],
        )

    def by_hand(t, d):
        return simulate(np.random.default_rng(), t["a"] + d["X"] @ t["b"].T, t["s"])

    rng, size = np.random.default_rng(seed), CHAINS * DRAWS
    slopes = np.linspace(-0.2, 0.2, 10) + rng.normal(0, 0.04 * spread, (size, 10))
    a, s = rng.normal(2, 0.05 * spread, size), rng.lognormal(0, 0.05 * spread, size)
    draws = {"a": a, "b": slopes, "s": s}
    return Workload(family, model, draws, {"X": new}, by_hand)
