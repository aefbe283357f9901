"""The state behind a LossMatrix: losses by outcome and action, as they were given."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.arrays import EPS, refuse_rows
from bayesdec._core.errors import InputError
from bayesdec._core.io.record import Record
from bayesdec._core.labels import plain


@dataclass(frozen=True)
class LossMatrixState:
    """Losses as the user gave them, not yet matched to a Predictive."""

    values: np.ndarray  # (outcome, action) or (obs, outcome, action)
    outcomes: pd.Index | None  # None: the Predictive's, in order
    actions: pd.Index | None  # None: the outcomes
    rounding: float = EPS
    obs: pd.Index | None = None  # labels of the rows of those cells that came with an index
    indexed: np.ndarray | None = None  # (outcome, action): which cells; the rest go by position
    any_outcome: bool = False  # the single row stands for every outcome
    reject: "LossMatrixState | None" = None  # kept apart, since the other actions may be unnamed

    def __post_init__(self) -> None:
        if 0 in self.values.shape[-2:]:
            raise InputError("A loss needs at least one outcome and one action, but is empty.")
        remedies: dict[str, tuple[Any, str]] = {
            "missing (NaN)": (np.isnan, "Fill it in; inf forbids an action."),
            "-inf": (np.isneginf, "A loss may be +inf, to forbid an action, but not -inf."),
        }
        for fault, (test, remedy) in remedies.items():
            bad = test(self.values)
            if not bad.any():
                continue
            k, a = map(int, np.argwhere(bad)[0][-2:])
            action = a if self.actions is None else plain(self.actions[a])
            outcome = k if self.outcomes is None else plain(self.outcomes[k])
            problem = f"The loss of action {action!r} for outcome {outcome!r} is {fault}"
            if bad.ndim == 3:
                refuse_rows(bad[:, k, a], self.obs, problem, remedy)
            raise InputError(f"{problem}. {remedy}")

    @property
    def parts(self) -> list["LossMatrixState"]:
        return [self] if self.reject is None else [self, self.reject]

    @property
    def reject_label(self) -> list[Hashable]:
        """The label of the action that abstains, if there is one."""
        reject = self.reject
        return [] if reject is None or reject.actions is None else list(reject.actions)

    @property
    def has_rows(self) -> bool:
        return self.own_rows() is not None

    def own_rows(self) -> pd.Index | None:
        """Return the rows, numbered if they are unlabelled; None if all are alike."""
        per_row = [part for part in self.parts if part.values.ndim == 3]
        numbered = pd.RangeIndex(len(per_row[0].values)) if per_row else None
        return next((part.obs for part in per_row if part.obs is not None), numbered)

    def store(self, record: Record, prefix: str = "") -> None:
        dims = [prefix + dim for dim in ("obs", "outcome", "action")]
        for dim, labels in zip(dims, (self.obs, self.outcomes, self.actions), strict=True):
            record.put_axis(dim, labels)
        record.put(prefix + "loss", self.values, *dims[-self.values.ndim :])
        if self.indexed is not None:
            record.put(prefix + "indexed", self.indexed.astype(np.int8), *dims[1:])
        record.meta[prefix + "loss"] = {"rounding": self.rounding, "any_outcome": self.any_outcome}
        if self.reject is not None:
            self.reject.store(record, prefix + "reject_")

    @staticmethod
    def restore(record: Record, prefix: str = "") -> "LossMatrixState":
        obs, outcomes, actions = (record.axis(prefix + d) for d in ("obs", "outcome", "action"))
        indexed = record[prefix + "indexed"].astype(bool) if prefix + "indexed" in record else None
        table = LossMatrixState(
            record[prefix + "loss"],
            outcomes,
            actions,
            obs=obs,
            indexed=indexed,
            **record.meta[prefix + "loss"],
        )
        if prefix + "reject_loss" not in record:
            return table
        return replace(table, reject=LossMatrixState.restore(record, prefix + "reject_"))
