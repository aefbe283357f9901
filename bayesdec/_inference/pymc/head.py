"""Head: how a model's target is read, as classes or as a number."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesdec._inference.engine import Kind
from bayesdec._inference.pymc.extraction import Cut, ScoreGraph
from bayesdec._inference.pymc.plan import Plan
from bayesdec._inference.pymc.target import Target
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.source import Source
from bayesdec._predictive.weights import Weights
from bayesdec._program.scorer import Arrays


class Head(ABC):
    """All that an engine does differently for the two."""

    kind: ClassVar[Kind]

    def __init__(self, target: Target) -> None:
        self.target = target
        self._graphs: dict[Any, ScoreGraph] = {}

    @abstractmethod
    def graph(self, cut: Cut, draws: Arrays) -> ScoreGraph:
        """Return the graph of the scores, or say why there is none."""

    @abstractmethod
    def labels(self, plan: Plan) -> Any:
        """Name the classes, or the family."""

    @abstractmethod
    def scored(self, source: Source, weights: Weights, obs: pd.Index, labels: Any) -> Scored:
        """Build the state of a Predictive or a Forecast."""

    @abstractmethod
    def observed(self) -> np.ndarray:
        """Return the training rows' outcomes, as the family's `log_density` takes them."""
