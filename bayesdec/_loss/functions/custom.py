"""A user's own loss function, whose expectations are integrated and best action searched for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesdec._base.arrays import of_choice, refuse_rows
from bayesdec._base.blocks import split
from bayesdec._base.errors import InputError
from bayesdec._families.numbers.warp import REACH, normal_density
from bayesdec._loss.functions.calling import Arguments, Caller
from bayesdec._loss.functions.pricing import CELLS, Freedom, Priced, Pricing
from bayesdec._numerics.line_search import golden_section, lowest_dips
from bayesdec._predictive.scored import Part
from bayesdec._predictive.source import ALL, Draws
from bayesdec._predictive.weights import systematic_resample

_EVEN = np.linspace(0, 1, 33)  # of the way between the bounds: the actions that are tried first
_SCORES = np.linspace(-3, 3, 13)  # and the quantiles, since an action is often near the outcome
_ROUGH = np.linspace(-4.5, 4.5, 61)  # normal scores of the outcomes by which actions are scanned
_DENSE = np.linspace(-9, 9, 2001)  # and of those at which inf is looked for
_FAR = [np.geomspace(*ends, 16) for ends in [(2, 5), (5, 20), (20, 200), (200, 1e6)]]  # in widths
_FEW_DRAWS, _AT_ONCE = 16, 2**18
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
    draw_weights: np.ndarray | None  # of those, if they are the only draws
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
        arguments = self.arguments(y, action, rows, draws)
        if self.classes is None:
            return self.caller(arguments, rows)
        result = np.zeros((1, 1, 1))
        for k in np.flatnonzero(np.bincount(y.astype(np.intp).ravel())):
            label = self.classes[k : k + 1].tolist()[0]
            result = np.where(y == k, self.caller(arguments._replace(outcome=label), rows), result)
        return result

    def arguments(
        self, y: np.ndarray, action: Any, rows: slice | np.ndarray, draws: Draws
    ) -> Arguments:
        """Gather what the function is called with."""
        values = {name: each[rows][:, None, None] for name, each in self.per_row.items()}
        values |= {name: each[draws][None, None] for name, each in self.per_draw.items()}
        return Arguments(y, action, values)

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
    def expected(self, actions: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        means, is_doubtful = super().expected(actions)
        is_forbidden = np.column_stack([self._is_forbidden(action) for action in actions])
        return np.where(is_forbidden, np.inf, means), is_doubtful

    def by_draw(self, action: Any) -> np.ndarray:
        found = super().by_draw(action)
        if self.pricing.per_draw or np.shape(action)[2:] > (1,):
            return found
        # An inf that only the probes found is charged to every draw.
        is_missed = self._is_forbidden(action) & np.isfinite(found).all(axis=(1, 2))
        return np.where(is_missed[:, None, None], np.inf, found)

    def best(self) -> np.ndarray:
        found = self._search(self._mean)
        if not (is_forbidden := self._is_forbidden(found)[:, None, None]).any():
            return found

        def allowed_mean(action: np.ndarray) -> np.ndarray:
            return np.where(self._is_forbidden(action)[:, None, None], np.inf, self._mean(action))

        return np.where(is_forbidden, self._search(allowed_mean), found)

    @cached_property
    def _probes(self) -> list[np.ndarray]:
        """Possible outcomes, in sets (obs, point): densely, and then ever farther out."""
        block = self.block
        if block.held_atoms is not None:
            return []
        dense, (centre, width) = self.rule.quantiles(_DENSE), block.warp.start()
        probes = [dense]
        for distances in _FAR:
            t = (centre + width * np.append(distances, -distances)).clip(-REACH, REACH)
            y = block.warp.from_line(t)
            y = np.rint(y) if block.family.is_discrete else y
            heaviest = np.argsort(-block.weights, axis=1, kind="stable")[:, None, :1]
            family = block.family.select(partial(np.take_along_axis, indices=heaviest, axis=2))
            is_possible = family.log_pdf(y[..., None])[..., 0] > -np.inf
            probes.append(np.where(is_possible, y, dense[:, len(_DENSE) // 2, None]))
        return probes

    def _is_forbidden(self, action: Any) -> np.ndarray:
        """Mark the rows in which some possible outcome, however unlikely, has an infinite loss."""
        found = np.zeros(self.block.family.shape[0], bool)
        for y in self._probes:
            arguments = self.pricing.arguments(
                y[..., None], action, self.part.rows, self._few_draws
            )
            found |= self.pricing.caller.forbids(arguments).any(axis=(1, 2))
        return found

    @cached_property
    def _few_draws(self) -> np.ndarray:
        """Positions of equally weighted draws, which stand for all values of `per_draw`."""
        if not isinstance(self.part.draws, slice):
            return self.part.draws[:_FEW_DRAWS]
        return systematic_resample(self.part.whole.weights.of_all.values()[0], _FEW_DRAWS)

    def _rough_means(self, actions: np.ndarray) -> np.ndarray:
        """Average the losses of many actions (obs, any) over a few outcomes."""
        y, weights = self._rough_outcomes
        means, size = np.empty(actions.shape), y.shape[1]
        step = 1 + _AT_ONCE // (len(actions) * size * (_FEW_DRAWS if self.pricing.per_draw else 1))
        for part in split(slice(0, actions.shape[1]), step):
            some = actions[:, part]
            pairs = np.tile(y, some.shape[1])[..., None], some.repeat(size, axis=1)[..., None]
            losses = self.pricing.value(*pairs, self.part.rows, self._few_draws).mean(axis=2)
            losses = np.broadcast_to(losses, (len(some), some.shape[1] * size))
            terms = losses.reshape(len(some), -1, size) * weights[:, None]
            means[:, part] = np.where(weights[:, None] > 0, terms, 0.0).sum(axis=2)
        return means

    @cached_property
    def _rough_outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        if self.pricing.classes is not None:
            atoms = self.block.held_atoms
            assert atoms is not None
            return atoms.values[..., 0], self.block.average(atoms.masses)
        weights = normal_density(_ROUGH)[None]
        return self.rule.quantiles(_ROUGH), weights / weights.sum()

    def _search(self, mean: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Follow the best of some even actions downhill. Also scan for dips, as at a discount."""
        low, high = self.pricing.bounds
        n_obs = self.block.family.shape[0]
        tried = np.broadcast_to(low + (high - low) * _EVEN, (n_obs, len(_EVEN)))
        if self.pricing.classes is None:
            tried = np.sort(np.hstack([tried, self.rule.quantiles(_SCORES).clip(low, high)]))
        found, least = golden_section(mean, list(tried.T[..., None, None]))
        if (dips := lowest_dips(self._rough_means, low, high, n_obs)).size:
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

    def freedom(self, choice: np.ndarray) -> Freedom:
        """Tabulate each draw's expected loss on a grid of actions that closes in on their best."""
        chosen = self.by_draw(choice)
        least, own = chosen, np.broadcast_to(choice, chosen.shape)
        low, high = (np.full(choice.shape, end) for end in self.pricing.bounds)
        is_open = np.ones(choice.shape, bool)
        for _ in range(_MOST_ZOOMS):
            for share in _ZOOM:
                value = self.by_draw(action := low + (high - low) * share)
                is_better = (value < least) & is_open
                least, own = np.where(is_better, value, least), np.where(is_better, action, own)
            step, span = (high - low) * _ZOOM[1], high - low
            first, last = self._range_of(own)
            low = np.where(is_open, np.maximum(first - step, low), low)
            high = np.where(is_open, np.minimum(last + step, high), high)
            if not (is_open := is_open & (high - low <= 0.8 * span)).any():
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
