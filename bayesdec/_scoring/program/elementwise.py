"""The elementwise operations of a Program."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import scipy

from bayesdec._scoring.program.operations import Operand, Operation, Reads, Shape, aligned


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(0.0, x)


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _clip(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Clip as PyTensor does, which differs from NumPy where the bounds cross."""
    if low.size == high.size == 1 and low <= high:
        return np.clip(x, low, high)
    return np.where(x < low, low, np.where(x > high, high, x))


def _round_half_away(x: np.ndarray) -> np.ndarray:
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


def _bitwise(function: np.ufunc, *values: np.ndarray) -> np.ndarray:
    """Apply to booleans or whole numbers; a fraction gives NaN."""
    if all(value.dtype.kind in "biu" for value in values):
        return function(*values)
    whole = sum(value % 1 for value in values) == 0
    return np.where(whole, function(*(value.astype(np.int64) for value in values)), np.nan)


_NUMPY = """abs add arccos arccosh arcsin arcsinh arctan arctan2 arctanh ceil cos cosh exp exp2
expm1 floor isinf isnan log log10 log1p log2 logaddexp maximum minimum mod real reciprocal sign sin
sinh sqrt tan tanh trunc"""
_SCIPY = """betainc betaincinv erf erfc erfcinv erfcx erfinv gamma gammainc gammaincc gammainccinv
gammaincinv gammaln i0 i1 ive j0 j1 jv kve owens_t psi xlogy xlog1py"""

# By PyTensor's names, in lower case. Text names one of SciPy's, which are imported on first use.
FUNCTIONS: dict[str, Callable | str] = {
    **{name: getattr(np, name) for name in _NUMPY.split()},
    **{name: name for name in _SCIPY.split()},
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "intdiv": np.floor_divide,
    "pow": np.power,
    "neg": np.negative,
    "sqr": np.square,
    "eq": np.equal,
    "neq": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "and": partial(_bitwise, np.bitwise_and),
    "or": partial(_bitwise, np.bitwise_or),
    "xor": partial(_bitwise, np.bitwise_xor),
    "invert": partial(_bitwise, np.invert),
    "switch": np.where,
    "clip": _clip,
    "cast": np.asarray,
    "roundhalftoeven": np.rint,
    "roundhalfawayfromzero": _round_half_away,
    "sigmoid": "expit",
    "softplus": _softplus,
    "log1mexp": _log1mexp,
}


def function_named(name: str) -> Callable:
    """Return one of `FUNCTIONS`."""
    found = FUNCTIONS[name]
    return getattr(scipy.special, found) if isinstance(found, str) else found


Precision = Literal["float64", "float32", "bool"]


@dataclass(frozen=True)
class Elementwise(Operation):
    """One of the `FUNCTIONS`, on values with equally many axes.

    Numbers are computed as float64, whole ones too. A precision of float32 rounds the result, so
    that a float32 model's thresholds fall where they did when it was sampled.
    """

    function: str
    precision: Precision = "float64"

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        function = function_named(self.function)
        if self.precision == "bool":
            return np.asarray(function(*values), bool)
        result = function(*(np.asarray(value, float) for value in values))
        return np.asarray(np.asarray(result, self.precision), float)

    def overwriting(self, values: list[np.ndarray], spare: list[np.ndarray]) -> np.ndarray:
        function = function_named(self.function)
        if self.precision == "float64" and isinstance(function, np.ufunc):
            shape = np.broadcast(*values).shape
            for array in spare:
                if array.shape == shape and array.dtype == float:
                    return function(*(np.asarray(value, float) for value in values), out=array)
        return self(*values)

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads:
        return aligned(axis, operands, shape[axis])
