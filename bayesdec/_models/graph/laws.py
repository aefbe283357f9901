"""Recognising the distribution of a count or a real number in a model's graph.

PyMC turns every parametrisation into one before it builds the graph, so only that one is read.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayesdec._distributions.numbers.composed import Composed, Truncated, ZeroInflated
from bayesdec._distributions.numbers.numeric import FAMILIES, Form
from bayesdec._models.graph import links, random
from bayesdec._models.graph.compat import Variable

Parameters = list[Variable]


def known() -> str:
    """List the families that are read."""
    names = [each.__name__ for each in FAMILIES.values() if hasattr(each, "bounds")]
    variants = "also zero-inflated, with a hurdle, truncated or censored"
    return f"{', '.join(names)} and Exponential, {variants}"


def _with_complement(n: Variable, p: Variable) -> Parameters:
    return [n, *links.with_complement(p)]


# PyMC's name → ours, and our parameters from its own. Other families have PyMC's of both.
_TRANSLATIONS: dict[str, tuple[str, Callable[..., Parameters]]] = {
    "exponential": ("gamma", lambda scale: [pt.constant(1.0), scale]),
    "negative_binomial": ("negative_binomial", _with_complement),
    "binomial": ("binomial", _with_complement),
}


class Law(NamedTuple):
    """A family, and the graphs of its parameters."""

    form: Form
    parameters: Parameters

    @property
    def trials_at(self) -> int | None:
        """Where the number of trials is among the parameters, if there is one."""
        return -3 if self.form.innermost.name in ("binomial", "beta_binomial") else None

    def within(self, outer: type[Composed], own: Parameters) -> "Law":
        """Make it the base of another distribution."""
        return Law(Form(outer.name, (self.form,)), [*own, *self.parameters])


def latent_law(rv: Variable, unmasked: Callable[[Variable], Variable] = lambda v: v) -> Law | None:
    """Read a variable's distribution before any censoring; None if it is of another family.

    `unmasked` is applied to each of PyMC's own parameters.
    """
    while (censored := random.censoring(rv)) is not None:
        rv = censored[0]
    return _law(rv, unmasked)


def _law(rv: Variable, unmasked: Callable[[Variable], Variable]) -> Law | None:
    name = random.distribution_name(rv)
    family, translate = _TRANSLATIONS.get(name, (name, lambda *same: list(same)))
    if hasattr(FAMILIES.get(family), "bounds"):
        return Law(Form(family), translate(*map(unmasked, random.distribution_parameters(rv))))
    if name == "truncated_normal":
        mu, sigma, low, high = map(unmasked, random.distribution_parameters(rv))
        return Law(Form("normal"), [mu, sigma]).within(Truncated, [low, high])
    if (truncated := random.truncation(rv)) is not None:
        base, low, high = truncated
        law, low, high = _law(base, unmasked), unmasked(low), unmasked(high)
        if not base.dtype.startswith("float"):  # PyMC includes the lower end, and we do not
            low = pt.ceil(low.astype("float64")) - 1
        elif law is not None and law.form.name == ZeroInflated.name:
            low = pt.switch(pt.eq(low, 0), -np.finfo(float).tiny, low)
        return law and law.within(Truncated, [low, high])
    if (mixed := random.mixture(rv)) is not None and len(mixed[1]) == 2:
        weights, components = mixed
        for own, other in ((1, 0), (0, 1)):
            if _is_zero(components[other]) and (law := _law(components[own], unmasked)):
                return law.within(ZeroInflated, [unmasked(weights)[..., own]])
    return None


def _is_zero(rv: Variable) -> bool:
    is_point = random.distribution_name(rv).lower() == "diracdelta"
    return is_point and links.equals(random.distribution_parameters(rv)[0], 0)
