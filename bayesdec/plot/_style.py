"""What figures share: axes, colours, labels that stay text, and the choice of a single row."""

from collections.abc import Hashable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesdec._core.errors import InputError
from bayesdec._core.labels import position_of, positions
from bayesdec._predictions.state import Part, PredictionState

# Okabe and Ito's palette, which stays distinct under colour blindness.
_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#F0E442", "#56B4E9", "#000000")
_MARKERS = "os^DvPX*<>p"
_DASHES = ("-", "--", "-.")
_LONGEST = 60
GREY, ACCENT, PALE = "#777777", _COLORS[4], _COLORS[6]


def axes(ax: Axes | None) -> Axes:
    """Return the given axes, or those of a new figure."""
    return plt.subplots(figsize=(7, 4.8), layout="constrained")[1] if ax is None else ax


def color(i: int) -> str:
    """Return the colour of the i-th series."""
    return _COLORS[i % len(_COLORS)]


def marker(i: int) -> str:
    """Return the marker of the i-th series."""
    return _MARKERS[i % len(_MARKERS)]


def line(i: int) -> dict[str, Any]:
    """Return the style of the i-th line."""
    return {"color": color(i), "linestyle": _DASHES[i % len(_DASHES)]}


def text(label: object, longest: int = _LONGEST) -> str:
    """Keep matplotlib from reading a label as mathematics, or hiding it from the legend.

    One that would leave no room for the plot loses its middle.
    """
    shown = str(label)
    if len(shown) > longest:
        shown = f"{shown[: longest // 2]}…{shown[-(longest // 2) :]}"
    shown = shown.replace("$", r"\$")
    return " " + shown if shown.startswith("_") else shown


def short(label: object) -> str:
    """Do the same for a label beside an axis."""
    return text(label, _LONGEST // 2)


def find_row(obs: pd.Index, row: Hashable | None) -> tuple[int, Hashable]:
    """Return the position and the label of the row to plot."""
    row = obs[0] if row is None and len(obs) == 1 else row
    if row is None:
        raise InputError(f"There are {len(obs):,} rows. Say which to plot, with `row`.")
    i = position_of(row, obs, "`row`", "rows")
    if (positions(obs, [row]) == 0).sum() > 1:
        raise InputError(f"Several rows are labelled {row!r}. Give the rows a unique index.")
    return i, row


def band_title(prediction: PredictionState, otherwise: str) -> str:
    """Say why no uncertainty is drawn, if none is."""
    if prediction.weights.kind == "point":
        return "point estimate, without uncertainty"
    return otherwise if prediction.has_uncertainty else "simulated outcomes, without uncertainty"


def excess_over(part: Part, by_draw: np.ndarray) -> np.ndarray:
    """Subtract the last of a row's losses (1, action, sample) from the others, in equal draws."""
    draws = part.weights.resampled(by_draw)[0]
    with np.errstate(invalid="ignore"):
        return draws[:-1] - draws[-1]
