"""A PyMC model as it stood at one moment, so that later changes to it change no result."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors, clone_replace

from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import label_index, position_of, spelling_hint
from bayesdec._core.tables import in_order
from bayesdec._models.graph import compat, random
from bayesdec._models.graph.compat import Variable, lowered, stand_in
from bayesdec._models.graph.interpreter import Interpreter
from bayesdec._models.theta import Theta


class Snapshot:
    """A model's variables, with private copies of its data. The graphs themselves never change."""

    def __init__(self, model: pm.Model) -> None:
        given, model = model, compat.without_minibatches(model)
        self.had_minibatches = model is not given
        self.free: dict[str, Variable] = {v.name: v for v in model.free_RVs}
        self.observed: dict[str, Variable] = {v.name: v for v in model.observed_RVs}
        self.deterministics: dict[str, Variable] = {v.name: v for v in model.deterministics}
        self.data: dict[str, Variable] = {v.name: v for v in model.data_vars}
        self.potentials: list[Variable] = list(model.potentials)
        self.powers: dict[Variable, float] = {}  # that priors and Potentials are raised to
        self.values: dict[Variable, Variable] = dict(model.rvs_to_values)
        self.transforms: dict[Variable, Any] = dict(model.rvs_to_transforms)
        self.dims: dict[str, tuple] = {k: tuple(v) for k, v in model.named_vars_to_dims.items()}
        self.coords: dict[str, pd.Index] = {
            dim: label_index(labels) for dim, labels in model.coords.items() if labels is not None
        }
        self._initial = {
            rv: None if isinstance(value, str) else value
            for rv, value in model.rvs_to_initial_values.items()
        }
        self._lengths: dict[str, Variable] = dict(model.dim_lengths)
        copies = {v: compat.private_copy(v) for v in compat.all_variables(model)}
        self._copies = {v: copy for v, copy in copies.items() if copy is not None}

    def data_value(self, name: str) -> np.ndarray:
        """Return what a ``pm.Data`` held."""
        return compat.held_value(self._copies.get(self.data[name], self.data[name]))

    def holder_of(self, observed: str) -> str | None:
        """Name the ``pm.Data`` that holds an observed variable's values, if one does."""
        value = self.values[self.observed[observed]]
        while value.owner and compat.op_name(value) in ("Cast", *compat.UNCHANGING):
            value = value.owner.inputs[0]
        return next((name for name, variable in self.data.items() if variable is value), None)

    def restore(self, name: str, stored: xr.DataArray) -> bool:
        """Give a ``pm.Data`` other values, with their labels. Tell whether they fit it."""
        variable = self.data[name]
        dims = self.dims.get(name, ())
        stored = in_order(stored, dims).squeeze() if variable.ndim == 0 else in_order(stored, dims)
        values = stored.to_numpy().astype(variable.dtype)
        sizes = zip(variable.type.shape, values.shape, strict=False)
        fits = values.ndim == variable.ndim and all(own in (None, size) for own, size in sizes)
        if not fits or not compat.is_shared(variable):
            return False
        self._copies[variable] = compat.holding(variable, values)
        for dim, own in zip(dims, stored.dims, strict=False):
            if dim in self.coords:
                self.coords[dim] = label_index(stored[own].to_numpy())
            if dim in self._lengths and compat.is_shared(length := self._lengths[dim]):
                size = np.array(stored.sizes[own], length.dtype)
                self._copies[length] = compat.holding(length, size)
        return True

    def arrays(self) -> list[np.ndarray]:
        """Return every array that the model held, as data or as a constant."""
        return [compat.held_value(copy) for copy in self._copies.values()]

    def observed_value(self, name: str) -> np.ndarray:
        """Return what an observed variable was given."""
        return self.evaluate(self.values[self.observed[name]])

    def frozen(self, graph: Variable, replace: dict[Variable, Variable] | None = None) -> Variable:
        """Rebuild a graph on the copied data, with `replace` applied, in plain tensors."""
        replace = replace or {}
        used = ancestors([graph], blockers=list(replace))
        swaps = {v: swap for v in used if (swap := replace.get(v, self._copies.get(v))) is not None}
        return lowered(swaps[graph] if graph in swaps else clone_replace(graph, swaps))

    def evaluate(self, graph: Variable) -> np.ndarray:
        """Compute an expression of the data."""
        observed = {rv: self.frozen(self.values[rv]) for rv in self._observed_in(graph)}
        return np.asarray(Interpreter([], [self.frozen(graph, observed)])()[0])

    def imputed(self) -> list[str]:
        """Name the variables that PyMC split into an observed and an unobserved part."""
        return [
            name
            for name in self.deterministics
            if f"{name}_observed" in self.observed and f"{name}_unobserved" in self.free
        ]

    def with_gaps(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return such a variable, with an observed value in its gaps, and where those are."""
        seen, unseen = self.observed[f"{name}_observed"], self.free[f"{name}_unobserved"]
        values, (plain, standing) = self.observed_value(seen.name), stand_in(unseen)
        graph = self.frozen(
            self.deterministics[name], {seen: self.frozen(self.values[seen]), unseen: standing}
        )
        function, shape = Interpreter([plain], [graph]), self.typical[unseen.name].shape
        filled, other = (function(np.full(shape, values.flat[0] + k))[0] for k in (0, 1))
        return filled, filled != other

    def _observed_in(self, graph: Variable) -> list[Variable]:
        found = set(ancestors([graph], blockers=[*self.free.values(), *self.observed.values()]))
        return [rv for rv in self.observed.values() if rv in found]

    def derive(
        self, names: Sequence[str], point: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Compute named variables from one value of each free variable."""
        pairs = {self.free[name]: stand_in(self.free[name]) for name in point}
        replace = {rv: pair[1] for rv, pair in pairs.items()}
        graphs = [self.frozen((self.free | self.deterministics)[name], replace) for name in names]
        function = Interpreter([pair[0] for pair in pairs.values()], graphs)
        return dict(zip(names, function(*point.values()), strict=True))

    def typical_value(self, graph: Variable) -> np.ndarray:
        """Compute an expression of the data and the parameters, at the `typical` point."""
        known = {self.free[name]: self.typical[name] for name in self.parents([graph])}
        known |= {rv: self.observed_value(rv.name) for rv in self._observed_in(graph)}
        pairs = {rv: stand_in(rv) for rv in known}
        frozen = self.frozen(graph, {rv: pair[1] for rv, pair in pairs.items()})
        return Interpreter([pair[0] for pair in pairs.values()], [frozen])(*known.values())[0]

    def parents(self, graphs: Sequence[Variable], stops: Sequence[Variable] = ()) -> list[str]:
        """Name the free variables that these graphs read directly, and not through the `stops`."""
        blockers = [*self.free.values(), *self.observed.values(), *stops]
        found = set(ancestors(graphs, blockers=blockers))
        return [name for name, rv in self.free.items() if rv in found]

    def is_single_trial(self, binomial: Variable) -> bool:
        """Tell whether a Binomial is a Bernoulli."""
        trials = random.distribution_parameters(random.unwrapped(binomial))[0]
        return not self.parents([trials]) and bool((self.evaluate(trials) == 1).all())

    def children(self, name: str) -> list[str]:
        """Name the free variables whose priors read this one."""
        return [n for n, rv in self.free.items() if name in self.parents(rv.owner.inputs)]

    def discrete(self) -> list[str]:
        """Name the free variables that take whole numbers."""
        return [name for name, rv in self.free.items() if not rv.dtype.startswith("float")]

    def trees(self) -> list[str]:
        """Name the variables of pymc-bart, whose draws are values of trees that are not stored."""
        return [n for n, rv in self.free.items() if random.distribution_name(rv) == "BART"]

    def labels_of(self, name: str, axis: int) -> pd.Index | None:
        """Return the coordinates along one axis of a named variable."""
        dims = self.dims.get(name, ())
        return self.coords.get(dims[axis]) if axis < len(dims) else None

    def read(self, theta: Theta, name: str) -> np.ndarray:
        """Return the values (sample, ...) of one variable, checked against the model."""
        values = theta.array(name, self.dims.get(name, ()), self.coords)
        variable = (self.free | self.deterministics)[name]
        shape = self._shape_of(name)
        got = values.shape[1:]
        if len(got) != len(shape) or any(
            n not in (None, m) for n, m in zip(shape, got, strict=True)
        ):
            wanted = str(tuple(shape)).replace("None", "any")
            raise InputError(
                f"Each value of {name!r} must have shape {wanted}, got {got}. Several values go "
                "along the dimensions chain and draw, or point; in bd.grid, along the first axis."
            )
        if not variable.type.dtype.startswith("float") and (values != np.floor(values)).any():
            raise InputError(f"{name!r} is discrete, so its values must be whole numbers.")
        return values

    def _shape_of(self, name: str) -> list[int | None]:
        """Return a variable's lengths, as far as they can be known."""
        shape = list((self.free | self.deterministics)[name].type.shape)
        for axis, size in enumerate(shape):
            labels = self.labels_of(name, axis)
            shape[axis] = size if labels is None else len(labels)
        if None in shape and name in self.free:
            with contextlib.suppress(NotImplementedError):  # a distribution with no typical point
                return list(self.typical[name].shape)
        return shape

    def require_known(self, names: Sequence[str]) -> None:
        """Refuse values for variables that the model does not have."""
        known = self.free | self.deterministics
        unknown = [name for name in names if name not in known and not name.endswith("__")]
        if unknown:
            raise InputError(
                f"The model has no parameters {listing(unknown)}; it has {listing(self.free)}."
                f"{spelling_hint(unknown, known)}"
            )

    def target_name(self, target: str | None) -> str:
        """Choose the observed variable to predict."""
        names = list(self.observed)
        if not names:
            raise InputError(
                "The model has no observed variable. Give the outcomes to a distribution, as in "
                'pm.Bernoulli("y", logit_p=..., observed=y); a Potential does not say which of '
                "its arrays holds the outcomes. gp.MarginalApprox also makes a Potential: use "
                "gp.Marginal or gp.HSGP."
            )
        if target is None and len(names) > 1:
            raise InputError(
                f"The model observes {listing(names)}. Say which to predict, with `target`."
            )
        if target is None:
            return names[0]
        if f"{target}_observed" in names and target not in names:  # PyMC split off missing labels
            return f"{target}_observed"
        return names[position_of(target, names, "`target`", "observed variables")]

    @cached_property
    def start(self) -> dict[str, np.ndarray]:
        """PyMC's initial point, on the unconstrained scale, by the names of the free variables."""
        return self._initial_point(transformed=True)

    @cached_property
    def typical(self) -> dict[str, np.ndarray]:
        """The same point on the variables' own scale."""
        return self._initial_point(transformed=False)

    def _initial_point(self, *, transformed: bool) -> dict[str, np.ndarray]:
        if not self.free:
            return {}
        rvs = list(self.free.values())
        graphs = compat.initial_point(rvs, self.transforms, self._initial, transformed=transformed)
        values = Interpreter([], [self.frozen(graph) for graph in graphs])()
        return dict(zip(self.free, map(np.asarray, values), strict=True))
