"""What Numba's kernels for large jobs share.

Every loop runs over one row's draws, which are contiguous, and has no branch or library call, so
the compiler vectorises it. A row's result does not depend on the rows beside it. The kernels
release the GIL, and are cached on disk. That cache notices changes only in a kernel's own file:
after editing this one, delete the ``__pycache__`` folders.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

_ROUND = 1.5 * 2.0**52 + 1023  # adding it leaves round(x) + 1023 in a float's low bits
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10


class _Cache(FunctionCache):
    """Numba's cache on disk, which is no reason to fail if that is full."""

    def save_overload(self, *arguments: object) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(*arguments)


def kernel(*, sums: bool = False, inline: bool = False) -> Callable:
    """Compile. Only sums may be reordered: the exponential's range reduction must not be."""
    flags = {"contract", "reassoc"} if sums else {"contract"}
    options = {"nogil": True, "error_model": "numpy", "fastmath": flags, "forceinline": inline}

    def compile_(function: Callable) -> Callable:
        compiled = numba.njit(**options)(function)
        with contextlib.suppress(RuntimeError):  # there is no writable folder for the cache
            compiled._cache = _Cache(function)  # noqa: SLF001 (as its enable_caching does)
        return compiled

    return compile_


@intrinsic
def _low_bits_as_exponent(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(numba.int64)
        bits = builder.shl(builder.bitcast(arguments[0], integer), integer(52))
        return builder.bitcast(bits, arguments[0].type)

    return numba.float64(numba.float64), generate


@kernel(inline=True)
def split_moderate_exp(x: float) -> tuple[float, float, float]:
    """Return s, e and o such that exp(x) = s (e + o) / (e - o), for |x| ≤ 708.

    s is a power of two, and the ratio is the [5/5] Padé approximant of what remains, good to 1e-15.
    """
    shifted = x * 1.4426950408889634 + _ROUND
    k = shifted - _ROUND
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    r2 = r * r
    even, odd = 30240.0 + r2 * (3360.0 + r2 * 30.0), r * (15120.0 + r2 * (420.0 + r2))
    return _low_bits_as_exponent(shifted), even, odd


@kernel(inline=True)
def split_exp(x: float) -> tuple[float, float, float]:
    """Do the same for any x ≤ 0, or NaN. Below -708, s is 0."""
    scale, even, odd = split_moderate_exp(-708.0 if x < -708.0 else x)
    return 0.0 if x < -708.0 else scale, even, odd


@kernel(inline=True)
def small_exp(x: float) -> float:
    """Return exp(x), for x ≤ 0."""
    scale, even, odd = split_exp(x)
    return scale * (even + odd) / (even - odd)


@kernel(sums=True)
def dot(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted sum."""
    total = 0.0
    for s in range(len(values)):
        total += values[s] * weights[s]
    return total
