"""Simulating the summed loss of a decision, and its gain over other choices."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr

from bayesdec._core.arrays import as_count
from bayesdec._core.blocks import split
from bayesdec._core.draws import DrawAxis
from bayesdec._core.labels import labelled
from bayesdec._decisions.state import DecisionState
from bayesdec._distributions.categorical import Categorical
from bayesdec._distributions.family import Family
from bayesdec._distributions.kernels.dispatch import kernels_for, link_and_scores
from bayesdec._predictions.source import ALL, Draws, Source

# Outcomes that share one stream of random numbers, however many threads and blocks there are.
_STREAM = 2**21
_CACHED = 2**15  # random numbers that are drawn at a time

Simulation = Callable[[Any, slice, np.random.Generator], np.ndarray]  # a block's total (sample,)


def simulate_total(
    state: DecisionState,
    rival: np.ndarray | None,
    size: int | None,
    seed: int | np.random.Generator | None,
) -> xr.DataArray:
    """Draw every row's outcome under each of `size` draws, and sum the losses, (chain, draw).

    With a `rival` action for each row, sum by how much that costs more.
    """
    prediction, name = state.prediction, "total_loss" if rival is None else "gain"
    size, rng = None if size is None else as_count(size, "draws"), np.random.default_rng(seed)
    draws, shape = prediction.picked_draws(size, rng, f"{name}()")
    total, root = np.zeros(shape[0] * shape[1]), int(rng.integers(2**63))
    effects = int(rng.integers(2**63))  # of new groups, which are the same under any action

    def source_of(plan: np.ndarray) -> Source:
        return state.loss.under(prediction, plan).source.simulating(effects)

    source, simulate = source_of(state.choice), _simulation(state, rival, draws, len(total))
    if rival is not None and prediction.follows_action:
        simulate = partial(_apart, state, rival, source_of(rival), draws)

    def work(blocks: list[slice]) -> np.ndarray:
        stream = np.random.default_rng([root, blocks[0].start])
        return reduce(np.add, (simulate(source.block(b, draws), b, stream) for b in blocks))

    prediction.add_up(total, work, "Simulating outcomes", 1 + _STREAM // len(total), len(total))
    axis = prediction.draws if draws is ALL else DrawAxis(*shape)
    return labelled(total.reshape(shape), name, **axis.coords())


def _simulation(
    state: DecisionState, rival: np.ndarray | None, draws: Draws, n_sample: int
) -> Simulation:
    loss, prediction = state.loss, state.prediction

    def priced(price: Callable[[np.ndarray], np.ndarray], rows: slice) -> np.ndarray:
        own = price(state.choice[rows])
        if rival is None:
            return own
        other = price(rival[rows])
        return np.subtract(other, own, out=np.zeros(own.shape), where=other != own)

    def by_numpy(block: Family, rows: slice, rng: np.random.Generator) -> np.ndarray:
        outcome = block.simulate(rng)
        return priced(lambda choice: loss.realized(outcome, rows, choice, draws), rows).sum(axis=0)

    if (tabular := loss.as_table()) is None:
        return by_numpy
    kernels = kernels_for(prediction.n_obs * prediction.n_value, n_sample)

    if kernels is None:
        return by_numpy

    def by_kernel(block: Categorical, rows: slice, rng: np.random.Generator) -> np.ndarray:
        table = np.ascontiguousarray(priced(lambda choice: tabular.by_outcome(choice, rows), rows))
        (link, scores), total = link_and_scores(kernels, block), np.zeros(n_sample)
        for part in split(slice(0, len(table)), 1 + _CACHED // n_sample):
            uniform = rng.random((part.stop - part.start, n_sample))
            kernels.add_simulated(link, scores[part], uniform, table[part], total)
        return total

    return by_kernel


def _apart(
    state: DecisionState,
    rival: np.ndarray,
    source: Source,
    draws: Draws,
    block: Family,
    rows: slice,
    rng: np.random.Generator,
) -> np.ndarray:
    """Give the rival's actions outcomes of their own, which are independent given the draw."""
    own, other = (
        state.loss.realized(family.simulate(rng), rows, plan[rows], draws)
        for family, plan in ((block, state.choice), (source.block(rows, draws), rival))
    )
    differs = rival[rows] != state.choice[rows]
    return (other[differs] - own[differs]).sum(axis=0)
