"""A formula's terms as plain data, for a file."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._inference.bambi.compat import factors_of, plain_reading
from bayesdec._rows.formula import Product
from bayesdec._rows.made_up import made_up_table
from bayesdec._rows.raw.columns import Columns
from bayesdec._rows.raw.formulas import Formulas
from bayesdec._rows.readings import Constant, Reading

_ROWS = 200  # that are made up, to find a formula and to try it


def as_product(term: Any, frame: pd.DataFrame) -> Product | None:
    """Express a term by readings, if it is of the listed formulas. The caller checks the result."""
    if not set(frame) & term.var_names:
        return Product([[Constant(float(np.ravel(term.eval_new_data(frame))[0]))]])
    factors = []
    for part in factors_of(term):
        plain = plain_reading(part, frame)
        factor = (
            [plain]
            if plain
            else _as_formulas(part, frame[[n for n in frame if n in part.var_names]])
        )
        if factor is None:
            return None
        factors.append(factor)
    return Product(factors)


def _as_formulas(part: Any, frame: pd.DataFrame) -> list[Reading] | None:
    """Find each of its columns' formula on made-up rows, and try that far outside their range.

    Within the range, ``np.clip(x, 0, 100)`` may be just x.
    """
    if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    # Fractions keep the made-up values from being whole, and so from being few.
    ends = frame.astype(float).agg(["min", "max", "mean"])
    ends.loc["mean"] = ends.loc["min"] + (ends.loc["max"] - ends.loc["min"]) / np.pi
    near = pd.DataFrame(made_up_table(dict(ends.items()), {}, _ROWS))
    rng = np.random.default_rng(0)
    far = near * rng.choice([-1, 1], near.shape) * 10 ** rng.uniform(-6, 6, near.shape)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            values, beyond = (
                np.asarray(part.eval_new_data(rows), float).reshape(_ROWS, -1)
                for rows in (near, far)
            )
    except Exception:  # a formula may call anything
        return None
    if not np.isfinite(values).all() or not np.ptp(values, axis=0).all():
        return None
    searches = [Formulas(Columns(near), column) for column in values.T]
    found = [search.of_one_column() or search.of_two_columns() for search in searches]
    if not all(found):
        return None
    readings = [each[0] for each in found]
    ours = Product([readings]).matrix(far)
    allowed = 1e-6 * np.abs(values).max(axis=0)
    return readings if np.isclose(ours, beyond, 1e-3, allowed, equal_nan=True).all() else None
