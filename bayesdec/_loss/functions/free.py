"""A loss function whose action is any number, and what it shares with one over listed actions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdec._base.arrays import refuse_rows
from bayesdec._base.errors import warn
from bayesdec._loss.functions.custom import Custom, Unsaved
from bayesdec._loss.functions.pricing import Priced, Pricing
from bayesdec._loss.loss import Cost
from bayesdec._predictive.scored import Part, Scored
from bayesdec._predictive.source import ALL, Draws


@dataclass(frozen=True, eq=False, kw_only=True)
class ByFunction(Cost):
    """A cost that a function gives."""

    pricing: Pricing
    given: Any  # the LossFunction, unless a file could not keep it

    @property
    def n_draws(self) -> int | None:
        return self.pricing.n_draws

    @property
    def draw_weights(self) -> np.ndarray | None:
        return self.pricing.draw_weights if isinstance(self.pricing, Custom) else None

    @property
    def width(self) -> int:
        return self.pricing.width

    @property
    def is_available(self) -> bool:
        return not isinstance(self.pricing, Unsaved)

    def gather(
        self,
        prediction: Scored,
        compute: Callable[[Priced], np.ndarray],
        size: int,
        *,
        by_draw: bool = False,
    ) -> np.ndarray:
        """Collect an array (obs, size), in smaller blocks if it takes each draw's expected loss."""
        result = prediction.empty(size)

        def work(rows: slice) -> None:
            with np.errstate(all="ignore"):
                result[rows] = compute(self.pricing.on(Part(prediction, rows)))

        width = self.width if by_draw or self.n_draws else size
        if isinstance(
            self.pricing, Custom
        ):  # whose rule holds this much, however few draws there are
            width = max(width, 3 * prediction.rule_size // prediction.n_sample)
        prediction.for_each_block(work, "Averaging losses", width=width)
        return result


@dataclass(frozen=True, eq=False)
class FreeLoss(ByFunction):
    """The function is called with an array of actions."""

    def per_draw(self, part: Part, actions: Any = None) -> np.ndarray:
        with np.errstate(all="ignore"):
            priced = self.pricing.on(part)
            return np.concatenate([priced.by_draw(a[:, None, None]) for a in actions.T], axis=1)

    def realized(
        self, outcome: np.ndarray, rows: slice | np.ndarray, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        y = self.pricing.numbers(outcome)[:, None]
        losses = self.pricing.value(y, choice[:, None, None], rows, draws)[:, 0]
        return np.broadcast_to(losses, np.broadcast_shapes(outcome.shape, losses.shape))

    def solve(self, prediction: Scored) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best action, and its expected loss."""

        def compute(priced: Priced) -> np.ndarray:
            best = priced.best()
            refuse_rows(
                ~np.isfinite(best),
                prediction.obs[priced.part.rows],
                "No action is best",
                "Every one that was tried has an infinite expected loss, or the outcome has no "
                "mean, or a price of zero makes ever more extreme actions better.",
            )
            return np.column_stack([best[:, 0], *priced.expected([best])])

        choice, expected, is_doubtful = self.gather(prediction, compute, 3).T
        warn_if_dominated(prediction, is_doubtful)
        bounds = self.pricing.bounds if isinstance(self.pricing, Custom) else None
        if bounds is not None and (is_held := np.isin(choice, bounds)).any():
            warn(
                f"The best action lies on a bound of {bounds} in {prediction.name_rows(is_held)}. "
                "Unless that is a true limit, widen `bounds`."
            )
        return choice.copy(), expected.copy()

    def expected_at(self, prediction: Scored, choice: np.ndarray) -> np.ndarray:
        """Return the expected losses (obs, action) of each row's own actions."""

        def compute(priced: Priced) -> np.ndarray:
            return priced.expected(list(choice[priced.part.rows].T[..., None, None]))[0]

        return self.gather(prediction, compute, choice.shape[1])


def warn_if_dominated(prediction: Scored, is_doubtful: np.ndarray) -> None:
    """Name the rows whose expected loss cannot be trusted."""
    if is_doubtful.any():
        warn(
            f"An expected loss is unreliable in {prediction.name_rows(is_doubtful)}: a few draws "
            "or the farthest tails dominate it, so the true one may be infinite. The choice of "
            "an absolute or linear loss with a free action is a quantile, and still holds; for "
            "any other, cap the loss or tighten the priors."
        )
