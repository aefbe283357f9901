"""LossMatrix: what each action costs under each outcome."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_number
from bayesdec._core.errors import InputError, counted
from bayesdec._core.io.files import FilePath
from bayesdec._core.io.record import Record
from bayesdec._core.labels import Labels, as_labels, label_index, labelled
from bayesdec._core.options import require_room_to_read
from bayesdec._core.result import Display, Result, wrap
from bayesdec._decisions.loss.matrices.binding import REJECT, aligned, require_free_name
from bayesdec._decisions.loss.matrices.reading import (
    read_actions,
    read_array,
    read_cell,
    read_frame,
)
from bayesdec._decisions.loss.matrices.state import LossMatrixState


class LossMatrix(Result[LossMatrixState]):
    """The loss of each action (columns) under each outcome (rows). Lower is better.

    Outcomes are matched to a Predictive's by label, in any letter case. The order of the actions
    matters only for ties, which go to the one listed last. A loss of ``inf`` forbids an action
    wherever that outcome is possible; NaN is an error.

    Parameters
    ----------
    values : array_like of shape (outcome, action) or (obs, outcome, action)
        The losses.
    outcomes : sequence, optional
        Row labels; by default the Predictive's outcomes, in their order.
    actions : sequence, optional
        Column labels; by default the outcomes for a square matrix, else 0 … A-1.

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.LossMatrix([[0, 2], [30, 2]], ["mild", "frost"], ["leave", "cover"])
    LossMatrix: 2 outcomes × 2 actions
    action   leave  cover
    outcome
    mild         0      2
    frost       30      2
    """

    def __init__(
        self,
        values: ArrayLike,
        outcomes: Labels | None = None,
        actions: Labels | None = None,
    ) -> None:
        self._state = read_array(values, outcomes, actions)

    @staticmethod
    def from_actions(actions: Mapping[Any, Any]) -> "LossMatrix":
        """Build a loss from a mapping action → outcome → loss.

        Parameters
        ----------
        actions : mapping
            An action maps to its loss under each outcome, or to one loss for all outcomes.
            Any loss may be an array or a Series with a value per row. A Series is matched to
            the rows by its index, an array by position.

        Returns
        -------
        LossMatrix

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.LossMatrix.from_actions(
        ...     {"discharge": {"benign": 0, "malignant": 50}, "biopsy": 1}
        ... ).values.values
        array([[ 0.,  1.],
               [50.,  1.]])
        """
        return wrap(LossMatrix, read_actions(actions, "`actions`"))

    @staticmethod
    def from_utilities(utilities: Mapping[Any, Any] | pd.DataFrame) -> "LossMatrix":
        """Build a loss from gains, by negating them. A utility of ``-inf`` forbids an action.

        Parameters
        ----------
        utilities : mapping or DataFrame
            Laid out as for `from_actions` or `from_dataframe`.

        Returns
        -------
        LossMatrix

        Examples
        --------
        >>> import bayesdec as bd
        >>> gains = {"lend": {"repay": 10, "default": -80}, "decline": 0}
        >>> bd.LossMatrix.from_utilities(gains).values.values
        array([[-10.,   0.],
               [ 80.,   0.]])
        """
        if isinstance(utilities, pd.DataFrame):
            return wrap(LossMatrix, read_frame(utilities, sign=-1))
        return wrap(LossMatrix, read_actions(utilities, "`utilities`", sign=-1))

    @staticmethod
    def from_dataframe(df: pd.DataFrame) -> "LossMatrix":
        """Build a loss from a table whose index holds outcomes and whose columns are actions.

        Spaces round labels and wholly empty rows and columns are dropped, numbers held as
        text are read, and a header such as ``"1"`` takes the type of the outcome ``1``.

        Parameters
        ----------
        df : DataFrame
            For example ``pd.read_csv(path, index_col=0)``.

        Returns
        -------
        LossMatrix

        Examples
        --------
        >>> import bayesdec as bd, pandas as pd
        >>> df = pd.DataFrame({" leave": [0, 30], "cover ": [2, 2]}, index=["mild", "frost"])
        >>> bd.LossMatrix.from_dataframe(df).actions
        ['leave', 'cover']
        """
        return wrap(LossMatrix, read_frame(df))

    @staticmethod
    def zero_one(outcomes: Labels) -> "LossMatrix":
        """Build the loss that charges 1 for naming the wrong class.

        Parameters
        ----------
        outcomes : sequence
            The class labels, which are also the actions.

        Returns
        -------
        LossMatrix

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.LossMatrix.zero_one(["cat", "dog"]).values.values
        array([[0., 1.],
               [1., 0.]])
        """
        labels = as_labels(outcomes, "`outcomes`")
        require_room_to_read(
            32.0 * len(labels) ** 2, f"The 0-1 loss of {len(labels):,} classes", "Use fewer."
        )
        return LossMatrix(1 - np.eye(len(labels)), labels)

    def with_reject(
        self, cost: ArrayLike | None = None, *, threshold: float | None = None
    ) -> "LossMatrix":
        """Append the action ``"reject"``: abstain, at a cost that ignores the outcome.

        Being listed last, it wins ties.

        Parameters
        ----------
        cost : float or array_like of shape (obs,), optional
            The loss of abstaining.
        threshold : float, optional
            For the 0-1 loss only, in place of `cost`: reject unless the most probable class
            exceeds this probability. It is the cost ``1 - threshold``.

        Returns
        -------
        LossMatrix

        Examples
        --------
        >>> import bayesdec as bd
        >>> loss = bd.LossMatrix.zero_one([0, 1]).with_reject(threshold=0.8)
        >>> bd.decide(bd.Predictive.from_point([[0.1, 0.9], [0.2, 0.8]]), loss).choice.values
        array([1, 'reject'], dtype=object)
        """
        table = self._state
        if (cost is None) == (threshold is None):
            raise InputError("with_reject needs exactly one of `cost` and `threshold`.")
        require_free_name([REJECT] if table.reject else self.actions or [])
        if threshold is not None:
            threshold = as_number(threshold, "threshold", low=0, high=1)
            if not _is_zero_one(table.values):
                raise InputError(
                    "A probability `threshold` is optimal only under the 0-1 loss. With other "
                    "losses pass `cost`: a row is rejected if no action is expected to cost less."
                )
            cost = float(1 - Decimal(str(threshold)))  # 1 - 0.8 is not 0.2 in binary
        numbers, _ = read_cell(cost, "`cost`")
        if numbers.ndim and table.values.ndim == 3 and len(numbers) != len(table.values):
            raise InputError(
                f"`cost` has {len(numbers)} rows, the loss {len(table.values)}. Pass one cost for "
                "each row of the loss, or a single number."
            )
        return wrap(LossMatrix, replace(table, reject=read_actions({REJECT: cost}, "`cost`")))

    @property
    def outcomes(self) -> list[Hashable] | None:
        """The outcome labels, or None if they are to be the Predictive's."""
        return None if self._state.outcomes is None else list(self._state.outcomes)

    @property
    def actions(self) -> list[Hashable] | None:
        """The action labels, or None if they are to be the Predictive's outcomes."""
        if self._state.actions is None:
            return None
        return [*self._state.actions, *self._state.reject_label]

    @property
    def values(self) -> xr.DataArray:
        """The losses, with dimensions (outcome, action) or (obs, outcome, action)."""
        table = self._state
        outcomes, obs = table.outcomes, table.own_rows()
        if outcomes is None:
            outcomes = label_index(range(table.values.shape[-2]))
        bound = aligned(table, outcomes, pd.RangeIndex(1) if obs is None else obs)
        if obs is None:
            return labelled(bound.values[0], "loss", outcome=outcomes, action=bound.actions)
        return labelled(bound.values, "loss", obs=obs, outcome=outcomes, action=bound.actions)

    def to_netcdf(self, path: FilePath) -> None:
        """Save to a netCDF file that `load` and xarray open. A failure leaves any old file whole.

        Parameters
        ----------
        path : str or path
            The file to write or replace.

        Examples
        --------
        >>> import bayesdec as bd, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     bd.LossMatrix.zero_one([0, 1]).to_netcdf(f"{folder}/saved.nc")
        """
        record = Record("LossMatrix")
        self._state.store(record)
        record.write(path)

    def _display(self) -> Display:
        values = self.values
        n_outcome, n_action = values.shape[-2:]
        title = f"LossMatrix: {counted(n_outcome, 'outcome')} × {counted(n_action, 'action')}"
        if values.ndim == 3:
            title += f", for each of {counted(len(values), 'row')}; their mean:"
            if not len(values):
                return title, None, []
            values = values.mean("obs")
        return title, values.to_pandas(), []


def _is_zero_one(values: np.ndarray) -> bool:
    """Tell whether each action names one class and is charged 1 for the others."""
    right = values == 0
    one_each = (right.sum(axis=-1) == 1).all() and (right.sum(axis=-2) == 1).all()
    return bool(one_each and (right | (values == 1)).all())
