"""A route's answers for its check rows, by which a saved fit shows that it is intact."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesdec._base.errors import holding_warnings
from bayesdec._predictive.source import ALL
from bayesdec._program.marginal import NewGroupSource
from bayesdec._program.source import block_of
from bayesdec._rows.made_up import Columns
from bayesdec._rows.reader import Reader, Rows
from bayesdec._serving.predictor import Predictor

_NODE = 0.5  # the standard normal value at which a new group's effects are read


def scores_of(
    columns: Columns, reader: Reader, predictor: Predictor, open_factors: list[str]
) -> Iterator[np.ndarray]:
    """Yield scores (obs, score, sample): of the rows, then as if each factor's group were new.

    Nothing is integrated, so a better rule of quadrature will not make an old file look damaged.
    """
    with holding_warnings():
        rows = reader.read_made_up(columns)
        variants = [rows, *(_with_new_group(rows, predictor, name) for name in open_factors)]
        sources = [predictor.predict(each).source for each in variants]
    for source in sources:
        yield _scores(source, len(rows.obs))


def answers_of(
    columns: Columns, reader: Reader, predictor: Predictor, open_factors: list[str]
) -> np.ndarray:
    """Reduce those scores, and any probabilities, to their mean and their first and last draw."""
    answers = []
    with np.errstate(all="ignore"):
        for scores in scores_of(columns, reader, predictor, open_factors):
            if not isinstance(predictor.labels, str):
                probabilities = block_of(predictor.scorer.family, scores).probabilities()
                scores = np.concatenate([scores, probabilities], axis=1)
            answers += [predictor.weights.mean(scores), scores[..., 0], scores[..., -1]]
    return np.concatenate(answers, axis=None)


def are_close(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> bool:
    """Tell whether two sets of answers agree, also in where they are NaN."""
    return ours.shape == theirs.shape and bool(
        np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
    )


def _with_new_group(rows: Rows, predictor: Predictor, name: str) -> Rows:
    index = np.full(len(rows.obs), float(predictor.scorer.layout.factors[name].size))
    return Rows(rows.arrays | {name: index}, rows.obs, rows.open_factors | {name})


def _scores(source: Any, n_obs: int) -> np.ndarray:
    if not isinstance(source, NewGroupSource):
        return source.scores(slice(0, n_obs))
    scores = np.array(_scores(source.base, n_obs))
    for part in source.parts:
        rows = np.flatnonzero(part.members)
        scores[rows] = part.conditional(rows, ALL)(np.full(part.size, _NODE))
    return scores
