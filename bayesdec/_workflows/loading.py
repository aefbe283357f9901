"""Opening saved results."""

from typing import Any

from bayesdec._base.errors import InputError
from bayesdec._decision.allocated import Allocated
from bayesdec._decision.allocation import Allocation
from bayesdec._decision.decision import Decision
from bayesdec._decision.saving import restore_choices
from bayesdec._io.record import FilePath, Record
from bayesdec._loss.matrix import LossMatrix
from bayesdec._loss.matrix_input import LossTable
from bayesdec._predictive.prediction import LeftOut
from bayesdec._predictive.predictive import LooPredictive, Predictive
from bayesdec._predictive.saving import restore_prediction
from bayesdec._risk.table import RiskTable, restore_risks


def load(path: FilePath) -> Any:
    """Open a file written by ``to_netcdf``. No code is run, and the file is not kept open.

    Parameters
    ----------
    path : str or path
        A file from this release or any earlier one.

    Returns
    -------
    Decision, Predictive, LossMatrix or RiskTable
        Whichever was saved.

    Examples
    --------
    >>> import bayesdec as bd, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bd.LossMatrix.zero_one([False, True]).to_netcdf(f"{folder}/loss.nc")
    ...     bd.load(f"{folder}/loss.nc").outcomes
    [False, True]
    """
    record = Record.read(path)
    if record.kind == "LossMatrix":
        return LossMatrix(LossTable.restore(record))
    if record.kind == "RiskTable":
        return RiskTable(restore_risks(record))
    if record.kind not in ("Predictive", "Decision"):
        raise InputError(f"The file holds a {record.kind}, unknown to this release. Upgrade it.")
    prediction = restore_prediction(record)
    predictive = (LooPredictive if isinstance(prediction, LeftOut) else Predictive)(prediction)
    if record.kind == "Predictive":
        return predictive
    choices = restore_choices(record, predictive)
    return (Allocation if isinstance(choices, Allocated) else Decision)(choices)
