"""A decision's results draw by draw, in the equally weighted form that ArviZ needs."""

import numpy as np
import xarray as xr

from bayesdec._base.labels import labelled
from bayesdec._base.options import require_memory
from bayesdec._base.wording import counted
from bayesdec._decision.choices import Choices
from bayesdec._decision.decided import Columns, Decided
from bayesdec._numerics import stats
from bayesdec._predictive.draw_arrays import DrawAxis
from bayesdec._predictive.scored import Part


def choice_summary(choices: Decided, prob: float) -> tuple[Columns, Columns]:
    """Return the HDI and the diagnostics of each choice's expected loss."""
    prediction, weights = choices.prediction, choices.prediction.weights
    if not (prediction.source.has_draws and choices.loss.is_available):
        return {}, {}
    # Resampling forgets the chains, so diagnostics of weighted draws would mean nothing.
    names = stats.DIAGNOSTICS if weights.kind == "sampled" and weights.are_equal else ()
    diagnostics = {name: np.empty(prediction.n_obs) for name in names}
    interval = np.empty((prediction.n_obs, 2))

    def work(rows: slice) -> None:
        part = Part(prediction, rows)
        draws = part.weights.resampled(choices.loss.per_draw(part, choices.choice[rows, None]))
        draws = draws.reshape(-1, *weights.even_shape)
        interval[rows] = stats.hdi(draws, prob)
        if diagnostics:
            for name, values in stats.diagnostics(draws).items():
                diagnostics[name][rows] = values

    prediction.for_each_block(
        work,
        "Summarising",
        n_sample=int(np.prod(weights.even_shape)),
        width=choices.loss.width,
        in_order=True,
    )
    return {"hdi_low": interval[:, 0], "hdi_high": interval[:, 1]}, diagnostics


def posterior_group(choices: Choices) -> xr.Dataset:
    """Return any class probabilities and the expected losses under every draw."""
    prediction, loss = choices.prediction, choices.loss
    n_chain, n_draw = prediction.weights.even_shape
    n_obs, classes = prediction.n_obs, prediction.classes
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
