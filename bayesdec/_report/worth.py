"""What a recommendation is worth beside a baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdec._base.errors import NoTotalError
from bayesdec._decision.allocation.allocated import Allocated
from bayesdec._decision.amounts import Amounts
from bayesdec._decision.choices import Choices
from bayesdec._decision.totals import simulate_total
from bayesdec._numerics import stats
from bayesdec._numerics.ties import last_least

_SEED = 0  # so that a result always gives the same page
_FEWEST = 1000  # simulations


@dataclass(frozen=True, eq=False)
class Total:
    """A sum over the rows: its exact expectation, and simulations of it if there can be any."""

    expected: float
    draws: np.ndarray | None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.draws is None:
            return None
        low, high = stats.hdi(self.draws[None], stats.HDI_PROB)
        return low, high

    @property
    def chance_below_zero(self) -> float | None:
        return None if self.draws is None else float((self.draws < 0).mean())


def default_baseline(state: Choices | Amounts, limits: Any) -> np.ndarray | None:
    """Return the best other plan that gives all rows one action, within any `limits`."""
    n_obs = len(state.choice)
    if isinstance(state, Amounts):
        if np.ptp(state.choice) == 0 or not is_priced(state):
            return None
        return np.full(n_obs, state.best_for_all(np.ones(n_obs)))
    totals = state.expected.sum(axis=0)
    if np.ptp(state.choice) == 0:
        totals[state.choice[0]] = np.inf
    if isinstance(limits, Allocated):
        totals[~limits.fits_all()] = np.inf
    return None if np.isinf(totals).all() else np.full(n_obs, last_least(totals))


def is_priced(state: Choices | Amounts) -> bool:
    """Tell whether other choices than its own have an expected loss; a file may not keep it."""
    return isinstance(state, Choices) or _has_draws(state)


def gain_over(state: Choices | Amounts, rival: np.ndarray) -> Total:
    """Return by how much less the choices cost than the `rival`'s."""
    theirs, ours = state.expected_of(rival[:, None])[:, 0], state.own_expected()
    expected = float((theirs - ours)[rival != state.choice].sum())
    return Total(expected, _simulated(state, rival) if np.isfinite(expected) else None)


def own_cost(state: Choices | Amounts, *, simulate: bool) -> Total:
    """Return what the choices cost."""
    return Total(float(state.own_expected().sum()), _simulated(state, None) if simulate else None)


def _has_draws(state: Choices | Amounts) -> bool:
    return state.prediction.source.has_draws and state.loss.is_available


def _simulated(state: Choices | Amounts, rival: np.ndarray | None) -> np.ndarray | None:
    prediction = state.prediction
    if not (_has_draws(state) and prediction.weights.are_shared):
        return None
    size = None if prediction.n_sample >= _FEWEST or not prediction.has_outcome else 4 * _FEWEST
    try:
        draws = simulate_total(state, rival, size, _SEED).values.ravel()
    except NoTotalError:
        return None
    return draws if np.isfinite(draws).all() else None
