"""Class probabilities from a Bambi model."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.errors import BayesdecError, InputError, listing
from bayesdec._base.labels import as_labels, is_unlabelled, label_index, match_labels, positions
from bayesdec._inference.bambi.compat import parts_of, readable_version
from bayesdec._inference.bambi.design import Design, columns_name, public_name
from bayesdec._inference.bambi.twin import FAMILIES, build_twin
from bayesdec._inference.engine import Engine
from bayesdec._inference.pymc.engine import PyMCEngine
from bayesdec._inference.pymc.plan import COUPLED
from bayesdec._inference.pymc.provenance import (
    check_data,
    check_parameters,
    disagreeing,
    warn_of_another_model,
)
from bayesdec._inference.theta import Theta, group_of
from bayesdec._predictive.prediction import Prediction
from bayesdec._rows.group_labels import STRICT, NewGroups
from bayesdec._rows.reader import as_rows


class _Centring(NamedTuple):
    """Bambi samples the intercept at the predictors' means, and reports it at zero."""

    intercept: str
    means: dict[str, np.ndarray]  # of each term's columns, by the name of its coefficients

    def uncentred(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the intercept at zero, from arrays (sample, ...)."""
        intercept = draws[self.intercept]
        for name, mean in self.means.items():
            shift = mean @ draws[name].reshape(len(intercept), len(mean), -1)
            intercept = intercept - shift.reshape(intercept.shape)
        return intercept


class BambiEngine(Engine):
    """Bambi's own PyMC model serves for the MAP and the MLE, and a twin of it for new rows."""

    def __init__(self, model: Any, outcomes: Any, target: str | None) -> None:
        if model.family.name not in FAMILIES:
            raise InputError(
                f"The family {model.family.name!r} has no class per row; use one of {FAMILIES}."
            )
        with readable_version():
            spec = _built(model)
            components, response = parts_of(spec)
            component = components[spec.family.likelihood.parent]
            fitted = PyMCEngine(spec.backend.model, None, target)
            self.model, self.target = fitted.model, fitted.target
            self._design = design = Design(spec.data, component, response)
            labels, flip = _outcomes(spec.family.name, response, design, outcomes)
            twin = build_twin(spec, design, self.model, fitted.observed.classes(), flip=flip)
            self._centring = _centring(component, design) if spec.center_predictors else None
        self._twin = PyMCEngine(twin, labels, None, obs=design.frame.index)
        self._coupled = design.is_coupled()
        self._verify(fitted, flip)
        design.check_number_types()

    def stored_names(self) -> list[str]:
        return self.sampled_names()

    def sampled_names(self) -> list[str]:
        return list(self._twin.model.free)

    def sample(self, model: Any, options: Mapping[str, Any]) -> Any:
        result = _built(model).fit(**options)
        if group_of(result, "posterior") is None:  # variational inference gives an approximation
            return result.sample(options.get("draws", 1000), random_seed=options.get("random_seed"))
        return result

    def read_values(self, dataset: xr.Dataset) -> Theta:
        theta = super().read_values(dataset)
        if self._centring is None or not self._is_raw(theta):
            return theta
        name, model = self._centring.intercept, self._twin.model
        if not {name, *self._centring.means} <= set(theta.names):
            return theta
        values = {each: model.read(theta, each) for each in (name, *self._centring.means)}
        intercept = self._centring.uncentred(values)
        return theta.with_values(name, intercept, model.dims.get(name, ()), model.coords)

    def check_draws(self, idata: Any, theta: Theta) -> None:
        check_data(self.model, idata)
        known = [*self.model.free, *self.model.deterministics]
        check_parameters(self.model, theta, known)
        if self._is_raw(theta) and (other := disagreeing(self.model, theta, known)):
            warn_of_another_model(
                f"their {listing(other)} differ from what the model makes of them"
            )

    def _is_raw(self, theta: Theta) -> bool:
        """Tell whether values come straight from Bambi's PyMC model, with a centred intercept.

        Bambi marks the draws that it has converted. Variational ones have not been.
        """
        marks = theta.dataset.attrs
        if "modeling_interface" in marks:
            return False
        by_row = [n for n in self.model.deterministics if "__obs__" in self.model.dims.get(n, ())]
        checkable = [
            n
            for n in by_row
            if {n, *self.model.parents([self.model.deterministics[n]])} <= set(theta.names)
        ]
        return "inference_library" in marks or bool(
            checkable and not disagreeing(self.model, theta, checkable)
        )

    def predict(self, theta: Theta, data: Any, new_groups: NewGroups = STRICT) -> Prediction:
        if data is None:
            return self._twin.predict(theta, None)
        if self._coupled:
            raise InputError(f"{COUPLED} In a formula, center(x) and scale(x) do so.")
        frame = self._design.read(data)
        arrays = self._design.inputs(frame, new_groups)
        obs = frame.index if is_unlabelled(frame.index) else frame.index.copy(deep=True)
        # The design has refused every unseen group that is not to be integrated over.
        rows = as_rows(arrays, self._twin.plan_for_new_rows(theta).inputs, obs, arrays)
        return self._twin.predict_rows(theta, rows)

    def describe_inputs(self, theta: Theta | None) -> list[tuple]:
        return self._design.describe()

    def labelled_rows(self, theta: Theta) -> tuple[Prediction, np.ndarray]:
        return self._twin.labelled_rows(theta)

    def as_theta(self, points: list[dict[str, np.ndarray]]) -> Theta:
        return super().as_theta([self._as_reported(point) for point in points])

    def _as_reported(self, point: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Scale the group effects, and move the intercept from the predictors' mean to zero."""
        derived = [name for name in self._twin.model.free if name in self.model.deterministics]
        point = {**point, **self.model.derive(derived, point)}
        if self._centring is not None:
            as_draws = {name: values[None] for name, values in point.items()}
            point[self._centring.intercept] = self._centring.uncentred(as_draws)[0]
        return {name: values for name, values in point.items() if name in self._twin.model.free}

    def _verify(self, fitted: PyMCEngine, flip: bool) -> None:
        """Refuse a model that the twin does not reproduce, at an arbitrary point."""
        rng = np.random.default_rng(0)
        point = {n: v + rng.uniform(0.01, 0.02, v.shape) for n, v in self.model.typical.items()}
        theirs = fitted.labelled_rows(fitted.as_theta([point]))[0]
        ours = self.labelled_rows(self.as_theta([point]))[0]
        rows = slice(0, min(ours.n_obs, 10_000))
        p, q = (each.source.block(rows).probabilities() for each in (theirs, ours))
        valid = ~np.isnan(p)
        if p.shape != q.shape or not np.allclose(
            p[valid], (q[:, ::-1] if flip else q)[valid], atol=1e-7
        ):
            raise BayesdecError(
                "This Bambi model uses a feature that bayesdec cannot reproduce. Pass the draws of "
                "`p` from model.predict to Predictive.from_draws instead."
            )


def _centring(component: Any, design: Design) -> _Centring | None:
    if not component.intercept_term:
        return None
    terms = component.common_terms.values()
    means = {public_name(term): design.trained[columns_name(term)].mean(axis=0) for term in terms}
    return _Centring(public_name(component.intercept_term), means)


def _built(model: Any) -> Any:
    if not model.built:
        model = copy.copy(model)
        model.build()
    return model


def _outcomes(family: str, response: Any, design: Design, given: Any) -> tuple[pd.Index, bool]:
    """Return the data's own labels, and whether Bambi's success is the first of two."""
    success = 1
    if family == "multinomial":
        levels = label_index(response.levels)
        return levels if given is None else as_labels(given, "`outcomes`", len(levels)), False
    if not response.categorical:
        if given is not None:
            return as_labels(given, "`outcomes`", 2), False
        is_bool = family == "bernoulli" and design.frame[design.labels[0]].dtype.kind == "b"
        return label_index([False, True] if is_bool else [0, 1]), False
    part = response.term.components[0]
    levels = label_index(part.levels)
    if family == "bernoulli":
        # Bambi may report the level as text.
        success = {str(level): level for level in levels}.get(
            str(response.success), response.success
        )
        if len(levels) > 2 and part.reference is None:
            raise InputError(
                f"The response has the levels {listing(levels)}, which the bernoulli family turns "
                f"into {success!r} against the rest. Use family='categorical', or name the event "
                f"in the formula, as in {part.name}['{success}'] ~ ..."
            )
        if success not in set(levels):
            raise InputError(f"The formula's event {success!r} is none of {listing(levels)}.")
        if len(levels) != 2:
            levels = label_index([f"not {success}", success])
    if given is not None:
        order = match_labels(levels, as_labels(given, "`outcomes`"), "The response", "`outcomes`")
        if family != "bernoulli" and (np.diff(order) != 1).any():
            raise InputError(f"The classes are {listing(levels)}, in that order. Omit `outcomes`.")
        levels = levels[order]
    return levels, family == "bernoulli" and positions([success], levels)[0] == 0
