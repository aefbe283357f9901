"""Target: the observed variable to predict, and its scores as a graph of parameters and data."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Constant, ancestors

from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import unlabelled
from bayesdec._models.graph import compat, laws, links, random
from bayesdec._models.graph.compat import Variable, stand_in
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._scoring.rows.raw.outcome import Observed


class Target:
    """Each entry of its values is a row; of a Multinomial's, each vector of counts."""

    def __init__(self, model: Snapshot, name: str | None) -> None:
        self.model, self.name = model, model.target_name(name)
        self.rv = random.unwrapped(model.observed[self.name])
        self.plain_rv = random.unwrapped(compat.lowered(self.rv))
        self.distribution = random.distribution_name(self.plain_rv)

    @cached_property
    def law(self) -> laws.Law | None:
        """Its family, if it is a number that has one in closed form."""
        return self.law_of(self.plain_rv)

    def law_of(self, rv: Variable) -> laws.Law | None:
        """Read the family of its variable, or of a copy of that on other inputs."""
        return laws.latent_law(rv, self.unmasked, self._n_components)

    @cached_property
    def _n_components(self) -> int:
        for variable in ancestors([self.plain_rv], blockers=list(self.model.free.values())):
            if variable.owner and (mixed := random.mixture(variable)) and len(mixed[1]) == 1:
                return mixed[0].type.shape[-1] or self.model.typical_value(mixed[0]).shape[-1]
        return 0

    @property
    def is_process(self) -> bool:
        """Whether its rows are one series, or one Normal vector."""
        return self.distribution in random.PROCESSES and len(self.shape) == 1

    @cached_property
    def is_simulated(self) -> bool:
        """Whether it is a number that only the model's own code can draw."""
        rv = random.uncensored(self.plain_rv)
        if self.law or random.distribution_name(rv) in (*links.BINARY, *links.MULTICLASS):
            return False
        return not rv.owner.op.ndim_supp and not (random.mixture(rv) or random.truncation(rv))

    @property
    def is_number(self) -> bool:
        return bool(self.law) or self.is_process or self.is_simulated

    @property
    def is_whole(self) -> bool:
        return not self.plain_rv.dtype.startswith("float")

    @property
    def may_be_classes(self) -> bool:
        """Whether only its density can tell if its whole numbers are a few classes."""
        is_listed = self.law is not None and bool(
            re.search("discrete uniform|hypergeometric|mixture", self.law.words)
        )
        return self.is_whole and (self.is_simulated or is_listed)

    @property
    def may_be_bounded(self) -> bool:
        """Whether its distribution can end at a last class."""
        wrappers = (random.censoring(self.plain_rv), random.truncation(self.plain_rv))
        return (
            self.distribution in ("binomial", "beta_binomial")
            or any(wrappers)
            or self.may_be_classes
        )

    @cached_property
    def values(self) -> np.ndarray:
        """What was observed."""
        return self.model.observed_value(self.name)

    def as_observed(self) -> Observed:
        """Describe the values, to be found among a table's columns."""
        is_count = self.is_whole if self.is_number and not self.may_be_classes else None
        return Observed(
            self.name, self.values, None if self.mask is None else self.mask.ravel(), is_count
        )

    @cached_property
    def one_trials(self) -> float | None:
        """The number of trials, if it is written once for all rows."""
        law = self.law
        if law is None or law.trials_at is None or len(self.shape) != 1:
            return None
        trials = law.parameters[law.trials_at]
        value = () if self.model.parents([trials]) else self.model.evaluate(trials)
        return float(np.ravel(value)[0]) if np.size(value) == 1 else None

    @cached_property
    def mask(self) -> np.ndarray | None:
        """Which entries were observed, if PyMC split off those that were not."""
        if self.name.removesuffix("_observed") not in self.model.imputed():
            return None
        for variable in ancestors([self.rv], blockers=list(self.model.free.values())):
            if isinstance(variable, Constant) and getattr(variable, "dtype", "") == "bool":
                if variable.ndim and variable.data.sum() == self.values.size:
                    return variable.data
        return None

    def unmasked(self, parameter: Variable) -> Variable:
        """Return a parameter of its distribution for all rows, also those without a label."""
        is_masked = self.mask is not None and compat.op_name(parameter) == "AdvancedSubtensor"
        return parameter.owner.inputs[0] if is_masked else parameter

    @property
    def shape(self) -> tuple[int, ...]:
        """How the training rows are laid out."""
        if self.mask is not None:
            return self.mask.shape
        return self.values.shape[:-1] if self.distribution == "multinomial" else self.values.shape

    @property
    def n_train(self) -> int:
        return math.prod(self.shape)

    @property
    def is_matrix(self) -> bool:
        return self.shape[1:] not in ((), (1,))

    def obs(self) -> pd.Index:
        """Label the training rows by the model's coords."""
        name = self.name if self.mask is None else self.name.removesuffix("_observed")
        axes = [self.model.labels_of(name, axis) for axis in range(len(self.shape))]
        if not self.is_matrix:
            is_labelled = axes and axes[0] is not None and len(axes[0]) == self.n_train
            return axes[0] if is_labelled else unlabelled(self.n_train)
        levels = [
            pd.RangeIndex(size) if labels is None else labels
            for labels, size in zip(axes, self.shape, strict=True)
        ]
        dims = [*self.model.dims.get(name, ()), *[None] * len(levels)]
        return pd.MultiIndex.from_product(levels, names=dims[: len(levels)])

    def classes(self) -> np.ndarray:
        """Return each row's class (obs,) or, for several trials, its counts (obs, outcome)."""
        self._require_labels()
        if self.distribution == "multinomial":
            return self.values.reshape(self.n_train, -1).astype(float)
        if self.distribution != "binomial" or self.model.is_single_trial(self.rv):
            return self.values.ravel().astype(np.intp)
        trials = random.distribution_parameters(self.rv)[0]
        if self.model.parents([trials]):
            raise InputError(
                f"The number of trials of {self.name!r} is itself inferred, so its rows have no "
                "known count of failures. Use bd.cross_validate."
            )
        failures = self.model.evaluate(trials) - self.values.astype(float)
        return np.column_stack([failures.ravel(), self.values.ravel()])

    def numbers(self) -> np.ndarray:
        """Return each row's number (obs,) or, if it may be censored, its interval (obs, 2)."""
        self._require_labels()
        y, bounds = self.values.astype(float).ravel(), self.censoring()
        if bounds is None:
            return y
        if np.isnan(bounds).any():
            raise InputError(
                f"The censoring bounds of {self.name!r} are themselves inferred, so it is not "
                "known which rows were censored. Use bd.cross_validate."
            )
        lower, upper = bounds.T
        return np.column_stack([np.where(y <= lower, -np.inf, y), np.where(y >= upper, np.inf, y)])

    def censoring(self) -> np.ndarray | None:
        """Return each row's bounds (obs, 2), if it may be censored; NaN if they are not known."""
        if random.censoring(rv := self.plain_rv) is None:
            return None
        low, high = np.full(self.shape, -np.inf), np.full(self.shape, np.inf)
        while (censored := random.censoring(rv)) is not None:
            rv, *bounds = censored
            if self.model.parents(bounds) or self.mask is not None:
                return np.full((self.n_train, 2), np.nan)
            lower, upper = map(self.model.evaluate, bounds)
            low, high = np.maximum(low, lower), np.minimum(high, upper)
        return np.column_stack([low.ravel(), high.ravel()])

    def _require_labels(self) -> None:
        if self.mask is not None:
            raise InputError("Some training rows have no label. Drop them, and fit again.")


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
    spreads: bool = False  # whether arrays that the rows look up are taken row by row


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
