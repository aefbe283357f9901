"""The interpreter and the Program, each against ``pytensor.function`` itself."""

from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.raise_op import Assert

from bayesdec._models.graph.builder import Builder
from bayesdec._models.graph.interpreter import Interpreter
from bayesdec._models.graph.translation import translate
from bayesdec._scoring.program.operations import Borrowed

DTYPES = ["float64", "float32", "int64", "int8", "uint8", "bool"]
UNARY = """abs arccos arccosh arcsin arcsinh arctan arctanh ceil cos cosh erf erfc erfcinv erfcx
erfinv exp exp2 expm1 floor gamma gammaln i0 i1 isinf isnan j0 j1 log log10 log1p log2 psi
reciprocal round sigmoid sin sinh softplus sqr sqrt tan tanh trunc"""
BINARY = """add arctan2 eq ge gt le logaddexp lt maximum minimum mul neq true_div"""
ELEMENTWISE = {
    **{name: lambda x, y, name=name: getattr(pt, name)(x) for name in UNARY.split()},
    **{name: getattr(pt, name) for name in BINARY.split()},
    "sub": lambda x, y: 9 * x + 5 - y,
    "pow": lambda x, y: (2 * x) ** 2 + 1.5**y,
    "mod": lambda x, y: (2 * x - pt.constant(3, dtype="int16")) % 3,
    "intdiv": lambda x, y: (2 * x - pt.constant(3, dtype="int16")) // 2,
    "sign": lambda x, y: pt.sign(x - 1.5),
    "three terms": lambda x, y: pt.add(x, y, 1) + pt.mul(x, y, 2),
    "logic": lambda x, y: (~(x > 1) & (y > 0)) | ((x > 2) ^ (y > 1)),
    "switch": lambda x, y: pt.switch(x, y, -2.5),
    "clip": lambda x, y: pt.clip(x, 1, 2),
    "crossed clip": lambda x, y: pt.clip(x, 3, 1),
    "log1mexp": lambda x, y: pt.log1mexp(-0.3 * x - 0.1),
    "round away": lambda x, y: pt.round(x - 2.5, mode="half_away_from_zero"),
    "to integers": lambda x, y: (x - 2.7).astype("int32"),
    "to booleans": lambda x, y: x.astype("bool") + 0.5,
    "gammainc": lambda x, y: pt.gammainc(x + 1, y) - pt.gammaincc(y + 1, x),
    "betainc": lambda x, y: pt.betainc(x + 1, y + 1, 0.3),
}
ORDER = np.array([2, 0, 0, 1])
STRUCTURAL = {  # x is (4, 3) and y is (3,)
    "mean": lambda x, y: x.mean(axis=1) + x.std(axis=0).sum() + y.mean(),
    "reductions": lambda x, y: x.prod(0) + x.max(0) - x.min(0) + x.argmax(0) + (x > 1).all(0),
    "any": lambda x, y: (x > 2).any(axis=1),
    "logsumexp": lambda x, y: pt.logsumexp(x * 1.0, axis=1),
    "running": lambda x, y: pt.cumsum(x * 1.0, 1) + pt.cumprod(x * 0.5, 0),
    "softmax": lambda x, y: pt.special.softmax(x * 1.0, 1) + pt.special.log_softmax(x * 1.0, 0),
    "reshape": lambda x, y: x.flatten().reshape((2, -1, 2)).transpose(2, 0, 1),
    "squeeze": lambda x, y: x[:, :1].squeeze(1)[None],
    "dot": lambda x, y: (x * 1.0) @ y + pt.dot(y * 1.0, x.T) + pt.dot(y * 1.0, y),
    "batched dot": lambda x, y: (x[:, :, None] * 1.0) @ y[None, None],
    "tensordot": lambda x, y: pt.tensordot(pt.stack([x, x]) * 1.0, y, 1),
    "einsum": lambda x, y: pt.einsum("ij,j,kj->ki", x * 1.0, y, x),
    "implicit einsum": lambda x, y: pt.einsum("...j,j", x * 1.0, y),
    "summed product": lambda x, y: (x[:, None] * (y[:, None] + 0.5)).sum(axis=(0, 2)),
    "join": lambda x, y: pt.concatenate([x, y[None], pt.ones((1, 3))])[:, ::-1],
    "stack": lambda x, y: pt.stack([y[0], x[1, -1], 2]),
    "fill": lambda x, y: pt.zeros_like(x) + pt.broadcast_to(y, x.shape) + pt.tile(y, (4, 1)),
    "repeat": lambda x, y: pt.repeat(y, 2),
    "arrays": lambda x, y: x[ORDER, ORDER] + x[ORDER, 1] + y[ORDER] + x[1:, ORDER][0],
    "arrays apart": lambda x, y: pt.stack([x, x], axis=1)[ORDER, :, ORDER[:, None]],
    "new axes": lambda x, y: x[ORDER, None, 1:],
    "mask": lambda x, y: x[ORDER > 0],
    "own lines": lambda x, y: x[pt.arange(x.shape[0]), ORDER],
    "set": lambda x, y: pt.set_subtensor(pt.zeros((4, 5))[:, 1:4], x),
    "add at": lambda x, y: pt.inc_subtensor((x * 1.0)[ORDER], y),
    "one hot": lambda x, y: pt.extra_ops.to_one_hot(pt.as_tensor(ORDER), 3) * y,
    "assertion": lambda x, y: Assert("negative")(y * 1.0, (x >= 0).all()),
}
BORROWED = {
    "sort": lambda x, y: pt.sort(x * -1.5, axis=1),
    "solve": lambda x, y: pt.linalg.solve(pt.dot(x.T * 1.0, x) + pt.eye(3), y * 1.0),
    "pick by value": lambda x, y: x[:, y.argmin()] + pt.sort(y * 1.0)[0],
}
GRAPHS = ELEMENTWISE | STRUCTURAL | BORROWED


def values(dtype, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0.1, 4, (4, 3)), rng.uniform(0.1, 3, 3)
    return [(v > 1.5 if dtype == "bool" else v).astype(dtype) for v in (x, y)]


@cache
def compiled(dtype):
    """Every graph, and PyTensor's results for two sets of inputs, from one function."""
    inputs = [pt.matrix(dtype=dtype), pt.vector(dtype=dtype)]
    graphs = {name: build(*inputs) for name, build in GRAPHS.items() if suits(name, dtype)}
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"), np.errstate(all="ignore"):
        function = pytensor.function(inputs, list(graphs.values()))
        results = zip(*(function(*values(dtype, seed)) for seed in (0, 1)), strict=True)
    return inputs, {name: (graphs[name], own) for name, own in zip(graphs, results, strict=True)}


def suits(name, dtype):
    """PyTensor rounds no integers, and its Python mode takes few functions of booleans."""
    if name in ("ceil", "floor", "round", "trunc"):
        return dtype.startswith("float")
    return dtype != "bool" or name not in UNARY.split()


CASES = [(name, dtype) for dtype in DTYPES for name in GRAPHS if suits(name, dtype)]


def assert_same(found, expected, dtype):
    # PyTensor's Python mode leaves a function of 8-bit integers to NumPy's float16.
    tolerance = {"float64": 1e-11, "int64": 1e-11, "float32": 2e-5}.get(dtype, 2e-3)
    if expected.dtype == "float32":
        tolerance = max(tolerance, 2e-5)
    assert np.shape(found) == expected.shape
    assert_allclose(np.asarray(found, float), expected.astype(float), tolerance, tolerance)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_the_interpreter(name, dtype):
    inputs, graphs = compiled(dtype)
    graph, (expected, _) = graphs[name]
    (found,) = Interpreter(inputs, [graph])(*values(dtype, 0))
    assert found.dtype == graph.dtype
    assert_same(found, expected, dtype)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_the_program_on_data_and_on_draws(name, dtype):
    inputs, graphs = compiled(dtype)
    graph, expected = graphs[name]
    first, second = values(dtype, 0), values(dtype, 1)
    for declare in (Builder.add_data, Builder.add_parameter):
        builder = Builder()
        for i, (variable, value) in enumerate(zip(inputs, first, strict=True)):
            declare(builder, str(i), variable, value)
        builder.draft.outputs = translate(builder, [graph])
        program, sets = (
            builder.draft.program,
            [first, second] if builder.draft.parameters else [second],
        )
        given = {
            builder.scope[variable]: np.stack(own, -1).astype(bool if dtype == "bool" else float)
            for variable, own in zip(inputs, zip(*sets, strict=True), strict=True)
        }
        assert_same(program.run(given, builder.lent)[0][..., -1], expected[1], dtype)
        borrows = any(isinstance(step.operation, Borrowed) for step in program.steps.values())
        assert borrows == (name in BORROWED)


def test_small_integers_are_not_computed_in_float16():
    x, visits = pt.vector(dtype="uint8"), np.arange(200, dtype="uint8")
    (found,) = Interpreter([x], [pt.log1p(x)])(visits)
    assert_allclose(found, np.log1p(visits.astype(float)), rtol=1e-7)
