"""IntegratedLoss: any function, whose expectations are integrated and best action searched for."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bayesdec._core.arrays import of_choice, refuse_rows
from bayesdec._core.blocks import split
from bayesdec._core.errors import InputError
from bayesdec._core.labels import Labels
from bayesdec._core.numerics.line_search import golden_section, lowest_dips
from bayesdec._core.result import wrap
from bayesdec._decisions.loss.functions.base import Action, Freedom, FunctionLoss, largest_finite
from bayesdec._decisions.loss.functions.definition import (
    Bounds,
    read_named,
    require_actions_or_bounds,
)
from bayesdec._decisions.loss.functions.freedom import searched_freedom
from bayesdec._decisions.loss.functions.function import LossFunction
from bayesdec._decisions.loss.functions.outcomes import FEW_DRAWS, HEAVIEST, Outcomes
from bayesdec._decisions.loss.functions.polynomial import by_moments
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._predictions.source import ALL, Draws
from bayesdec._predictions.state import PredictionState

_CELLS, _NODES = 100, 6  # about so many a rule has, and evaluates the function at in each
_RARE, _REMOTE = 0.02, 1e-3  # shares of the row's largest expected loss
_EVEN = np.linspace(0, 1, 33)  # of the way between the bounds: the actions that are tried first
_SCORES = np.linspace(-3, 3, 13)  # and the quantiles, since an action is often near the outcome

_HELD = 12  # values for each row and draw, however many actions are assessed in turn
_TRIED = 32  # actions, after which no more are tried for a parabola if none was one
_RISE = 3e-3  # of the loss, in its size: how far around the best action a parabola is fitted
_AT_ONCE = 2**18  # losses that a scan evaluates in one call


class IntegratedLoss(FunctionLoss):
    """A subclass needs only a `name` and `value`."""

    effort = 100

    @classmethod
    def of(
        cls, actions: Labels | None = None, *, bounds: Bounds | None = None, **prices: ArrayLike
    ) -> LossFunction:
        """Make the public loss. Each price is one number, or one for each row."""
        require_actions_or_bounds(actions, bounds)
        return wrap(LossFunction, read_named(cls.name, actions, bounds, **prices))

    @property
    def width(self) -> int:
        cells = _CELLS * (_NODES if self.n_draws else 1)
        return len(self.actions) + (cells if self.classes is None else len(self.classes))

    def least_width(self, prediction: PredictionState) -> int:
        return 3 * prediction.rule_size // prediction.n_sample  # what its rule holds

    def width_for(self, n_actions: int) -> int:
        return min(n_actions, _HELD) if self.classes is None else n_actions

    def forbids(self, y: np.ndarray, action: Action, rows: slice, draws: Draws) -> np.ndarray:
        """Mark where it gives inf on purpose, and not by overflowing at a remote outcome."""
        try:
            with np.errstate(over="raise"):
                return np.isposinf(self.value(y, action, rows, draws))
        except FloatingPointError:
            return np.zeros(y.shape, bool)

    def assessed(self, on: Outcomes, actions: Sequence[Action]) -> Pair:
        exact, peaks = np.full((2, on.block.family.shape[0], len(actions)), np.nan)
        for j, action in enumerate(actions):
            if j == _TRIED and np.isnan(exact).all():
                break
            by_draw = self._by_moments(on, action)
            exact[:, j], peaks[:, j] = on.block.average(by_draw)[:, 0], on.largest_term(by_draw)
        if np.isnan(exact).any():
            means, is_unreliable = self._integrated(on, actions)
            return np.where(np.isnan(exact), means, exact), is_unreliable
        scale, is_unreliable = largest_finite(exact), np.zeros(len(exact), bool)
        for j in np.flatnonzero((peaks > HEAVIEST * scale).any(axis=0)).tolist():
            is_unreliable |= on.is_dominated(self._by_moments(on, actions[j]), scale)
        return exact, is_unreliable

    def _integrated(self, on: Outcomes, actions: Sequence[Action]) -> Pair:
        assessed = [on.rule.assess(self.integrand(on, action)) for action in actions]
        means, rare, remote = (np.column_stack(each) for each in zip(*assessed, strict=True))
        refuse_rows(
            ~(means > -np.inf),
            self.obs[on.part.rows],
            "An expected loss does not exist, since the outcome's tails are too heavy for it,",
            "Give the loss a floor and a cap, or the model lighter tails.",
        )
        scale, is_finite = largest_finite(means), np.isfinite(means)
        is_unreliable = (is_finite & (remote > _REMOTE * scale)).any(axis=1)
        for j in np.flatnonzero((is_finite & (rare > _RARE * scale)).any(axis=0)).tolist():
            is_unreliable |= is_finite[:, j] & on.is_dominated(self.by_draw(on, actions[j]), scale)
        is_forbidden = np.column_stack([self._is_forbidden(on, action) for action in actions])
        return np.where(is_forbidden, np.inf, means), is_unreliable

    def by_draw(self, on: Outcomes, action: Action) -> np.ndarray:
        if getattr(action, "shape", ())[2:] > (1,):
            return super().by_draw(on, action)
        exact = self._by_moments(on, action)
        is_open = np.isnan(on.block.average(exact))[..., None]
        if not is_open.any():
            return exact
        found = np.where(is_open, super().by_draw(on, action), exact)
        if self.n_draws:
            return found
        # An inf that only the probes found is charged to every draw.
        is_missed = self._is_forbidden(on, action) & np.isfinite(found).all(axis=(1, 2))
        return np.where(is_missed[:, None, None], np.inf, found)

    def _by_moments(self, on: Outcomes, action: Action) -> np.ndarray:
        def under_few(y: np.ndarray) -> np.ndarray:
            return self.value(y, action, on.part.rows, on.few_draws if self.n_draws else ALL)

        return by_moments(on, self.integrand(on, action), under_few)

    def best(self, on: Outcomes) -> np.ndarray:
        found = self._polished(on, self._search(on, partial(self._quick_mean, on)))
        if not (is_forbidden := self._is_forbidden(on, found)[:, None, None]).any():
            return found

        def allowed_mean(action: np.ndarray) -> np.ndarray:
            return np.where(
                self._is_forbidden(on, action)[:, None, None], np.inf, self._mean(on, action)
            )

        return np.where(is_forbidden, self._search(on, allowed_mean), found)

    def freedom(self, on: Outcomes, choice: np.ndarray) -> Freedom:
        return searched_freedom(partial(self.by_draw, on), on.part, choice, self._ends)

    def least_if_known(self, on: Outcomes) -> np.ndarray:
        low, high = self._ends

        def least(y: np.ndarray) -> np.ndarray:
            tried = [np.full((1, 1, 1), low + (high - low) * share) for share in _EVEN]
            found = golden_section(lambda action: self.integrand(on, action)(y), tried)[1]
            return (
                found
                if self.classes is not None
                else np.minimum(found, self.integrand(on, y.clip(low, high))(y))
            )

        return on.rule.mean(least)

    def _is_forbidden(self, on: Outcomes, action: Action) -> np.ndarray:
        """Mark the rows in which some possible outcome, however unlikely, has an infinite loss."""
        found, rows, draws = np.zeros(on.block.family.shape[0], bool), on.part.rows, on.few_draws
        if on.probes:
            with contextlib.suppress(InputError):  # most functions are finite at all of them
                if self.value(on.all_probes, action, rows, draws).max() < np.inf:
                    return found
        for y in on.probes:
            found |= self.forbids(y[..., None], action, rows, draws).any(axis=(1, 2))
        return found

    def _scanned_means(self, on: Outcomes, actions: np.ndarray) -> np.ndarray:
        """Average the losses of many actions (obs, any) over a few outcomes."""
        y, weights = on.scanned
        means, size = np.empty(actions.shape), y.shape[1]
        step = 1 + _AT_ONCE // (len(actions) * size * (FEW_DRAWS if self.n_draws else 1))
        for part in split(slice(0, actions.shape[1]), step):
            some = actions[:, part]
            pairs = np.tile(y, some.shape[1])[..., None], some.repeat(size, axis=1)[..., None]
            losses = self.value(*pairs, on.part.rows, on.few_draws).mean(axis=2)
            losses = np.broadcast_to(losses, (len(some), some.shape[1] * size))
            terms = losses.reshape(len(some), -1, size) * weights[:, None]
            means[:, part] = np.where(weights[:, None] > 0, terms, 0.0).sum(axis=2)
        return means

    def _search(self, on: Outcomes, mean: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Follow the best of some even actions downhill. Also scan for dips, as at a discount."""
        low, high = self._ends
        n_obs = on.block.family.shape[0]
        tried = np.broadcast_to(low + (high - low) * _EVEN, (n_obs, len(_EVEN)))
        if self.classes is None:
            tried = np.sort(np.hstack([tried, on.rule.quantiles(_SCORES).clip(low, high)]))
        found, least = golden_section(mean, list(tried.T[..., None, None]))
        if (dips := lowest_dips(partial(self._scanned_means, on), low, high, n_obs)).size:
            dips = np.where(np.isnan(dips), found[:, 0], dips)
            values = np.hstack([mean(dip[:, None, None])[:, 0] for dip in dips.T])
            dip = of_choice(dips, values.argmin(axis=1))[:, None, None]
            is_lower = values.min(axis=1)[:, None, None] < least - 1e-9 * np.nan_to_num(
                np.abs(least)
            )
            if is_lower.any():
                around = [(dip + k * (high - low) / 500).clip(low, high) for k in (-1, 0, 1)]
                found, least = np.where(is_lower, golden_section(mean, around), (found, least))
        # A kink at a count, or a bound, is the exact place that the search only comes near.
        for exact in (
            np.rint(found).clip(low, high),
            np.where(found > (low + high) / 2, high, low),
        ):
            is_near = np.abs(exact - found) < 1e-6 * (high - low)
            if is_near.any():
                found = np.where(
                    is_near & (mean(exact) <= least + 1e-12 * np.abs(least)), exact, found
                )
        return np.where(np.isinf(least), np.nan, found)

    def _polished(self, on: Outcomes, found: np.ndarray) -> np.ndarray:
        """Correct the best action of the quick means by parabolas through exact ones."""
        (low, high), quick = self._ends, partial(self._quick_mean, on)
        if (
            self.classes is not None
            or on.block.family.is_discrete
            or self.n_draws
            or np.isnan(found).any()
        ):
            return found
        reach, least = np.minimum(found - low, high - found), quick(found)
        size = on.rule.quick_mean(lambda y: np.abs(self.integrand(on, found)(y) - least))
        for _ in range(3):
            rise = (quick(found - reach) + quick(found + reach)) / 2 - least
            reach = reach * np.sqrt(_RISE * size[:, None, None] / rise).clip(0.03, 1)
        reach, least = np.nan_to_num(reach), self._mean(on, found)
        for _ in range(2):
            below, above = (self._mean(on, (found + k * reach).clip(low, high)) for k in (-1, 1))
            step = np.nan_to_num((below - above) / (2 * (below + above - 2 * least))).clip(-2, 2)
            value = self._mean(on, trial := (found + step * reach).clip(low, high))
            found, least = np.where(value < least, (trial, value), (found, least))
            reach = reach * np.abs(step).clip(0.25, 1)
        return found

    def _mean(self, on: Outcomes, action: np.ndarray) -> np.ndarray:
        return on.rule.mean(self.integrand(on, action))[:, None, None]

    def _quick_mean(self, on: Outcomes, action: np.ndarray) -> np.ndarray:
        return on.rule.quick_mean(self.integrand(on, action))[:, None, None]

    @property
    def _ends(self) -> Bounds:
        assert self.bounds is not None
        return self.bounds
