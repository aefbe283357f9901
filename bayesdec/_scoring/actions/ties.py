"""Noticing a column that was computed from the one that an action sets, and would stay behind."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, listing, warn
from bayesdec._scoring.rows.readings import FUNCTIONS, as_numbers

_ROWS, _LEVELS, _FEW = 500, 50, 12  # rows and levels that are tried; labels that become dummies
_EXACT = 1e-3  # of a column's spread: what rounding in a file may leave unexplained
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
        alone, with_other = _formulas_of(x, values, surprise.sum(axis=0), has_levels=has_levels)
    # Products that each have their own few prices are no formula of the price, but look like one.
    is_coarser = np.array([len(np.unique(each)) < len(np.unique(x)) for each in values.T])
    is_open = alone & is_coarser & (not has_levels)
    if (is_tied := (alone | with_other) & ~is_open).any():
        raise InputError(
            f"The model also reads {listing(dict.fromkeys(names[is_tied]))}, which in the data "
            f"follow from {column!r}, but would keep their values when an action sets it. Compute "
            "them in the model, in its formula or in `prepare=`; or name the actions, and set all "
            "that each changes, as in do={'treat': {'treated': 1, 'dose': 5}}."
        )
    if len(levels) <= _FEW:
        for level in (codes[rows] == code for code in range(len(levels))):
            is_zero = ~values[level].any(axis=0)
            is_open |= is_zero & (surprise[level].sum(axis=0) < _LOG_CHANCE)
    if is_open.any():
        warn(
            f"In the data, {listing(dict.fromkeys(names[is_open]))} never vary at some values of "
            f"{column!r}. They keep their values when an action sets it. If they should follow it, "
            "compute them in the model or in `prepare=`, or set them too in named actions."
        )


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
    x: np.ndarray, values: np.ndarray, surprise: np.ndarray, *, has_levels: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the columns that follow from `x` alone, and from `x` and one other column."""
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
    for j, z in enumerate(values.T if len(factors) <= _FEW else ()):
        found = explained([*terms, *(z * factor for factor in factors), x / z]) & ~alone
        found[j] = False
        if found.any():
            with_other |= found & ~explained([one, z, z * z, 1 / z])
    return alone, with_other
