"""Recognising the distribution of a count or a real number in a model's graph.

PyMC turns every parametrisation into one before it builds the graph, so only that one is read.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayesdec._families.numbers.forms import TRUNCATED, ZERO_INFLATED, Form
from bayesdec._inference.graph import links, random
from bayesdec._inference.graph.compat import Variable

Parameters = list[Variable]

KNOWN = (
    "Normal, StudentT, LogNormal, Gamma, Exponential, Weibull, Beta, Poisson, NegativeBinomial, "
    "Binomial and BetaBinomial, also zero-inflated, with a hurdle, truncated or censored"
)


def _with_complement(n: Variable, p: Variable) -> Parameters:
    return [n, *links.with_complement(p)]


# PyMC's name → ours, and our parameters from its own, where they differ.
_FAMILIES: dict[str, tuple[str, Callable[..., Parameters] | None]] = {
    "normal": ("normal", None),
    "t": ("t", None),
    "lognormal": ("lognormal", None),
    "gamma": ("gamma", None),
    "exponential": ("gamma", lambda scale: [pt.constant(1.0), scale]),
    "weibull": ("weibull", None),
    "beta": ("beta", None),
    "poisson": ("poisson", None),
    "negative_binomial": ("negative_binomial", _with_complement),
    "binomial": ("binomial", _with_complement),
    "beta_binomial": ("beta_binomial", None),
}


class Law(NamedTuple):
    """A family, and the graphs of its parameters."""

    form: Form
    parameters: Parameters

    @property
    def trials_at(self) -> int | None:
        """Where the number of trials is among the parameters, if there is one."""
        return -3 if self.form.layers[-1] in ("binomial", "beta_binomial") else None

    def within(self, layer: str, own: Parameters) -> "Law":
        """Wrap it in another layer."""
        return Law(Form((layer, *self.form.layers)), [*own, *self.parameters])


def latent_law(rv: Variable, unmasked: Callable[[Variable], Variable] = lambda v: v) -> Law | None:
    """Read a variable's distribution before any censoring; None if it is of another family.

    `unmasked` is applied to each of PyMC's own parameters.
    """
    while (censored := random.censoring(rv)) is not None:
        rv = censored[0]
    return _law(rv, unmasked)


def _law(rv: Variable, unmasked: Callable[[Variable], Variable]) -> Law | None:
    name = random.distribution_name(rv)
    if name in _FAMILIES:
        family, translate = _FAMILIES[name]
        parameters = list(map(unmasked, random.distribution_parameters(rv)))
        return Law(Form((family,)), translate(*parameters) if translate else parameters)
    if name == "truncated_normal":
        mu, sigma, low, high = map(unmasked, random.distribution_parameters(rv))
        return Law(Form(("normal",)), [mu, sigma]).within(TRUNCATED, [low, high])
    if (truncated := random.truncation(rv)) is not None:
        base, low, high = truncated
        law, low, high = _law(base, unmasked), unmasked(low), unmasked(high)
        if not base.dtype.startswith("float"):  # PyMC includes the lower end, and we do not
            low = pt.ceil(low.astype("float64")) - 1
        elif law is not None and law.form.layers[0] == ZERO_INFLATED:
            low = pt.switch(pt.eq(low, 0), -np.finfo(float).tiny, low)
        return law and law.within(TRUNCATED, [low, high])
    if (mixed := random.mixture(rv)) is not None and len(mixed[1]) == 2:
        weights, components = mixed
        for own, other in ((1, 0), (0, 1)):
            if _is_zero(components[other]) and (law := _law(components[own], unmasked)):
                return law.within(ZERO_INFLATED, [unmasked(weights)[..., own]])
    return None


def _is_zero(rv: Variable) -> bool:
    is_point = random.distribution_name(rv).lower() == "diracdelta"
    return is_point and links.equals(random.distribution_parameters(rv)[0], 0)
