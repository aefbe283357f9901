"""The risk of fixed classifiers under known truths."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._base.arrays import as_count, as_number
from bayesdec._base.blocks import progress, row_blocks
from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import label_index, positions
from bayesdec._base.options import require_memory
from bayesdec._decision.decision import Decision
from bayesdec._loss.matrix import LossMatrix
from bayesdec._predictive.alignment import average_like, order_like
from bayesdec._predictive.predictive import Predictive, require_predictive
from bayesdec._predictive.source import ArraySource, Block, Source
from bayesdec._risk.costs import Criterion, forecast_costs, read_criterion, weighted_sum
from bayesdec._risk.table import RiskTable
from bayesdec._risk.truth import read_truth, truth_labels

_PANEL = 1024  # rows × outcomes gathered for one matrix product


def risk_table(
    truth: Predictive,
    rules: Mapping[Any, Decision | Predictive] | Predictive,
    loss: LossMatrix | str | None = None,
    *,
    weights: ArrayLike | None = None,
) -> RiskTable:
    """Compute each classifier's expected loss under each truth, averaged over the rows.

    The rules are fixed. For procedures that are refitted on each training set, see
    `procedure_risk`.

    Parameters
    ----------
    truth : Predictive
        Each hypothesis or draw is one truth, as from ``fit.predictive(data, using=thetas)``.
    rules : mapping of name to Decision or Predictive, or Predictive
        For the same rows. A Predictive in a mapping acts by `decide`. One exact Predictive
        stands for a plug-in classifier per hypothesis.
    loss : LossMatrix, "log" or "brier", optional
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
    share = read_truth(truth, weights)
    criterion = read_criterion(loss, truth)
    if isinstance(rules, Predictive) and rules.kind == "exact":
        names, plug_ins = truth_labels(rules), _in_order(rules, truth)
    elif isinstance(rules, Mapping) and rules:
        names, plug_ins = label_index(rules), None
        fixed = np.stack([_costs(rule, n, truth, criterion) for n, rule in rules.items()], axis=-1)
    else:
        raise InputError(
            "`rules` must be a mapping from names to Decisions or Predictives, or one exact "
            f"Predictive; got {rules!r}."
        )
    source = truth._source
    require_memory(
        24.0 * source.n_sample * len(names) + 16.0 * _PANEL * (source.n_sample + len(names)),
        f"A table of {source.n_sample:,} truths × {len(names):,} rules",
        "Use a coarser grid of truths or of rules.",
    )
    risk, panel = np.zeros((source.n_sample, len(names))), []
    with progress(source.n_obs, "Computing risks") as bar:
        for rows in row_blocks(source.n_obs, max(source.n_sample, len(names)) * source.n_outcome):
            block = source.block(rows)
            if plug_ins is None:
                costs = fixed[rows]
            else:
                forecasts = block if plug_ins is source else plug_ins.block(rows)
                costs = forecast_costs(forecasts, criterion, rows, plug_ins.rounding)
            p = block.probabilities() * share[rows, None, None]
            panel.append((p.reshape(-1, len(risk)), costs.reshape(-1, len(names))))
            if sum(len(part) for part, _ in panel) >= _PANEL or rows.stop == source.n_obs:
                risk += weighted_sum(*map(np.concatenate, zip(*panel, strict=True)))
                panel.clear()
            bar.update(rows.stop - rows.start)
    return RiskTable(pd.DataFrame(risk, truth_labels(truth), names, copy=False))


def _in_order(rules: Predictive, truth: Predictive) -> Source:
    rules._average()
    rows, outcomes = order_like(rules, truth, "`rules`")
    if isinstance(rows, slice) and (np.diff(outcomes) == 1).all():
        return rules._source
    reordered = ArraySource("identity", rules._materialize()[rows][:, outcomes], 1, None)
    reordered.rounding = rules._source.rounding
    return reordered


def _costs(rule: Any, name: Any, truth: Predictive, criterion: Criterion) -> np.ndarray:
    """Return one named rule's cost (obs, outcome), in the order of the truth."""
    where = f"rules[{name!r}]"
    if isinstance(rule, Decision) and not isinstance(criterion, str):
        rows, _ = order_like(rule._predictive, truth, where)
        choice = positions(rule._loss.actions, criterion.actions)[rule._choice[rows]]
        if (choice < 0).any():
            strays = rule._loss.actions[np.unique(rule._choice[rows][choice < 0])]
            raise InputError(
                f"{where} takes the actions {listing(strays)}, but `loss` has only "
                f"{listing(criterion.actions)}. Pass a loss that prices them."
            )
        return criterion.by_outcome(choice)
    predictive = rule._predictive if isinstance(rule, Decision) else rule
    require_predictive(predictive, where)
    p, log_p = average_like(predictive, truth, where)
    by_logs = criterion == "log" or ((p == 0) & (log_p > -np.inf)).any()
    block = Block("log", log_p[..., None]) if by_logs else Block("identity", p[..., None])
    return forecast_costs(block, criterion, slice(None), predictive._source.rounding)[..., 0]


def bayes_error(
    truth: Predictive, loss: LossMatrix | str | None = None, *, weights: ArrayLike | None = None
) -> float:
    """Compute the least risk that any classifier has under a known truth.

    Parameters
    ----------
    truth : Predictive
        The true class probabilities, as a single point.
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
    truth: Predictive,
    rule: Decision | Predictive,
    loss: LossMatrix | str | None = None,
    *,
    weights: ArrayLike | None = None,
) -> float:
    """Compute how far a classifier's risk lies above the `bayes_error`.

    Parameters
    ----------
    truth : Predictive
        The true class probabilities, as a single point.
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


def _known_truth_risks(truth: Predictive, rules: dict, loss: Any, weights: Any) -> np.ndarray:
    require_predictive(truth, "truth")
    if truth._source.n_sample != 1:
        raise InputError(
            f"`truth` holds {truth._source.n_sample:,} hypotheses, but must be one known truth. "
            "For several, bd.risk_table(truth, truth) has each one's least risk on its diagonal."
        )
    return risk_table(truth, {"oracle": truth} | rules, loss, weights=weights)._risk[0]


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
