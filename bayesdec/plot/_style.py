"""What all figures share: axes, colours, and labels that stay text."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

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


def text(label: Any, longest: int = _LONGEST) -> str:
    """Keep matplotlib from reading a label as mathematics, or hiding it from the legend.

    One that would leave no room for the plot loses its middle.
    """
    shown = str(label)
    if len(shown) > longest:
        shown = f"{shown[: longest // 2]}…{shown[-(longest // 2) :]}"
    shown = shown.replace("$", r"\$")
    return " " + shown if shown.startswith("_") else shown


def short(label: Any) -> str:
    """Do the same for a label beside an axis."""
    return text(label, _LONGEST // 2)
