"""Noticing new rows that look nothing like the training rows, as when a scaling was forgotten."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.errors import listing, warn

_FEWEST_TRAINED = 10  # rows, whose range says something
_FAR = 4.0  # training ranges beyond either end
_RARE = 1e-3  # a smaller share of such rows is what a long tail gives
_ABSURD = 50.0  # training ranges, for however few rows
_ASIDE = 0.5  # the same, for all of the new rows at once
_FEWEST_ASIDE = 5  # rows that it takes to show that
_FOLD = 64  # rows that are laid side by side, to find the extremes


class Ranges(NamedTuple):
    """Each training column's least and largest value; NaN where they say nothing."""

    low: np.ndarray
    high: np.ndarray
    is_flag: np.ndarray  # it held only 0 and 1

    @staticmethod
    def of(columns: np.ndarray) -> "Ranges":
        """Measure an array (obs, column)."""
        if len(columns) < _FEWEST_TRAINED:
            columns = np.full((1, columns.shape[1]), np.nan)
        low, high = (extreme(columns, axis=0).astype(float) for extreme in (np.min, np.max))
        is_flag = ((columns == 0) | (columns == 1)).all(axis=0)
        return Ranges(np.where(low < high, low, np.nan), high, is_flag)

    def widened(self) -> "Ranges":
        """Move the ends out to round numbers, so that they are no row's own values."""
        is_kept = self.is_flag | np.isnan(self.low)
        low, high = rounded_outward(self.low, self.high)
        return self._replace(
            low=np.where(is_kept, self.low, low), high=np.where(is_kept, self.high, high)
        )

    def by_column(self, names: Iterable[Hashable]) -> dict[Hashable, "Ranges"]:
        """Split them up."""
        return {name: Ranges(*(field[j : j + 1] for field in self)) for j, name in enumerate(names)}

    def check(self, columns: np.ndarray, obs: pd.Index, names: Sequence[str]) -> bool:
        """Warn of the first column of new rows (obs, column) that lies far outside, if any does."""
        if not len(columns):
            return False
        (least, most), span = _extremes(columns), self.high - self.low
        reach = np.where(self.is_flag, 0.99, _FAR) * span
        suspects = (least < self.low - reach) | (most > self.high + reach)
        if len(columns) >= _FEWEST_ASIDE:  # but a what-if may give all rows one value
            aside = (most < self.low - _ASIDE * span) | (least > self.high + _ASIDE * span)
            aside &= least < most
            reach, suspects = np.where(aside, 0, reach), suspects | aside
        for j in map(int, np.flatnonzero(suspects)):
            low, high, values = self.low[j], self.high[j], columns[:, j]
            far = (values < low - reach[j]) | (values > high + reach[j])
            beyond = max(low - least[j], most[j] - high) / span[j]
            if far.mean() < _RARE and beyond < _ABSURD and not self.is_flag[j]:
                continue
            warn(
                f"{names[j]} lay between {low:.4g} and {high:.4g} in training, but is far outside "
                f"that in rows {listing(obs[far])}, with {listing(values[far].round(4), 3)}. Check "
                "that new rows are scaled and coded as the training rows were; if they are, their "
                "answers are extrapolations."
            )
            return True
        return False


def rounded_outward(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move each end to the next multiple of about a tenth of the range, but not across zero."""
    with np.errstate(all="ignore"):
        fifth = (high - low) / 5
        step = 10 ** np.floor(np.log10(fifth))
        step *= np.select([fifth >= 5 * step, fifth >= 2 * step], [5, 2], 1)
        below = (np.ceil(low / step - 1e-6) - 1) * step
        above = (np.floor(high / step + 1e-6) + 1) * step
    below, above = np.where(low >= 0, below.clip(0), below), np.where(high == 0, 0, above)
    return np.where(low < high, below, low), np.where(low < high, above, high)


def _extremes(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and largest value. NumPy is quicker on a few long lines."""
    n_whole = len(columns) // _FOLD * _FOLD
    if n_whole and columns.size and columns.flags.c_contiguous:
        lines = columns[:n_whole].reshape(-1, _FOLD, columns.shape[1])
        columns = np.vstack([lines.min(axis=0), lines.max(axis=0), columns[n_whole:]])
    return columns.min(axis=0), columns.max(axis=0)
