"""Exact expectations of a loss that is a line or a parabola in the outcome, as a profit is.

It is fitted to three outcomes, and must then hold at many others, near and far.
"""

import numpy as np

from bayesdec._core.errors import InputError
from bayesdec._decisions.loss.functions.outcomes import Outcomes
from bayesdec._distributions.averaging.rules import Integrand
from bayesdec._distributions.numbers.quantiles import Warp

_FAR = np.array([-1e6, -30, -2.7, 3.7, 31, 1e6])  # in standard deviations
_DENSE = np.linspace(-8, 8, 2049)  # along the warped line, as finely as the quadrature looks
_REACH, _MOST_COUNTS = 12, 8192  # standard deviations within which every count is tried
_EXACT, _FLAT = 1e-11, 1e-13  # of the loss's size: the error of a fit, and a bend that is none


def by_moments(on: Outcomes, function: Integrand, under_few_draws: Integrand) -> np.ndarray:
    """Return each draw's expectation (obs, 1, sample); NaN in rows where it is no such curve."""
    family = on.block.family
    unknown = np.full((family.shape[0], 1, 1), np.nan)
    if on.block.held_atoms is not None or not on.block.is_of_one_kind:  # atoms could hide
        return unknown
    warp, is_count = on.block.warp, family.is_discrete
    if not np.isfinite(warp.centre + warp.scale).all():
        return unknown
    step = np.maximum(np.rint(warp.scale), 1) if is_count else warp.scale
    last = np.minimum(np.maximum(warp.centre - step, warp.low) + 2 * step, warp.high)
    first = np.maximum(last - 2 * step, warp.low)
    knots = np.hstack([first, (first + last) / 2, last])

    def fitted(integrand: Integrand, probes: np.ndarray) -> tuple[np.ndarray, ...]:
        y = np.hstack([knots, probes.clip(warp.low, warp.high)])[..., None]
        y = np.floor(y + 0.5) if is_count else y
        return _parabola(y, integrand(y))

    try:
        is_exact, centre, level, slope, bend = fitted(function, warp.centre + step * _FAR)
        if not is_exact.any():
            return unknown
        is_exact = is_exact & fitted(under_few_draws, _dense(warp, is_count=is_count))[0]
    except InputError:  # it need not be defined so far out
        return unknown
    offset = np.where(family.lacks_mean(), np.nan, family.mean()) - centre
    expected = level + slope * offset
    if bend.any():
        expected = expected + np.where(bend == 0, 0.0, bend * (offset**2 + family.variance()))
    return np.broadcast_to(
        np.where(is_exact & np.isfinite(expected), expected, np.nan), family.shape
    )


def _parabola(y: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit the first three points. Return where all agree, a centre, and the coefficients there."""
    values = np.broadcast_to(values, (*y.shape[:2], values.shape[2]))
    (y0, y1, y2), (f0, f1, f2) = (np.split(each[:, :3], 3, axis=1) for each in (y, values))
    left, right = (f1 - f0) / (y1 - y0), (f2 - f1) / (y2 - y1)
    size, width = np.abs(values[:, :3]).max(axis=1, keepdims=True), y2 - y0
    bend = np.where(np.abs(right - left) * width <= _FLAT * size, 0.0, (right - left) / width)
    slope, offset = left + bend * (y1 - y0), y - y1
    miss = np.abs(f1 + offset * (slope + bend * offset) - values)
    allowed = _EXACT * size * (1 + np.abs(offset / width) + (bend != 0) * (offset / width) ** 2)
    is_exact = ((miss <= allowed) & np.isfinite(values)).all(axis=(1, 2), keepdims=True)
    return is_exact, y1, f1, slope, np.nan_to_num(bend)


def _dense(warp: Warp, *, is_count: bool) -> np.ndarray:
    """Return outcomes (obs, point) between which no bonus or band could hide that would matter."""
    if is_count:
        low = np.floor(np.maximum(warp.centre - _REACH * (warp.scale + 1), warp.low))
        width = np.ceil(warp.centre + _REACH * (warp.scale + 1)) - low
        return low + width * np.linspace(0, 1, int(min(width.max(), _MOST_COUNTS)) + 1)
    centre, width = warp.start()
    return warp.from_line(centre + width * _DENSE)
