"""Fit: a model and its posterior, ready to answer for any rows."""

import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_number
from bayesdec._base.errors import InputError, NoEstimateError, require_option, warn
from bayesdec._base.result import Result, counted
from bayesdec._inference.diagnostics import summarize, warn_about_sampling
from bayesdec._inference.engine import Engine, Rows, make_engine
from bayesdec._inference.loo import LooPredictive, loo_by_psis
from bayesdec._inference.optimize.estimate import PointEstimate, optimize, require_determined
from bayesdec._inference.theta import Theta, as_theta, read_posterior
from bayesdec._numerics.stats import HDI_PROB
from bayesdec._predictive.predictive import Labels, Predictive


class Fit(Result):
    """A classifier written in PyMC or Bambi, with its posterior draws.

    The model and the draws are copied: they are never changed, and changing them later changes
    no result. Divergences, an R-hat above 1.01 and an ESS below 400 give a warning.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        To answer for new rows, a PyMC model must hold its inputs in ``pm.Data``.
    idata : InferenceData, DataTree or Dataset, optional
        Posterior draws. Without them there are only the MAP and the MLE.
    outcomes : sequence, optional
        ``outcomes[k]`` names the model's class k; by default 0 … K-1. A Bambi model's classes
        bear the data's own labels.
    target : str, optional
        The observed variable that holds the classes, if there are several.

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
        model: Any,
        idata: Any = None,
        outcomes: Labels | None = None,
        target: str | None = None,
    ) -> None:
        self._attach(make_engine(model, outcomes, target), idata)

    def _attach(self, engine: Engine, idata: Any, *, diagnose: bool = True) -> None:
        self._engine, self._idata = engine, idata
        self._estimates: dict[str, PointEstimate | str] = {}
        self._posterior: Theta | None = None
        if idata is not None:
            self._posterior = read_posterior(idata, engine.stored_names())
            engine.check_idata(idata)
            if diagnose:
                warn_about_sampling(idata, self._posterior, engine.sampled_names())

    @property
    def idata(self) -> Any:
        """The sampler's result as it was given, or None."""
        return self._idata

    def summary(self, *, hdi_prob: float = HDI_PROB) -> pd.DataFrame:
        """Summarise the posterior of each parameter, by ArviZ.

        Parameters
        ----------
        hdi_prob : float, default 0.94
            Mass of the highest-density interval.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, ``hdi_low``, ``hdi_high`` and, for sampled draws, ``ess_bulk``,
            ``ess_tail`` and ``r_hat`` (NaN for one chain).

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
        hdi_prob = as_number(hdi_prob, "hdi_prob", low=0, high=1, strict=True)
        return summarize(self._require_posterior(), hdi_prob)

    def find_map(self) -> PointEstimate:
        """Find the posterior's mode, in the model's own constrained parameters (no Jacobian).

        It is computed once. If several modes turn up, a warning says so.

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
        return self._estimate("MAP")

    def find_mle(self) -> PointEstimate:
        """Maximise the observed variables' likelihood over the support of the parameters.

        Priors and Potentials are ignored. It is computed once.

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
        return self._estimate("MLE")

    def predictive(
        self, data: Any = None, using: str | xr.Dataset = "bayes", *, new_groups: str = "error"
    ) -> Predictive:
        """Give the class probabilities of some rows, computed from the model's graph.

        Parameters
        ----------
        data : mapping or DataFrame, optional
            New values by ``pm.Data`` name. A DataFrame alone serves if its columns are those
            names, or the columns of a matrix input: these are matched by name if the model
            has coords for them, else by position. A pandas index labels the rows. By default
            the training rows, or one row for a model without inputs.
        using : {"bayes", "map", "mle"} or Dataset, default "bayes"
            The posterior, a plug-in estimate, or parameter values of your own, such as a `grid`.
        new_groups : {"error", "marginalize"}, default "error"
            Whether to refuse a group that the model has not seen, or to integrate over its
            effect within each draw.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm, xarray as xr
        >>> with pm.Model() as model:
        ...     x = pm.Data("x", [-3.0, -1.0, 1.0, 3.0])
        ...     y = pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=[0, 1, 0, 1])
        >>> bd.Fit(model).predictive({"x": [0, 1]}, using=xr.Dataset({"b": 2})).mean().values
        array([[0.5       , 0.5       ],
               [0.11920292, 0.88079708]])
        """
        require_option(new_groups, ["error", "marginalize"], "new_groups")
        theta, estimate = self._resolve(using)
        rows = self._engine.rows(theta, data, new_groups)
        if estimate is not None and estimate._equals is not None:
            rivals = self._engine.rows(estimate._equals, data, new_groups)
            require_determined(estimate._name, rivals.source, rivals.obs)
        return Predictive._new(*rows, theta.kind, theta.hypotheses())

    def candidates(self, data: Any = None, *, new_groups: str = "error") -> dict[str, Predictive]:
        """Give the Bayes, MAP and MLE predictives of the same rows, for `compare`.

        An estimate that does not exist is left out, with one warning.

        Parameters
        ----------
        data, new_groups
            As in `predictive`.

        Returns
        -------
        dict
            With the keys ``"bayes"`` (if there are draws), ``"map"`` and ``"mle"``.

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
        >>> list(bd.Fit(model).candidates())
        ['map', 'mle']
        """
        names = ["map", "mle"] if self._posterior is None else ["bayes", "map", "mle"]
        return existing(names, lambda name: self.predictive(data, name, new_groups=new_groups))

    def loo_predictive(self) -> LooPredictive:
        """Predict each training row as if it had been left out, with no refit.

        Draws are reweighted per row by ArviZ's Pareto-smoothed importance sampling, with a
        warning where Pareto k is high; a grid posterior is reweighted exactly. Each row then has
        its own posterior, so results that join the rows, such as ``total_loss``, are refused.

        Returns
        -------
        LooPredictive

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
        return self._leave_out(*self._engine.labelled_rows(self._require_posterior()))

    def _leave_out(self, rows: Rows, codes: np.ndarray) -> LooPredictive:
        return loo_by_psis(rows, codes)

    def _resolve(self, using: Any) -> tuple[Theta, PointEstimate | None]:
        if isinstance(using, str) and using == "bayes":
            return self._require_posterior(), None
        if isinstance(using, str) and using in ("map", "mle"):
            using = self._estimate(using.upper())
            return using._theta, using
        if isinstance(using, PointEstimate):
            using = using.params
        elif isinstance(using, xr.DataTree) and using.has_data:
            using = using.to_dataset()
        elif isinstance(using, Mapping) and not isinstance(using, xr.Dataset | xr.DataTree):
            using = xr.Dataset({name: _one_value(name, value) for name, value in using.items()})
        if not isinstance(using, xr.Dataset):
            raise InputError(
                f'`using` must be "bayes", "map", "mle" or a Dataset of parameters, got {using!r}.'
            )
        self._engine.require_known([str(name) for name in using.data_vars])
        return as_theta(using.copy(deep=True)), None

    def _require_posterior(self) -> Theta:
        if self._posterior is None:
            raise InputError(
                "This Fit has no posterior draws. Use bd.sample(model) or bd.Fit(model, idata), "
                'or ask for using="map" or "mle".'
            )
        return self._posterior

    def _estimate(self, name: str) -> PointEstimate:
        if name not in self._estimates:
            try:
                self._estimates[name] = self._optimize(name)
            except NoEstimateError as error:
                self._estimates[name] = str(error)
        estimate = self._estimates[name]
        if isinstance(estimate, str):
            raise NoEstimateError(estimate)
        return estimate

    def _optimize(self, name: str) -> PointEstimate:
        return optimize(self._engine, name)

    def _without_idata(self) -> "Fit":
        """Drop the sampler's result, which may hold every training row under every draw."""
        lean = type(self).__new__(type(self))
        lean.__dict__.update(self.__dict__, _idata=None)
        return lean

    def __getstate__(self) -> bytes:
        import cloudpickle  # PyMC's variables carry functions that plain pickle refuses

        return cloudpickle.dumps(self.__dict__)

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        theta = self._posterior
        if theta is None:
            held = "no draws (MAP and MLE only)"
        elif theta.kind == "exact":
            held = f"an exact posterior on {counted(theta.n_sample, 'point')}"
        else:
            per_chain = counted(theta.n_sample // theta.n_chain, "draw")
            held = f"{counted(theta.n_chain, 'chain')} of {per_chain}"
        return f"Fit of {self._engine.target!r}: {held}", None, []


def sample(
    model: Any, outcomes: Labels | None = None, target: str | None = None, **kwargs: Any
) -> Fit:
    """Sample a classifier's posterior, after checking that its classes can be read.

    Parameters
    ----------
    model, outcomes, target
        As in `Fit`.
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
    engine = make_engine(model, outcomes, target)
    fit = Fit.__new__(Fit)
    fit._attach(engine, engine.sample(model, kwargs))
    return fit


def _one_value(name: str, value: Any) -> xr.DataArray:
    """Wrap a parameter's value, keeping any labels that it has."""
    if isinstance(value, xr.DataArray):
        return value
    return xr.DataArray(value, dims=[f"{name}_dim_{i}" for i in range(np.ndim(value))])


def existing(names: Iterable[str], make: Callable[[str], Predictive]) -> dict[str, Predictive]:
    """Make each named predictive; leave out those with no estimate, with one warning."""
    found, causes = {}, {}
    for name in names:
        try:
            found[name] = make(name)
        except NoEstimateError as error:
            causes[name] = str(error)
    if not found:
        raise NoEstimateError(" ".join(causes.values()))
    if causes:
        warn(f"Left out {' and '.join(map(repr, causes))}. {' '.join(causes.values())}")
    return found
