"""Logged rows: each got one action, with a known chance, and shows only that one's outcome."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import labels_by_row, number_or_by_row, plain, positions
from bayesdec._core.matching import Vocabulary
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.loss.loss import Loss
from bayesdec._decisions.loss.response import ResponseLoss
from bayesdec._decisions.state import DecisionState
from bayesdec._predictions.cases import Cases, Logged
from bayesdec._predictions.responses.domain import places
from bayesdec._predictions.responses.response import as_public

Propensity: TypeAlias = float | Mapping[Any, float] | ArrayLike

_ROUNDING = 0.005  # of each propensity, in their sum
_LOG_CHANCE = np.log(1e-6)  # of a coincidence that is ruled out
_FEW_ROWS, _SMALL_SHARE = 100, 0.1  # effective rows are too few if they are below both
_FAR_ERRORS, _FAR_SHARE = 4.0, 0.2  # by which an action's weights may miss the number of rows


def with_log(cases: Cases, loss: Loss, taken: object, propensity: object) -> Cases:
    """Add the actions that were taken, if and only if the action changes the outcome."""
    if not isinstance(loss, ResponseLoss):
        if taken is None and propensity is None:
            return cases
        raise InputError(
            "`taken` and `propensity` serve actions that change the outcome, but this prediction "
            "is the same under every action. Make it with `do`, or leave them out."
        )
    if loss.is_free:
        raise InputError(
            "A free action cannot be judged on logged rows, since none was given exactly that "
            "amount. Give the loss the amounts that were tried, as its `actions`."
        )
    if taken is None or propensity is None:
        raise InputError(
            "Each outcome followed one action, so judging needs `taken`, the action that each row "
            "got, and `propensity`, the chance that it had of getting it. Pass both to "
            "bd.evaluate, bd.compare or bd.gain_curve, as in taken=rows['arm'], propensity=0.5."
        )
    require_held_out(loss, cases)
    obs, labels = loss.response.obs, loss.actions.tolist()
    codes, distinct = labels_by_row(taken, obs, "`taken`")
    found = _located(distinct, labels, loss, "`taken`")
    chances = _read_propensity(propensity, found, codes, labels, loss)
    problem = "`propensity` is not above 0 and at most 1"
    remedy = "Give the probability of the action that each row got."
    refuse_rows(~((chances > 0) & (chances <= 1)), obs, problem, remedy)
    _require_earlier_values(loss, found[codes], labels)
    _warn_if_unbalanced(found[codes], chances, labels)
    # A row's trials all got its action, so they stand or fall together.
    group = cases.row if cases.group is None and cases.total > len(obs) else cases.group
    logged = Logged(labels, found[codes][cases.row], chances[cases.row])
    return replace(cases, logged=logged, group=group)


def require_held_out(loss: Any, cases: Cases) -> None:
    """Refuse the rows that the policy was learned from."""
    response = loss.response
    outcomes = np.bincount(cases.row, cases.count * cases.outcome, response.n_obs)
    if response.source.is_training(outcomes):
        raise InputError(
            "These are rows that the model was trained on, and judging on them flatters the "
            "policy. Use held-out rows, fit.loo_predictive(do=...), fit.loo_forecast(do=...) or "
            "bd.cross_validate(..., do=...)."
        )


def _located(given: list, labels: list[Hashable], loss: ResponseLoss, name: str) -> np.ndarray:
    """Find actions among the `labels`, to which any level that the loss does not list is added."""
    domain = loss.response.domain
    settings = domain.read(given, name)
    if domain.levels is None:
        found = places(list(settings), Vocabulary(pd.Index(loss.settings)))
        if (found < 0).any():
            raise InputError(
                f"{name} has {listing(settings[found < 0])}, which is no action of the loss: "
                f"those are {listing(labels)}. Add every amount that was tried to the loss's "
                "actions. Or keep only the rows that got a listed action, and make `propensity` "
                "each row's probability of its action, given that it got a listed one."
            )
        return found
    for label, setting in zip(given, settings, strict=True):
        if setting not in domain.read(labels, name):
            labels.append(label)
    return positions(settings, domain.read(labels, name))


def _read_propensity(
    given: Any, found: np.ndarray, codes: np.ndarray, labels: list[Hashable], loss: ResponseLoss
) -> np.ndarray:
    """Return each row's. A Series that is too short for the rows goes by action, as a dict does."""
    obs = loss.response.obs
    is_by_action = isinstance(given, pd.Series) and len(given) < len(obs)
    if not (isinstance(given, Mapping) or (is_by_action and len(given) <= 2 * len(labels))):
        return number_or_by_row(given, obs, "`propensity`")
    keys = list(given.keys())
    values = as_floats([given[key] for key in keys], "`propensity`").astype(float)
    is_valid = values.ndim == 1 and ((values > 0) & (values <= 1)).all()
    if not is_valid or values.sum() > 1 + _ROUNDING * len(values):
        raise InputError(
            "`propensity` must give each action one probability above 0, and at most 1 in all; "
            f"got {listing(values.flat)}. For chances that differ by row, pass one for each row: "
            "that of the action which it got."
        )
    at = positions(found, _located(keys, labels, loss, "`propensity`"))
    if (at < 0).any():
        lacking = listing(labels[a] for a in found[at < 0])
        raise InputError(f"`propensity` lacks the actions {lacking}, which some rows got.")
    return values[at][codes]


def _require_earlier_values(loss: ResponseLoss, taken: np.ndarray, labels: list[Hashable]) -> None:
    """Refuse a named action that leaves a row with whichever other action the row was given."""
    response = loss.response
    codes = response.domain.read(labels, "`taken`")
    for a, b in permutations(np.unique(taken) if response.domain.column is None else (), 2):
        is_same = response.source.are_alike(int(codes[a]), int(codes[b]))
        if is_same is None:
            return
        with np.errstate(divide="ignore"):
            log_chance = (taken == b).sum() * np.log(is_same.mean())
        if is_same[taken == b].all() and log_chance < _LOG_CHANCE:
            raise InputError(
                f"{labels[a]!r} sets what {labels[b]!r} sets in just the rows that got "
                f"{labels[b]!r}, so the rows hold their values from after the action. Pass them as "
                "they were before it, or let every action in `do` set those columns."
            )


def _is_unbalanced(weights: np.ndarray) -> bool:
    """Tell whether weights (obs,) that should average 1 miss it by more than chance allows."""
    excess, error = weights.mean() - 1, weights.std() / np.sqrt(len(weights))
    return len(weights) > _FAR_ERRORS**2 and abs(excess) > max(_FAR_ERRORS * error, _FAR_SHARE)


def _warn_if_unbalanced(taken: np.ndarray, propensity: np.ndarray, labels: list[Hashable]) -> None:
    for action in np.unique(taken):
        if _is_unbalanced(weights := (taken == action) / propensity):
            warn(
                f"By `propensity`, the rows that got {labels[action]!r} stand for "
                f"{weights.sum():,.0f} rows, but there are {len(weights):,}. The two should be "
                "close. Check that `propensity` is each row's chance of the action that it got, "
                "and that every row had some chance of every action."
            )
            return


def warn_if_thin(cases: Cases, plans: list[np.ndarray]) -> None:
    """Say so if few logged rows bear on some plans (obs,), or none on one of their actions."""
    if (logged := cases.logged) is None:
        return
    chosen = np.unique([plan[cases.row] for plan in plans])
    if len(untried := np.setdiff1d(chosen, logged.taken)):
        warn(
            f"No row was given {listing(plain(logged.labels[a]) for a in untried)}, so where "
            "that is chosen, the judged loss is only the model's own claim, which no observed "
            "outcome checks."
        )
    weights = [1 / logged.propensity, *(logged.weight(plan[cases.row]) for plan in plans)]
    rows, n_cases = np.unique(cases.row, return_counts=True)
    by_row = [np.bincount(cases.row, each)[rows] / n_cases for each in weights]
    is_sound = not any(_is_unbalanced((logged.taken == a) / logged.propensity) for a in chosen)
    if is_sound and any(map(_is_unbalanced, by_row[1:])):
        warn(
            "A plan agrees with `taken` far more or less often than `propensity` allows. Unless it "
            "was made without knowing what each row got, its judged loss is biased."
        )
    size = min(w.sum() ** 2 / (w @ w) if w.any() else 0 for w in by_row)
    n_obs = len(rows)
    if size < min(_FEW_ROWS, _SMALL_SHARE * n_obs):
        warn(
            f"The weights are so uneven that the effective number of rows is {size:.0f}, of "
            f"{n_obs:,}. A judged loss rests on those few, and its standard error may be too small."
        )


def as_taken(state: DecisionState, cases: Cases) -> DecisionState:
    """Return the ordinary decision that was made for the logged rows; any other, as it is.

    An action that the loss does not list counts as its first one.
    """
    loss, logged = state.loss, cases.logged
    if logged is None or not isinstance(loss, ResponseLoss):
        return state
    taken = np.zeros(loss.response.n_obs, np.intp)
    taken[cases.row] = logged.taken
    prediction = loss.response.under(loss.response.domain.read(logged.labels, "`taken`")[taken])
    choice = np.where(taken < len(loss.actions), taken, 0)
    return ListedDecision(as_public(prediction), loss.own, choice, state.expected)
