"""What a Fit needs from a modelling library."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.errors import InputError
from bayesdec._inference.theta import Theta, points_dataset
from bayesdec._predictive.source import Source

if TYPE_CHECKING:
    from bayesdec._inference.graph.snapshot import Snapshot


class Rows(NamedTuple):
    """The makings of a Predictive."""

    source: Source
    outcomes: pd.Index
    obs: pd.Index


class Engine(ABC):
    """A model, frozen, that can score rows for any values of its parameters."""

    model: "Snapshot"
    target: str

    @abstractmethod
    def stored_names(self) -> list[str]:
        """Name the variables of a posterior that are worth keeping."""

    @abstractmethod
    def rows(self, theta: Theta, data: Any, new_groups: str = "error") -> Rows:
        """Score new rows, or the training rows if `data` is None."""

    @abstractmethod
    def labelled_rows(self, theta: Theta) -> tuple[Rows, np.ndarray]:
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


def make_engine(model: Any, outcomes: Any, target: str | None, *, bambi: bool = True) -> Engine:
    """Wrap a model of any supported library."""
    import pymc as pm

    if bambi and "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model):
        from bayesdec._inference.bambi.engine import BambiEngine

        return BambiEngine(model, outcomes, target)
    if not isinstance(model, pm.Model):
        kinds = "PyMC or Bambi" if bambi else "PyMC"
        raise InputError(f"`model` must be a {kinds} model, got {type(model)}.")
    from bayesdec._inference.pymc.engine import PyMCEngine

    return PyMCEngine(model, outcomes, target)
