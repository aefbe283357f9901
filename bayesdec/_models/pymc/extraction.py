"""Cutting the target's scores out of a model's graph, as a function of parameters and data."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors

from bayesdec._core.errors import InputError, listing
from bayesdec._models.graph import compat, random
from bayesdec._models.graph.compat import Variable, stand_in
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.pymc.target import Target

# From a target, stand-ins for the model's variables and the number of rows, to a family and scores.
ScoreBuilder = Callable[[Target, dict[Variable, Variable], Variable], tuple[Any, Variable]]


@dataclass(frozen=True)
class ScoreGraph:
    """One draw's scores, (obs, width), or (1, width) if all rows are alike."""

    family: Any  # which makes a block of distributions from scores
    scores: Variable
    parameters: dict[str, Variable]
    data: dict[str, Variable]  # pm.Data, and other observed variables
    n_rows: Variable  # read only by graphs made from a log-density
    trained: dict[str, np.ndarray]  # the values of `data`, in the same order
    gaps: dict[str, np.ndarray]  # where those of an imputed variable were missing
    standardized: tuple[str, ...]


class Cut(NamedTuple):
    """Where the graph is cut off from the rest of the model."""

    parameters: tuple[str, ...]
    completed: tuple[str, ...] = ()  # imputed variables, taken for inputs
    standardized: tuple[str, ...] = ()  # Normal parameters, taken for (value - mean) / sd


def cut_points(
    target: Target,
    available: Collection[str],
    completed: tuple[str, ...] = (),
    standardized: tuple[str, ...] = (),
) -> Cut:
    """Name the variables whose values determine the target's distribution.

    These are free variables. Where one was not stored, a stored Deterministic that does not
    depend on the rows may stand in.
    """
    model, n_train = target.model, target.n_train
    rvs = [target.rv, *(model.free[name] for name in standardized)]
    inputs = [variable for rv in rvs for variable in rv.owner.inputs]
    given = [model.deterministics[name] for name in completed]
    needed = model.parents(inputs, given)
    if all(name in available for name in needed):
        return Cut(tuple(needed), completed, standardized)
    stops = [*model.free.values(), *model.observed.values(), *given]
    substitutes = {
        name: variable
        for name, variable in model.deterministics.items()
        if name in available
        and not all(parent in available for parent in model.parents([variable]))
        and not reads_rows(model, variable, n_train)
    }
    reached = set(ancestors(inputs, blockers=[*stops, *substitutes.values()]))
    names = [name for name, v in (model.free | substitutes).items() if v in reached]
    missing = [name for name in names if name not in available]
    if missing:
        raise InputError(
            f"The parameter values lack {listing(missing)}, which {target.name!r} depends on; they "
            f"hold {listing(available)}. Use draws of this model, and keep these variables if "
            "you pass `var_names` to pm.sample."
        )
    return Cut(tuple(names), completed, standardized)


def reads_rows(model: Snapshot, variable: Variable, n_train: int) -> bool:
    """Tell whether a Deterministic may depend on data with a value per training row."""
    reads = set(ancestors([variable], blockers=list(model.free.values())))
    per_row = [v for name, v in model.data.items() if n_train in model.data_value(name).shape]
    return not reads.isdisjoint(per_row) or (n_train > 100 and n_train in variable.type.shape)


def extract(target: Target, cut: Cut, score: ScoreBuilder) -> ScoreGraph:
    """Build the target's scores."""
    model, n_rows = target.model, pt.lscalar("n_rows")
    known = model.free | model.deterministics
    others = {name: other for name, other in model.observed.items() if name != target.name}
    variables = {name: known[name] for name in cut.parameters + cut.completed} | model.data | others
    inputs = {name: stand_in(variable) for name, variable in variables.items()}
    replace = {variables[name]: pair[1] for name, pair in inputs.items()}
    for name in (name for name in model.free if name in cut.standardized):
        rv = model.free[name]
        mean, sd = (model.frozen(each, replace) for each in random.distribution_parameters(rv))
        replace[rv] = (mean + sd * replace[rv]).astype(rv.dtype)

    family, scores = score(target, replace, n_rows)
    live = set(ancestors([scores]))
    if any(map(compat.is_generator, live)):
        raise InputError(
            f"{target.name!r} depends on a random variable that is not part of the model, such as "
            "an unnamed `.dist()`, so the posterior does not determine its distribution. Give "
            "that variable a name in the model, and sample again."
        )
    used = {name: pair[0] for name, pair in inputs.items() if pair[0] in live}
    data = {name: variable for name, variable in used.items() if name not in cut.parameters}
    trained, gaps = {}, {}
    for name in data:
        if name in cut.completed:
            trained[name], gaps[name] = model.with_gaps(name)
        else:
            trained[name] = (model.observed_value if name in others else model.data_value)(name)
    return ScoreGraph(
        family=family,
        scores=_as_matrix(scores, target),
        parameters={name: variable for name, variable in used.items() if name in cut.parameters},
        data=data,
        n_rows=n_rows,
        trained=trained,
        gaps=gaps,
        standardized=cut.standardized,
    )


def _as_matrix(scores: Variable, target: Target) -> Variable:
    """Give the scores two axes, whether the labels are a scalar, a vector, a column or a matrix."""
    if target.is_matrix and scores.ndim <= len(target.shape) + 1:
        full = pt.broadcast_to(scores, (*target.shape, scores.shape[-1]))
        return full.reshape((target.n_train, -1))
    if scores.ndim == 1:
        return scores[None]
    if scores.ndim == 3:
        if len(target.shape) < 2 or scores.broadcastable[:2] == (True, False):
            raise InputError(
                f"Of {target.name!r}'s labels and probabilities, one has shape (n,) and the other "
                "(n, 1), so PyMC pairs every label with every row. Flatten the column."
            )
        return scores[:, 0]
    if scores.ndim != 2:
        raise InputError(f"{target.name!r} must hold one class label, or one number, per row.")
    return scores
