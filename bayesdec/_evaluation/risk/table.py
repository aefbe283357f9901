"""RiskTable: the risk of each rule under each truth."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, read_only, refuse_rows
from bayesdec._core.errors import InputError, counted, listing
from bayesdec._core.io.files import FilePath
from bayesdec._core.io.record import Record
from bayesdec._core.labels import plain
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.result import Display, Result
from bayesdec._core.tables import as_table, to_pandas
from bayesdec._evaluation.risk.game import Game, admissible, solve
from bayesdec._evaluation.risk.minimax import Minimax, as_minimax
from bayesdec._evaluation.risk.truth import read_prior


@dataclass(frozen=True, eq=False)
class RiskTableState:
    """Risks (truth, rule), their labels, and their standard errors if they were simulated."""

    risk: np.ndarray
    truths: pd.Index
    rules: pd.Index
    error: np.ndarray | None = None


class RiskTable(Result[RiskTableState]):
    """The risk of each rule (columns) under each truth (rows). See also `risk_table`.

    Ties between rules go to the one listed last.

    Parameters
    ----------
    df : DataFrame or array_like of shape (truth, rule)
        Risks may be ``inf``, but not NaN.

    Examples
    --------
    >>> import bayesdec as bd, pandas as pd
    >>> table = bd.RiskTable(pd.DataFrame({"bold": [0, 8], "wary": [2, 0]}, ["calm", "storm"]))
    >>> table.bayes_rule({"calm": 0.9, "storm": 0.1}), table.minimax().weights.idxmax()
    ('bold', 'wary')
    """

    def __init__(self, df: pd.DataFrame | ArrayLike) -> None:
        self._state = _read_risks(df)

    @property
    def values(self) -> pd.DataFrame:
        """The risks."""
        return self._frame(self._state.risk)

    @property
    def standard_error(self) -> pd.DataFrame | None:
        """The Monte Carlo error of each risk, or None if the risks were not simulated."""
        return None if self._state.error is None else self._frame(self._state.error)

    def max_risk(self) -> pd.Series:
        """Find each rule's worst case.

        Returns
        -------
        Series
            By rule.

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.RiskTable([[0, 2], [8, 0]]).max_risk().tolist()
        [8.0, 2.0]
        """
        return pd.Series(self._state.risk.max(axis=0), self._state.rules, name="max_risk")

    def bayes_risk(self, prior: Any) -> pd.Series:
        """Average each rule's risk over a prior.

        Parameters
        ----------
        prior : array_like, Series, mapping, SciPy distribution, GridFit or Predictive
            Non-negative weights of the truths, which are normalised; labelled ones are matched
            by label. If the truths are parameter values, it may be a frozen SciPy
            distribution, or a mapping from each parameter to one. A grid fit, or its
            predictive, stands for its posterior.

        Returns
        -------
        Series
            By rule.

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.RiskTable([[0, 2], [8, 0]]).bayes_risk([3, 1]).tolist()
        [2.0, 1.5]
        """
        weights = read_prior(prior, self._state.truths)
        held = weights > 0
        return pd.Series(
            weights[held] @ self._state.risk[held], self._state.rules, name="bayes_risk"
        )

    def bayes_rule(self, prior: Any) -> Hashable:
        """Name the rule of least Bayes risk.

        Parameters
        ----------
        prior
            As in `bayes_risk`.

        Returns
        -------
        label

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.RiskTable([[0, 2], [8, 0]]).bayes_rule([3, 1])
        1
        """
        return self._label(last_least(self.bayes_risk(prior).to_numpy()))

    def admissible(self) -> list[Hashable]:
        """List the rules that no rule or mixture matches everywhere and beats somewhere.

        It solves up to one linear programme per rule, so it suits hundreds of rules.

        Returns
        -------
        list of labels

        Examples
        --------
        A coin toss between the first two rules beats the third:

        >>> import bayesdec as bd
        >>> bd.RiskTable([[0, 4, 3], [4, 0, 3]]).admissible()
        [0, 1]
        """
        return [self._label(j) for j in np.flatnonzero(admissible(self._state.risk))]

    def regret(self) -> "RiskTable":
        """Subtract from each risk the least that any listed rule has under that truth.

        Returns
        -------
        RiskTable
            Without standard errors.

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.RiskTable([[1, 2], [8, 5]]).regret().values.values
        array([[0., 1.],
               [3., 0.]])
        """
        least = self._state.risk.min(axis=1, keepdims=True)
        refuse_rows(
            np.isinf(least), self._state.truths, "Every risk is inf", "Regret is undefined there."
        )
        return RiskTable(self._frame(self._state.risk - least))

    def minimax(self, randomized: bool = False) -> Minimax:
        """Find the rule, or the mixture of rules, whose largest risk is least.

        Parameters
        ----------
        randomized : bool, default False
            Allow the rule to be drawn by lot, which can lower the value.

        Returns
        -------
        Minimax

        Examples
        --------
        >>> import bayesdec as bd
        >>> table = bd.RiskTable([[0, 2], [8, 0]])
        >>> table.minimax().value, round(table.minimax(randomized=True).value, 9)
        (2.0, 1.6)
        """
        allowed = np.isfinite(self._state.risk).all(axis=0)
        risk = self._state.risk if allowed.all() else np.where(allowed, self._state.risk, 0.0)
        solution = solve(
            Game(
                len(risk),
                allowed[None],
                entries=lambda t, _, a: risk[np.ix_(t, a)],
                bayes_costs=lambda prior: (prior[prior > 0] @ risk[prior > 0])[None],
                risk=lambda rule: risk[:, rule[0] > 0] @ rule[0, rule[0] > 0],
            )
        )
        if not allowed.all():  # a trace of weight everywhere lets the prior see infinite risks
            solution = solution._replace(prior=np.maximum(solution.prior, 1e-300))
        plain_rule = last_least(self._state.risk.max(axis=0))
        if not randomized or risk[:, plain_rule].max() <= solution.risk.max():
            rule = (np.arange(len(allowed)) == plain_rule).astype(float)
            solution = solution._replace(rule=rule[None], risk=risk[:, plain_rule])
        weights = pd.Series(solution.rule[0], self._state.rules, name="weight")
        return as_minimax(solution, self._state.truths, weights)

    def to_netcdf(self, path: FilePath) -> None:
        """Save to a netCDF file that `load` and xarray open. A failure leaves any old file whole.

        Parameters
        ----------
        path : str or path
            The file to write or replace.

        Examples
        --------
        >>> import bayesdec as bd, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     bd.RiskTable([[0, 2], [8, 0]]).to_netcdf(f"{folder}/saved.nc")
        """
        record = Record("RiskTable")
        record.put_axis("truth", self._state.truths)
        record.put_axis("rule", self._state.rules)
        record.put("risk", self._state.risk, "truth", "rule")
        if self._state.error is not None:
            record.put("standard_error", self._state.error, "truth", "rule")
        record.write(path)

    def _frame(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self._state.truths.copy(), self._state.rules.copy(), copy=True)

    def _label(self, position: Any) -> Hashable:
        label = self._state.rules[position]
        return tuple(map(plain, label)) if isinstance(label, tuple) else plain(label)

    def _display(self) -> Display:
        n_truths, n_rules = self._state.risk.shape
        title = f"RiskTable: {counted(n_truths, 'truth')} × {counted(n_rules, 'rule')}"
        if self._state.error is not None:
            title += f", simulated with standard errors up to {self._state.error.max():.2g}"
        return title, self.values, []


def restore_risks(record: Record) -> RiskTableState:
    """Return what `RiskTable.to_netcdf` saved."""
    error = record["standard_error"] if "standard_error" in record else None
    return RiskTableState(
        read_only(record["risk"]), record.axis("truth"), record.axis("rule"), error
    )


def _read_risks(df: object) -> RiskTableState:
    df = as_table(to_pandas(df), ("truth", "rule"))
    risk = np.array(as_floats(df, "the risk table"), dtype=float)
    if risk.ndim != 2 or not risk.size:
        raise InputError(f"A risk table must have shape (truth, rule), got {risk.shape}.")
    axes = df.axes if isinstance(df, pd.DataFrame) else map(pd.RangeIndex, risk.shape)
    truths, rules = (axis.copy(deep=True) for axis in axes)
    if not rules.is_unique:
        repeated = rules[rules.duplicated()]
        raise InputError(f"The rules {listing(repeated)} are repeated. Name each one once.")
    problem = "A risk is missing (NaN) or -inf"
    refuse_rows(~(risk > -np.inf), truths, problem, "Fill it in, or drop that rule.")
    return RiskTableState(read_only(risk), truths, rules)
