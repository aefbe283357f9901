"""Turning group labels into indices. Unseen groups are numbered on from the last known one."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import InputError, listing, require_option
from bayesdec._core.labels import as_column, factorize, label_index, positions, spelling_hint
from bayesdec._core.matching import Likeness, Vocabulary, tidied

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
    def read(value: object) -> "NewGroups":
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


STRICT, ANY_GROUP = NewGroups(), NewGroups(everywhere=True)


def index_by_label(
    column: object, obs: pd.Index | None, known: Vocabulary, name: str, *, allow_new: bool
) -> np.ndarray:
    """Return each row's position among the `known` labels, and refuse groups that are not new."""
    codes = label_codes(column, obs, known, name, may_be_new=allow_new)
    if not allow_new:
        remedy = 'Pass new_groups="marginalize" to integrate over their effects.'
        refuse_unseen(
            codes >= len(known), column, obs, known, f"{name} has the unseen groups", remedy
        )
    return codes


def label_codes(
    column: object, obs: pd.Index | None, known: Vocabulary, name: str, *, may_be_new: bool = False
) -> np.ndarray:
    """Do the same for any labels, with the unseen ones numbered on from the known.

    Where a label `may_be_new`, one that differs from a known label only in case is ambiguous.
    """
    codes, distinct = factorize(column, obs, name)
    found, likeness = known.match(distinct)
    is_unseen = likeness == Likeness.NONE
    is_unreliable = (found < 0) | (likeness > (Likeness.SPELLING if may_be_new else Likeness.CASE))
    if garbled := [distinct[i] for i in np.flatnonzero(is_unreliable & ~is_unseen)]:
        shown = known.labels if known.salt is None else ()
        raise InputError(
            f"{name} has {listing(garbled)}, which may be known labels written in another way or "
            f"type{f': in training it had {listing(shown)}' if len(shown) else ''}."
            f"{spelling_hint(garbled[:9], shown)} Write known and new labels as in training. To "
            "keep codes as text, read the file with pd.read_csv(..., dtype=str)."
        )
    new = pd.factorize(np.array([tidied(distinct[i]) for i in np.flatnonzero(is_unseen)], object))
    found[is_unseen] = len(known) + new[0]
    return found[codes]


def refuse_unseen(
    bad: np.ndarray,
    column: object,
    obs: pd.Index | None,
    known: Vocabulary,
    problem: str,
    remedy: str,
) -> None:
    """Name the labels of the `bad` rows, and any known one that they resemble."""
    if bad.any():
        unseen = pd.unique(np.asarray(column, object)[bad])
        hint = spelling_hint(unseen[:9], known.labels if known.salt is None else ())
        refuse_rows(bad, obs, f"{problem} {listing(unseen)}", remedy + hint)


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
    codes = index_by_label(column, index, Vocabulary(known), name, allow_new=allow_new)
    return codes if index is None else pd.Series(codes, index)
