"""What a test of a row's own outcome would save, if the action could wait for its result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import as_floats, of_choice
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import match_labels, positions
from bayesdec._core.matching import respelled
from bayesdec._core.tables import to_pandas
from bayesdec._decisions.loss.matrices.reading import read_sheet
from bayesdec._decisions.loss.matrices.tabular import mean_loss
from bayesdec._predictions.source import Average

_ROUNDING = 0.005  # of each probability, in their sum


def saving_by_test(
    average: Average, loss: np.ndarray, choice: np.ndarray, likelihood: np.ndarray
) -> np.ndarray:
    """Sum, over the results, what acting on each saves; `loss` is (1 or obs, outcome, action)."""
    saving = np.zeros(len(choice))
    for chance in likelihood.T:
        with np.errstate(divide="ignore"):
            joint = Average(average.probability * chance, average.log_probability + np.log(chance))
        expected = mean_loss(joint, loss)
        saving += of_choice(expected, choice) - expected.min(axis=1)
    return saving


def read_likelihood(given: Any, outcomes: pd.Index) -> np.ndarray:
    """Return P(result | outcome), (outcome, result), from a table, a mapping or an array."""
    given = to_pandas(given)
    if isinstance(given, xr.DataArray) and given.ndim == 2:
        given = (given.transpose("outcome", ...) if "outcome" in given.dims else given).to_pandas()
    if isinstance(given, Mapping):
        is_by_outcome = (positions(outcomes, respelled(given, outcomes)) >= 0).all()
        try:
            given = pd.DataFrame.from_dict(
                dict(given), orient="index" if is_by_outcome else "columns"
            )
        except ValueError as error:
            raise InputError(f"`likelihood` must give each outcome's results: {error}.") from error
    if isinstance(given, pd.DataFrame):
        is_numbered = isinstance(given.index, pd.RangeIndex) and len(given) == len(outcomes)
        given, index, results = read_sheet(given, "likelihood table", "result")
        labels = respelled(index, outcomes)
        is_missing = (positions(outcomes, labels) < 0).any()
        if is_missing and (positions(outcomes, results) >= 0).all():
            raise InputError("`likelihood` looks transposed: rows must be outcomes. Pass df.T.")
        if not (is_missing and is_numbered):
            given = given[match_labels(labels, outcomes, "`likelihood`", "outcomes")]
    values = as_floats(given, "`likelihood`").astype(float)
    if values.ndim != 2 or len(values) != len(outcomes) or not (values >= 0).all():
        raise InputError(
            f"`likelihood` needs a row for each of the outcomes {listing(outcomes)}, with the "
            f"probability of each result; got {listing(values.flat)} in the shape {values.shape}."
        )
    sums = values.sum(axis=1)
    if not (np.abs(sums - 1) <= _ROUNDING * values.shape[1]).all():
        is_transposed = np.allclose(values.sum(axis=0), 1)
        raise InputError(
            f"Each row of `likelihood` must sum to 1, but they sum to {listing(sums.round(4))}. "
            + (
                "It looks transposed: rows must be outcomes."
                if is_transposed
                else "Give every result's probability under that outcome, and not a percentage."
            )
        )
    return values / sums[:, None]
