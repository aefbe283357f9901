"""Layout: a program, with what its structure says about rows and groups."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import listing
from bayesdec._scoring.program.analysis.folding import fold
from bayesdec._scoring.program.analysis.tracing import (
    Draft,
    Trace,
    freeze_lengths,
    open_arrays,
    open_row_effects,
    trace,
)
from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.indexing import Index
from bayesdec._scoring.program.operations import Borrowed, Einsum, ShapeOf, Transpose
from bayesdec._scoring.program.program import Lent, Program, Values

_SCALING = (Elementwise("mul"), Elementwise("truediv"))


@dataclass(frozen=True, eq=False)
class Lookup:
    """One ``table[index]`` whose index comes from the data."""

    inputs: list[str]
    index: Program  # before any cast to integers
    size: int
    whole: bool  # the training indices were whole numbers, so nothing is truncated on purpose

    def check(self, values: Values, lent: Lent, obs: pd.Index) -> None:
        """Refuse indices that are negative, fractional or past the last group."""
        index = np.atleast_1d(self.index.run(values, lent)[0][..., 0])
        bad = ~((index >= 0) & (index < self.size))
        if self.whole:
            bad |= index != np.floor(index)
        if bad.any():
            strays = [int(i) if float(i).is_integer() else i for i in np.unique(index[bad])]
            refuse_rows(
                bad,
                obs if len(index) == len(obs) else None,
                f"The group index from {listing(self.inputs)} is {listing(strays)}",
                f"The model knows {self.size} groups, numbered 0 to {self.size - 1}; -1 is not the "
                'last one. For groups that it has not seen, pass new_groups="marginalize".',
            )


@dataclass(frozen=True, eq=False)
class Factor:
    """An input that holds each row's group, and what runs along those groups."""

    size: int
    positions: int  # the input that counts the groups
    tables: list[int]
    axes: dict[int, int]  # of its tables, and of all that they are computed from
    effects: dict[str, int]  # the parameters among those
    is_separable: bool  # a row reads its own group's effects, and nothing else of any group
    is_scaled: bool  # another parameter multiplies the effects, as when they are non-centred


class Obstacle(NamedTuple):
    """Why the rows can only be evaluated all together."""

    inputs: list[str]  # whose rows meet; none if something is merely fixed to their number


@dataclass(frozen=True, eq=False)
class Layout:
    """A program for any number of rows or, if there is an `obstacle`, for the training rows."""

    program: Program
    parameters: dict[str, int]
    data: dict[str, int]
    n_scores: int
    obstacle: Obstacle | None = None
    positions: int = -1  # the input that counts the rows
    axes: dict[int, int] = field(default_factory=dict)  # of the inputs with a value per row
    width: int = 1  # of its widest value, per row and draw
    table_size: int = 0  # of its largest value that all rows share, per draw
    guessed: tuple[str, ...] = ()  # borrowed operations that only an experiment can vouch for
    lookups: tuple[Lookup, ...] = ()
    factors: dict[str, Factor] = field(default_factory=dict)  # by input


def training_layout(draft: Draft, trained: Values, obstacle: Obstacle) -> Layout:
    """Lay out a draft as it is, for all training rows together."""
    n_scores = draft.shapes[draft.outputs[0]][1]
    lookups = _lookups(draft, trained)
    size = _largest(draft, draft.program.dependents(draft.parameters.values()))
    return Layout(
        draft.program,
        draft.parameters,
        draft.data,
        n_scores,
        obstacle,
        table_size=size,
        lookups=lookups,
    )


def find_layout(
    original: Draft, trained: Values, n_train: int
) -> tuple[Layout, dict[str, np.ndarray]]:
    """Trace the rows and the groups. `trained` holds the values that depend on no parameter.

    What the model itself holds for each training row becomes further inputs, which are returned.
    """
    draft = original.copy()
    by_row = {value: 0 for value in draft.outputs if draft.shapes[value][0] == n_train}
    rows = trace(draft, by_row, n_train)
    draft.steps.update(rows.opened)
    mixing = rows.mixing or freeze_lengths(draft, rows, n_train)
    if mixing:
        behind = Program.of(original.steps, original.known, mixing).leaves
        long = [n for n, v in draft.data.items() if v in behind and n_train in draft.shapes[v]]
        return training_layout(original, trained, Obstacle(long)), {}

    held = open_arrays(draft, rows) | open_row_effects(draft, rows, n_train)
    trained = {**trained, **{draft.data[name]: array[..., None] for name, array in held.items()}}
    axes = {value: rows.axes[value] for value in draft.program.leaves if value in rows.axes}
    lookups, factors = _lookups(draft, trained), _factors(draft, rows)
    if n_train > 1:
        fold(draft, rows)
    program = draft.program
    leaves = program.leaves
    drawn = program.dependents(draft.parameters.values())
    operations = [draft.steps[value].operation for value in rows.guessed]
    layout = Layout(
        program=program,
        parameters=draft.parameters,
        data={name: value for name, value in draft.data.items() if value in leaves},
        n_scores=draft.shapes[draft.outputs[0]][1],
        positions=rows.positions,
        axes=axes,
        width=_largest(draft, drawn & rows.axes.keys()) // n_train,
        table_size=_largest(draft, drawn - rows.axes.keys()),
        guessed=tuple(op.name for op in operations if isinstance(op, Borrowed)),
        lookups=lookups,
        factors=factors,
    )
    return layout, held


def described(draft: Draft, trained: Values, rows: Trace) -> Layout:
    """Find the lookups and the groups of a draft that is never run row by row."""
    data = {name: value for name, value in draft.data.items() if value in draft.program.leaves}
    lookups, factors = _lookups(draft, trained), _factors(draft, rows)
    return Layout(draft.program, {}, data, 0, axes=rows.axes, lookups=lookups, factors=factors)


def _largest(draft: Draft, values: set[int]) -> int:
    return max((math.prod(draft.shapes[value]) for value in values), default=0)


class _Use(NamedTuple):
    """A step that looks something up."""

    result: int
    table: int
    axis: int
    key: int  # the index, before any cast to integers


def _uses(draft: Draft) -> list[_Use]:
    """List the lookups by data, those that others depend on first."""
    program = draft.program
    shapes = [value for value, step in program.steps.items() if isinstance(step.operation, ShapeOf)]
    from_data = program.towards(program.outputs, stops=shapes).dependents(draft.data.values())
    uses = []
    for value, (operation, inputs) in program.steps.items():
        if isinstance(operation, Index):
            table, *indices = inputs
            for axis, index in zip(operation.indexed_axes, indices, strict=True):
                if index in from_data:
                    uses.append(_Use(value, table, axis, _uncast(program, index)))
    return uses


def _uncast(program: Program, index: int) -> int:
    while index in program.steps:
        operation, inputs = program.steps[index]
        if operation != Elementwise("trunc") and not isinstance(operation, Transpose):
            break
        index = inputs[0]
    return index


def _lookups(draft: Draft, trained: Values) -> tuple[Lookup, ...]:
    lookups = []
    for use in _uses(draft):
        index = Program.of(draft.steps, draft.known, [use.key])
        values = trained[use.key] if use.key in trained else index.run(trained)[0]
        inputs = [name for name, value in draft.data.items() if value in index.leaves]
        size = draft.shapes[use.table][use.axis]
        lookups.append(Lookup(inputs, index, size, bool((values == np.floor(values)).all())))
    return tuple(lookups)


def _factors(draft: Draft, rows: Trace) -> dict[str, Factor]:
    names = {value: name for name, value in draft.data.items() if len(draft.shapes[value]) == 1}
    by_input: Mapping[int, list[_Use]] = defaultdict(list)
    for use in _uses(draft):
        if use.key in names and use.key in rows.axes:
            by_input[use.key].append(use)
    return {names[index]: _factor(draft, index, uses) for index, uses in by_input.items()}


def _factor(draft: Draft, index: int, uses: list[_Use]) -> Factor:
    """Trace the groups back from the tables that one input indexes, and open their number."""
    sizes = {draft.shapes[use.table][use.axis] for use in uses}
    groups = trace(draft, {use.table: use.axis for use in uses}, min(sizes))
    program = draft.program
    effects = {n: groups.axes[v] for n, v in draft.parameters.items() if v in groups.axes}
    own = {index, *(draft.parameters[name] for name in effects)}
    # Cut off where these lookups read their tables and indices: nothing of a group may remain.
    steps = dict(program.steps)
    for use in uses:
        indices = program.steps[use.result].inputs[1:]
        others = tuple(each for each in indices if _uncast(program, each) != index)
        steps[use.result] = steps[use.result]._replace(inputs=others)
    is_separable = (
        len(sizes) == 1
        and all(groups.axes.get(use.table) == use.axis for use in uses)
        and not (groups.mixing or groups.guessed)
        and program.leaves & groups.axes.keys() <= own
        and own.isdisjoint(Program.of(steps, program.known, program.outputs).leaves)
    )
    if is_separable:
        draft.steps.update(groups.opened)
    from_effects = program.dependents(own - {index})
    from_others = program.dependents(draft.parameters.values()) - from_effects
    is_scaled = any(
        (isinstance(operation, Einsum) or operation in _SCALING)
        and not (from_effects.isdisjoint(inputs) or from_others.isdisjoint(inputs))
        for operation, inputs in program.steps.values()
    )
    tables = [use.table for use in uses]
    return Factor(
        min(sizes), groups.positions, tables, groups.axes, effects, is_separable, is_scaled
    )
