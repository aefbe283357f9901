"""A model's negative log-density, as a function of one unconstrained vector."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, replace_rvs_by_values
from pytensor.gradient import grad
from pytensor.graph import ancestors, clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import in2out

from bayesdec._core.errors import NoEstimateError, first_line, listing
from bayesdec._inference import compat, peel
from bayesdec._inference.compat import Variable, numpy_function, stabilized, without_compiler
from bayesdec._inference.extraction import single_trial
from bayesdec._inference.snapshot import Snapshot

_MOST_PARAMETERS = 4000  # an optimum is verified with the full Hessian


def log_density(model: Snapshot, *, prior: bool, likelihood: bool, transformed: bool) -> Variable:
    """Sum the chosen terms, with no Jacobian. Potentials count as part of the prior."""
    transforms = model.transforms if transformed else dict.fromkeys(model.transforms)
    rvs = list(model.free.values()) if prior else []
    graphs = list(model.potentials) if prior else []
    for rv in model.observed.values() if likelihood else ():
        stable = _stable_log_likelihood(model, rv)
        (rvs if stable is None else graphs).append(rv if stable is None else stable)
    context = {"rvs_to_values": model.values, "rvs_to_transforms": transforms}
    with without_compiler():
        terms = transformed_conditional_logp(rvs, jacobian=False, **context) if rvs else []
        terms += replace_rvs_by_values(graphs, **context) if graphs else []
    sums = [(term.values if compat.is_named(term) else term).sum() for term in terms]
    return sum(sums, pt.constant(0.0, dtype="float64"))


def with_soft_checks(graph: Variable) -> Variable:
    """Make invalid parameters give a density of zero instead of an exception."""
    with without_compiler():
        soft = in2out(local_check_parameter_to_ninf_switch)
        return stabilized(rewrite_graph(graph, include=(), custom_rewrite=soft))


def _stable_log_likelihood(model: Snapshot, rv: Variable) -> Variable | None:
    """Write the common links in a form whose derivatives stay finite far into the tails."""
    family, y = peel.family(rv), model.values[rv]
    if compat.is_named(rv) or (family == "binomial" and not single_trial(model, rv)):
        return None
    if family in peel.BINARY and np.isin(model.evaluate(y), [0, 1]).all():
        link, scores = peel.peel_binary(peel.parameters(rv)[-1])
        margin = scores[..., 0] * (2.0 * y - 1)
        return {"logit": _log_sigmoid, "probit": _log_ndtr}.get(link, lambda _: None)(margin)
    if family not in peel.MULTICLASS:
        return None
    link, scores = peel.peel_multiclass(peel.parameters(rv)[-1])
    if link == "identity":
        return None
    # A label outside the classes makes the density zero.
    n_class = scores.shape[-1] + (link == "cumulative")
    valid = pt.switch((y >= 0) & (y < n_class), 0.0, -np.inf).sum()
    y, k = y[..., None], pt.arange(scores.shape[-1])
    if link == "softmax":
        return valid + (pt.special.log_softmax(scores, axis=-1) * pt.eq(y, k)).sum()
    ends = _log_sigmoid(scores) * pt.eq(y, k) + _log_sigmoid(-scores) * pt.eq(y, k + 1)
    gaps = pt.log(-pt.expm1(scores[..., :-1] - scores[..., 1:])) * pt.eq(y, k[1:])
    return valid + ends.sum() + gaps.sum()


def _log_sigmoid(z: Variable) -> Variable:
    return -pt.softplus(-z)


def _log_ndtr(z: Variable) -> Variable:
    low, high = pt.switch(z < 0, z, 0.0) / np.sqrt(2), pt.switch(z < 0, 0.0, z) / np.sqrt(2)
    return pt.switch(z < 0, pt.log(pt.erfcx(-low) / 2) - low**2, pt.log1p(-pt.erfc(high) / 2))


class ModelObjective:
    """Minus the log posterior or, without the prior, minus the log-likelihood."""

    def __init__(self, model: Snapshot, *, prior: bool) -> None:
        density = log_density(model, prior=prior, likelihood=True, transformed=True)
        used = set(ancestors([density]))
        rvs = {name: rv for name, rv in model.free.items() if model.values[rv] in used}
        discrete = [name for name, rv in rvs.items() if not rv.type.dtype.startswith("float")]
        if discrete:
            raise NoEstimateError(
                f"the parameters {listing(discrete)} are discrete, and cannot be optimised by "
                "gradients. Marginalise them, or enumerate them with bd.fit_grid."
            )
        self._shapes = {name: model.start[name].shape for name in rvs}
        self.owner = np.repeat(list(rvs), [model.start[name].size for name in rvs])
        if len(self.owner) > _MOST_PARAMETERS:
            raise NoEstimateError(
                f"an optimum in {len(self.owner):,} parameters cannot be verified; the limit is "
                f"{_MOST_PARAMETERS:,}. Pass an estimate of your own as `using`."
            )
        self.origin = np.concatenate([[], *(model.start[name].ravel() for name in rvs)])
        pairs = {model.values[rv]: compat.stand_in(model.values[rv]) for rv in rvs.values()}
        self._inputs = [plain for plain, _ in pairs.values()]
        replace = {value: pair[1] for value, pair in pairs.items()}
        with without_compiler():
            natural = replace_rvs_by_values(
                list(rvs.values()), rvs_to_values=model.values, rvs_to_transforms=model.transforms
            ) if rvs else []
        self._natural = numpy_function(self._inputs, [model.frozen(v, replace) for v in natural])
        self._cost = with_soft_checks(-model.frozen(density, replace))
        self._width = pt.dscalar("width")
        self.kink_width = 0.0
        self._compile(self._cost)
        transformed = [name for name, rv in rvs.items() if model.transforms[rv] is not None]
        self.warped = self._find_warped(np.isin(self.owner, transformed))

    def round_kinks(self) -> bool:
        """Replace |u| by √(u² + kink_width²), as a Laplace prior needs; say if there was any."""
        kinks = {
            v: pt.sqrt(v.owner.inputs[0] ** 2 + self._width**2).astype(v.dtype)
            for v in ancestors([self._cost])
            if peel.op_name(v) == "Abs" and not set(self._inputs).isdisjoint(ancestors([v]))
        }
        if kinks:
            self._compile(clone_replace(self._cost, kinks))
        return bool(kinks)

    def natural(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return the parameters on their own, constrained scale."""
        with np.errstate(all="ignore"):
            values = self._natural(*self._split(x))
        return {name: np.array(v, dtype=float) for name, v in zip(self._shapes, values, strict=True)}

    def value(self, x: np.ndarray) -> float:
        value = float(self._call(self._value, x)[0])
        return np.inf if np.isnan(value) else value

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return np.resize(self._call(self._gradient, x), len(x))

    def hessian(self, x: np.ndarray) -> np.ndarray:
        columns = np.array([self._times_hessian(x, unit) for unit in np.eye(len(x))])
        return (columns + columns.T) / 2

    def curvature(self, x: np.ndarray, direction: np.ndarray) -> float:
        return float(direction @ self._times_hessian(x, direction))

    def _times_hessian(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        if self._product is not None:
            return np.resize(self._call(self._product, x, direction), len(x))
        step = 1e-6 / max(np.abs(direction).max(), 1e-300)
        ahead, behind = (self.gradient(x + sign * step * direction) for sign in (1, -1))
        return (ahead - behind) / (2 * step)

    def _compile(self, cost: Variable) -> None:
        inputs = [self._width, *self._inputs]
        self._value = numpy_function(inputs, [cost])
        lenient = {"disconnected_inputs": "ignore"}
        try:
            with without_compiler():
                gradient = stabilized(grad(cost, self._inputs, **lenient)) if self._inputs else []
        except (TypeError, NotImplementedError) as error:
            raise NoEstimateError(f"the model has no gradient ({first_line(error)}).") from None
        self._gradient = numpy_function(inputs, gradient)
        directions = [v.type() for v in self._inputs]
        self._product: Callable | None
        try:
            with without_compiler():
                slope = sum((g * v).sum() for g, v in zip(gradient, directions, strict=True))
                product = stabilized(grad(slope, self._inputs, **lenient))
            self._product = numpy_function([*inputs, *directions], product)
        except (AttributeError, TypeError, NotImplementedError):  # no second derivative
            self._product = None

    def _call(self, function: Callable, *vectors: np.ndarray) -> np.ndarray:
        arguments = [part for vector in vectors for part in self._split(vector)]
        try:
            with np.errstate(all="ignore"):
                outputs = function(self.kink_width, *arguments)
        except (ArithmeticError, np.linalg.LinAlgError):
            return np.array([np.nan])
        except (AssertionError, IndexError, ValueError) as error:
            raise NoEstimateError(
                f"the model cannot be evaluated on its data ({first_line(error)})."
            ) from None
        return np.concatenate([[], *(np.ravel(output) for output in outputs)])

    def _split(self, x: np.ndarray) -> list[np.ndarray]:
        parts, start = [], 0
        for shape, variable in zip(self._shapes.values(), self._inputs, strict=True):
            stop = start + int(np.prod(shape))
            parts.append(x[start:stop].reshape(shape).astype(variable.dtype))
            start = stop
        return parts

    def _find_warped(self, transformed: np.ndarray) -> np.ndarray:
        """Mark the coordinates that map to the parameters other than linearly."""
        warped = np.zeros(len(self.origin), dtype=bool)
        for i in np.flatnonzero(transformed):
            unit = np.arange(len(warped)) == i
            a, b, c = (self.natural(self.origin + k * unit)[self.owner[i]] for k in range(3))
            warped[i] = np.abs(a - 2 * b + c).max() > 1e-3 * np.abs(b - a).max()
        return warped
