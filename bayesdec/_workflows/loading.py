"""Opening saved results."""

from collections.abc import Callable
from typing import Any

from bayesdec._core.errors import InputError
from bayesdec._core.io.files import FilePath
from bayesdec._core.io.record import Record
from bayesdec._core.result import Result, wrap
from bayesdec._decisions.allocation.allocation import Allocation
from bayesdec._decisions.allocation.state import AllocationState, AmountsState
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.free import FreeDecision
from bayesdec._decisions.listed import ListedDecision, OverruledDecision
from bayesdec._decisions.loss.drawn import LossDraws
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._decisions.loss.matrices.state import LossMatrixState
from bayesdec._decisions.state import DecisionState
from bayesdec._evaluation.risk.table import RiskTable, restore_risks
from bayesdec._predictions.classes.predictive import as_predictive
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.numbers.forecast import as_forecast
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.responses.response import as_public
from bayesdec._predictions.responses.state import ResponseState
from bayesdec._scoring.rows.prepare.calling import Prepare
from bayesdec._scoring.saved_fit import SavedFit
from bayesdec._scoring.saving import KIND, restore_fit

_PREDICTIONS: dict[str, Callable[[Record], Result]] = {
    PredictiveState.name: lambda record: as_predictive(PredictiveState.restore(record)),
    ForecastState.name: lambda record: as_forecast(ForecastState.restore(record)),
    ResponseState.name: lambda record: as_public(ResponseState.restore(record)),
    LossDraws.name: lambda record: wrap(Result, LossDraws.restore(record)),
}
_DECISIONS: dict[str, type[DecisionState]] = {
    kind.name: kind
    for kind in (FreeDecision, ListedDecision, OverruledDecision, AllocationState, AmountsState)
}


def load(path: FilePath, *, prepare: Prepare | None = None) -> Any:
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
    SavedFit, Decision, Allocation, Predictive, Forecast, Response, LossMatrix or RiskTable
        Whichever was saved. A `SavedFit` is tested as it loads: it must reproduce the predictions
        that were stored with it for some made-up rows.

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
        saved = restore_fit(record)
        return wrap(SavedFit, saved if prepare is None else saved.with_prepare(prepare))
    if prepare is not None:
        raise InputError(f"The file holds a {record.kind}, not a fit. Load it without `prepare`.")
    if record.kind == "LossMatrix":
        return wrap(LossMatrix, LossMatrixState.restore(record))
    if record.kind == "RiskTable":
        return wrap(RiskTable, restore_risks(record))
    if record.kind not in ("Predictive", "Forecast", "Response", "Decision"):
        raise InputError(
            f"The file holds a {record.kind}, unknown to this release. Upgrade bayesdec."
        )
    predictive = _PREDICTIONS[record.meta["prediction"]](record)
    if record.kind != "Decision":
        return predictive
    state = _DECISIONS[record.meta["decision"]].restore(record, predictive)
    return wrap(Allocation if state.limits else Decision, state)
