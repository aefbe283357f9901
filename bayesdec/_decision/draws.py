"""A decision's results draw by draw, in the equally weighted form that ArviZ needs."""

from typing import Any

import numpy as np
import xarray as xr

from bayesdec._base.arrays import as_count
from bayesdec._base.labels import labelled
from bayesdec._base.options import require_memory
from bayesdec._base.wording import counted
from bayesdec._decision.choices import Choices
from bayesdec._decision.decided import Columns, Decided
from bayesdec._numerics import stats
from bayesdec._predictive.scored import Part
from bayesdec._predictive.source import ALL, Draws
from bayesdec._predictive.weights import RESAMPLED_DRAWS, systematic_resample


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
        chain, draw = np.arange(n_chain), np.arange(n_draw)
        return labelled(values, chain=chain, draw=draw, obs=prediction.obs, **last)

    prediction.for_each_block(work, "Computing draws", n_sample=n_chain * n_draw, width=loss.width)
    variables = {} if classes is None else {"outcome_probability": variable(p, outcome=classes)}
    return xr.Dataset(variables | {"expected_loss": variable(expected, action=loss.actions)})


def simulate_total(
    choices: Decided, rival: np.ndarray | None, size: Any, seed: Any
) -> xr.DataArray:
    """Draw every row's outcome under each of `size` draws, and sum the losses, (chain, draw).

    With a `rival` action for each row, sum by how much that costs more.
    """
    prediction, weights = choices.prediction, choices.prediction.weights
    name = "total_loss" if rival is None else "gain"
    size, rng = None if size is None else as_count(size, "draws"), np.random.default_rng(seed)
    shared = weights.shared(f"{name}()")
    draws: Draws = ALL
    shape = (weights.n_chain, weights.n_draw)
    if size is not None or not weights.are_equal or weights.kind != "sampled":
        shape = (1, size or max(RESAMPLED_DRAWS, weights.n_sample))
        require_memory(
            64.0 * shape[1] * max(prediction.n_value, prediction.source.width),
            f"Simulating {counted(shape[1], 'draw')}",
            "Ask for fewer.",
        )
        draws = rng.permutation(systematic_resample(shared, shape[1]))
    source = prediction.source.simulating(int(rng.integers(2**63)))
    total = np.zeros(shape[0] * shape[1])

    def work(rows: slice) -> None:
        outcome = source.block(rows, draws).simulate(rng)
        losses = choices.loss.realized(outcome, rows, choices.choice[rows], draws)
        if rival is not None:
            others = choices.loss.realized(outcome, rows, rival[rows], draws)
            losses = np.subtract(others, losses, out=np.zeros(losses.shape), where=others != losses)
        total[:] += losses.sum(axis=0)

    prediction.for_each_block(work, "Simulating outcomes", n_sample=len(total), in_order=True)
    return labelled(total.reshape(shape), name, chain=np.arange(shape[0]), draw=np.arange(shape[1]))
