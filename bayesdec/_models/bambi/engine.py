"""Predictions from a Bambi model."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import bambi
import numpy as np
import xarray as xr

from bayesdec._core.errors import BayesdecError, InputError
from bayesdec._core.labels import Labels
from bayesdec._models.bambi.compat import parts_of, predicted, readable_version
from bayesdec._models.bambi.design import Design, columns_name, public_name
from bayesdec._models.bambi.table import kept_rows, read_outcomes, read_preparation, read_units
from bayesdec._models.bambi.twin import FAMILIES, class_twin, number_twin, response_arguments
from bayesdec._models.engine import Engine
from bayesdec._models.pymc.engine import PyMCEngine
from bayesdec._models.pymc.heads import USE_FORECAST, USE_PREDICTIVE
from bayesdec._models.pymc.provenance import (
    check_deterministics,
    check_parameters,
    disagreeing,
    other_outcomes,
)
from bayesdec._models.theta import SamplerResult, Theta, group_of
from bayesdec._predictions.state import PredictionState
from bayesdec._scoring.program.scorer import COUPLED
from bayesdec._scoring.route import OutcomeKind, Predictor
from bayesdec._scoring.rows.formula import FormulaReader
from bayesdec._scoring.rows.glimpse import Glimpse
from bayesdec._scoring.rows.raw.training import TableOptions
from bayesdec._scoring.rows.reader import Reader

_USE_PROBABILITIES = "Pass the draws of `p` from model.predict to Predictive.from_draws instead."
_USE_DRAWS = (
    'Simulate the outcomes with model.predict(idata, kind="response", data=new), and pass those '
    "in idata.posterior_predictive to bd.Forecast.from_draws."
)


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


class _Twin(NamedTuple):
    """What predicts classes, or numbers."""

    engine: PyMCEngine
    design: Design
    is_coupled: bool
    observed: np.ndarray


class BambiEngine(Engine):
    """Bambi's own PyMC model serves for the MAP and the MLE, and a twin of it for new rows."""

    def __init__(
        self, model: bambi.Model, outcomes: Labels | None, target: str | None, table: TableOptions
    ) -> None:
        if table.inputs is not None and table.prepare is None:
            raise InputError("A Bambi model reads raw tables by its formula. Omit `inputs`.")
        self._twins: dict[OutcomeKind, _Twin] = {}
        self._refusals: dict[OutcomeKind, str] = {}
        with readable_version():
            spec = _built(model)
            fitted = PyMCEngine(spec.backend.model, None, target)
            self.model, self.target = fitted.model, fitted.target
            family, has_law = spec.family.name, fitted.observed.law is not None
            self.is_numeric = has_law and outcomes is None
            self.kind: OutcomeKind = "classes" if family in FAMILIES else "numbers"
            if self.kind == "classes":
                self._add_classes(spec, fitted, outcomes)
                self._refusals["numbers"] = (
                    f"The family {family!r} has no forecast. {USE_PREDICTIVE}"
                )
            else:
                refusal = f"The family {family!r} has no class per row, as {FAMILIES} have."
                if not has_law:
                    raise InputError(f"{refusal} It gives no forecast either. {_USE_DRAWS}")
                self._refusals["classes"] = f"{refusal} {USE_FORECAST}"
                if outcomes is not None:
                    raise InputError(f"{refusal} Omit `outcomes`. {USE_FORECAST}")
            try:
                if has_law:
                    self._add_numbers(spec, fitted.giving("numbers"))
            except BayesdecError as error:  # a Binomial's classes stand without its forecast
                if self.kind == "numbers":
                    raise
                self._refusals["numbers"] = str(error)
        self._censoring = fitted.censoring()
        design = list(self._twins.values())[-1].design
        self._twins[self.kind].design.check_number_types()
        self._preparation = read_preparation(table, spec.data, design)
        self._glimpse = Glimpse.of(spec.data[kept_rows(spec.data, design)])
        self.units = read_units(table, spec.data, design, fitted.observed.as_observed())

    @property
    def kinds(self) -> list[OutcomeKind]:
        return list(self._twins)

    def giving(self, kind: OutcomeKind) -> "BambiEngine":
        if kind not in self._twins:
            raise InputError(self._refusals[kind])
        other = copy.copy(self)
        other.kind = kind
        return other

    @property
    def _twin(self) -> PyMCEngine:
        return self._twins[self.kind].engine

    def stored_names(self) -> list[str]:
        return self.sampled_names()

    def sampled_names(self) -> list[str]:
        return list(self._twin.model.free)

    def sample(self, model: bambi.Model, options: Mapping[str, object]) -> SamplerResult:
        result = _built(model).fit(**options)
        if group_of(result, "posterior") is None:  # variational inference gives an approximation
            return result.sample(options.get("draws", 1000), random_seed=options.get("random_seed"))
        return result

    def read_values(self, dataset: xr.Dataset) -> Theta:
        theta = super().read_values(dataset)
        if not self._centrings or not self._is_raw(theta):
            return theta
        model = self._twin.model
        for centring in self._centrings:
            name = centring.intercept
            if {name, *centring.means} <= set(theta.names):
                values = {each: model.read(theta, each) for each in (name, *centring.means)}
                theta = theta.with_values(
                    name, centring.uncentred(values), model.dims.get(name, ()), model.coords
                )
        return theta

    def check_draws(self, idata: SamplerResult, theta: Theta) -> None:
        self.other_outcomes = other_outcomes(self.model, idata)
        check_parameters(self.model, theta, [*self.model.free, *self.model.deterministics])
        if self._is_raw(theta):
            check_deterministics(self.model, theta)

    def censoring(self) -> np.ndarray | None:
        return self._censoring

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

    def predict_training(self, theta: Theta) -> PredictionState:
        return self._twin.predict_training(theta)

    def reader(self, theta: Theta | None) -> Reader:
        _, design, is_coupled, _ = self._twins[self.kind]
        if is_coupled:
            raise InputError(f"{COUPLED} In a formula, center(x) and scale(x) do so.")
        plan = self._twin.plan_for_new_rows(theta or self.typical_theta())
        return FormulaReader(
            plan.inputs,
            {},
            design.frame.index,
            design.formula,
            design.made_up_rows,
            design.frame,
            preparation=self._preparation,
            glimpse=self._glimpse,
        )

    def predictor(self, theta: Theta) -> Predictor:
        return self._twin.predictor(theta)

    def describe_inputs(self, theta: Theta | None) -> list[tuple]:
        return self._twins[self.kind].design.formula.describe()

    def labelled_rows(self, theta: Theta) -> tuple[Any, np.ndarray]:
        return self._twin.labelled_rows(theta)[0], self._twins[self.kind].observed

    def as_theta(self, points: list[dict[str, np.ndarray]]) -> Theta:
        return super().as_theta([self._as_reported(point) for point in points])

    def as_sampled(self, theta: Theta, name: str) -> np.ndarray:
        values = super().as_sampled(theta, name)
        for centring in (each for each in self._centrings if each.intercept == name):
            slopes = {each: -self._twin.model.read(theta, each) for each in centring.means}
            values = centring.uncentred({name: values, **slopes})  # which, so signed, centres it
        return values

    def _as_reported(self, point: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Scale the group effects, and move the intercept from the predictors' mean to zero."""
        derived = [name for name in self._twin.model.free if name in self.model.deterministics]
        point = {**point, **self.model.derive(derived, point)}
        for centring in self._centrings:
            as_draws = {name: values[None] for name, values in point.items()}
            point[centring.intercept] = centring.uncentred(as_draws)[0]
        return {name: values for name, values in point.items() if name in self._twin.model.free}

    def _add_classes(self, spec: bambi.Model, fitted: PyMCEngine, outcomes: Labels | None) -> None:
        components, response = parts_of(spec)
        design = Design(spec.data, predicted(components).values(), response)
        y = fitted.observed.classes()
        labels, flip = read_outcomes(spec.family.name, response, design, outcomes)
        twin = PyMCEngine(
            class_twin(spec, design, self.model, y, flip=flip), labels, None, obs=design.frame.index
        )
        self._centrings = _centrings(spec, design)
        self._twins["classes"] = _Twin(twin, design, design.is_coupled(), twin.observed.classes())
        p, q = (block.probabilities() for block in self._at_any_point(fitted, self))
        _require_same(p, q[:, ::-1] if flip else q, _USE_PROBABILITIES)

    def _add_numbers(self, spec: bambi.Model, fitted: PyMCEngine) -> None:
        (components, response), arguments = parts_of(spec), response_arguments(spec)
        design = Design(spec.data, predicted(components).values(), response, arguments.values())
        model = number_twin(spec, design, self.model, arguments)
        twin = PyMCEngine(model, None, None, obs=design.frame.index).giving("numbers")
        self._centrings = _centrings(spec, design)
        self._twins["numbers"] = _Twin(twin, design, design.is_coupled(), fitted.observed.numbers())
        blocks = self._at_any_point(fitted, self.giving("numbers"))
        theirs, ours = (flat[1] for block in blocks if (flat := block.flattened()))
        try:
            _require_same(theirs, ours, _USE_DRAWS)
        except BayesdecError:
            del self._twins["numbers"]
            raise

    def _at_any_point(self, *engines: Engine) -> list[Any]:
        """Evaluate the training rows at an arbitrary point, to see that the twin is faithful."""
        rng = np.random.default_rng(0)
        point = {n: v + rng.uniform(0.01, 0.02, v.shape) for n, v in self.model.typical.items()}
        prediction = [each.labelled_rows(each.as_theta([point]))[0] for each in engines]
        return [each.source.block(slice(0, min(each.n_obs, 10_000))) for each in prediction]


def _require_same(theirs: np.ndarray, ours: np.ndarray, remedy: str) -> None:
    valid = ~np.isnan(theirs)
    if theirs.shape != ours.shape or not np.allclose(theirs[valid], ours[valid], atol=1e-7):
        raise BayesdecError(
            f"This Bambi model uses a feature that bayesdec cannot reproduce. {remedy}"
        )


def _centrings(spec: bambi.Model, design: Design) -> list[_Centring]:
    return [
        _Centring(
            public_name(component.intercept_term),
            {
                public_name(term): design.trained[columns_name(term)].mean(axis=0)
                for term in component.common_terms.values()
            },
        )
        for component in predicted(parts_of(spec)[0]).values()
        if spec.center_predictors and component.intercept_term
    ]


def _built(model: bambi.Model) -> bambi.Model:
    if not model.built:
        model = copy.copy(model)
        model.build()
    return model
