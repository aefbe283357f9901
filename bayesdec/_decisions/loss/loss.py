"""Loss: the interface between what may happen and what is decided."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.draws import DrawArray, leading
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.io.record import Record
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.options import require_memory
from bayesdec._core.weights import Weights
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._predictions.source import ALL, Draws, Repeated, Selector
from bayesdec._predictions.state import Order, Part, PredictionState

if TYPE_CHECKING:
    from bayesdec._decisions.loss.matrices.tabular import TabularLoss

State = TypeVar("State", bound=PredictionState)
LOSSES: dict[str, type["Loss"]] = {}  # each one that has been defined with a `name`
FEW_HYPOTHESES = 20  # among which nobody takes a value for each to be a random draw


class Contest(NamedTuple):
    """How the choices of some rows fare, draw by draw."""

    p_optimal: np.ndarray  # (obs, action)
    saving: np.ndarray  # (obs,) what knowing the draw would save
    margin_sums: np.ndarray  # (obs, batch) sums of weight × (margin - its mean)


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    """What actions cost, matched to the rows and outcomes of one prediction.

    An action is its position among the `actions` or, if there are none, any number. All that is
    not abstract follows from what is, and is overridden where a loss knows a shorter way.
    """

    actions: pd.Index
    reject: int | None  # the position of the action that abstains

    name: ClassVar[str]  # in saved files
    is_convex: ClassVar[bool] = False  # whether its expectation is known to be, in a free action

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LOSSES[cls.name] = cls

    @abstractmethod
    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        """Return expected losses (obs, action, sample): of all actions, or each row's own."""

    @abstractmethod
    def realized(
        self, outcome: np.ndarray, rows: Selector, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        """Return the loss (obs, sample) of each row's `choice` under its outcomes (obs, sample)."""

    @abstractmethod
    def expected(self, prediction: PredictionState) -> np.ndarray:
        """Return the posterior expected losses (obs, action) of the listed actions."""

    @abstractmethod
    def value_of_outcome(self, prediction: PredictionState, choice: np.ndarray) -> np.ndarray:
        """Return what knowing each row's outcome would save, in expectation."""

    @classmethod
    @abstractmethod
    def restore(cls, record: Record, prediction: PredictionState) -> "Loss":
        """Return what `store` recorded."""

    def store(self, record: Record) -> None:
        """Record itself, beside the prediction that it is matched to."""
        record.meta["loss"] = {"name": self.name, "reject": self.reject}
        record.put_axis("action", None if self.is_free else self.actions)

    def labelled(self, prediction: PredictionState) -> Any:
        """Return the LossMatrix or the LossFunction that it stands for."""
        raise NotImplementedError

    def moved(self, lead: PredictionState, other: PredictionState, order: Order) -> "Loss":
        """Match it to `other` in place of `lead`, whose rows and classes lie there in `order`."""
        raise NotImplementedError

    def as_table(self) -> "TabularLoss | None":
        """Return itself if it is a table of classes × actions, for which tools have shortcuts."""
        return None

    def mean_table(self, prediction: PredictionState) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean loss given each class, (1 or obs, outcome, action).

        Also mark the actions (action,) whose loss is the same for all classes.
        """
        raise NotImplementedError

    def tabulated(self) -> "Loss":
        """Return itself as such a table, if it can be one."""
        return self

    def narrowed(self, rows: slice) -> "Loss":
        """Match it to a prediction that has only these rows."""
        raise NotImplementedError

    def assess(self, prediction: PredictionState, action: int | np.ndarray) -> Pair:
        """Return one listed action's expected loss, or that of each row's amount, (obs,).

        Also mark the rows in which it is unreliable.
        """
        raise NotImplementedError

    def free_spread(self, prediction: PredictionState, solved: Pair) -> np.ndarray:
        """Return the fields of a `FreeSpread`, (obs, 3), given what `solve` found."""
        raise NotImplementedError

    def under(self, prediction: PredictionState, choice: np.ndarray) -> PredictionState:
        """Return the distribution of the outcomes that follow some choices."""
        return prediction

    def needed_of(self, prediction: PredictionState, choice: np.ndarray) -> PredictionState:
        """Return as much of a prediction as the file of a decision is to hold."""
        return prediction

    @property
    def is_available(self) -> bool:
        """Whether it can be evaluated; a file keeps no function."""
        return True

    @property
    def has_amounts(self) -> bool:
        """Whether its actions are quantities, which are shown on a scale."""
        return self.is_free

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range of a free action, if it has one."""
        return None

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the largest amount that a budget may buy."""
        return self.bounds or (0.0, np.inf)

    @property
    def is_free(self) -> bool:
        return not len(self.actions)

    @property
    def n_draws(self) -> int | None:
        """How many draws of its own values it has, if it has any."""
        return None

    @property
    def draw_weights(self) -> np.ndarray | None:
        """The weights (sample,) that those came with, if they are the only draws."""
        return None

    @property
    def width(self) -> int:
        """How many values `per_draw` holds at once for each row and draw."""
        return len(self.actions)

    def solve(self, prediction: PredictionState) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best action, and the expected losses: of all listed ones, or of it."""
        n_obs, n_action = prediction.n_obs, len(self.actions)
        what = f"The expected losses of {n_obs:,} rows × {n_action:,} actions"
        require_memory(8.0 * n_obs * n_action, what, "Decide on fewer rows at a time.")
        expected = self.expected(prediction)
        if np.isinf(expected).any():
            refuse_rows(
                np.isinf(expected).all(axis=1),
                prediction.obs,
                "Every action is forbidden (its expected loss is inf)",
                "Allow at least one, for example with loss.with_reject(cost). If heavy tails make "
                "it so, give the loss a cap.",
            )
        return self.choose(prediction, expected), expected

    def best_amounts(self, prediction: PredictionState) -> np.ndarray:
        """Return each row's best free action; inf where more is always better."""
        return self.solve(prediction)[0]

    def expected_at(self, prediction: PredictionState, choices: np.ndarray) -> np.ndarray:
        """Return the expected losses of each row's own actions, both (obs, any)."""
        return np.take_along_axis(self.expected(prediction), choices, axis=1)

    def best_single_action(
        self, prediction: PredictionState, solved: Pair, trials: np.ndarray
    ) -> float:
        """Return the one action that is best if every row, counted so often, must get it."""
        return int(last_least(mean_over_trials(solved[1], trials)))

    def choose(self, prediction: PredictionState, expected: np.ndarray) -> np.ndarray:
        """Return each row's action of least expected loss; of tied ones, the last."""
        return last_least(expected)

    def is_tied(
        self, prediction: PredictionState, expected: np.ndarray, choice: np.ndarray
    ) -> np.ndarray:
        """Mark the rows whose `choice` won only by being listed later."""
        return expected.argmin(axis=1) != choice

    def contest(
        self, prediction: PredictionState, pairs: np.ndarray, edges: np.ndarray
    ) -> Callable[[slice], Contest]:
        """Prepare to judge blocks of rows, given `pairs` (obs, 2) of choice and rival.

        `edges` divides the draws into batches.
        """

        def judge(rows: slice) -> Contest:
            losses = self.per_draw(part := Part(prediction, rows))
            best = last_least(losses.swapaxes(1, 2))
            return reduce_draws(losses, best, part.weights, pairs[rows], edges)

        return judge


def mean_over_trials(by_row: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Average along the rows; one without any trial counts for nothing, even if it is infinite."""
    return trials[trials > 0] @ by_row[trials > 0] / trials.sum()


def reduce_draws(
    losses: np.ndarray, best: np.ndarray, weights: Weights, pairs: np.ndarray, edges: np.ndarray
) -> Contest:
    """Reduce losses (obs, action, sample), whose `best` actions (obs, sample) are known."""
    rows, (choice, rival) = np.arange(len(losses)), pairs.T
    p_optimal = weights.mean(best[:, None] == np.arange(losses.shape[1])[:, None])
    chosen = losses[rows, choice]
    with np.errstate(invalid="ignore"):  # inf - inf, in draws of zero weight
        saving = np.where(best == choice[:, None], 0.0, chosen - losses.min(axis=1))
        margin = losses[rows, rival] - chosen
    margin[~np.isfinite(margin)] = 0
    margin -= weights.mean(margin[:, None])
    sums = np.add.reduceat(margin * weights.values(), edges[:-1], axis=1)
    return Contest(p_optimal, weights.mean(saving[:, None])[:, 0], sums)


def paired_values(
    per_draw: dict[str, DrawArray], prediction: PredictionState
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """Put values in the order of the prediction's draws. Beside a point, return any weights too."""
    if not per_draw:
        return {}, None
    draws, weights, own = prediction.draws, prediction.weights, None
    lead = leading(per_draw.values())
    if weights.kind == "point":  # they are the only draws, and follow the one that says most
        draws, own = lead.draws, lead.shared_weights()
        weights = _weights(draws.n_sample, own)
    sizes, size = [each.n_sample for each in weights.strata], lead.draws.n_sample
    if set(sizes) == {size}:  # each model of a mix gets them all
        return {name: np.tile(each.flat, len(sizes)) for name, each in per_draw.items()}, None
    if sizes and size != sum(sizes):
        raise InputError(
            f"`per_draw` has {size:,} values, but the models of this mix have {listing(sizes)} "
            f"draws. Give {sum(sizes):,}: those for each model, end to end."
        )
    return {
        name: each.paired_with(draws, weights, f"per_draw[{name!r}]", independent=True)
        for name, each in per_draw.items()
    }, own


def paired(prediction: State, loss: Loss) -> State:
    """Return the prediction with one draw for each of the loss's own."""
    if loss.n_draws in (None, prediction.n_sample):
        return prediction
    assert loss.n_draws is not None
    source = Repeated(prediction.source, loss.n_draws)
    weights = _weights(loss.n_draws, loss.draw_weights)
    return replace(prediction, source=source, weights=weights, draw_labels=None)


def warn_if_exact(prediction: PredictionState, loss: Loss) -> None:
    """Say that random values beside an exact posterior would pass for exact."""
    if prediction.weights.kind == "exact" and FEW_HYPOTHESES < prediction.n_sample == loss.n_draws:
        warn(
            "On an exact posterior, `per_draw` is taken as a fixed function of the hypothesis. If "
            "it holds random draws, their noise passes for exact: use a sampled posterior."
        )


def _weights(n_draws: int, values: np.ndarray | None) -> Weights:
    equal = Weights("sampled", 1, n_draws)
    with np.errstate(divide="ignore"):
        return equal if values is None else equal.reweighted(np.log(values))
