"""Decision: the chosen actions, and how sure they are."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_count, as_number, read_only, refuse_rows
from bayesdec._base.blocks import for_each_block
from bayesdec._base.errors import InputError, require_type
from bayesdec._base.labels import labelled, position_of, public_index
from bayesdec._base.options import require_memory
from bayesdec._base.result import Result, counted
from bayesdec._decision import draws as by_draw
from bayesdec._decision.saving import restore_choices, store_choices
from bayesdec._decision.sensitivity import cost_range
from bayesdec._decision.uncertainty import Spread, spread
from bayesdec._io.record import FilePath, Record
from bayesdec._loss.expectation import choose, mean_loss, regret, runner_up
from bayesdec._loss.matrix import BoundLoss, LossMatrix, bind_loss, unbind_loss
from bayesdec._numerics.stats import HDI_PROB
from bayesdec._predictive.predictive import Predictive, require_predictive
from bayesdec._predictive.source import systematic_resample


class Decision(Result):
    """An action for each row, with its expected loss and its uncertainty. See `decide`.

    Examples
    --------
    >>> import bayesdec as bd
    >>> loss = bd.LossMatrix([[0, 2], [8, 0]], actions=["wait", "act"])
    >>> bd.decide(bd.Predictive.from_point([[0.7, 0.3]]), loss)
    Decision (point): 1 row, mean expected loss 1.4
            rows
    action
    wait       0
    act        1
    """

    _predictive: Predictive
    _loss: BoundLoss
    _choice: np.ndarray  # (obs,) positions of actions
    _expected: np.ndarray  # (obs, action)
    _overruled: bool  # a capacity or a threshold had a say
    _spread: Spread | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("Build a Decision with bd.decide(predictive, loss).")

    @classmethod
    def _new(
        cls,
        predictive: Predictive,
        loss: BoundLoss,
        choice: np.ndarray,
        expected: np.ndarray | None = None,
        *,
        overruled: bool = False,
    ) -> Self:
        if expected is None:
            expected = mean_loss(predictive._average(), loss.values)
        self = cls.__new__(cls)
        self._predictive, self._loss, self._choice = predictive, loss, read_only(choice)
        self._expected, self._overruled, self._spread = read_only(expected), overruled, None
        return self

    @property
    def predictive(self) -> Predictive:
        """The probabilities that the decision rests on."""
        return self._predictive

    @property
    def loss(self) -> LossMatrix:
        """The loss, in the order of these rows and outcomes."""
        return unbind_loss(self._loss, self._predictive._outcomes, self._predictive._obs)

    @property
    def choice(self) -> xr.DataArray:
        """The label of the chosen action, (obs)."""
        return self._by_row(read_only(self._loss.actions.to_numpy()[self._choice]), "choice")

    @property
    def outcome_probability(self) -> xr.DataArray:
        """Class probabilities averaged over the posterior, (obs, outcome)."""
        p = self._predictive
        mean = p._average().probability
        return labelled(mean, "outcome_probability", obs=p._obs, outcome=p._outcomes)

    @property
    def expected_loss(self) -> xr.DataArray:
        """The posterior expected loss of every action, (obs, action)."""
        return self._by_action(self._expected, "expected_loss")

    @property
    def margin(self) -> xr.DataArray:
        """The best other action's expected loss minus the choice's, (obs).

        It is inf where no other action is allowed, and negative only where an abstention
        threshold overruled the cheapest action.
        """
        return self._by_row(read_only(self._runner_up()[1]), "margin")

    def uncertainty(self, *, z: float = 3.0) -> xr.Dataset:
        """Measure how sure each choice is. A point estimate cannot, and raises an error.

        Parameters
        ----------
        z : float, default 3
            How many Monte Carlo errors the margin must exceed to count as settled.

        Returns
        -------
        Dataset
            ``p_optimal`` (obs, action): the posterior probability that the action would be
            chosen, were the parameters known. ``value_of_parameters``: the expected loss that
            knowing them would save, the most that further training data can buy.
            ``value_of_outcome``: what knowing the row's class would save. ``margin_mcse``: the
            margin's Monte Carlo error, 0 for an exact posterior and inf for a single draw.
            ``settled``: whether the margin exceeds `z` such errors.

        Examples
        --------
        >>> import bayesdec as bd
        >>> p = bd.Predictive.from_hypotheses([[[0, 1]], [[1, 0]], [[1, 0]]], [0.4, 0.3, 0.3])
        >>> bd.decide(p).uncertainty().p_optimal.values
        array([[0.6, 0.4]])
        """
        z = as_number(z, "z", low=0, strict=True)
        self._predictive._require_posterior("uncertainty()")
        if self._spread is None:
            self._spread = self._measure_spread()
        margin = self._runner_up()[1]
        mcse = np.where(np.isinf(margin), 0.0, self._spread.margin_mcse)
        return xr.Dataset(
            {
                "p_optimal": self._by_action(self._spread.p_optimal.copy()),
                "value_of_parameters": self._by_row(self._spread.value_of_parameters.copy()),
                "value_of_outcome": self._by_row(self._value_of_outcome()),
                "margin_mcse": self._by_row(mcse),
                "settled": self._by_row(margin > z * mcse),
            }
        )

    def summary(self, *, hdi_prob: float = HDI_PROB, z: float = 3.0) -> pd.DataFrame:
        """Tabulate each row's choice, its expected loss, and the uncertainty of both.

        ArviZ's diagnostics take milliseconds per row; for many rows use `uncertainty`.

        Parameters
        ----------
        hdi_prob : float, default 0.94
            Mass of the highest-density interval of the choice's expected loss.
        z : float, default 3
            As in `uncertainty`.

        Returns
        -------
        DataFrame
            ``choice``, ``expected_loss``, ``margin``; unless the predictive is a point,
            ``hdi_low``, ``hdi_high`` and the choice's `uncertainty`; and for equally weighted
            sampled draws, ``ess_bulk``, ``ess_tail`` and ``r_hat`` (NaN for one chain or a
            constant loss).

        Examples
        --------
        >>> import bayesdec as bd
        >>> p = bd.Predictive.from_hypotheses([[[0.9, 0.1]], [[0.4, 0.6]]], [0.5, 0.5])
        >>> bd.decide(p).summary()[["choice", "expected_loss", "hdi_low", "hdi_high"]]
             choice  expected_loss  hdi_low  hdi_high
        obs
        0         0           0.35      0.1       0.6
        """
        hdi_prob = as_number(hdi_prob, "hdi_prob", low=0, high=1, strict=True)
        columns = self._columns()
        if self._spread is not None or self._has_spread():
            uncertainty = {str(name): v.values for name, v in self.uncertainty(z=z).items()}
            uncertainty["p_optimal"] = self._of_choice(uncertainty["p_optimal"])
            interval, diagnostics = by_draw.choice_summary(
                self._predictive._source,
                self._loss.by_outcome(self._choice),
                hdi_prob,
                sampled=self._predictive.kind == "sampled",
            )
            margin = {"margin": columns.pop("margin")}
            columns |= interval | margin | uncertainty | diagnostics
        return pd.DataFrame(columns, index=public_index(self._predictive._obs))

    def sensitivity(self, action: Hashable, outcome: Hashable | None = None) -> pd.DataFrame:
        """Find, for each row, the range of one cost over which its choice stays the same.

        Parameters
        ----------
        action : label
            The action whose loss varies.
        outcome : label, optional
            The outcome under which it varies. Omit it if the action costs the same under all.

        Returns
        -------
        DataFrame
            ``choice``, the ``cost`` now, and the ends ``low`` and ``high``, which may be infinite.

        Examples
        --------
        >>> import bayesdec as bd
        >>> loss = bd.LossMatrix.from_actions({"leave": {0: 0, 1: 30}, "cover": 2})
        >>> bd.decide(bd.Predictive.from_point([0.1, 0.05]), loss).sensitivity("leave", 1)
            choice  cost   low  high
        obs
        0    cover  30.0  20.0   inf
        1    leave  30.0  -inf  40.0
        """
        if self._overruled:
            raise InputError(
                "A capacity or a threshold shaped these choices, so no row has a range of its own. "
                "Ask a decision from bd.decide, or repeat the whole step with another cost."
            )
        p = self._predictive
        a = position_of(action, self._loss.actions, "`action`", "actions")
        k = None if outcome is None else position_of(outcome, p._outcomes, "`outcome`", "outcomes")
        ends = cost_range(p._average(), self._loss.values, self._choice, a, k)
        return pd.DataFrame({"choice": self.choice.values} | ends, index=public_index(p._obs))

    def total_loss(
        self, *, draws: int | None = None, random_seed: int | np.random.Generator | None = None
    ) -> xr.DataArray:
        """Simulate the summed loss of these choices.

        Each draw takes one value of the parameters for all rows, and then every row's
        outcome, so the spread includes the errors that rows share. For a point estimate it
        holds the outcomes' noise alone.

        Parameters
        ----------
        draws : int, optional
            The number of simulations. By default one per posterior draw, keeping the chains;
            at least 4,000 if the posterior is weighted, exact or a point.
        random_seed : int or Generator, optional
            Seeds the simulation.

        Returns
        -------
        DataArray (chain, draw)

        Examples
        --------
        >>> import bayesdec as bd
        >>> decision = bd.decide(bd.Predictive.from_point([[0.75, 0.25]] * 100))
        >>> round(float(decision.total_loss(random_seed=0).mean()))
        25
        """
        predictive, rng = self._predictive, np.random.default_rng(random_seed)
        predictive._require_shared_posterior("total_loss()")
        source = predictive._source
        if draws is not None or source.weighted or predictive.kind != "sampled":
            size = max(by_draw.RESAMPLED_DRAWS, source.n_sample)
            size = size if draws is None else as_count(draws, "draws")
            source = source.take(rng.permutation(systematic_resample(predictive._weights(), size)))
        total = by_draw.simulate_total(source, self._loss.by_outcome(self._choice), rng)
        return labelled(
            total.reshape(source.n_chain, source.n_draw),
            "total_loss",
            chain=np.arange(source.n_chain),
            draw=np.arange(source.n_draw),
        )

    def to_dataframe(self) -> pd.DataFrame:
        """Tabulate the choices, without another pass over the draws.

        Returns
        -------
        DataFrame
            ``choice``, its ``expected_loss`` and ``margin``, a ``probability[outcome]`` for
            each outcome and an ``expected_loss[action]`` for each action.

        Examples
        --------
        >>> import bayesdec as bd
        >>> table = bd.decide(bd.Predictive.from_point([[0.7, 0.3]], ["a", "b"])).to_dataframe()
        >>> list(table)[:5]
        ['choice', 'expected_loss', 'margin', 'probability[a]', 'probability[b]']
        """
        p = self._predictive
        columns = self._columns()
        columns |= spread_columns("probability", p._outcomes, p._average().probability)
        columns |= spread_columns("expected_loss", self._loss.actions, self._expected)
        return pd.DataFrame(columns, index=public_index(p._obs))

    def to_datatree(self) -> xr.DataTree:
        """Lay out the draws for ``az.summary`` and ArviZ's plots.

        On ArviZ 0.23, pass the result through ``az.from_datatree`` first. ArviZ ignores
        weights, so weighted draws are resampled into one chain of equal weights.

        Returns
        -------
        DataTree
            ``posterior`` holds ``outcome_probability`` and ``expected_loss`` for every draw;
            ``constant_data`` holds ``choice`` and ``margin``.

        Examples
        --------
        >>> import bayesdec as bd
        >>> p = bd.Predictive.from_draws([[[0.9, 0.1]], [[0.4, 0.6]]])
        >>> bd.decide(p).to_datatree().posterior["expected_loss"].dims
        ('chain', 'draw', 'obs', 'action')
        """
        predictive, loss = self._predictive, self._loss
        predictive._require_posterior("to_datatree()")
        source = predictive._source
        n_chain, n_draw = by_draw.even_shape(source)
        widths = (source.n_outcome, len(loss.actions))
        require_memory(
            8.0 * n_chain * n_draw * source.n_obs * sum(widths),
            f"{counted(n_chain * n_draw, 'draw')} of {counted(source.n_obs, 'row')}",
            "Use summary() or uncertainty(), which work in blocks, or decide on fewer rows.",
        )
        p, expected = (np.empty((source.n_obs, width, n_chain * n_draw)) for width in widths)

        def work(rows: slice) -> None:
            block = by_draw.even_block(source, rows)
            p[rows] = block.probabilities()
            expected[rows] = by_draw.block_loss(block, loss.of(rows))

        def variable(values: np.ndarray, **last: pd.Index) -> xr.DataArray:
            values = values.reshape(*values.shape[:2], n_chain, n_draw).transpose(2, 3, 0, 1)
            chain, draw = np.arange(n_chain), np.arange(n_draw)
            return labelled(values, chain=chain, draw=draw, obs=predictive._obs, **last)

        for_each_block(source, work, "Computing draws")
        posterior = {
            "outcome_probability": variable(p, outcome=predictive._outcomes),
            "expected_loss": variable(expected, action=loss.actions),
        }
        constant = {"choice": self.choice, "margin": self.margin}
        return xr.DataTree.from_dict(
            {"posterior": xr.Dataset(posterior), "constant_data": xr.Dataset(constant)}
        )

    def to_netcdf(self, path: FilePath, *, draws: bool = False) -> None:
        """Save to a netCDF file that `load` and xarray open. A failure leaves any old file whole.

        Parameters
        ----------
        path : str or path
            The file to write or replace.
        draws : bool, default False
            Also save every draw. The choices, the loss and `uncertainty` survive without them;
            `total_loss`, `to_datatree` and the intervals of `summary` do not.

        Examples
        --------
        >>> import bayesdec as bd, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     bd.decide(bd.Predictive.from_point([[0.7, 0.3]])).to_netcdf(f"{folder}/saved.nc")
        """
        record = Record("Decision")
        self._store(record, draws=draws)
        record.write(path)

    def _store(self, record: Record, *, draws: bool) -> None:
        self._predictive._store(record, draws=draws)
        if self._spread is None and self._has_spread():
            self._spread = self._measure_spread()
        store_choices(record, self._loss, self._choice, self._expected, self._spread)
        record.meta["overruled"] = self._overruled

    @classmethod
    def _restore(cls, record: Record, predictive: Predictive) -> Self:
        loss, choice, expected, spread = restore_choices(record)
        self = cls._new(predictive, loss, choice, expected, overruled=record.meta["overruled"])
        self._spread = spread
        return self

    def _has_spread(self) -> bool:
        return self._predictive.kind != "point" and self._predictive._source.has_draws

    def _measure_spread(self) -> Spread:
        predictive, rival = self._predictive, self._runner_up()[0]
        sampled = predictive.kind == "sampled" and not predictive._source.closed_form
        return spread(predictive._source, self._loss, self._choice, rival, sampled=sampled)

    def _runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        rival, margin = runner_up(self._expected, self._choice)
        if not self._overruled:
            # A row is tied if listing the actions backwards changes its choice.
            p, loss = self._predictive, self._loss
            rounding = (p._source.rounding, loss.rounding)
            first = choose(p._average(), loss.values[..., ::-1], self._expected[:, ::-1], rounding)
            margin[first != len(loss.actions) - 1 - self._choice] = 0
        return rival, margin

    def _value_of_outcome(self) -> np.ndarray:
        return self._of_choice(mean_loss(self._predictive._average(), regret(self._loss.values)))

    def _of_choice(self, by_action: np.ndarray) -> np.ndarray:
        return by_action[np.arange(len(self._choice)), self._choice]

    def _columns(self) -> dict[str, Any]:
        return {
            "choice": self.choice.values,
            "expected_loss": self._of_choice(self._expected),
            "margin": self.margin.values,
        }

    def _by_row(self, values: np.ndarray, name: str | None = None) -> xr.DataArray:
        return labelled(values, name, obs=self._predictive._obs)

    def _by_action(self, values: np.ndarray, name: str | None = None) -> xr.DataArray:
        return labelled(values, name, obs=self._predictive._obs, action=self._loss.actions)

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        n_obs, actions = len(self._choice), self._loss.actions
        title = f"{type(self).__name__} ({self._predictive.kind}): {counted(n_obs, 'row')}"
        if n_obs:
            title += f", mean expected loss {self._of_choice(self._expected).mean():.4g}"
        counts = np.bincount(self._choice, minlength=len(actions))
        return title, pd.DataFrame({"rows": counts}, index=actions.rename("action")), []


def decide(predictive: Predictive, loss: LossMatrix | None = None) -> Decision:
    """Choose, for each row, the action of least posterior expected loss.

    Ties go to the action listed last. Expected losses that differ only by the rounding of
    the inputs' dtype are tied.

    Parameters
    ----------
    predictive : Predictive
        Class probabilities of the rows.
    loss : LossMatrix, optional
        Must cover exactly the predictive's outcomes. By default the 0-1 loss, which chooses
        the most probable class.

    Returns
    -------
    Decision

    Examples
    --------
    A 10% chance of frost justifies covering the vines:

    >>> import bayesdec as bd
    >>> forecast = bd.Predictive.from_point([[0.9, 0.1]], ["mild", "frost"])
    >>> loss = bd.LossMatrix.from_actions({"leave": {"mild": 0, "frost": 30}, "cover": 2})
    >>> bd.decide(forecast, loss).choice.item()
    'cover'
    """
    require_predictive(predictive)
    return decide_bound(predictive, bind_loss(loss, predictive._outcomes, predictive._obs))


def decide_bound(predictive: Predictive, loss: BoundLoss) -> Decision:
    """Decide under a loss that is already matched to the predictive."""
    average = predictive._average()
    expected = mean_loss(average, loss.values)
    if np.isinf(expected).any():
        refuse_rows(
            np.isinf(expected).all(axis=1),
            predictive._obs,
            "Every action is forbidden (its expected loss is inf)",
            "Allow at least one, for example with loss.with_reject(cost).",
        )
    choice = choose(average, loss.values, expected, (predictive._source.rounding, loss.rounding))
    return Decision._new(predictive, loss, choice, expected)


def spread_columns(name: Hashable, labels: pd.Index, values: np.ndarray) -> dict[str, np.ndarray]:
    """Turn an array (obs, label) into table columns ``name[label]``."""
    show = str if len(set(map(str, labels))) == len(labels) else repr
    return {f"{name}[{show(label)}]": values[:, i] for i, label in enumerate(labels)}


def require_decision(value: object, name: str = "decision") -> None:
    """Refuse anything but a Decision."""
    require_type(value, Decision, name, "Make one with bd.decide(predictive, loss).")
