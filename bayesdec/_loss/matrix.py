"""LossMatrix: what each action costs under each outcome."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._base.arrays import as_number, read_only
from bayesdec._base.errors import InputError, listing, require_type
from bayesdec._base.labels import as_labels, label_index, labelled, match_labels, row_order
from bayesdec._base.result import Result, counted
from bayesdec._io.record import FilePath, Record
from bayesdec._loss.matrix_input import LossTable, read_actions, read_array, read_cell, read_frame
from bayesdec._predictive.predictive import Labels

REJECT = "reject"


class BoundLoss(NamedTuple):
    """A loss put in the order of one Predictive's rows and outcomes."""

    values: np.ndarray  # (obs, outcome, action), with one row if all rows are alike
    actions: pd.Index
    rounding: float
    reject: int | None  # the position of the action that abstains

    def of(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return the losses of some rows, or the one row that all share."""
        return self.values if len(self.values) == 1 else self.values[rows]

    def by_outcome(self, choice: np.ndarray) -> np.ndarray:
        """Return the losses (obs, outcome) of each row's chosen action."""
        rows = 0 if len(self.values) == 1 else np.arange(len(choice))
        return self.values[rows, :, choice]


class LossMatrix(Result):
    """The loss of each action (columns) under each outcome (rows). Lower is better.

    Outcomes are matched to a Predictive's by label. The order of the actions matters only
    for ties, which go to the one listed last. A loss of ``inf`` forbids an action wherever
    that outcome is possible; NaN is an error.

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
        self, values: ArrayLike, outcomes: Labels | None = None, actions: Labels | None = None
    ) -> None:
        self._table = read_array(values, outcomes, actions)
        self._reject: LossTable | None = None  # kept apart: the other actions may be unnamed

    @staticmethod
    def _new(table: LossTable, reject: LossTable | None = None) -> "LossMatrix":
        self = LossMatrix.__new__(LossMatrix)
        self._table, self._reject = table, reject
        return self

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
        return LossMatrix._new(read_actions(actions, "`actions`"))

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
            return LossMatrix._new(read_frame(utilities, sign=-1))
        return LossMatrix._new(read_actions(utilities, "`utilities`", sign=-1))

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
        return LossMatrix._new(read_frame(df))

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
        table = self._table
        if (cost is None) == (threshold is None):
            raise InputError("with_reject needs exactly one of `cost` and `threshold`.")
        _require_free_name(self.actions or [])
        if self._reject is not None:
            _require_free_name([REJECT])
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
            raise InputError(f"`cost` has {len(numbers)} rows, the loss {len(table.values)}.")
        return LossMatrix._new(table, read_actions({REJECT: cost}, "`cost`"))

    @property
    def outcomes(self) -> list[Hashable] | None:
        """The outcome labels, or None if they are to be the Predictive's."""
        return None if self._table.outcomes is None else list(self._table.outcomes)

    @property
    def actions(self) -> list[Hashable] | None:
        """The action labels, or None if they are to be the Predictive's outcomes."""
        if self._table.actions is None:
            return None
        return [*self._table.actions, *self._reject_label()]

    @property
    def values(self) -> xr.DataArray:
        """The losses, with dimensions (outcome, action) or (obs, outcome, action)."""
        outcomes, obs = self._own_labels()
        bound = self._bind(outcomes, pd.RangeIndex(1) if obs is None else obs)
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
        for prefix, part in zip(("", "reject_"), self._parts(), strict=False):
            part.store(record, prefix)
        record.write(path)

    @staticmethod
    def _restore(record: Record) -> "LossMatrix":
        reject = LossTable.restore(record, "reject_") if "reject_loss" in record else None
        return LossMatrix._new(LossTable.restore(record, ""), reject)

    def _reject_label(self) -> list[Hashable]:
        reject = self._reject
        return [] if reject is None or reject.actions is None else list(reject.actions)

    def _parts(self) -> list[LossTable]:
        return [self._table] if self._reject is None else [self._table, self._reject]

    def _own_labels(self) -> tuple[pd.Index, pd.Index | None]:
        """Return the outcomes and rows (None if all are alike), numbered where unlabelled."""
        outcomes = self._table.outcomes
        if outcomes is None:
            outcomes = label_index(range(self._table.values.shape[-2]))
        per_row = [part for part in self._parts() if part.values.ndim == 3]
        numbered = pd.RangeIndex(len(per_row[0].values)) if per_row else None
        return outcomes, next((part.obs for part in per_row if part.obs is not None), numbered)

    def _bind(self, outcomes: pd.Index, obs: pd.Index) -> BoundLoss:
        """Match the loss to these outcomes and rows."""
        arrays = [_aligned(part, outcomes, obs) for part in self._parts()]
        n_obs = len(obs) if any(len(array) != 1 for array in arrays) else 1
        arrays = [np.broadcast_to(a, (n_obs, len(outcomes), a.shape[2])) for a in arrays]
        actions = list(outcomes if self._table.actions is None else self._table.actions)
        if self._reject is not None:
            _require_free_name(actions)
            actions += self._reject_label()
        # A user's own "reject" may mean declining a loan. Only beside the classes does it abstain.
        beside_classes = str(actions[-1]).casefold() == REJECT and set(actions[:-1]) == set(
            outcomes
        )
        return BoundLoss(
            read_only(np.concatenate(arrays, axis=2)),
            label_index(actions),
            max(part.rounding for part in self._parts()),
            len(actions) - 1 if self._reject is not None or beside_classes else None,
        )

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        values = self.values
        n_outcome, n_action = values.shape[-2:]
        title = f"LossMatrix: {counted(n_outcome, 'outcome')} × {counted(n_action, 'action')}"
        if values.ndim == 3:
            title += f", for each of {counted(len(values), 'row')}; their mean:"
            if not len(values):
                return title, None, []
            values = values.mean("obs")
        return title, values.to_pandas(), []


def _require_free_name(actions: list[Hashable]) -> None:
    if REJECT in actions:
        raise InputError(
            f"The loss already has an action {REJECT!r}, the name that abstaining takes. "
            "If yours means something else, rename it, for example to 'decline'."
        )


def _is_zero_one(values: np.ndarray) -> bool:
    """Tell whether each action names one class and is charged 1 for the others."""
    right = values == 0
    one_each = (right.sum(axis=-1) == 1).all() and (right.sum(axis=-2) == 1).all()
    return bool(one_each and (right | (values == 1)).all())


def _aligned(table: LossTable, outcomes: pd.Index, obs: pd.Index) -> np.ndarray:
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


def bind_loss(loss: LossMatrix | None, outcomes: pd.Index, obs: pd.Index) -> BoundLoss:
    """Validate a `loss` argument, where None is the 0-1 loss, and match it to a Predictive."""
    if loss is None:
        loss = LossMatrix.zero_one(outcomes)
    require_type(loss, LossMatrix, "loss", "Wrap it in bd.LossMatrix or LossMatrix.from_actions.")
    return loss._bind(outcomes, obs)


def unbind_loss(bound: BoundLoss, outcomes: pd.Index, obs: pd.Index) -> LossMatrix:
    """Turn a bound loss back into a labelled one."""
    table = LossTable(bound.values, outcomes, bound.actions, bound.rounding)
    if len(bound.values) == 1:
        table = replace(table, values=bound.values[0])
    else:
        table = replace(table, obs=obs, indexed=np.ones(bound.values.shape[1:], bool))
    if bound.reject is None:
        return LossMatrix._new(table)

    def part(columns: slice) -> LossTable:
        indexed = None if table.indexed is None else table.indexed[:, columns]
        values, actions = table.values[..., columns], label_index(bound.actions[columns])
        return replace(table, values=values, actions=actions, indexed=indexed)

    return LossMatrix._new(part(slice(-1)), part(slice(-1, None)))
