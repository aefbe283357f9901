"""The distribution of a new group's effects, given each draw of the hyperparameters."""

from collections.abc import Collection

import numpy as np
from pytensor.graph import ancestors

from bayesdec._core.errors import listing, warn
from bayesdec._models.graph import compat, random
from bayesdec._models.graph.interpreter import over_draws
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.theta import Theta
from bayesdec._scoring.program.layout import Factor
from bayesdec._scoring.program.new_groups import (
    DISTRIBUTIONS,
    MULTIVARIATE,
    Effect,
    NoHyperparametersError,
    refusal,
)

# PyMC's names for them, and SciPy's, which take the same parameters in the same order.
_DISTRIBUTIONS = {"normal": "norm", "studentt": "t", **{name: name for name in DISTRIBUTIONS}}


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
            f"a row's probabilities depend on more than its own group's {list(factor.effects)}, as "
            "with a group-level predictor, or effects centred on their mean"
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


def _effect(model: Snapshot, theta: Theta, name: str, axis: int) -> Effect:
    free, shape = model.free[name], model.read(theta, name).shape[1:]
    parents = model.parents(free.owner.inputs)
    missing = [parent for parent in parents if parent not in theta.names]
    if missing:
        cause = f"the parameter values lack {listing(missing)}, on which {name!r} depends"
        raise NoHyperparametersError(str(refusal(f"{cause} (an MLE has no hyperparameters)")))
    pairs = {model.free[parent]: compat.stand_in(model.free[parent]) for parent in parents}
    rv = random.unwrapped(model.frozen(free, {parent: pair[1] for parent, pair in pairs.items()}))
    distribution = random.distribution_name(rv)
    is_joint = distribution == MULTIVARIATE
    is_ordered = "Ordered" in type(model.transforms[free]).__name__
    if is_ordered or distribution not in _DISTRIBUTIONS or (is_joint and axis == len(shape) - 1):
        raise refusal(
            f"the groups of {name!r} ({distribution}) are not independent draws from a Normal, "
            "MvNormal, StudentT, Cauchy, Laplace, Logistic or Beta distribution"
        )
    graphs = random.distribution_parameters(rv)
    compute = over_draws(graphs, [pair[0] for pair in pairs.values()])
    arrays = compute(*(model.read(theta, parent) for parent in parents))
    parameters = []
    for graph, array in zip(graphs, arrays, strict=True):
        is_covariance = is_joint and graph is graphs[1]
        full = (*shape, shape[-1]) if is_covariance else shape
        by_draw = np.asarray(array if np.ndim(array) > graph.ndim else [array], float)
        by_draw = np.expand_dims(by_draw, tuple(range(1, 1 + len(full) - graph.ndim)))
        if np.ptp(by_draw, axis=axis + 1).any():
            raise refusal(
                f"the prior of {name!r} differs between groups, as with a group-level predictor or "
                "nested groups. Move that term into the rows' own predictor"
            )
        one_group = (theta.weights.n_sample, *full[:axis], *full[axis + 1 :])
        values = np.broadcast_to(by_draw.take(0, axis + 1), one_group)
        parameters.append(_square_root(values) if is_covariance else values)
    one = shape[:axis] + shape[axis + 1 :]
    return Effect(name, axis, one, _DISTRIBUTIONS[distribution], parameters)


def _square_root(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(variances.clip(0))[..., None, :]
