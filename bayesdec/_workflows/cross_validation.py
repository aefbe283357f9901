"""K-fold cross-validation that refits the MLE, the MAP and the posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.blocks import progress
from bayesdec._core.errors import InputError, first_line, holding_warnings, listing, warn
from bayesdec._core.labels import (
    as_column,
    factorize,
    row_index,
    row_order,
    unlabelled,
)
from bayesdec._core.result import state_of, wrap
from bayesdec._core.tables import Table, in_order, rows_of, to_pandas
from bayesdec._models.fit import Fit
from bayesdec._predictions.cases import for_rows, is_counts
from bayesdec._predictions.responses.domain import Do
from bayesdec._scoring.base_fit import fit_options
from bayesdec._workflows.folds import join_folds


def cross_validate(
    learner: Any,
    data: Any,
    observed: ArrayLike,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    new_groups: str | Mapping[Any, str] = "error",
    do: Do | None = None,
    random_seed: int | np.random.Generator | None = None,
) -> dict[str, Any]:
    """Predict each row from a fit that did not see it, by Bayes, MAP and MLE.

    An estimate that some fold lacks is left out, with a warning. Each fold has its own
    posterior, so results that join the rows, such as ``total_loss``, are refused. A real outcome or
    an unbounded count gives forecasts, unless the fit names `outcomes`. So does a Binomial whose
    `observed` is one column of successes in several trials.

    Parameters
    ----------
    learner : callable or estimator
        ``learner(data, observed)`` gets one fold's training rows and returns a `Fit`; any
        scaling belongs inside it. Or one of `bayesdec.estimators`, which is cloned.
    data : DataFrame, array, or mapping of arrays
        All rows, in the form that the fit's ``candidates`` takes.
    observed : array_like of shape (obs,), or DataFrame
        Outcome labels, a table of their counts, or numbers. Forecasts come in their units.
    cv : int, scikit-learn splitter or iterable of splits, default 5
        Each row must be tested exactly once. A number makes that many shuffled folds. They are
        stratified by class if `observed` holds labels, and by rank if it holds numbers that are
        mostly distinct.
    groups : array_like of shape (obs,), optional
        Rows of one group stay in one fold, and `compare` clusters its errors by group.
    new_groups : {"error", "marginalize"}, default "error"
        As in `Fit.predictive`.
    do : str or mapping, optional
        As in `Fit.predictive`, to judge a policy on rows that it did not learn from.
    random_seed : int or Generator, optional
        Seeds the shuffle.

    Returns
    -------
    dict of str to Predictive, Forecast or Response
        For `compare`, with the rows in their original order.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm
    >>> def learner(data, y):
    ...     with pm.Model() as model:
    ...         pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=y)
    ...     return bd.fit_grid(model, bd.grid(p=np.linspace(0, 1, 101)))
    >>> y = [0, 0, 0, 1] * 2
    >>> held_out = bd.cross_validate(learner, np.zeros((8, 1)), y, cv=2, random_seed=0)
    >>> [round(p.mean().values[0, 1].item(), 2) for p in held_out.values()]
    [0.38, 0.33, 0.25]
    """
    if not callable(learner) and not hasattr(learner, "fit"):
        raise InputError(
            f"`learner` must be a function (data, observed) → Fit, or an estimator; got "
            f"{type(learner).__name__}. Wrap the code that builds and samples your model in one."
        )
    is_mapping = isinstance(data, Mapping)
    tables = {name: to_pandas(t) for name, t in (data if is_mapping else {"data": data}).items()}
    observed = to_pandas(observed)
    labelled = (row_index(each) for each in (*tables.values(), observed))
    obs = next((found for found in labelled if found is not None), None)
    labels, codes, obs = _read_observed(observed, obs)
    tables = {name: _aligned(table, obs, f"`{name}`") for name, table in tables.items()}
    if groups is not None:
        groups = factorize(_aligned(groups, obs, "`groups`"), obs, "`groups`")[0]
    if isinstance(cv, int | np.integer):
        codes = _strata(labels, codes, int(cv))
    if isinstance(random_seed, np.random.Generator):
        random_seed = int(random_seed.integers(2**32))
    folds = _folds(cv, codes, groups, random_seed)

    def part(rows: np.ndarray) -> Any:
        taken = {name: rows_of(table, rows) for name, table in tables.items()}
        return taken if is_mapping else taken["data"]

    results: list[dict] = []
    gives_numbers = False
    censoring = np.tile([-np.inf, np.inf], (len(obs), 1))  # known to the folds that train on a row
    notes: list[str] = []
    with progress(len(folds), "Cross-validating", "fold") as bar:
        for train, test in folds:
            fit = _fit(learner, part(train), rows_of(labels, train))
            options = fit_options(fit, new_groups, _of_rows(do, obs, test))
            with holding_warnings() as held:
                if not results and isinstance(fit, Fit) and not is_counts(labels):
                    gives_numbers = not state_of(fit).has_classes()
                if gives_numbers:
                    fit = wrap(Fit, state_of(fit).in_units_of(np.asarray(rows_of(labels, train))))
                    if (bounds := state_of(fit).censoring_in_units()) is not None:
                        censoring[train] = for_rows(bounds, len(train))
                if results and "marginal_map" in results[0]:
                    options["using"] = list(results[0])
                results.append(
                    (fit.forecasts if gives_numbers else fit.candidates)(part(test), **options)
                )
            notes += dict.fromkeys(held)
            bar.update()
    for note in dict.fromkeys(notes):
        warn(f"In {notes.count(note)} of {len(folds)} folds: {note}")
    tests = [test for _, test in folds]
    shared = [name for name in results[0] if all(name in result for result in results)]
    metadata = {"groups": groups, "censoring": None if np.isinf(censoring).all() else censoring}
    return {
        name: join_folds([result[name] for result in results], tests, obs, **metadata)
        for name in shared
    }


def _read_observed(observed: Any, obs: pd.Index | None) -> tuple[Any, np.ndarray, pd.Index]:
    """Return the outcomes in the order of the rows, each row's stratum, and the rows' labels."""
    if is_counts(observed):
        obs = unlabelled(len(observed)) if obs is None else obs
        return _aligned(observed, obs, "`observed`"), np.zeros(len(obs), int), obs
    column, index = as_column(observed, "`observed`")
    obs = unlabelled(len(column)) if obs is None else obs
    codes, distinct = factorize(column, index, "`observed`")
    order = row_order(index, len(column), obs, "`observed`")
    labels = column.iloc[order] if isinstance(column, pd.Series) else np.asarray(column)[order]
    if labels.dtype == object and not isinstance(labels, pd.Series):
        labels = pd.Index(distinct, tupleize_cols=False).to_numpy()[codes][order]
    return labels, codes[order], obs


def _aligned(table: Any, obs: pd.Index, name: str) -> Any:
    if not hasattr(table, "iloc") and not isinstance(table, xr.DataArray):
        table = np.atleast_1d(table)
    table = in_order(table, ("obs", *[None] * (table.ndim - 1)))
    return rows_of(table, row_order(row_index(table), len(table), obs, name))


def _of_rows(do: Do | None, obs: pd.Index, rows: np.ndarray) -> Do | None:
    """Keep some rows' share of any values that named actions give by row."""
    if not isinstance(do, Mapping) or not all(isinstance(own, Mapping) for own in do.values()):
        return do

    def share(value: object, name: str) -> object:
        value = to_pandas(value)
        return np.asarray(_aligned(value, obs, name))[rows] if np.ndim(value) else value

    return {
        action: {column: share(v, f"do[{action!r}][{column!r}]") for column, v in own.items()}
        for action, own in do.items()
    }


def _fit(learner: Any, data: Table, labels: object) -> Any:
    from sklearn.base import clone

    fit = clone(learner).fit(data, labels) if hasattr(learner, "fit") else learner(data, labels)
    if not hasattr(fit, "candidates"):
        raise InputError(
            f"`learner` must give a Fit or a bayesdec estimator, got {type(fit).__name__}. Return "
            "bd.sample(model), or wrap a classifier in bd.estimators.BayesianBootstrap."
        )
    return fit


def _strata(labels: object, codes: np.ndarray, size: int) -> np.ndarray:
    """Keep the labels, unless they are numbers too varied to fill `size` folds: then use ranks."""
    values = np.asarray(labels)
    counts = np.bincount(codes)
    if values.ndim > 1 or values.dtype.kind not in "iuf" or len(counts) < 3 or counts.min() >= size:
        return codes
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return np.minimum(ranks // max(size, 1), max(len(codes) // max(size, 1) - 1, 0))


def _folds(
    cv: object, codes: np.ndarray, groups: Any, seed: int | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    from sklearn import model_selection

    every = np.arange(len(codes))
    try:
        if isinstance(cv, int | np.integer):
            kind = "StratifiedKFold" if groups is None else "StratifiedGroupKFold"
            cv = getattr(model_selection, kind)(cv, shuffle=True, random_state=seed)
        splits = model_selection.check_cv(cv).split(every[:, None], codes, groups)
        folds = [(every[train], np.sort(every[test])) for train, test in splits]
    except (ValueError, IndexError) as error:
        raise InputError(f"`cv` cannot split these rows: {first_line(error)}") from error
    tested = np.bincount(np.concatenate([test for _, test in folds]), minlength=len(codes))
    if (tested != 1).any():
        raise InputError(
            f"`cv` must test each row exactly once, but does not for the rows at positions "
            f"{listing(np.flatnonzero(tested != 1))}. Use a K-fold splitter."
        )
    unit = every if groups is None else groups
    if any(np.isin(unit[test], unit[train]).any() for train, test in folds):
        raise InputError(
            "`cv` puts a row, or a group, on both sides of a split. With `groups`, use a splitter "
            "that respects them, such as GroupKFold."
        )
    return folds
