"""The columns of a decision's tables."""

from bayesdec._base.labels import spread_columns
from bayesdec._decision.choices import Choices
from bayesdec._decision.decided import Columns, Decided
from bayesdec._decision.draws import choice_summary


def all_columns(state: Decided) -> Columns:
    """Return what is known without another pass over the draws."""
    columns, prediction = _chosen(state) | _margin(state), state.prediction
    if isinstance(state, Choices):
        if prediction.classes is not None:
            columns |= spread_columns(
                "probability", prediction.classes, prediction.average().probability
            )
        columns |= spread_columns("expected_loss", state.loss.actions, state.expected)
    return columns


def summary_columns(state: Decided, hdi_prob: float, z: float) -> Columns:
    """Return the choices, with as much of their uncertainty as the draws can tell."""
    if not state.has_spread:
        return _chosen(state) | _margin(state)
    uncertainty = state.uncertainty(z)
    if isinstance(state, Choices):
        uncertainty["p_optimal"] = state.of_choice(uncertainty["p_optimal"])
    interval, diagnostics = choice_summary(state, hdi_prob)
    return _chosen(state) | interval | _margin(state) | uncertainty | diagnostics


def _chosen(state: Decided) -> Columns:
    return {"choice": state.labels(), "expected_loss": state.own_expected()}


def _margin(state: Decided) -> Columns:
    return {"margin": state.runner_up()[1]} if isinstance(state, Choices) else {}
