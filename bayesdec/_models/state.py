"""The state behind a Fit: a model, its posterior, and its point estimates."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.errors import (
    InputError,
    NoEstimateError,
    listing,
    recording_warnings,
    warn,
)
from bayesdec._core.result import PickledWithCode, state_of, wrap
from bayesdec._models.engine import Engine
from bayesdec._models.optimize.estimate import (
    PointEstimate,
    PointEstimateState,
    optimize,
    stray_scale,
)
from bayesdec._models.reweighting import (
    Scaling,
    by_psis,
    loo_by_psis,
    read_prior,
    weighted_idata,
    with_power,
)
from bayesdec._models.theta import SamplerResult, Theta
from bayesdec._predictions.numbers.units import Units
from bayesdec._predictions.responses.domain import Do
from bayesdec._predictions.state import PredictionState
from bayesdec._scoring.actions.do import respond
from bayesdec._scoring.base_fit import BaseFitState, read_names
from bayesdec._scoring.route import ESTIMATES, OutcomeKind, Route
from bayesdec._scoring.rows.group_labels import STRICT, NewGroups
from bayesdec._scoring.rows.raw.columns import Columns
from bayesdec._scoring.rows.raw.outcome import Observed, Outcome
from bayesdec._scoring.rows.reader import Reader

USING = ["bayes", *ESTIMATES, "mean"]


class Using(NamedTuple):
    """The parameter values that `using` stands for."""

    name: str  # empty for the user's own
    theta: Theta
    equals: Theta | None  # others that fit as well, if an estimate is not identified
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class LiveRoute(Route[Theta]):
    """A route through the model itself, which also knows the training rows."""

    engine: Engine

    def score(self, predictor: Theta, data: object, new_groups: NewGroups) -> PredictionState:
        return self.engine.predict(predictor, data, new_groups)

    def find_reader(self) -> Reader:
        return self.engine.reader(self.predictor)

    def continuing(self, data: object, *, ahead: bool, seed: int) -> "LiveRoute":
        engine = self.engine.continuing(self.predictor, data, ahead=ahead, seed=seed)
        return replace(self, engine=engine)

    def carried(self) -> frozenset[str] | None:
        return self.engine.carried(self.predictor)

    def training_outcomes(self) -> np.ndarray | None:
        try:
            seen = self.engine.labelled_rows(self.predictor)[1]
        except InputError:  # some are missing, or they have no distributions of their own
            return None
        if self.kind == "classes":
            return seen if seen.ndim == 1 else seen @ np.arange(seen.shape[1])
        if seen.ndim > 1:  # of censored rows, which no loss can be judged on
            return None
        return seen if self.units is None else self.units.of(seen[:, None])[:, 0]


@dataclass(eq=False)
class FitState(BaseFitState, PickledWithCode):
    """A model, its posterior if it has one, and the estimates that have been looked for."""

    engine: Engine
    posterior: Theta | None
    idata: SamplerResult | None = None
    estimates: dict[str, PointEstimate | NoEstimateError] = field(default_factory=dict)
    scaling: Scaling | None = None
    warnings: tuple[str, ...] = ()  # what has been said of the model and its draws

    @property
    def is_numeric(self) -> bool:
        return self.engine.is_numeric

    def describe_inputs(self) -> list[tuple]:
        return self.engine.describe_inputs(self.posterior)

    def require_posterior(self) -> Theta:
        if self.posterior is None:
            raise InputError(
                "This Fit has no posterior draws. Use bd.sample(model) or bd.Fit(model, idata), "
                'or pass "map" or "mle" as `using`.'
            )
        return self.posterior

    def route(self, kind: OutcomeKind, using: object, *, of_training: bool) -> LiveRoute:
        engine, is_number = self.engine.giving(kind), kind == "numbers"
        values = using if isinstance(using, Using) else self.read_using(using)
        return LiveRoute(
            kind=kind,
            using=values.name,
            predictor=values.theta,
            equals=values.equals,
            units=self.engine.units if is_number else None,
            censoring=self.censoring(of_training=of_training) if is_number else None,
            draw_labels=values.theta.labels(),
            warnings=values.warnings,
            engine=engine,
        )

    def censoring(self, *, of_training: bool) -> np.ndarray | None:
        """Return the training rows' bounds, or those of other rows: NaN, unless shared."""
        bounds = self.engine.censoring()
        if bounds is None or np.isinf(bounds).all():
            return None
        is_shared = (bounds == bounds[:1]).all()
        return bounds[:1] if is_shared else bounds if of_training else np.full((1, 2), np.nan)

    def censoring_in_units(self) -> np.ndarray | None:
        """Return the training rows' bounds as a user's outcomes would meet them."""
        bounds, units = self.censoring(of_training=True), self.engine.units
        return bounds if bounds is None or units is None else units.of(bounds)

    def in_units_of(self, y: np.ndarray) -> "FitState":
        """Forecast in the units of these training outcomes, if it observes a formula of them."""
        engine = copy.copy(self.engine)
        values = self.engine.model.observed_value(self.engine.target)
        name = "observed" if engine.units is None else engine.units.column
        is_count = not engine.model.observed[engine.target].dtype.startswith("float")
        observed = Observed(engine.target, values, None, is_count)
        found = Outcome(Columns(pd.DataFrame({name: y})), observed).units([name])
        if found is None or (engine.units is None and found == Units(name)):
            return self
        engine.units = found
        return replace(self, engine=engine)

    def read_using(self, using: object) -> Using:
        """Find the posterior, an estimate, or the user's own parameter values."""
        with recording_warnings() as warnings:
            if isinstance(using, str) and using in ESTIMATES:
                estimate = state_of(self.estimate(ESTIMATES[using]))
                said = dict.fromkeys([*estimate.warnings, *warnings])
                return Using(using, estimate.theta, estimate.equals, tuple(said))
            name = using if isinstance(using, str) else ""
            return Using(name, self.read_theta(using), None, (*self.warnings, *warnings))

    def has_classes(self) -> bool:
        """Tell whether each row's outcome can be read as one class."""
        if not self.engine.is_numeric:
            return True
        if not self.engine.may_have_classes:
            return False
        theta = self.posterior or self.engine.typical_theta()
        try:
            return self.engine.giving("classes").labelled_rows(theta)[1].ndim == 1
        except InputError:
            return False

    def read_names(self, using: object) -> list[str]:
        if using is None:
            names = ["map", "mle"] if self.posterior is None else ["bayes", "map", "mle"]
            return names + ["marginal_map"] * self.needs_fairer_map()
        return read_names(using, USING)

    def needs_fairer_map(self) -> bool:
        """Tell whether the model has Normal effects, and a joint MAP that is absent or off."""
        from bayesdec._models.optimize.hierarchy import find_hierarchies

        hierarchies = find_hierarchies(self.engine.model)
        if not hierarchies or not all(each.is_normal for each in hierarchies):
            return False
        try:
            return self._stray_scale(self._found("MAP")) is not None
        except NoEstimateError:
            return True

    def read_theta(self, using: object) -> Theta:
        """Return the posterior, or copy the user's own parameter values."""
        if isinstance(using, str) and using == "bayes":
            return self.require_posterior()
        if isinstance(using, str) and using == "mean":
            return self.posterior_mean()
        if isinstance(using, PointEstimate):
            using = using.params
        elif isinstance(using, xr.DataTree) and using.has_data:
            using = using.to_dataset()
        elif isinstance(using, Mapping) and not isinstance(using, xr.Dataset | xr.DataTree):
            using = xr.Dataset({name: _one_value(name, value) for name, value in using.items()})
        if not isinstance(using, xr.Dataset):
            raise InputError(
                f"`using` must be one of {USING}, or a Dataset of parameters; got {using!r}."
            )
        theta = self.engine.read_values(using.copy(deep=True))
        self.engine.check_values(theta)
        return theta

    def posterior_mean(self) -> Theta:
        """Average each parameter, on its own scale."""
        theta = self.require_posterior()
        if discrete := [name for name in self.engine.model.discrete() if name in theta.names]:
            raise NoEstimateError(
                f"There is no posterior-mean plug-in: the parameters {listing(discrete)} are "
                "discrete, so their mean is no value that they can take."
            )
        if "mean" not in theta.cache:
            theta.cache["mean"] = theta.mean()
        return theta.cache["mean"]

    def require_own_outcomes(self, purpose: str) -> None:
        """Refuse work on the training outcomes that would not be those behind the draws."""
        from bayesdec._models.graph import potentials

        if names := potentials.with_outcomes(self.engine.model):
            raise InputError(f"{purpose} is not possible: {potentials.left_out(names)}")
        if self.engine.other_outcomes:
            raise InputError(f"{purpose} is not possible: {self._other_outcomes()}")

    def estimate(self, name: str) -> PointEstimate:
        """Return one of the `ESTIMATES`, with a warning if it pools groups unlike the posterior."""
        found = self._found(name)
        if name == "MAP" and (message := self._stray_scale(found)):
            warn(message)
        return found

    def _found(self, name: str) -> PointEstimate:
        """Look for it once, whether or not it exists."""
        from bayesdec._models.graph import potentials

        if self.engine.other_outcomes:
            raise NoEstimateError(f"There is no {name}: {self._other_outcomes()}")
        if name.endswith("MLE") and (names := potentials.with_likelihood(self.engine.model)):
            raise NoEstimateError(f"There is no {name}: {potentials.left_out(names)}")
        if name not in self.estimates:
            try:
                with recording_warnings() as warnings:
                    estimate = self.optimize(name)
                self.estimates[name] = wrap(
                    PointEstimate, replace(estimate, warnings=tuple(warnings))
                )
            except NoEstimateError as error:
                self.estimates[name] = NoEstimateError(str(error))  # which holds no frames
                raise
        found = self.estimates[name]
        if isinstance(found, NoEstimateError):
            raise NoEstimateError(str(found))
        return found

    def _stray_scale(self, found: PointEstimate) -> str | None:
        if self.posterior is None:
            return None
        return stray_scale(self.engine.model, state_of(found).theta, self.posterior)

    def _other_outcomes(self) -> str:
        return (
            f"the draws were sampled on other values of {listing(self.engine.other_outcomes)} than "
            "the model holds. Pass the model that was sampled."
        )

    def optimize(self, name: str) -> PointEstimateState:
        return optimize(self.engine, name)

    def leave_out(self, kind: OutcomeKind, do: Do | None) -> PredictionState:
        """Predict each training row under the posterior that the others give."""
        route = self.route(kind, "bayes", of_training=True)
        response: Any = None if do is None else respond(route, None, do, STRICT)
        with recording_warnings() as warnings:
            self.require_own_outcomes("Leave-one-out")
            left_out = self.reweighted_rows(kind)
        if response is None:
            return route.finished(left_out, warnings)
        response.source.is_left_out = True
        said = (*response.warnings, *warnings)
        return replace(
            response, weights=left_out.weights, pareto_k=left_out.pareto_k, warnings=said
        )

    def reweighted_rows(self, kind: OutcomeKind) -> PredictionState:
        return loo_by_psis(*self.engine.giving(kind).labelled_rows(self.require_posterior()))

    def power_scaled(self, power: float) -> "FitState":
        """Raise the top-level priors to a power, on top of any that they have."""
        scaling = self.scaling or read_prior(self.engine, self.require_posterior())
        scaling = scaling._replace(power=scaling.power * power)
        with recording_warnings() as warnings:
            scaled = self.reweighted(scaling)
        engine = with_power(self.engine, scaling)
        return replace(scaled, engine=engine, estimates={}, warnings=(*self.warnings, *warnings))

    def reweighted(self, scaling: Scaling) -> "FitState":
        posterior, scaling = by_psis(self.require_posterior(), scaling)
        idata = weighted_idata(self.idata, posterior)
        return replace(self, posterior=posterior, idata=idata, scaling=scaling)


def _one_value(name: str, value: Any) -> xr.DataArray:
    """Wrap a parameter's value, keeping any labels that it has."""
    if isinstance(value, xr.DataArray):
        return value
    return xr.DataArray(value, dims=[f"{name}_dim_{i}" for i in range(np.ndim(value))])
