"""Class probabilities from a Bambi model."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.errors import BayesdecError, InputError, listing
from bayesdec._base.labels import as_labels, label_index, match_labels, positions
from bayesdec._inference.bambi.design import Design, public_name
from bayesdec._inference.bambi.twin import FAMILIES, build_twin
from bayesdec._inference.engine import Engine
from bayesdec._inference.pymc.engine import PyMCEngine
from bayesdec._inference.pymc.plan import COUPLED
from bayesdec._inference.theta import Theta, as_theta
from bayesdec._predictive.prediction import Prediction
from bayesdec._rows.named import as_rows


class BambiEngine(Engine):
    """Bambi's own PyMC model serves for the MAP and the MLE, and a twin of it for new rows."""

    def __init__(self, model: Any, outcomes: Any, target: str | None) -> None:
        if model.family.name not in FAMILIES:
            raise InputError(
                f"The family {model.family.name!r} has no class per row; use one of {FAMILIES}."
            )
        spec = _built(model)
        fitted = PyMCEngine(spec.backend.model, None, target)
        self.model, self.target = fitted.model, fitted.target
        self._design = design = Design(spec)
        self._centred = bool(spec.center_predictors and design.component.intercept_term)
        labels, flip = _outcomes(spec.family.name, design, outcomes)
        twin = build_twin(spec, design, self.model, fitted.labels, flip=flip)
        self._twin = PyMCEngine(twin, labels, None, obs=design.frame.index)
        self._coupled = design.is_coupled()
        self._verify(fitted, flip)

    def stored_names(self) -> list[str]:
        return self.sampled_names()

    def sampled_names(self) -> list[str]:
        return list(self._twin.model.free)

    def sample(self, model: Any, options: Mapping[str, Any]) -> Any:
        return _built(model).fit(**options)

    def predict(self, theta: Theta, data: Any, new_groups: str = "error") -> Prediction:
        if data is None:
            return self._twin.predict(theta, None)
        if self._coupled:
            raise InputError(f"{COUPLED} In a formula, center(x) and scale(x) do so.")
        frame = self._design.read(data)
        arrays = self._design.inputs(frame, new_groups)
        rows = as_rows(arrays, self._twin.plan(theta).inputs, frame.index.copy(deep=True))
        return self._twin.predict_rows(theta, rows, new_groups)

    def labelled_rows(self, theta: Theta) -> tuple[Prediction, np.ndarray]:
        return self._twin.labelled_rows(theta)

    def as_dataset(self, points: list[dict[str, np.ndarray]]) -> xr.Dataset:
        return super().as_dataset([self._as_reported(point) for point in points])

    def _as_reported(self, point: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Scale the group effects, and move the intercept from the predictors' mean to zero."""
        model, component = self.model, self._design.component
        derived = [name for name in self._twin.model.free if name in model.deterministics]
        point = {**point, **model.derive(derived, point)}
        for term in component.common_terms.values() if self._centred else ():
            name = public_name(component.intercept_term)
            centre = self._twin.model.data_value(f"x:{term.name}").mean(axis=0)
            shift = centre @ point[public_name(term)].reshape(len(centre), -1)
            point[name] = point[name] - shift.reshape(point[name].shape)
        return {name: values for name, values in point.items() if name in self._twin.model.free}

    def _verify(self, fitted: PyMCEngine, flip: bool) -> None:
        """Refuse a model that the twin does not reproduce, at an arbitrary point."""
        rng = np.random.default_rng(0)
        point = {n: v + rng.uniform(0.01, 0.02, v.shape) for n, v in self.model.typical.items()}
        theirs = fitted.labelled_rows(as_theta(fitted.as_dataset([point])))[0]
        ours = self.labelled_rows(as_theta(self.as_dataset([point])))[0]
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


def _built(model: Any) -> Any:
    if not model.built:
        model = copy.copy(model)
        model.build()
    return model


def _outcomes(family: str, design: Design, given: Any) -> tuple[pd.Index, bool]:
    """Return the data's own labels, and whether Bambi's success is the first of two."""
    response, success = design.response, 1
    if not response.categorical:
        if given is not None:
            return as_labels(given, "`outcomes`", 2), False
        is_bool = design.frame[design.labels[0]].dtype.kind == "b"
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
