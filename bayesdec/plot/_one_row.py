"""What the plots of a single row share."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesdec._base.errors import InputError
from bayesdec._base.labels import position_of, positions
from bayesdec._predictive.scored import Part, Scored


def find_row(obs: pd.Index, row: Hashable | None) -> tuple[int, Hashable]:
    """Return the position and the label of the row to plot."""
    row = obs[0] if row is None and len(obs) == 1 else row
    if row is None:
        raise InputError(f"The decision has {len(obs):,} rows. Say which to plot, with `row`.")
    i = position_of(row, obs, "`row`", "rows")
    if (positions(obs, [row]) == 0).sum() > 1:
        raise InputError(f"Several rows are labelled {row!r}. Give the rows a unique index.")
    return i, row


def band_title(prediction: Scored, otherwise: str) -> str:
    """Say why no uncertainty is drawn, if none is."""
    if prediction.weights.kind == "point":
        return "point estimate, without uncertainty"
    return otherwise if prediction.has_uncertainty else "simulated outcomes, without uncertainty"


def excess_over(part: Part, by_draw: np.ndarray) -> np.ndarray:
    """Subtract the last of a row's losses (1, action, sample) from the others, in equal draws."""
    draws = part.weights.resampled(by_draw)[0]
    with np.errstate(invalid="ignore"):
        return draws[:-1] - draws[-1]
