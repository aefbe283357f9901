"""What a Fit needs from a modelling library."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayesdec._inference.theta import Theta, points_dataset
from bayesdec._predictive.prediction import Prediction

if TYPE_CHECKING:
    from bayesdec._inference.graph.snapshot import Snapshot


class Engine(ABC):
    """A model, frozen, that can score rows for any values of its parameters."""

    model: "Snapshot"
    target: str

    @abstractmethod
    def stored_names(self) -> list[str]:
        """Name the variables of a posterior that are worth keeping."""

    @abstractmethod
    def predict(self, theta: Theta, data: Any, new_groups: str = "error") -> Prediction:
        """Score new rows, or the training rows if `data` is None."""

    @abstractmethod
    def labelled_rows(self, theta: Theta) -> tuple[Prediction, np.ndarray]:
        """Score every training row, and give the position of its observed outcome."""

    @abstractmethod
    def sample(self, model: Any, options: Mapping[str, Any]) -> Any:
        """Check what can be checked beforehand, then draw from the posterior."""

    def sampled_names(self) -> list[str]:
        """Name the variables whose convergence matters."""
        return list(self.model.free)

    def require_known(self, names: list[str]) -> None:
        """Refuse values for parameters that the model does not have."""
        self.model.require_known(names)

    def check_idata(self, idata: Any) -> None:  # noqa: B027
        """Warn if the draws seem to come from other data."""

    def as_dataset(self, points: list[dict[str, np.ndarray]]) -> xr.Dataset:
        """Express values of the free variables as the sampler would, along ``point``."""
        return points_dataset(points, self.model.dims, self.model.coords)
