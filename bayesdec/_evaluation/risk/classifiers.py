"""The risk of fixed classifiers under known truths.

Arrays are (obs, outcome, forecast) or (obs, outcome, truth).
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_count, as_number
from bayesdec._core.blocks import progress, row_blocks
from bayesdec._core.errors import InputError, require_option
from bayesdec._core.labels import label_index
from bayesdec._core.options import require_memory
from bayesdec._core.result import state_of
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.loss.argument import AnyLoss, bind_loss
from bayesdec._decisions.loss.matrices.tabular import TabularLoss
from bayesdec._decisions.state import read_plan
from bayesdec._distributions.categorical import Categorical, Identity, Log, brier_table
from bayesdec._evaluation.risk.functions import function_risks
from bayesdec._evaluation.risk.table import RiskTable
from bayesdec._evaluation.risk.truth import read_truth, truth_labels
from bayesdec._predictions.classes.predictive import Predictive, read_predictive
from bayesdec._predictions.classes.state import PredictiveState, average_like
from bayesdec._predictions.responses.response import AnyPredictive, read_prediction
from bayesdec._predictions.source import ArraySource
from bayesdec._predictions.state import PredictionState, order_like

_PANEL = 1024  # rows × outcomes gathered for one matrix product
Criterion = TabularLoss | str


def risk_table(
    truth: AnyPredictive,
    rules: Mapping[Any, Decision | AnyPredictive] | AnyPredictive,
    loss: AnyLoss | str | None = None,
    *,
    weights: ArrayLike | None = None,
) -> RiskTable:
    """Compute each rule's expected loss under each truth, averaged over the rows.

    The rules are fixed. For procedures that are refitted on each training set, see
    `procedure_risk`.

    Parameters
    ----------
    truth : Predictive, Forecast or Response
        Each hypothesis or draw is one truth, as from ``fit.predictive(data, using=thetas)``.
    rules : mapping of name to Decision or Predictive, or Predictive
        For the same rows. A Predictive in a mapping is turned into choices by `decide`. A single
        Predictive with an exact posterior, such as a grid's, gives one rule per hypothesis:
        deciding as if that hypothesis were true. A Forecast serves in the same ways.
    loss : LossMatrix, LossFunction, "log" or "brier", optional
        By default the 0-1 loss.
    weights : array_like of shape (obs,), optional
        How often each row occurs. By default all count equally.

    Returns
    -------
    RiskTable
        The points of a grid are labelled by their parameter values.

    Examples
    --------
    >>> import bayesdec as bd
    >>> truth = bd.Predictive.from_hypotheses([[[0.9, 0.1]], [[0.3, 0.7]]], [1, 1])
    >>> bd.risk_table(truth, truth).values.values
    array([[0.1, 0.9],
           [0.7, 0.3]])
    """
    truths, share = read_truth(truth, weights)
    criterion = read_criterion(loss, truths)
    if not isinstance(criterion, Criterion):
        return RiskTable(function_risks(truths, share, rules, criterion))
    if isinstance(rules, Predictive) and rules.kind == "exact":
        names = truth_labels(state_of(rules))
        costs_of = _plug_in_costs(state_of(rules), truths, criterion)
    elif isinstance(rules, Mapping) and rules:
        names = label_index(rules)
        what = f"The costs of {len(rules):,} rules on {truths.n_obs:,} rows"
        require_memory(
            16.0 * len(rules) * truths.n_obs * truths.n_outcome, what, "Use fewer rules."
        )
        fixed = np.stack([_costs(rule, n, truths, criterion) for n, rule in rules.items()], axis=-1)

        def costs_of(rows: slice, _: Categorical) -> np.ndarray:
            return fixed[rows]

    else:
        raise InputError(
            "`rules` must be a mapping from names to Decisions or Predictives, or one exact "
            f"Predictive; got {rules!r}."
        )
    require_memory(
        24.0 * truths.n_sample * len(names) + 16.0 * _PANEL * (truths.n_sample + len(names)),
        f"A table of {truths.n_sample:,} truths × {len(names):,} rules",
        "Use a coarser grid of truths or of rules.",
    )
    risk, panel = np.zeros((truths.n_sample, len(names))), []
    with progress(truths.n_obs, "Computing risks") as bar:
        for rows in row_blocks(truths.n_obs, max(truths.n_sample, len(names)) * truths.n_outcome):
            block = truths.source.block(rows)
            costs = costs_of(rows, block)
            p = block.probabilities() * share[rows, None, None]
            panel.append((p.reshape(-1, len(risk)), costs.reshape(-1, len(names))))
            if sum(len(part) for part, _ in panel) >= _PANEL or rows.stop == truths.n_obs:
                risk += weighted_sum(*map(np.concatenate, zip(*panel, strict=True)))
                panel.clear()
            bar.update(rows.stop - rows.start)
    return RiskTable(pd.DataFrame(risk, truth_labels(truths), names, copy=False))


def _plug_in_costs(
    rules: PredictiveState, truths: PredictiveState, criterion: Criterion
) -> Callable[[slice, Categorical], np.ndarray]:
    """Return a function from rows and the truths' block to costs (obs, outcome, rule)."""
    rules.average()
    rows, outcomes = order_like(rules, truths, "`rules`")
    source = rules.source
    if not isinstance(rows, slice) or (np.diff(outcomes) != 1).any():
        source = ArraySource(Identity, rules.all_draws()[rows][:, outcomes])

    def costs_of(part: slice, block: Categorical) -> np.ndarray:
        forecasts = block if source is truths.source else source.block(part)
        return probability_costs(forecasts, criterion, part, rules.source.facts.rounding)

    return costs_of


def _costs(rule: Any, name: Hashable, truths: PredictiveState, criterion: Criterion) -> np.ndarray:
    """Return one named rule's cost (obs, outcome), in the order of the truths."""
    where = f"rules[{name!r}]"
    if isinstance(rule, Decision) and not isinstance(criterion, str):
        if (own := state_of(rule).prediction).classes is not None:
            order_like(own, truths, where)  # which refuses other classes
        return criterion.by_outcome(read_plan(truths, criterion, state_of(rule), where))
    prediction = read_predictive(rule.predictive if isinstance(rule, Decision) else rule, where)
    p, log_p = average_like(prediction, truths, where)
    by_logs = criterion == "log" or ((p == 0) & (log_p > -np.inf)).any()
    block = Log(log_p[..., None]) if by_logs else Identity(p[..., None])
    return probability_costs(block, criterion, slice(None), prediction.source.facts.rounding)[
        ..., 0
    ]


def bayes_error(
    truth: AnyPredictive, loss: AnyLoss | str | None = None, *, weights: ArrayLike | None = None
) -> float:
    """Compute the least risk that any classifier has under a known truth.

    Parameters
    ----------
    truth : Predictive, Forecast or Response
        The true distributions, as a single point.
    loss, weights
        As in `risk_table`. The default loss gives the Bayes error rate.

    Returns
    -------
    float

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.bayes_error(bd.Predictive.from_point([[0.75, 0.25], [0.5, 0.5]]))
    0.375
    """
    return float(_known_truth_risks(truth, {}, loss, weights)[0])


def excess_risk(
    truth: AnyPredictive,
    rule: Decision | AnyPredictive,
    loss: AnyLoss | str | None = None,
    *,
    weights: ArrayLike | None = None,
) -> float:
    """Compute how far a classifier's risk lies above the `bayes_error`.

    Parameters
    ----------
    truth : Predictive, Forecast or Response
        The true distributions, as a single point.
    rule : Decision or Predictive
        For the same rows.
    loss, weights
        As in `risk_table`.

    Returns
    -------
    float

    Examples
    --------
    >>> import bayesdec as bd
    >>> truth, wrong = (bd.Predictive.from_point([p]) for p in ([0.75, 0.25], [0.1, 0.9]))
    >>> bd.excess_risk(truth, wrong)
    0.5
    """
    least, own = _known_truth_risks(truth, {"rule": rule}, loss, weights)
    return max(0.0, float(own - least))


def _known_truth_risks(
    truth: AnyPredictive, rules: dict, loss: AnyLoss | str | None, weights: ArrayLike | None
) -> np.ndarray:
    n_sample = read_prediction(truth, "truth").n_sample
    if n_sample != 1:
        raise InputError(
            f"`truth` holds {n_sample:,} hypotheses, but must be one known truth. "
            "For several, bd.risk_table(truth, truth) has each one's least risk on its diagonal."
        )
    return state_of(risk_table(truth, {"oracle": truth} | rules, loss, weights=weights)).risk[0]


def cover_hart_bounds(bayes_error: float, n_outcomes: int = 2) -> tuple[float, float]:
    """Bound the nearest-neighbour rule's error rate, in the limit of unlimited training data.

    With Bayes error r and K classes it lies between r and r (2 - K r / (K - 1)).

    Parameters
    ----------
    bayes_error : float
        Between 0 and 1 - 1/K.
    n_outcomes : int, default 2
        The number of classes, K.

    Returns
    -------
    lower, upper : float

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.cover_hart_bounds(0.25)
    (0.25, 0.375)
    """
    k = as_count(n_outcomes, "n_outcomes", low=2)
    r = as_number(bayes_error, "bayes_error", low=0, high=1 - 1 / k + 1e-12)
    return r, r * (2 - k * r / (k - 1))


def read_criterion(loss: Any, truth: PredictionState) -> Any:
    """Read a `loss` that, for classes, may also be "log" or "brier"."""
    if isinstance(loss, str) and truth.has_probabilities:
        require_option(loss, ["log", "brier"], "loss")
        return loss
    return bind_loss(loss, truth)


def probability_costs(
    block: Categorical, criterion: Criterion, rows: slice, rounding: float
) -> np.ndarray:
    """Score each forecast, or the action that is best under it."""
    if isinstance(criterion, str):
        if criterion == "log":
            return -block.log_probabilities()
        return brier_table(block.probabilities(), axis=1)
    loss, (best, _) = criterion.of(rows), criterion.best_per_draw(block, rows, rounding)
    if len(loss) == 1:
        return loss[0][:, best].swapaxes(0, 1)
    return np.take_along_axis(loss, best[:, None], axis=2)


def weighted_sum(weights: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return ``weights.T @ costs`` for matrices, with 0 × inf = 0."""
    infinite = np.isinf(costs)
    if not infinite.any():
        return weights.T @ costs
    total = weights.T @ np.where(infinite, 0.0, costs)
    total[(weights > 0).T.astype(np.float32) @ infinite.astype(np.float32) > 0] = np.inf
    return total
