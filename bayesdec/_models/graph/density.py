"""A model's log-density as a graph, written to stay finite far into the tails."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
import scipy

from bayesdec._distributions.categorical import Cumulative, Identity, Logit, Probit, Softmax
from bayesdec._models.graph import compat, links, random
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.interpreter import over_draws
from bayesdec._models.graph.snapshot import Snapshot


def log_density(model: Snapshot, *, prior: bool) -> Variable:
    """Sum the likelihood and any `prior`, with no Jacobian. Potentials count as part of the prior.

    The result is a function of PyMC's unconstrained values.
    """
    priors = model.free if prior else ()
    return summed(log_terms(model, priors, potentials=prior))


def summed(terms: list[Variable]) -> Variable:
    """Add up all entries of some terms."""
    return sum((term.sum() for term in terms), pt.constant(0.0, dtype="float64"))


def log_terms(
    model: Snapshot,
    priors: Iterable[str],
    *,
    potentials: bool,
    likelihood: bool = True,
    at: dict[Variable, Variable] | None = None,
    without: str | None = None,
) -> list[Variable]:
    """Return such terms, with an entry for each of their rows, `without` one observed variable.

    They are functions of PyMC's unconstrained values, or of the constrained ones in `at`.
    """
    transforms = model.transforms | dict.fromkeys(at or ())
    rvs = [model.free[name] for name in priors]
    graphs = list(model.potentials) if potentials else []
    observed = [rv for name, rv in model.observed.items() if likelihood and name != without]
    for rv in observed:
        stable = _stable_log_likelihood(model, rv)
        if stable is None:
            rvs.append(rv)
        else:
            graphs.append(stable)
    values = model.values | (at or {})
    terms = compat.log_densities(rvs, values, transforms) + compat.at_values(
        graphs, values, transforms
    )
    terms = [term.values if compat.is_named(term) else term for term in terms]
    return [
        term * model.powers[own] if own in model.powers else term
        for own, term in zip([*rvs, *graphs], terms, strict=True)
    ]


def over_points(
    model: Snapshot, names: Iterable[str], make: Callable[[dict], list[Variable]]
) -> Callable[..., Any]:
    """Turn graphs of the named parameters into a function of their values (point, ...).

    `make` builds the graphs from an `at` that holds those parameters.
    """
    at = {model.free[name]: model.free[name].type(name=name) for name in names}
    pairs = {value: compat.stand_in(value) for value in at.values()}
    swaps = {value: pair[1] for value, pair in pairs.items()}
    graphs = [compat.with_soft_checks(model.frozen(graph, swaps)) for graph in make(at)]
    inputs = [plain for plain, _ in pairs.values()]
    wide = compat.float64_twins(inputs)
    return over_draws(compat.in_float64(graphs, wide), [wide.get(v, v) for v in inputs])


def _stable_log_likelihood(model: Snapshot, rv: Variable) -> Variable | None:
    """Write the common links in a form whose derivatives stay finite far into the tails."""
    family, y = random.distribution_name(rv), model.values[rv]
    if compat.is_named(rv) or family not in (*links.BINARY, *links.MULTICLASS):
        return None
    *trials, p = random.distribution_parameters(rv)
    if family == "multinomial" or (family == "binomial" and not model.is_single_trial(rv)):
        return None if model.parents(trials) else _of_counts(model, family, trials[0], p, y)
    if family in links.MULTICLASS:
        return _of_classes(p, y)
    if not np.isin(model.evaluate(y), [0, 1]).all():
        return None
    link, scores = links.peel_binary(p)
    if link is Identity:
        valid = (scores >= 0).all(axis=-1)
        return pt.log(pt.switch(y, scores[..., 1], scores[..., 0]) * valid)
    return _LOG_CDFS[link](scores[..., 0] * (2.0 * y - 1)) if link in _LOG_CDFS else None


def _of_classes(p: Variable, y: Variable) -> Variable | None:
    link, scores = links.peel_multiclass(p)
    if link not in (Softmax, Cumulative):
        return None
    # A label outside the classes makes the density zero.
    n_class = scores.shape[-1] + int(link is Cumulative)
    valid = pt.switch((y >= 0) & (y < n_class), 0.0, -np.inf)
    return valid + _counted(link, scores, pt.eq(y[..., None], pt.arange(n_class)))


def _of_counts(
    model: Snapshot, family: str, trials: Variable, p: Variable, y: Variable
) -> Variable | None:
    n, counts = model.evaluate(trials).astype(float), model.evaluate(y).astype(float)
    if family == "binomial":
        counts = np.stack(np.broadcast_arrays(n - counts, counts), axis=-1)
    link, scores = (links.peel_binary if family == "binomial" else links.peel_multiclass)(p)
    is_known = link in (Softmax, Cumulative, *_LOG_CDFS)
    if not is_known or (counts < 0).any() or (counts.sum(axis=-1) != n).any():
        return None
    orders = scipy.special.gammaln(n + 1) - scipy.special.gammaln(counts + 1).sum(axis=-1)
    return orders + _counted(link, scores, pt.as_tensor(counts))


def _counted(link: links.Link, scores: Variable, counts: Variable) -> Variable:
    """Sum each class's log-probability times its count."""
    if link is Softmax:
        return (pt.special.log_softmax(scores, axis=-1) * counts).sum(axis=-1)
    if link is Cumulative:
        ends = _log_sigmoid(scores) * counts[..., :-1] + _log_sigmoid(-scores) * counts[..., 1:]
        gaps = pt.log(-pt.expm1(scores[..., :-1] - scores[..., 1:])) * counts[..., 1:-1]
        return ends.sum(axis=-1) + gaps.sum(axis=-1)
    log_p = _LOG_CDFS[link]
    return log_p(-scores[..., 0]) * counts[..., 0] + log_p(scores[..., 0]) * counts[..., 1]


def _log_sigmoid(z: Variable) -> Variable:
    return -pt.softplus(-z)


def _log_ndtr(z: Variable) -> Variable:
    low, high = pt.switch(z < 0, z, 0.0) / np.sqrt(2), pt.switch(z < 0, 0.0, z) / np.sqrt(2)
    return pt.switch(z < 0, pt.log(pt.erfcx(-low) / 2) - low**2, pt.log1p(-pt.erfc(high) / 2))


# For any other link, PyMC's own density serves.
_LOG_CDFS: dict[links.Link, Callable] = {Logit: _log_sigmoid, Probit: _log_ndtr}
