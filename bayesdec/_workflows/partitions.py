"""Deciding on a Dask collection, partition by partition."""

import pickle
import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from bayesdec._core.blocks import run_inline
from bayesdec._core.errors import BayesdecError, InputError
from bayesdec._core.labels import spread_columns
from bayesdec._core.result import Result, state_of, wrap
from bayesdec._decisions.deciding import decide
from bayesdec._decisions.loss.argument import AnyLoss
from bayesdec._decisions.loss.functions.function import LossFunction
from bayesdec._models.fit import Fit
from bayesdec._predictions.responses.domain import Do
from bayesdec._scoring.base_fit import BaseFit, fit_options
from bayesdec._scoring.rows.table import without_empty_rows


def decide_dask(
    model: Any,
    data: Any,
    loss: AnyLoss | Callable[[Any], AnyLoss] | None = None,
    *,
    using: str = "bayes",
    new_groups: str | Mapping[Any, str] = "error",
    do: Do | Callable[[Any], Do] | None = None,
    uncertainty: bool = False,
) -> Any:
    """Decide lazily on rows that outgrow one machine. Needs the ``dask`` extra.

    The draws are one task in the graph, so a worker receives them once, and Dask can recover
    them if a worker is lost. The work runs on whichever scheduler or client is active.

    Parameters
    ----------
    model : Fit, SavedFit or fitted estimator
        Gives each partition's probabilities. A fit gives its `forecast` instead if the loss is a
        LossFunction, the outcome is a number, and no `outcomes` were named. With a SavedFit, the
        workers import no PyMC.
    data : dask.dataframe.DataFrame or dask.array.Array
        The rows, in a form whose partitions ``model.predictive`` takes.
    loss : LossMatrix, LossFunction or callable, optional
        One for all rows, or a function from a partition to its loss, for per-row costs. By
        default the estimator's own, or the 0-1 loss.
    using, new_groups
        As in `Fit.predictive`.
    do : str, mapping or callable, optional
        As in `Fit.predictive`. For values by row, pass a function from a partition to its mapping.
    uncertainty : bool, default False
        Add the columns of `Decision.uncertainty`.

    Returns
    -------
    dask.dataframe.DataFrame
        The columns of `Decision.to_dataframe`, with the index and partitions of `data`. If the
        actions are Python objects, such as dates or a mixture of types, ``choice`` holds them as
        text, so that Parquet can store it.

    Examples
    --------
    >>> import bayesdec as bd, dask.array as da
    >>> model = bd.estimators.BayesianNaiveBayes().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"])
    >>> rows = da.arange(7, chunks=3)[:, None]
    >>> "".join(bd.decide_dask(model, rows)["choice"].compute())
    'aaabbbb'
    """
    try:
        import cloudpickle
        import dask
        import dask.array as da
        import dask.dataframe as dd
    except ImportError as error:
        raise BayesdecError("This needs Dask: install bayesdec with the extra [dask].") from error
    if not hasattr(model, "predictive"):
        raise InputError(
            f"`model` must be a Fit or a bayesdec estimator, got {type(model).__name__}. Open a "
            "saved fit with bd.load."
        )
    is_array = isinstance(data, da.Array) and data.ndim in (1, 2)
    if is_array:
        data = dd.from_dask_array(data.rechunk({1: -1}) if data.ndim == 2 else data)
    elif not isinstance(data, dd.DataFrame | dd.Series):
        raise InputError(
            f"`data` must be a Dask DataFrame, or a Dask array with one or two axes; got "
            f"{type(data).__name__}. For rows in memory, use bd.decide(model.predictive(data))."
        )
    loss = getattr(model, "loss", None) if loss is None else loss
    if isinstance(loss, AnyLoss) and state_of(cast(Result, loss)).has_rows:
        raise InputError(
            "A loss with a value per row cannot follow the partitions. Pass a function from a "
            "partition to its LossMatrix or LossFunction."
        )
    actions = do.values() if isinstance(do, Mapping) else ()
    if any(np.ndim(v) for own in actions if isinstance(own, Mapping) for v in own.values()):
        raise InputError(
            "A `do` with a value per row cannot follow the partitions. Pass a function from a "
            "partition to its mapping."
        )
    options = {"using": using} | fit_options(model, new_groups, do)
    if isinstance(model, Fit):  # the sampler's result may hold every row under every draw
        model = wrap(Fit, replace(state_of(model), idata=None))
    decider = _Decider(model, loss, options, uncertainty, is_array)
    meta = decider(data._meta)  # on zero rows: finds mistakes, and any MAP, before the work starts
    parcel = _Parcel(cloudpickle.dumps(decider))
    shipped = dask.delayed(parcel, name=f"bayesdec-{uuid.uuid4().hex}", traverse=False)
    return data.map_partitions(_score, shipped, meta=meta)


@dataclass(frozen=True, eq=False)
class _Decider:
    """From a partition to its table of decisions."""

    model: Any
    loss: Any
    options: dict
    uncertainty: bool
    is_array: bool

    def __call__(self, partition: Any) -> pd.DataFrame:
        if isinstance(self.model, BaseFit) and not self.is_array and partition.ndim == 2:
            partition = without_empty_rows(partition)
        rows = partition.to_numpy() if self.is_array else partition
        try:
            loss = self.loss(rows) if callable(self.loss) else self.loss
            is_numeric = (
                isinstance(loss, LossFunction)
                and isinstance(self.model, BaseFit)
                and state_of(self.model).is_numeric
            )
            predict = self.model.forecast if is_numeric else self.model.predictive
            options = {n: own(rows) if callable(own) else own for n, own in self.options.items()}
            decision = decide(predict(rows, **options), loss)
        except InputError as error:
            if self.is_array and len(rows):
                raise InputError(f"In the chunk from row {partition.index[0]}: {error}") from error
            raise
        table, choices = decision.to_dataframe().set_axis(partition.index), state_of(decision)
        actions = choices.loss.actions
        if actions.dtype == object:
            table["choice"] = pd.array(np.array(actions.map(str))[choices.choice], "string")
        if self.uncertainty:
            sureness = {str(name): v.to_numpy() for name, v in decision.uncertainty().items()}
            if "p_optimal" in sureness:
                table = table.assign(
                    **spread_columns("p_optimal", actions, sureness.pop("p_optimal"))
                )
            table = table.assign(**sureness)
        return table


class _Parcel:
    """A decider, frozen as bytes, that a process unpacks once."""

    def __init__(self, frozen: bytes) -> None:
        self._bytes, self._lock, self._decider = frozen, threading.Lock(), None

    def __reduce__(self) -> tuple:
        return _Parcel, (self._bytes,)

    def __sizeof__(self) -> int:
        return len(self._bytes)

    def open(self) -> "_Decider":
        with self._lock:
            if self._decider is None:
                self._decider = pickle.loads(self._bytes)
            return self._decider


def _score(partition: pd.DataFrame, parcel: _Parcel) -> pd.DataFrame:
    with run_inline():  # Dask owns the threads and shows the progress
        return parcel.open()(partition)
