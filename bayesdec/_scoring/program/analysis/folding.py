"""Folding each linear predictor's terms into one matrix product.

``a + b * x + X @ c`` becomes ``[1, x, X] @ [a, b, c]``: one pass over the draws instead of one
per term. Terms of other kinds, such as group effects, are added afterwards. Each value is seen
as a matrix here: a line per row, or a single line, and all else across.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesdec._scoring.program.analysis.tracing import Draft, Trace
from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.operations import Broadcast, Dot, Einsum, Join, Reshape, Transpose
from bayesdec._scoring.program.program import Step

_LONGEST = 500  # terms in one predictor; shared sums could otherwise multiply them without limit


class _Product(NamedTuple):
    features: int | None  # (obs, feature); None is a column of ones
    coefficients: int  # (feature, width or 1)


class _Other(NamedTuple):
    value: int
    sign: int


_Terms = list[_Product | _Other]


def fold(draft: Draft, rows: Trace) -> None:
    """Rewrite a draft whose rows have been traced."""
    _Folder(draft, rows).run()


class _Folder:
    def __init__(self, draft: Draft, rows: Trace) -> None:
        self.draft, self.axes, self.program = draft, rows.axes, draft.program
        self.drawn = self.program.dependents(draft.parameters.values())
        self.one = draft.constant(np.ones((1, 1)))
        column = draft.add(Transpose((0, None)), (rows.positions,), (-1, 1))
        self.ones = self._apply("ge", column, draft.constant(np.zeros((1, 1))))
        self.length = draft.shapes[rows.positions][0]
        self.terms: dict[int, _Terms] = {}

    def run(self) -> None:
        mixed = [v for v in self.program.steps if v in self.drawn and self._leads_with_rows(v)]
        for value in mixed:
            terms = self._expand(value)
            if terms is not None and len(terms) <= _LONGEST:
                self.terms[value] = terms
        steps = self.program.steps
        ends = {each for value in steps if value not in self.terms for each in steps[value].inputs}
        for value in ends.union(self.program.outputs) & self.terms.keys():
            terms = self.terms[value]
            products = [term for term in terms if isinstance(term, _Product)]
            if any(product.features is not None for product in products):
                self.draft.steps[value] = self._rebuilt(value, terms, products)

    def _expand(self, value: int) -> _Terms | None:
        """Write a value as a sum of terms, from those of its inputs; None if it is no such sum."""
        operation, inputs = self.program.steps[value]
        if isinstance(operation, Einsum):
            return self._contraction(operation, inputs, value)
        if self.draft.shapes[value][self.axes[value]] != self.length:  # merged with another axis
            return None
        if not all(self._lines_up(each, value) for each in inputs):
            return None
        if isinstance(operation, Reshape) or self._keeps_order(operation, inputs[0]):
            return self._terms(inputs[0])
        function = None
        if isinstance(operation, Elementwise) and operation.precision == "float64":
            function = operation.function
        if function == "add":
            return self._terms(inputs[0]) + self._terms(inputs[1])
        if function == "sub":
            return self._terms(inputs[0]) + self._negated(inputs[1])
        if function == "neg":
            return self._negated(inputs[0])
        if function == "truediv":
            return self._scaled(function, *inputs)
        if function == "mul":
            return self._scaled(function, *inputs) or self._scaled(function, *inputs[::-1])
        return None

    def _terms(self, value: int) -> _Terms:
        if value not in self.axes:
            return [_Product(None, self._matrix(value))]
        if value not in self.drawn and self._width(value) == 1:
            return [_Product(self._matrix(value), self.one)]
        return self.terms.get(value, [_Other(value, 1)])

    def _negated(self, value: int) -> _Terms:
        return [
            _Other(term.value, -term.sign)
            if isinstance(term, _Other)
            else _Product(term.features, self._apply("neg", term.coefficients))
            for term in self._terms(value)
        ]

    def _scaled(self, function: str, value: int, factor: int) -> _Terms | None:
        """Multiply or divide a sum of products by parameters alone, or by a column of data."""
        terms = self._terms(value)
        products = [term for term in terms if isinstance(term, _Product)]
        if len(products) < len(terms):
            return None
        matrix = self._matrix(factor)
        if factor not in self.axes:
            return [_Product(x, self._apply(function, b, matrix)) for x, b in products]
        if factor in self.drawn or self._width(factor) > 1:
            return None
        return [
            _Product(self._apply(function, self.one if x is None else x, matrix), b)
            for x, b in products
        ]

    def _contraction(self, einsum: Einsum, inputs: tuple[int, ...], value: int) -> _Terms | None:
        """Recognise data (obs, feature) times parameters (feature, width), however transposed."""
        if len(inputs) != 2:
            return None
        pairs = sorted(zip(inputs, einsum.inputs, strict=True), key=lambda p: p[0] in self.drawn)
        (x, x_labels), (b, b_labels) = pairs
        if x in self.drawn or x not in self.axes or b in self.axes:
            return None
        row, shapes = einsum.output[self.axes[value]], self.draft.shapes
        lengths = dict(zip(x_labels + b_labels, shapes[x] + shapes[b], strict=True))
        across = [label for label in einsum.output if label != row and lengths[label] > 1]
        if any(label in x_labels for label in across):
            return None
        summed = [label for label in dict.fromkeys(x_labels) if label in b_labels and label != row]
        n_features = math.prod(lengths[label] for label in summed)

        def arranged(source: int, labels: tuple, order: list[int], shape: tuple) -> int:
            if list(labels) != order:
                source = self.draft.add(Einsum((labels,), tuple(order)), (source,), ())
            return self.draft.add(Reshape(shape), (source,), shape)

        features = arranged(x, x_labels, [row, *summed], (-1, n_features))
        coefficients = arranged(b, b_labels, summed + across, (n_features, self._width(value)))
        return [_Product(features, coefficients)]

    def _rebuilt(self, value: int, terms: _Terms, products: list[_Product]) -> Step:
        draft = self.draft
        pairs = [(x, b) for x, b in products if x is not None]
        intercepts = [b for x, b in products if x is None]
        if intercepts:
            pairs.append((self.ones, self._sum(intercepts)))
        width = max(draft.shapes[b][1] for _, b in pairs)
        lines = [draft.add(Broadcast((-1, width)), (b,), ()) for _, b in pairs]
        columns = tuple(x for x, _ in pairs)
        features = draft.add(Join(1), columns, ()) if len(columns) > 1 else columns[0]
        coefficients = draft.add(Join(0), tuple(lines), ())
        total = draft.add(Dot(), (features, coefficients), (-1, width))
        for term in terms:
            if isinstance(term, _Other):
                total = self._apply(
                    "add" if term.sign > 0 else "sub", total, self._matrix(term.value)
                )
        return Step(Reshape(draft.shapes[value]).opened(self.axes[value]), (total,))

    def _sum(self, values: list[int]) -> int:
        total = values[0]
        for value in values[1:]:
            total = self._apply("add", total, value)
        return total

    def _apply(self, function: str, *inputs: int) -> int:
        lines, widths = zip(*(self.draft.shapes[value] for value in inputs), strict=True)
        return self.draft.add(Elementwise(function), inputs, (lines[0], max(widths)))

    def _matrix(self, value: int) -> int:
        shape = (-1 if value in self.axes else 1, self._width(value))
        return self.draft.add(Reshape(shape), (value,), shape)

    def _width(self, value: int) -> int:
        shape = self.draft.shapes[value]
        return math.prod(n for axis, n in enumerate(shape) if axis != self.axes.get(value))

    def _leads_with_rows(self, value: int) -> bool:
        return value in self.axes and math.prod(self.draft.shapes[value][: self.axes[value]]) == 1

    def _lines_up(self, value: int, result: int) -> bool:
        """Tell whether a value's matrix broadcasts to the result's as the value itself does."""
        if value in self.axes:
            same_rows = self.draft.shapes[value][self.axes[value]] == self.length
            if not (same_rows and self._leads_with_rows(value)):
                return False
        return self._width(value) in (1, self._width(result))

    def _keeps_order(self, operation: object, value: int) -> bool:
        """Tell whether an operation only adds, drops or moves axes of length 1."""
        if not isinstance(operation, Transpose):
            return False
        shape = self.draft.shapes[value]
        long = [axis for axis in operation.order if axis is not None and shape[axis] > 1]
        return long == sorted(long)
