"""How a choice fares under each draw of the posterior, reduced in one pass."""

from typing import NamedTuple

import numpy as np

from bayesdec._base.blocks import for_each_block
from bayesdec._families.acceleration import kernel_arguments, kernels_for
from bayesdec._loss.expectation import best_action, regret, tie_reach
from bayesdec._loss.matrix import BoundLoss
from bayesdec._numerics.mcse import batch_edges, batch_mcse
from bayesdec._predictive.source import Block, Source


class Spread(NamedTuple):
    """The parts of a decision's uncertainty that need the draws."""

    p_optimal: np.ndarray  # (obs, action)
    value_of_parameters: np.ndarray  # (obs,)
    margin_mcse: np.ndarray  # (obs,)


def spread(
    source: Source, loss: BoundLoss, choice: np.ndarray, rival: np.ndarray, *, sampled: bool
) -> Spread:
    """Compare each row's `choice` with the best action, and with its `rival`, draw by draw."""
    n_obs = source.n_obs
    result = Spread(np.empty((n_obs, len(loss.actions))), np.empty(n_obs), np.zeros(n_obs))
    edges = batch_edges(source.n_chain, source.n_draw)
    rounding = (source.rounding, loss.rounding)

    kernels = None if np.isinf(loss.values).any() else kernels_for(source)
    pairs, near = np.column_stack([choice, rival]), tie_reach(loss.values, rounding)
    shared = regret(loss.values) if len(loss.values) == 1 else None

    def work(rows: slice) -> np.ndarray:
        block, own = source.block(rows), loss.of(rows)
        if kernels is None:
            *parts, sums = _reduce(block, own, rounding, pairs[rows], edges)
        else:
            regrets = np.ascontiguousarray(regret(own) if shared is None else shared)
            arguments = kernel_arguments(kernels, block)
            *parts, sums, tied = kernels.spread(*arguments, regrets, pairs[rows], near, edges)
            if tied.any():
                own = own if len(own) == 1 else own[tied]
                exact = _reduce(block.of(tied), own, rounding, pairs[rows][tied], edges)
                parts[0][tied], parts[1][tied], sums[tied] = exact
        result.p_optimal[rows], result.value_of_parameters[rows] = parts[0].clip(max=1), parts[1]
        return sums

    def finish(rows: slice, sums: list[np.ndarray]) -> None:
        if sampled:
            result.margin_mcse[rows] = batch_mcse(np.concatenate(sums), source.n_chain)

    for_each_block(source, work, "Measuring uncertainty", finish=finish)
    return result


def possible_outcomes(block: Block, loss: np.ndarray) -> np.ndarray | None:
    """Mark the outcomes that each draw allows, if the loss forbids anything."""
    return block.log_probabilities() > -np.inf if np.isinf(loss).any() else None


def _reduce(
    block: Block,
    loss: np.ndarray,
    rounding: tuple[float, float],
    pairs: np.ndarray,
    edges: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return p_optimal, the value of the parameters, and batch sums of the centred margin."""
    p, (choice, rival) = block.probabilities(), pairs.T
    best, regrets = best_action(p, loss, rounding, possible_outcomes(block, loss))
    p_optimal = block.average(best[:, None] == np.arange(loss.shape[2])[:, None])
    rows = np.arange(len(p))
    chosen = regrets[rows, choice]
    with np.errstate(invalid="ignore"):  # inf - inf, in draws of zero weight
        saving = np.where(best == choice[:, None], 0.0, chosen - regrets.min(axis=1))
        margin = regrets[rows, rival] - chosen
    margin[~np.isfinite(margin)] = 0
    margin -= block.average(margin[:, None])
    weights = block.weights()
    margin *= 1 / p.shape[2] if weights is None else weights
    sums = np.add.reduceat(margin, edges[:-1], axis=1)
    return p_optimal, block.average(saving[:, None])[:, 0], sums
