"""What a Fit needs from a modelling library."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import xarray as xr

from bayesdec._core.errors import InputError
from bayesdec._core.tables import Table
from bayesdec._models.theta import SamplerResult, Theta, as_theta, group_of, theta_of_points
from bayesdec._predictions.numbers.units import Units
from bayesdec._predictions.state import PredictionState
from bayesdec._scoring.route import OutcomeKind, Predictor
from bayesdec._scoring.rows.group_labels import STRICT, NewGroups
from bayesdec._scoring.rows.reader import Reader, Rows

if TYPE_CHECKING:
    import bambi
    import pymc as pm

    from bayesdec._models.graph.snapshot import Snapshot

Model: TypeAlias = Union["pm.Model", "bambi.Model"]


class Engine(ABC):
    """A model, frozen, that can score rows for any values of its parameters."""

    model: "Snapshot"
    target: str
    is_numeric: bool  # whether it gives forecasts, and no classes were named
    units: Units | None = None  # of its forecasts, which it gives on the model's own scale
    other_outcomes: Sequence[str] = ()  # observed variables that had other values when sampled

    @property
    @abstractmethod
    def kinds(self) -> list[OutcomeKind]:
        """What it is meant to predict, with the default first."""

    @property
    def may_have_classes(self) -> bool:
        """Whether its outcomes can be a few classes, whatever the parameters."""
        return "classes" in self.kinds

    @abstractmethod
    def giving(self, kind: OutcomeKind) -> "Engine":
        """Return the engine that predicts this. By default it is classes, if the model has any."""

    def continuing(self, theta: Theta, data: object, *, ahead: bool, seed: int) -> "Engine":
        """Return the engine for these rows, which may follow the training rows."""
        return self

    def carried(self, theta: Theta) -> frozenset[str] | None:
        """Name the inputs that reach later rows, if the rows are ordered."""
        return None

    def require_detachable(self, theta: Theta) -> None:  # noqa: B027
        """Refuse a model that cannot answer without its training rows."""

    @abstractmethod
    def stored_names(self) -> list[str]:
        """Name the variables of a posterior that are worth keeping."""

    def predict(
        self, theta: Theta, data: Table | Rows | None, new_groups: NewGroups = STRICT
    ) -> Any:
        """Score new rows, or the training rows if `data` is None, as a `PredictionState`."""
        if data is None:
            return self.predict_training(theta)
        rows = data if isinstance(data, Rows) else self.reader(theta).read(data, new_groups)
        return self.predictor(theta).predict(rows)

    @abstractmethod
    def predict_training(self, theta: Theta) -> PredictionState:
        """Score the training rows, or one row if the model cannot tell them apart."""

    @abstractmethod
    def reader(self, theta: Theta | None) -> Reader:
        """Return the reader of new rows, or say why there can be none."""

    @abstractmethod
    def predictor(self, theta: Theta) -> Predictor:
        """Return what scores the rows that the reader gives."""

    @abstractmethod
    def labelled_rows(self, theta: Theta) -> tuple[Any, np.ndarray]:
        """Score every training row, and give its outcome as the family's `log_density` takes it."""

    @abstractmethod
    def censoring(self) -> np.ndarray | None:
        """Return the bounds (obs, 2) at which the training rows were censored, if any can be."""

    @abstractmethod
    def sample(self, model: Model, options: Mapping[str, object]) -> SamplerResult:
        """Check what can be checked beforehand, then draw from the posterior."""

    def describe_inputs(self, theta: Theta | None) -> list[tuple]:
        """List (array, entry, column, reading) for each way in which new rows are read."""
        return self.reader(theta).describe()

    def check_inputs(self, theta: Theta | None) -> None:  # noqa: B027
        """Refuse a training table that does not explain the model's arrays; find the `units`."""

    def sampled_names(self) -> list[str]:
        """Name the variables whose convergence matters."""
        return list(self.model.free)

    def read_values(self, dataset: xr.Dataset) -> Theta:
        """Read parameter values, without copying them, as `predict` takes them."""
        return as_theta(dataset, self.model.dims)

    def read_posterior(self, idata: SamplerResult) -> Theta:
        """Copy what is needed of a sampler's result, if it is this model's."""
        posterior = group_of(idata, "posterior")
        if not isinstance(posterior, xr.Dataset):
            raise InputError(
                "`idata` must hold posterior draws, as an InferenceData, DataTree or Dataset; "
                f"this {type(idata).__name__} has none. Pass the result of pm.sample, or use "
                "bd.sample."
            )
        given = as_theta(posterior, self.model.dims)
        if given.weights.kind != "sampled":
            raise InputError(
                f"Posterior draws need the dimensions chain and draw, got {list(posterior.dims)}. "
                "For other parameter values, use fit.predictive(data, using=dataset)."
            )
        self.check_draws(idata, given)
        return self.read_values(posterior).keeping(self.stored_names())

    @abstractmethod
    def check_draws(self, idata: SamplerResult, theta: Theta) -> None:
        """Refuse draws, as they were given, of another model; find the `other_outcomes`."""

    def check_values(self, theta: Theta) -> None:
        """Refuse the user's own values if the model has no such parameters."""
        self.model.require_known(theta.names)

    def as_sampled(self, theta: Theta, name: str) -> np.ndarray:
        """Return a free variable's values (sample, ...) as its prior takes them."""
        return self.model.read(theta, name)

    def typical_theta(self) -> Theta:
        """Return a value of the parameters for tracing the model when there are no draws."""
        return self.as_theta([self.model.typical])

    def as_theta(self, points: list[dict[str, np.ndarray]]) -> Theta:
        """Express values of the free variables as the sampler would report them."""
        return theta_of_points(points, self.model.dims, self.model.coords)
