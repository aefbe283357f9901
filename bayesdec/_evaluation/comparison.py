"""Comparing the decisions that several predictives lead to."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._base.errors import InputError
from bayesdec._base.labels import label_index, plain, public_index, spread_columns
from bayesdec._base.result import Result, state_of
from bayesdec._decision.choices import Choices, make_choices
from bayesdec._decision.decision import Decision
from bayesdec._evaluation.score import (
    Judged,
    Score,
    extent,
    losses_by_outcome,
    outcome_variance,
    read_observed,
    require_rows,
)
from bayesdec._loss.matrix import LossMatrix, bind_loss
from bayesdec._numerics.ties import last_least
from bayesdec._predictive.alignment import order_like
from bayesdec._predictive.cases import Cases
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.predictive import Predictive, read_predictive

_NOISE = 0.05  # a paired difference with a larger two-sided p-value is within noise
_FAR = 3.0  # standard deviations between realised and expected loss that count as far


@dataclass(frozen=True, eq=False)
class Compared:
    """Several candidates' decisions, and the table that sets them side by side."""

    decisions: dict[Hashable, Decision]
    reference: Hashable
    choices: dict[Hashable, np.ndarray]  # in the reference's order of rows, the baseline last
    cases: Cases | None  # what was observed, in that order
    judged: dict[Hashable, Cases]  # the same, in each candidate's own order
    table: pd.DataFrame

    @property
    def lead(self) -> Choices:
        """The reference's choices."""
        return state_of(self.decisions[self.reference])


class Comparison(Result[Compared]):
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

    _built_by = "bd.compare(candidates, loss)"

    @property
    def table(self) -> pd.DataFrame:
        """A line for each candidate, and one for the best action taken for every row."""
        return self._state.table.copy()

    @property
    def reference(self) -> Hashable:
        """The name of the candidate that the others are measured against."""
        return self._state.reference

    @property
    def decisions(self) -> Mapping[Hashable, Decision]:
        """Each candidate's Decision, by name."""
        return MappingProxyType(self._state.decisions)

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows on which the candidates differ.

        It has each candidate's choice, the observed outcome if given, and the reference's
        probabilities and margin.
        """
        state, prediction = self._state, self._state.lead.prediction
        choices = np.array([state.choices[name] for name in state.decisions])
        labels = state.lead.loss.actions.to_numpy()[choices]
        columns: dict[Any, np.ndarray] = dict(zip(state.decisions, labels, strict=True))
        extra = {} if state.cases is None else _observed_columns(prediction, state.cases)
        extra |= spread_columns(
            "probability", prediction.outcomes, prediction.average().probability
        )
        extra["margin"] = state.lead.runner_up()[1]
        for name, values in extra.items():
            while name in columns:  # a candidate has taken it
                name += " (reference)"
            columns[name] = values
        differ = (choices != choices[0]).any(axis=0)
        return pd.DataFrame(columns, index=public_index(prediction.obs))[differ]

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        state, reference = self._state, self._state.reference
        rows = extent(state.lead.prediction, state.cases)
        title = f"Comparison on {rows} (means per row; reference: {reference})"
        if state.cases is None:
            note = f"Expected losses take {reference} as the truth; pass `observed` to test it."
            return title, state.table, [note]
        notes = [
            _verdict(name, reference, line, state.lead, state.choices[name], state.cases)
            for name, line in state.table.iterrows()
            if name != reference
        ]
        return title, state.table, notes + _surprise(reference, state.lead, state.cases)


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
    observed : array_like of shape (obs,) or DataFrame, optional
        Outcome labels, or a table of their counts, as in `evaluate`.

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
    predictions = _read_candidates(candidates)
    reference = "bayes" if "bayes" in predictions else next(iter(predictions))
    lead = predictions[reference]
    require_rows(lead)
    bound = bind_loss(loss, lead.outcomes, lead.obs)
    cases = None if observed is None else read_observed(lead, observed)
    trials = np.ones(lead.n_obs) if cases is None else cases.sum_by_row(lead.n_obs)

    decisions, choices, judged, scores = {}, {}, {}, {}
    for name, other in predictions.items():
        rows, outcomes = order_like(other, lead, f"Candidate {name!r}")
        # An unlabelled loss follows the reference's order, and is permuted for the others.
        own_rows = rows if isinstance(rows, slice) else np.argsort(rows)
        own_loss = replace(bound, values=bound.of(own_rows)[:, np.argsort(outcomes)])
        own = make_choices(candidates[name], own_loss)
        decisions[name], choices[name] = Decision(own), own.choice[rows]
        if cases is not None:
            judged[name] = cases.reordered(rows, outcomes)
            score = Score(Judged(own, judged[name]))
            scores[name] = {"log_loss": score.log_loss, "brier": score.brier}

    chosen = state_of(decisions[reference])
    baseline, choice = _best_single_action(chosen, trials, candidates)
    choices[baseline] = choice
    lines = [_line(chosen, choices[name], trials, cases) | scores.get(name, {}) for name in choices]
    table = pd.DataFrame(lines, index=label_index(choices))
    return Comparison(Compared(decisions, reference, choices, cases, judged, table))


def _read_candidates(candidates: Any) -> dict[Hashable, Prediction]:
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError(
            "`candidates` must be a non-empty mapping from names to Predictives, such as "
            f"fit.candidates(data); got {type(candidates).__name__}."
        )
    return {name: read_predictive(one, f"candidates[{name!r}]") for name, one in candidates.items()}


def _observed_columns(prediction: Prediction, cases: Cases) -> dict[str, np.ndarray]:
    if np.array_equal(cases.row, np.arange(prediction.n_obs)) and cases.total == prediction.n_obs:
        return {"observed": prediction.outcomes.to_numpy()[cases.outcome]}
    counts = np.zeros((prediction.n_obs, prediction.n_outcome), np.int64)
    counts[cases.row, cases.outcome] = cases.count
    return spread_columns("observed", prediction.outcomes, counts)


def _mean(by_row: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Average over the trials; a row without any counts for nothing, even if it is infinite."""
    return trials[trials > 0] @ by_row[trials > 0] / trials.sum()


def _best_single_action(
    lead: Choices, trials: np.ndarray, taken: Mapping
) -> tuple[str, np.ndarray]:
    action = int(last_least(_mean(lead.expected, trials)))
    name = f"always {plain(lead.loss.actions[action])}"
    while name in taken:
        name += " (baseline)"
    return name, np.full(len(lead.choice), action)


def _line(
    lead: Choices, choice: np.ndarray, trials: np.ndarray, cases: Cases | None
) -> dict[str, float]:
    expected = float(_mean(lead.expected[np.arange(len(choice)), choice], trials))
    line = {"expected_loss": expected, "n_differ": int(trials @ (choice != lead.choice))}
    if cases is None:
        return line
    realized, base = lead.realized(cases, choice), lead.realized(cases)
    with np.errstate(invalid="ignore"):
        difference = np.where(realized == base, 0.0, realized - base)
        mean = cases.mean(difference)
        if not difference.any():
            error = 0.0
        elif cases.total == 1 or np.isinf(difference).any():
            error = np.inf
        else:
            error = np.sqrt(cases.mean((difference - mean) ** 2) / (cases.total - 1))
    return line | {"realized_loss": cases.mean(realized), "loss_diff": mean, "loss_diff_se": error}


def _verdict(
    name: Hashable,
    reference: Hashable,
    line: pd.Series,
    lead: Choices,
    choice: np.ndarray,
    cases: Cases,
) -> str:
    from scipy.special import stdtrit

    n_obs = cases.total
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
        by_outcome = losses_by_outcome(lead, choice) - losses_by_outcome(lead)
    chance = _chance_error(lead, by_outcome, cases)
    if chance > 2 * error and abs(difference) < 2 * chance:
        return f"{verdict}, but rare, costly outcomes could have moved that by ± {chance:.2g}."
    return f"{verdict}."


def _chance_error(lead: Choices, by_outcome: np.ndarray, cases: Cases) -> float:
    """Return the sd of the mean of a quantity (obs, outcome), were outcomes drawn as forecast."""
    variance = outcome_variance(lead.prediction, by_outcome)[cases.row]
    return float(np.sqrt(cases.mean(variance) / cases.total))


def _surprise(name: Hashable, lead: Choices, cases: Cases) -> list[str]:
    """Say if the realised loss lies far from the model's own expectation."""
    expected = cases.mean(lead.of_choice(lead.expected)[cases.row])
    sd = _chance_error(lead, losses_by_outcome(lead), cases)
    realized = cases.mean(lead.realized(cases))
    if abs(realized - expected) <= _FAR * sd + 1e-12 * abs(expected):
        return []
    return [
        f"The realised loss of {name}, {realized:.3g}, is far from the {expected:.3g} ± "
        f"{sd:.2g} that it expected. Check the labels' order, the model's calibration, and "
        "whether these rows resemble the training data."
    ]
