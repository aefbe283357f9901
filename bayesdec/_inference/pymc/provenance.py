"""Checking that draws belong to a model: its data, its parameters and what it derives from them."""

from collections.abc import Collection
from typing import Any

import numpy as np
from pytensor.graph import ancestors

from bayesdec._base.errors import InputError, listing, warn
from bayesdec._inference.graph import compat
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.theta import Theta, group_of

_TOLERANCE = 1e-3  # between a stored Deterministic and the model's own; draws may be float32


def check_data(model: Snapshot, idata: Any) -> None:
    """Warn if the sampler saw other data than the model holds."""
    constant: Any = group_of(idata, "constant_data") or {}
    changed = [
        n for n in model.data if n in constant and not _same(constant[n], model.data_value(n))
    ]
    if changed:
        warn(
            f"The model's data {listing(changed)} differ from those it was sampled with, so "
            "its training rows, MAP and MLE no longer belong to these draws. Restore them with "
            "pm.set_data; new rows go to fit.predictive(data)."
        )
    observed: Any = group_of(idata, "observed_data") or {}
    if not observed or model.had_minibatches:  # of which the sampler records just one
        return
    if set(observed) != set(model.observed):
        warn_of_another_model(
            f"they were sampled on {listing(observed)}, but the model observes "
            f"{listing(model.observed)}"
        )
    elif other := [n for n in observed if not _same(observed[n], model.observed_value(n))]:
        warn_of_another_model(f"they were sampled on other values of {listing(other)}")


def check_parameters(model: Snapshot, theta: Theta, known: Collection[str]) -> None:
    """Warn of variables that are not among the `known` ones, or have another size."""
    extra = [name for name in theta.names if name not in known and not name.endswith("__")]
    if extra:
        warn_of_another_model(
            f"they hold {listing(extra)}, which the model lacks (if you derived these yourself, "
            "drop them)"
        )
    for name in model.free.keys() & set(theta.names):
        try:
            model.read(theta.at(0), name)
        except InputError as error:
            warn_of_another_model(str(error).split(". ")[0])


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


def warn_of_another_model(evidence: str) -> None:
    """Say why some draws seem not to be this model's."""
    warn(
        f"These draws seem to come from another model, or other data: {evidence}. Predictions "
        "would combine them with this model all the same. Pass the model that was sampled."
    )


def _same(stored: Any, held: np.ndarray, tolerance: float = 1e-6, of_largest: float = 0.0) -> bool:
    stored, held = np.ravel(stored), np.ravel(held)
    scale = np.abs(held[np.isfinite(held)]).max(initial=0)
    return stored.size == held.size and np.allclose(
        stored, held, rtol=tolerance, atol=of_largest * scale + 1e-12, equal_nan=True
    )
