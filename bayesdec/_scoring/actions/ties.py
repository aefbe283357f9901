"""Noticing a column that was computed from the one that an action sets, and would stay behind."""

from collections.abc import Collection, Hashable, Iterable

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.errors import InputError, listing, warn
from bayesdec._scoring.rows.readings import FUNCTIONS, as_numbers

_ROWS, _LEVELS, _FEW = 500, 50, 12  # rows and levels that are tried; labels that become dummies
_EXACT = 1e-3  # of a column's spread: what rounding in a file may leave unexplained
_UNRELATED = 1e-3  # the least p-value of two columns that count as unrelated
_LOG_CHANCE = np.log(1e-8)  # of a coincidence that is ruled out


def check_ties(
    table: pd.DataFrame, column: Hashable, others: Collection[Hashable], *, has_levels: bool
) -> None:
    """Refuse other columns that are formulas of this one, and warn of those that may be."""
    table = table[table[column].notna()]
    codes, levels = pd.factorize(table[column])
    rows = np.flatnonzero(codes < _LEVELS if has_levels else codes >= 0)
    rows = np.random.default_rng(0).permutation(rows)[:_ROWS]
    names, values = _as_numbers(table[list(others)].iloc[rows])
    x = codes[rows] if has_levels else as_numbers(table[column].iloc[rows])
    if not len(names) or x is None or len(levels) < 2:
        return
    surprise = np.array([_log_shares(each) for each in values.T]).T
    with np.errstate(all="ignore"):
        alone, with_other = _formulas_of(
            x, values, surprise.sum(axis=0), values, has_levels=has_levels
        )
    # Products that each have their own few prices are no formula of the price, but look like one.
    is_coarser = np.array([len(np.unique(each)) < len(np.unique(x)) for each in values.T])
    is_open = alone & is_coarser & (not has_levels)
    if (is_tied := (alone | with_other) & ~is_open).any():
        raise _stale(names[is_tied], column)
    if not has_levels:
        is_open |= _are_monotone(x, values) & (surprise.sum(axis=0) < 2 * _LOG_CHANCE)
    if len(levels) <= _FEW:
        for level in (codes[rows] == code for code in range(len(levels))):
            is_zero = ~values[level].any(axis=0)
            is_open |= is_zero & (surprise[level].sum(axis=0) < _LOG_CHANCE)
    if is_open.any():
        _warn_of(names[is_open], f"never vary at some values of {column!r}")


def check_hidden_ties(
    table: pd.DataFrame,
    unread: pd.DataFrame,
    column: Hashable,
    others: Collection[Hashable],
    *,
    has_levels: bool,
) -> None:
    """Do the same for formulas of this column and one that the model does not read.

    Any of the three may be the one that was computed. The two that it came from are least alike.
    """
    names, values = _as_numbers(table[list(others)])
    x = pd.factorize(table[column])[0] if has_levels else as_numbers(table[column])
    if not len(names) or x is None or not np.isfinite(x).all() or not np.ptp(x):
        return
    surprise = np.array([_log_shares(each).sum() for each in values.T])
    for partner, z in zip(*map(np.transpose, _as_numbers(unread)), strict=True):
        with np.errstate(all="ignore"):
            is_tied = _formulas_of(x, values, surprise, z[:, None], has_levels=has_levels)[1]
        for name, own in zip(names[is_tied], values.T[is_tied], strict=True):
            pairs = (x, z), (x, own), (z, own)
            unrelated = [scipy.stats.spearmanr(*pair).pvalue > _UNRELATED for pair in pairs]
            if unrelated == [True, False, False]:
                raise _stale([name], column)
            if unrelated[0] or not any(unrelated):
                _warn_of([name], f"can be computed from {column!r} and {partner!r}")


def _stale(names: Iterable[Hashable], column: Hashable) -> InputError:
    return InputError(
        f"The model also reads {listing(dict.fromkeys(names))}, which in the data follow from "
        f"{column!r}, but would keep their values when an action sets it. Compute them in the "
        "model, in its formula or in `prepare=`, and leave them out of `inputs`; or name the "
        "actions, and set all that each changes, as in do={'treat': {'treated': 1, 'dose': 5}}."
    )


def _warn_of(names: Iterable[Hashable], finding: str) -> None:
    warn(
        f"In the data, {listing(dict.fromkeys(names))} {finding}. They keep their values when an "
        "action is set. If they should follow it, compute them in the model or in `prepare=`, or "
        "set them too in named actions."
    )


def _are_monotone(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark the columns that only rise or only fall with `x`, as bins and rounded formulas do."""
    order = np.argsort(x)
    steps = np.diff(values[order], axis=0)
    is_function = ~steps[np.diff(x[order]) == 0].any(axis=0)
    return is_function & ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))


def _as_numbers(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns (obs, any) that vary, with dummies for a few labels, and their names."""
    found = []
    for name, column in table.items():
        if (numbers := as_numbers(column)) is not None:
            found.append((name, numbers))
        else:
            codes, labels = pd.factorize(column)
            coded = [codes] if len(labels) > _FEW else [codes == k for k in range(len(labels))]
            found += [(name, each.astype(float)) for each in coded]
    found = [(name, x) for name, x in found if len(x) and np.isfinite(x).all() and np.ptp(x)]
    names = pd.Index([name for name, _ in found], object, tupleize_cols=False).to_numpy()
    return names, np.array([x for _, x in found]).T


def _log_shares(values: np.ndarray) -> np.ndarray:
    """Return the log of the share of rows that have each row's value."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.log(counts[codes] / len(values))


def _formulas_of(
    x: np.ndarray,
    values: np.ndarray,
    surprise: np.ndarray,
    partners: np.ndarray,
    *,
    has_levels: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the columns that follow from `x` alone, and from `x` and one of the `partners`."""
    one = np.ones(len(x))
    if has_levels:
        terms = factors = [1.0 * (x == level) for level in np.unique(x)]
    else:
        centred = x - x.mean()
        terms = [one, centred**2, centred**3, *(function(x) for function in FUNCTIONS.values())]
        factors = [one, x, 1 / x, np.log(x)]

    def explained(basis: list[np.ndarray]) -> np.ndarray:
        design = np.array([term / np.abs(term).max() for term in basis if term.any()]).T
        design = design[:, np.isfinite(design).all(axis=0)]
        fitted, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-10)
        is_exact = np.abs(design @ fitted - values).max(axis=0) < _EXACT * values.std(axis=0)
        return is_exact & ((1 - rank / len(x)) * surprise < _LOG_CHANCE)

    alone, with_other = explained(terms), np.zeros(values.shape[1], bool)
    for z in partners.T if len(factors) <= _FEW else ():
        found = explained([*terms, *(z * factor for factor in factors), x / z]) & ~alone
        found &= (values != z[:, None]).any(axis=0)
        if found.any():
            with_other |= found & ~explained([one, z, z * z, 1 / z])
    return alone, with_other
