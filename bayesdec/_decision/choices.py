"""Choices: the state behind a Decision."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesdec._base.arrays import of_choice, read_only, refuse_rows
from bayesdec._base.errors import InputError
from bayesdec._base.options import require_memory
from bayesdec._base.result import Result, state_of
from bayesdec._decision.amounts import Amounts
from bayesdec._decision.decided import Columns, Decided, mean_over_trials
from bayesdec._loss.functions.free import FreeLoss
from bayesdec._loss.loss import Loss
from bayesdec._loss.pairing import paired, warn_if_exact
from bayesdec._numerics.mcse import batch_edges, batch_mcse
from bayesdec._numerics.ties import cheapest, last_least


class Spread(NamedTuple):
    """The parts of a decision's uncertainty that need the draws."""

    p_optimal: np.ndarray  # (obs, action)
    value_of_parameters: np.ndarray  # (obs,)
    margin_mcse: np.ndarray  # (obs,)


@dataclass(eq=False)
class Choices(Decided):
    """Each row's action of least expected loss."""

    predictive: Result
    loss: Loss
    choice: np.ndarray  # (obs,) positions of actions
    expected: np.ndarray  # (obs, action)
    known_spread: Spread | None = field(default=None, kw_only=True)
    known_value_of_outcome: np.ndarray | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        read_only(self.choice)
        read_only(self.expected)

    def labels(self, choice: np.ndarray | None = None) -> np.ndarray:
        return self.loss.actions.to_numpy()[self.choice if choice is None else choice]

    def expected_of(self, choices: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.expected, choices, axis=1)

    def best_for_all(self, trials: np.ndarray) -> int:
        return int(last_least(mean_over_trials(self.expected, trials)))

    def own_expected(self) -> np.ndarray:
        return self.of_choice(self.expected)

    def uncertainty(self, z: float) -> Columns:
        spread, margin = self.spread(), self.runner_up()[1]
        mcse = np.where(np.isinf(margin), 0.0, spread.margin_mcse)
        return {
            "p_optimal": spread.p_optimal.copy(),
            "value_of_parameters": spread.value_of_parameters.copy(),
            "value_of_outcome": self.value_of_outcome().copy(),
            "margin_mcse": mcse,
            "settled": margin > z * mcse,
        }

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

    def require_unconstrained(self) -> None:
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
        result = Spread(prediction.empty(len(self.loss.actions)), np.empty(n_obs), np.zeros(n_obs))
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

        prediction.for_each_block(
            work, "Measuring uncertainty", width=self.loss.width, finish=finish
        )
        return result


class Overruled(Choices):
    """Choices in which a threshold, a capacity or a budget had a say."""

    def runner_up(self) -> tuple[np.ndarray, np.ndarray]:
        return best_other(self.expected, self.choice)

    def require_unconstrained(self) -> None:
        raise InputError(
            "A capacity, a budget or a threshold shaped these choices, so no row has a range of "
            "its own. Ask a decision from bd.decide, or repeat the whole step with another cost."
        )


def make_decided(predictive: Result, loss: Loss | FreeLoss) -> Choices | Amounts:
    """Decide under a loss that is already matched to the predictive."""
    if isinstance(loss, FreeLoss):
        warn_if_exact(state_of(predictive), loss)
        return Amounts(predictive, loss, *loss.solve(paired(state_of(predictive), loss)))
    return make_choices(predictive, loss)


def make_choices(predictive: Result, loss: Loss) -> Choices:
    """Do that among listed actions."""
    prediction = paired(state_of(predictive), loss)
    warn_if_exact(prediction, loss)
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
            "Allow at least one, for example with loss.with_reject(cost). If heavy tails make it "
            "so, give the loss a cap.",
        )
    return Choices(predictive, loss, loss.choose(prediction, expected), expected)


def best_other(expected: np.ndarray, choice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best other action, and how much worse it is (inf if there is none)."""
    rows = np.arange(len(choice))
    others = expected.copy()
    others[rows, choice] = np.inf
    rival, least = cheapest(others)
    return rival, least - expected[rows, choice]
