"""Whether a difference in realised loss could be chance, and the sentences that say so."""

from collections.abc import Hashable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.result import state_of
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.state import DecisionState
from bayesdec._evaluation.logged import as_taken
from bayesdec._predictions.cases import Cases
from bayesdec._predictions.state import Part

_NOISE = 0.05  # a paired difference with a larger two-sided p-value is within noise
_FAR = 3.0  # standard deviations between realised and expected loss that count as far
_ROWS = 1024  # that a thread sums at a time
_FEWEST = 1000  # outcomes that are simulated for a row


class Verdict(NamedTuple):
    """What the observed outcomes say of some choices, beside the reference's."""

    finding: Literal["same", "forbidden", "noise", "rare", "more", "less"]
    chance: float = 0.0  # if "rare", how far such outcomes could have moved the mean: two sd


def judge(line: pd.Series, lead: DecisionState, choice: np.ndarray, cases: Cases) -> Verdict:
    """Tell whether a line of the table differs from the reference's by more than noise."""
    difference, error = line["loss_diff"], line["loss_diff_se"]
    if not line["n_differ"]:
        return Verdict("same")
    if not np.isfinite(difference):
        return Verdict("forbidden")
    size = cases.n_independent
    if size == 1 or abs(difference) <= scipy.special.stdtrit(size - 1, 1 - _NOISE / 2) * error:
        return Verdict("noise")
    # The paired error cannot see a costly outcome that was too rare to occur in these rows.
    chance = _chance_error(lead, cases, choice)
    if chance > 2 * error and abs(difference) < 2 * chance:
        return Verdict("rare", 2 * chance)
    return Verdict("more" if difference > 0 else "less")


def sentence(name: Hashable, reference: Hashable, line: pd.Series, verdict: Verdict) -> str:
    """Give the verdict first, and then the figures behind it."""
    gap = f"{line['loss_diff']:+.3g} ± {line['loss_diff_se']:.2g}"
    costs = f"{name} costs {'more' if line['loss_diff'] > 0 else 'less'}"
    cannot_tell = f"The data cannot tell {name} from {reference}"
    return {
        "same": f"{name} chooses as {reference} does on every row.",
        "forbidden": f"{name} or {reference} took a forbidden action, so its realised loss is "
        "infinite.",
        "noise": f"{cannot_tell}: the difference is within noise ({gap}).",
        "rare": f"{cannot_tell}: rare, costly outcomes could have moved the difference by "
        f"{verdict.chance:.3g}, and on these rows {costs} by only {abs(line['loss_diff']):.3g}.",
    }.get(verdict.finding, f"{costs} than {reference} ({gap}).")


def _chance_error(lead: DecisionState, cases: Cases, other: np.ndarray | None = None) -> float:
    """Return the sd of the mean loss, or of its difference, were outcomes drawn as forecast."""
    if lead.prediction.classes is None and not lead.prediction.source.facts.has_draws:
        return np.nan
    if (logged := cases.logged) is None:
        variance = loss_variance(lead, other, cases.weight)[cases.row]
    else:  # only the action that was taken has an outcome, which counts by its weight
        weight = logged.weight(lead.choice[cases.row])
        weight -= 0 if other is None else logged.weight(other[cases.row])
        variance = weight**2 * loss_variance(as_taken(lead, cases), None, cases.weight)[cases.row]
    return float(np.sqrt(cases.mean(variance) / cases.total))


def _posterior_error(lead: DecisionState, cases: Cases) -> float:
    """Return the posterior sd of the expected mean loss, which more rows do not average away."""
    prediction = lead.prediction
    if not (lead.is_priced and prediction.has_uncertainty and prediction.weights.are_shared):
        return 0.0
    shares = cases.sum_by_row(prediction.n_obs) / cases.total
    by_draw = np.zeros(prediction.n_sample)

    def work(blocks: list[slice]) -> np.ndarray:
        sums = np.zeros(prediction.n_sample)
        for rows in blocks:
            own = lead.loss.per_draw(Part(prediction, rows), lead.choice[rows, None])
            sums += shares[rows] @ own[:, 0]
        return sums

    prediction.add_up(by_draw, work, "Checking the expected loss", _ROWS)
    weights = prediction.weights.values()[0]
    return float(np.sqrt(weights @ (by_draw - weights @ by_draw) ** 2))


def surprise(name: Hashable, lead: DecisionState, cases: Cases) -> list[str]:
    """Say if the realised loss lies far from the model's own expectation."""
    expected = cases.mean(lead.own_expected()[cases.row])
    sd = _chance_error(lead, cases)
    realized = cases.mean(lead.realized(cases))
    gap = abs(realized - expected) - 1e-12 * abs(expected)
    if gap > _FAR * sd:  # only then is a pass over the draws worth its time
        sd = np.hypot(sd, _posterior_error(lead, cases))
    if not gap > _FAR * sd:
        return []
    suspect = (
        "the unit and scale of `observed`"
        if lead.prediction.classes is None
        else "the labels' order"
    )
    return [
        f"The realised loss of {name}, {realized:.3g}, is far from the {expected:.3g} ± "
        f"{sd:.2g} that it expected. Check {suspect}, the model's calibration, and whether "
        "these rows resemble the training data."
    ]


def mixed_units(decisions: Mapping[Hashable, Decision]) -> list[str]:
    """Say if some log losses are of probabilities, and others of densities."""
    predictions = [state_of(decision).prediction for decision in decisions.values()]
    forecasts = [
        each for each in predictions if each.classes is None and each.source.facts.has_draws
    ]
    forecasts = [
        f.under(f.domain.example, slice(0, 1)) if f.follows_action else f for f in forecasts
    ]
    if len({each.source.block(slice(0, 1)).is_discrete for each in forecasts}) < 2:
        return []
    return ["The log losses of counts and of real outcomes have different units; compare by crps."]


def loss_variance(
    state: DecisionState, other: np.ndarray | None = None, weight: np.ndarray | None = None
) -> np.ndarray:
    """Return the variance (obs,) of each choice's loss, or of its difference from another's.

    A class whose rows have a `weight` was sampled that much less, and so adds that much more.
    """
    if (loss := state.loss.as_table()) is None:
        return _simulated(state, other, weight)
    with np.errstate(invalid="ignore"):
        by_outcome = loss.by_outcome(state.choice) - (
            0 if other is None else loss.by_outcome(other)
        )
    return _variance(
        by_outcome, state.prediction.average().probability, 1.0 if weight is None else weight
    )


def _simulated(
    state: DecisionState, other: np.ndarray | None, weight: np.ndarray | None
) -> np.ndarray:
    prediction, rng = state.prediction, np.random.default_rng(0)
    repeats = -(-_FEWEST // prediction.n_sample)
    draws = np.tile(np.arange(prediction.n_sample), repeats)

    def variance(rows: slice) -> np.ndarray:
        weights = prediction.weights.of(rows).values()[:, draws] / repeats
        outcome = prediction.source.block(rows, draws).simulate(rng)
        heaviest = np.take_along_axis(outcome, weights.argmax(axis=1)[:, None], axis=1)
        outcome = np.where(weights > 0, outcome, heaviest)  # the others may be undefined
        losses = state.loss.realized(outcome, rows, state.choice[rows], draws)
        if other is not None:
            losses = losses - state.loss.realized(outcome, rows, other[rows], draws)
        return _variance(losses, weights, 1.0 if weight is None else weight[outcome])

    return prediction.collect(
        variance, description="Simulating outcomes", n_sample=len(draws), is_seeded=True
    )


def _variance(values: np.ndarray, p: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    values = np.where(np.isfinite(values), values, 0.0)
    return (weight * p * (values - (p * values).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
