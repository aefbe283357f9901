"""A model's log-density as a graph, written to stay finite far into the tails."""

import numpy as np
import pytensor.tensor as pt

from bayesdec._families.categorical import Cumulative, Identity, Logit, Softmax
from bayesdec._inference.graph import compat, links
from bayesdec._inference.graph.compat import Variable
from bayesdec._inference.graph.snapshot import Snapshot


def log_density(
    model: Snapshot, *, prior: bool, likelihood: bool, at: dict[Variable, Variable] | None = None
) -> Variable:
    """Sum the chosen terms, with no Jacobian. Potentials count as part of the prior.

    The result is a function of PyMC's unconstrained values, or of the constrained ones in `at`.
    """
    transforms = model.transforms | dict.fromkeys(at or ())
    rvs = list(model.free.values()) if prior else []
    graphs = list(model.potentials) if prior else []
    for rv in model.observed.values() if likelihood else ():
        stable = _stable_log_likelihood(model, rv)
        if stable is None:
            rvs.append(rv)
        else:
            graphs.append(stable)
    values = model.values | (at or {})
    terms = compat.log_densities(rvs, values, transforms) + compat.at_values(
        graphs, values, transforms
    )
    sums = [(term.values if compat.is_named(term) else term).sum() for term in terms]
    return sum(sums, pt.constant(0.0, dtype="float64"))


def _stable_log_likelihood(model: Snapshot, rv: Variable) -> Variable | None:
    """Write the common links in a form whose derivatives stay finite far into the tails."""
    family, y = compat.distribution_name(rv), model.values[rv]
    if compat.is_named(rv) or (family == "binomial" and not model.is_single_trial(rv)):
        return None
    if family in links.BINARY and np.isin(model.evaluate(y), [0, 1]).all():
        link, scores = links.peel_binary(compat.distribution_parameters(rv)[-1])
        if link is Identity:
            valid = (scores >= 0).all(axis=-1)
            return pt.log(pt.switch(y, scores[..., 1], scores[..., 0]) * valid)
        return (_log_sigmoid if link is Logit else _log_ndtr)(scores[..., 0] * (2.0 * y - 1))
    if family not in links.MULTICLASS:
        return None
    link, scores = links.peel_multiclass(compat.distribution_parameters(rv)[-1])
    if link is Identity:
        return None
    # A label outside the classes makes the density zero.
    n_class = scores.shape[-1] + int(link is Cumulative)
    valid = pt.switch((y >= 0) & (y < n_class), 0.0, -np.inf).sum()
    y, k = y[..., None], pt.arange(scores.shape[-1])
    if link is Softmax:
        return valid + (pt.special.log_softmax(scores, axis=-1) * pt.eq(y, k)).sum()
    ends = _log_sigmoid(scores) * pt.eq(y, k) + _log_sigmoid(-scores) * pt.eq(y, k + 1)
    gaps = pt.log(-pt.expm1(scores[..., :-1] - scores[..., 1:])) * pt.eq(y, k[1:])
    return valid + ends.sum() + gaps.sum()


def _log_sigmoid(z: Variable) -> Variable:
    return -pt.softplus(-z)


def _log_ndtr(z: Variable) -> Variable:
    low, high = pt.switch(z < 0, z, 0.0) / np.sqrt(2), pt.switch(z < 0, 0.0, z) / np.sqrt(2)
    return pt.switch(z < 0, pt.log(pt.erfcx(-low) / 2) - low**2, pt.log1p(-pt.erfc(high) / 2))
