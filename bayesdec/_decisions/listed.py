"""The state behind a Decision among listed actions."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from bayesdec._core.arrays import of_choice
from bayesdec._core.io.record import Record
from bayesdec._core.numerics.ties import cheapest
from bayesdec._core.result import Result
from bayesdec._decisions.loss.matrices.tabular import mean_loss
from bayesdec._decisions.state import DecisionState, NamedArrays
from bayesdec._predictions.source import Average


class Spread(NamedTuple):
    """The parts of a decision's uncertainty that need the draws."""

    p_optimal: np.ndarray  # (obs, action)
    value_of_parameters: np.ndarray  # (obs,)
    margin_mcse: np.ndarray  # (obs,)


@dataclass(eq=False)
class ListedDecision(DecisionState):
    """Each row's action of least expected loss."""

    known_value_of_outcome: np.ndarray | None = field(default=None, kw_only=True)

    name = "listed"

    def store(self, record: Record, *, draws: bool) -> None:
        super().store(record, draws=draws)
        is_kept = self.has_spread and not self.prediction.follows_action
        if is_kept and self.loss.as_table() is None:  # a table's follows from the mean
            record.put("value_of_outcome", self.value_of_outcome(), "obs")

    @classmethod
    def restore(cls, record: Record, predictive: Result, **own: object) -> Self:
        own["known_spread"] = record.fields(Spread) if "p_optimal" in record else None
        if "value_of_outcome" in record:
            own["known_value_of_outcome"] = record["value_of_outcome"]
        return super().restore(record, predictive, **own)

    def require_listed(self, member: str) -> Self:
        return self

    @property
    def is_priced(self) -> bool:
        return not np.isnan(self.expected).any()

    def with_choice(self, choice: np.ndarray) -> DecisionState:
        return OverruledDecision(self.predictive, self.loss, choice, self.expected)

    def margins(self) -> NamedArrays:
        return {"margin": self.runner_up()[1]}

    def labels(self, choice: np.ndarray | None = None) -> np.ndarray:
        return self.loss.actions.to_numpy()[self.choice if choice is None else choice]

    def expected_of(self, choices: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.expected, choices, axis=1)

    def own_expected(self) -> np.ndarray:
        return self.of_choice(self.expected)

    def uncertainty(self, z: float) -> NamedArrays:
        spread, margin = self.spread(), self.runner_up()[1]
        mcse = np.where(np.isinf(margin), 0.0, spread.margin_mcse)
        found = {
            "p_optimal": spread.p_optimal.copy(),
            "value_of_parameters": spread.value_of_parameters.copy(),
        }
        if not self.prediction.follows_action:
            found["value_of_outcome"] = self.value_of_outcome().copy()
        return found | {"margin_mcse": mcse, "settled": margin > z * mcse}

    def value_of_outcome(self) -> np.ndarray:
        """Return what knowing each row's outcome would save."""
        if self.known_value_of_outcome is None:
            self.known_value_of_outcome = self.loss.value_of_outcome(self.prediction, self.choice)
        return self.known_value_of_outcome

    def of_choice(self, by_action: np.ndarray) -> np.ndarray:
        """Pick each row's entry for its choice from an array (obs, action)."""
        return of_choice(by_action, self.choice)

    def accepted(self) -> np.ndarray:
        return self.choice != self.loss.reject

    def runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best other action, and the margin by which it loses."""
        rival, margin = best_other(self.expected, self.choice)
        margin[self.loss.is_tied(self.prediction, self.expected, self.choice)] = 0
        return rival, margin

    def spread(self) -> Spread:
        if self.known_spread is None:
            self.known_spread = self.measure_spread()
        return self.known_spread

    def measure_spread(self) -> Spread:
        """Compare each choice with the best action, and with its rival, draw by draw."""
        prediction, weights = self.prediction, self.prediction.weights
        n_obs = prediction.n_obs
        result = Spread(prediction.empty(len(self.loss.actions)), np.empty(n_obs), np.zeros(n_obs))
        pairs = np.column_stack([self.choice, self.runner_up()[0]])
        judge = self.loss.contest(prediction, pairs, weights.batch_edges())

        def work(rows: slice) -> np.ndarray:
            contest = judge(rows)
            result.p_optimal[rows] = contest.p_optimal.clip(max=1)
            result.value_of_parameters[rows] = contest.saving
            return contest.margin_sums

        def finish(rows: slice, sums: list[np.ndarray]) -> None:
            if prediction.has_monte_carlo_error:
                result.margin_mcse[rows] = weights.batch_mcse(np.concatenate(sums), rows)

        prediction.for_each_block(
            work, "Measuring uncertainty", width=self.loss.width, finish=finish
        )
        return result


class OverruledDecision(ListedDecision):
    """Choices in which a threshold, a capacity, a budget or caution had a say."""

    name, is_overruled = "overruled", True

    def runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        return best_other(self.expected, self.choice)


def best_other(expected: np.ndarray, choice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best other action, and how much worse it is (inf if there is none)."""
    rows = np.arange(len(choice))
    others = expected.copy()
    others[rows, choice] = np.inf
    rival, least = cheapest(others)
    return rival, least - expected[rows, choice]


def cost_range(
    average: Average,
    loss: np.ndarray,
    choice: np.ndarray,
    action: int,
    outcome: int | None,
) -> dict[str, np.ndarray]:
    """Return the cost's present value, and the ends of its range, each (obs,)."""
    cost = loss[:, outcome or 0, action]
    if outcome is None and (loss[:, :, action] != cost[:, None]).any():  # as `per_draw` makes it
        cost = mean_loss(average, loss)[:, action]
    without = loss.copy()
    without[:, slice(None) if outcome is None else outcome, action] = 0
    expected = mean_loss(average, without)
    rest = expected[:, action].copy()
    expected[:, action] = np.inf
    weight = np.ones(len(choice)) if outcome is None else average.probability[:, outcome]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        turning = (cheapest(expected)[1] - rest) / weight
    chosen, matters = choice == action, weight > 0
    return {
        "cost": np.broadcast_to(cost, len(choice)),
        "low": np.where(matters & ~chosen, np.minimum(turning, cost), -np.inf),
        "high": np.where(matters & chosen, np.maximum(turning, cost), np.inf),
    }
