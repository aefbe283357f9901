"""A decision's tables, and its results draw by draw, equally weighted as ArviZ needs them."""

import numpy as np
import xarray as xr

from bayesdec._core.arrays import of_choice
from bayesdec._core.blocks import run_inline
from bayesdec._core.draws import DrawAxis
from bayesdec._core.errors import counted
from bayesdec._core.labels import labelled, spread_columns
from bayesdec._core.numerics import convergence, stats
from bayesdec._core.options import require_memory
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.state import DecisionState, NamedArrays
from bayesdec._predictions.state import Part


def all_columns(state: DecisionState) -> NamedArrays:
    """Return what is known without another pass over the draws."""
    columns, prediction = _chosen(state) | state.margins(), state.prediction
    if not state.loss.is_free:
        if prediction.has_probabilities:
            columns |= spread_columns(
                "probability", prediction.classes, prediction.average().probability
            )
        columns |= spread_columns("expected_loss", state.loss.actions, state.expected)
    return columns


def summary_columns(state: DecisionState, hdi_prob: float, z: float) -> NamedArrays:
    """Return the choices, with as much of their uncertainty as the draws can tell."""
    if not (state.has_spread or state.prediction.has_uncertainty):
        return _chosen(state) | state.margins()
    uncertainty = state.uncertainty(z) if state.has_spread else {}
    if "p_optimal" in uncertainty:
        uncertainty["p_optimal"] = of_choice(uncertainty["p_optimal"], state.choice)
    interval, diagnostics = choice_summary(state, hdi_prob)
    return _chosen(state) | interval | state.margins() | uncertainty | diagnostics


def _chosen(state: DecisionState) -> NamedArrays:
    return {"choice": state.labels(), "expected_loss": state.own_expected()}


def choice_summary(choices: DecisionState, prob: float) -> tuple[NamedArrays, NamedArrays]:
    """Return the HDI and the diagnostics of each choice's expected loss."""
    prediction, weights = choices.prediction, choices.prediction.weights
    if not (prediction.source.facts.has_draws and choices.loss.is_available):
        return {}, {}
    # Resampling forgets the chains, so diagnostics of weighted draws would mean nothing.
    names = convergence.DIAGNOSTICS if weights.kind == "sampled" and weights.are_equal else ()
    diagnostics = {name: np.empty(prediction.n_obs) for name in names}
    interval = np.empty((prediction.n_obs, 2))

    def work(rows: slice) -> None:
        part = Part(prediction, rows)
        draws = part.weights.resampled(choices.loss.per_draw(part, choices.choice[rows, None]))
        draws = draws.reshape(-1, *weights.even_shape)
        interval[rows] = stats.hdi(draws, prob)
        with run_inline():
            for name, values in (convergence.diagnostics(draws) if diagnostics else {}).items():
                diagnostics[name][rows] = values

    prediction.for_each_block(
        work,
        "Summarising",
        n_sample=int(np.prod(weights.even_shape)),
        width=choices.loss.width,
    )
    return {"hdi_low": interval[:, 0], "hdi_high": interval[:, 1]}, diagnostics


def posterior_group(choices: ListedDecision) -> xr.Dataset:
    """Return any class probabilities and the expected losses under every draw."""
    prediction, loss = choices.prediction, choices.loss
    n_chain, n_draw = prediction.weights.even_shape
    n_obs, classes = prediction.n_obs, prediction.classes if prediction.has_probabilities else None
    widths = (0 if classes is None else len(classes), len(loss.actions))
    require_memory(
        8.0 * n_chain * n_draw * n_obs * sum(widths),
        f"{counted(n_chain * n_draw, 'draw')} of {counted(n_obs, 'row')}",
        "Use summary() or uncertainty(), which work in blocks, or decide on fewer rows.",
    )
    p, expected = (np.empty((n_obs, width, n_chain * n_draw)) for width in widths)

    def work(rows: slice) -> None:
        part = Part(prediction, rows)
        weights = part.weights
        expected[rows] = weights.resampled(loss.per_draw(part))
        if classes is not None:
            p[rows] = weights.resampled(part.family.probabilities())

    def variable(values: np.ndarray, **last: object) -> xr.DataArray:
        values = values.reshape(*values.shape[:2], n_chain, n_draw).transpose(2, 3, 0, 1)
        axis = prediction.draws if prediction.weights.are_equal else DrawAxis(n_chain, n_draw)
        return labelled(values, None, **axis.coords(), obs=prediction.obs, **last)

    prediction.for_each_block(work, "Computing draws", n_sample=n_chain * n_draw, width=loss.width)
    variables = {} if classes is None else {"outcome_probability": variable(p, outcome=classes)}
    return xr.Dataset(variables | {"expected_loss": variable(expected, action=loss.actions)})
