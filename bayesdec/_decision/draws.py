"""A decision's results draw by draw, in the equally weighted form that ArviZ needs."""

import numpy as np

from bayesdec._base.blocks import for_each_block
from bayesdec._decision.uncertainty import possible_outcomes
from bayesdec._loss.expectation import expected_loss
from bayesdec._numerics import stats
from bayesdec._predictive.source import Block, Source, systematic_resample

RESAMPLED_DRAWS = 4000


def even_shape(source: Source) -> tuple[int, int]:
    """Return the chains and draws that `even_block` yields."""
    if source.weighted:
        return 1, max(RESAMPLED_DRAWS, source.n_sample)
    return source.n_chain, source.n_draw


def even_block(source: Source, rows: slice) -> Block:
    """Evaluate rows, with weighted draws resampled to equal weights."""
    block = source.block(rows)
    weights = block.weights()
    if weights is None:
        return block
    picks = np.array([systematic_resample(row, even_shape(source)[1]) for row in weights])
    return Block(block.link, np.take_along_axis(block.scores, picks[:, None], axis=2))


def block_loss(block: Block, loss: np.ndarray) -> np.ndarray:
    """Return each action's expected loss under each draw, (obs, action, sample)."""
    return expected_loss(block.probabilities(), loss, possible_outcomes(block, loss))


def choice_summary(
    source: Source, chosen: np.ndarray, prob: float, *, sampled: bool
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the HDI and diagnostics of the expected loss of choices costing `chosen`."""
    if not source.has_draws:
        return {}, {}
    # Resampling forgets the chains, so diagnostics of weighted draws would mean nothing.
    names = ["ess_bulk", "ess_tail", "r_hat"] if sampled and not source.weighted else []
    columns = {name: np.empty(source.n_obs) for name in ["hdi_low", "hdi_high", *names]}

    def work(rows: slice) -> None:
        draws = block_loss(even_block(source, rows), chosen[rows, :, None])
        draws = draws.reshape(-1, *even_shape(source))
        columns["hdi_low"][rows], columns["hdi_high"][rows] = stats.hdi(draws, prob).T
        for name, values in (stats.diagnostics(draws) if names else {}).items():
            columns[name][rows] = values

    for_each_block(source, work, "Summarising", in_order=True)
    return {name: columns.pop(name) for name in ("hdi_low", "hdi_high")}, columns


def simulate_total(source: Source, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw every row's outcome under each draw, and sum the losses `chosen` (obs, outcome)."""
    total = np.zeros(source.n_sample)
    seed = int(rng.integers(2**63))

    def work(rows: slice) -> None:
        cumulative = source.joint_block(rows, seed).probabilities().cumsum(axis=1)
        uniform = rng.random((len(cumulative), 1, source.n_sample)) * cumulative[:, -1:]
        outcome = (uniform >= cumulative[:, :-1]).sum(axis=1)
        total[:] += np.take_along_axis(chosen[rows], outcome, axis=1).sum(axis=0)

    for_each_block(source, work, "Simulating outcomes", in_order=True)
    return total
