"""One prediction from the rows of several: of folds, or of each row's own action."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.labels import match_labels
from bayesdec._distributions.categorical import Log
from bayesdec._distributions.family import Family
from bayesdec._distributions.numbers.composite.mixture import joined
from bayesdec._predictions.source import ALL, Average, Draws, Facts, Shortcuts, Source
from bayesdec._predictions.state import Metadata, PredictionState

_GAP = 32  # unwanted rows between two others, beyond which those are computed apart


class Piece(NamedTuple):
    """The positions of some rows of a prediction, and the rising ones to which they go."""

    prediction: Any
    rows: np.ndarray
    places: np.ndarray


def interleaved(pieces: list[Piece], obs: pd.Index) -> PredictionState:
    """Put rows in their places. They have the first one's classes, and keep their own weights."""
    first = pieces[0].prediction
    orders = [
        match_labels(piece.prediction.classes, first.classes, "Each fold", "outcomes")
        for piece in pieces
        if first.classes is not None
    ]
    source, weights = _Interleaved(pieces, orders, len(obs)), first.weights
    is_one = weights.are_shared and all(p.prediction.weights is weights for p in pieces)
    if weights.kind != "point" and not is_one:
        weights = weights.by_row(source.log_weights)
    return replace(first, source=source, weights=weights, obs=obs, **Metadata().metadata())


def joint_facts(facts: Sequence[Facts]) -> Facts:
    """Return what holds of the rows of several sources together."""
    return Facts(
        width=max(each.width for each in facts),
        effort=max(each.effort for each in facts),
        rounding=max(each.rounding for each in facts),
        is_thread_safe=all(each.is_thread_safe for each in facts),
        has_draws=all(each.has_draws for each in facts),
        shares_effects=any(each.shares_effects for each in facts),
        is_simulated=any(each.is_simulated for each in facts),
        remarks=tuple(dict.fromkeys(remark for each in facts for remark in each.remarks)),
    )


@dataclass(frozen=True, eq=False)
class _Interleaved(Source, Shortcuts):
    pieces: list[Piece]
    orders: list[np.ndarray]  # of each one's classes, if they have any
    n_obs: int

    @cached_property
    def facts(self) -> Facts:
        return joint_facts([piece.prediction.source.facts for piece in self.pieces])

    def known_mean(self) -> Average | None:
        means = np.empty((2, self.n_obs, len(self.orders[0])))
        for (prediction, rows, places), order in zip(self.pieces, self.orders, strict=True):
            if (known := prediction.source.shortcuts.known_mean()) is None:
                return None
            means[:, places] = np.array(known)[:, rows][..., order]
        return Average(*means)

    def simulating(self, seed: int) -> Source:
        pieces = [
            piece._replace(prediction=replace(own, source=own.source.simulating(seed)))
            for piece in self.pieces
            for own in [piece.prediction]
        ]
        return replace(self, pieces=pieces)

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        blocks = [
            (i, at, _picked(self.pieces[i].prediction.source.block(span, draws), own))
            for i, span, own, at in self._shares(rows)
        ]
        if not self.orders:
            return joined([each[1:] for each in blocks], rows.stop - rows.start)
        n_sample = len(np.arange(self.pieces[0].prediction.n_sample)[draws])
        scores = np.empty((rows.stop - rows.start, len(self.orders[0]), n_sample))
        for i, at, block in blocks:
            scores[at] = block.log_probabilities()[:, self.orders[i]]
        return Log(scores)

    def log_weights(self, rows: slice) -> np.ndarray:
        """Return the weights (obs, sample) of each row's own prediction."""
        logs = np.empty((rows.stop - rows.start, self.pieces[0].prediction.n_sample))
        for i, span, own, at in self._shares(rows):
            logs[at] = self.pieces[i].prediction.weights.of(span).within(own).logs()
        return logs

    def _shares(self, rows: slice) -> Iterator[tuple[int, slice, np.ndarray, np.ndarray]]:
        """Yield each piece that has some of these rows: a span of its own, which, and whereto."""
        for i, piece in enumerate(self.pieces):
            share = slice(*np.searchsorted(piece.places, [rows.start, rows.stop]))
            steps = np.diff(piece.rows[share])
            cuts = np.flatnonzero((steps < 0) | (steps > _GAP)) + 1
            runs = (np.split(each[share], cuts) for each in piece[1:])
            for own, at in zip(*runs, strict=True) if share.stop > share.start else ():
                span = slice(int(own[0]), int(own[-1]) + 1)
                yield i, span, own - span.start, at - rows.start


def _picked(block: Family, rows: np.ndarray) -> Any:
    return block if len(rows) == rows[-1] + 1 else block.select(lambda values: values[rows])
