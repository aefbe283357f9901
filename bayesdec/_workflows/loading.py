"""Opening saved results."""

from typing import Any

from bayesdec._base.errors import InputError
from bayesdec._base.result import Result
from bayesdec._decision.allocation.allocated import Allocated
from bayesdec._decision.allocation.allocation import Allocation
from bayesdec._decision.decision import Decision
from bayesdec._decision.saving import restore_decided
from bayesdec._forecast.forecast import as_forecast
from bayesdec._forecast.saving import restore_forecasting
from bayesdec._io.files import FilePath
from bayesdec._io.record import Record
from bayesdec._loss.matrix import LossMatrix
from bayesdec._loss.saving import restore_loss_draws
from bayesdec._loss.table import LossTable
from bayesdec._predictive.predictive import as_predictive
from bayesdec._predictive.saving import restore_prediction
from bayesdec._risk.table import RiskTable, restore_risks
from bayesdec._serving.saved import SavedFit
from bayesdec._serving.saving import KIND, restore_served


def load(path: FilePath, *, prepare: Any = None) -> Any:
    """Open a file written by ``to_netcdf``. A file holds no code, and is not kept open.

    Parameters
    ----------
    path : str or path
        A file from this release or any earlier one.
    prepare : callable or fitted transformer, optional
        For a fit that was made with `prepare`: the same step. It is checked against made-up rows
        in the file, and refused if it has changed. Without it, new rows must hold the prepared
        columns.

    Returns
    -------
    SavedFit, Decision, Allocation, Predictive, Forecast, LossMatrix or RiskTable
        Whichever was saved. A `SavedFit` has first given the right answers for its check rows.

    Examples
    --------
    >>> import bayesdec as bd, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bd.LossMatrix.zero_one([False, True]).to_netcdf(f"{folder}/loss.nc")
    ...     bd.load(f"{folder}/loss.nc").outcomes
    [False, True]
    """
    record = Record.read(path)
    if record.kind == KIND:
        served = restore_served(record)
        return SavedFit(served if prepare is None else served.with_prepare(prepare))
    if prepare is not None:
        raise InputError(f"The file holds a {record.kind}, not a fit. Load it without `prepare`.")
    if record.kind == "LossMatrix":
        return LossMatrix(LossTable.restore(record))
    if record.kind == "RiskTable":
        return RiskTable(restore_risks(record))
    if record.kind not in ("Predictive", "Forecast", "Decision"):
        raise InputError(f"The file holds a {record.kind}, unknown to this release. Upgrade it.")
    if "loss_draws" in record.meta:
        return Decision(restore_decided(record, Result(restore_loss_draws(record))))
    predictive = (
        as_forecast(restore_forecasting(record))
        if "family" in record.meta
        else as_predictive(restore_prediction(record))
    )
    if record.kind != "Decision":
        return predictive
    state = restore_decided(record, predictive)
    return (Allocation if isinstance(state, Allocated) else Decision)(state)
