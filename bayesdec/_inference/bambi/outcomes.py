"""The labels of a Bambi model's classes."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import as_labels, label_index, match_labels, positions
from bayesdec._inference.bambi.design import Design


def read_outcomes(family: str, response: Any, design: Design, given: Any) -> tuple[pd.Index, bool]:
    """Return the data's own labels, and whether Bambi's success is the first of two."""
    success = 1
    if family == "multinomial":
        levels = label_index(response.levels)
        return levels if given is None else as_labels(given, "`outcomes`", len(levels)), False
    if not response.categorical:
        if given is not None:
            return as_labels(given, "`outcomes`", 2), False
        is_bool = family == "bernoulli" and design.frame[design.labels[0]].dtype.kind == "b"
        return label_index([False, True] if is_bool else [0, 1]), False
    part = response.term.components[0]
    levels = label_index(part.levels)
    if family == "bernoulli":
        # Bambi may report the level as text.
        success = {str(level): level for level in levels}.get(
            str(response.success), response.success
        )
        if len(levels) > 2 and part.reference is None:
            raise InputError(
                f"The response has the levels {listing(levels)}, which the bernoulli family turns "
                f"into {success!r} against the rest. Use family='categorical', or name the event "
                f"in the formula, as in {part.name}['{success}'] ~ ..."
            )
        if success not in set(levels):
            raise InputError(f"The formula's event {success!r} is none of {listing(levels)}.")
        if len(levels) != 2:
            levels = label_index([f"not {success}", success])
    if given is not None:
        order = match_labels(levels, as_labels(given, "`outcomes`"), "The response", "`outcomes`")
        if family != "bernoulli" and (np.diff(order) != 1).any():
            raise InputError(f"The classes are {listing(levels)}, in that order. Omit `outcomes`.")
        levels = levels[order]
    return levels, family == "bernoulli" and positions([success], levels)[0] == 0
