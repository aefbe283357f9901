"""Reading a prediction as a set of possible truths, and priors over them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_weights
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import as_vector, match_labels, numbers_by_row
from bayesdec._core.numerics.lattice import cell_bounds, on_lattice
from bayesdec._core.tables import axis_names
from bayesdec._predictions.classes.prevalence import warn_if_far
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.responses.response import AnyPredictive, read_prediction
from bayesdec._predictions.state import PredictionState

_OFF_GRID = 0.05  # prior mass beyond the grid that earns a warning


def read_truth(truth: object, weights: ArrayLike | None) -> tuple[Any, np.ndarray]:
    """Validate a `truth` argument; return its state, and each row's share of the risk."""
    truth = read_prediction(truth, "truth")
    if not truth.n_obs:
        raise InputError("`truth` has zero rows, so no risk is defined. Pass at least one.")
    shares = np.full(truth.n_obs, 1 / truth.n_obs)
    if weights is not None:
        shares = as_weights(numbers_by_row(weights, truth.obs, "`weights`"), "`weights`")
    if isinstance(truth, PredictiveState):
        p = truth.average().probability  # which names the rows that have no valid distribution
        if truth.source.facts.prevalence is not None:
            remedy = (
                "For the risk at another prevalence, give bd.prevalence_risk the predictive as it "
                "was before with_prevalence."
            )
            warn_if_far(truth, shares @ p, 1 / (shares @ shares), "The truth", remedy)
    return truth, shares


def truth_labels(truth: PredictionState) -> pd.Index:
    """Label a predictive's hypotheses: by their parameters, or else by number."""
    return pd.RangeIndex(truth.n_sample) if truth.hypotheses is None else truth.hypotheses


def read_prior(prior: Any, truths: pd.Index) -> np.ndarray:
    """Return the probability of each truth."""
    if isinstance(prior, AnyPredictive):
        prediction = read_prediction(prior)
        weights, labels = prediction.weights.shared("A prior"), prediction.hypotheses
        prior = weights if labels is None else pd.Series(weights, labels)
    elif isinstance(getattr(type(prior), "posterior", None), property):  # a GridFit
        prior = prior.posterior
    if _is_distribution(prior) or (
        isinstance(prior, Mapping) and prior and all(map(_is_distribution, prior.values()))
    ):
        return as_weights(_mass_on_grid(prior, truths), "The prior on these truths")
    if isinstance(prior, Mapping):
        prior = pd.Series(list(prior.values()), pd.Index(list(prior), tupleize_cols=False))
    if {"obs", "outcome", "action", "rule"} & set(axis_names(prior)) - set(truths.names):
        raise InputError(f"`prior` runs along {axis_names(prior)}, but needs a weight per truth.")
    column, index = as_vector(prior, "`prior`")
    if len(column) != len(truths):
        raise InputError(f"`prior` has {len(column)} weights, but there are {len(truths)} truths.")
    weights = as_weights(column, "`prior`")
    if index is None:
        return weights
    if index.nlevels > 1 and None not in index.names and set(index.names) == set(truths.names):
        index = index.reorder_levels(truths.names)  # type: ignore[attr-defined]
    if index.equals(truths):
        return weights
    return weights[match_labels(index, truths, "`prior`", "truths")]


def _is_distribution(prior: object) -> bool:
    return hasattr(prior, "pdf") or hasattr(prior, "pmf")


def _mass_on_grid(prior: Any, truths: pd.Index) -> np.ndarray:
    frame = truths.to_frame(index=False)
    if isinstance(truths, pd.RangeIndex) and not _is_discrete(prior):
        frame = frame.astype(str)
    if any(dtype.kind not in "iuf" for dtype in frame.dtypes):
        raise InputError(
            "A distribution can serve as the prior only if the truths are labelled by parameter "
            f"values, but they are {listing(truths)}. Pass one weight per truth."
        )
    columns = [frame.iloc[:, i].to_numpy() for i in range(frame.shape[1])]
    varying = [i for i, column in enumerate(columns) if np.ptp(column) > 0] or [0]
    regular = on_lattice(columns)
    if isinstance(prior, Mapping):
        names = list(frame.columns)
        wanted = [name for i, name in enumerate(names) if i in varying or name in prior]
        match_labels(prior, wanted, "`prior`", "parameters")
        masses = [_mass(prior[name], columns[names.index(name)], regular) for name in wanted]
        return np.prod(masses, axis=0)
    if len(varying) == 1:
        return _mass(prior, columns[varying[0]], regular)
    if getattr(prior, "dim", 1) != len(varying):
        raise InputError(
            f"The truths vary in {listing(frame.columns[varying])}. Pass a distribution of "
            f"dimension {len(varying)}, or a mapping from each parameter to a distribution."
        )
    widths = [np.ptp(cell_bounds(columns[i]), axis=0) for i in varying if regular]
    return prior.pdf(np.column_stack([columns[i] for i in varying])) * np.prod(widths, axis=0)


def _is_discrete(distribution: Any) -> bool:
    # SciPy's newer classes have both methods; a continuous one's pmf is zero everywhere.
    if hasattr(distribution, "pdf") and hasattr(distribution, "pmf"):
        return bool(distribution.pmf(distribution.median()) > 0)
    return hasattr(distribution, "pmf")


def _mass(distribution: Any, values: np.ndarray, regular: bool) -> np.ndarray:
    if _is_discrete(distribution):
        return distribution.pmf(values)
    if not regular or not np.ptp(values):
        return distribution.pdf(values)
    low, high = np.clip(cell_bounds(values), *distribution.support())
    outside = 1 - (distribution.cdf(high.max()) - distribution.cdf(low.min()))
    if outside > _OFF_GRID:
        warn(f"{outside:.0%} of the prior lies beyond the grid of truths, and is ignored.")
    density = distribution.pdf(values)
    if np.isinf(density).any():
        return distribution.cdf(high) - distribution.cdf(low)
    return density * (high - low)
