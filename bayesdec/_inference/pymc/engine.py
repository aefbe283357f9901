"""Class probabilities from a PyMC model's own graph."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesdec._base.blocks import row_blocks
from bayesdec._base.errors import InputError, holding_warnings, listing, warn
from bayesdec._base.labels import as_labels, label_index, unlabelled
from bayesdec._inference.engine import Engine
from bayesdec._inference.graph import compat
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.pymc import extraction
from bayesdec._inference.pymc.effects import find_effects
from bayesdec._inference.pymc.plan import COUPLED, Plan, make_plan
from bayesdec._inference.pymc.provenance import (
    check_data,
    check_parameters,
    disagreeing,
    warn_of_another_model,
)
from bayesdec._inference.pymc.verification import rows_are_independent
from bayesdec._inference.theta import Theta
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.source import Source
from bayesdec._program.new_groups import NewFactor, with_new_groups
from bayesdec._program.scorer import Arrays
from bayesdec._rows.named import Rows

_MOST_CLASSES = 1000  # of a distribution that is read by its log-density
_SPARE_CLASSES = 4  # how far past the largest label it is searched for classes
_COUNTING_DRAWS = 16  # under which that is done


class PyMCEngine(Engine):
    """A hand-written PyMC model."""

    def __init__(
        self, model: pm.Model, outcomes: Any, target: str | None, obs: pd.Index | None = None
    ) -> None:
        self._obs = obs
        self.model = Snapshot(model)
        self.target = self.model.target_name(target)
        binary = compat.distribution_name(self.model.observed[self.target]) == "bernoulli"
        size = 2 if binary else None
        self._outcomes = None if outcomes is None else as_labels(outcomes, "`outcomes`", size)
        self._graphs: dict[tuple, extraction.ScoreGraph] = {}

    def stored_names(self) -> list[str]:
        model, n_train = self.model, self.labels.size
        small = [
            name
            for name, variable in model.deterministics.items()
            if not extraction.reads_rows(model, variable, n_train)
        ]
        return [*model.free, *small]

    def sample(self, model: Any, options: Mapping[str, Any]) -> Any:
        self.predict(self.as_theta([self.model.typical]), None)
        return pm.sample(model=model, **options)

    def check_draws(self, idata: Any, theta: Theta) -> None:
        model = self.model
        with holding_warnings() as said:
            check_data(model, idata)
            potentials = [potential.name for potential in model.potentials]
            check_parameters(model, theta, [*model.free, *model.deterministics, *potentials])
        for message in said:
            warn(message)
        if not said and (other := disagreeing(model, theta, model.deterministics)):
            warn_of_another_model(
                f"their {listing(other)} differ from what the model makes of them"
            )

    def check_values(self, theta: Theta) -> None:
        super().check_values(theta)
        if other := disagreeing(self.model, theta, self.stored_names()):
            warn(
                f"The values given for the Deterministics {listing(other)} are not used: the model "
                "computes them, otherwise, from the free parameters. To use them, drop those."
            )

    def predict(self, theta: Theta, data: Any, new_groups: str = "error") -> Prediction:
        plan = self.plan(theta)
        if data is None:
            return self._training(theta, self._training_obs if plan.has_rows else unlabelled(1))
        if plan.refusal is not None:
            raise InputError(f"This model cannot answer for new rows. {plan.refusal}")
        rows = data if isinstance(data, Rows) else plan.reader.read(data, new_groups)
        return self.predict_rows(theta, rows, new_groups)

    def predict_rows(self, theta: Theta, rows: Rows, new_groups: str) -> Prediction:
        """Score rows that have been read. Unseen groups are numbered on from the known ones."""
        plan, (arrays, obs) = self.plan(theta), rows
        scorer, codes = plan.scorer, {}
        for name, factor in scorer.layout.factors.items():
            index = arrays[name]
            unseen = (index >= factor.size) & (index == np.floor(index))
            if new_groups == "marginalize" and unseen.any():
                codes[name] = np.where(unseen, index - factor.size, -1).astype(int)
                arrays = arrays | {name: np.where(unseen, 0, index)}
        scorer.check_groups(arrays, obs)
        source = scorer.source(arrays, len(obs))
        if scorer.layout.guessed and not rows_are_independent(source):
            raise InputError(COUPLED)
        if not codes:
            return self._prediction(theta, source, obs)
        factors = []
        for name, own in codes.items():
            groups, factor = plan.reader.inputs[name].groups, scorer.layout.factors[name]
            effects = find_effects(self.model, theta, name, factor, groups.dim if groups else None)
            factors.append(NewFactor(name, own, effects))
        return self._prediction(theta, with_new_groups(source, scorer, arrays, factors), obs)

    def labelled_rows(self, theta: Theta) -> tuple[Prediction, np.ndarray]:
        if len(self._training_obs) != self.labels.size:
            raise InputError("Some training rows have no label. Drop them, and fit again.")
        return self._training(theta, self._training_obs), self.labels.ravel().astype(np.intp)

    def plan(self, theta: Theta) -> Plan:
        """Return the cached plan for these parameter values."""
        if "plan" not in theta.cache:
            plan = self._make_plan(theta)
            theta.cache.update(outcomes=self._name_classes(plan), plan=plan)
        return theta.cache["plan"]

    @cached_property
    def labels(self) -> np.ndarray:
        """The observed classes."""
        return self.model.observed_value(self.target)

    def _training(self, theta: Theta, obs: pd.Index) -> Prediction:
        plan = self.plan(theta)
        plan.scorer.check_groups(plan.trained, obs)
        return self._prediction(theta, plan.scorer.training_source(plan.trained, len(obs)), obs)

    def _prediction(self, theta: Theta, source: Source, obs: pd.Index) -> Prediction:
        return Prediction(source, theta.weights, theta.cache["outcomes"], obs)

    @cached_property
    def _training_obs(self) -> pd.Index:
        mask = extraction.imputation_mask(self.model, self.target)
        n_train = self.labels.size if mask is None else mask.size
        name = self.target if mask is None else self.target.removesuffix("_observed")
        labels = self.model.labels_of(name, 0) if self._obs is None else self._obs
        return labels if labels is not None and len(labels) == n_train else unlabelled(n_train)

    def _make_plan(self, theta: Theta) -> Plan:
        model, labels, n_train = self.model, self.labels, len(self._training_obs)
        if labels.shape[1:] not in ((), (1,)) or not labels.size:
            raise InputError(
                f"{self.target!r} must hold one class label per row, but has shape {labels.shape}."
                f" {extraction.USE_CLASSES}"
            )
        cut = extraction.cut_points(model, self.target, theta.names, n_train)
        draws = {name: model.read(theta, name) for name in cut}
        n_classes = self._count_classes(draws) if extraction.uses_density(model, self.target) else 0
        return make_plan(model, self._graph(cut, n_classes), draws, theta.weights.n_sample, n_train)

    def _name_classes(self, plan: Plan) -> pd.Index:
        n_outcome = plan.scorer.family.n_outcomes(plan.scorer.layout.n_scores)
        strays = self.labels[~np.isin(self.labels, np.arange(n_outcome))]
        if strays.size:
            raise InputError(
                f"{self.target!r} has the classes 0 to {n_outcome - 1}, but its observed values "
                f"include {listing(np.unique(strays))}. Number the classes from 0."
            )
        outcomes = label_index(range(n_outcome)) if self._outcomes is None else self._outcomes
        return as_labels(outcomes, "`outcomes`", n_outcome)

    def _graph(self, cut: list[str], n_classes: int) -> extraction.ScoreGraph:
        key = (*cut, n_classes)
        if key not in self._graphs:
            trailing = self.labels.shape[1:]
            self._graphs[key] = extraction.extract(
                self.model, self.target, cut, n_classes, trailing
            )
        return self._graphs[key]

    def _count_classes(self, draws: Arrays) -> int:
        """Find how many of the values 0, 1, … it takes to hold all of a density's mass."""
        if np.isin(self.labels, np.arange(_MOST_CLASSES)).all():
            named = 0 if self._outcomes is None else len(self._outcomes)
            least = max(2, named, int(self.labels.max()) + 1)
            for tried in (least, least + _SPARE_CLASSES):
                complete = self._complete_at(draws, tried)[least - 1 :]
                if complete.any():
                    return least + int(complete.argmax())
        raise InputError(
            f"{self.target!r} is not a distribution over a few classes 0, 1, …: their "
            f"probabilities do not sum to 1. {extraction.USE_CLASSES} If it has classes that the "
            "data never show, name all of them in `outcomes`."
        )

    def _complete_at(self, draws: Arrays, n_classes: int) -> np.ndarray:
        """Mark the classes up to which the probabilities of every training row sum to 1."""
        n_train = self.labels.size
        few = {
            name: values[:: -(-len(values) // _COUNTING_DRAWS)] for name, values in draws.items()
        }
        n_sample = max(map(len, few.values()), default=1)
        plan = make_plan(self.model, self._graph(list(draws), n_classes), few, n_sample, n_train)
        source, complete = (
            plan.scorer.training_source(plan.trained, n_train),
            np.ones(n_classes, bool),
        )
        for rows in row_blocks(n_train, n_sample * n_classes):
            mass = np.exp(source.scores(rows)).cumsum(axis=1)
            complete &= (np.abs(mass - 1) < 1e-7).all(axis=(0, 2))
        return complete
