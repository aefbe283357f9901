"""Folding a linear predictor's terms into one matrix product.

``a + b * x + X @ c`` becomes ``[1, x, X] @ [a, b, c]``: one pass over the draws instead of one
per term. Terms of other kinds, such as group effects, are added afterwards.
"""

from collections.abc import Iterator

import pytensor.tensor as pt

from bayesdec._inference.graph.compat import Variable
from bayesdec._inference.pymc.links import bare, op_name


def folded(scores: Variable, drawn: set[Variable], rowwise: set[Variable]) -> Variable:
    """Rewrite scores (obs, width); the sets hold what depends on parameters, and on data."""
    mixed, scores = drawn & rowwise, bare(scores)
    if op_name(scores) == "DimShuffle" and tuple(scores.owner.op.new_order) == (0, "x"):
        total = scores.owner.inputs[0]
    else:
        total = scores
    products, constants, others = [], [], []
    for sign, term in _summands(total, mixed, 1):
        if term in drawn - rowwise and term.broadcastable[0]:
            constants.append(sign * _as_matrix(term))
        elif term in mixed and (pair := _factors(term, drawn, rowwise)) is not None:
            products.append((pair[0], sign * pair[1]))
        else:
            others.append((sign, _as_matrix(term)))
    if not products or (others and len(products) + len(constants) < 2):
        return scores
    if constants:
        ones = pt.ones((products[0][0].shape[0], 1))
        products.append((ones, sum(constants[1:], constants[0])))
    line = sum(pt.zeros_like(coefficients[:1]) for _, coefficients in products)  # of full width
    features = pt.concatenate([x for x, _ in products], axis=1)
    result = features @ pt.concatenate([b + line for _, b in products], axis=0)
    for sign, term in others:
        result = result + term if sign > 0 else result - term
    return result


def _summands(total: Variable, mixed: set[Variable], sign: int) -> Iterator[tuple[int, Variable]]:
    total = bare(total)
    if total in mixed and op_name(total) in ("Add", "Sub"):
        for i, term in enumerate(total.owner.inputs):
            yield from _summands(term, mixed, -sign if i and op_name(total) == "Sub" else sign)
    else:
        yield sign, total


def _factors(
    term: Variable, drawn: set[Variable], rowwise: set[Variable]
) -> tuple[Variable, Variable] | None:
    """Return features (obs, d) and coefficients (d, width) whose product is the term."""
    if op_name(term) == "DimShuffle" and tuple(term.owner.op.new_order) == (0,):
        term = term.owner.inputs[0]
    name, inputs = op_name(term), list(term.owner.inputs)
    if name == "Mul":
        inputs.sort(key=drawn.__contains__)
    if name not in ("Dot", "Mul") or len(inputs) != 2 or inputs[0] in drawn or inputs[1] in rowwise:
        return None
    x, b = inputs
    if name == "Dot":
        return (x, b) if x.ndim == b.ndim == 2 else None
    x, b = _as_matrix(x), _as_matrix(b)
    return (x, b) if x.broadcastable == (False, True) and b.broadcastable[0] else None


def _as_matrix(term: Variable) -> Variable:
    return term[:, None] if term.ndim == 1 else term
