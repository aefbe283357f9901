"""Cutting the class scores out of a model's graph, as a function of parameters and data."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Constant, ancestors

from bayesdec._base.errors import InputError, first_line, listing
from bayesdec._families.categorical import Categorical, Log
from bayesdec._inference.graph import compat, links
from bayesdec._inference.graph.compat import (
    Variable,
    lowered,
    stand_in,
    unwrapped,
)
from bayesdec._inference.graph.snapshot import Snapshot

USE_CLASSES = "Model the classes with pm.Bernoulli, pm.Categorical or an ordered distribution."


@dataclass(frozen=True)
class ScoreGraph:
    """One draw's scores, (obs, width), or (1, width) if all rows are alike."""

    family: type[Categorical]
    scores: Variable
    parameters: dict[str, Variable]
    data: dict[str, Variable]  # pm.Data, and other observed variables
    n_rows: Variable  # read only by graphs made from a log-density
    trained: dict[str, np.ndarray]  # the values of `data`, in the same order


def cut_points(model: Snapshot, target: str, available: Collection[str], n_train: int) -> list[str]:
    """Name the variables whose values determine the target's distribution.

    These are free variables. Where one was not stored, a stored Deterministic that does not
    depend on the rows may stand in.
    """
    inputs = list(unwrapped(model.observed[target]).owner.inputs)
    needed = model.parents(inputs)
    if all(name in available for name in needed):
        return needed
    stops = [*model.free.values(), *model.observed.values()]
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
            f"The parameter values lack {listing(missing)}, which {target!r} depends on; they "
            f"hold {listing(available)}. Use draws of this model, and keep these variables if "
            "you pass `var_names` to pm.sample."
        )
    return names


def reads_rows(model: Snapshot, variable: Variable, n_train: int) -> bool:
    """Tell whether a Deterministic may depend on data with a value per training row."""
    reads = set(ancestors([variable], blockers=list(model.free.values())))
    per_row = [v for name, v in model.data.items() if n_train in model.data_value(name).shape]
    return not reads.isdisjoint(per_row) or (n_train > 100 and n_train in variable.type.shape)


def extract(
    model: Snapshot, target: str, cut: list[str], n_classes: int, trailing: tuple[int, ...]
) -> ScoreGraph:
    """Build the target's scores. `n_classes` matters only if they come from its log-density."""
    rv, n_rows = unwrapped(model.observed[target]), pt.lscalar("n_rows")
    known = model.free | model.deterministics
    others = {name: other for name, other in model.observed.items() if name != target}
    variables = {name: known[name] for name in cut} | model.data | others
    inputs = {name: stand_in(variable) for name, variable in variables.items()}
    replace = {variables[name]: pair[1] for name, pair in inputs.items()}

    family: type[Categorical] = Log
    if uses_density(model, target):
        scores = _log_densities(model, rv, replace, n_rows, n_classes, trailing)
    else:
        family, scores = _from_parameter(model, target, unwrapped(model.frozen(rv, replace)))
    live = set(ancestors([scores]))
    if any(map(compat.is_generator, live)):
        raise InputError(
            f"{target!r} depends on a random variable that is not part of the model, such as an "
            "unnamed `.dist()`, so the posterior does not determine its probabilities. Give that "
            "variable a name in the model, and sample again."
        )
    used = {name: pair[0] for name, pair in inputs.items() if pair[0] in live}
    data = {name: variable for name, variable in used.items() if name not in cut}
    return ScoreGraph(
        family=family,
        scores=_as_matrix(scores, target, trailing),
        parameters={name: variable for name, variable in used.items() if name in cut},
        data=data,
        n_rows=n_rows,
        trained={n: model.observed_value(n) if n in others else model.data_value(n) for n in data},
    )


def uses_density(model: Snapshot, target: str) -> bool:
    """Tell whether the class probabilities are no parameter of the target's distribution."""
    rv = unwrapped(lowered(model.observed[target]))
    return compat.distribution_name(rv) not in (*links.BINARY, *links.MULTICLASS)


def _from_parameter(model: Snapshot, target: str, rv: Variable) -> tuple[links.Link, Variable]:
    if compat.distribution_name(rv) == "binomial" and not model.is_single_trial(
        model.observed[target]
    ):
        raise InputError(
            f"{target!r} counts successes in more than one trial, so a row has no single "
            "class. Give each trial a row of its own, with pm.Bernoulli or Binomial(n=1)."
        )
    p = compat.distribution_parameters(rv)[-1]
    if imputation_mask(model, target) is not None and compat.op_name(p) == "AdvancedSubtensor":
        p = p.owner.inputs[0]
    return (
        links.peel_binary if compat.distribution_name(rv) in links.BINARY else links.peel_multiclass
    )(p)


def imputation_mask(model: Snapshot, target: str) -> np.ndarray | None:
    """Return which training rows have a label, if PyMC split off those that have none."""
    if f"{target.removesuffix('_observed')}_unobserved" not in model.free:
        return None
    for variable in ancestors([model.observed[target]], blockers=list(model.free.values())):
        if isinstance(variable, Constant) and getattr(variable, "dtype", "") == "bool":
            if variable.ndim == 1:
                return variable.data
    return None


def _log_densities(
    model: Snapshot,
    rv: Variable,
    replace: dict[Variable, Variable],
    n_rows: Variable,
    n_classes: int,
    trailing: tuple[int, ...],
) -> Variable:
    if "Marginal" in compat.distribution_name(rv):
        raise InputError(
            f"{rv.name!r} has had a discrete variable marginalised out of it, as by "
            "pymc_extras.marginalize, which hides its class probabilities. Write the sum over that "
            "variable's values yourself, as the `p` of the distribution or with pm.Mixture, and "
            "pass these draws with that model."
        )
    size = (n_rows, *trailing)
    try:
        resized = model.frozen(compat.resized(rv, size), replace)
        values = [pt.full(size, c, dtype=rv.dtype) for c in range(n_classes)]
        with compat.graph_work():
            scores = pt.stack([pm.logp(resized, value) for value in values], axis=-1)
        return compat.without_checks(scores)  # so that an invalid row yields NaN, and can be named
    except Exception as error:
        raise InputError(
            f"The probability of each class cannot be read from {rv.name!r} "
            f"({first_line(error)}). {USE_CLASSES}"
        ) from error


def _as_matrix(scores: Variable, target: str, trailing: tuple[int, ...]) -> Variable:
    """Give the scores two axes, whether the labels are a scalar, a vector or a column."""
    if scores.ndim == 1:
        return scores[None]
    if scores.ndim == 3:
        if not trailing or scores.broadcastable[:2] == (True, False):
            raise InputError(
                f"Of {target!r}'s labels and probabilities, one has shape (n,) and the other "
                "(n, 1), so PyMC pairs every label with every row. Flatten the column."
            )
        return scores[:, 0]
    if scores.ndim != 2:
        raise InputError(f"{target!r} must hold one class label per row. {USE_CLASSES}")
    return scores
