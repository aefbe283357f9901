"""The state behind a Response: an ordinary prediction for every way to act."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError
from bayesdec._core.io.record import Record
from bayesdec._core.labels import unlabelled
from bayesdec._distributions.family import Family
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.joining import Piece, interleaved, joint_facts
from bayesdec._predictions.numbers import sums
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.responses.domain import Domain, named
from bayesdec._predictions.saving import restore_rows, store_rows
from bayesdec._predictions.source import ALL, Draws, Facts, Source
from bayesdec._predictions.state import Metadata, PredictionState

WINDOW = 2**14  # rows that are read at a time, for each action anew


class ResponseSource(Source):
    """The rows' predictions under any actions. It has no block until those are given."""

    @abstractmethod
    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        """Predict some consecutive rows, each under its own action, as a `Domain` holds that."""

    def is_training(self, outcomes: np.ndarray | None) -> bool:
        """Tell whether the model learned from these rows, by their outcomes if those are known."""
        return False

    def are_alike(self, one: int, other: int) -> np.ndarray | None:
        """Mark the rows in which two named actions set the same values, if that is known."""
        return None

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        raise TypeError("A response has distributions only under some actions; call `under`.")


@dataclass(eq=False)
class ResponseState(PredictionState):
    """A source of predictions, and the actions that it takes."""

    source: ResponseSource
    labels: pd.Index | str  # the classes, or a number's family in words
    domain: Domain
    has_amounts: bool  # whether the actions are quantities, and not just named by numbers
    carries_over: bool = field(default=False, kw_only=True)  # to the outcomes of later rows

    name, follows_action = "response", True

    @property
    def classes(self) -> pd.Index | None:
        return None if isinstance(self.labels, str) else self.labels

    @property
    def n_value(self) -> int:
        return 1 if isinstance(self.labels, str) else len(self.labels)

    @property
    def family(self) -> str:
        return self.labels if isinstance(self.labels, str) else "classes"

    def under(self, actions: np.ndarray | float, rows: slice | None = None) -> Any:
        """Return the ordinary prediction of all rows, or some, under one action or each its own."""
        rows = slice(0, self.n_obs) if rows is None else rows
        found = self.source.under(np.broadcast_to(actions, rows.stop - rows.start), rows)
        return replace(found, **self._of_rows(rows))

    def require_one_action(self, actions: np.ndarray | None) -> None:
        """Refuse to price rows apart under differing or free actions, if those carry over."""
        if self.carries_over and self.n_obs > 1 and (actions is None or np.ptp(actions)):
            raise InputError(
                "This action carries over to later rows, so the rows cannot each take their own. "
                "Name whole plans in `do`, and choose among them by their totals: "
                "bd.decide(response.sum(), loss). response.at(actions) forecasts any one plan."
            )

    def summed(self, codes: np.ndarray, obs: pd.Index, seed: int) -> "ResponseState":
        """Add up the rows that have the same code, which then take one action together."""
        source = _Summed(self, codes, obs, seed)
        fields = (source, self.weights, obs, f"sum of {self.labels}", self.domain, self.has_amounts)
        known: Any = {"warnings": self.warnings, "draw_labels": self.draw_labels}
        return ResponseState(*fields, carries_over=self.carries_over, **known)

    def narrowed(self, rows: slice) -> "ResponseState":
        """Keep only some rows."""
        return replace(self, source=_FromRow(self.source, rows.start), **self._of_rows(rows))

    def _of_rows(self, rows: slice) -> dict[str, Any]:
        metadata = {
            name: value[rows] if isinstance(value, np.ndarray) else value
            for name, value in self.metadata().items()
        }
        obs = self.obs if rows.stop - rows.start == self.n_obs else self.obs[rows]
        weights = self.weights.narrowed(rows)
        return metadata | {"obs": obs, "weights": weights, "draw_labels": self.draw_labels}

    def among(self, labels: pd.Index, actions: list[Any]) -> "ResponseState":
        """Keep only some ways to act, under these names."""
        source = _Selected(self.source, actions)
        return replace(self, source=source, domain=named(labels, self.domain.column))

    def store(self, record: Record, *, draws: bool) -> None:
        if (levels := self.domain.levels) is None or levels.salt is not None:
            raise InputError(
                f"A file cannot hold the response to every value of {self.domain.column!r}. Save "
                "the fit, a decision, or response.at(value); or name the actions in `do`."
            )
        store_rows(record, self, draws=draws)
        record.meta |= {
            "has_amounts": self.has_amounts,
            "carries_over": self.carries_over,
            "is_training": self.source.is_training(None),
        }
        record.put_axis("level", levels.labels.rename(self.domain.column))
        for code in range(len(levels)):
            own = replace(self.under(code), obs=unlabelled(self.n_obs), **Metadata().metadata())
            own.store(record.part(f"level_{code}"), draws=draws)

    @classmethod
    def restore(cls, record: Record) -> Self:
        levels, meta = record.axis("level"), record.meta
        parts = [record.part(f"level_{code}") for code in range(len(levels))]
        is_classes = parts[0].meta["prediction"] == PredictiveState.name
        arms: list[Any] = [
            (PredictiveState if is_classes else ForecastState).restore(part) for part in parts
        ]
        return cls(
            _Saved(arms, meta["is_training"], meta["carries_over"]),
            labels=arms[0].outcomes if is_classes else arms[0].family,
            domain=named(levels, levels.name),
            has_amounts=meta["has_amounts"],
            carries_over=meta["carries_over"],
            **restore_rows(record),
        )


def response_like(
    first: PredictionState, source: ResponseSource, obs: pd.Index, domain: Domain
) -> ResponseState:
    """Build a response that has the draws and the outcomes of one of its predictions."""
    labels = first.family if isinstance(first, ForecastState) else first.classes
    assert labels is not None
    fields = (source, first.weights, obs, labels, domain, domain.levels is None)
    return ResponseState(*fields, draw_labels=first.draw_labels)


def within_whole(
    predict: Callable[[np.ndarray], PredictionState], actions: np.ndarray, rows: slice, n_obs: int
) -> PredictionState:
    """Predict some rows together with all others, which take the nearest one's action."""
    whole = predict(np.pad(actions, (rows.start, n_obs - rows.stop), mode="edge"))
    if len(actions) == n_obs:
        return whole
    piece = Piece(whole, np.arange(rows.start, rows.stop), np.arange(len(actions)))
    return interleaved([piece], unlabelled(len(actions)))


@dataclass(frozen=True, eq=False)
class _Summed(ResponseSource):
    """Totals of another's rows. Every action is simulated with the same random numbers."""

    base: ResponseState
    codes: np.ndarray
    obs: pd.Index
    seed: int

    @cached_property
    def facts(self) -> Facts:
        example = np.full(len(self.obs), self.base.domain.example)
        return self.under(example, slice(0, len(self.obs))).source.facts

    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        def predict(own: np.ndarray) -> PredictionState:
            return sums.summed(self.base.under(own[self.codes]), self.codes, self.obs, self.seed)

        return within_whole(predict, actions, rows, len(self.obs))

    def is_training(self, outcomes: np.ndarray | None) -> bool:
        return self.base.source.is_training(None)  # totals do not tell the rows' own outcomes


@dataclass(frozen=True, eq=False)
class _FromRow(ResponseSource):
    """Another's rows, from one on."""

    base: ResponseSource
    first: int

    @cached_property
    def facts(self) -> Facts:
        return self.base.facts

    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        return self.base.under(actions, slice(self.first + rows.start, self.first + rows.stop))


@dataclass(frozen=True, eq=False)
class _Selected(ResponseSource):
    """A few ways to act on all rows, to be saved."""

    base: ResponseSource
    actions: list[Any]  # each is one value, or one for each row

    @cached_property
    def facts(self) -> Facts:
        return self.base.facts

    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        own = self.actions[int(actions[0]) if len(actions) else 0]
        return self.base.under(np.broadcast_to(own, len(actions)), rows)

    def is_training(self, outcomes: np.ndarray | None) -> bool:
        return self.base.is_training(outcomes)


@dataclass(frozen=True, eq=False)
class _Saved(ResponseSource):
    """A prediction of all rows for each action."""

    arms: list[PredictionState]
    was_training: bool
    carries_over: bool

    @cached_property
    def facts(self) -> Facts:
        return joint_facts([arm.source.facts for arm in self.arms])

    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        used = np.unique(actions).astype(int) if len(actions) else [0]
        if len(used) == 1 and len(actions) == self.arms[0].n_obs:
            return self.arms[used[0]]
        if len(used) > 1 and self.carries_over:
            raise InputError(
                "This action carries over, so a file cannot mix its plans. Give every row the "
                "same action, or compute the response again from the Fit."
            )
        places = [np.flatnonzero(actions == code) for code in used]
        pieces = [
            Piece(self.arms[code], rows.start + at, at)
            for code, at in zip(used, places, strict=True)
        ]
        return interleaved(pieces, unlabelled(len(actions)))

    def is_training(self, outcomes: np.ndarray | None) -> bool:
        return self.was_training
