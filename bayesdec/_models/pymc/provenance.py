"""Checking that draws belong to a model: its data, its parameters and what it derives from them."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph import ancestors

from bayesdec._core.errors import InputError, listing, warn
from bayesdec._models.graph import compat
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.theta import SamplerResult, Theta, group_of

_TOLERANCE = 1e-3  # between a stored Deterministic and the model's own; draws may be float32


def restore_data(model: Snapshot, idata: SamplerResult) -> None:
    """Give a snapshot the data that were sampled with, in place of what ``pm.set_data`` left."""
    sampled = dict((group_of(idata, "constant_data") or {}).items())
    is_set = True  # unless outcomes differ that set_data cannot reach
    if not model.had_minibatches:  # of which the sampler records just one
        for name, values in (group_of(idata, "observed_data") or {}).items():
            if name in model.observed and not _same(values, model.observed_value(str(name))):
                holder = model.holder_of(str(name))
                sampled, is_set = {holder: values} | sampled, is_set and holder is not None
    for name in model.data:
        if name not in sampled or _same(sampled[name], model.data_value(name)):
            continue
        if not (is_set and model.restore(name, sampled[name])):
            raise another_model(f"they were sampled with other values of {name!r}")


def other_outcomes(model: Snapshot, idata: SamplerResult) -> list[str]:
    """Name the observed variables that had other values when sampled, and warn of them."""
    observed: Any = group_of(idata, "observed_data") or {}
    if not observed or model.had_minibatches:
        return []
    if set(observed) != set(model.observed):
        raise another_model(
            f"they were sampled on {listing(observed)}, but the model observes "
            f"{listing(model.observed)}"
        )
    other = [name for name in observed if not _same(observed[name], model.observed_value(name))]
    if other:
        warn(
            f"These draws were sampled on other values of {listing(other)} than the model holds. "
            "They give right answers only if its inputs are scaled and coded as they were then."
        )
    return other


def check_parameters(model: Snapshot, theta: Theta, known: Collection[str]) -> None:
    """Refuse parameters of another size, and warn of variables that are not `known`."""
    for name in model.free.keys() & set(theta.names):
        try:
            model.read(theta.at(0), name)
        except InputError as error:
            raise another_model(str(error).split(". ")[0]) from error
    if extra := [name for name in theta.names if name not in known and not name.endswith("__")]:
        warn(
            f"These draws may come from another model: they hold {listing(extra)}, which this one "
            "lacks. If you derived those yourself, drop them."
        )


def check_deterministics(model: Snapshot, theta: Theta) -> None:
    """Refuse draws that hold other Deterministics than the model computes."""
    if other := disagreeing(model, theta, model.deterministics):
        raise another_model(f"their {listing(other)} differ from what the model makes of them")


def disagreeing(model: Snapshot, theta: Theta, names: Collection[str]) -> list[str]:
    """Name those Deterministics whose first draw is not what the model makes of the parameters."""
    first, stops = theta.at(0), list(model.free.values())
    names = [
        name
        for name, variable in model.deterministics.items()
        if name in names and name in theta.names
        if set(model.parents([variable])) <= set(theta.names)
        if not any(map(compat.is_generator, ancestors([variable], blockers=stops)))
    ]
    if not names or model.had_minibatches:
        return []
    parents = model.parents([model.deterministics[name] for name in names])
    try:
        derived = model.derive(names, {name: model.read(first, name)[0] for name in parents})
    except (AssertionError, IndexError, ValueError):  # parameters of other sizes, as is said apart
        return []
    stored = {
        name: first.array(name, model.dims.get(name, ()), model.coords, finite=False)
        for name in names
    }
    return [
        name for name in names if not _same(stored[name], derived[name], _TOLERANCE, _TOLERANCE)
    ]


def another_model(evidence: str) -> InputError:
    """Say why some draws are not this model's."""
    return InputError(
        f"These draws come from another model, or other data: {evidence}. Pass the model that was "
        "sampled; new rows go to fit.predictive(data)."
    )


def _same(
    stored: ArrayLike, held: np.ndarray, tolerance: float = 1e-6, of_largest: float = 0.0
) -> bool:
    stored, held = np.ravel(stored), np.ravel(held)
    scale = np.abs(held[np.isfinite(held)]).max(initial=0)
    return stored.size == held.size and np.allclose(
        stored, held, rtol=tolerance, atol=of_largest * scale + 1e-12, equal_nan=True
    )
