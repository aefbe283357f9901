"""Telling the Potentials that may hold likelihood from those that are priors."""

import re

import numpy as np
from pytensor.graph import Constant, Variable, ancestors

from bayesdec._core.errors import listing
from bayesdec._models.graph import compat, random
from bayesdec._models.graph.snapshot import Snapshot

_PRIOR = re.compile("prior|penalt|jeffreys", re.IGNORECASE)


def with_likelihood(model: Snapshot) -> list[str]:
    """Name those that read data, or all that a parameter shared by the rows is made of."""
    return [p.name for p in _undeclared(model) if _arrays(model, p) or _is_of_outcome(model, p)]


def with_outcomes(model: Snapshot) -> list[str]:
    """Name those among them that speak of the training rows, or of other rows like them."""
    sizes = {len(np.atleast_1d(model.observed_value(name))) for name in model.observed}
    return [
        p.name
        for p in _undeclared(model)
        if _is_of_outcome(model, p) or any(sizes & set(shape) for shape in _arrays(model, p))
    ]


def left_out(names: list[str]) -> str:
    """Say that some would be taken for priors, and what to do."""
    return (
        f"the Potentials {listing(names)} may hold likelihood, such as censored rows or class "
        "weights, which it would leave out. Write that as an observed variable, such as "
        'pm.Censored. If they are priors, say so by putting "prior" in their names.'
    )


def _undeclared(model: Snapshot) -> list[Variable]:
    return [p for p in model.potentials if not _PRIOR.search(p.name) and not _is_constraint(p)]


def _is_constraint(variable: Variable) -> bool:
    """Tell whether it only switches between constants, as between 0 and -inf."""
    if isinstance(variable, Constant):
        return True
    name = compat.op_name(variable)
    if name == "Switch":
        return all(map(_is_constraint, variable.owner.inputs[1:]))
    is_plain = name in ("DimShuffle", "Cast", "Neg", "Log", "Sum", *compat.UNCHANGING)
    return variable.dtype == "bool" or (is_plain and _is_constraint(variable.owner.inputs[0]))


def _arrays(model: Snapshot, potential: Variable) -> list[tuple[int, ...]]:
    """List the shapes of the arrays and observed variables that it reads."""
    stops = [*model.free.values(), *model.observed.values()]
    found = set(ancestors([potential], blockers=stops))
    held = (v for v in found if isinstance(v, Constant) or compat.is_shared(v))
    shapes = [np.shape(value) for v in held if np.size(value := compat.held_value(v)) > 1]
    observed = (name for name, rv in model.observed.items() if rv in found)
    return shapes + [np.atleast_1d(model.observed_value(name)).shape for name in observed]


def _is_of_outcome(model: Snapshot, potential: Variable) -> bool:
    """Tell whether it reads all that one parameter of an observed distribution is made of.

    Without arrays of its own, it can only speak of a parameter that is the same for all rows.
    """
    read, has_arrays = set(model.parents([potential])), bool(_arrays(model, potential))
    for rv in model.observed.values():
        for parameter in random.unwrapped(rv).owner.inputs:
            own = set(model.parents([parameter]))
            if own and own <= read and (has_arrays or not _arrays(model, parameter)):
                return True
    return False
