"""Finding the scores under a model's link, so that both tails keep their precision."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Constant, ancestors

from bayesdec._core.arrays import EPS
from bayesdec._distributions.categorical import (
    Categorical,
    Cumulative,
    Identity,
    Logit,
    Probit,
    Softmax,
)
from bayesdec._models.graph.compat import Variable, axes_of, equal_computations, op_name

Link = type[Categorical]

# Distributions whose last parameter is the probability of class 1, or of each class.
BINARY = ("bernoulli", "binomial")
MULTICLASS = ("categorical", "multinomial")


def bare(variable: Variable) -> Variable:
    """Skip Deterministics and other operations that change no value."""
    while op_name(variable) in ("ViewOp", "Identity", "SpecifyShape") or (
        op_name(variable) == "Cast" and variable.dtype.startswith("float")
    ):
        variable = variable.owner.inputs[0]
    return variable


def peel_binary(p: Variable) -> tuple[Link, Variable]:
    """Return a link and scores (..., width) for the probability `p` of class 1."""
    found = _symmetric_link(p)
    if found is not None:
        return found[0], found[1][..., None]
    p = bare(p)
    complement = p.owner.inputs[1] if _is_one_minus(p) else 1 - p
    return Identity, pt.stack([complement, p], axis=-1)


def with_complement(p: Variable) -> list[Variable]:
    """Return a probability and 1 - p, each to full precision."""
    link, z = _symmetric_link(p) or (Identity, p)
    if link in (Logit, Probit):
        return [pt.sigmoid(v) if link is Logit else pt.erfc(-v / np.sqrt(2)) / 2 for v in (z, -z)]
    inner = bare(p)
    if _is_one_minus(inner):
        return [p, inner.owner.inputs[1]]
    if op_name(inner) == "TrueDiv" and op_name(inner.owner.inputs[1]) == "Add":
        part, total = inner.owner.inputs  # a / (b + a), as a NegativeBinomial's p is
        others = [term for term in total.owner.inputs if not equal_computations([term], [part])]
        if len(others) == 1 and len(total.owner.inputs) == 2:
            return [p, others[0] / total]
    return [p, 1 - p]


def peel_multiclass(p: Variable) -> tuple[Link, Variable]:
    """Return a link and scores (..., width) for the class probabilities `p`."""
    p = bare(p)
    if op_name(p) == "Softmax" and axes_of(p.owner) == (p.ndim - 1,):
        return Softmax, p.owner.inputs[0]
    if op_name(p) == "Sub":
        for sigmoid in (v for v in ancestors([p]) if op_name(v) == "Sigmoid"):
            if _is_ordered_logistic(p, sigmoid.owner.inputs[0]):
                return Cumulative, sigmoid.owner.inputs[0]
    return Identity, p


def _is_ordered_logistic(p: Variable, scores: Variable) -> bool:
    """Tell whether `p` is the graph that PyMC builds from scores ``cutpoints - eta``."""
    if op_name(scores) != "Sub":
        return False
    shape = scores.type.shape
    eta, cutpoints = pt.tensor(shape=shape[:-1]), pt.tensor(shape=shape)
    template = pm.OrderedLogistic.compute_p(eta, cutpoints)
    inner = next(v for v in ancestors([template]) if op_name(v) == "Sigmoid").owner.inputs[0]
    if inner.type != scores.type:
        return False
    return bool(equal_computations([template], [p], [inner], [scores]))


def _symmetric_link(p: Variable) -> tuple[Link, Variable] | None:
    p = bare(p)
    name, inputs = op_name(p), p.owner.inputs if p.owner else []
    if name == "Switch" and op_name(inputs[0]) == "Eq":  # Bambi's guard against exactly 0 or 1
        tested, end = inputs[0].owner.inputs
        nudged = any(equals(end, a) and equals(inputs[1], b) for a, b in [(0, EPS), (1, 1 - EPS)])
        return _symmetric_link(tested) if tested is inputs[2] and nudged else None
    if name == "Sigmoid":
        return Logit, inputs[0]
    if name == "ExpandDims" or (name == "DimShuffle" and not p.owner.op.drop):
        inner = _symmetric_link(inputs[0])
        return None if inner is None else (inner[0], p.owner.op(inner[1]))
    if _is_one_minus(p):
        inner = _symmetric_link(inputs[1])
        return None if inner is None else (inner[0], -inner[1])
    if name == "TrueDiv" and equals(inputs[0], 1):  # 1 / (1 + exp(-z))
        term = _beside(inputs[1], "Add", 1)
        if term is not None and op_name(term) == "Exp":
            return Logit, -term.owner.inputs[0]
    term = _beside(p, "Add", 0.5)
    term = None if term is None else _beside(term, "Mul", 0.5)
    if term is not None and op_name(term) == "Erf":
        return Probit, np.sqrt(2) * term.owner.inputs[0]
    term = _beside(p, "Mul", 0.5)
    if term is not None and op_name(term) == "Erfc":
        return Probit, -np.sqrt(2) * term.owner.inputs[0]
    return None


def _is_one_minus(p: Variable) -> bool:
    return op_name(p) == "Sub" and equals(p.owner.inputs[0], 1)


def _beside(variable: Variable, operation: str, constant: float) -> Variable | None:
    """Return x if `variable` combines x with this constant by this operation."""
    if op_name(variable) != operation or len(variable.owner.inputs) != 2:
        return None
    first, second = variable.owner.inputs
    return second if equals(first, constant) else first if equals(second, constant) else None


def equals(variable: Variable, number: float) -> bool:
    """Tell whether a variable is this constant."""
    while op_name(variable) == "DimShuffle" or (
        op_name(variable) == "Cast" and variable.dtype == "float64"
    ):
        variable = variable.owner.inputs[0]
    return isinstance(variable, Constant) and variable.data.size == 1 and variable.data == number
