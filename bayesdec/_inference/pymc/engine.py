"""Class probabilities from a PyMC model's own graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesdec._base.errors import InputError, listing, warn
from bayesdec._base.labels import as_labels, label_index, row_index, spelling_hint, unlabelled
from bayesdec._families import categorical as links
from bayesdec._inference.engine import Engine, Rows
from bayesdec._inference.graph.evaluator import Arrays, Evaluator
from bayesdec._inference.graph.snapshot import Snapshot
from bayesdec._inference.pymc import extraction
from bayesdec._inference.pymc import links as peel
from bayesdec._inference.pymc import lookups as groups
from bayesdec._inference.pymc.effects import find_effects
from bayesdec._inference.pymc.layout import Layout, find_layout, probe_draws, require_independent
from bayesdec._inference.theta import Theta, as_theta, group_of
from bayesdec._program.new_groups import MarginalSource, require_exchangeable
from bayesdec._program.program import BoundProgram, fast_route
from bayesdec._program.source import GraphSource, TrainingSource
from bayesdec._rows.group_labels import as_group_index
from bayesdec._rows.named import Input, as_mapping, read_rows

_SPARE_CLASSES = 4  # how far past the largest label a log-density is searched for classes


@dataclass(frozen=True)
class Plan:
    """How to score rows for one set of parameter values."""

    evaluate: Evaluator
    values: Arrays
    layout: Layout
    inputs: dict[str, Input]
    lookups: list[groups.Lookup]
    outcomes: pd.Index
    fast: BoundProgram | None


class PyMCEngine(Engine):
    """A hand-written PyMC model."""

    def __init__(
        self, model: pm.Model, outcomes: Any, target: str | None, obs: pd.Index | None = None
    ) -> None:
        self._obs = obs
        self.model = Snapshot(model)
        self.target = self.model.target_name(target)
        binary = peel.family(self.model.observed[self.target]) == "bernoulli"
        size = 2 if binary else None
        self._outcomes = None if outcomes is None else as_labels(outcomes, "`outcomes`", size)
        self._evaluators: dict[tuple, Evaluator] = {}

    def stored_names(self) -> list[str]:
        model, n_train = self.model, self.labels.size
        small = [
            name
            for name, variable in model.deterministics.items()
            if not extraction.reads_rows(model, variable, n_train)
        ]
        return [*model.free, *small]

    def sample(self, model: Any, options: Mapping[str, Any]) -> Any:
        self._plan(as_theta(self.as_dataset([self.model.typical])))
        return pm.sample(model=model, **options)

    def check_idata(self, idata: Any) -> None:
        seen: Any = group_of(idata, "constant_data") or {}
        changed = [
            name
            for name in self.model.data
            if name in seen and not _same(seen[name].to_numpy(), self.model.data_value(name))
        ]
        if changed:
            warn(
                f"The model's data {listing(changed)} differ from those it was sampled with, so "
                "its training rows, MAP and MLE no longer belong to these draws. Restore them with "
                "pm.set_data; new rows go to fit.predictive(data)."
            )

    def rows(self, theta: Theta, data: Any, new_groups: str = "error") -> Rows:
        plan = self._plan(theta)
        if data is None:
            row_free = not plan.layout.axes and plan.layout.refusal is None
            return self._training(theta, unlabelled(1) if row_free else self._training_obs)
        if plan.layout.refusal is not None:
            raise InputError(f"This model cannot answer for new rows. {plan.layout.refusal}")
        factors = {
            lookup.inputs[0]: lookup
            for lookup in sorted(plan.lookups, key=lambda lookup: lookup.dim is not None)
            if lookup.direct and lookup.inputs[0] in plan.layout.axes
            if plan.inputs[lookup.inputs[0]].trained.ndim == 1
        }
        given = _with_group_indices(data, plan, factors, new_groups)
        unknown = [name for name in given if name not in self.model.data]
        if unknown:
            raise InputError(
                f"`data` names {listing(unknown)}, but the model's pm.Data inputs are "
                f"{listing(self.model.data)}.{spelling_hint(unknown, self.model.data)}"
            )
        arrays, obs = read_rows(given, plan.inputs)
        obs = _row_labels(data) if obs is None else obs
        new = {}
        for name, lookup in factors.items() if new_groups == "marginalize" else ():
            if (unseen := arrays[name] >= lookup.size).any():
                new[name] = np.where(unseen, arrays[name] - lookup.size, -1).astype(int)
                arrays[name][unseen] = 0
        for lookup in plan.lookups:
            lookup.check(arrays, obs)
        require_independent(plan.evaluate, plan.values, arrays, plan.layout)
        source = GraphSource(
            plan.evaluate, plan.layout, theta, plan.values, arrays, len(obs), plan.fast
        )
        if not new:
            return Rows(source, plan.outcomes, obs)
        trained = {name: spec.trained for name, spec in plan.inputs.items()}
        effects = {
            name: find_effects(self.model, theta, plan.values, factors[name].dim) for name in new
        }
        for name in new:
            require_exchangeable(source, name, effects[name], factors[name].size, trained)
        return Rows(MarginalSource(source, new, effects), plan.outcomes, obs)

    def labelled_rows(self, theta: Theta) -> tuple[Rows, np.ndarray]:
        if len(self._training_obs) != self.labels.size:
            raise InputError("Some training rows have no label. Drop them, and fit again.")
        return self._training(theta, self._training_obs), self.labels.ravel().astype(np.intp)

    def _training(self, theta: Theta, obs: pd.Index) -> Rows:
        plan = self._plan(theta)
        data = {name: spec.trained for name, spec in plan.inputs.items()}
        for lookup in plan.lookups:
            lookup.check(data, obs)
        kind = GraphSource if plan.layout.refusal is None else TrainingSource
        source = kind(plan.evaluate, plan.layout, theta, plan.values, data, len(obs), plan.fast)
        return Rows(source, plan.outcomes, obs)

    @cached_property
    def labels(self) -> np.ndarray:
        """The observed classes."""
        return self.model.evaluate(self.model.values[self.model.observed[self.target]])

    @cached_property
    def _training_obs(self) -> pd.Index:
        mask = extraction.imputation_mask(self.model, self.target)
        n_train = self.labels.size if mask is None else mask.size
        name = self.target if mask is None else self.target.removesuffix("_observed")
        labels = self.model.labels_of(name, 0) if self._obs is None else self._obs
        return labels if labels is not None and len(labels) == n_train else unlabelled(n_train)

    def _plan(self, theta: Theta) -> Plan:
        if "plan" not in theta.cache:
            theta.cache["plan"] = self._make_plan(theta)
        return theta.cache["plan"]

    def _make_plan(self, theta: Theta) -> Plan:
        model, labels, n_train = self.model, self.labels, len(self._training_obs)
        if labels.shape[1:] not in ((), (1,)) or not labels.size:
            raise InputError(
                f"{self.target!r} must hold one class label per row, but has shape {labels.shape}."
                f" {extraction.USE_CLASSES}"
            )
        cut = extraction.cut_points(model, self.target, theta.names, n_train)
        values = {name: model.read(theta, name) for name in cut}
        if extraction.uses_density(model, self.target):
            evaluate = self._evaluator(cut, self._count_classes(cut, values))
        else:
            evaluate = self._evaluator(cut, 0)
        graph = evaluate.graph
        values = {name: values[name] for name in graph.parameters}
        layout = find_layout(model, evaluate, values, n_train)
        n_outcome = links.n_outcomes(graph.link, layout.width)
        strays = labels[~np.isin(labels, np.arange(n_outcome))]
        if strays.size:
            raise InputError(
                f"{self.target!r} has the classes 0 to {n_outcome - 1}, but its observed values "
                f"include {listing(np.unique(strays))}. Number the classes from 0."
            )
        outcomes = label_index(range(n_outcome)) if self._outcomes is None else self._outcomes
        inputs = {name: self._input(name, evaluate, layout) for name in graph.data}
        lookups = [
            groups.measure(use, graph, model, values) for use in groups.find_indexings(graph)
        ]
        outcomes = as_labels(outcomes, "`outcomes`", n_outcome)
        fast = fast_route(evaluate, layout, values, {n: s.trained for n, s in inputs.items()})
        return Plan(evaluate, values, layout, inputs, lookups, outcomes, fast)

    def _input(self, name: str, evaluate: Evaluator, layout: Layout) -> Input:
        trained, axis = self.model.data_value(name), layout.axes.get(name)
        coords = tuple(self.model.labels_of(name, i) for i in range(trained.ndim))
        dims = self.model.dims.get(name, ())
        return Input(name, trained, evaluate.dtypes[name], axis, dims, coords)

    def _evaluator(self, cut: list[str], n_classes: int) -> Evaluator:
        key = (*cut, n_classes)
        if key not in self._evaluators:
            trailing = self.labels.shape[1:]
            graph = extraction.extract(self.model, self.target, cut, n_classes, trailing)
            indices = {name for use in groups.find_indexings(graph) for name in use.inputs}
            self._evaluators[key] = Evaluator(graph, indices)
        return self._evaluators[key]

    def _count_classes(self, cut: list[str], values: Arrays) -> int:
        """Find how many of the values 0, 1, … it takes to hold all of a density's mass."""
        labels = self.labels
        if np.isin(labels, np.arange(1000)).all():
            named = 0 if self._outcomes is None else len(self._outcomes)
            least = max(2, named, int(labels.max()) + 1)
            for tried in (least, least + _SPARE_CLASSES):
                evaluate = self._evaluator(cut, tried)
                data = {name: self.model.data_value(name) for name in evaluate.graph.data}
                find_layout(self.model, evaluate, values, labels.size)  # explains any failure
                mass = np.exp(evaluate(probe_draws(values), data, labels.size)).cumsum(axis=1)
                complete = (np.abs(mass - 1) < 1e-7).all(axis=(0, 2))
                if complete[least - 1 :].any():
                    return least + int(complete[least - 1 :].argmax())
        raise InputError(
            f"{self.target!r} is not a distribution over a few classes 0, 1, …: their "
            f"probabilities do not sum to 1. {extraction.USE_CLASSES} If it has classes that the "
            "data never show, name all of them in `outcomes`."
        )


def _with_group_indices(
    data: Any, plan: Plan, factors: Mapping[str, groups.Lookup], new_groups: str
) -> dict[str, Any]:
    """Split the data by input; groups may come as labels, also under their dimension's name."""
    dims = [lookup.dim for lookup in factors.values()]
    aliases = {f.dim: name for name, f in factors.items() if f.dim and dims.count(f.dim) == 1}
    given = as_mapping(data, plan.inputs, aliases)
    for name, lookup in factors.items():
        by_label = lookup.dim in aliases and lookup.dim in given
        key = str(lookup.dim) if by_label else name
        if key in given:
            given[name] = as_group_index(
                given.pop(key),
                lookup.size,
                lookup.labels,
                f"Input {key!r}",
                new_groups,
                by_label=by_label,
            )
    return given


def _same(stored: np.ndarray, held: np.ndarray) -> bool:
    return stored.size == held.size and np.allclose(stored.ravel(), held.ravel(), equal_nan=True)


def _row_labels(data: Any) -> pd.Index:
    """Count the rows handed to a model that reads none of their values."""
    tables = data.values() if isinstance(data, Mapping) else [data]
    for table in tables:
        if np.ndim(table):
            index = row_index(table)
            return unlabelled(len(table)) if index is None else index
    return unlabelled(1)
