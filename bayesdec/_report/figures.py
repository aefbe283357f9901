"""A report's figures, as images inside the page.

They hold no label of the user's, which the page's own text shows in any script and at any length.
"""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesdec._core.numerics.stats import bars

_BLUE, _RED = "#0072B2", "#D55E00"
_FONT = {"color": "black", "size": 12, "family": "DejaVu Sans", "weight": "normal", "usetex": False}
_BANDS = {"under 60%": 0.0, "60 to 90%": 0.6, "90 to 99%": 0.9, "99% or more": 0.99}


def total(draws: np.ndarray, expected: float, label: str, *, marks_losses: bool) -> str:
    """Draw the simulations of a sum over the rows."""
    ax = _axes()
    at, width = bars(draws)
    is_loss = (draws < 0) & marks_losses
    for own, shade in ((is_loss, _RED), (~is_loss, _BLUE)):
        centres, counts = np.unique(at[own], return_counts=True)
        ax.bar(centres, counts / len(draws), width, color=shade)
    ax.axvline(expected, color="black", linestyle="--", linewidth=1.5)
    if marks_losses:
        ax.axvline(0, color="grey", linewidth=0.8)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _finished(ax, label, "chance")


def histogram(values: np.ndarray, label: str) -> str:
    """Count the rows by some number."""
    ax = _axes()
    at, width = bars(values)
    ax.bar(*np.unique(at, return_counts=True), width, color=_BLUE)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _finished(ax, label, "how many")


def sureness(chance_best: np.ndarray) -> str:
    """Count the rows by the chance that their action is the best one."""
    bands = np.searchsorted(list(_BANDS.values()), chance_best, side="right") - 1
    counts = np.bincount(bands, minlength=len(_BANDS))
    ax = _axes()
    drawn = ax.barh(list(_BANDS), counts, color=[_RED, "#E69F00", "#56B4E9", _BLUE])
    ax.bar_label(drawn, [f"{count:,}" for count in counts], padding=3)
    ax.set_xlim(0, 1.25 * counts.max())
    return _finished(ax, "how many", "chance of being best", are_whole=True)


def _axes() -> Axes:
    """Give axes that pyplot does not know of, styled without touching its global settings."""
    figure = Figure(figsize=(5.2, 3.1), layout="constrained", facecolor="white", linewidth=0)
    ax = figure.subplots(subplot_kw={"facecolor": "white"})
    ax.spines[:].set(color="black", linewidth=0.8, visible=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(
        colors="black",
        direction="out",
        length=3.5,
        width=0.8,
        pad=3.5,
        bottom=True,
        left=True,
        top=False,
        right=False,
    )
    ax.tick_params(labelsize=12)
    ax.minorticks_off()
    ax.grid(visible=False)
    return ax


def _finished(ax: Axes, xlabel: str, ylabel: str, *, are_whole: bool = False) -> str:
    """Label the axes, and return the figure as a data URL."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=are_whole))
    ax.xaxis.set_major_formatter(lambda x, _: f"{x + 0.0:,.12g}".replace("-", "−"))
    image = io.BytesIO()
    for text in ax.findobj(Text):
        text.set(**_FONT)
    figure: Any = ax.figure
    figure.set_dpi(200)
    FigureCanvasAgg(figure).print_png(image, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
