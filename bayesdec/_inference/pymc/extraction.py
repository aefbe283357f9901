"""Cutting the class scores out of a model's graph, as a function of parameters and data."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.graph import Constant, ancestors, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.random.type import RandomType

from bayesdec._base.errors import InputError, first_line, listing
from bayesdec._families.categorical import Link
from bayesdec._inference.graph.compat import (
    Variable,
    lowered,
    stabilized,
    stand_in,
    without_compiler,
)
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.pymc import links as peel

USE_CLASSES = "Model the classes with pm.Bernoulli, pm.Categorical or an ordered distribution."


@dataclass(frozen=True)
class ScoreGraph:
    """One draw's scores, (obs, width), or (1, width) if all rows are alike."""

    link: Link
    scores: Variable
    parameters: dict[str, Variable]
    data: dict[str, Variable]
    n_rows: Variable  # read only by graphs made from a log-density
    observed_parents: list[str]  # other observed variables, held at their training values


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


def unwrapped(rv: Variable) -> Variable:
    """Strip what ``total_size=`` and ``pymc.dims`` wrap around a random variable."""
    while peel.op_name(rv) in ("MinibatchRandomVariable", "XTensorFromTensor", "ViewOp"):
        rv = rv.owner.inputs[0]
    return rv


def extract(
    model: Snapshot, target: str, cut: list[str], n_classes: int, trailing: tuple[int, ...]
) -> ScoreGraph:
    """Build the target's scores. `n_classes` matters only if they come from its log-density."""
    rv, n_rows = unwrapped(model.observed[target]), pt.lscalar("n_rows")
    known = model.free | model.deterministics
    inputs = {name: stand_in(known[name]) for name in cut}
    inputs |= {name: stand_in(variable) for name, variable in model.data.items()}
    replace = {(known | model.data)[name]: pair[1] for name, pair in inputs.items()}
    reached = set(ancestors(rv.owner.inputs, blockers=[*replace, *model.observed.values()]))
    parents = [name for name, other in model.observed.items() if other in reached]
    for name in parents:
        replace[model.observed[name]] = model.frozen(model.values[model.observed[name]])

    if uses_density(model, target):
        link: Link = "log"
        scores = _log_densities(model, rv, replace, n_rows, n_classes, trailing)
    else:
        link, scores = _from_parameter(model, target, unwrapped(model.frozen(rv, replace)))
    live = set(ancestors([scores]))
    if any(isinstance(variable.type, RandomType) for variable in live):
        raise InputError(
            f"{target!r} depends on a random variable that is not part of the model, such as an "
            "unnamed `.dist()`, so the posterior does not determine its probabilities. Give that "
            "variable a name in the model, and sample again."
        )
    used = {name: pair[0] for name, pair in inputs.items() if pair[0] in live}
    return ScoreGraph(
        link,
        _as_matrix(scores, target, trailing),
        {name: v for name, v in used.items() if name not in model.data},
        {name: v for name, v in used.items() if name in model.data},
        n_rows,
        parents,
    )


def uses_density(model: Snapshot, target: str) -> bool:
    """Tell whether the class probabilities are no parameter of the target's distribution."""
    rv = unwrapped(lowered(model.observed[target]))
    return peel.family(rv) not in (*peel.BINARY, *peel.MULTICLASS)


def _from_parameter(model: Snapshot, target: str, rv: Variable) -> tuple[Link, Variable]:
    if peel.family(rv) == "binomial" and not single_trial(model, model.observed[target]):
        raise InputError(
            f"{target!r} counts successes in more than one trial, so a row has no single "
            "class. Give each trial a row of its own, with pm.Bernoulli or Binomial(n=1)."
        )
    p = peel.parameters(rv)[-1]
    if imputation_mask(model, target) is not None and peel.op_name(p) == "AdvancedSubtensor":
        p = p.owner.inputs[0]
    return (peel.peel_binary if peel.family(rv) in peel.BINARY else peel.peel_multiclass)(p)


def single_trial(model: Snapshot, binomial: Variable) -> bool:
    """Tell whether a Binomial is a Bernoulli."""
    trials = peel.parameters(unwrapped(binomial))[0]
    return not model.parents([trials]) and bool((model.evaluate(trials) == 1).all())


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
    size = (n_rows, *trailing)
    try:
        with without_compiler():
            resized = model.frozen(change_dist_size(rv, size), replace)
            values = [pt.full(size, c, dtype=rv.dtype) for c in range(n_classes)]
            scores = pt.stack([pm.logp(resized, value) for value in values], axis=-1)
            # Without PyMC's checks an invalid row yields NaN, and can be named.
            unchecked = in2out(local_remove_check_parameter)
            return stabilized(rewrite_graph(scores, include=(), custom_rewrite=unchecked))
    except Exception as error:
        raise InputError(
            f"The probability of each class cannot be read from {rv.name!r} "
            f"({first_line(error)}). {USE_CLASSES}"
        ) from None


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
