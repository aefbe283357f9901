"""Risks under a loss function. Each truth becomes a row of its own, so all are equally exact."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.blocks import row_blocks
from bayesdec._core.errors import InputError
from bayesdec._core.labels import label_index
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.options import require_memory
from bayesdec._core.result import state_of
from bayesdec._core.weights import Weights
from bayesdec._decisions.deciding import make_decision
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.loss.functions.definition import Column
from bayesdec._decisions.loss.loss import Loss, paired
from bayesdec._decisions.state import read_plan
from bayesdec._distributions.family import Family
from bayesdec._evaluation.risk.truth import truth_labels
from bayesdec._predictions.classes.predictive import Predictive
from bayesdec._predictions.numbers.forecast import Forecast
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.responses.response import Response, read_prediction
from bayesdec._predictions.source import ALL, Draws, Source
from bayesdec._predictions.state import Part, PredictionState, order_like


def function_risks(
    truths: PredictionState, share: np.ndarray, rules: object, loss: Loss
) -> pd.DataFrame:
    """Return the table of truths × rules, for a loss that is matched to the truths."""
    names, choices = _choices(rules, truths, loss)
    n_truth = truths.n_sample
    require_memory(
        24.0 * n_truth * len(names),
        f"A table of {n_truth:,} truths × {len(names):,} rules",
        "Use a coarser grid of truths or of rules.",
    )
    risk = np.zeros((n_truth, len(names)))
    width = max(len(names), loss.width if truths.follows_action else 1)
    for rows in row_blocks(truths.n_obs, n_truth * width):
        if truths.follows_action:
            expected = by_hypothesis(truths, rows, loss, choices[rows]).swapaxes(1, 2)
        else:
            flat, own = _unrolled(truths, rows, loss)
            expected = own.expected_at(flat, np.repeat(choices[rows], n_truth, axis=0))
        counts = share[rows] > 0  # 0 × inf = 0
        risk += np.tensordot(share[rows][counts], expected.reshape(-1, *risk.shape)[counts], 1)
    return pd.DataFrame(risk, truth_labels(truths), names, copy=False)


def by_hypothesis(
    response: PredictionState, rows: slice, loss: Loss, actions: np.ndarray | None = None
) -> np.ndarray:
    """Return a response's expected losses (obs, action, hypothesis)."""
    part = Part(paired(response, loss), rows)
    losses = loss.per_draw(part, actions)
    return losses if response.n_sample > 1 else part.weights.mean(losses)[..., None]


def _choices(rules: object, truths: PredictionState, loss: Loss) -> tuple[pd.Index, np.ndarray]:
    """Return the rules' names, and their actions (obs, rule) in the order of the truths."""
    if isinstance(rules, Mapping) and rules:
        columns = [_named(rule, f"rules[{name!r}]", truths, loss) for name, rule in rules.items()]
        return label_index(rules), np.column_stack(columns)
    is_exact = isinstance(rules, Predictive | Response) and rules.kind == "exact"
    if not (is_exact or isinstance(rules, Forecast)):
        raise InputError(
            "`rules` must be a mapping from names to Decisions or predictions, or one Forecast, "
            f"or one Response on a grid; got {rules!r}."
        )
    plug_ins = read_prediction(rules)
    require_memory(
        16.0 * plug_ins.n_obs * plug_ins.n_sample,
        f"The choices of {plug_ins.n_sample:,} rules on {plug_ins.n_obs:,} rows",
        "Use fewer rules.",
    )
    order = order_like(plug_ins, truths, "`rules`")
    own_loss, parts = loss.moved(truths, plug_ins, order), []
    if plug_ins.follows_action and loss.is_free:
        raise InputError("For a rule from each point of a grid, give the loss listed `actions`.")
    width = own_loss.width if plug_ins.follows_action else 1
    for rows in row_blocks(plug_ins.n_obs, plug_ins.n_sample * width):
        if plug_ins.follows_action:
            parts.append(last_least(by_hypothesis(plug_ins, rows, own_loss).swapaxes(1, 2)).ravel())
        else:
            flat, own = _unrolled(plug_ins, rows, own_loss)
            parts.append(own.solve(flat)[0])
    return truth_labels(plug_ins), np.concatenate(parts).reshape(plug_ins.n_obs, -1)[order[0]]


def _named(rule: Any, where: str, truths: PredictionState, loss: Loss) -> np.ndarray:
    if not isinstance(rule, Decision):
        prediction = read_prediction(rule, where)
        order = order_like(prediction, truths, where)
        return make_decision(rule, loss.moved(truths, prediction, order)).choice[order[0]]
    return read_plan(truths, loss, state_of(rule), where)


@dataclass(frozen=True, eq=False)
class _Points(Source):
    """Rows that have a single draw each."""

    family: Family

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        return self.family.select(lambda values: values[rows][..., draws])


def _unrolled(whole: PredictionState, rows: slice, loss: Any) -> tuple[PredictionState, Loss]:
    """Return a point estimate with a row for each of these rows and draws, and its loss."""
    if whole.source.facts.is_simulated:
        raise InputError(
            "A simulated outcome is no hypothesis: each truth or plug-in must be a distribution. "
            "Use fit.forecast(data, using=thetas), or Forecast.from_distribution."
        )
    if isinstance(whole, ForecastState) and not whole.averaged(rows).is_of_one_kind:
        raise InputError("A mix of counts and real numbers cannot be split. Pass each model alone.")
    n_sample, obs = whole.n_sample, whole.obs[rows]
    source = _Points(whole.source.block(rows).select(_draws_as_rows))
    flat = replace(
        whole,
        source=source,
        weights=Weights("point"),
        obs=obs.repeat(n_sample),
        draw_labels=None,
        groups=None,
        censoring=None,
    )
    state, drawn = state_of(loss.given), loss.drawn[0] if n_sample > 1 else {}
    values = {name: loss.by_row[name][rows].repeat(n_sample) for name in state.per_row}
    values |= {name: np.tile(own, len(obs)) for name, own in drawn.items()}
    per_row = {name: Column(own, None) for name, own in values.items()}
    own_loss = loss.changed(flat, per_row=per_row, per_draw={} if drawn else state.per_draw)
    return paired(flat, own_loss), own_loss


def _draws_as_rows(values: np.ndarray) -> np.ndarray:
    return values.transpose(0, 2, 1).reshape(-1, values.shape[1], 1)
