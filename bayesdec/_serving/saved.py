"""SavedFit: a fit that was read from a file."""

import pandas as pd

from bayesdec._base.errors import listing
from bayesdec._base.wording import counted
from bayesdec._serving.answering import Answering
from bayesdec._serving.served import Served


class SavedFit(Answering[Served]):
    """What `load` gives for a file from `Fit.to_netcdf`. It needs no PyMC, PyTensor or Bambi.

    It reads tables and answers for them as the fit did, with the same uncertainty and new
    groups. Its repr repeats any warnings about that fit.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm, tempfile
    >>> with pm.Model() as model:
    ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
    >>> fit = bd.fit_grid(model, bd.grid(p=np.linspace(0, 1, 101)), ["dry", "wet"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.to_netcdf(f"{folder}/fit.nc", using=("bayes", "map"))
    ...     saved = bd.load(f"{folder}/fit.nc")
    >>> saved
    SavedFit of 'y': ['bayes', 'map'], with 101 points, for the outcomes ['dry', 'wet']
    >>> saved.predictive().mean().values.round(3)
    array([[0.375, 0.625]])
    """

    _built_by = "bd.load(path), after fit.to_netcdf(path)"

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        state, first = self._state, self._state.routes[0].predictor
        weights = max((route.predictor.weights for route in state.routes), key=lambda w: w.n_sample)
        held = counted(weights.n_sample, "draw" if weights.kind == "sampled" else "point")
        if isinstance(first.labels, str):
            units = state.routes[0].units
            gives = f"{first.labels} forecasts{f' in units of {units.column!r}' if units else ''}"
        else:
            gives = f"the outcomes {listing(first.labels)}"
        doubts = dict.fromkeys(doubt for route in state.routes for doubt in route.doubts)
        title = f"SavedFit of {state.target!r}: {state.names}, with {held}, for {gives}"
        return title, None, [f"Warning: {doubt}" for doubt in doubts]
