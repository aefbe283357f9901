"""The state behind an Allocation, whose uncertainty is that of the whole queue."""

from dataclasses import dataclass

import numpy as np

from bayesdec._base.blocks import progress
from bayesdec._decision.capacity import Capacities, assign
from bayesdec._decision.choices import Overruled, Spread, best_other
from bayesdec._numerics.ties import cheapest
from bayesdec._predictive.scored import Part
from bayesdec._predictive.weights import systematic_resample

_PROGRAMMES = 400  # draws that are re-solved when each takes a linear programme
_HELD = 2**24  # expected losses held at a time


@dataclass(eq=False)
class Allocated(Overruled):
    """The choices of least total expected loss under capacities."""

    capacities: Capacities
    prices: np.ndarray  # (action,) what one more slot would save

    @property
    def has_spread(self) -> bool:
        return super().has_spread and self.prediction.weights.are_shared

    def runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        rival, margin = best_other(self.expected + self.prices, self.choice)
        return rival, np.maximum(margin, 0)

    def measure_spread(self) -> Spread:
        weights = self.prediction.weights.shared("An allocation's uncertainty")
        if len(self.capacities) > 1 and np.count_nonzero(weights) > _PROGRAMMES:
            weights = np.bincount(systematic_resample(weights, _PROGRAMMES)) / _PROGRAMMES
        draws, rows = np.flatnonzero(weights), np.arange(len(self.choice))
        p_optimal, saving = np.zeros(self.expected.shape), np.zeros(len(rows))
        step = max(1, _HELD // max(self.expected.size, 1))
        with progress(len(draws), "Allocating again", "draw") as bar:
            for part in np.split(draws, range(step, len(draws), step)):
                for weight, cost in zip(weights[part], self._costs(part), strict=True):
                    # No draw forbids more than the posterior does, so each has a solution.
                    best = assign(cost, cheapest(cost)[0], self.capacities)
                    p_optimal[rows, best] += weight
                    saving += weight * (cost[rows, self.choice] - cost[rows, best])
                    bar.update()
        return Spread(p_optimal.clip(max=1), saving, super().measure_spread().margin_mcse)

    def _costs(self, draws: np.ndarray) -> np.ndarray:
        """Return the expected losses (sample, obs, action)."""
        prediction, costs = self.prediction, np.empty((len(draws), *self.expected.shape))

        def work(rows: slice) -> None:
            by_draw = self.loss.per_draw(Part(prediction, rows, draws))
            costs[:, rows] = by_draw.transpose(2, 0, 1)

        prediction.for_each_block(
            work, "Computing draws", n_sample=len(draws), width=self.loss.width
        )
        return costs
