"""A PyMC model that predicts as a Bambi model does, but takes new rows.

Bambi's own PyMC model has its data baked in, and an intercept centred on them. This twin holds
the design matrices in ``pm.Data`` and reads the parameters as Bambi reports them. It is never
fitted, so only the group effects keep their priors, for the sake of new groups.
"""

from collections.abc import Callable
from typing import Any

import bambi
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesdec._core.errors import InputError
from bayesdec._models.bambi.compat import (
    Argument,
    BaseTerm,
    backend_arguments,
    distribution_of,
    parts_of,
    predicted,
)
from bayesdec._models.bambi.design import (
    Design,
    columns_name,
    common_terms,
    groups_name,
    public_name,
)
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.snapshot import Snapshot

FAMILIES = ("bernoulli", "binomial", "categorical", "multinomial", "cumulative", "sratio")
_CLASS, _NUMBER = "class of each row", "number of each row"  # no term of Bambi's has such a name
TRIALS, LOWER, UPPER = "trials", "lb", "ub"  # the response's arguments
_INVERSE_LINKS = {
    "logit": pm.math.sigmoid,
    "probit": pm.math.invprobit,
    "cloglog": lambda eta: -pt.expm1(-pt.exp(eta)),
    "identity": lambda eta: eta,
    "log": pt.exp,
    "inverse": pt.reciprocal,
    "inverse_squared": lambda eta: 1 / pt.sqrt(eta),
}


def class_twin(
    spec: bambi.Model, design: Design, fitted: Snapshot, y: np.ndarray, *, flip: bool
) -> pm.Model:
    """Build the twin on classes or their counts, `y`; `flip` makes Bambi's success class 0."""
    (components, response), family = parts_of(spec), spec.family.name
    component = components[spec.family.likelihood.parent]
    link = spec.family.link[spec.family.likelihood.parent]
    width = len(response.levels) - 1 if family in ("categorical", "multinomial") else 1

    with pm.Model(coords=_coords(fitted), model=None) as twin:
        data = {name: pm.Data(name, values) for name, values in design.trained.items()}
        eta = _predictor(component, data, fitted, width)

        inverse = _INVERSE_LINKS.get(link.name) or link.linkinv_backend
        if family == "binomial" and y.ndim == 2:
            pm.Binomial(_CLASS, y.sum(axis=1), inverse(eta[:, 0]), observed=y[:, 1])
        elif family == "multinomial":
            p = pt.special.softmax(eta @ np.eye(width + 1)[1:], axis=-1)
            pm.Multinomial(_CLASS, y.sum(axis=1), p, observed=y)
        elif family in ("bernoulli", "binomial"):
            p = inverse(eta[:, 0])
            pm.Bernoulli(_CLASS, 1 - p if flip else p, observed=1 - y if flip else y)
        elif family == "categorical":
            scores = eta @ np.eye(width + 1)[1:]  # the reference class scores zero
            pm.Categorical(_CLASS, logit_p=scores, observed=y)
        else:
            cuts = _flat(components["threshold"].alias or "threshold", fitted)
            pm.Categorical(_CLASS, _ordinal(family, link.name, inverse, eta, cuts), observed=y)
    return twin


def number_twin(
    spec: bambi.Model, design: Design, fitted: Snapshot, own: dict[str, Argument]
) -> pm.Model:
    """Build the twin of a number, before any censoring. `own` are the response's arguments."""
    (components, response), family = parts_of(spec), spec.family
    observed = np.asarray(response.data, float).reshape(len(design.frame), -1)
    with pm.Model(coords=_coords(fitted), model=None) as twin:
        data = {name: pm.Data(name, values) for name, values in design.trained.items()}
        values = {}
        for name, component in components.items():
            if name in predicted(components):
                link = family.link[name]
                inverse = _INVERSE_LINKS.get(link.name) or link.linkinv_backend
                values[name] = inverse(_predictor(component, data, fitted, 1)[:, 0])
            elif (alias := component.alias or name) in fitted.free:
                values[name] = _flat(alias, fitted)
            else:
                values[name] = component.prior
        arguments = backend_arguments(family, values | {"observed": observed})
        del arguments["observed"]
        given = {key: data[columns_name(argument)][:, 0] for key, argument in own.items()}
        if TRIALS in given:
            arguments["n"] = given.pop(TRIALS)
        distribution = distribution_of(family)
        if given:
            bounds = {"lower": given.get(LOWER), "upper": given.get(UPPER)}
            pm.Truncated(_NUMBER, distribution.dist(**arguments), **bounds, observed=observed[:, 0])
        else:
            distribution(_NUMBER, **arguments, observed=observed[:, 0])
    return twin


def response_arguments(spec: bambi.Model) -> dict[str, Argument]:
    """Return what the response says of each row's distribution: its trials, or its truncation."""
    response, wanted = parts_of(spec)[1], {}
    if response.is_truncated or response.is_constrained:
        wanted = {
            key: i for i, key in ((1, LOWER), (2, UPPER)) if np.isfinite(response.data[:, i]).any()
        }
    elif "binomial" in spec.family.name.split("_"):
        wanted = {TRIALS: 1}
    return {key: Argument(response, i, key, spec.data) for key, i in wanted.items()}


def _coords(fitted: Snapshot) -> dict[str, list]:
    return {dim: list(labels) for dim, labels in fitted.coords.items() if dim != "__obs__"}


def _predictor(component: Any, data: dict[str, Variable], fitted: Snapshot, width: int) -> Variable:
    """Sum a component's terms."""
    terms = []  # each (obs or 1, width)
    if component.intercept_term:
        terms.append(pt.atleast_2d(_flat(public_name(component.intercept_term), fitted)))
    for term in common_terms(component):
        x = data[columns_name(term)]
        if any(term is each for each in component.offset_terms.values()):
            terms.append(x.sum(axis=1, keepdims=True))
        else:
            name = public_name(term)
            if any(term is each for each in component.hsgp_terms.values()):
                name += "_weights"
            terms.append(x @ _flat(name, fitted).reshape((-1, width)))
    for term in component.group_specific_terms.values():
        table = _group_effects(term, fitted)
        table = table.reshape((table.shape[0], -1, width))
        own = table[data[groups_name(term)]]
        terms.append((own * data[columns_name(term)][:, :, None]).sum(axis=1))
    return sum(terms[1:], terms[0]) if terms else pt.zeros((1, 1))


def _ordinal(family: str, link: str, inverse: Callable, eta: Variable, cuts: Variable) -> Variable:
    if family == "cumulative" and link == "logit":
        return pm.OrderedLogistic.compute_p(eta[:, 0], cuts)
    stop, ones = inverse(cuts - eta), pt.ones_like(eta + cuts[:1])
    if family == "cumulative":
        return pt.diff(pt.concatenate([0 * ones, stop, ones], axis=1), axis=1)
    reached = pt.concatenate([ones, pt.cumprod(1 - stop, axis=1)], axis=1)
    return reached * pt.concatenate([stop, ones], axis=1)


def _flat(name: str, fitted: Snapshot) -> Variable:
    dims = fitted.dims.get(name)
    if dims and None not in dims:
        return pm.Flat(name, dims=dims)
    return pm.Flat(name, shape=fitted.derive([name], fitted.typical)[name].shape)


def _group_effects(term: BaseTerm, fitted: Snapshot) -> Variable:
    name, arguments = public_name(term), {}
    for key, value in term.prior.args.items():
        hyperparameter = f"{name}_{term.hyperprior_alias.get(key, key)}"
        arguments[key] = _flat(hyperparameter, fitted) if hyperparameter in fitted.free else value
    if f"{name}_offset" in fitted.free:  # Bambi's non-centred form is sigma × offset, with no mean
        arguments["mu"] = 0
    distribution = term.prior.dist or getattr(pm, term.prior.name, None)
    if distribution is None:
        raise InputError(
            f"The prior of {name!r}, {term.prior.name}, is not supported. Use a bmb.Prior that "
            "names a PyMC distribution, or give it `dist`."
        )
    return distribution(name, **arguments, dims=fitted.dims[name])
