"""Target: the observed variable to predict, and how its values make up the training rows."""

import math
from functools import cached_property

import numpy as np
import pandas as pd
from pytensor.graph import Constant, ancestors

from bayesdec._core.errors import InputError
from bayesdec._core.labels import unlabelled
from bayesdec._models.graph import compat, laws, random
from bayesdec._models.graph.compat import Variable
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
    def has_known_law(self) -> bool:
        """Whether it is a number, of a family that gives a forecast."""
        return laws.latent_law(self.plain_rv) is not None

    @property
    def may_be_bounded(self) -> bool:
        """Whether its distribution can end at a last class."""
        wrappers = (random.censoring(self.plain_rv), random.truncation(self.plain_rv))
        return self.distribution in ("binomial", "beta_binomial") or any(wrappers)

    @cached_property
    def values(self) -> np.ndarray:
        """What was observed."""
        return self.model.observed_value(self.name)

    def as_observed(self) -> Observed:
        """Describe the values, to be found among a table's columns."""
        is_count = not self.plain_rv.dtype.startswith("float") if self.has_known_law else None
        return Observed(
            self.name, self.values, None if self.mask is None else self.mask.ravel(), is_count
        )

    @cached_property
    def one_trials(self) -> float | None:
        """The number of trials, if it is written once for all rows."""
        law = laws.latent_law(self.plain_rv, self.unmasked)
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
