"""Domain: the values that one of a model's inputs can take, and so an action that sets it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import label_index, label_or_by_row, number_or_by_row, spelling_hint
from bayesdec._core.matching import Likeness, Vocabulary

# The argument `do`: an input, or what each of some named actions sets.
Do: TypeAlias = str | int | Mapping[Any, Mapping[Any, Any]]
FEW_LEVELS = 20  # of so few, a loss may list the values by mistake


@dataclass(frozen=True, eq=False)
class Domain:
    """Some levels, or else any number. A value is held as its level's position, or as itself."""

    column: Hashable | None  # None for actions that were given names
    levels: Vocabulary | None = None
    synonyms: Vocabulary | None = None  # other names for the levels, in their order
    span: tuple[float, float] = (np.nan, np.nan)  # of the numbers in training, rounded outward
    seen: frozenset[float] = frozenset()  # those numbers, if they were few

    @property
    def example(self) -> float:
        """Any one value that the model takes."""
        if self.levels is not None or self.seen:
            return max(self.seen, default=0)
        middle = float(np.nan_to_num(np.mean(self.span), nan=1))
        return round(middle) if np.ptp(self.span) > 2 else middle

    def read(self, labels: Sequence[Hashable], name: str) -> np.ndarray:
        """Read some actions, or refuse them."""
        if self.levels is None:
            numbers = as_floats(list(labels), f"{name}, as values of {self.column!r},")
            if numbers.ndim > 1 or not np.isfinite(numbers).all():
                raise InputError(f"{name} must hold finite numbers, got {listing(labels)}.")
            return numbers.astype(float)
        found = places(labels, self.levels)
        if self.synonyms is not None:
            found = np.where(found < 0, places(labels, self.synonyms), found)
        if strays := [label for label, at in zip(labels, found, strict=True) if at < 0]:
            known = self.levels.labels if self.levels.salt is None else ()
            what = "action of this response" if self.column is None else f"level of {self.column!r}"
            raise InputError(
                f"{name} has {listing(strays)}, which is no {what}"
                f"{f': those are {listing(known)}' if len(known) else ''}."
                f"{spelling_hint(strays[:9], known)}"
            )
        return found

    def read_rows(self, given: object, obs: pd.Index, name: str) -> np.ndarray:
        """Read one action for all rows, or one for each."""
        if self.levels is None:
            return number_or_by_row(given, obs, name)
        codes, labels = label_or_by_row(given, obs, name)
        return self.read(labels, name)[codes]

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Undo `read`."""
        return values if self.levels is None else self.levels.labels.to_numpy()[values.astype(int)]

    def check_range(self, values: np.ndarray) -> None:
        """Warn of numbers beyond those that the model learned from."""
        low, high = self.span
        if (is_outside := (values < low) | (values > high)).any():
            warn(
                f"{self.column!r} lay between {low:.4g} and {high:.4g} in training, but is set to "
                f"{listing(np.unique(values[is_outside]).round(4), 4)}, outside that range. What "
                "such an action does is an extrapolation, which the data cannot confirm."
            )

    def has_levels(self, labels: pd.Index) -> bool:
        """Tell whether labels are plainly its levels: names among them, or all of its numbers."""
        if self.levels is None:
            return set(labels) == self.seen
        are_names = all(isinstance(label, str) for label in labels)
        is_enough = len(self.levels) <= FEW_LEVELS and (
            are_names or len(labels) == len(self.levels)
        )
        return is_enough and bool((places(list(labels), self.levels) >= 0).all())


def named(labels: Sequence[Hashable] | pd.Index, column: Hashable | None = None) -> Domain:
    """Return the domain of these levels."""
    return Domain(column, Vocabulary(label_index(labels)))


def places(labels: Sequence[Hashable], known: Vocabulary) -> np.ndarray:
    """Find each label, however a file has spelled it; -1 if it is not known."""
    at, likeness = known.match(labels)
    return np.where(likeness <= Likeness.CASE, at, -1)
