"""CustomLoss: a user's own function. Of that, a file can keep only the actions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import AbsentError, InputError
from bayesdec._core.io.record import Record
from bayesdec._core.result import state_of, wrap
from bayesdec._decisions.loss.functions.base import Action
from bayesdec._decisions.loss.functions.calling import Arguments, Caller
from bayesdec._decisions.loss.functions.definition import LossFunctionState
from bayesdec._decisions.loss.functions.function import LossFunction
from bayesdec._decisions.loss.functions.integrated import IntegratedLoss
from bayesdec._decisions.loss.functions.outcomes import Outcomes
from bayesdec._decisions.loss.loss import Loss
from bayesdec._predictions.source import ALL, Draws, Selector
from bayesdec._predictions.state import Part, PredictionState

_NARROW = 0.1  # a draw's scale, as a share of the averaged distribution's
_CORRELATED = 5.0  # standard errors of a correlation
_UNSAVED = (
    "This needs the loss function, but a file holds no code. Save with draws=True, and decide "
    "again: bd.decide(decision.predictive, loss)."
)


class CustomLoss(IntegratedLoss):
    """The function gets a class, and a listed action, as its label."""

    name = "function"

    def check(self) -> None:
        """It may take any labels."""

    def numbers(self, outcome: np.ndarray) -> np.ndarray:
        return outcome

    def value(
        self, y: np.ndarray, action: Action, rows: Selector, draws: Draws = ALL
    ) -> np.ndarray:
        arguments = self._arguments(y, action, rows, draws)
        if self.classes is None:
            return self._caller(arguments, rows)
        result = np.zeros((1, 1, 1))
        for k in np.flatnonzero(np.bincount(y.astype(np.intp).ravel())):
            label = self.classes[k : k + 1].tolist()[0]
            result = np.where(y == k, self._caller(arguments._replace(outcome=label), rows), result)
        return result

    def forbids(self, y: np.ndarray, action: Action, rows: slice, draws: Draws) -> np.ndarray:
        return self._caller.forbids(self._arguments(y, action, rows, draws))

    def on(self, part: Part) -> Outcomes:
        on = super().on(part)
        if self.n_draws and self.classes is None and isinstance(part.draws, slice):
            self._require_overlap(on)
        return on

    def store(self, record: Record) -> None:
        Loss.store(self, record)
        record.meta["loss"]["n_draws"] = self.n_draws

    @classmethod
    def restore(cls, record: Record, prediction: PredictionState) -> Loss:
        meta, actions = record.meta["loss"], record.axis("action")
        given = wrap(LossFunction, LossFunctionState(cls.name, None, actions))
        actions = pd.Index([], float) if actions is None else actions
        obs, classes, n_draws = prediction.obs, prediction.classes, meta["n_draws"]
        return UnsavedLoss(actions, meta["reject"], given, obs, classes, {}, ({}, None), n_draws)

    @cached_property
    def _caller(self) -> Caller:
        if (function := state_of(self.given).function) is None:
            raise InputError(_UNSAVED)
        return Caller(function, self.obs)

    def _arguments(self, y: np.ndarray, action: Action, rows: Selector, draws: Draws) -> Arguments:
        values = {name: self.price(name, rows) for name in self.by_row}
        values |= {name: each[draws][None, None] for name, each in self.drawn[0].items()}
        return Arguments(y, action, values)

    def _require_overlap(self, on: Outcomes) -> None:
        """Refuse values that follow draws too narrow for the cells which they all share."""
        block = on.block
        if block.family.is_discrete or block.held_atoms is not None:
            return
        with np.errstate(all="ignore"):
            centres, scales = block.family.location_scale()
            is_narrow = (block.average(scales) < _NARROW * block.warp.scale)[:, 0]
            if not is_narrow.any():
                return
            offsets = (centres[:, 0] - block.warp.centre) / block.warp.scale
            values = np.array([(v - v.mean()) / v.std() for v in self.drawn[0].values()])
            follows = np.abs(offsets @ values.T) > _CORRELATED * np.sqrt(values.shape[1])
        refuse_rows(
            is_narrow & follows.any(axis=1),
            self.obs[on.part.rows],
            "`per_draw` follows the parameters, which leave the outcome next to no noise,",
            "That cannot be integrated well. Compute each draw's loss, and use bd.decide_draws.",
        )


@dataclass(frozen=True, eq=False)
class UnsavedLoss(CustomLoss):
    """What comes back from a file in its place."""

    had_draws: int | None

    is_available = False

    @property
    def n_draws(self) -> int | None:
        return self.had_draws

    def on(self, part: Part) -> Outcomes:
        raise InputError(_UNSAVED)

    def labelled(self, prediction: PredictionState) -> LossFunction:
        raise AbsentError(_UNSAVED)
