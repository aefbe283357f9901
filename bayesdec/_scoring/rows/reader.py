"""Reader: the interface that turns a user's rows into a model's inputs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import is_unlabelled
from bayesdec._core.tables import Table
from bayesdec._predictions.responses.domain import FEW_LEVELS, Domain, named
from bayesdec._scoring.rows.glimpse import Glimpse
from bayesdec._scoring.rows.group_labels import ANY_GROUP, NewGroups
from bayesdec._scoring.rows.input import Input
from bayesdec._scoring.rows.made_up import ColumnValues
from bayesdec._scoring.rows.prepare.preparation import Preparation, with_columns
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.table import lacking_columns

if TYPE_CHECKING:
    from bayesdec._scoring.rows.editable import EditableRows


class Rows(NamedTuple):
    """New rows, read once: a validated copy of every input, and the rows' labels."""

    arrays: dict[str, np.ndarray]
    obs: pd.Index
    open_factors: frozenset[str] = frozenset()  # inputs that may go on to number unseen groups


def as_rows(
    arrays: Mapping[str, np.ndarray],
    inputs: Mapping[str, Input],
    obs: pd.Index,
    open_factors: Iterable[str] = (),
) -> Rows:
    """Validate and copy arrays that are in the order of `obs`. Other inputs keep their values."""
    copies = {
        name: spec.copied(arrays.get(name, spec.trained), obs) for name, spec in inputs.items()
    }
    return Rows(copies, obs, frozenset(open_factors))


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    """A model's inputs, and how to find them in what a user hands over."""

    inputs: dict[str, Input]
    of_priors: dict[str, np.ndarray]  # other data, which shaped the draws and cannot change now
    training: pd.Index | None  # the labels of the training rows, unless those were left behind
    preparation: Preparation | None = field(default=None, kw_only=True)
    is_ahead: bool = field(default=False, kw_only=True)  # so that no rows are the training rows
    glimpse: Glimpse = field(default_factory=Glimpse, kw_only=True)

    @abstractmethod
    def read(self, data: Table, new_groups: NewGroups) -> Rows:
        """Use or refuse all that `data` says about an input."""

    @abstractmethod
    def describe(self) -> list[tuple]:
        """List (array, entry, column, reading) for each way in which an input is read."""

    @abstractmethod
    def made_up_rows(self, n_obs: int) -> ColumnValues:
        """Invent rows, already prepared, within the ranges and among the labels of the training."""

    @abstractmethod
    def editable(
        self, data: Table | None, columns: list, always: list, new_groups: NewGroups
    ) -> "EditableRows":
        """Copy some rows, or the training rows, so that actions can set some `columns`.

        The rows may lack those that are `always` set.
        """

    @abstractmethod
    def own_domains(self) -> dict[Hashable, Domain]:
        """Describe the columns that it reads row by row, after any preparation."""

    @cached_property
    def domains(self) -> dict[Hashable, Domain]:
        """The columns of a user's table that an action can set."""
        domains, preparation = self.own_domains(), self.preparation
        if preparation is None or preparation.function is None:
            return domains
        made = {*preparation.adds, *preparation.changes}
        raw = {}
        for name, own in preparation.needs.items():
            if len(levels := preparation.codes.get(name, own.like)):
                raw[name] = named(levels, name)
            elif name in preparation.ranges:
                raw[name] = self.numeric_domain(name, preparation.ranges[name], preparation.trained)
        return raw | {name: own for name, own in domains.items() if name not in made}

    def sources_of(self, inputs: Collection[str]) -> set[Hashable]:
        """Name the columns that an action can set, and that some inputs may be made from."""
        found = {column for name, _, column, _ in self.describe() if name in inputs}
        needs, adds = self.preparation.exchange() if self.preparation else ((), ())
        return found if found.isdisjoint(adds) else found | set(needs)

    def numeric_domain(
        self, column: Hashable, ranges: Ranges | None, trained: pd.DataFrame | Mapping | None
    ) -> Domain:
        """Describe a column of numbers, given any training columns. Only 0 and 1 are two levels."""
        if ranges is None:
            return Domain(column)
        if ranges.is_flag[0] and not np.isnan(ranges.low[0]):
            return named([0, 1], column)
        if trained is None:  # a file's ranges are already rounded
            return Domain(column, span=(ranges.low[0], ranges.high[0]))
        ranges, values = ranges.widened(), np.asarray(trained[column])
        are_few = all(len(pd.unique(some)) <= FEW_LEVELS for some in (values[:100], values))
        seen = frozenset(pd.unique(values).tolist() if are_few else ())
        return Domain(column, span=(ranges.low[0], ranges.high[0]), seen=seen)

    def raw_columns(self, table: pd.DataFrame, *, of_training: bool) -> pd.DataFrame:
        """Copy the columns that it reads of a user's table, or of the prepared training table."""
        preparation = self.preparation
        needs, adds = preparation.exchange() if preparation else ((), ())
        own = [name for name in table if name in needs or name in self.columns]
        table = table[[name for name in own if name not in adds]].copy()
        if of_training and preparation and preparation.trained is not None:
            return with_columns(table, preparation.trained)
        return table

    def read_made_up(self, columns: ColumnValues) -> Rows:
        """Read what `made_up_rows` gave, whose columns need not agree with each other."""
        return replace(self, preparation=None).read(columns, ANY_GROUP)

    @property
    def columns(self) -> Collection[Hashable]:
        """The columns that it reads of a raw table, after any preparation."""
        return ()

    @property
    def per_row(self) -> list[Input]:
        return [spec for spec in self.inputs.values() if spec.axis is not None]

    @property
    def own_groups(self) -> list[str]:
        """The inputs in which every new row is a new group."""
        return []

    def concealed(self) -> Self:
        """Return a reader that answers alike, but lists no label that the model may not use."""
        return self

    def detached(self) -> Self:
        """Return a reader that is plain data, and holds nothing of any one training row."""
        n_train, own = len(self.training if self.training is not None else ()), self.own_groups
        inputs = {name: spec.detached(is_own=name in own) for name, spec in self.inputs.items()}
        of_priors = {
            name: np.empty(0) if values.size > 1 and n_train in values.shape else values
            for name, values in self.of_priors.items()
        }
        preparation = self.preparation and self.preparation.detached(self.columns)
        reader = replace(self, training=None, glimpse=Glimpse())
        return replace(reader, inputs=inputs, of_priors=of_priors, preparation=preparation)

    def lacking(self, missing: list[Hashable], headers: pd.Index) -> InputError:
        """Say which columns a table lacks."""
        error, preparation = lacking_columns(missing, headers, "`data`"), self.preparation
        if preparation is None or set(missing).isdisjoint(preparation.adds):
            return error
        return InputError(
            f"{error} This fit was saved with a `prepare` that made {listing(preparation.adds)} "
            f"from {listing(preparation.needs)}. Add those columns, or load it with that step: "
            "bd.load(path, prepare=...)."
        )

    def may_be_training(self, obs: pd.Index) -> bool:
        """Tell whether rows that leave some inputs out can be a what-if on the training rows."""
        if self.training is None or self.is_ahead or len(obs) != len(self.training):
            return False
        return is_unlabelled(obs) or is_unlabelled(self.training) or obs.equals(self.training)

    def must_be_training(self, obs: pd.Index) -> bool:
        """Tell whether their labels prove that some rows are the training rows."""
        return obs.equals(self.training) and not obs.equals(pd.RangeIndex(len(obs)))

    def unproven_what_if(self, kept: Iterable[Hashable]) -> InputError:
        """Say that rows which lack some inputs may or may not be the training rows."""
        return InputError(
            f"`data` lacks {listing(kept)}. It has as many rows as the training data, but nothing "
            "shows that they are the same rows, so pass all of their inputs. For a what-if, change "
            "a copy of the training table, as in train.assign(...)."
        )

    def new_effects(self, spec: Input, n_obs: int, new_groups: NewGroups) -> np.ndarray:
        """Give each new row a group of its own, for a parameter with a value per training row."""
        if not new_groups.allows(spec.group_names):
            raise InputError(
                f"{listing(spec.groups.effects if spec.groups else ())} may hold a latent value "
                "per training row, which says nothing about new rows. For a row-level random "
                'effect, pass new_groups="marginalize"; for the next steps of a series, ahead=True.'
            )
        return len(spec.trained) + np.arange(n_obs, dtype=float)

    def require_same_priors(self, given: Mapping[Hashable, np.ndarray]) -> None:
        """Refuse a change to data that only the priors read."""
        for name, trained in self.of_priors.items():
            value = given.get(name, trained)
            if value.shape != trained.shape or not np.allclose(value, trained):
                raise InputError(
                    f"`data` changes {name!r}, which the outcome reads only through a prior. The "
                    "draws were made under its old value, so sample again to change it."
                )
