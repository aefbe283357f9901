"""Putting the test rows of several folds back together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError
from bayesdec._core.labels import unlabelled
from bayesdec._core.result import state_of
from bayesdec._predictions.joining import Piece, interleaved, joint_facts
from bayesdec._predictions.responses.response import AnyPredictive, as_public
from bayesdec._predictions.responses.state import ResponseSource, ResponseState
from bayesdec._predictions.source import Facts
from bayesdec._predictions.state import PredictionState


def join_folds(
    parts: list[Any], tests: list[np.ndarray], obs: pd.Index, **metadata: Any
) -> AnyPredictive:
    """Join each fold's prediction of its rows, whose sorted positions are in `tests`."""
    folds = [state_of(part) for part in parts]
    shapes = {(fold.weights.kind, fold.weights.n_chain, fold.weights.n_draw) for fold in folds}
    if len(shapes) > 1:
        raise InputError(
            f"Every fold must have the same chains and draws, got {sorted(shapes)} as (kind, "
            "chains, draws). Make `learner` sample with the same settings in every fold."
        )
    families = {getattr(f, "family", "classes").removesuffix(" before censoring") for f in folds}
    if len(families) > 1:
        raise InputError(
            f"Every fold must have the same family, got {sorted(families)}. Make `learner` give "
            "the outcome the same distribution in every fold."
        )
    pieces = [Piece(f, np.arange(len(test)), test) for f, test in zip(folds, tests, strict=True)]
    whole = interleaved(pieces, obs)
    if whole.follows_action:
        lows, highs = zip(*(fold.domain.span for fold in folds), strict=True)
        domain = replace(folds[0].domain, span=(min(lows), max(highs)))
        whole = replace(whole, source=_FoldResponses(folds, tests), domain=domain)  # type: ignore[call-arg]
    warnings = tuple(dict.fromkeys(message for fold in folds for message in fold.warnings))
    metadata |= {"warnings": warnings, "inputs": folds[0].inputs, "draw_labels": None}
    return as_public(replace(whole, **metadata))


@dataclass(frozen=True, eq=False)
class _FoldResponses(ResponseSource):
    """Actions are held as the first fold holds them; another may number its levels otherwise."""

    folds: list[ResponseState]
    tests: list[np.ndarray]

    @cached_property
    def facts(self) -> Facts:
        return joint_facts([fold.source.facts for fold in self.folds])

    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        pieces, first = [], self.folds[0].domain
        for fold, test in zip(self.folds, self.tests, strict=True):
            share = slice(*map(int, np.searchsorted(test, [rows.start, rows.stop])))
            at = test[share] - rows.start
            own = fold.domain.read_rows(first.labels(actions[at]), unlabelled(len(at)), "An action")
            pieces.append(Piece(fold.under(own, share), np.arange(len(at)), at))
        return interleaved(pieces, unlabelled(len(actions)))

    def are_alike(self, one: int, other: int) -> np.ndarray:
        parts = [fold.source.are_alike(one, other) for fold in self.folds]
        return np.hstack(parts)[np.argsort(np.hstack(self.tests))]  # type: ignore[arg-type]
