"""Predictions from a PyMC model's own graph."""

import contextlib
import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesdec._core.errors import InputError, NoEstimateError, listing
from bayesdec._core.labels import Labels, is_unlabelled, unlabelled
from bayesdec._distributions.numbers.simulations import Simulations
from bayesdec._models.engine import Engine
from bayesdec._models.graph import potentials
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.pymc.effects import centred_effects, find_effects, standard_scores
from bayesdec._models.pymc.heads import ClassHead, NumberHead
from bayesdec._models.pymc.joint.plan import CoupledError, JointPlan, joint_plan
from bayesdec._models.pymc.joint.structure import looks_up_series, needs_appending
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
from bayesdec._scoring.program.analysis.tracing import OWN_ROW
from bayesdec._scoring.program.new_groups import Effect, refusal
from bayesdec._scoring.route import OutcomeKind, Predictor, prediction_state
from bayesdec._scoring.rows.group_labels import STRICT, NewGroups
from bayesdec._scoring.rows.input import Input
from bayesdec._scoring.rows.named import NamedReader
from bayesdec._scoring.rows.raw.training import TableOptions, TrainingTable
from bayesdec._scoring.rows.reader import Reader, Rows, as_rows
from bayesdec._scoring.rows.timeline import Timeline

ORDERED = (
    "This model's rows are ordered, as in a time series, so a row's answer depends on the rows "
    "before it. If these rows follow the training rows, one step each, pass ahead=True."
)
NEEDS_TRAINING_ROWS = (
    "It needs its training rows to answer for others, as a Gaussian process or a time series does, "
    "and a file holds none. Save a decision; or keep the model's code and the draws."
)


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
            has_others = bool(potentials.with_outcomes(self.model))
            observed, shape = self.observed.as_observed(), self.observed.shape
            self._table = TrainingTable(table, observed, shape, may_have_others=has_others)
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
        self._is_open = outcomes is None and self.observed.may_be_classes
        self.is_numeric = outcomes is None and self.observed.is_number and not self._is_open
        is_trials = self.observed.distribution == "binomial"
        self.head = self._heads["numbers" if self.is_numeric and not is_trials else "classes"]
        self._is_ahead, self._seed = False, 0

    @property
    def kinds(self) -> list[OutcomeKind]:
        has_both = self.head.kind == "classes" and self.observed.law is not None
        return ["classes", "numbers"] if has_both else [self.head.kind]

    @property
    def may_have_classes(self) -> bool:
        return super().may_have_classes or self.observed.may_be_bounded

    def giving(self, kind: OutcomeKind) -> "PyMCEngine":
        other = copy.copy(self)
        other.head = self._heads[kind]
        return other

    def continuing(self, theta: Theta, data: object, *, ahead: bool, seed: int) -> "PyMCEngine":
        other = copy.copy(self)
        other._is_ahead, other._seed = ahead, seed  # noqa: SLF001
        if data is None or (joint := other.joint(theta)) is None or not joint.is_ordered:
            return other
        if not ahead:
            raise InputError(ORDERED)
        timeline = self._table.timeline if self._table else None
        for own in filter(None, [timeline, Timeline.of(None, self._training_obs.to_series())]):
            own.require_following(data)
        return other

    def carried(self, theta: Theta) -> frozenset[str] | None:
        joint = self.joint(theta)
        return joint.carried if joint and joint.is_ordered else None

    def stored_names(self) -> list[str]:
        model, n_train = self.model, self.observed.n_train
        small = [
            name
            for name, variable in model.deterministics.items()
            if not reads_rows(model, variable, n_train)
        ]
        return [*model.free, *small]

    def sample(self, model: pm.Model, options: Mapping[str, object]) -> SamplerResult:
        self._settle(theta := self.typical_theta())
        if not (self.observed.is_process and self.joint(theta)):
            self.predict(theta, None)
        self.check_inputs(None)
        return pm.sample(model=model, **options)

    def check_draws(self, idata: SamplerResult, theta: Theta) -> None:
        model = self.model
        self.other_outcomes = other_outcomes(model, idata)
        names = [potential.name for potential in model.potentials]
        check_parameters(model, theta, [*model.free, *model.deterministics, *names])
        check_deterministics(model, theta)

    def check_values(self, theta: Theta) -> None:
        super().check_values(theta)
        if other := disagreeing(self.model, theta, self.stored_names()):
            raise InputError(
                f"The values given for the Deterministics {listing(other)} are not what the model "
                "computes from the free parameters that are given too. Drop one of the two."
            )

    def check_inputs(self, theta: Theta | None) -> None:
        if self._table is None and not self._is_open:
            return
        self._settle(theta := theta or self.typical_theta())
        if self._table is None:
            return
        if self.head.kind == "classes" and self.observed.is_number:
            with contextlib.suppress(InputError):  # a forecast may read more, such as the trials
                self._table.remember(self.giving("numbers").plan_for_new_rows(theta).inputs)
        usual = self._usual(theta)
        if usual is not self:
            self._table.remember(self.plan_for_new_rows(theta).inputs)
        with contextlib.suppress(InputError):
            if joint := self._ahead().joint(theta):
                self._table.remember(joint.inputs, with_dates=joint.is_ordered)
        usual.reader(theta)
        self._table.check_classes()
        self.units = self._table.units()

    def describe_inputs(self, theta: Theta | None) -> list[tuple]:
        theta = theta or self.typical_theta()
        return self._usual(theta).reader(theta).describe()

    def predict(self, theta: Theta, data: Any, new_groups: NewGroups = STRICT) -> Any:
        if data is None or (joint := self.joint(theta)) is None:
            try:
                return super().predict(theta, data, new_groups)
            except InputError as error:
                if data is None or self._is_ahead or not self._looks_up_series(theta):
                    raise
                raise InputError(f"{ORDERED} As they are: {error}") from error
        if joint.is_ordered and not self._is_ahead:
            raise InputError(ORDERED)
        rows = data if isinstance(data, Rows) else self.reader(theta).read(data, new_groups)
        return self._appended(theta, joint, rows)

    def predict_training(self, theta: Theta) -> PredictionState:
        if self.observed.is_process and (joint := self.joint(theta)) and not joint.is_ordered:
            return self._appended(theta, joint, as_rows({}, joint.inputs, self._training_obs))
        has_rows = self.plan(theta).has_rows
        return self._training(theta, self._training_obs if has_rows else unlabelled(1))

    def predictor(self, theta: Theta) -> Predictor:
        plan = self.plan_for_new_rows(theta)
        labels, effects_of = self._cache(theta)["labels"], partial(self._effects, theta, plan)
        scorer = copy.copy(plan.scorer)
        scorer.family = self._seeded(scorer.family)
        of_rows = tuple(set(plan.standardized) & plan.row_effects)
        return Predictor(scorer, theta.weights, labels, effects_of, of_rows)

    def require_detachable(self, theta: Theta) -> None:
        if self.joint(theta) or self._looks_up_series(theta):
            raise InputError(NEEDS_TRAINING_ROWS)

    def joint(self, theta: Theta) -> JointPlan | None:
        """Return the plan for appending new rows, if they depend on the training rows."""
        plan = None if self.observed.is_process else self.plan_for_new_rows(theta)
        if plan is not None and not needs_appending(self.model, plan, is_ahead=self._is_ahead):
            return None
        if "joint" not in self._cache(theta):
            scored = None if plan is None else plan.graph
            if plan is None and self.head.kind == "classes":
                self.plan(theta)  # which says that it has none
            if plan is not None and plan.standardized:
                cut = cut_points(self.observed, theta.names, self._imputed)
                scored = self._plan(theta, cut).graph
            try:
                self._cache(theta)["joint"] = joint_plan(
                    self.observed, scored, theta, self._is_read
                )
            except NoEstimateError:
                raise
            except InputError as error:
                cause = (isinstance(error, CoupledError) and plan and plan.refusal) or error
                raise InputError(f"This model cannot answer for new rows. {cause}") from error
        return self._cache(theta)["joint"]

    def labelled_rows(self, theta: Theta) -> tuple[Any, np.ndarray]:
        observed = self.head.observed()
        return self._training(theta, self._training_obs), observed

    def censoring(self) -> np.ndarray | None:
        if self._table is not None and self._table.has_others:
            return np.full((1, 2), np.nan)
        return self.observed.censoring()

    def plan(self, theta: Theta) -> Plan:
        """Return the plan for the training rows, under these parameter values."""
        return self._plan(theta, cut_points(self.observed, theta.names))

    def plan_for_new_rows(self, theta: Theta) -> Plan:
        """Return a plan with imputed variables as inputs, and with effects that rows can add."""
        if "new" not in self._cache(theta):
            cut_with = partial(cut_points, self.observed, theta.names, self._imputed)
            plan = self._plan(theta, cut_with())
            rows = plan.row_effects
            if centred := tuple(sorted(rows & centred_effects(self.model, theta, rows))):
                plan = self._plan(theta, cut_with(centred))
            factors = [own for name, own in plan.scorer.layout.factors.items() if name != OWN_ROW]
            effects = {name for factor in factors for name in factor.effects}
            groups = tuple(sorted(centred_effects(self.model, theta, effects)))
            is_held = bool(groups) or not all(factor.is_separable for factor in factors)
            if self._table is not None and (is_held or self._table.has_others):
                spread = self._plan(theta, cut_with(centred + groups)._replace(spreads=True))
                of_groups = list(arrays_of_groups(self.model, plan.inputs))
                if not spread.refusal and self._table.takes_spread(
                    spread.inputs, plan.inputs, of_groups
                ):
                    plan = spread
            self._cache(theta)["new"] = plan
        return self._cache(theta)["new"]

    def reader(self, theta: Theta | None) -> Reader:
        theta = theta or self.typical_theta()
        key, model = ("reader", joint := self.joint(theta)), self.model
        if key not in self._cache(theta):
            plan = joint or self.plan_for_new_rows(theta)
            if isinstance(plan, Plan) and plan.refusal is not None:
                raise InputError(f"This model cannot answer for new rows. {plan.refusal}")
            inputs, hint = plan.inputs, plan.hint if isinstance(plan, Plan) else ""
            of_priors = data_of_priors(model, inputs, every=joint is not None)
            reader: Reader
            if self._table is None:
                unread = [name for name in model.data if name not in inputs | of_priors]
                reader = NamedReader(inputs, of_priors, self._training_obs, unread, hint)
            else:
                of_groups = list(arrays_of_groups(model, inputs))
                in_units = self.head.kind == "numbers"
                reader = self._table.reader(
                    inputs, of_priors, of_groups, self._trials, hint, in_units=in_units
                )
            self._cache(theta)[key] = replace(reader, is_ahead=bool(joint and joint.is_ordered))
        return self._cache(theta)[key]

    @cached_property
    def _imputed(self) -> tuple[str, ...]:
        own = self.target.removesuffix("_observed")
        return tuple(name for name in self.model.imputed() if name != own)

    def _settle(self, theta: Theta) -> None:
        """Take whole numbers for counts, if their density shows that they are no few classes."""
        if self._is_open and self.head.kind == "classes":
            try:
                self.plan(theta)
            except InputError:
                self.head, self.is_numeric = self._heads["numbers"], True

    def _ahead(self) -> "PyMCEngine":
        other = copy.copy(self)
        other._is_ahead = True  # noqa: SLF001
        return other

    def _usual(self, theta: Theta) -> "PyMCEngine":
        """Return the engine for the rows that this model is mostly asked about."""
        with contextlib.suppress(InputError):
            if (
                not self.joint(theta)
                and self._looks_up_series(theta)
                and self._ahead().joint(theta)
            ):
                return self._ahead()
        return self

    def _looks_up_series(self, theta: Theta) -> bool:
        return looks_up_series(self.model, self.plan_for_new_rows(theta))

    def _is_read(self, spec: Input) -> bool:
        return spec.origin != "plain" if self._table is None else self._table.explains(spec)

    def _appended(self, theta: Theta, joint: JointPlan, rows: Rows) -> PredictionState:
        source = joint.source(rows, self._seeded(joint.family), self._seed)
        labels = str(joint.family) if self.observed.is_process else self._cache(theta)["labels"]
        return prediction_state(source, theta.weights, rows.obs, labels)

    def _seeded(self, family: Any) -> Any:
        if not self._seed or getattr(family, "name", None) != Simulations.name:
            return family
        return replace(family, distribution=family.distribution.seeded(self._seed))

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
        source.family = self._seeded(source.family)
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
            for name in draws.keys() & set(cut.standardized):
                is_of_rows = self.observed.n_train in draws[name].shape[1:] and not cut.spreads
                draws[name] = (
                    np.zeros_like(draws[name][:1])
                    if is_of_rows
                    else standard_scores(self.model, theta, name)
                )
            graph, n_sample = self.head.graph(cut, draws), theta.weights.n_sample
            plan = make_plan(self.observed, graph, draws, n_sample, spreads=cut.spreads)
            cache["labels"], cache[cut] = self.head.labels(plan), plan
        return cache[cut]
