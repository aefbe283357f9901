"""Fit: a model and its posterior, ready to answer for any rows."""

from collections.abc import Hashable, Sequence
from typing import Any, Self, overload

import pandas as pd

from bayesdec._core.arrays import as_number
from bayesdec._core.errors import counted, listing, recording_warnings
from bayesdec._core.io.files import FilePath
from bayesdec._core.labels import Labels
from bayesdec._core.numerics.stats import HDI_PROB, read_hdi_prob
from bayesdec._core.result import Display, wrap
from bayesdec._core.tables import Table
from bayesdec._models.diagnostics import summarize, warn_about_sampling
from bayesdec._models.engine import Engine, Model
from bayesdec._models.exporting import export
from bayesdec._models.models import make_engine, model_in_context
from bayesdec._models.optimize.estimate import PointEstimate
from bayesdec._models.state import FitState
from bayesdec._models.theta import SamplerResult
from bayesdec._predictions.classes.predictive import LooPredictive
from bayesdec._predictions.numbers.forecast import LooForecast
from bayesdec._predictions.responses.domain import Do
from bayesdec._predictions.responses.response import Response, as_public
from bayesdec._scoring.base_fit import BaseFit
from bayesdec._scoring.rows.prepare.calling import Prepare
from bayesdec._scoring.rows.raw.training import TableOptions
from bayesdec._scoring.saving import write_fit


class Fit(BaseFit[FitState]):
    """A model written in PyMC or Bambi, with its posterior draws.

    `predictive` gives classes, and `forecast` counts and real numbers. A Binomial has both.

    The model and the draws are copied: they are never changed, and changing them later changes
    no result. Data that ``pm.set_data`` has changed since sampling are restored in the copy. Draws
    of another model are refused. Divergences, an R-hat above 1.01, an ESS below 400 and chains
    that never moved give a warning.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        To answer for new rows, a PyMC model needs `inputs`, or its inputs held in ``pm.Data``.
    idata : InferenceData, DataTree or Dataset, optional
        Posterior draws, weighted by any coordinate ``weight``. Without them there are only the
        MAP and the MLE.
    outcomes : sequence, optional
        ``outcomes[k]`` names the model's class k; by default 0 … K-1. A Bambi model's classes
        bear the data's own labels.
    target : str, optional
        The observed variable to predict, if there are several.
    inputs : DataFrame or mapping of arrays, optional
        The training table, as it was before any scaling or coding. New rows are then tables like
        it. Each of the model's arrays must be one of its columns, a short formula of one or two
        (such as a z-score, a logarithm, a square or a product), or codes of its labels.
    prepare : callable or fitted scikit-learn transformer, optional
        For any other array, such as a spline: a step from a pandas DataFrame to a table, mapping
        or array of further columns. It runs on `inputs` and on all new rows, and must treat each
        row alone.
    units : column name, optional
        The column in whose units to forecast. By default it is the one that the observed values
        equal, or else the one of which they are a rescaling, logarithm, square root or logit.

    Examples
    --------
    >>> import bayesdec as bd, pymc as pm
    >>> with pm.Model() as model:
    ...     x = pm.Data("x", [-3.0, -1.0, 1.0, 3.0])
    ...     y = pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=[0, 0, 1, 1])
    >>> fit = bd.Fit(model, outcomes=["no", "yes"])
    >>> fit.predictive({"x": [1.0]}, using="map").mean().values.round(3)
    array([[0.284, 0.716]])
    """

    def __init__(
        self,
        model: Model,
        idata: SamplerResult | None = None,
        outcomes: Labels | None = None,
        target: str | None = None,
        *,
        inputs: Table | None = None,
        prepare: Prepare | None = None,
        units: Hashable | None = None,
    ) -> None:
        with recording_warnings() as warnings:
            table = TableOptions(inputs, prepare, units)
            self._state = _with_draws(make_engine(model, outcomes, target, table, idata), idata)
        self._state.warnings = tuple(warnings)

    @property
    def idata(self) -> SamplerResult | None:
        """The sampler's result as it was given, or None.

        After `power_scaled` it is the posterior alone, with a coordinate ``weight``, which
        `decide_draws` uses and ArviZ ignores. Either way it shares its arrays with what was given.
        """
        return self._state.idata

    @property
    def pareto_k(self) -> float:
        """PSIS's diagnostic after `power_scaled`: unreliable above 0.7; 0 without smoothing.

        That of leave-one-out is ``fit.loo_predictive().pareto_k``.
        """
        return self._state.scaling.pareto_k if self._state.scaling else 0.0

    def summary(self, *, hdi_prob: float = HDI_PROB) -> pd.DataFrame:
        """Summarise the posterior of each parameter, by ArviZ.

        Parameters
        ----------
        hdi_prob : float, default 0.94
            Mass of the highest-density interval.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, ``hdi_low``, ``hdi_high`` and, for equally weighted sampled draws,
            ``ess_bulk``, ``ess_tail`` and ``r_hat`` (NaN for one chain).

        Examples
        --------
        >>> import bayesdec as bd, numpy as np, pymc as pm, xarray as xr
        >>> with pm.Model() as model:
        ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
        >>> p = np.random.default_rng(0).beta(5, 3, size=(4, 1000))
        >>> fit = bd.Fit(model, xr.Dataset({"p": (("chain", "draw"), p)}))
        >>> fit.summary()[["mean", "sd"]].round(1)
                   mean   sd
        parameter
        p           0.6  0.2
        """
        hdi_prob = read_hdi_prob(hdi_prob)
        return summarize(self._state.require_posterior(), hdi_prob)

    def find_map(self, *, marginal: bool = False) -> PointEstimate:
        """Find the posterior's mode, in the model's own constrained parameters (no Jacobian).

        It is computed once. If several modes turn up, a warning says so, as it does if the
        scale of some group effects lies far outside its posterior.

        Parameters
        ----------
        marginal : bool, default False
            Integrate out the Normal effects whose scale is learned, by Laplace's approximation,
            find the mode of the other parameters, and then set the effects to their mode.

        Returns
        -------
        PointEstimate

        Raises
        ------
        NoEstimateError
            If it does not exist or was not reached, with the cause.

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
        >>> round(float(bd.Fit(model).find_map().params["p"]), 4)
        0.6667
        """
        return self._state.estimate("marginal MAP" if marginal else "MAP")

    def find_mle(self, *, marginal: bool = False) -> PointEstimate:
        """Maximise the observed variables' likelihood over the support of the parameters.

        Priors are ignored. It is refused if a Potential may hold likelihood, unless that has
        "prior" in its name. It is computed once.

        Parameters
        ----------
        marginal : bool, default False
            As in `find_map`. The effects' own distribution then counts as likelihood, as in lme4.

        Returns
        -------
        PointEstimate

        Raises
        ------
        NoEstimateError
            If it does not exist, as under separation, or was not reached.

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
        >>> round(float(bd.Fit(model).find_mle().params["p"]), 4)
        0.75
        """
        return self._state.estimate("marginal MLE" if marginal else "MLE")

    @overload
    def loo_predictive(self, *, do: None = ...) -> LooPredictive: ...
    @overload
    def loo_predictive(self, *, do: Do) -> Response: ...
    def loo_predictive(self, *, do: Do | None = None) -> LooPredictive | Response:
        """Predict each training row as if it had been left out, with no refit.

        Draws are reweighted per row by ArviZ's Pareto-smoothed importance sampling, with a
        warning where Pareto k is high; a grid posterior is reweighted exactly. Each row then has
        its own posterior, so results that join the rows, such as ``total_loss``, are refused.

        Parameters
        ----------
        do : str or mapping, optional
            As in `predictive`. A policy can then be judged on the training rows.

        Returns
        -------
        LooPredictive or Response

        Examples
        --------
        >>> import bayesdec as bd, numpy as np, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 0])
        >>> fit = bd.fit_grid(model, bd.grid(p=np.linspace(0, 1, 101)))
        >>> fit.loo_predictive().mean().values.round(3)
        array([[0.6, 0.4],
               [0.4, 0.6]])
        """
        return as_public(self._state.leave_out("classes", do))

    @overload
    def loo_forecast(self, *, do: None = ...) -> LooForecast: ...
    @overload
    def loo_forecast(self, *, do: Do) -> Response: ...
    def loo_forecast(self, *, do: Do | None = None) -> LooForecast | Response:
        """Forecast each training row as if it had been left out, as `loo_predictive` does.

        Parameters
        ----------
        do : str or mapping, optional
            As in `predictive`. A policy can then be judged on the training rows.

        Returns
        -------
        LooForecast or Response

        Examples
        --------
        >>> import bayesdec as bd, numpy as np, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Normal("y", pm.Flat("mu"), 1, observed=[1.0, 2.0, 6.0])
        >>> fit = bd.fit_grid(model, bd.grid(mu=np.linspace(-5, 10, 151)))
        >>> fit.loo_forecast().mean().values.round(3)
        array([4. , 3.5, 1.5])
        """
        return as_public(self._state.leave_out("numbers", do))

    def power_scaled(self, *, prior: float) -> Self:
        """Weaken or strengthen the prior, with no refit, to see which choices rest on it.

        The density of each prior is raised to a power, on the parameter's own scale. Effects whose
        scale is learned are left as they are, whether centred or not. Draws are reweighted by
        PSIS, and a grid exactly. The MAP follows the scaled prior.

        Parameters
        ----------
        prior : float
            Below 1 it weakens the prior: at 0.25, a Normal's standard deviation doubles.

        Returns
        -------
        Fit
            Its repr names the priors that were scaled. See also `pareto_k`.

        Examples
        --------
        >>> import bayesdec as bd, numpy as np, pymc as pm, xarray as xr
        >>> with pm.Model() as model:
        ...     y = pm.Binomial("y", 20, pm.Beta("p", 2, 18), observed=[6])
        >>> p = np.random.default_rng(0).beta(8, 32, size=(4, 1000))
        >>> fit = bd.Fit(model, xr.Dataset({"p": (("chain", "draw"), p)}))
        >>> fit.power_scaled(prior=0.5).predictive().mean().values.round(2)
        array([[0.76, 0.24]])
        """
        power = as_number(prior, "prior", low=0, strict=True)
        return wrap(type(self), self._state.power_scaled(power))

    def to_netcdf(self, path: FilePath, *, using: Sequence[str] = ("bayes",)) -> None:
        """Save it for scoring new rows. `load` gives a `SavedFit`, which needs no PyMC.

        The file holds the model as arithmetic, the draws that it needs, and how tables are read.
        It holds no training row and no code. It is checked against this fit before it is written,
        and a model that it cannot hold is refused, with the cause and the remedy. A failure leaves
        any old file whole.

        Parameters
        ----------
        path : str or path
        using : sequence of str, default ("bayes",)
            What to save, among the names that `predictive` takes, such as
            ``("bayes", "map")``.

        Examples
        --------
        >>> import bayesdec as bd, numpy as np, pymc as pm, tempfile
        >>> train = {"dose": np.array([-3.0, -1.0, 1.0, 3.0])}
        >>> with pm.Model() as model:
        ...     y = pm.Bernoulli("y", logit_p=pm.Normal("b") * train["dose"], observed=[0, 1, 0, 1])
        >>> fit = bd.fit_grid(model, bd.grid(b=np.linspace(-4, 4, 81)), inputs=train)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.to_netcdf(f"{folder}/fit.nc")
        ...     saved = bd.load(f"{folder}/fit.nc")
        >>> saved.predictive({"dose": [2.0]}).mean().equals(fit.predictive({"dose": [2.0]}).mean())
        True
        """
        write_fit(export(self._state, using), path)

    def _display(self) -> Display:
        theta = self._state.posterior
        if theta is None:
            held = "no draws (MAP and MLE only)"
        elif theta.weights.kind == "exact":
            held = f"an exact posterior on {counted(theta.weights.n_sample, 'point')}"
        else:
            per_chain = counted(theta.weights.n_draw, "draw")
            held = f"{counted(theta.weights.n_chain, 'chain')} of {per_chain}"
        notes = []
        if scaling := self._state.scaling:
            notes.append(
                f"The priors of {listing(scaling.names, 20)} are raised to the power "
                f"{scaling.power:g}; Pareto k is {scaling.pareto_k:.2f}."
            )
            if left := [n for n in self._state.engine.model.free if n not in scaling.names]:
                notes.append(
                    f"Those of {listing(left, 20)} count as lower-level, and are as they were."
                )
        engine = self._state.engine
        if engine.units is not None:
            held += f", with forecasts in units of {engine.units.column!r}"
        return f"Fit of {engine.target!r}: {held}", None, notes


def sample(
    model: Model | None = None,
    outcomes: Labels | None = None,
    target: str | None = None,
    *,
    inputs: Table | None = None,
    prepare: Prepare | None = None,
    units: Hashable | None = None,
    **kwargs: Any,
) -> Fit:
    """Sample a model's posterior, after checking that its outcomes can be read.

    Parameters
    ----------
    model, outcomes, target, inputs, prepare, units
        As in `Fit`. Inside a ``with pm.Model():`` block, the model may be left out.
    **kwargs
        For ``pm.sample``, or a Bambi model's ``fit``: ``random_seed``, ``draws``, and so on.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import bayesdec as bd, pymc as pm
    >>> with pm.Model() as model:
    ...     y = pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[0] * 8 + [1] * 2)
    >>> fit = bd.sample(model, ["pass", "fail"], random_seed=1, cores=1, progressbar=False)
    >>> bd.decide(fit.predictive()).choice.item()
    'pass'
    """
    model = model_in_context() if model is None else model
    with recording_warnings() as warnings:
        engine = make_engine(model, outcomes, target, TableOptions(inputs, prepare, units))
        fitted = _with_draws(engine, engine.sample(model, kwargs))
    fitted.warnings = tuple(warnings)
    return wrap(Fit, fitted)


def _with_draws(engine: Engine, idata: SamplerResult | None) -> FitState:
    """Copy the draws, and warn if they are not to be trusted."""
    posterior = None if idata is None else engine.read_posterior(idata)
    engine.check_inputs(posterior)
    if posterior is not None:
        warn_about_sampling(idata, posterior, engine.sampled_names(), engine.model.discrete())
    return FitState(engine, posterior, idata)
