"""Predictive: class probabilities for every draw and row."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._base.arrays import read_only, refuse_rows
from bayesdec._base.blocks import for_each_block
from bayesdec._base.errors import InputError, listing, require_type
from bayesdec._base.labels import labelled, public_index, row_index
from bayesdec._base.options import require_memory
from bayesdec._base.result import Result, counted
from bayesdec._io.record import FilePath, Record
from bayesdec._predictive.averaging import Average, average
from bayesdec._predictive.draws_input import array_source, read_draws, read_point
from bayesdec._predictive.prevalence import ShiftedSource
from bayesdec._predictive.saving import StoredSource, store_source
from bayesdec._predictive.source import Source

Kind = Literal["sampled", "exact", "point"]
Labels: TypeAlias = Sequence[Hashable] | np.ndarray | pd.Index


class Predictive(Result):
    """Class probabilities for some rows, under each value that the parameters may have.

    Get one from `Fit.predictive`, an estimator, or a ``from_*`` constructor. It is lazy and
    works in blocks of rows, so it never holds draws × rows unless it was given them.

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.Predictive.from_draws([[[0.9, 0.1]], [[0.5, 0.5]]], ["mild", "frost"])
    Predictive (sampled): 1 row, 1 chain of 2 draws, outcomes ['mild', 'frost']
    """

    _source: Source
    _outcomes: pd.Index
    _obs: pd.Index
    _kind: Kind
    _hypotheses: pd.Index | None  # labels of an exact posterior's draws
    _mean: Average | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError(
            "Build a Predictive with fit.predictive(...), or with Predictive.from_draws, "
            "from_logits, from_hypotheses or from_point."
        )

    @classmethod
    def _new(
        cls,
        source: Source,
        outcomes: pd.Index,
        obs: pd.Index,
        kind: Kind,
        hypotheses: pd.Index | None = None,
    ) -> Self:
        self = cls.__new__(cls)
        self._source, self._outcomes, self._obs = source, outcomes, obs
        self._kind, self._hypotheses, self._mean = kind, hypotheses, None
        return self

    @staticmethod
    def from_draws(
        p: ArrayLike, outcomes: Labels | None = None, weights: ArrayLike | None = None
    ) -> "Predictive":
        """Wrap posterior draws of class probabilities.

        Parameters
        ----------
        p : array_like of shape (draw, obs, outcome) or (chain, draw, obs, outcome)
            Sums within 0.005 per class of 1 are renormalised; others are refused. A binary
            model's P(class 1) may come alone, as (draw, obs) or with a last axis of length
            one. A DataArray may have its own names for rows and outcomes, in any order.
        outcomes : sequence, optional
            Class labels. By default the DataArray's, or 0 … K-1.
        weights : array_like, optional
            Non-negative, one per draw, or with a further last axis for one per draw and row.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.Predictive.from_draws([[[0.9, 0.1]], [[0.5, 0.5]]], weights=[3, 1]).mean().values
        array([[0.8, 0.2]])
        """
        return Predictive._new(*array_source(read_draws(p, "`p`"), outcomes, weights), "sampled")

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
        draws = read_draws(z, "`z`", logits=True)
        return Predictive._new(*array_source(draws, outcomes, weights, logits=True), "sampled")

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
        draws = read_draws(p, "`p`")
        if len(draws.values) != 1:
            raise InputError(
                f"`p` must have shape (hypothesis, obs, outcome), got {draws.values.shape}."
            )
        names = next((own for own in (*draws.samples, row_index(weights)) if own is not None), None)
        return Predictive._new(*array_source(draws, outcomes, weights), "exact", names)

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
        return Predictive._new(*array_source(read_point(p), outcomes, None), "point")

    @property
    def kind(self) -> Kind:
        """``"sampled"`` (has Monte Carlo error), ``"exact"`` or ``"point"`` (a plug-in)."""
        return self._kind

    @property
    def outcomes(self) -> list[Hashable]:
        """The class labels, in order."""
        return list(self._outcomes)

    @property
    def obs(self) -> pd.Index:
        """The row labels."""
        return public_index(self._obs)

    @property
    def sizes(self) -> dict[str, int]:
        """The lengths of ``chain``, ``draw``, ``obs`` and ``outcome``."""
        s = self._source
        return {"chain": s.n_chain, "draw": s.n_draw, "obs": s.n_obs, "outcome": s.n_outcome}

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
        mean = self._average().probability.copy()
        return labelled(mean, "outcome_probability", obs=self._obs, outcome=self._outcomes)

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
        source, p = self._source, self._materialize().transpose(2, 0, 1)
        shape = (source.n_chain, source.n_draw)
        draws = labelled(
            p.reshape(*shape, *p.shape[1:]),
            "outcome_probability",
            chain=np.arange(source.n_chain),
            draw=np.arange(source.n_draw),
            obs=self._obs,
            outcome=self._outcomes,
        )
        if source.row_weighted:
            weight = self._row_weights().T.reshape(*shape, source.n_obs)
            return draws.assign_coords(weight=(("chain", "draw", "obs"), weight))
        if source.weighted:
            return draws.assign_coords(weight=(("chain", "draw"), self._weights().reshape(shape)))
        return draws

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
        if self._kind == "sampled":
            raise InputError(
                "most_probable() needs an exact, finite posterior; the heaviest of some sampled "
                'draws is not the MAP. Use fit.predictive(data, using="map").'
            )
        self._require_shared_posterior("most_probable()")
        weights = self._weights()
        heaviest = np.flatnonzero(weights == weights.max())[-1:]
        return Predictive._new(self._source.take(heaviest), self._outcomes, self._obs, "point")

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
        source = ShiftedSource(self._source, self._outcomes, new, trained)
        return Predictive._new(source, self._outcomes, self._obs, self._kind, self._hypotheses)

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
        self._store(record, draws=draws)
        record.write(path)

    def _store(self, record: Record, *, draws: bool) -> None:
        record.meta["kind"] = self._kind
        record.put_axis("obs", self._obs)
        record.put_axis("outcome", self._outcomes)
        record.put_axis("sample", self._hypotheses)
        for name, values in self._average()._asdict().items():
            record.put(name, values, "obs", "outcome")
        source = self._source
        store_source(source, record, draws=source.has_draws and (draws or source.n_sample == 1))

    @classmethod
    def _restore(cls, record: Record) -> Self:
        outcomes, obs, hypotheses = map(record.axis, ("outcome", "obs", "sample"))
        self = cls._new(StoredSource(record), outcomes, obs, record.meta["kind"], hypotheses)
        self._mean = Average(*(read_only(record[name]) for name in Average._fields))
        return self

    def _average(self) -> Average:
        """Return the cached mean. Every tool calls it first, so no invalid draw gets past."""
        if self._mean is None:
            mean = average(self._source)
            refuse_rows(
                np.isnan(mean.probability),
                self._obs,
                "The model gives no valid probabilities (NaN)",
                "Check these rows' inputs against what the model computes from them, such as a "
                "logarithm of a negative number, and check that cutpoints are ordered.",
            )
            self._mean = Average(*map(read_only, mean))
        return self._mean

    def _materialize(self, *, logs: bool = False) -> np.ndarray:
        """Return all probabilities, or their logs, as (obs, outcome, sample)."""
        source = self._source
        require_memory(
            8.0 * source.n_sample * source.n_obs * (source.n_outcome + source.row_weighted),
            f"{counted(source.n_sample, 'draw')} of {counted(source.n_obs, 'row')}",
            "Ask for fewer rows; mean(), bd.decide() and uncertainty() work in blocks.",
        )
        self._average()
        p = np.empty((source.n_obs, source.n_outcome, source.n_sample))

        def work(rows: slice) -> None:
            block = source.block(rows)
            p[rows] = block.log_probabilities() if logs else block.probabilities()

        for_each_block(source, work, "Computing draws")
        return p

    def _row_weights(self) -> np.ndarray:
        """Return each row's own weights, (obs, sample)."""
        weights = np.empty((self._source.n_obs, self._source.n_sample))

        def work(rows: slice) -> None:
            weights[rows] = self._source.block(rows).weights()

        for_each_block(self._source, work, "Computing weights")
        return weights

    def _weights(self) -> np.ndarray:
        """Return the weights that all rows share."""
        source = self._source
        if source.log_weights is None:
            return np.full(source.n_sample, 1 / source.n_sample)
        return np.exp(source.log_weights[0])

    def _require_shared_posterior(self, what: str) -> None:
        if self._source.row_weighted:
            raise InputError(
                f"{what} needs one posterior that all rows share, but here each row weights the "
                "draws differently (leave-one-out, a generative classifier, or per-row weights). "
                "Per-row results and their sums, such as the expected loss, remain valid."
            )

    def _require_posterior(self, what: str) -> None:
        if self._kind == "point":
            raise InputError(
                f"{what} needs a posterior, but a point estimate has no parameter uncertainty "
                'to report, which is not the same as certainty. Use using="bayes", or '
                "Predictive.from_draws."
            )

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        source = self._source
        weighted = "weighted " * source.weighted
        draws = {
            "sampled": f"{counted(source.n_chain, 'chain')} of "
            f"{counted(source.n_draw, weighted + 'draw')}, ",
            "exact": f"{source.n_sample:,} hypotheses, ",
            "point": "",
        }[self._kind]
        rows = counted(source.n_obs, "row")
        title = f"Predictive ({self._kind}): {rows}, {draws}outcomes {listing(self._outcomes)}"
        return title, None, []


def require_predictive(value: object, name: str = "predictive") -> None:
    """Refuse anything but a Predictive."""
    remedy = "Use fit.predictive(data), or wrap probabilities with Predictive.from_point."
    if hasattr(value, "choice"):
        remedy = "Pass its .predictive, or judge the decision as it stands with bd.evaluate."
    require_type(value, Predictive, name, remedy)
