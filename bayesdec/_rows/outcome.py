"""What the training table tells of the observed outcome: its own labels, and its own scale."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesdec._base.errors import listing, warn

_TRIED, _FEWEST = 200, 8  # rows on which a scale is sought, and distinct values that show one
_STRAIGHT = 1 - 1e-10  # the correlation of points on a line


def is_outcome(column: pd.Series, observed: np.ndarray) -> bool:
    """Tell whether a column is the observed outcome, under any labels."""
    return np.array_equal(pd.factorize(column)[0], pd.factorize(observed.ravel())[0])


def warn_of_other_order(frame: pd.DataFrame, observed: np.ndarray, outcomes: pd.Index) -> None:
    """Warn if a column holds the outcome under these very names, but for other classes."""
    if not all(isinstance(label, str) for label in outcomes):
        return
    if observed.size != len(frame) or not np.isin(observed, np.arange(len(outcomes))).all():
        return
    classes, first = np.unique(observed.ravel().astype(int), return_index=True)
    orders = {
        name: list(column.iloc[first])
        for name, column in frame.items()
        if all(isinstance(label, str) and label in outcomes for label in column.iloc[first])
        if is_outcome(column, observed)
    }
    if len(classes) > 1 and orders and list(outcomes[classes]) not in orders.values():
        name, order = next(iter(orders.items()))
        warn(
            f"`outcomes` names the model's classes {listing(classes)} as "
            f"{listing(outcomes[classes])}, but in column {name!r} of `inputs` the same rows are "
            f"{listing(order)}. Unless that column means something else, put `outcomes` in this "
            "order: as it is, every cost goes to the wrong class."
        )


def sources_of(frame: pd.DataFrame, observed: np.ndarray) -> dict[Hashable, str]:
    """Find the columns that a real outcome was made from, and how; none if one equals it."""
    if observed.size != len(frame):
        return {}
    rows = slice(None, None, max(1, len(frame) // _TRIED))
    y = observed.ravel()[rows].astype(float)
    if len(np.unique(y)) < _FEWEST or not (y % 1).any():
        return {}
    found = {}
    for name, column in frame.iloc[rows].select_dtypes(["integer", "floating"]).items():
        x = column.to_numpy(float, na_value=np.nan)
        with np.errstate(all="ignore"):
            if np.allclose(x, y, rtol=1e-6, atol=0):
                return {}
            if _lie_on_a_line(x, y):
                found[name] = f"{name!r} shifted or rescaled"
            elif _lie_on_a_line(np.log(x), y) or _lie_on_a_line(x, np.exp(y)):
                found[name] = f"a logarithm of {name!r}"
    return found


def warn_of_other_scale(target: str, name: Hashable, how: str) -> None:
    """Say that decisions will not be in the units of the column."""
    remedy = (
        "observe the column itself under pm.LogNormal, in place of a Normal on its logarithm"
        if "logarithm of" in how
        else "observe the column itself, and scale the model's mean and spread back to it"
    )
    warn(
        f"The outcome {target!r} is {how}, so forecasts, losses, cuts and `observed` are on that "
        f"scale, and not in the units of {name!r}. To decide in those, {remedy}. If you mean this "
        "scale, add its values to `inputs` as a column."
    )


def _lie_on_a_line(x: np.ndarray, y: np.ndarray) -> bool:
    return bool(abs(np.corrcoef(x, y)[0, 1]) > _STRAIGHT)
