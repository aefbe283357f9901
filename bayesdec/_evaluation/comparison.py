"""Comparing the decisions that several predictives lead to."""

from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._base.errors import InputError
from bayesdec._base.labels import label_index, plain, public_index
from bayesdec._base.result import Result, counted
from bayesdec._decision.decision import Decision, decide_bound, spread_columns
from bayesdec._evaluation.score import (
    outcome_variance,
    read_observed,
    realized_losses,
    require_rows,
    score_codes,
)
from bayesdec._loss.matrix import BoundLoss, LossMatrix, bind_loss
from bayesdec._numerics.ties import last_least
from bayesdec._predictive.alignment import order_like, read_candidates
from bayesdec._predictive.predictive import Predictive

_NOISE = 0.05  # a paired difference with a larger two-sided p-value is within noise
_FAR = 3.0  # standard deviations between realised and expected loss that count as far


class Comparison(Result):
    """Several predictives' decisions, side by side. See `compare`.

    Examples
    --------
    >>> import bayesdec as bd
    >>> bayes = bd.Predictive.from_hypotheses([[[0, 1]], [[1, 0]], [[1, 0]]], [0.4, 0.3, 0.3])
    >>> bd.compare({"bayes": bayes, "map": bayes.most_probable()}).table
              expected_loss  n_differ
    bayes               0.4         0
    map                 0.6         1
    always 0            0.4         0
    """

    _decisions: dict[Hashable, Decision]
    _reference: Hashable
    _choices: dict[Hashable, np.ndarray]  # in the reference's order, the baseline last
    _codes: np.ndarray | None
    _table: pd.DataFrame

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("Build a Comparison with bd.compare(candidates, loss).")

    @property
    def table(self) -> pd.DataFrame:
        """A line for each candidate, and one for the best action taken for every row."""
        return self._table.copy()

    @property
    def reference(self) -> Hashable:
        """The name of the candidate that the others are measured against."""
        return self._reference

    @property
    def decisions(self) -> Mapping[Hashable, Decision]:
        """Each candidate's Decision, by name."""
        return MappingProxyType(self._decisions)

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows on which the candidates differ.

        It has each candidate's choice, the observed outcome if given, and the reference's
        probabilities and margin.
        """
        reference = self._decisions[self._reference]
        predictive, differ = reference._predictive, self._differ()
        actions = reference._loss.actions.to_numpy()
        columns: dict[Any, np.ndarray] = {n: actions[self._choices[n]] for n in self._decisions}
        extra = {}
        if self._codes is not None:
            extra["observed"] = predictive._outcomes.to_numpy()[self._codes]
        p = predictive._average().probability
        extra |= spread_columns("probability", predictive._outcomes, p)
        extra["margin"] = reference.margin.values
        columns |= {name: values for name, values in extra.items() if name not in columns}
        return pd.DataFrame(columns, index=public_index(predictive._obs))[differ]

    def _observed_by(self, name: Hashable) -> np.ndarray | None:
        """Return the observed labels in one candidate's own order of rows."""
        if self._codes is None:
            return None
        reference = self._decisions[self._reference]._predictive
        rows, _ = order_like(reference, self._decisions[name]._predictive, "The reference")
        return reference._outcomes.to_numpy()[self._codes[rows]]

    def _differ(self) -> np.ndarray:
        choices = np.array([self._choices[name] for name in self._decisions])
        return (choices != choices[0]).any(axis=0)

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        reference = self._decisions[self._reference]
        rows = counted(len(reference._choice), "row")
        title = f"Comparison on {rows} (means per row; reference: {self._reference})"
        if self._codes is None:
            note = (
                f"Expected losses take {self._reference} as the truth; pass `observed` to test it."
            )
            return title, self._table, [note]
        notes = [
            _verdict(name, self._reference, line, reference, self._choices[name])
            for name, line in self._table.iterrows()
            if name != self._reference
        ]
        return title, self._table, notes + _surprise(self._reference, reference, self._codes)


def compare(
    candidates: Mapping[Any, Predictive],
    loss: LossMatrix | None = None,
    observed: ArrayLike | None = None,
) -> Comparison:
    """Decide by each candidate, and compare the results.

    Parameters
    ----------
    candidates : mapping of name to Predictive
        For the same rows and outcomes, such as ``fit.candidates(data)``. The reference is
        ``"bayes"``, else the first entry.
    loss : LossMatrix, optional
        By default the 0-1 loss.
    observed : array_like of shape (obs,), optional
        Outcome labels. A Series is matched to the rows by its index.

    Returns
    -------
    Comparison
        Its ``table`` holds ``expected_loss`` (of each line's choices, under the reference)
        and ``n_differ`` (rows chosen otherwise than by the reference). With `observed` it
        adds ``realized_loss``, ``loss_diff`` (minus the reference's), ``loss_diff_se``
        (paired), ``log_loss`` and ``brier``. The last line takes for every row the one action
        that the reference expects to cost least; it forecasts nothing, so its last two
        columns are NaN.

    Examples
    --------
    >>> import bayesdec as bd
    >>> bold = bd.Predictive.from_point([[0.9, 0.1], [0.1, 0.9], [0.9, 0.1]])
    >>> wary = bd.Predictive.from_point([[0.7, 0.3], [0.3, 0.7], [0.9, 0.1]])
    >>> loss = bd.LossMatrix([[0, 2], [8, 0]])
    >>> result = bd.compare({"wary": wary, "bold": bold}, loss, observed=[1, 1, 0])
    >>> result.table[["n_differ", "realized_loss"]].round(2)
              n_differ  realized_loss
    wary             0           0.00
    bold             1           2.67
    always 1         1           0.67
    """
    candidates = read_candidates(candidates)
    lead = "bayes" if "bayes" in candidates else next(iter(candidates))
    predictive = candidates[lead]
    require_rows(predictive)
    bound = bind_loss(loss, predictive._outcomes, predictive._obs)
    codes = None if observed is None else read_observed(predictive, observed)

    decisions, choices, scores = {}, {}, {}
    for name, other in candidates.items():
        rows, outcomes = order_like(other, predictive, f"Candidate {name!r}")
        # An unlabelled loss follows the reference's order, and is permuted for the others.
        own_rows = rows if isinstance(rows, slice) else np.argsort(rows)
        own_loss = bound._replace(values=bound.of(own_rows)[:, np.argsort(outcomes)])
        decisions[name] = decide_bound(other, own_loss)
        choices[name] = decisions[name]._choice[rows]
        if codes is not None:
            score = score_codes(decisions[name], outcomes[codes][own_rows])
            scores[name] = {"log_loss": score.log_loss, "brier": score.brier}

    reference = decisions[lead]
    name, choices[name] = _best_single_action(reference, candidates)
    lines = [
        _line(reference, bound, choice, codes) | scores.get(n, {}) for n, choice in choices.items()
    ]

    result = Comparison.__new__(Comparison)
    result._decisions, result._reference = decisions, lead
    result._choices, result._codes = choices, codes
    result._table = pd.DataFrame(lines, index=label_index(choices))
    return result


def _best_single_action(reference: Decision, taken: Mapping) -> tuple[str, np.ndarray]:
    action = int(last_least(reference._expected.mean(axis=0)))
    name = f"always {plain(reference._loss.actions[action])}"
    while name in taken:
        name += " (baseline)"
    return name, np.full(len(reference._choice), action)


def _line(
    reference: Decision, loss: BoundLoss, choice: np.ndarray, codes: np.ndarray | None
) -> dict[str, float]:
    rows, same = np.arange(len(choice)), choice == reference._choice
    line = {"expected_loss": reference._expected[rows, choice].mean(), "n_differ": (~same).sum()}
    if codes is None:
        return line
    realized, base = loss.by_outcome(choice)[rows, codes], realized_losses(reference, codes)
    with np.errstate(invalid="ignore"):
        difference = np.where(realized == base, 0.0, realized - base)
        if not difference.any():
            error = 0.0
        elif len(rows) == 1 or np.isinf(difference).any():
            error = np.inf
        else:
            error = difference.std(ddof=1) / np.sqrt(len(rows))
        paired = {"loss_diff": difference.mean(), "loss_diff_se": error}
    return line | {"realized_loss": realized.mean()} | paired


def _verdict(
    name: Hashable, reference: Hashable, line: pd.Series, decision: Decision, choice: np.ndarray
) -> str:
    from scipy.special import stdtrit

    n_obs, loss = len(choice), decision._loss
    difference, error = line["loss_diff"], line["loss_diff_se"]
    if not line["n_differ"]:
        return f"{name} chooses as {reference} does on every row."
    if not np.isfinite(difference):
        return f"{name} or {reference} took a forbidden action, so its realised loss is infinite."
    gap = f"{difference:+.3g} ± {error:.2g}"
    if n_obs == 1 or abs(difference) <= stdtrit(n_obs - 1, 1 - _NOISE / 2) * error:
        return f"{name} against {reference}: the difference is within noise ({gap})."
    verdict = f"{name} costs {'more' if difference > 0 else 'less'} than {reference} ({gap})"
    # The paired error cannot see a costly outcome that was too rare to occur in these rows.
    with np.errstate(invalid="ignore"):
        by_outcome = loss.by_outcome(choice) - loss.by_outcome(decision._choice)
    chance = _chance_error(decision, by_outcome)
    if chance > 2 * error and abs(difference) < 2 * chance:
        return f"{verdict}, but rare, costly outcomes could have moved that by ± {chance:.2g}."
    return f"{verdict}."


def _chance_error(decision: Decision, by_outcome: np.ndarray) -> float:
    """Return the sd of the mean of a quantity (obs, outcome), were outcomes drawn as forecast."""
    return float(np.sqrt(outcome_variance(decision, by_outcome).sum()) / len(by_outcome))


def _surprise(name: Hashable, decision: Decision, codes: np.ndarray) -> list[str]:
    """Say if the realised loss lies far from the model's own expectation."""
    expected = decision._of_choice(decision._expected)
    sd = _chance_error(decision, decision._loss.by_outcome(decision._choice))
    realized = realized_losses(decision, codes).mean()
    if abs(realized - expected.mean()) <= _FAR * sd + 1e-12 * abs(expected.mean()):
        return []
    return [
        f"The realised loss of {name}, {realized:.3g}, is far from the {expected.mean():.3g} ± "
        f"{sd:.2g} that it expected. Check the labels' order, the model's calibration, and "
        "whether these rows resemble the training data."
    ]
