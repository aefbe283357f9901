"""Forecast: the distribution of a count or a real number, for every draw and row."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import Seed, as_floats, read_seed
from bayesdec._core.draws import DrawAxis
from bayesdec._core.errors import InputError, listing
from bayesdec._core.io.files import FilePath
from bayesdec._core.io.record import Record
from bayesdec._core.labels import (
    Labels,
    as_labels,
    label_index,
    labelled,
    number_or_by_row,
    public_index,
)
from bayesdec._core.result import Display, Result, wrap
from bayesdec._core.weights import Kind
from bayesdec._distributions.averaging.moments import means
from bayesdec._predictions.classes.predictive import Predictive, as_predictive
from bayesdec._predictions.numbers import derived, reading, sums
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.saving import without_draws
from bayesdec._predictions.source import ALL


class Forecast(Result[ForecastState]):
    """The distribution of a number for some rows, under each value that the parameters may have.

    Get one from `Fit.forecast` or a ``from_*`` constructor. It averages each draw's own
    distribution, so it simulates nothing, and it works in blocks of rows.

    Examples
    --------
    >>> import bayesdec as bd
    >>> from scipy import stats
    >>> bd.Forecast.from_distribution(stats.poisson([[3.0], [5.0]]))
    Forecast (sampled): 1 row, 1 chain of 2 draws, poisson
    """

    _built_by = "fit.forecast(...), or with Forecast.from_distribution or from_draws"
    _not_predictive = "This call needs classes: make them with forecast.cut(edges, outcomes)."

    @staticmethod
    def from_distribution(distribution: Any, *, weights: ArrayLike | None = None) -> "Forecast":
        """Wrap a SciPy distribution whose parameters are posterior draws.

        Parameters
        ----------
        distribution : distribution of scipy.stats, frozen or of a class such as ``stats.Normal``
            Its parameters broadcast to (draw, obs) or (chain, draw, obs); DataArrays do so by
            name. A single draw is taken as a point estimate. Scalar parameters give a point
            estimate for one row.
        weights : array_like, optional
            Non-negative, one per draw, or with a further last axis for one per draw and row.

        Returns
        -------
        Forecast

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> mu, sd = [[9, 20], [11, 30]], [[1], [2]]  # two draws of two rows
        >>> bd.Forecast.from_distribution(stats.norm(mu, sd)).mean().values
        array([10., 25.])
        """
        return wrap(Forecast, reading.from_distribution(distribution, weights))

    @staticmethod
    def from_draws(y: ArrayLike, *, weights: ArrayLike | None = None) -> "Forecast":
        """Wrap simulated outcomes, such as those of ``pm.sample_posterior_predictive``.

        This serves any model, at a price: there is no density, nothing beyond the extreme
        draws, and no split of the uncertainty into that of parameters and of the outcome.

        Parameters
        ----------
        y : array_like of shape (draw, obs) or (chain, draw, obs)
            A DataArray may have its own name for the rows, in any place.
        weights : array_like, optional
            As in `from_distribution`.

        Returns
        -------
        Forecast

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.Forecast.from_draws([[1], [2], [2], [7]]).cdf(2).values
        array([0.75])
        """
        return wrap(Forecast, reading.from_draws(y, weights))

    @property
    def kind(self) -> Kind:
        """``"sampled"`` (has Monte Carlo error), ``"exact"`` or ``"point"`` (a plug-in)."""
        return self._state.weights.kind

    @property
    def obs(self) -> pd.Index:
        """The row labels."""
        return public_index(self._state.obs)

    @property
    def sizes(self) -> dict[str, int]:
        """The lengths of ``chain``, ``draw`` and ``obs``."""
        weights = self._state.weights
        return {"chain": weights.n_chain, "draw": weights.n_draw, "obs": self._state.n_obs}

    def mean(self) -> xr.DataArray:
        """Compute each row's mean outcome: inf if one tail is too heavy, an error if both are.

        Returns
        -------
        DataArray (obs)

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> bd.Forecast.from_distribution(stats.poisson([[3.0], [5.0]])).mean().values
        array([4.])
        """
        return labelled(self._state.mean(), "mean", obs=self._state.obs)

    def quantile(self, q: ArrayLike) -> xr.DataArray:
        """Find the least outcome at which each row's `cdf` reaches a level.

        Parameters
        ----------
        q : float or sequence of float
            Levels strictly between 0 and 1.

        Returns
        -------
        DataArray (obs), or (obs, quantile) for a sequence

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> forecast = bd.Forecast.from_distribution(stats.poisson([[3.0], [5.0]]))
        >>> forecast.quantile([0.05, 0.5, 0.95]).values
        array([[1., 4., 8.]])
        """
        levels, obs = as_floats(q, "`q`").astype(float), self._state.obs
        if levels.ndim > 1 or not levels.size or not ((levels > 0) & (levels < 1)).all():
            raise InputError(
                f"`q` must hold levels strictly between 0 and 1, got {listing(levels.flat)}."
            )
        found = self._state.quantile(levels.reshape(-1))
        if not levels.ndim:
            return labelled(found[:, 0], "outcome_quantile", obs=obs)
        return labelled(found, "outcome_quantile", obs=obs, quantile=levels)

    def cdf(self, y: ArrayLike) -> xr.DataArray:
        """Compute P(outcome ≤ y). For a small P(outcome > y), `cut` keeps all the digits.

        Parameters
        ----------
        y : float, or array_like with one per row

        Returns
        -------
        DataArray (obs)

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> bd.Forecast.from_distribution(stats.norm([[-1.0], [1.0]])).cdf(0).values
        array([0.5])
        """
        obs = self._state.obs
        lower = self._state.tails(number_or_by_row(y, obs, "`y`", infinite=True))[:, 0]
        return labelled(lower.copy(), "probability", obs=obs)

    def draws(self) -> xr.DataArray:
        """Compute the outcome's mean under every draw; refused if they would not fit.

        Returns
        -------
        DataArray (chain, draw, obs)
            NaN where a draw has no mean. Unequally weighted draws have a ``weight`` coordinate.

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> bd.Forecast.from_distribution(stats.poisson([[3.0], [5.0]])).draws().values.ravel()
        array([3., 5.])
        """
        state = self._state
        state.require_room("Use mean() or quantile(), or pass fewer rows.")
        values = state.collect(lambda rows: means(state.averaged(rows))[:, 0], state.n_sample)
        return state.by_draw(values.T, "mean")

    def simulate(self, random_seed: Seed = None) -> xr.DataArray:
        """Draw an outcome for every row under every draw, as a posterior predictive sample does.

        The rows are simulated jointly: they share the parameter draw, the effect of any new group,
        and any latent path.

        Parameters
        ----------
        random_seed : int or Generator, optional
            For the same outcomes again.

        Returns
        -------
        DataArray (chain, draw, obs)
            A point estimate and unequally weighted draws are resampled, to at least 4,000 draws.

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> bd.Forecast.from_distribution(stats.poisson([[3.0], [5.0]])).simulate(0).shape
        (1, 2, 1)
        """
        state, rng = self._state, np.random.default_rng(random_seed)
        draws, shape = state.picked_draws(None, rng, "simulate()")
        outcomes = sums.simulated(state, draws, shape[0] * shape[1], rng).T.reshape(
            *shape, state.n_obs
        )
        axis = state.draws if draws is ALL else DrawAxis(*shape)
        return labelled(outcomes, "outcome", **axis.coords(), obs=state.obs)

    def sum(self, by: ArrayLike | None = None, random_seed: Seed = None) -> "Forecast":
        """Forecast the total of the rows, such as the demand of four weeks together.

        The dependence between rows is kept, as in `simulate`. Totals of independent Normal or
        Poisson rows are exact; others are simulated many times under each draw.

        Parameters
        ----------
        by : array_like of shape (obs,), optional
            Each row's label, for one total per label.
        random_seed : int or Generator, optional
            Seeds any simulation. The default is a fixed seed.

        Returns
        -------
        Forecast
            With one row, or one for each label in the order of first appearance.

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> days = bd.Forecast.from_distribution(stats.poisson([[3.0, 4.0, 9.0]]))
        >>> days.sum(by=["week", "week", "weekend"]).mean().values
        array([7., 9.])
        """
        state = self._state
        return as_forecast(sums.summed(state, *sums.read_by(by, state.obs), read_seed(random_seed)))

    def cut(self, edges: ArrayLike, outcomes: Labels | None = None) -> Predictive:
        """Turn ranges of the outcome into classes, for every tool that takes a `Predictive`.

        Parameters
        ----------
        edges : sequence of float
            In rising order. Class k is ``edges[k - 1] < y ≤ edges[k]``; the first class has no
            lower edge and the last no upper.
        outcomes : sequence, optional
            Class labels, one more than the edges; by default 0 … K-1.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> forecast = bd.Forecast.from_distribution(stats.poisson([[3.0], [5.0]]))
        >>> forecast.cut([4], ["ok", "high"]).mean().values.round(3)
        array([[0.628, 0.372]])
        """
        at = np.array(as_floats(edges, "`edges`"), float, ndmin=1)
        if at.ndim > 1 or not at.size or not np.isfinite(at).all() or (np.diff(at) <= 0).any():
            raise InputError(
                f"`edges` must be finite numbers in rising order, got {listing(at.flat)}. The two "
                "outer classes need no edge of their own."
            )
        size = len(at) + 1
        labels = (
            label_index(range(size))
            if outcomes is None
            else as_labels(outcomes, "`outcomes`", size)
        )
        return as_predictive(derived.cut(self._state, at, labels))

    def given(self, *, above: ArrayLike) -> "Forecast":
        """Condition on the outcome's exceeding a value, as for a part that has lasted so far.

        That also favours the draws under which it was likely, so each row gets weights of its
        own. Do not apply it to rows whose survival the model was already fitted to.

        Parameters
        ----------
        above : float, or array_like with one per row

        Returns
        -------
        Forecast
            Of the whole outcome, not of what remains of it.

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> life = bd.Forecast.from_distribution(stats.expon(scale=[[1.0], [3.0]]))
        >>> life.given(above=2).mean().values.round(2)
        array([4.58])
        """
        state = self._state
        return as_forecast(
            derived.given_above(state, number_or_by_row(above, state.obs, "`above`"))
        )

    def to_netcdf(self, path: FilePath) -> None:
        """Save every draw to a netCDF file that `load` and xarray open.

        Parameters
        ----------
        path : str or path
            The file to write or replace. A failure leaves any old one whole.

        Examples
        --------
        >>> import bayesdec as bd, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     bd.Forecast.from_draws([[1.5], [2.5]]).to_netcdf(f"{folder}/saved.nc")
        """
        if not self._state.source.facts.has_draws:
            raise without_draws()
        record = Record("Forecast")
        self._state.store(record, draws=True)
        record.write(path)

    def _display(self) -> Display:
        state = self._state
        parts = ", ".join([*state.describe(), state.family])
        return f"Forecast ({self.kind}): {parts}", None, list(state.source.facts.remarks)


class LooForecast(Forecast):
    """A `Forecast` of the training rows, each left out. See `Fit.loo_forecast`.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm, xarray as xr
    >>> with pm.Model() as model:
    ...     y = pm.Poisson("y", pm.Gamma("rate", 20, 5), observed=[3, 4, 5])
    >>> rate = np.random.default_rng(0).gamma(32, 1 / 8, size=(4, 1000))
    >>> loo = bd.Fit(model, xr.Dataset({"rate": (("chain", "draw"), rate)})).loo_forecast()
    >>> bool(loo.pareto_k.max() < 0.7)
    True
    """

    _built_by = "fit.loo_forecast()"

    @property
    def pareto_k(self) -> xr.DataArray:
        """PSIS's diagnostic, (obs): unreliable above 0.7, or less with under 2,200 draws.

        It is 0 where no draw dominates, so that nothing needed smoothing.
        """
        return labelled(np.asarray(self._state.pareto_k), "pareto_k", obs=self._state.obs)


def as_forecast(state: ForecastState) -> Forecast:
    """Give a state its public face."""
    return wrap(Forecast if state.pareto_k is None else LooForecast, state)
