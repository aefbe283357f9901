"""Head: how a model's target is read, as classes or as a number."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from bayesdec._inference.pymc.extraction import Cut, ScoreGraph
from bayesdec._inference.pymc.plan import Plan
from bayesdec._inference.pymc.target import Target
from bayesdec._program.scorer import Arrays
from bayesdec._serving.predictor import Kind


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
    def observed(self) -> np.ndarray:
        """Return the training rows' outcomes, as the family's `log_density` takes them."""
