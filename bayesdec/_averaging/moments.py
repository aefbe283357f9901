"""Each draw's mean."""

import numpy as np

from bayesdec._averaging.averaged import Averaged
from bayesdec._averaging.rules import rule_for


def means(block: Averaged) -> np.ndarray:
    """Return the means (obs, 1, sample), integrating where the family has no closed form."""
    closed = np.broadcast_to(block.family.mean(), block.family.shape)
    is_open = np.isnan(closed) & (block.weights[:, None] > 0)
    return (
        np.where(is_open, rule_for(block).per_draw([lambda y: y]), closed)
        if is_open.any()
        else closed
    )
