"""The distribution of a new group's effects, given each draw of the hyperparameters."""

from collections.abc import Collection, Iterable

import numpy as np
from pytensor.graph import ancestors

from bayesdec._core.errors import listing, warn
from bayesdec._models.graph import compat, random
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.interpreter import over_draws
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.theta import Theta
from bayesdec._scoring.program.analysis.layout import Factor
from bayesdec._scoring.program.new_groups import (
    DISTRIBUTIONS,
    MULTIVARIATE,
    Effect,
    NoHyperparametersError,
    refusal,
)

# PyMC's names for them, and SciPy's, which take the same parameters in the same order.
_DISTRIBUTIONS = {"normal": "norm", "studentt": "t", **{name: name for name in DISTRIBUTIONS}}
_GROUP_LEVEL = (
    "as with a group-level predictor or nested groups. For those, give the effects a Normal prior, "
    "and pass as `inputs` a training table that has that predictor or the outer group as a column"
)


def find_effects(
    model: Snapshot, theta: Theta, key: str, factor: Factor, standardized: Collection[str]
) -> list[Effect]:
    """Describe the parameters that run along the groups of the input `key`."""
    constrained = [name for name in model.parents(model.potentials) if name in factor.effects]
    derived = [name for name in factor.effects if name not in model.free]
    if constrained or derived:
        raise refusal(
            f"{listing(constrained + derived)} enter a Potential, or stand for variables that "
            "were not stored"
        )
    effects = [
        (_standard if name in standardized else _effect)(model, theta, name, axis)
        for name, axis in factor.effects.items()
    ]
    if not effects or not factor.is_separable:
        raise refusal(
            "a row's probabilities depend on more than its own group's effects, as with a walk "
            f"over periods or effects centred on their mean, or {_GROUP_LEVEL}"
        )
    if not factor.is_scaled and not any(_learns_scale(model, name) for name in factor.effects):
        warn(
            f"The new groups of {key!r} get the prior of {listing(factor.effects)}, which has no "
            "learned scale, so the training data say nothing about them. If these are known groups "
            "under other labels, recode them."
        )
    return effects


def _learns_scale(model: Snapshot, name: str) -> bool:
    """Tell whether the last parameter of a prior, which sets its spread, is itself inferred."""
    rv = random.unwrapped(compat.lowered(model.free[name]))
    inferred = ancestors(random.distribution_parameters(rv)[-1:])
    return any(map(compat.is_generator, inferred))


def _standard(model: Snapshot, theta: Theta, name: str, axis: int) -> Effect:
    shape = tuple(map(int, np.delete(model.read(theta, name).shape[1:], axis)))
    zeros = np.zeros((theta.weights.n_sample, *shape))
    return Effect(name, axis, shape, "norm", [zeros, zeros + 1])


def centred_effects(model: Snapshot, theta: Theta, names: Iterable[str]) -> set[str]:
    """Name the Normal parameters, among these and behind them, whose priors vary by entry."""
    found = set()
    for name, rv in ((name, model.free[name]) for name in names if name in model.free):
        parents = model.parents(rv.owner.inputs)
        if random.distribution_name(rv) == "normal" and set(parents) <= set(theta.names):
            if not all(all(each.broadcastable) for each in random.distribution_parameters(rv)):
                found |= {name, *centred_effects(model, theta, parents)}
    return found


def standard_scores(model: Snapshot, theta: Theta, name: str) -> np.ndarray:
    """Return a Normal parameter's draws in sds from its prior's mean."""
    values = model.read(theta, name)
    mean, sd = _prior(model, theta, name, [values.ndim - 1] * 2)[1]
    return (values - mean) / sd


def _prior(
    model: Snapshot, theta: Theta, name: str, ndims: list[int] | None = None
) -> tuple[Variable, list[np.ndarray]]:
    """Return a parameter's prior and, given their `ndims`, that one's parameters (sample, ...)."""
    free = model.free[name]
    parents = model.parents(free.owner.inputs)
    if missing := [parent for parent in parents if parent not in theta.names]:
        cause = f"the parameter values lack {listing(missing)}, on which {name!r} depends"
        raise NoHyperparametersError(str(refusal(f"{cause} (an MLE has no hyperparameters)")))
    pairs = {model.free[parent]: compat.stand_in(model.free[parent]) for parent in parents}
    rv = random.unwrapped(model.frozen(free, {parent: pair[1] for parent, pair in pairs.items()}))
    if ndims is None:
        return rv, []
    graphs = random.distribution_parameters(rv)
    compute = over_draws(graphs, [pair[0] for pair in pairs.values()])
    arrays = compute(*(model.read(theta, parent) for parent in parents))
    return rv, [
        np.expand_dims(
            np.asarray(array if np.ndim(array) > graph.ndim else [array], float),
            tuple(range(1, 1 + ndim - graph.ndim)),
        )
        for graph, array, ndim in zip(graphs, arrays, ndims, strict=False)
    ]


def _effect(model: Snapshot, theta: Theta, name: str, axis: int) -> Effect:
    shape = model.read(theta, name).shape[1:]
    distribution = random.distribution_name(_prior(model, theta, name)[0])
    is_joint = distribution == MULTIVARIATE
    is_ordered = "Ordered" in type(model.transforms[model.free[name]]).__name__
    if is_ordered or distribution not in _DISTRIBUTIONS or (is_joint and axis == len(shape) - 1):
        raise refusal(
            f"the groups of {name!r} ({distribution}) are not independent draws from a Normal, "
            "MvNormal, StudentT, Cauchy, Laplace, Logistic or Beta distribution"
        )
    shapes, parameters = [shape, (*shape, shape[-1]) if is_joint else shape, shape], []
    arrays = _prior(model, theta, name, list(map(len, shapes)))[1]
    for full, by_draw in zip(shapes, arrays, strict=False):
        if np.ptp(by_draw, axis=axis + 1).any():
            raise refusal(f"the prior of {name!r} differs between groups, {_GROUP_LEVEL}")
        one_group = (theta.weights.n_sample, *full[:axis], *full[axis + 1 :])
        values = np.broadcast_to(by_draw.take(0, axis + 1), one_group)
        parameters.append(_square_root(values) if full != shape else values)
    one = shape[:axis] + shape[axis + 1 :]
    return Effect(name, axis, one, _DISTRIBUTIONS[distribution], parameters)


def _square_root(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(variances.clip(0))[..., None, :]
