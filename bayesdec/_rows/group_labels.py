"""Turning group labels into indices. Unseen groups are numbered on from the last known one."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._base.arrays import refuse_rows
from bayesdec._base.errors import InputError, listing, require_option
from bayesdec._base.labels import as_column, factorize, label_index, positions, spelling_hint

_OPTIONS = ["error", "marginalize"]


class Groups(NamedTuple):
    """The groups that a model knows."""

    size: int
    dim: str | None
    labels: pd.Index | None
    effects: tuple[str, ...] = ()  # the parameters that run along them


@dataclass(frozen=True)
class NewGroups:
    """The argument `new_groups`: where an unseen group is integrated over, and not refused."""

    everywhere: bool = False
    by_name: Mapping[Hashable, bool] = field(default_factory=dict)

    @staticmethod
    def read(value: Any) -> "NewGroups":
        if not isinstance(value, Mapping):
            require_option(value, _OPTIONS, "new_groups")
            return NewGroups(value == "marginalize")
        for name, option in value.items():
            require_option(option, _OPTIONS, f"new_groups[{name!r}]")
        return NewGroups(by_name={name: option == "marginalize" for name, option in value.items()})

    def allows(self, names: Iterable[Hashable]) -> bool:
        """Tell whether a factor that goes by these names may have unseen groups."""
        said = [self.by_name[name] for name in names if name in self.by_name]
        return all(said) if said else self.everywhere

    def require_among(self, known: Sequence[Hashable]) -> None:
        """Refuse names that belong to no factor."""
        if unknown := [name for name in self.by_name if name not in known]:
            raise InputError(
                f"`new_groups` names {listing(unknown)}, but the model's groups go by "
                f"{listing(known)}.{spelling_hint(unknown, known)}"
            )


STRICT = NewGroups()


def index_by_label(
    column: Any, obs: pd.Index | None, known: pd.Index, name: str, *, allow_new: bool
) -> np.ndarray:
    """Return each row's position among the `known` labels."""
    codes, distinct = factorize(column, obs, name)
    found = positions(distinct, known)
    unseen = [label for label, at in zip(distinct, found, strict=True) if at < 0]
    problem = f"{name} has the unseen groups {listing(unseen)}"
    spellings = {str(label).strip().casefold() for label in known}
    text = {isinstance(label, str) for label in known}
    garbled = [
        label
        for label in unseen
        if isinstance(label, str) not in text or str(label).strip().casefold() in spellings
    ]
    if garbled:
        raise InputError(
            f"{name} has {listing(garbled)}, but the model's groups are written {listing(known)}."
            f"{spelling_hint(garbled, known)} Write known and new groups in that way."
        )
    if unseen and not allow_new:
        remedy = 'Pass new_groups="marginalize" to integrate over their effects.'
        refuse_rows(found[codes] < 0, obs, problem, remedy + spelling_hint(unseen, known))
    found[found < 0] = len(known) + np.arange(len(unseen))
    return found[codes]


def as_group_index(
    value: Any, groups: Groups, name: str, *, allow_new: bool, by_label: bool
) -> Any:
    """Read an index input. Plain numbers are indices, as in the model, unless `by_label`."""
    column, index = as_column([value] if np.ndim(value) == 0 else value, name)
    size = groups.size
    known = label_index(range(size)) if groups.labels is None else groups.labels
    numbers = pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float")
    if (numbers or not len(column)) and not by_label:
        # Numbers can only be labels where they cannot be indices.
        outside = known[positions(known, range(size)) < 0]
        as_labels = [n for n in pd.unique(pd.Series(column).dropna()) if n in set(outside)]
        if not as_labels:
            return value
        if len(outside) < size:
            raise InputError(
                f"{name} takes group indices 0 to {size - 1}, but {listing(as_labels)} look like "
                f"the labels {listing(known)}. Pass labels under the name of their dimension, or "
                "as a pandas Categorical."
            )
    codes = index_by_label(column, index, known, name, allow_new=allow_new)
    return codes if index is None else pd.Series(codes, index)
