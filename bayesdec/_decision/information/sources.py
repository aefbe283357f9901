"""Reading what may be learnt: anything that has one value per draw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesdec._base.errors import InputError, listing
from bayesdec._base.tables import to_pandas
from bayesdec._predictive.draw_arrays import read_draws
from bayesdec._predictive.scored import Scored

_MOST_INPUTS = 8


def read_inputs(given: Any, prediction: Scored, name: str) -> np.ndarray:
    """Return the inputs that vary, (sample, input)."""
    weights = prediction.weights
    arrays = [_by_draw(part, prediction, name) for part in _parts(given, weights.n_sample)]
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


def _parts(given: Any, n_sample: int) -> list[Any]:
    given = to_pandas(given)
    if isinstance(given, Mapping):
        return list(given.values())
    if isinstance(given, list | tuple) and all(
        isinstance(part, xr.DataArray) or np.size(part) >= n_sample for part in given
    ):
        return list(given)
    return [given]


def _by_draw(value: Any, prediction: Scored, name: str) -> np.ndarray:
    """Put the draws first, in the decision's order, and everything else second."""
    draws, shape = prediction.draws, np.shape(value)[:2]
    # A decision of one chain may have been made from several, laid end to end.
    by_chain = len(shape) == 2 and np.prod(shape) == draws.n_sample
    by_chain &= shape == draws[:2] or (by_chain and shape[0] < shape[1])
    array = read_draws(value, name, by_chain=bool(by_chain))
    return array.paired_with(draws, prediction.weights, name).reshape(draws.n_sample, -1)
