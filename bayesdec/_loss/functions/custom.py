"""A user's own loss function, whose expectations are integrated and best action searched for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdec._base.arrays import refuse_rows
from bayesdec._base.errors import InputError
from bayesdec._loss.functions.calling import Arguments, Caller
from bayesdec._loss.functions.pricing import CELLS, Freedom, Priced, Pricing
from bayesdec._numerics.golden import golden_section
from bayesdec._predictive.scored import Part
from bayesdec._predictive.source import ALL, Draws

_EVEN = np.linspace(0, 1, 33)  # of the way between the bounds: the actions that are tried first
_SCORES = np.linspace(-3, 3, 13)  # and the quantiles, since an action is often near the outcome
_ZOOM = np.linspace(0, 1, 48)  # likewise, within the range of the draws' own best actions
_MOST_ZOOMS = 6
_IGNORED = 1e-3  # the weight of the draws at either end that this range leaves out
_NARROW = 0.1  # a draw's scale, as a share of the averaged distribution's
_CORRELATED = 5.0  # standard errors of a correlation
_NODES = 6  # at which a rule evaluates the function in a cell


@dataclass(frozen=True, eq=False)
class Custom(Pricing):
    """The function, and its values: some (obs,), and some (sample,)."""

    caller: Caller
    per_row: dict[str, np.ndarray]
    per_draw: dict[str, np.ndarray]
    bounds: tuple[float, float] | None

    @property
    def n_draws(self) -> int | None:
        return next(map(len, self.per_draw.values()), None)

    @property
    def width(self) -> int:
        return _NODES * CELLS if self.per_draw and self.classes is None else super().width

    def value(
        self, y: np.ndarray, action: Any, rows: slice | np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        values = {name: each[rows][:, None, None] for name, each in self.per_row.items()}
        values |= {name: each[draws][None, None] for name, each in self.per_draw.items()}
        if self.classes is None:
            return self.caller(Arguments(y, action, values), rows)
        result = np.zeros((1, 1, 1))
        for k in np.flatnonzero(np.bincount(y.astype(np.intp).ravel())):
            label = self.classes[k : k + 1].tolist()[0]
            result = np.where(y == k, self.caller(Arguments(label, action, values), rows), result)
        return result

    def on(self, part: Part) -> Priced:
        priced = _Searched(self, part)
        if self.per_draw and self.classes is None and isinstance(part.draws, slice):
            self._require_overlap(priced)
        return priced

    def _require_overlap(self, priced: Priced) -> None:
        """Refuse values that follow draws too narrow for the cells which they all share."""
        block = priced.block
        if block.family.is_discrete or block.held_atoms is not None:
            return
        with np.errstate(all="ignore"):
            centres, scales = block.family.rough()
            is_narrow = (block.average(scales) < _NARROW * block.warp.scale)[:, 0]
            if not is_narrow.any():
                return
            offsets = (centres[:, 0] - block.warp.centre) / block.warp.scale
            values = np.array([(v - v.mean()) / v.std() for v in self.per_draw.values()])
            follows = np.abs(offsets @ values.T) > _CORRELATED * np.sqrt(values.shape[1])
        refuse_rows(
            is_narrow & follows.any(axis=1),
            self.obs[priced.part.rows],
            "`per_draw` follows the parameters, which leave the outcome next to no noise,",
            "That cannot be integrated well. Compute each draw's loss, and use bd.decide_draws.",
        )


@dataclass(frozen=True, eq=False)
class Unsaved(Pricing):
    """What stands for such a function in a file."""

    had_draws: int | None

    @property
    def n_draws(self) -> int | None:
        return self.had_draws

    def value(
        self, y: np.ndarray, action: Any, rows: slice | np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        raise unsaved()

    def on(self, part: Part) -> Priced:
        raise unsaved()


def unsaved() -> InputError:
    """Say that a function is needed."""
    return InputError(
        "This needs the loss function, but a file holds no code. Save with draws=True, and decide "
        "again: bd.decide(decision.predictive, loss)."
    )


class _Searched(Priced):
    def best(self) -> np.ndarray:
        low, high = self.pricing.bounds
        tried = np.broadcast_to(
            low + (high - low) * _EVEN, (self.block.family.shape[0], len(_EVEN))
        )
        if self.pricing.classes is None:
            tried = np.sort(np.hstack([tried, self.block.quantile(_SCORES[None]).clip(low, high)]))
        found, least = golden_section(self._mean, list(tried.T[..., None, None]))
        # A kink at a count, or a bound, is the exact place that the search only comes near.
        for exact in (
            np.rint(found).clip(low, high),
            np.where(found > (low + high) / 2, high, low),
        ):
            is_near = np.abs(exact - found) < 1e-6 * (high - low)
            if is_near.any():
                found = np.where(
                    is_near & (self._mean(exact) <= least + 1e-12 * np.abs(least)), exact, found
                )
        return np.where(np.isinf(least), np.nan, found)

    def freedom(self, choice: np.ndarray) -> Freedom:
        """Tabulate each draw's expected loss on a grid of actions that closes in on their best."""
        chosen = self.by_draw(choice)
        least, own = chosen, np.broadcast_to(choice, chosen.shape)
        low, high = (np.full(choice.shape, end) for end in self.pricing.bounds)
        for _ in range(_MOST_ZOOMS):
            for share in _ZOOM:
                value = self.by_draw(action := low + (high - low) * share)
                least, own = np.minimum(least, value), np.where(value < least, action, own)
            step, span = (high - low) * _ZOOM[1], high - low
            first, last = self._range_of(own)
            low, high = np.maximum(first - step, low), np.minimum(last + step, high)
            if (high - low > span / 2).all():
                break
        return Freedom((chosen - least)[:, 0], self._choice_mcse(choice, chosen, (high - low) / 12))

    def least_if_known(self) -> np.ndarray:
        low, high = self.pricing.bounds

        def least(y: np.ndarray) -> np.ndarray:
            tried = [np.full((1, 1, 1), low + (high - low) * share) for share in _EVEN]
            found = golden_section(lambda action: self.integrand(action)(y), tried)[1]
            return (
                found
                if self.pricing.classes is not None
                else np.minimum(found, self.integrand(y.clip(low, high))(y))
            )

        return self.rule.mean(least)

    def _mean(self, action: np.ndarray) -> np.ndarray:
        return self.rule.mean(self.integrand(action))[:, None, None]

    def _range_of(self, own: np.ndarray) -> list[np.ndarray]:
        weights = np.broadcast_to(self.block.weights[:, None], own.shape)
        ends = [_IGNORED, 1 - _IGNORED]
        return list(
            np.quantile(own, ends, axis=2, weights=weights, method="inverted_cdf")[..., None]
        )

    def _choice_mcse(self, choice: np.ndarray, chosen: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Divide the error of the expected loss's slope by its curvature. A bound holds still."""
        low, high = self.pricing.bounds
        step = np.minimum(step, np.minimum(choice - low, high - choice))
        below, above = self.by_draw(choice - step), self.by_draw(choice + step)
        bend = self.block.average(above - 2 * chosen + below)[:, 0]
        error = self.mcse((above - below) * step / 2)
        return np.where(np.isfinite(bend) & (error > 0), error / bend.clip(0), 0.0)
