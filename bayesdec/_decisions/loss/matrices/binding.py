"""Matching a loss table to the rows and outcomes of a prediction."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.arrays import read_only
from bayesdec._core.errors import InputError, counted, listing, warn
from bayesdec._core.labels import label_index, match_labels, row_order
from bayesdec._core.matching import respelled
from bayesdec._decisions.loss.matrices.state import LossMatrixState

REJECT = "reject"


class Aligned(NamedTuple):
    """A table in a prediction's order."""

    actions: pd.Index
    reject: int | None
    values: np.ndarray  # (1 or obs, outcome, action)
    rounding: float


def aligned(table: LossMatrixState, outcomes: pd.Index, obs: pd.Index) -> Aligned:
    """Put the losses in the order of these outcomes and rows."""
    table = _in_case_of(table, outcomes)
    _warn_if_by_outcome(table, outcomes)
    arrays = [_part_in_order(part, outcomes, obs) for part in table.parts]
    n_obs = len(obs) if any(len(array) != 1 for array in arrays) else 1
    arrays = [np.broadcast_to(a, (n_obs, len(outcomes), a.shape[2])) for a in arrays]
    actions = list(outcomes if table.actions is None else table.actions)
    if table.reject is not None:
        require_free_name(actions)
        actions += table.reject_label
    return Aligned(
        actions=label_index(actions),
        reject=place_of_abstaining(actions, outcomes) if table.reject is None else len(actions) - 1,
        values=read_only(np.concatenate(arrays, axis=2)),
        rounding=max(part.rounding for part in table.parts),
    )


def place_of_abstaining(actions: Sequence[Hashable], outcomes: pd.Index) -> int | None:
    """Find a "reject" beside the classes. Among other actions it means, say, declining a loan."""
    others = [a for a, action in enumerate(actions) if action not in set(outcomes)]
    if len(others) == 1 == len(actions) - len(outcomes):
        return others[0] if str(actions[others[0]]).casefold() == REJECT else None
    return None


def require_free_name(actions: list[Hashable]) -> None:
    """Refuse to add a second action of the name that abstaining takes."""
    if REJECT in actions:
        raise InputError(
            f"The loss already has an action {REJECT!r}, the name that abstaining takes. "
            "If yours means something else, rename it, for example to 'decline'."
        )


def _in_case_of(table: LossMatrixState, outcomes: pd.Index) -> LossMatrixState:
    """Respell the table's outcomes as the prediction's, and any action that names one of them."""
    if table.outcomes is None:
        return table
    spelling = dict(zip(table.outcomes, respelled(table.outcomes, outcomes), strict=True))
    actions = None if table.actions is None else [spelling.get(a, a) for a in table.actions]
    if list(spelling) == list(spelling.values()) or len(set(actions or [])) < len(actions or []):
        return table
    labels = label_index(spelling.values())
    return replace(
        table, outcomes=labels, actions=None if actions is None else label_index(actions)
    )


def _warn_if_by_outcome(table: LossMatrixState, outcomes: pd.Index) -> None:
    """Say so if an action's Series, read as one cost per row, is labelled as the outcomes are."""
    if table.obs is None or table.indexed is None or len(table.obs) != len(outcomes):
        return
    whole_actions = table.indexed.all(axis=0) & (
        np.ptp(np.nan_to_num(table.values), axis=1) == 0
    ).all(axis=0)
    if whole_actions.any() and set(table.obs) == set(outcomes):
        warn(
            f"A Series labelled {listing(table.obs)} was read as an action's loss for each row, "
            "but those are also the outcomes. For a loss per outcome, pass a dict; for one per "
            "row, an array."
        )


def _part_in_order(table: LossMatrixState, outcomes: pd.Index, obs: pd.Index) -> np.ndarray:
    """Return one table's losses as (1 or obs, 1 or outcome, action)."""
    values = table.values
    if values.ndim == 2:
        values = values[None]
    else:
        order = row_order(table.obs, len(values), obs, "the per-row loss")
        if table.indexed is not None and not isinstance(order, slice):
            values = np.where(table.indexed, values[order], values)
    if table.outcomes is not None:
        if table.actions is not None and set(table.actions) == set(outcomes) != set(table.outcomes):
            strays = [label for label in table.outcomes if label not in set(outcomes)]
            if len(strays) == len(table.outcomes):
                raise InputError(
                    f"The loss looks transposed: its actions are the outcomes {listing(outcomes)} "
                    f"and its outcomes are {listing(table.outcomes)}. Rows (the inner keys of a "
                    "mapping) must be outcomes and columns actions; for a table, pass df.T."
                )
        return values[:, match_labels(table.outcomes, outcomes, "The loss", "outcomes")]
    if values.shape[1] != len(outcomes) and not (values.shape[1] == 1 and table.any_outcome):
        raise InputError(
            f"The loss has {counted(values.shape[1], 'row')}, but needs one for each of the "
            f"outcomes {listing(outcomes)}. Rows are outcomes and columns actions."
        )
    return values
