"""Predictions from a PyMC model's own graph."""

import contextlib
import copy
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import Labels, is_unlabelled, unlabelled
from bayesdec._models.engine import Engine
from bayesdec._models.graph import random
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.pymc.effects import find_effects
from bayesdec._models.pymc.heads import ClassHead, NumberHead
from bayesdec._models.pymc.plan import Plan, arrays_of_groups, data_of_priors, make_plan
from bayesdec._models.pymc.provenance import (
    check_deterministics,
    check_parameters,
    disagreeing,
    other_outcomes,
    restore_data,
)
from bayesdec._models.pymc.target import Cut, Target, cut_points, reads_rows
from bayesdec._models.theta import SamplerResult, Theta
from bayesdec._predictions.state import PredictionState
from bayesdec._scoring.program.new_groups import Effect, refusal
from bayesdec._scoring.program.tracing import OWN_ROW
from bayesdec._scoring.route import OutcomeKind, Predictor, prediction_state
from bayesdec._scoring.rows.named import NamedReader
from bayesdec._scoring.rows.raw.training import TableOptions, TrainingTable
from bayesdec._scoring.rows.reader import Reader


class PyMCEngine(Engine):
    """A hand-written PyMC model."""

    def __init__(
        self,
        model: pm.Model,
        outcomes: Labels | None,
        target: str | None,
        table: TableOptions | None = None,
        obs: pd.Index | None = None,
        idata: SamplerResult | None = None,
    ) -> None:
        self.model = Snapshot(model)
        if idata is not None:
            restore_data(self.model, idata)
        self.observed = Target(self.model, target)
        self.target = self.observed.name
        classes = ClassHead(self.observed, outcomes)
        self._table, self._trials = None, None
        if table is not None and table.inputs is not None:
            self._table = TrainingTable(table, self.observed.as_observed(), self.observed.shape)
            obs = self._table.obs
            if outcomes is not None and classes.outcomes is not None:
                self._table.name_classes(classes.outcomes)
            if self.observed.one_trials in self._table.constant_columns():
                self._trials = self.observed.one_trials
        elif table is not None and (table.prepare is not None or table.units is not None):
            raise InputError("`prepare` and `units` need the training table. Pass it as `inputs`.")
        self._obs = obs
        numbers = NumberHead(self.observed, self._trials)
        self._heads = {head.kind: head for head in (classes, numbers)}
        self.is_numeric = outcomes is None and self.observed.has_known_law
        is_trials = self.observed.distribution == "binomial"
        self.head = self._heads["numbers" if self.is_numeric and not is_trials else "classes"]

    @property
    def kinds(self) -> list[OutcomeKind]:
        has_both = self.head.kind == "classes" and self.observed.has_known_law
        return ["classes", "numbers"] if has_both else [self.head.kind]

    @property
    def may_have_classes(self) -> bool:
        return super().may_have_classes or self.observed.may_be_bounded

    def giving(self, kind: OutcomeKind) -> "PyMCEngine":
        other = copy.copy(self)
        other.head = self._heads[kind]
        return other

    def stored_names(self) -> list[str]:
        model, n_train = self.model, self.observed.n_train
        small = [
            name
            for name, variable in model.deterministics.items()
            if not reads_rows(model, variable, n_train)
        ]
        return [*model.free, *small]

    def sample(self, model: pm.Model, options: Mapping[str, object]) -> SamplerResult:
        self.predict(self.typical_theta(), None)
        self.check_inputs(None)
        return pm.sample(model=model, **options)

    def check_draws(self, idata: SamplerResult, theta: Theta) -> None:
        model = self.model
        self.other_outcomes = other_outcomes(model, idata)
        potentials = [potential.name for potential in model.potentials]
        check_parameters(model, theta, [*model.free, *model.deterministics, *potentials])
        check_deterministics(model, theta)

    def check_values(self, theta: Theta) -> None:
        super().check_values(theta)
        if other := disagreeing(self.model, theta, self.stored_names()):
            raise InputError(
                f"The values given for the Deterministics {listing(other)} are not what the model "
                "computes from the free parameters that are given too. Drop one of the two."
            )

    def check_inputs(self, theta: Theta | None) -> None:
        if self._table is None:
            return
        if len(self.kinds) > 1:
            with contextlib.suppress(InputError):  # a forecast may read more, such as the trials
                theta_now = theta or self.typical_theta()
                self._table.remember(self.giving("numbers").plan_for_new_rows(theta_now).inputs)
        self.reader(theta)
        self._table.check_classes()
        self.units = self._table.units()

    def predict_training(self, theta: Theta) -> PredictionState:
        has_rows = self.plan(theta).has_rows
        return self._training(theta, self._training_obs if has_rows else unlabelled(1))

    def predictor(self, theta: Theta) -> Predictor:
        plan = self.plan_for_new_rows(theta)
        labels, effects_of = self._cache(theta)["labels"], partial(self._effects, theta, plan)
        return Predictor(plan.scorer, theta.weights, labels, effects_of, plan.standardized)

    def labelled_rows(self, theta: Theta) -> tuple[Any, np.ndarray]:
        observed = self.head.observed()
        return self._training(theta, self._training_obs), observed

    def censoring(self) -> np.ndarray | None:
        return self.observed.censoring()

    def plan(self, theta: Theta) -> Plan:
        """Return the plan for the training rows, under these parameter values."""
        return self._plan(theta, cut_points(self.observed, theta.names))

    def plan_for_new_rows(self, theta: Theta) -> Plan:
        """Return the same, but with imputed variables as inputs, and row effects non-centred."""
        if "new" not in self._cache(theta):
            own = self.target.removesuffix("_observed")
            imputed = tuple(name for name in self.model.imputed() if name != own)
            plan = self._plan(theta, cut_points(self.observed, theta.names, imputed))
            if centred := self._centred_row_effects(theta, plan):
                cut = cut_points(self.observed, theta.names, imputed, centred)
                plan = self._plan(theta, cut)
            self._cache(theta)["new"] = plan
        return self._cache(theta)["new"]

    def reader(self, theta: Theta | None) -> Reader:
        theta = theta or self.typical_theta()
        if "reader" not in self._cache(theta):
            plan, model = self.plan_for_new_rows(theta), self.model
            if plan.refusal is not None:
                raise InputError(f"This model cannot answer for new rows. {plan.refusal}")
            of_priors = data_of_priors(model, plan.inputs)
            reader: Reader
            if self._table is None:
                unread = [n for n in model.data if n not in plan.inputs and n not in of_priors]
                reader = NamedReader(plan.inputs, of_priors, self._training_obs, unread, plan.hint)
            else:
                of_groups = list(arrays_of_groups(model, plan.inputs))
                reader = self._table.reader(
                    plan.inputs,
                    of_priors,
                    of_groups,
                    self._trials,
                    plan.hint,
                    in_units=self.head.kind == "numbers",
                )
            self._cache(theta)["reader"] = reader
        return self._cache(theta)["reader"]

    def _centred_row_effects(self, theta: Theta, plan: Plan) -> tuple[str, ...]:
        """Name the Normal parameters with a value per row whose priors read the rows' inputs."""
        factor = plan.scorer.layout.factors.get(OWN_ROW)
        rvs = [self.model.free.get(name) for name in (factor.effects if factor else ())]
        return tuple(
            rv.name
            for rv in rvs
            if rv is not None and random.distribution_name(rv) == "normal"
            if not all(all(each.broadcastable) for each in random.distribution_parameters(rv))
            if set(self.model.parents(rv.owner.inputs)) <= set(theta.names)
        )

    def _effects(self, theta: Theta, plan: Plan, name: str) -> list[Effect]:
        spec = plan.inputs[name]
        if (
            spec.groups
            and spec.groups.dim is None
            and spec.origin == "data"
            and self._table is None
        ):
            raise refusal("the group effects have no `dims`. Declare them, as in dims='group'")
        factor = plan.scorer.layout.factors[name]
        return find_effects(self.model, theta, name, factor, plan.standardized)

    def _training(self, theta: Theta, obs: pd.Index) -> Any:
        plan = self.plan(theta)
        plain = [name for name, spec in plan.inputs.items() if spec.origin == "plain"]
        plan.scorer.check_groups(plan.trained, obs, trusted=plain)
        source = plan.scorer.training_source(plan.trained, len(obs))
        return prediction_state(source, theta.weights, obs, self._cache(theta)["labels"])

    def _cache(self, theta: Theta) -> dict:
        return theta.cache.setdefault(self.head.kind, {})

    @cached_property
    def _training_obs(self) -> pd.Index:
        obs = self._obs
        return self.observed.obs() if obs is None or is_unlabelled(obs) else obs

    def _plan(self, theta: Theta, cut: Cut) -> Plan:
        cache = self._cache(theta)
        if cut not in cache:
            if not self.observed.n_train:
                raise InputError(f"{self.target!r} has no training rows.")
            draws = {name: self.model.read(theta, name) for name in cut.parameters}
            draws |= {name: np.zeros_like(draws[name][:1]) for name in cut.standardized}
            plan = make_plan(
                self.observed, self.head.graph(cut, draws), draws, theta.weights.n_sample
            )
            cache["labels"], cache[cut] = self.head.labels(plan), plan
        return cache[cut]
