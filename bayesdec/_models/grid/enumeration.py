"""A model's prior and likelihood at every point of a grid."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesdec._core.blocks import progress
from bayesdec._core.errors import InputError, first_line, listing
from bayesdec._core.numerics.lattice import cell_bounds, on_lattice
from bayesdec._models.graph.density import log_terms, over_points, summed
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.theta import Theta
from bayesdec._scoring.program.scorer import Arrays

_PASS = 2**20  # points × data values evaluated at a time
_NUDGE = 1e-6  # of the way to the middle of the grid


class Enumeration(NamedTuple):
    """Arrays (point,)."""

    log_prior: np.ndarray  # a density
    log_likelihood: np.ndarray
    log_volume: np.ndarray
    is_supported: np.ndarray  # within the priors' support, or on its boundary
    edges: dict[str, np.ndarray]  # by parameter: where the grid ends before the support does

    def within_support(self, log_likelihood: np.ndarray) -> np.ndarray:
        """Rule out the points (on the last axis) that no MLE may take."""
        return np.where(self.is_supported, log_likelihood, -np.inf)


def enumerate_grid(model: Snapshot, theta: Theta) -> Enumeration:
    """Evaluate the model on the grid, and measure the grid's cells."""
    model.require_known(theta.names)
    missing = [name for name in model.free if name not in theta.names]
    derived = [name for name in theta.names if name not in model.free]
    if missing or derived:
        faults = [f"lacks {listing(missing)}"] if missing else []
        if derived:
            faults.append(f"has the derived {listing(derived)}")
        raise InputError(
            f"The grid must hold exactly the free parameters {listing(model.free)}, but it "
            f"{' and '.join(faults)}. A single value fixes a parameter."
        )
    values = {name: model.read(theta, name) for name in model.free}
    flat = np.column_stack([v.reshape(len(v), -1) for v in values.values()])
    if len(np.unique(flat, axis=0)) < len(flat):
        raise InputError("The grid repeats a point, which would count it twice. Drop repeats.")

    prior = _density(model, model.free, potentials=True, likelihood=False)
    log_prior = prior(values)
    if np.isposinf(log_prior).any():
        raise InputError(
            f"The prior density is infinite at the grid's points "
            f"{listing(np.flatnonzero(np.isposinf(log_prior)))}. Keep the grid off that boundary."
        )
    log_likelihood = _density(model, (), potentials=False)(values)
    if not np.isfinite(log_prior + log_likelihood).any():
        raise InputError(
            "The posterior is zero at every point of the grid. Check that the grid lies within "
            "the priors' support, and the data for NaN and for labels outside the classes."
        )
    log_volume, edges = _cells(model, values, prior, log_prior)
    return Enumeration(
        log_prior, log_likelihood, log_volume, _supported(model, values, log_prior), edges
    )


def likelihood_without(model: Snapshot, theta: Theta, target: str) -> np.ndarray | float:
    """Return the log-likelihood (point,) of the other observed variables."""
    if len(model.observed) == 1:
        return 0.0
    values = {name: model.read(theta, name) for name in model.free}
    return _density(model, (), potentials=False, without=target)(values)


def _supported(model: Snapshot, values: Arrays, log_prior: np.ndarray) -> np.ndarray:
    """Count a point of no prior density too, if a slight move inwards gives it some."""
    is_inside = np.isfinite(log_prior)
    if is_inside.all():
        return is_inside
    moved = dict(values)
    for name in set(values) - set(model.discrete()):
        own = values[name].astype(float)
        moved[name] = own + _NUDGE * (own[is_inside].mean(axis=0) - own)
    prior = _density(model, model.free, potentials=False, likelihood=False)
    return is_inside | (prior(moved) > -np.inf)


def _density(
    model: Snapshot, priors: Iterable[str], **terms: Any
) -> Callable[[Arrays], np.ndarray]:
    """Return the sum of some `log_terms`, as a function of many points."""
    function = over_points(
        model, model.free, lambda at: [summed(log_terms(model, priors, at=at, **terms))]
    )
    n_data = sum(model.observed_value(name).size for name in model.observed)
    step = max(1, _PASS // max(n_data, 1))

    def evaluate(values: Arrays) -> np.ndarray:
        result = np.empty(len(next(iter(values.values()))))
        with progress(len(result), "Enumerating", "point") as bar:
            for start in range(0, len(result), step):
                part = slice(start, start + step)
                try:
                    result[part] = function(*(values[name][part] for name in model.free))[0]
                except (AssertionError, IndexError, ValueError) as error:
                    raise InputError(
                        f"The model cannot be evaluated on this grid ({first_line(error)}). Check "
                        "the shape and the range of each parameter's values."
                    ) from error
                bar.update(len(result[part]))
        return np.where(np.isnan(result), -np.inf, result)

    return evaluate


def _cells(
    model: Snapshot, values: Arrays, prior: Callable[[Arrays], np.ndarray], log_prior: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return each point's log-volume, and each parameter's open edges."""
    log_volume = np.zeros(len(log_prior))
    edges: dict[str, np.ndarray] = {}
    columns = {name: list(v.reshape(len(v), -1).T) for name, v in values.items()}
    if not on_lattice([column for own in columns.values() for column in own]):
        return log_volume, edges
    for name, own in columns.items():
        continuous = model.free[name].type.dtype.startswith("float")
        distinct = np.unique(values[name].reshape(len(log_prior), -1), axis=0)
        if not on_lattice(list(distinct.T)):
            continue
        for i, column in enumerate(own):
            if column.min() == column.max():
                continue
            low, high = cell_bounds(column)
            for end, bound in ((column.min(), low), (column.max(), high)):
                at_end = column == end
                outward = bound[at_end] - end
                nudge = 1e-3 * outward if continuous else np.sign(outward)
                reaches = partial(_prior_reaches, prior, values, at_end, name, i)
                if not reaches(nudge):
                    if np.isfinite(log_prior[at_end]).any():
                        bound[at_end] = end  # the support ends here, and so does the cell
                # A cell that reaches the support's end leaves nothing out.
                elif not continuous or reaches(nudge + outward):
                    edges[name] = edges.get(name, False) | at_end
            if continuous:
                log_volume += np.log(high - low)
    return log_volume, edges


def _prior_reaches(
    prior: Callable[[Arrays], np.ndarray],
    values: Arrays,
    points: np.ndarray,
    name: str,
    component: int,
    shift: np.ndarray,
) -> bool:
    """Tell whether the prior allows any of some points, once one component is shifted."""
    beyond = {each: own[points].astype(float) for each, own in values.items()}
    beyond[name].reshape(len(shift), -1)[:, component] += shift
    return bool(np.isfinite(prior(beyond)).any())
