"""Decision: the chosen actions, and how sure they are."""

from collections.abc import Hashable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_number, read_only
from bayesdec._core.errors import InputError, counted, require_type
from bayesdec._core.io.files import FilePath
from bayesdec._core.io.record import Record
from bayesdec._core.labels import labelled, position_of, public_index
from bayesdec._core.numerics.stats import HDI_PROB, read_hdi_prob
from bayesdec._core.result import Display, Result, state_of
from bayesdec._decisions.information.testing import read_likelihood, saving_by_test
from bayesdec._decisions.listed import ListedDecision, cost_range
from bayesdec._decisions.loss.argument import AnyLoss
from bayesdec._decisions.loss.matrices.tabular import require_tabular
from bayesdec._decisions.state import DecisionState
from bayesdec._decisions.tables import all_columns, posterior_group, summary_columns
from bayesdec._decisions.totals import simulate_total
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.responses.response import AnyPredictive


class Decision(Result[DecisionState]):
    """An action for each row, with its expected loss and its uncertainty. See `decide`.

    A decision on a `Forecast` has no `outcome_probability`, `sensitivity` or `value_of_test`. If
    the action is free (any number, rather than one from a list), it has no `margin` or
    `to_datatree` either. A decision from `decide_draws` has no `predictive` or `loss`.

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

    _built_by = "bd.decide(predictive, loss)"
    _not_predictive = "Pass the prediction that it was made from. One from decide_draws has none."

    @property
    def predictive(self) -> AnyPredictive:
        """The `Predictive`, `Forecast` or `Response` that the decision rests on."""
        return cast(AnyPredictive, self._state.require_outcome("predictive").predictive)

    @property
    def loss(self) -> AnyLoss:
        """The loss. A table of classes × actions comes as a matrix, in the order of these rows."""
        return self._state.loss.labelled(self._state.require_outcome("loss").prediction)

    @property
    def choice(self) -> xr.DataArray:
        """The label of the chosen action, or the number if the action is free, (obs)."""
        return self._labelled(read_only(self._state.labels()), "choice")

    @property
    def outcome_probability(self) -> xr.DataArray:
        """Class probabilities averaged over the posterior, (obs, outcome)."""
        prediction = self._state.require_classes("outcome_probability")
        mean = prediction.average().probability
        return labelled(
            mean, "outcome_probability", obs=prediction.obs, outcome=prediction.outcomes
        )

    @property
    def expected_loss(self) -> xr.DataArray:
        """The posterior expected loss of every action, (obs, action); of a free choice, (obs)."""
        return self._labelled(self._state.expected, "expected_loss")

    @property
    def margin(self) -> xr.DataArray:
        """The best other action's expected loss minus the choice's, (obs).

        It is inf where no other action is allowed, and negative only where an abstention
        threshold overruled the cheapest action.
        """
        return self._labelled(
            read_only(self._state.require_listed("margin").runner_up()[1]), "margin"
        )

    def uncertainty(self, *, z: float = 3.0) -> xr.Dataset:
        """Measure how sure each choice is. A point estimate cannot, and raises an error.

        Parameters
        ----------
        z : float, default 3
            How many Monte Carlo errors the margin must exceed to count as settled.

        Returns
        -------
        Dataset
            With these variables:

            - ``p_optimal`` (obs, action): the posterior probability that the action would be chosen
              if the parameters were known.
            - ``value_of_parameters``: the expected loss that knowing the parameters would save,
              which is the most that further training data can save. For an `Allocation` it is the
              row's share of that saving, and may be negative.
            - ``value_of_outcome``: what knowing the row's outcome, and any `per_draw` values, would
              save. It is absent if the action changes the outcome.
            - ``margin_mcse``: the Monte Carlo error of `margin`. It is 0 for an exact posterior,
              and inf for a single draw.
            - ``settled``: whether the margin exceeds `z` such errors.

            If the action may be any number, there are only ``value_of_parameters``,
            ``value_of_outcome`` and ``choice_mcse``, the Monte Carlo error of the choice itself.

        Examples
        --------
        >>> import bayesdec as bd
        >>> p = bd.Predictive.from_hypotheses([[[0, 1]], [[1, 0]], [[1, 0]]], [0.4, 0.3, 0.3])
        >>> bd.decide(p).uncertainty().p_optimal.values
        array([[0.6, 0.4]])
        """
        z = as_number(z, "z", low=0, strict=True)
        self._state.prediction.require_posterior("uncertainty()")
        return xr.Dataset(
            {name: self._labelled(v) for name, v in self._state.uncertainty(z).items()}
        )

    def summary(self, *, hdi_prob: float = HDI_PROB, z: float = 3.0) -> pd.DataFrame:
        """Tabulate each row's choice, its expected loss, and the uncertainty of both.

        The diagnostics take far longer than the decision; for many rows use `uncertainty`.

        Parameters
        ----------
        hdi_prob : float, default 0.94
            Mass of the highest-density interval of the choice's expected loss.
        z : float, default 3
            As in `uncertainty`.

        Returns
        -------
        DataFrame
            ``choice``, ``expected_loss``, any ``margin``; unless the predictive is a point,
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
        hdi_prob = read_hdi_prob(hdi_prob)
        return self._table(
            summary_columns(self._state, hdi_prob, as_number(z, "z", low=0, strict=True))
        )

    def sensitivity(self, action: Hashable, outcome: Hashable | None = None) -> pd.DataFrame:
        """Find, for each row, the range of one cost over which its choice stays the same.

        A cost that has `per_draw` values counts by its mean, given the outcome.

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
        state, prediction = self._by_row("sensitivity")
        a = position_of(action, state.loss.actions, "`action`", "actions")
        k = None
        if outcome is not None:
            k = position_of(outcome, prediction.outcomes, "`outcome`", "outcomes")
        table, is_flat = state.loss.mean_table(prediction)
        if k is None and not is_flat[a]:
            raise InputError(
                "This action's loss depends on the outcome. Say which, with `outcome`."
            )
        ends = cost_range(prediction.average(), table, state.choice, a, k)
        return self._table({"choice": self.choice.values} | ends)

    def value_of_test(self, likelihood: pd.DataFrame | Mapping | ArrayLike) -> xr.DataArray:
        """Find the expected loss that one test of each row would save, before acting.

        The test tells about the row's own outcome, as a scan does. It pays where this exceeds its
        price. For what more data on the parameters would save, use `value_of_information`.

        Parameters
        ----------
        likelihood : DataFrame, mapping or array_like of shape (outcome, result)
            The probability of each result, given each outcome. Outcomes are in the rows, which
            sum to 1. The result must depend on nothing else about the row.

        Returns
        -------
        DataArray (obs)
            From 0, where no result would change the choice, to the ``value_of_outcome``.

        Examples
        --------
        >>> import bayesdec as bd
        >>> loss = bd.LossMatrix.from_actions({"leave": {0: 0, 1: 30}, "cover": 2})
        >>> decision = bd.decide(bd.Predictive.from_point([0.1, 0.001]), loss)
        >>> probe = {0: {"mild": 0.8, "cold": 0.2}, 1: {"mild": 0.1, "cold": 0.9}}
        >>> decision.value_of_test(probe).values.round(2)
        array([1.16, 0.  ])
        """
        state, prediction = self._by_row("value_of_test")
        chances = read_likelihood(likelihood, prediction.outcomes)
        table = state.loss.mean_table(prediction)[0]
        saving = saving_by_test(prediction.average(), table, state.choice, chances)
        return self._labelled(saving, "value_of_test")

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
        return simulate_total(self._state, None, draws, random_seed)

    def gain(
        self,
        over: "Decision | Hashable | ArrayLike",
        *,
        draws: int | None = None,
        random_seed: int | np.random.Generator | None = None,
    ) -> xr.DataArray:
        """Simulate how much less these choices cost in total than others would.

        Both sets of choices are simulated with the same parameters and outcomes, and both are
        priced by this decision's loss and posterior. So rows on which they agree add nothing to the
        spread.

        Parameters
        ----------
        over : action, action for each row, or Decision
            What would be done otherwise. If the action sets a numeric input, a loss function
            prices any values, listed or not. Two actions' outcomes are then taken as independent,
            given the draw.
        draws, random_seed
            As in `total_loss`.

        Returns
        -------
        DataArray (chain, draw)
            The others' total loss minus this decision's.

        Examples
        --------
        >>> import bayesdec as bd
        >>> loss = bd.LossMatrix.from_actions({"leave": {0: 0, 1: 30}, "cover": 2})
        >>> decision = bd.decide(bd.Predictive.from_point([0.2, 0.01]), loss)
        >>> gain = decision.gain(over="leave", random_seed=0)
        >>> round(float(gain.mean())), round(float((gain < 0).mean()), 1)
        (4, 0.8)
        """
        return simulate_total(*self._state.beside(over, "`over`"), draws, random_seed)

    def to_dataframe(self) -> pd.DataFrame:
        """Tabulate the choices, without another pass over the draws.

        Returns
        -------
        DataFrame
            ``choice``, its ``expected_loss`` and ``margin``, a ``probability[outcome]`` for
            any classes and an ``expected_loss[action]`` for each action. A free action has
            the first two.

        Examples
        --------
        >>> import bayesdec as bd
        >>> table = bd.decide(bd.Predictive.from_point([[0.7, 0.3]], ["a", "b"])).to_dataframe()
        >>> list(table)[:5]
        ['choice', 'expected_loss', 'margin', 'probability[a]', 'probability[b]']
        """
        return self._table(all_columns(self._state))

    def to_datatree(self) -> xr.DataTree:
        """Lay out the draws for ``az.summary`` and ArviZ's plots.

        On ArviZ 0.23, pass the result through ``az.from_datatree`` first. ArviZ ignores
        weights, so weighted draws are resampled into one chain of equal weights.

        Returns
        -------
        DataTree
            ``posterior`` holds ``expected_loss`` and any ``outcome_probability`` for every draw;
            ``constant_data`` holds ``choice`` and ``margin``.

        Examples
        --------
        >>> import bayesdec as bd
        >>> p = bd.Predictive.from_draws([[[0.9, 0.1]], [[0.4, 0.6]]])
        >>> bd.decide(p).to_datatree().posterior["expected_loss"].dims
        ('chain', 'draw', 'obs', 'action')
        """
        state = self._state.require_listed("to_datatree")
        state.prediction.require_posterior("to_datatree()")
        constant = xr.Dataset({"choice": self.choice, "margin": self.margin})
        return xr.DataTree.from_dict(
            {"posterior": posterior_group(state), "constant_data": constant}
        )

    def to_netcdf(self, path: FilePath, *, draws: bool = False) -> None:
        """Save to a netCDF file that `load` and xarray open. A failure leaves any old file whole.

        Parameters
        ----------
        path : str or path
            The file to write or replace.
        draws : bool, default False
            Also save every draw. The choices, the loss and `uncertainty` survive without them;
            `total_loss`, `to_datatree` and the intervals of `summary` do not. A file holds no
            code, so those three also need the loss to be a `LossMatrix` or a built-in one, such as
            `LossFunction.squared`.

        Examples
        --------
        >>> import bayesdec as bd, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     bd.decide(bd.Predictive.from_point([[0.7, 0.3]])).to_netcdf(f"{folder}/saved.nc")
        """
        record = Record("Decision")
        self._state.store(record, draws=draws)
        record.write(path)

    def _by_row(self, member: str) -> tuple[ListedDecision, PredictiveState]:
        """Refuse all but listed actions on classes, which each row chose by itself."""
        prediction = self._state.require_classes(member)
        state = self._state.require_listed(member)
        if state.is_overruled:
            raise InputError(
                "A capacity, a budget, caution or a threshold shaped these choices, so no row has "
                f"a {member} of its own. Call it on a decision from bd.decide, in which each row "
                "chooses by itself."
            )
        return state, prediction

    def _table(self, columns: dict[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=public_index(self._state.prediction.obs))

    def _labelled(self, values: np.ndarray, name: str | None = None) -> xr.DataArray:
        action = {"action": self._state.loss.actions} if values.ndim == 2 else {}
        return labelled(values, name, obs=self._state.prediction.obs, **action)

    def _display(self) -> Display:
        state, n_obs = self._state, len(self._state.choice)
        kind = state_of(state.predictive).weights.kind
        title = f"{type(self).__name__} ({kind}): {counted(n_obs, 'row')}"
        if n_obs:
            title += f", mean expected loss {state.own_expected().mean():.4g}"
        if state.loss.is_free:
            return title, self.to_dataframe(), []
        actions = state.loss.actions.rename("action")
        counts = np.bincount(state.choice, minlength=len(actions))
        return title, pd.DataFrame({"rows": counts}, index=actions), []


def read_decision(value: Any) -> DecisionState:
    """Refuse anything but a Decision, and return its state."""
    require_type(value, Decision, "decision", "Make one with bd.decide(predictive, loss).")
    return state_of(value)


def read_tabular(value: object) -> ListedDecision:
    """Do the same for a tool that needs classes, and a table of their losses."""
    state = read_decision(value)
    require_tabular(state.loss)
    return state.require_listed("decision")
