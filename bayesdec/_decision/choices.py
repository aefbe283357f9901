"""Choices: the state behind a Decision."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesdec._base.arrays import read_only, refuse_rows
from bayesdec._base.errors import InputError
from bayesdec._base.options import require_memory
from bayesdec._base.result import state_of
from bayesdec._loss.loss import Loss
from bayesdec._numerics.mcse import batch_edges, batch_mcse
from bayesdec._numerics.ties import cheapest
from bayesdec._predictive.cases import Cases
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.predictive import Predictive

_LARGE = 2**22  # expected losses, from which on they are checked against the memory limit


class Spread(NamedTuple):
    """The parts of a decision's uncertainty that need the draws."""

    p_optimal: np.ndarray  # (obs, action)
    value_of_parameters: np.ndarray  # (obs,)
    margin_mcse: np.ndarray  # (obs,)


@dataclass(eq=False)
class Choices:
    """Each row's action of least expected loss."""

    predictive: Predictive
    loss: Loss
    choice: np.ndarray  # (obs,) positions of actions
    expected: np.ndarray  # (obs, action)
    known_spread: Spread | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        read_only(self.choice)
        read_only(self.expected)

    @property
    def prediction(self) -> Prediction:
        return state_of(self.predictive)

    @property
    def has_spread(self) -> bool:
        return self.known_spread is not None or self.prediction.has_uncertainty

    def of_choice(self, by_action: np.ndarray) -> np.ndarray:
        """Pick each row's entry for its choice from an array (obs, action)."""
        return by_action[np.arange(len(self.choice)), self.choice]

    def realized(self, cases: Cases, choice: np.ndarray | None = None) -> np.ndarray:
        """Return each case's loss, for its row's own choice or another."""
        choice = self.choice if choice is None else choice
        return self.loss.realized(cases.outcome[:, None], cases.row, choice[cases.row])[:, 0]

    def accepted(self) -> np.ndarray:
        """Mark the rows that were not rejected."""
        return self.choice != self.loss.reject

    def runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best other action, and the margin by which it loses."""
        rival, margin = best_other(self.expected, self.choice)
        margin[self.loss.is_tied(self.prediction, self.expected, self.choice)] = 0
        return rival, margin

    def require_free(self) -> None:
        """Refuse choices that were not each made by the row's expected loss alone."""

    def spread(self) -> Spread:
        """Return the cached result of `measure_spread`."""
        if self.known_spread is None:
            self.known_spread = self.measure_spread()
        return self.known_spread

    def measure_spread(self) -> Spread:
        """Compare each choice with the best action, and with its rival, draw by draw."""
        prediction, weights = self.prediction, self.prediction.weights
        n_obs = prediction.n_obs
        result = Spread(np.empty(self.expected.shape), np.empty(n_obs), np.zeros(n_obs))
        pairs = np.column_stack([self.choice, self.runner_up()[0]])
        judge = self.loss.contest(prediction, pairs, batch_edges(weights.n_chain, weights.n_draw))

        def work(rows: slice) -> np.ndarray:
            contest = judge(rows)
            result.p_optimal[rows] = contest.p_optimal.clip(max=1)
            result.value_of_parameters[rows] = contest.saving
            return contest.margin_sums

        def finish(rows: slice, sums: list[np.ndarray]) -> None:
            if prediction.has_monte_carlo_error:
                result.margin_mcse[rows] = batch_mcse(np.concatenate(sums), weights.n_chain)

        prediction.for_each_block(work, "Measuring uncertainty", finish=finish)
        return result


class Overruled(Choices):
    """Choices in which a threshold or a capacity had a say."""

    def runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        return best_other(self.expected, self.choice)

    def require_free(self) -> None:
        raise InputError(
            "A capacity or a threshold shaped these choices, so no row has a range of its own. "
            "Ask a decision from bd.decide, or repeat the whole step with another cost."
        )


def make_choices(predictive: Predictive, loss: Loss) -> Choices:
    """Decide under a loss that is already matched to the predictive."""
    prediction = state_of(predictive)
    if prediction.n_obs * len(loss.actions) > _LARGE:
        what = f"The expected losses of {prediction.n_obs:,} rows × {len(loss.actions):,} actions"
        require_memory(
            8.0 * prediction.n_obs * len(loss.actions), what, "Decide on fewer rows at a time."
        )
    expected = loss.expected(prediction)
    if np.isinf(expected).any():
        refuse_rows(
            np.isinf(expected).all(axis=1),
            prediction.obs,
            "Every action is forbidden (its expected loss is inf)",
            "Allow at least one, for example with loss.with_reject(cost).",
        )
    return Choices(predictive, loss, loss.choose(prediction, expected), expected)


def best_other(expected: np.ndarray, choice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best other action, and how much worse it is (inf if there is none)."""
    rows = np.arange(len(choice))
    others = expected.copy()
    others[rows, choice] = np.inf
    rival, least = cheapest(others)
    return rival, least - expected[rows, choice]
