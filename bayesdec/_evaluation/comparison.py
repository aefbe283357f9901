"""Comparing the decisions that several predictives lead to."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.errors import InputError, recording_warnings
from bayesdec._core.labels import label_index, plain, public_index, spread_columns
from bayesdec._core.result import Display, Result, state_of, wrap
from bayesdec._decisions.deciding import make_decision
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.free import FreeDecision
from bayesdec._decisions.listed import OverruledDecision
from bayesdec._decisions.loss.argument import AnyLoss, bind_loss
from bayesdec._decisions.loss.loss import Loss, mean_over_trials
from bayesdec._decisions.state import DecisionState, read_plan
from bayesdec._evaluation.logged import Propensity, require_held_out, warn_if_thin, with_log
from bayesdec._evaluation.score import (
    Score,
    ScoreState,
    extent,
    read_observed,
    require_rows,
)
from bayesdec._evaluation.verdicts import Verdict, judge, mixed_units, sentence, surprise
from bayesdec._predictions.cases import Cases
from bayesdec._predictions.classes.prevalence import Shares, warn_if_misplaced
from bayesdec._predictions.responses.response import AnyPredictive, read_prediction
from bayesdec._predictions.state import PredictionState, order_like


@dataclass(frozen=True, eq=False)
class ComparisonState:
    """Several candidates' decisions, and the table that sets them side by side."""

    decisions: dict[Hashable, Decision]
    reference: Hashable
    choices: dict[Hashable, np.ndarray]  # in the reference's order of rows, the baseline last
    cases: Cases | None  # what was observed, in that order
    judged: dict[Hashable, Cases]  # the same, in each candidate's own order
    table: pd.DataFrame
    priced: dict[Hashable, DecisionState]  # each candidate's, under the comparison's loss
    warnings: tuple[str, ...] = ()  # the warnings that were given while comparing

    @property
    def lead(self) -> DecisionState:
        return self.priced[self.reference]

    def verdicts(self, cases: Cases) -> dict[Hashable, Verdict]:
        """Judge each line of the table but the reference's."""
        return {
            name: judge(line, self.lead, self.choices[name], cases)
            for name, line in self.table.iterrows()
            if name != self.reference
        }


class Comparison(Result[ComparisonState]):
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
        """Each candidate's Decision, by name; one that was given, as it is, with its own loss."""
        return MappingProxyType(self._state.decisions)

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows on which the candidates differ.

        It has each candidate's choice, the observed outcome if given, and the reference's
        probabilities and margin, where it has them.
        """
        state, prediction = self._state, self._state.lead.prediction
        choices = np.array([state.choices[name] for name in state.decisions])
        labels = state.lead.labels(choices)
        columns: dict[Any, np.ndarray] = dict(zip(state.decisions, labels, strict=True))
        extra = {} if state.cases is None else _observed_columns(prediction, state.cases)
        if state.cases is not None and (logged := state.cases.logged) is not None:
            taken = np.zeros(prediction.n_obs, np.intp)
            taken[state.cases.row] = logged.taken
            extra["taken"] = label_index(logged.labels).to_numpy()[taken]
        if prediction.has_probabilities:
            extra |= spread_columns(
                "probability", prediction.classes, prediction.average().probability
            )
        for name, values in (extra | state.lead.margins()).items():
            while name in columns:  # a candidate has taken it
                name += " (reference)"
            columns[name] = values
        differ = _differ(choices, choices[0]).any(axis=0)
        return pd.DataFrame(columns, index=public_index(prediction.obs))[differ]

    def _display(self) -> Display:
        state, reference = self._state, self._state.reference
        rows = extent(state.lead.prediction, state.cases)
        title = f"Comparison on {rows} (means per row; reference: {reference})"
        if state.cases is None:
            note = f"Expected losses take {reference} as the truth; pass `observed` to test it."
            return title, state.table, [note]
        lines = dict(state.table.iterrows())
        notes = [
            sentence(name, reference, lines[name], verdict)
            for name, verdict in state.verdicts(state.cases).items()
        ]
        return (
            title,
            state.table,
            notes + surprise(reference, state.lead, state.cases) + mixed_units(state.decisions),
        )


def compare(
    candidates: Mapping[Any, AnyPredictive | Decision],
    loss: AnyLoss | None = None,
    observed: ArrayLike | None = None,
    *,
    prevalence: Shares | None = None,
    groups: ArrayLike | None = None,
    taken: ArrayLike | None = None,
    propensity: Propensity | None = None,
) -> Comparison:
    """Decide by each candidate, and compare the results.

    Parameters
    ----------
    candidates : mapping of name to Predictive, Forecast, Response or Decision
        For the same rows and outcomes, such as ``fit.candidates(data)`` or
        ``fit.forecasts(data)``. The reference is ``"bayes"``, else the first entry. A Decision,
        such as an `Allocation`, keeps its choices, and `loss` prices them.
    loss : LossMatrix or LossFunction, optional
        By default that of the reference or the first Decision, and without any the 0-1 loss.
    observed : array_like of shape (obs,) or DataFrame, optional
        Outcome labels, a table of their counts, or numbers, as in `evaluate`.
    prevalence : mapping of outcome to share, optional
        As in `evaluate`. ``n_differ`` still counts the rows as they are.
    groups : array_like of shape (obs,), optional
        As in `evaluate`: ``loss_diff_se`` and the verdicts are clustered by them.
    taken, propensity : optional
        As in `evaluate`, for responses. The doubly robust scores of every candidate use the
        reference's expected losses. A candidate's ``log_loss``, and its ``brier`` or ``crps``,
        score its own prediction under the actions that were taken.

    Returns
    -------
    Comparison
        Its ``table`` has a line for each candidate. ``expected_loss`` is what the reference expects
        that candidate's choices to cost, and ``n_differ`` counts the rows in which they differ from
        the reference's.

        With `observed` it adds ``realized_loss``; ``loss_diff``, which is that loss minus the
        reference's; the paired standard error ``loss_diff_se``; ``log_loss``; and ``brier`` or, for
        forecasts, ``crps``.

        The last line is a baseline that gives every row the same action: the one that the reference
        expects to cost least. It ignores any capacity or budget. It predicts nothing, so its last
        two columns are NaN.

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
    with recording_warnings() as warnings:
        state = _compared(candidates, loss, observed, prevalence, groups, (taken, propensity))
    return wrap(Comparison, replace(state, warnings=tuple(warnings)))


def _compared(
    candidates: Mapping,
    loss: AnyLoss | None,
    observed: Any,
    prevalence: Shares | None,
    groups: ArrayLike | None,
    log: tuple[object, object],
) -> ComparisonState:
    predictives = read_candidates(candidates)
    predictions = {name: read_prediction(one) for name, one in predictives.items()}
    reference = "bayes" if "bayes" in predictions else next(iter(predictions))
    lead = predictions[reference]
    require_rows(lead)
    made = (name for name in (reference, *candidates) if isinstance(candidates[name], Decision))
    lender = next(made, None) if loss is None else None
    bound = bind_loss(loss, lead) if lender is None else _lent(candidates[lender], lender, lead)
    if observed is None and prevalence is not None:
        raise InputError("`prevalence` reweights rows by their outcomes, so it needs `observed`.")
    cases = None if observed is None else read_observed(lead, observed, prevalence, groups)
    if cases is not None:
        cases = with_log(cases, bound, *log)
    elif any(each is not None for each in log):
        raise InputError(
            "`taken` and `propensity` tell how outcomes arose, so pass `observed` too."
        )
    trials = np.ones(lead.n_obs) if cases is None else cases.sum_by_row(lead.n_obs)

    decisions, states, choices, judged, scores = {}, {}, {}, {}, {}
    for name, other in predictions.items():
        rows, outcomes = order = order_like(other, lead, f"Candidate {name!r}")
        # An unlabelled loss follows the reference's order, and is permuted for the others.
        own_loss, given = bound.moved(lead, other, order), candidates[name]
        own = _decided(given, own_loss, f"Candidate {name!r}", is_own_loss=name == lender)
        decisions[name] = given if isinstance(given, Decision) else wrap(Decision, own)
        states[name], choices[name] = own, own.choice[rows]
        if cases is not None:
            judged[name] = cases.reordered(rows, outcomes)
            if name != reference:
                warn_if_misplaced(other, judged[name], f"Candidate {name!r}")
                if cases.logged is not None:
                    require_held_out(own_loss, judged[name])
            score = wrap(Score, ScoreState(own, judged[name]))
            measures = ("log_loss", "crps" if lead.classes is None else "brier")
            scores[name] = {measure: getattr(score, measure) for measure in measures}

    chosen = states[reference]
    if chosen.is_priced:
        baseline, choices_for_all = _best_single_action(chosen, trials, candidates)
        choices[baseline] = choices_for_all
    if cases is not None:
        warn_if_thin(cases, list(choices.values()))
    expected = mean_over_trials(chosen.expected_of(np.column_stack(list(choices.values()))), trials)
    lines = [
        {"expected_loss": float(mean)} | _line(chosen, choices[name], cases) | scores.get(name, {})
        for name, mean in zip(choices, expected, strict=True)
    ]
    table = pd.DataFrame(lines, index=label_index(choices))
    return ComparisonState(decisions, reference, choices, cases, judged, table, states)


def read_candidates(candidates: object) -> dict[Hashable, AnyPredictive]:
    """Return what each candidate predicts."""
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError(
            "`candidates` must be a non-empty mapping from names to Predictives or Forecasts, such "
            f"as fit.candidates(data); got {type(candidates).__name__}."
        )
    found = {
        name: one.predictive if isinstance(one, Decision) else one
        for name, one in candidates.items()
    }
    for name, one in found.items():
        read_prediction(one, f"candidates[{name!r}]")
    return found


def _lent(decision: Decision, name: Hashable, lead: PredictionState) -> Loss:
    """Match a decision's loss to the reference."""
    state = state_of(decision)
    if not state.loss.is_available:
        raise InputError(
            f"The file of candidate {name!r} could not keep its function. Pass `loss`."
        )
    own = state_of(state.predictive)
    return state.loss.moved(own, lead, order_like(lead, own, "The reference"))


def _decided(given: Any, loss: Loss, name: str, *, is_own_loss: bool) -> DecisionState:
    """Decide by a candidate. A decision keeps its choices, even if a file kept no draws."""
    if not isinstance(given, Decision):
        return make_decision(given, loss)
    state = state_of(given)
    is_by_mean = state.prediction.classes is not None and not (loss.is_free or loss.n_draws)
    if state.prediction.source.facts.has_draws or is_by_mean:
        return make_decision(state.predictive, loss).imposed(state, name)
    if is_own_loss:
        return state
    choice = read_plan(state.prediction, loss, state, name)
    if loss.is_free:
        return FreeDecision(state.predictive, loss, choice, np.full(len(choice), np.nan))
    unknown = np.full((len(choice), len(loss.actions)), np.nan)
    return OverruledDecision(state.predictive, loss, choice, unknown)


def _observed_columns(prediction: PredictionState, cases: Cases) -> dict[str, np.ndarray]:
    if prediction.classes is None:
        return {"observed": cases.outcome}
    if np.array_equal(cases.row, np.arange(prediction.n_obs)) and cases.total == prediction.n_obs:
        return {"observed": prediction.classes.to_numpy()[cases.outcome]}
    counts = np.zeros((prediction.n_obs, len(prediction.classes)), np.int64)
    counts[cases.row, cases.outcome] = cases.count
    return spread_columns("observed", prediction.classes, counts)


def _differ(choice: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Mark different actions; free ones that differ only by rounding are the same."""
    return ~np.isclose(choice, other, rtol=1e-12, atol=0)


def _best_single_action(
    lead: DecisionState, trials: np.ndarray, candidates: Mapping
) -> tuple[str, np.ndarray]:
    action = lead.best_for_all(trials)
    label = plain(lead.labels(np.array([action]))[0])
    is_long = lead.loss.is_free or (lead.prediction.follows_action and len(str(label)) > 9)
    name = f"always {label:.6g}" if is_long and lead.loss.has_amounts else f"always {label}"
    while name in candidates:
        name += " (baseline)"
    return name, np.full(len(lead.choice), action)


def _line(lead: DecisionState, choice: np.ndarray, cases: Cases | None) -> dict[str, float]:
    differ = _differ(choice, lead.choice)
    if cases is None:
        return {"n_differ": int(differ.sum())}
    realized, base = lead.realized(cases, choice), lead.realized(cases)
    with np.errstate(invalid="ignore"):
        difference = np.where(realized == base, 0.0, realized - base)
        return {
            "n_differ": int(cases.count @ differ[cases.row]),
            "realized_loss": cases.mean(realized),
            "loss_diff": cases.mean(difference),
            "loss_diff_se": cases.error(difference) if difference.any() else 0.0,
        }
