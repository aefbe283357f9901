"""PointEstimate: a verified MAP or MLE."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.errors import InputError, NoEstimateError, listing, warn
from bayesdec._core.result import Display, Result
from bayesdec._models.engine import Engine
from bayesdec._models.theta import Theta
from bayesdec._scoring.route import disagreement

if TYPE_CHECKING:
    from bayesdec._models.graph.snapshot import Snapshot

_STRAY = 3.0  # posterior standard deviations that put a scale far outside
_FEWEST_DRAWS = 50  # that can show it
_SATURATED = -15.0  # a log-probability this low no longer pulls on the parameters


@dataclass(frozen=True, eq=False)
class PointEstimateState:
    """A best point, and any others of the same density, if it is not identified."""

    name: str
    logp: float
    theta: Theta
    equals: Theta | None
    integrated: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # what the search warned of


class PointEstimate(Result[PointEstimateState]):
    """The parameters at a MAP or an MLE. See `Fit.find_map` and `Fit.find_mle`.

    Examples
    --------
    >>> import bayesdec as bd, pymc as pm
    >>> with pm.Model() as model:
    ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
    >>> bd.Fit(model).find_mle()
    MLE: log-likelihood -2.24934
       estimate
    p      0.75
    """

    _built_by = "fit.find_map() or fit.find_mle()"

    @property
    def params(self) -> xr.Dataset:
        """The parameters on their own scale. An MLE has only those in the likelihood."""
        return self._state.theta.dataset.copy(deep=True)

    @property
    def logp(self) -> float:
        """The unnormalised log posterior density at a MAP; the log-likelihood at an MLE.

        Of a marginal estimate, with the effects integrated out.
        """
        return self._state.logp

    def _display(self) -> Display:
        density = "log-likelihood" if self._state.name.endswith("MLE") else "log posterior"
        notes = []
        if self._state.integrated:
            notes.append(
                f"{listing(self._state.integrated)} were integrated out, then set to their mode."
            )
        if self._state.equals is not None:
            notes.append("Other values fit equally well: the parameters are not identified.")
        table = pd.DataFrame(self._state.theta.scalars(), index=["estimate"]).T
        return f"{self._state.name}: {density} {self._state.logp:.6g}", table, notes


def make_estimate(name: str, points: Theta, logp: float) -> PointEstimateState:
    """Wrap equally good points; the first is the estimate."""
    values = map(points.array, points.names)
    differ = any(not np.allclose(v, v[:1], rtol=1e-6, atol=1e-8) for v in values)
    return PointEstimateState(name, float(logp), points.at(0), points if differ else None)


def optimize(engine: Engine, name: str, restarts: int | None = None) -> PointEstimateState:
    """Find one of the `ESTIMATES`. A caller that sets `restarts` warns of several modes itself."""
    from bayesdec._models.optimize.search import SEPARATION, find_optimum

    try:
        effects = _effects_to_integrate(engine.model, name) if "marginal" in name else ()
        optimum = find_optimum(
            engine.model, prior=name.endswith("MAP"), restarts=restarts, effects=effects
        )
    except NoEstimateError as error:
        raise NoEstimateError(f"There is no {name}: {error}") from error
    estimate = make_estimate(name, engine.as_theta(optimum.points), optimum.logp)
    if estimate.equals is not None and _tails_differ(engine, estimate.equals):
        raise NoEstimateError(
            f"There is no {name}: some training rows are fitted so well that the data no longer "
            f"pin the parameters down. {SEPARATION}"
        )
    if optimum.several_modes and restarts is None:
        warn(
            f"The density has several modes. The {name} is the best that a few starts found, and "
            "may be only a local one."
        )
    return replace(estimate, integrated=effects)


def _effects_to_integrate(model: "Snapshot", name: str) -> tuple[str, ...]:
    from bayesdec._models.optimize.hierarchy import find_hierarchies

    hierarchies = find_hierarchies(model)
    if others := [each.name for each in hierarchies if not each.is_normal]:
        raise NoEstimateError(
            f"the effects {listing(others)} are not Normal, so they are not integrated out. Use "
            'the posterior, or its mean with using="mean".'
        )
    if not hierarchies:
        warn(
            f"The model has no Normal effects whose scale is learned, so the {name} integrates "
            f"nothing out, and is the plain {name.split()[-1]}."
        )
    return tuple(each.name for each in hierarchies)


def stray_scale(model: "Snapshot", point: Theta, posterior: Theta) -> str | None:
    """Say if a joint MAP puts the scale of some effects far outside its posterior."""
    from bayesdec._models.optimize.hierarchy import find_hierarchies

    if posterior.weights.kind != "sampled" or posterior.weights.n_sample < _FEWEST_DRAWS:
        return None
    if "scales" not in point.cache:
        point.cache["scales"] = [name for each in find_hierarchies(model) for name in each.scales]
    for name in (n for n in point.cache["scales"] if n in point.names and n in posterior.names):
        found, draws = (
            model.read(each, name).reshape(each.weights.n_sample, -1) for each in (point, posterior)
        )
        (low, high), mean = np.quantile(draws, [0.001, 0.999], axis=0), draws.mean(axis=0)
        is_stray = ((found[0] < low) | (found[0] > high)) & (
            np.abs(found[0] - mean) > _STRAY * draws.std(axis=0)
        )
        for i in np.flatnonzero(is_stray & (low < high))[:1]:
            return (
                f"The joint MAP has the scale {name!r} at {found[0, i]:.3g}, far outside its "
                f"posterior (mean {mean[i]:.3g}), so it pools the groups unlike the posterior "
                'does. The plug-in "marginal_map" is a fairer one.'
            )
    return None


def _tails_differ(engine: Engine, equals: Theta) -> bool:
    """Tell whether equally good points differ only where the likelihood has saturated."""
    try:
        training = engine.predict(equals, None)
    except InputError:  # its outcomes cannot be read
        return False
    largest, gap = disagreement(training, logs=True)
    return bool(((gap > 1e-3 * (1 - largest / 100)) & (largest < _SATURATED)).any())
