"""What the states behind a Decision share, whether its actions are listed or free."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from bayesdec._core.arrays import read_only
from bayesdec._core.blocks import row_blocks
from bayesdec._core.errors import AbsentError, InputError, listing
from bayesdec._core.io.record import Record
from bayesdec._core.labels import (
    label_index,
    label_or_by_row,
    number_or_by_row,
    positions,
    spelling_hint,
)
from bayesdec._core.result import Result, state_of
from bayesdec._decisions.loss.loss import LOSSES, Loss, paired, warn_if_exact
from bayesdec._decisions.loss.response import ResponseLoss
from bayesdec._predictions.cases import Cases
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.state import PredictionState, order_like

if TYPE_CHECKING:
    from bayesdec._decisions.allocation.state import Limited
    from bayesdec._decisions.listed import ListedDecision

NamedArrays = dict[str, np.ndarray]

_MOST_EXTRA = 20  # unlisted amounts of a rival that are tried one by one; more go as an array


@dataclass(eq=False)
class DecisionState(ABC):
    """An action for each row."""

    predictive: Result  # a Predictive, Forecast or Response; or a bare one with draws of the loss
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
        _require_priced(self.loss, self.choice)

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
        self.loss.needed_of(state_of(self.predictive), self.choice).store(record, draws=draws)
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
        if state_of(predictive).follows_action:
            loss = ResponseLoss.of(loss, state_of(predictive))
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
    def limits(self) -> "Limited | None":
        """Itself, if its choices were made for all rows together."""
        return None

    def best_for_all(self, trials: np.ndarray) -> float:
        """Return the one action that is best if every row, counted so often, must get it."""
        return self.loss.best_single_action(self.prediction, (self.choice, self.expected), trials)

    def imposed(self, given: "DecisionState", name: str) -> "DecisionState":
        """Put another decision's choices in place of its own."""
        choice = read_plan(self.prediction, self.loss, given, name)
        return self if np.array_equal(choice, self.choice) else self.with_choice(choice)

    def beside(self, given: object, name: str) -> tuple["DecisionState", np.ndarray]:
        """Read a rival plan. A response's loss function also prices actions that it does not list.

        Returns these choices, under a loss that has the rival's actions too, and the rival's.
        """
        from bayesdec._decisions.free import FreeDecision

        prediction, loss, state = self.prediction, self.loss, self
        given = plan_of(given, prediction, name)
        if isinstance(loss, ResponseLoss) and loss.own.as_table() is None and not loss.is_free:
            labels = label_or_by_row(given, prediction.obs, name)[1]
            extra = [own for own, at in zip(labels, _found(labels, loss), strict=True) if at < 0]
            if len(extra) > _MOST_EXTRA and loss.has_amounts:
                free, amounts = loss.with_actions(pd.Index([], float)), self.labels().astype(float)
                state = FreeDecision(self.predictive, free, amounts, self.own_expected())
            elif extra:
                prediction.domain.read(extra, name)
                expected = loss.with_actions(label_index(extra)).expected(prediction)
                longer = loss.with_actions(label_index([*loss.actions, *extra]))
                state = replace(self, loss=longer, expected=np.hstack([self.expected, expected]))
        rival = read_plan(prediction, state.loss, given, name)
        if prediction.follows_action and loss.has_amounts and (state is not self or loss.is_free):
            prediction.domain.check_range(state.labels(rival).astype(float))
        return state, rival

    def require_outcome(self, member: str) -> "DecisionState":
        """Return itself, unless it was made from draws of the loss."""
        if not self.prediction.has_outcome:
            raise AbsentError(
                f"`{member}` needs outcomes, and a decision from decide_draws has none. Its "
                "expected_loss, uncertainty() and gain() say how good it is."
            )
        return self

    def require_classes(self, member: str) -> PredictiveState:
        """Return the prediction, if it gives one probability for each row and class."""
        if self.prediction.follows_action:
            raise AbsentError(
                f"`{member}` needs one probability for each row and class, but here each action "
                "has its own. Ask decision.predictive.at(action)."
            )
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

        Where only the action that was taken shows its outcome, it is the doubly robust score: the
        expected loss, corrected by the error of that action over the chance of taking it.
        """
        cases.require_exact("A realised loss")
        choice = self.choice if choice is None else choice
        losses = self._incurred(cases, choice[cases.row])
        if cases.logged is None:
            return losses
        expected = self.expected_of(choice[:, None])[cases.row, 0]
        weight = cases.logged.weight(choice[cases.row])
        is_corrected = (weight > 0) & np.isfinite(expected)
        error = np.subtract(losses, expected, out=np.zeros(len(losses)), where=is_corrected)
        return expected + weight * error

    def _incurred(self, cases: Cases, choice: np.ndarray) -> np.ndarray:
        """Price each case's outcome. A loss with draws of its own is averaged over them."""
        outcome = cases.outcome[:, None]
        if self.loss.n_draws is None:
            return self.loss.realized(outcome, cases.row, choice)[:, 0]
        # A row's own weights tell of its outcome, and the loss's values are those of all rows.
        weights, losses = self.prediction.weights.of_all, np.empty(len(choice))
        for part in row_blocks(len(choice), self.loss.n_draws):
            by_draw = self.loss.realized(outcome[part], cases.row[part], choice[part])
            losses[part] = weights.mean(by_draw[:, None])[:, 0]
        return losses


def plan_of(given: object, prediction: PredictionState, name: str) -> object:
    """Turn another decision into its choices, in the order of these rows."""
    if isinstance(given, Result) and isinstance(state_of(given), DecisionState):
        given = state_of(given)
    if isinstance(given, DecisionState):
        return given.labels()[order_like(given.prediction, prediction, name, classes=False)[0]]
    if isinstance(given, Result):
        raise InputError(f"{name} must hold choices. Make them with bd.decide(predictive, loss).")
    return given


def read_plan(prediction: PredictionState, loss: Loss, given: object, name: str) -> np.ndarray:
    """Read one action, one for each row, or another decision's, in the order of these rows."""
    given = plan_of(given, prediction, name)
    if loss.is_free:
        return np.array(number_or_by_row(given, prediction.obs, name))
    codes, labels = label_or_by_row(given, prediction.obs, name)
    found = _found(labels, loss)
    if strays := [label for label, at in zip(labels, found, strict=True) if at < 0]:
        raise InputError(
            f"{name} takes the actions {listing(strays)}, which are not among "
            f"{listing(loss.actions)}."
            f"{spelling_hint(strays[:9], loss.actions) or ' Use a loss that prices them.'}"
        )
    _require_priced(loss, found)
    return found[codes]


def _require_priced(loss: Loss, choice: np.ndarray) -> None:
    if isinstance(loss, ResponseLoss):
        loss.response.require_one_action(choice)


def _found(labels: list[Hashable], loss: Loss) -> np.ndarray:
    return positions([label if is_hashable(label) else None for label in labels], loss.actions)
