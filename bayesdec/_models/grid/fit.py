"""GridFit: the posterior, the MAP and the MLE by enumeration."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from bayesdec._core.errors import (
    InputError,
    NoEstimateError,
    listing,
    recording_warnings,
    require_type,
    warn,
)
from bayesdec._core.labels import Labels
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.result import Result, wrap
from bayesdec._core.tables import Table
from bayesdec._models.fit import Fit
from bayesdec._models.models import pymc_engine
from bayesdec._models.optimize.estimate import PointEstimateState, make_estimate
from bayesdec._models.reweighting import Scaling, loo_on_grid
from bayesdec._models.state import FitState
from bayesdec._models.theta import Theta
from bayesdec._predictions.state import PredictionState
from bayesdec._scoring.route import OutcomeKind
from bayesdec._scoring.rows.prepare.calling import Prepare
from bayesdec._scoring.rows.raw.training import TableOptions

if TYPE_CHECKING:
    import pymc as pm

    from bayesdec._models.grid.enumeration import Enumeration

_EDGE_MASS = 0.01  # posterior mass on a grid's edge that earns a warning
_MANY_VALUES = 10  # of one parameter; fewer may be meant as the only ones that it can have
_NOTABLE_DENSITY, _MISSED_DENSITY = 0.07, 0.5  # a Normal has 1% and 12% of its mass beyond those
_ONE_POINT = 0.999  # of the mass


@dataclass(eq=False, kw_only=True)
class GridFitState(FitState):
    """A model, and its prior and likelihood at every point of a grid."""

    grid: "Enumeration"

    def reweighted_rows(self, kind: OutcomeKind) -> PredictionState:
        from bayesdec._models.grid.enumeration import likelihood_without

        grid, engine, theta = self.grid, self.engine.giving(kind), self.require_posterior()
        others = likelihood_without(engine.model, theta, engine.target)
        return loo_on_grid(*engine.labelled_rows(theta), grid.log_prior + grid.log_volume + others)

    def reweighted(self, scaling: Scaling) -> "GridFitState":
        step = scaling.power - (self.scaling.power if self.scaling else 1)
        grid = self.grid._replace(log_prior=self.grid.log_prior + step * scaling.log_prior)
        posterior = _weighed(self.require_posterior(), grid)
        return replace(self, posterior=posterior, grid=grid, scaling=scaling)

    def needs_fairer_map(self) -> bool:
        return False

    def optimize(self, name: str) -> PointEstimateState:
        if "marginal" in name:
            raise NoEstimateError(
                f"A grid gives no {name}. Use bd.Fit(model), whose find_map and find_mle take "
                "marginal=True."
            )
        grid = self.grid
        logp = grid.within_support(grid.log_likelihood) + (grid.log_prior if name == "MAP" else 0)
        best = int(last_least(-logp))
        on_edge = [parameter for parameter, edge in grid.edges.items() if edge[best]]
        if on_edge:
            warn(
                f"The {name} lies on the grid's edge in {listing(on_edge)}. Off the grid it may "
                "lie further out, or not exist."
            )
        return make_estimate(name, self.require_posterior().at(best), logp[best])


class GridFit(Fit):
    """A `Fit` whose posterior is exact on a grid. See `fit_grid`.

    Examples
    --------
    >>> import bayesdec as bd, pymc as pm
    >>> with pm.Model() as model:
    ...     biased = pm.Bernoulli("biased", 0.5)
    ...     y = pm.Bernoulli("y", 0.5 + 0.25 * biased, observed=[1])
    >>> bd.fit_grid(model, bd.grid(biased=[0, 1])).posterior.values
    array([0.4, 0.6])
    """

    _built_by = "bd.fit_grid(model, thetas)"
    _state: GridFitState

    __init__ = Result.__init__

    @property
    def prior(self) -> pd.Series:
        """The prior probability of each point, labelled as the truths of a `RiskTable` are."""
        return self._by_point(self._state.grid.log_prior + self._state.grid.log_volume, "prior")

    @property
    def posterior(self) -> pd.Series:
        """The posterior probability of each point."""
        grid = self._state.grid
        return self._by_point(grid.log_prior + grid.log_volume + grid.log_likelihood, "posterior")

    def _by_point(self, log_mass: np.ndarray, name: str) -> pd.Series:
        index = self._state.require_posterior().labels()
        return pd.Series(scipy.special.softmax(log_mass), index, name=name)


def fit_grid(
    model: "pm.Model",
    thetas: xr.Dataset,
    outcomes: Labels | None = None,
    target: str | None = None,
    *,
    inputs: Table | None = None,
    prepare: Prepare | None = None,
    units: Hashable | None = None,
) -> GridFit:
    """Compute a model's posterior, MAP and MLE on a grid, with no sampling.

    A point of a continuous parameter is weighed by the width of its cell, so the grid may be
    unevenly spaced; scattered points that form no grid count equally. The MAP maximises the
    density, whatever the spacing. Where the prior continues beyond the grid, a grid that misses
    the posterior is refused, and a warning says if it cuts off over about 1%.

    Parameters
    ----------
    model : pymc.Model
        Its parameters may be discrete.
    thetas : Dataset
        Values of every free parameter along ``point``, from `grid`.
    outcomes, target, inputs, prepare, units
        As in `Fit`.

    Returns
    -------
    GridFit

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm
    >>> with pm.Model() as model:
    ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
    >>> fit = bd.fit_grid(model, bd.grid(p=np.linspace(0, 1, 101)))
    >>> fit.predictive().mean().values.round(3)
    array([[0.375, 0.625]])
    """
    from bayesdec._models.grid.enumeration import enumerate_grid

    require_type(thetas, xr.Dataset, "thetas", "Make one with bd.grid.")
    with recording_warnings() as warnings:
        engine = pymc_engine(model, outcomes, target, TableOptions(inputs, prepare, units))
        theta = engine.read_values(thetas.copy(deep=True))
        if theta.weights.kind != "exact":
            raise InputError(
                f"`thetas` must run along 'point', got {list(thetas.dims)}. Use bd.grid."
            )
        grid = enumerate_grid(engine.model, theta)
        posterior = _weighed(theta, grid)
        engine.check_inputs(posterior)
    return wrap(GridFit, GridFitState(engine, posterior, grid=grid, warnings=tuple(warnings)))


def _weighed(theta: Theta, grid: "Enumeration") -> Theta:
    """Give the points their posterior probabilities, and check that the grid holds that."""
    log_weights = scipy.special.log_softmax(grid.log_prior + grid.log_volume + grid.log_likelihood)
    mass = np.exp(log_weights)
    crowded = [
        name
        for name, edge in grid.edges.items()
        if _edge_density(theta, name, edge, mass) > _NOTABLE_DENSITY
        or mass[edge].sum() > _EDGE_MASS
    ]
    if crowded:
        warn(
            f"Some of the posterior lies on the grid's edge in {listing(crowded)}, so the grid "
            "cuts it off. Widen the grid there."
        )
    return replace(theta, weights=theta.weights.reweighted(log_weights), cache={})


def _edge_density(theta: Theta, name: str, edge: np.ndarray, mass: np.ndarray) -> float:
    """Return a parameter's density at an open edge, over its peak's, or refuse the grid."""
    highest = 0.0
    for label, column in theta.scalars([name]).items():
        values, at = np.unique(column, return_inverse=True)
        if len(values) < _MANY_VALUES:
            continue
        marginal = np.bincount(at, mass)
        density = marginal / np.gradient(values.astype(float))
        for end, side in ((0, "below"), (len(values) - 1, "above")):
            highest = max(highest, density[end] / density.max() * edge[at == end].all())
            if highest > _MISSED_DENSITY:
                raise InputError(
                    f"The grid misses the posterior of {label!r}, much of which lies {side} the "
                    f"grid's edge at {values[end]:g}. Widen the grid there. If other values are "
                    "impossible, give the prior those bounds."
                )
        if marginal.max() > _ONE_POINT and (np.diff(values) != 1).any():
            raise InputError(
                f"The grid is too coarse for the posterior of {label!r}, which falls between its "
                f"points. Use finer steps around {values[marginal.argmax()]:g}."
            )
    return highest
