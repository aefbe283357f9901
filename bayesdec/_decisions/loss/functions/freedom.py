"""How the best free action varies with the draw, where it has to be searched for."""

from collections.abc import Callable

import numpy as np

from bayesdec._decisions.loss.functions.base import Freedom
from bayesdec._decisions.loss.functions.definition import Bounds
from bayesdec._predictions.state import Part

ByDraw = Callable[[np.ndarray], np.ndarray]  # actions (obs, 1, 1) → losses (obs, 1, sample)

_ZOOM = np.linspace(0, 1, 48)  # of the way through the range of the draws' own best actions
_MOST_ZOOMS = 6
_IGNORED = 1e-3  # the weight of the draws at either end that this range leaves out


def searched_freedom(by_draw: ByDraw, part: Part, choice: np.ndarray, bounds: Bounds) -> Freedom:
    """Tabulate each draw's expected loss on a grid of actions that closes in on their best."""
    chosen = by_draw(choice)
    least, own = chosen, np.broadcast_to(choice, chosen.shape)
    low, high = (np.full(choice.shape, end) for end in bounds)
    weights = np.broadcast_to(part.weights.values()[:, None], chosen.shape)
    is_open = np.ones(choice.shape, bool)
    for _ in range(_MOST_ZOOMS):
        for share in _ZOOM:
            value = by_draw(action := low + (high - low) * share)
            is_better = (value < least) & is_open
            least, own = np.where(is_better, value, least), np.where(is_better, action, own)
        step, span = (high - low) * _ZOOM[1], high - low
        first, last = np.quantile(
            own, [_IGNORED, 1 - _IGNORED], axis=2, weights=weights, method="inverted_cdf"
        )[..., None]
        low = np.where(is_open, np.maximum(first - step, low), low)
        high = np.where(is_open, np.minimum(last + step, high), high)
        if not (is_open := is_open & (high - low <= 0.8 * span)).any():
            break
    step = np.minimum((high - low) / 12, np.minimum(choice - bounds[0], bounds[1] - choice))
    return Freedom((chosen - least)[:, 0], _choice_mcse(by_draw, part, choice, chosen, step))


def _choice_mcse(
    by_draw: ByDraw, part: Part, choice: np.ndarray, chosen: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Divide the error of the expected loss's slope by its curvature. A bound holds still."""
    if not part.whole.has_monte_carlo_error:
        return np.zeros(len(choice))
    below, above = by_draw(choice - step), by_draw(choice + step)
    bend = part.weights.mean(above - 2 * chosen + below)[:, 0]
    error = part.weights.mcse(((above - below) * step / 2)[:, 0])
    return np.where(np.isfinite(bend) & (error > 0), error / bend.clip(0), 0.0)
