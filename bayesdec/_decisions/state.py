"""What the states behind a Decision share, whether its actions are listed or free."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesdec._core.arrays import read_only
from bayesdec._core.blocks import row_blocks
from bayesdec._core.errors import AbsentError, InputError, listing
from bayesdec._core.io.record import Record
from bayesdec._core.labels import (
    labels_by_row,
    number_or_by_row,
    position_of,
    positions,
)
from bayesdec._core.result import Result, state_of
from bayesdec._core.tables import to_pandas
from bayesdec._decisions.loss.loss import LOSSES, Loss, paired, warn_if_exact
from bayesdec._predictions.cases import Cases
from bayesdec._predictions.classes.predictive import Predictive
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.numbers.forecast import Forecast
from bayesdec._predictions.state import PredictionState, order_like

if TYPE_CHECKING:
    from bayesdec._decisions.allocation.allocation import AllocationState
    from bayesdec._decisions.listed import ListedDecision

AnyPredictive = Predictive | Forecast
NamedArrays = dict[str, np.ndarray]


@dataclass(eq=False)
class DecisionState(ABC):
    """An action for each row."""

    predictive: Result  # a Predictive, a Forecast, or a bare Result that holds draws of the loss
    loss: Loss
    choice: np.ndarray  # (obs,) as the loss takes it
    expected: np.ndarray  # (obs, action) or, of a free choice, (obs,)
    warnings: tuple[str, ...] = field(default=(), kw_only=True)  # given while deciding
    known_spread: Any = field(default=None, kw_only=True)

    name: ClassVar[str]  # in saved files
    is_overruled: ClassVar[bool] = False  # whether more than its expected loss decided a row

    def __post_init__(self) -> None:
        read_only(self.choice)
        read_only(self.expected)

    @classmethod
    def solved(cls, predictive: Result, loss: Loss) -> Self:
        """Decide under a loss that is already matched to the predictive."""
        warn_if_exact(state_of(predictive), loss)
        return cls(predictive, loss, *loss.solve(paired(state_of(predictive), loss)))

    @abstractmethod
    def labels(self, choice: np.ndarray | None = None) -> np.ndarray:
        """Return its own choices, or others, as the user names them."""

    @abstractmethod
    def own_expected(self) -> np.ndarray:
        """Return each choice's expected loss."""

    @abstractmethod
    def expected_of(self, choices: np.ndarray) -> np.ndarray:
        """Return the expected losses of other choices, both (obs, any)."""

    @property
    @abstractmethod
    def is_priced(self) -> bool:
        """Whether it can do that; a file may not keep what it takes."""

    @abstractmethod
    def with_choice(self, choice: np.ndarray) -> "DecisionState":
        """Put other choices in place of its own."""

    @abstractmethod
    def spread(self) -> NamedTuple:
        """Return the parts of its uncertainty that need the draws, measuring them once."""

    @abstractmethod
    def uncertainty(self, z: float) -> NamedArrays:
        """Return arrays (obs,) or (obs, action), by name."""

    def margins(self) -> NamedArrays:
        """Return a column that tells by how much each choice wins, if it has a rival."""
        return {}

    def store(self, record: Record, *, draws: bool) -> None:
        """Record the prediction, the loss, the choices and their uncertainty."""
        state_of(self.predictive).store(record, draws=draws)
        self.loss.store(record)
        record.meta |= {"decision": self.name, "decision_warnings": self.warnings}
        record.put("choice", self.choice, "obs")
        record.put("expected_loss", self.expected, *("obs", "action")[: self.expected.ndim])
        if self.has_spread:
            record.put_fields(self.spread(), "obs", "action")

    @classmethod
    def restore(cls, record: Record, predictive: Result, **own: object) -> Self:
        """Return what `store` recorded. A subclass adds its `own` fields."""
        if (kind := LOSSES.get(name := record.meta["loss"]["name"])) is None:
            raise InputError(f"The loss {name!r} is unknown to this release. Upgrade bayesdec.")
        loss = kind.restore(record, state_of(predictive))
        choice = record["choice"].astype(float if loss.is_free else np.intp)
        warnings = tuple(record.meta["decision_warnings"])
        return cls(predictive, loss, choice, record["expected_loss"], warnings=warnings, **own)

    @property
    def prediction(self) -> Any:
        """The state behind the predictive, with a draw for each of the loss's own."""
        return paired(state_of(self.predictive), self.loss)

    @property
    def has_spread(self) -> bool:
        return self.known_spread is not None or self.prediction.has_uncertainty

    @property
    def limits(self) -> "AllocationState | None":
        """Itself, if it keeps to capacities or a budget."""
        return None

    def best_for_all(self, trials: np.ndarray) -> float:
        """Return the one action that is best if every row, counted so often, must get it."""
        return self.loss.best_single_action(self.prediction, (self.choice, self.expected), trials)

    def imposed(self, given: "DecisionState", name: str) -> "DecisionState":
        """Put another decision's choices in place of its own."""
        choice = read_plan(self.prediction, self.loss, given, name)
        return self if np.array_equal(choice, self.choice) else self.with_choice(choice)

    def require_outcome(self, member: str) -> "DecisionState":
        """Return itself, unless it was made from draws of the loss."""
        if not self.prediction.has_outcome:
            raise AbsentError(
                f"`{member}` needs outcomes, and a decision from decide_draws has none. Its "
                "expected_loss, uncertainty() and gain() say how good it is."
            )
        return self

    def require_classes(self, member: str) -> PredictiveState:
        """Return the prediction, unless it is a forecast."""
        if self.require_outcome(member).prediction.classes is None:
            raise AbsentError(f"`{member}` needs classes. Make them with forecast.cut(edges).")
        return self.prediction

    def require_listed(self, member: str) -> "ListedDecision":
        """Return itself, unless its action is free."""
        raise AbsentError(f"`{member}` needs listed actions. Give the LossFunction `actions`.")

    def accepted(self) -> np.ndarray:
        """Mark the rows that were not rejected."""
        return np.ones(len(self.choice), bool)

    def realized(self, cases: Cases, choice: np.ndarray | None = None) -> np.ndarray:
        """Return each case's loss, for its row's own choice or another.

        A loss with draws of its own is averaged over them.
        """
        cases.require_exact("A realised loss")
        choice = (self.choice if choice is None else choice)[cases.row]
        outcome = cases.outcome[:, None]
        if self.loss.n_draws is None:
            return self.loss.realized(outcome, cases.row, choice)[:, 0]
        # A row's own weights tell of its outcome, and the loss's values are those of all rows.
        weights, losses = self.prediction.weights.of_all, np.empty(len(choice))
        for part in row_blocks(len(choice), self.loss.n_draws):
            by_draw = self.loss.realized(outcome[part], cases.row[part], choice[part])
            losses[part] = weights.mean(by_draw[:, None])[:, 0]
        return losses


def read_plan(prediction: PredictionState, loss: Loss, given: object, name: str) -> np.ndarray:
    """Read one action, one for each row, or another decision's, in the order of these rows."""
    obs, given = prediction.obs, to_pandas(given)
    if isinstance(given, DecisionState):
        given = given.labels()[order_like(given.prediction, prediction, name, classes=False)[0]]
    elif isinstance(given, Result):
        raise InputError(f"{name} must hold choices. Make them with bd.decide(predictive, loss).")
    if loss.is_free:
        return np.array(number_or_by_row(given, obs, name))
    if isinstance(given, tuple) or not (pd.api.types.is_list_like(given) and np.ndim(given)):
        label = given.item() if hasattr(given, "item") else given
        return np.full(len(obs), position_of(label, loss.actions, name, "actions"))
    codes, labels = labels_by_row(given, obs, name)
    found = positions(labels, loss.actions)
    if (found < 0).any():
        strays = [label for label, at in zip(labels, found, strict=True) if at < 0]
        raise InputError(
            f"{name} takes the actions {listing(strays)}, but the loss has only "
            f"{listing(loss.actions)}. Use a loss that prices them."
        )
    return found[codes]
