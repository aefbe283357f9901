"""Each draw's mean."""

import numpy as np

from bayesdec._averaging.averaged import Averaged
from bayesdec._averaging.rules import rule_for


def means(block: Averaged) -> np.ndarray:
    """Return the means (obs, 1, sample), by integration if need be; NaN where there is none."""
    values, is_absent = (
        np.broadcast_to(block.family.mean(), block.family.shape),
        block.family.lacks_mean(),
    )
    is_open = np.isnan(values) & ~is_absent & (block.weights[:, None] > 0)
    if is_open.any():
        values = np.where(is_open, rule_for(block).per_draw([lambda y: y]), values)
    return np.where(is_absent, np.nan, values) if is_absent.any() else values
