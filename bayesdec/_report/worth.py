"""What a recommendation is worth beside a baseline."""

from dataclasses import dataclass

import numpy as np

from bayesdec._core.errors import NoTotalError
from bayesdec._core.numerics import stats
from bayesdec._core.numerics.ties import last_least
from bayesdec._decisions.allocation.state import AllocationState
from bayesdec._decisions.state import DecisionState
from bayesdec._decisions.totals import simulate_total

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


def default_baseline(state: DecisionState, limits: AllocationState | None) -> np.ndarray | None:
    """Return the best other plan that gives all rows one action, within any `limits`."""
    n_obs = len(state.choice)
    if state.loss.is_free:
        if np.ptp(state.choice) == 0 or not state.is_priced:
            return None
        return np.full(n_obs, state.best_for_all(np.ones(n_obs)))
    totals = state.expected.sum(axis=0)
    if np.ptp(state.choice) == 0:
        totals[state.choice[0]] = np.inf
    if limits is not None:
        totals[~limits.fits_all()] = np.inf
    return None if np.isinf(totals).all() else np.full(n_obs, last_least(totals))


def gain_over(state: DecisionState, rival: np.ndarray) -> Total:
    """Return by how much less the choices cost than the `rival`'s."""
    theirs, ours = state.expected_of(rival[:, None])[:, 0], state.own_expected()
    expected = float((theirs - ours)[rival != state.choice].sum())
    return Total(expected, _simulated(state, rival) if np.isfinite(expected) else None)


def own_cost(state: DecisionState, *, simulate: bool) -> Total:
    """Return what the choices cost."""
    return Total(float(state.own_expected().sum()), _simulated(state, None) if simulate else None)


def _simulated(state: DecisionState, rival: np.ndarray | None) -> np.ndarray | None:
    prediction = state.prediction
    has_draws = prediction.source.facts.has_draws and state.loss.is_available
    if not (has_draws and prediction.weights.are_shared):
        return None
    size = None if prediction.n_sample >= _FEWEST or not prediction.has_outcome else 4 * _FEWEST
    try:
        draws = simulate_total(state, rival, size, _SEED).values.ravel()
    except NoTotalError:
        return None
    return draws if np.isfinite(draws).all() else None
