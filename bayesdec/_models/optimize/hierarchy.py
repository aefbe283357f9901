"""Finding a model's hierarchies: the effects whose scale is itself a parameter."""

from collections import defaultdict
from typing import NamedTuple

from pytensor.graph import Apply, ancestors

from bayesdec._models.graph import compat, random
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.snapshot import Snapshot

_NORMAL = ("normal", "multivariate_normal", "ZeroSumNormal")
_OTHERS = ("t", "studentt", "laplace", "logistic", "cauchy", "beta")
_MOVING = (
    "DimShuffle",
    "Reshape",
    "Join",
    "Cast",
    "Neg",
    "CumOp",
    *compat.UNCHANGING,
    *compat.INDEXING,
)
_MULTIPLYING = ("Mul", "TrueDiv", "Dot", "Einsum")


class Hierarchy(NamedTuple):
    """A parameter with several entries, and those that set its spread."""

    name: str
    scales: list[str]
    is_normal: bool


def find_hierarchies(model: Snapshot, *, scalars: bool = False) -> list[Hierarchy]:
    """List them, whether centred (the prior has the scale) or not (the scale multiplies them)."""
    pairs = {rv: compat.stand_in(rv) for rv in model.free.values()}
    replace = {rv: pair[1] for rv, pair in pairs.items()}
    names = {plain: rv.name for rv, (plain, _) in pairs.items()}
    graphs = [model.frozen(rv, replace) for rv in (*model.observed.values(), *model.potentials)]
    priors = {
        rv: random.unwrapped(model.frozen(rv, {k: v for k, v in replace.items() if k is not rv}))
        for rv in model.free.values()
    }
    readers = defaultdict(list)
    for node in compat.toposort([*graphs, *priors.values()]):
        for variable in node.inputs:
            readers[variable].append(node)

    found = []
    for rv, prior in priors.items():
        distribution = random.distribution_name(prior)
        is_ordered = "Ordered" in type(model.transforms[rv]).__name__
        if not (rv.ndim or scalars) or is_ordered or distribution not in _NORMAL + _OTHERS:
            continue
        spread = spread_of(prior)
        scales = [names[v] for v in ancestors([spread]) if v in names]
        for factor in [] if scales else _factors(pairs[rv][0], readers):
            if not rv.ndim and not all(factor.type.broadcastable):  # a slope, and no effect
                continue
            behind = list(ancestors([factor]))
            own = [names[v] for v in behind if v in names and names[v] != rv.name]
            if any(compat.op_name(v) in ("Exp", "Softplus", "Abs") for v in behind):
                scales += own
            else:  # a scale is positive, so it has a transform
                scales += [name for name in own if model.transforms[model.free[name]] is not None]
        if scales:
            found.append(Hierarchy(rv.name, list(dict.fromkeys(scales)), distribution in _NORMAL))
    return found


def is_only_shifted(model: Snapshot, prior: Variable) -> bool:
    """Tell whether other parameters set just a prior's location, which a sum could do as well."""
    if random.distribution_name(prior) not in {*_NORMAL, *_OTHERS} - {"beta", "ZeroSumNormal"}:
        return False
    *shapes, _, spread = random.distribution_parameters(prior)
    return not model.parents([*shapes, spread])


def spread_of(prior: Variable) -> Variable:
    """Return the parameter of such a distribution that sets its spread."""
    is_first = random.distribution_name(prior) == "ZeroSumNormal"
    return random.distribution_parameters(prior)[0 if is_first else -1]


def _factors(start: Variable, readers: dict[Variable, list[Apply]]) -> list[Variable]:
    """Return whatever multiplies a variable, before anything else is done to it."""
    factors, seen, pending = [], {start}, [start]
    while pending:
        variable = pending.pop()
        for node in readers.get(variable, ()):
            result, operation = node.outputs[0], compat.op_name(node.outputs[0])
            if operation in _MULTIPLYING:
                factors += [each for each in node.inputs if each is not variable]
            if operation in _MOVING + _MULTIPLYING and result not in seen:
                seen.add(result)
                pending.append(result)
    return factors
