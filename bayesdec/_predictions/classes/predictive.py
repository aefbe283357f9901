"""Predictive: class probabilities for every draw and row."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.errors import InputError, listing, require_type
from bayesdec._core.io.files import FilePath
from bayesdec._core.io.record import Record
from bayesdec._core.labels import Labels, labelled, public_index, row_index
from bayesdec._core.result import Display, Result, state_of, wrap
from bayesdec._core.weights import Kind, Weights
from bayesdec._predictions.classes.prevalence import ShiftedSource, read_shift
from bayesdec._predictions.classes.reading import as_prediction, read_point, read_probabilities
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.source import OneDraw


class Predictive(Result[PredictiveState]):
    """Class probabilities for some rows, under each value that the parameters may have.

    Get one from `Fit.predictive`, an estimator, or a ``from_*`` constructor. It is lazy and
    works in blocks of rows, so it never holds draws × rows unless it was given them.

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.Predictive.from_draws([[[0.9, 0.1]], [[0.5, 0.5]]], ["mild", "frost"])
    Predictive (sampled): 1 row, 1 chain of 2 draws, outcomes ['mild', 'frost']
    """

    _built_by = (
        "fit.predictive(...), or with Predictive.from_draws, from_logits, from_hypotheses or "
        "from_point"
    )

    @staticmethod
    def from_draws(
        p: ArrayLike, outcomes: Labels | None = None, weights: ArrayLike | None = None
    ) -> "Predictive":
        """Wrap posterior draws of class probabilities.

        Parameters
        ----------
        p : array_like of shape (draw, obs, outcome) or (chain, draw, obs, outcome)
            Sums that miss 1 only by rounding are renormalised; others are refused. A binary
            model's P(class 1) may come alone, as (draw, obs) or with a last axis of length
            one. A DataArray may have its own names for rows and outcomes, in any order.
        outcomes : sequence, optional
            Class labels. By default the DataArray's, or 0 … K-1.
        weights : array_like, optional
            Non-negative, one per draw, or with a further last axis for one per draw and row.
            By default a DataArray's coordinate ``weight``, as `draws` gives it.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.Predictive.from_draws([[[0.9, 0.1]], [[0.5, 0.5]]], weights=[3, 1]).mean().values
        array([[0.8, 0.2]])
        """
        return wrap(
            Predictive, as_prediction(read_probabilities(p, "`p`"), "sampled", outcomes, weights)
        )

    @staticmethod
    def from_logits(
        z: ArrayLike, outcomes: Labels | None = None, weights: ArrayLike | None = None
    ) -> "Predictive":
        """Wrap posterior draws of unnormalised scores, whose softmax is the probability.

        Parameters
        ----------
        z : array_like of shape (draw, obs, outcome) or (chain, draw, obs, outcome)
            A last axis of length one holds the log-odds of class 1.
        outcomes, weights
            As in `from_draws`.

        Returns
        -------
        Predictive

        Examples
        --------
        Probabilities are averaged, not logits:

        >>> import bayesdec as bd
        >>> z = [[[0, -1]], [[0, -1]], [[0, -1]], [[0, 9]]]
        >>> bd.Predictive.from_logits(z).mean().values.round(4)
        array([[0.5483, 0.4517]])
        """
        draws = read_probabilities(z, "`z`", logits=True)
        return wrap(Predictive, as_prediction(draws, "sampled", outcomes, weights, logits=True))

    @staticmethod
    def from_hypotheses(
        p: ArrayLike, weights: ArrayLike, outcomes: Labels | None = None
    ) -> "Predictive":
        """Wrap an exact posterior over finitely many hypotheses.

        Parameters
        ----------
        p : array_like of shape (hypothesis, obs, outcome)
            What each hypothesis predicts.
        weights : array_like of shape (hypothesis,)
            Posterior probabilities, up to a factor. Labelled ones are matched to `p`'s
            labels or, if it has none, name the hypotheses.
        outcomes : sequence, optional
            Class labels; by default 0 … K-1.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> import bayesdec as bd
        >>> p = [[[0, 1]], [[1, 0]], [[1, 0]]]
        >>> bd.Predictive.from_hypotheses(p, [0.4, 0.3, 0.3]).mean().values
        array([[0.6, 0.4]])
        """
        draws = read_probabilities(p, "`p`")
        if len(draws.values) != 1:
            raise InputError(
                f"`p` must have shape (hypothesis, obs, outcome), got {draws.values.shape}."
            )
        names = next(
            (own for own in (draws.draws.labels, row_index(weights)) if own is not None), None
        )
        prediction = as_prediction(draws, "exact", outcomes, weights)
        return wrap(Predictive, replace(prediction, draw_labels=names))

    @staticmethod
    def from_point(p: ArrayLike, outcomes: Labels | None = None) -> "Predictive":
        """Wrap a single set of probabilities, such as the output of ``predict_proba``.

        Parameters
        ----------
        p : array_like of shape (obs, outcome)
            A DataFrame's index labels the rows and its columns the outcomes. A single column
            is P(class 1).
        outcomes : sequence, optional
            Class labels; by default 0 … K-1.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.Predictive.from_point([[0.7, 0.3]], ["repay", "default"])
        Predictive (point): 1 row, outcomes ['repay', 'default']
        """
        return wrap(Predictive, as_prediction(read_point(p), "point", outcomes, None))

    @property
    def kind(self) -> Kind:
        """``"sampled"`` (has Monte Carlo error), ``"exact"`` or ``"point"`` (a plug-in)."""
        return self._state.weights.kind

    @property
    def outcomes(self) -> list[Hashable]:
        """The class labels, in order."""
        return list(self._state.outcomes)

    @property
    def obs(self) -> pd.Index:
        """The row labels."""
        return public_index(self._state.obs)

    @property
    def sizes(self) -> dict[str, int]:
        """The lengths of ``chain``, ``draw``, ``obs`` and ``outcome``."""
        state = self._state
        draws = {"chain": state.weights.n_chain, "draw": state.weights.n_draw}
        return draws | {"obs": state.n_obs, "outcome": state.n_outcome}

    def mean(self) -> xr.DataArray:
        """Average the class probabilities over the posterior.

        Returns
        -------
        DataArray (obs, outcome)

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.Predictive.from_draws([[[0.9, 0.1]], [[0.5, 0.5]]]).mean().values
        array([[0.7, 0.3]])
        """
        state = self._state
        mean = state.average().probability.copy()
        return labelled(mean, "outcome_probability", obs=state.obs, outcome=state.outcomes)

    def draws(self) -> xr.DataArray:
        """Compute the class probabilities under every draw; refused if they would not fit.

        Returns
        -------
        DataArray (chain, draw, obs, outcome)
            Unequally weighted draws have a ``weight`` coordinate, which sums to 1 over draws.

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.Predictive.from_draws([[[0.9, 0.1]], [[0.5, 0.5]]]).draws().shape
        (1, 2, 1, 2)
        """
        state = self._state
        p = state.all_draws().transpose(2, 0, 1)
        return state.by_draw(p, "outcome_probability", outcome=state.outcomes)

    def most_probable(self) -> "Predictive":
        """Keep the heaviest hypothesis of an exact posterior: its MAP. Ties go to the last.

        Returns
        -------
        Predictive
            Of kind ``"point"``.

        Examples
        --------
        >>> import bayesdec as bd
        >>> p = [[[0, 1]], [[1, 0]], [[1, 0]]]
        >>> bd.Predictive.from_hypotheses(p, [0.4, 0.3, 0.3]).most_probable().mean().values
        array([[0., 1.]])
        """
        if self.kind == "sampled":
            raise InputError(
                "most_probable() needs an exact, finite posterior; the heaviest of some sampled "
                'draws is not the MAP. Use fit.predictive(data, using="map").'
            )
        state = self._state
        weights = state.weights.shared("most_probable()")
        source = OneDraw(state.source, int(np.flatnonzero(weights == weights.max())[-1]))
        labels = state.obs, state.outcomes
        return wrap(
            Predictive, PredictiveState(source, Weights("point"), *labels, **state.metadata())
        )

    def with_prevalence(
        self, new: Mapping[Any, float], trained: Mapping[Any, float]
    ) -> "Predictive":
        """Correct each draw for a change in how common the classes are (label shift).

        This assumes that the features of each class are distributed as in training.

        Parameters
        ----------
        new, trained : mapping of outcome to float
            The classes' shares, or counts, where the model is used and where it was trained.
            Of two classes, one share is enough.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> import bayesdec as bd
        >>> balanced = bd.Predictive.from_point([[0.1, 0.9]], ["well", "ill"])
        >>> balanced.with_prevalence({"ill": 0.1}, trained={"ill": 0.5}).mean().values
        array([[0.5, 0.5]])
        """
        state = self._state
        source = ShiftedSource(state.source, *read_shift(state.outcomes, new, trained))
        return as_predictive(replace(state, source=source))

    def to_netcdf(self, path: FilePath, *, draws: bool = True) -> None:
        """Save to a netCDF file that `load` and xarray open. A failure leaves any old file whole.

        Parameters
        ----------
        path : str or path
            The file to write or replace.
        draws : bool, default True
            Without the draws, only the mean survives, which is enough for `decide`.

        Examples
        --------
        >>> import bayesdec as bd, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     bd.Predictive.from_point([[0.7, 0.3]]).to_netcdf(f"{folder}/saved.nc")
        """
        record = Record("Predictive")
        self._state.store(record, draws=draws)
        record.write(path)

    def _display(self) -> Display:
        state, weights = self._state, self._state.weights
        parts = [*state.describe(), f"outcomes {listing(state.outcomes)}"]
        return (
            f"Predictive ({weights.kind}): {', '.join(parts)}",
            None,
            list(state.source.facts.remarks),
        )


class LooPredictive(Predictive):
    """A `Predictive` of the training rows, each left out. See `Fit.loo_predictive`.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm, xarray as xr
    >>> with pm.Model() as model:
    ...     y = pm.Bernoulli("y", pm.Beta("p", 9, 9), observed=[1, 1, 0])
    >>> p = np.random.default_rng(0).beta(11, 10, size=(4, 1000))
    >>> loo = bd.Fit(model, xr.Dataset({"p": (("chain", "draw"), p)})).loo_predictive()
    >>> bool(loo.pareto_k.max() < 0.7)
    True
    """

    _built_by = "fit.loo_predictive()"

    @property
    def pareto_k(self) -> xr.DataArray:
        """PSIS's diagnostic, (obs): unreliable above 0.7, or less with under 2,200 draws.

        It is 0 where no draw dominates, so that nothing needed smoothing.
        """
        return labelled(np.asarray(self._state.pareto_k), "pareto_k", obs=self._state.obs)


def as_predictive(state: PredictiveState) -> Predictive:
    """Give a state its public face."""
    return wrap(Predictive if state.pareto_k is None else LooPredictive, state)


def read_predictive(value: Any, name: str = "predictive") -> PredictiveState:
    """Refuse anything but a Predictive, and return its state."""
    remedy = "Use fit.predictive(data), or wrap probabilities with Predictive.from_point."
    remedy = getattr(type(value), "_not_predictive", remedy)
    require_type(value, Predictive, name, remedy)
    return state_of(value)
