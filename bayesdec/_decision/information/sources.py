"""Reading what may be learnt: anything that has one value per draw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_floats
from bayesdec._base.errors import InputError, listing
from bayesdec._base.tables import to_pandas
from bayesdec._base.wording import counted
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.weights import Weights
from bayesdec._predictive.weights_input import (
    draw_labels,
    require_same_order,
    sample_dims,
    warn_if_reordered,
)

_MOST_INPUTS = 8


def read_inputs(given: Any, prediction: Scored, name: str) -> np.ndarray:
    """Return the inputs that vary, (sample, input)."""
    weights, arrays = prediction.weights, []
    for part in _parts(given, weights):
        require_same_order(draw_labels(part), prediction.hypotheses, name)
        arrays.append(_by_draw(part, weights, name))
    size = sum(x.shape[1] for x in arrays)
    if not size:
        raise InputError(f"{name} is empty. Give a value for each draw.")
    if weights.kind == "sampled" and size > _MOST_INPUTS:
        raise InputError(
            f"{name} has {size:,} values for each draw, but the regression takes at most "
            f"{_MOST_INPUTS}. Pass fewer, or a summary of them such as a study's estimate."
        )
    x = np.column_stack(arrays).astype(float)
    if not np.isfinite(x).all():
        draws = listing(np.flatnonzero(~np.isfinite(x).all(axis=1)))
        raise InputError(f"{name} is missing (NaN) or infinite in draws {draws}.")
    return x[:, np.ptp(x[weights.values()[0] > 0], axis=0) > 0]


def _parts(given: Any, weights: Weights) -> list[Any]:
    given = to_pandas(given)
    if isinstance(given, Mapping):
        return list(given.values())
    if isinstance(given, list | tuple) and all(
        isinstance(part, xr.DataArray) or np.size(part) >= weights.n_sample for part in given
    ):
        return list(given)
    return [given]


def _by_draw(value: Any, weights: Weights, name: str) -> np.ndarray:
    """Put the draws first, chains end to end, and everything else second."""
    n_chain, n_draw, n_sample = weights.n_chain, weights.n_draw, weights.n_sample
    samples = sample_dims(value) if isinstance(value, xr.DataArray) else []
    values = as_floats(value.transpose(*samples, ...) if samples else value, name)
    is_flat = len(samples) == 1 or isinstance(value, pd.Series | pd.DataFrame)
    # A decision of one chain may have been made from several, laid end to end.
    is_by_chain = not is_flat and (
        values.shape[:2] == (n_chain, n_draw)
        or (n_chain == 1 and np.prod(values.shape[:2]) == n_sample and len(values) < n_sample**0.5)
    )
    if not is_by_chain and (len(samples) == 2 or values.shape[:1] != (n_sample,)):
        raise InputError(
            f"{name} has shape {values.shape}, but needs a value for each of the decision's "
            f"{n_sample:,} draws ({counted(n_chain, 'chain')} of {n_draw:,}), in their order and "
            "on its first axes."
        )
    warn_if_reordered(value, name)
    return values.reshape(n_sample, values.size // n_sample)
