"""Several models of the same rows: weighing them by their log score, and mixing them."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import label_index, match_labels, plain
from bayesdec._core.tables import to_pandas
from bayesdec._evaluation.score import log_scores, read_observed
from bayesdec._predictions.mixing import aligned, mixed
from bayesdec._predictions.responses.response import AnyPredictive, as_public, read_prediction
from bayesdec._predictions.state import order_like

_WHOLE = 1e-6  # by which weights may miss 1
_TINY = 1e-10  # a weight that the search treats as none
_CUT = "Stack the classes that forecast.cut(edges) makes, with `observed` cut alike by pd.cut."


def mix(models: Mapping[Any, AnyPredictive], weights: Mapping[Any, float] | ArrayLike) -> Any:
    """Average the predictions of several models, keeping the draws of each.

    A decision on the result counts the models' disagreement as uncertainty, and not as Monte Carlo
    error. Its draws are those of the models, end to end in their order, with a weight each.

    Parameters
    ----------
    models : mapping of name to Predictive, Forecast or Response
        Of the same rows and outcomes, which are matched by their labels. They may differ in their
        family and their number of draws.
    weights : mapping of name to float, Series or array_like
        They must sum to 1, as those of `stacking_weights` do. An array goes by position.

    Returns
    -------
    Predictive, Forecast or Response

    Examples
    --------
    >>> import bayesdec as bd
    >>> models = {"wary": bd.Predictive.from_point([0.6]), "calm": bd.Predictive.from_point([0.2])}
    >>> bd.mix(models, {"wary": 0.25, "calm": 0.75}).mean().values
    array([[0.7, 0.3]])
    """
    states = _read_models(models)
    shares = _read_weights(weights, list(states))
    parts = ", ".join(f"{plain(name)!r} ({s:.3g})" for name, s in zip(states, shares, strict=True))
    return as_public(mixed(aligned(states), shares, f"It mixes {parts}."))


def stacking_weights(
    models: Mapping[Any, AnyPredictive], observed: ArrayLike, *, taken: ArrayLike | None = None
) -> pd.Series:
    """Find the weights under which a mix of models gives the outcomes the highest log score.

    Parameters
    ----------
    models : mapping of name to Predictive, Forecast or Response
        Of rows that the models have not seen: held-out ones, or from ``fit.loo_predictive()``,
        ``fit.loo_forecast()`` or `cross_validate`. Training rows favour a model that overfits.
    observed : array_like of shape (obs,), or DataFrame
        As in `evaluate`.
    taken : array_like of shape (obs,), optional
        For responses: the action that each row got.

    Returns
    -------
    Series
        By name, summing to 1. Pass it to `mix`.

    Examples
    --------
    One row in four has the outcome, which an even mix of 10% and 40% predicts best:

    >>> import bayesdec as bd
    >>> low, high = (bd.Predictive.from_point([p] * 4) for p in (0.1, 0.4))
    >>> bd.stacking_weights({"low": low, "high": high}, [0, 0, 0, 1]).round(3).to_dict()
    {'low': 0.5, 'high': 0.5}
    """
    states = _read_models(models)
    parts = aligned(states)
    if parts[0].follows_action != (taken is not None):
        raise InputError(
            "`taken`, the action that each row got, is needed for responses, and only for them. "
            "Pass it if the predictions were made with `do`, and leave it out otherwise."
        )
    if taken is not None:
        parts = [part.under(part.domain.read_rows(taken, part.obs, "`taken`")) for part in parts]
    cases = read_observed(mixed(parts, np.full(len(parts), 1 / len(parts))), observed)
    logs = np.column_stack(
        [log_scores(p, cases.reordered(*order_like(p, parts[0], "A model"))) for p in parts]
    )
    if (is_open := ~(logs < np.inf).all(axis=0)).any():
        raise InputError(
            f"The models {listing(label_index(states)[is_open])} give some outcomes no finite "
            "density, and stacking needs one. A forecast has no density if it holds simulated "
            f"outcomes, or was saved without its draws. {_CUT}"
        )
    if parts[0].classes is None and len({part.is_count for part in parts}) > 1:
        raise InputError(
            "Some models forecast counts and others real numbers, whose log scores have different "
            f"units. {_CUT}"
        )
    is_impossible = cases.sum_by_row(parts[0].n_obs, np.isinf(logs).all(axis=1)) > 0
    problem, remedy = "Every model rules out the outcome", "Check `observed`, and its unit."
    refuse_rows(is_impossible, parts[0].obs, problem, remedy)
    densities = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights = best_mixture(densities, cases.mass / cases.mass.sum())
    return pd.Series(weights, label_index(states).rename("model"), name="weight")


def best_mixture(densities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Maximise the mean log of densities (case, model) @ weights. Cases count by their `shares`."""

    def pull(weights: np.ndarray) -> np.ndarray:
        return shares / (densities @ weights) @ densities

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # With this penalty, the best positive weights sum to 1 by themselves.
        return weights.sum() - shares @ np.log(densities @ weights), 1 - pull(weights)

    start = np.full(densities.shape[1], 1 / densities.shape[1])
    # Expectation-maximisation comes first, so that the search steps over no weight that matters.
    for _ in range(20):
        start = np.maximum(start * pull(start), _TINY)
    bounds, options = [(_TINY, 1)] * len(start), {"ftol": 1e-16, "maxiter": 1000}
    found = scipy.optimize.minimize(
        objective, start, jac=True, method="SLSQP", bounds=bounds, options=options
    ).x
    found = np.where(found < 10 * _TINY, 0.0, found)
    return found / found.sum()


def _read_models(models: object) -> dict[Hashable, Any]:
    if not isinstance(models, Mapping) or not models:
        raise InputError(
            "`models` must map names to predictions, as in {'a': fit.predictive(rows), ...}; got "
            f"{type(models).__name__}."
        )
    return {name: read_prediction(one, f"models[{name!r}]") for name, one in models.items()}


def _read_weights(given: Any, names: list[Hashable]) -> np.ndarray:
    given = to_pandas(given)
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
        given = given.iloc[match_labels(given.index, names, "`weights`", "models")]
    elif isinstance(given, Mapping):
        values = list(given.values())
        given = [values[at] for at in match_labels(given, names, "`weights`", "models")]
    elif isinstance(given, pd.Series) and set(names) == set(given.index):
        given = given[names]
    shares = as_floats(given, "`weights`").astype(float)
    if shares.shape != (len(names),) or not (shares >= 0).all():
        raise InputError(
            f"`weights` must give each of the models {listing(names)} one number that is not "
            f"negative or missing (NaN); got {listing(shares.flat)}."
        )
    if not abs(shares.sum() - 1) <= _WHOLE:
        raise InputError(
            f"`weights` must sum to 1, but {listing(shares)} sum to {shares.sum():.8g}. Divide "
            "them by that."
        )
    return shares / shares.sum()
