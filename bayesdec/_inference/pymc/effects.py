"""The distribution of a new group's effects, given each draw of the hyperparameters."""

from dataclasses import dataclass, replace

import numpy as np

from bayesdec._base.errors import InputError, listing
from bayesdec._inference.graph.compat import stand_in
from bayesdec._inference.graph.evaluator import Arrays
from bayesdec._inference.graph.interpreter import over_draws
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.pymc import links as peel
from bayesdec._inference.pymc.extraction import unwrapped
from bayesdec._inference.theta import Theta

# PyMC's names for them, and SciPy's, which take the same parameters in the same order.
_FAMILIES = {"studentt": "t", "t": "t", "laplace": "laplace", "logistic": "logistic"}
_FAMILIES |= {"cauchy": "cauchy", "beta": "beta", "normal": "norm"}
_MULTIVARIATE = "multivariate_normal"


@dataclass(frozen=True)
class Effect:
    """One variable with a value per group; arrays are (sample, ...), for a single group."""

    name: str
    axis: int  # of the groups, counting the sample axis
    shape: tuple[int, ...]
    family: str
    parameters: list[np.ndarray]

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def at(self, normal: np.ndarray) -> np.ndarray:
        """Map standard normal values, (size,) or (sample, size), to a table of one group."""
        from scipy import special, stats

        u = normal.reshape(-1, *self.shape)
        if self.family == _MULTIVARIATE:
            values = self.parameters[0] + (self.parameters[1] @ u[..., None])[..., 0]
        elif self.family == "normal":
            values = self.parameters[0] + self.parameters[1] * u
        else:
            values = getattr(stats, _FAMILIES[self.family]).ppf(special.ndtr(u), *self.parameters)
        return np.expand_dims(values, self.axis)

    def take(self, samples: np.ndarray) -> "Effect":
        return replace(self, parameters=[values[samples] for values in self.parameters])


def find_effects(model: Snapshot, theta: Theta, values: Arrays, dim: str | None) -> list[Effect]:
    """Describe the parameters that run along a dimension of groups."""
    names = [name for name in values if dim is not None and dim in model.dims.get(name, ())]
    if not names:
        raise refusal("the group effects have no `dims`. Declare them, as in dims='group'")
    constrained = [name for name in model.parents(model.potentials) if name in names]
    derived = [name for name in names if name not in model.free]
    if constrained or derived:
        raise refusal(
            f"{listing(constrained + derived)} enter a Potential, or stand for variables that "
            "were not stored"
        )
    return [_effect(model, theta, name, dim, values[name].shape[1:]) for name in names]


def refusal(cause: str) -> InputError:
    """Explain why a new group's effect cannot be integrated."""
    return InputError(f"New groups cannot be marginalised in this model: {cause}.")


def _effect(model: Snapshot, theta: Theta, name: str, dim: str | None, shape: tuple) -> Effect:
    axis, free = model.dims[name].index(dim), model.free[name]
    parents = model.parents(free.owner.inputs)
    missing = [parent for parent in parents if parent not in theta.names]
    if missing:
        raise refusal(
            f"the parameter values lack {listing(missing)}, on which {name!r} depends (an MLE has "
            "no hyperparameters)"
        )
    pairs = {model.free[parent]: stand_in(model.free[parent]) for parent in parents}
    rv = unwrapped(model.frozen(free, {parent: pair[1] for parent, pair in pairs.items()}))
    family = peel.family(rv)
    joint = family == _MULTIVARIATE
    ordered = "Ordered" in type(model.transforms[free]).__name__
    if ordered or (family not in _FAMILIES and not (joint and axis < len(shape) - 1)):
        raise refusal(
            f"the groups of {name!r} ({family}) are not independent draws from a Normal, MvNormal, "
            "StudentT, Cauchy, Laplace, Logistic or Beta distribution"
        )
    given = [model.read(theta, parent) for parent in parents]
    arrays = over_draws(peel.parameters(rv), [pair[0] for pair in pairs.values()], given)
    parameters = []
    for i, array in enumerate(arrays):
        core = (*shape, shape[-1]) if joint and i == 1 else shape
        array = array.astype(float).reshape(
            len(array), *[1] * (len(core) + 1 - array.ndim), *array.shape[1:]
        )
        if np.ptp(array, axis=axis + 1).any():
            raise refusal(
                f"the prior of {name!r} differs between groups, as with a group-level predictor or "
                "nested groups. Move that term into the rows' own predictor"
            )
        one = core[:axis] + core[axis + 1 :]
        parameters.append(np.broadcast_to(array.take(0, axis + 1), (theta.n_sample, *one)))
    if joint:
        variances, axes = np.linalg.eigh(parameters[1])
        parameters[1] = axes * np.sqrt(variances.clip(0))[..., None, :]
    return Effect(name, axis + 1, shape[:axis] + shape[axis + 1 :], family, parameters)
