"""Recognising the distribution of a count or a real number in a model's graph.

PyMC turns every parametrisation into one before it builds the graph, so only that one is read.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayesdec._distributions.numbers.composite.composed import Composed, Truncated, ZeroInflated
from bayesdec._distributions.numbers.composite.finite_mixture import FiniteMixture
from bayesdec._distributions.numbers.composite.transformed import Expit
from bayesdec._distributions.numbers.numeric import FAMILIES, Form
from bayesdec._models.graph import links, random
from bayesdec._models.graph.compat import Variable

Parameters = list[Variable]


class Law(NamedTuple):
    """A family, the graphs of its parameters, and its name for a user."""

    form: Form
    parameters: Parameters
    words: str

    @property
    def trials_at(self) -> int | None:
        """Where the number of trials is among the parameters, if there is one."""
        has_trials = self.form.innermost.name in ("binomial", "beta_binomial")
        return -3 if has_trials and FiniteMixture.name not in self.words else None

    def within(self, outer: type[Composed], own: Parameters) -> "Law":
        """Make it the base of another distribution."""
        parameters = [*map(_as_float, own), *self.parameters]
        return Law(Form(outer.name, (self.form,)), parameters, f"{Form(outer.name)} {self.words}")


def _ours(name: str, *parameters: Variable) -> Law:
    return Law(Form(name), list(map(_as_float, parameters)), str(Form(name)))


def _scipy(name: str, *parameters: Variable) -> Law:
    """Its parameters are its shapes, its location and, unless it counts, its scale."""
    return Law(Form.of_scipy(name), list(map(_as_float, parameters)), "")


def _as_float(parameter: Variable) -> Variable:
    return pt.as_tensor(parameter).astype("float64")


# By PyMC's name, from PyMC's parameters. A family of ours that is not here has both of PyMC's.
_TABLE: dict[str, Callable[..., Law]] = {
    "asymmetriclaplace": lambda b, kappa, mu: _scipy("laplace_asymmetric", kappa, mu, 1 / b),
    "binomial": lambda n, p: _ours("binomial", n, *links.with_complement(p)),
    "cauchy": lambda centre, scale: _ours("t", 1, centre, scale)._replace(words=""),
    "discrete_uniform": lambda low, high: _scipy("randint", low, _as_float(high) + 1, 0),
    "exgaussian": lambda mu, sigma, nu: _scipy("exponnorm", nu / sigma, mu, sigma),
    "exponential": lambda scale: _ours("gamma", 1, scale),
    "geometric": lambda p: _scipy("geom", p, 0),
    "gumbel": lambda mu, beta: _scipy("gumbel_r", mu, beta),
    "halfcauchy": lambda *own: _scipy("halfcauchy", 0, own[-1]),  # PyMC 5.26 puts a 0 first
    "halfnormal": lambda start, sigma: _scipy("halfnorm", start, sigma),
    "halfstudentt": lambda nu, sigma: _ours("t", nu, 0, sigma).within(Truncated, [0, np.inf]),
    "hypergeometric": lambda k, rest, n: _scipy("hypergeom", _as_float(k) + rest, k, n, 0),
    "invgamma": lambda alpha, beta: _scipy("invgamma", alpha, 0, beta),
    "laplace": lambda mu, b: _scipy("laplace", mu, b),
    "logistic": lambda mu, s: _scipy("logistic", mu, s),
    "LogitNormal": lambda mu, sigma: _ours("normal", mu, sigma).within(Expit, []),
    "moyal": lambda mu, sigma: _scipy("moyal", mu, sigma),
    "negative_binomial": lambda n, p: _ours("negative_binomial", n, *links.with_complement(p)),
    "pareto": lambda alpha, m: _scipy("pareto", alpha, 0, m),
    "rice": lambda b, sigma: _scipy("rice", b, 0, sigma),
    "skewstudentt": lambda a, b, mu, sigma: _scipy("jf_skew_t", a, b, mu, sigma),
    "triangular": lambda a, c, b: _scipy("triang", (c - a) / (b - a), a, b - a),
    "truncated_normal": lambda mu, sd, a, b: _ours("normal", mu, sd).within(Truncated, [a, b]),
    "uniform": lambda low, high: _scipy("uniform", low, high - low),
    "wald": lambda mu, lam, alpha: _scipy("invgauss", mu / lam, alpha, lam),
}
_TABLE["logit_normal"] = _TABLE["LogitNormal"]  # its name in PyMC 5.26


def latent_law(
    rv: Variable, unmasked: Callable[[Variable], Variable] = lambda v: v, n_components: int = 0
) -> Law | None:
    """Read a variable's distribution before any censoring; None if it is of another family.

    `unmasked` is applied to each of PyMC's own parameters. `n_components` are those of a mixture
    that holds them along an axis.
    """
    rv = random.uncensored(rv)
    name = random.distribution_name(rv)
    if name in _TABLE or hasattr(FAMILIES.get(name), "bounds"):
        parameters = map(unmasked, random.distribution_parameters(rv))
        is_own = hasattr(FAMILIES.get(name), "bounds") and "binomial" not in name
        law = (
            _ours(name, *parameters) if is_own or name not in _TABLE else _TABLE[name](*parameters)
        )
        return law._replace(words=law.words or name.replace("_", " "))
    if (truncated := random.truncation(rv)) is not None:
        base, low, high = truncated
        inner, low, high = latent_law(base, unmasked, n_components), unmasked(low), unmasked(high)
        if not base.dtype.startswith("float"):  # PyMC includes the lower end, and we do not
            low = pt.ceil(low.astype("float64")) - 1
        elif inner is not None and inner.form.name == ZeroInflated.name:
            low = pt.switch(pt.eq(low, 0), -np.finfo(float).tiny, low)
        return inner and inner.within(Truncated, [low, high])
    if (mixed := random.mixture(rv)) is None or any(map(random.censoring, mixed[1])):
        return None
    weights, components = unmasked(mixed[0]), mixed[1]
    parts = [latent_law(each, unmasked, n_components) or _point(each) for each in components]
    for own, other in ((1, 0), (0, 1)) if len(components) == 2 else ():
        if _is_zero(components[other]) and (base := parts[own]):
            return base.within(ZeroInflated, [weights[..., own]])
    return _mixed(weights, [part for part in parts if part], n_components) if all(parts) else None


def _mixed(weights: Variable, parts: list[Law], n_components: int) -> Law | None:
    if len(parts) == 1:
        (whole,) = parts
        parts = [
            whole._replace(parameters=[_component(each, k) for each in whole.parameters])
            for k in range(n_components)
        ]
    if not parts:
        return None
    shares = [_as_float(weights[..., k]) for k in range(len(parts))]
    return Law(
        Form(FiniteMixture.name, tuple(part.form for part in parts)),
        [*shares, *(each for part in parts for each in part.parameters)],
        f"{FiniteMixture.name} of {', '.join(part.words for part in parts)}",
    )


def _component(parameter: Variable, k: int) -> Variable:
    return parameter[..., 0 if parameter.broadcastable[-1] else k] if parameter.ndim else parameter


def _point(rv: Variable) -> Law | None:
    if random.distribution_name(rv).lower() != "diracdelta" or rv.dtype.startswith("float"):
        return None
    count = random.distribution_parameters(rv)[0]
    return _TABLE["discrete_uniform"](count, count)._replace(words="one count")


def _is_zero(rv: Variable) -> bool:
    is_point = random.distribution_name(rv).lower() == "diracdelta"
    return is_point and links.equals(random.distribution_parameters(rv)[0], 0)
