"""Losses that come as draws, since they depend on the parameters and on no outcome."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import as_floats, of_choice, read_only, refuse_rows
from bayesdec._core.blocks import row_blocks
from bayesdec._core.draws import DrawArray, leading, read_draws, sample_dims
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.io.record import Record
from bayesdec._core.labels import as_labels, label_index, row_order, unlabelled
from bayesdec._core.numerics.convergence import mixing_faults, r_hat_and_ess
from bayesdec._core.options import require_room_to_read
from bayesdec._core.tables import in_order, to_pandas
from bayesdec._core.weights import Kind
from bayesdec._decisions.loss.loss import Loss
from bayesdec._distributions.averaging.moments import is_dominated
from bayesdec._distributions.family import Family
from bayesdec._predictions.saving import SavedSource, restore_rows, store_rows, store_scores
from bayesdec._predictions.source import ALL, Draws, Selector, Source
from bayesdec._predictions.state import Part, PredictionState

_EXACT_DIMS = ("hypothesis", "point")
_FEWEST_COUNTED = 10  # rows, from which on a column that counts them is no coincidence
_MOST_CHECKED = 50  # losses of each kind, whose chains are checked


@dataclass(frozen=True, eq=False)
class Certain(Family):
    """What stands in for an outcome where nothing is left to chance, given the draw."""

    losses: np.ndarray  # (obs, action, sample)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return np.zeros(self.losses.shape[::2])

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return np.zeros(self.losses.shape[::2])


@dataclass(frozen=True, eq=False)
class LossSource(Source[Certain]):
    """Losses (obs, action, sample) held in memory."""

    losses: np.ndarray

    def block(self, rows: slice, draws: Draws = ALL) -> Certain:
        return Certain(self.losses[rows][..., draws])


@dataclass(eq=False)
class LossDraws(PredictionState):
    """What such a decision rests on, in place of a prediction."""

    source: Source[Certain]

    name = "losses"

    @property
    def has_outcome(self) -> bool:
        return False

    def store(self, record: Record, *, draws: bool) -> None:
        if store_rows(record, self, draws=draws):
            block = self.source.block
            width = block(slice(0, 1)).losses.shape[1]
            store_scores(record, self, lambda rows: block(rows).losses, width)

    @classmethod
    def restore(cls, record: Record) -> Self:
        source = SavedSource(record, Certain if "scores" in record else None)
        return cls(source, **restore_rows(record))


@dataclass(frozen=True, eq=False)
class DrawnLoss(Loss):
    """The loss that reads those draws."""

    source: Source[Certain]

    name = "draws"

    @classmethod
    def restore(cls, record: Record, prediction: PredictionState) -> Self:
        return cls(record.axis("action"), None, prediction.source)

    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        losses = part.family.losses
        return losses if actions is None else np.take_along_axis(losses, actions[..., None], axis=1)

    def realized(
        self, outcome: np.ndarray, rows: Selector, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        return of_choice(self.source.block(cast(slice, rows), draws).losses, choice)

    def expected(self, prediction: PredictionState) -> np.ndarray:
        expected = np.empty((prediction.n_obs, len(self.actions)))
        is_unreliable = np.zeros(prediction.n_obs, bool)

        def work(rows: slice) -> None:
            part = Part(prediction, rows)
            losses, weights = self.per_draw(part), part.weights
            expected[rows] = weights.mean(losses)
            if weights.kind == "sampled":
                for each in np.where(np.isinf(losses), 0.0, losses).swapaxes(0, 1):
                    is_unreliable[rows] |= is_dominated(each, weights.values())

        prediction.for_each_block(work, "Averaging", width=self.width)
        if is_unreliable.any():
            warn(
                f"An expected loss is unreliable in {prediction.name_rows(is_unreliable)}: a few "
                "draws dominate it, so the true one may be infinite. Cap the loss, or tighten the "
                "priors."
            )
        return expected

    def value_of_outcome(self, prediction: PredictionState, choice: np.ndarray) -> np.ndarray:
        def compute(rows: slice) -> np.ndarray:
            part = Part(prediction, rows)
            chosen, least = self.per_draw(part, choice[rows, None]), self.per_draw(part).min(axis=1)
            return part.weights.mean(chosen - least[:, None])[:, 0]

        return prediction.collect(compute, width=self.width)


def read_loss_draws(
    given: object, action: Hashable, *, is_utility: bool
) -> tuple[LossDraws, DrawnLoss]:
    """Read an array with named axes, a table of draws × actions, or a mapping by action."""
    name = "`utility`" if is_utility else "`loss`"
    array = _read(to_pandas(given), action, name)
    (obs, labels), (n_obs, n_action) = array.indexes, array.values.shape[2:]
    actions = as_labels(range(n_action) if labels is None else labels, f"The actions of {name}")
    obs, draws = unlabelled(n_obs) if obs is None else obs, array.draws
    if not n_action or not draws.n_sample:
        raise InputError(
            f"{name} needs at least one draw and one action, got {array.values.shape}."
        )
    require_room_to_read(8.0 * array.values.size, f"A copy of {name}", "Pass fewer rows or draws.")
    losses = np.array(array.values.transpose(2, 3, 0, 1), float, order="C")
    losses = losses.reshape(n_obs, n_action, draws.n_sample)
    if is_utility:
        np.subtract(0.0, losses, out=losses)
    refuse_rows(
        ~(losses.min(axis=(1, 2)) > -np.inf),
        obs,
        f"{name} is missing (NaN) or infinitely good in some draws",
        "Give a number for every draw and action.",
    )

    kind: Kind = "point" if draws.n_sample == 1 else "sampled"
    if kind == "sampled" and array.weight is not None and _are_hypotheses(given):
        kind = "exact"
    weights, source = array.weights(kind, None, obs), LossSource(read_only(losses))
    if kind == "sampled" and draws.are_chains:
        _warn_about_chains(losses.reshape(-1, *draws[:2]))
    return LossDraws(source, weights, obs, draw_labels=draws.labels), DrawnLoss(
        actions, None, source
    )


def _read(given: object, action: Hashable, name: str) -> DrawArray:
    """Read (chain, draw, obs, action)."""
    if isinstance(given, xr.DataArray):
        return _from_named(given, action, name)
    if isinstance(given, Mapping) and len(given):
        return _from_mapping(given, name)
    if isinstance(given, pd.DataFrame):
        given = in_order(given, ("draw", action))
        _require_actions(given, name)
    elif (given := as_floats(given, name)).ndim != 2 or given.shape[0] < given.shape[1]:
        raise InputError(
            f"{name} has shape {given.shape}, in which draws, rows and actions cannot be told "
            "apart. Pass a DataArray (chain, draw, [obs,] action), or a DataFrame of draws × "
            "actions."
        )
    return _with_rows(read_draws(given, name), n_other=1)


def _with_rows(array: DrawArray, n_other: int) -> DrawArray:
    """Add an axis for a single row, if there are only so many other axes."""
    if len(array.dims) > n_other:
        return array
    values, indexes = array.values[:, :, None], (None, *array.indexes)
    return replace(array, values=values, dims=(None, *array.dims), indexes=indexes)


def _from_named(array: xr.DataArray, action: Hashable, name: str) -> DrawArray:
    rest = _other_dims(array, name)
    if action == "action" and len(rest) == 1 and rest != ["obs"]:
        action = rest[0]
    if action not in rest:
        raise InputError(
            f"{name} has dimensions {array.dims}, but needs one for the actions. Name it in "
            f"`action`, which is {action!r}."
        )
    _require_rows([dim for dim in rest if dim != action], name)
    return _with_rows(read_draws(array.transpose(..., action), name), n_other=1)


def _other_dims(array: xr.DataArray, name: str) -> list[Hashable]:
    if (samples := sample_dims(array)) in ([], ["chain"]):
        raise InputError(f"{name} has dimensions {array.dims}, none of which is 'draw'. Rename it.")
    return [dim for dim in array.dims if dim not in samples]


def _require_rows(dims: Collection[Hashable], name: str) -> None:
    if len(dims) > 1:
        raise InputError(
            f"{name} has {listing(dims)} beside its draws and actions, but only one dimension can "
            "be the rows. Join them with .stack(obs=...), or sum over one."
        )


def _require_actions(table: pd.DataFrame, name: str) -> None:
    """Refuse a table whose columns are not all actions."""
    if table.index.dtype.kind in "OU" and table.index.nlevels == 1 and len(table) < table.shape[1]:
        raise InputError(f"{name} looks transposed: it needs a column for each action. Pass df.T.")
    if "weight" in table.columns:
        raise InputError(
            f"{name} has a column 'weight', but every column is taken for an action. Pass weighted "
            "draws as a DataArray with that coordinate, or rename the action."
        )
    steps = np.diff(np.sort(as_floats(table, name), axis=0), axis=0)
    is_index = ((steps == 1).all(axis=0) & (len(table) >= _FEWEST_COUNTED)) | [
        str(label).strip(". _").lower() in ("chain", "draw", "iteration", "unnamed: 0")
        for label in table.columns
    ]
    if is_index.any():
        raise InputError(
            f"The columns {listing(table.columns[is_index])} of {name} number the draws, but every "
            "column is taken for an action. Move them to the index with set_index."
        )


def _from_mapping(given: Mapping, name: str) -> DrawArray:
    parts = {label: _of_action(value, f"{name} of {label!r}") for label, value in given.items()}
    lead = leading(parts.values())
    if lead.draws.n_sample == 1 and not any(map(_has_draws, given.values())):
        raise InputError(f"No action of {name} has draws. Give some an array along 'draw'.")
    _require_rows({part.dims[0] for part in parts.values()} - {None}, name)
    rows = max(parts.values(), key=lambda part: (part.dims != (None,), part.indexes[0] is not None))
    obs = unlabelled(rows.values.shape[2]) if rows.indexes[0] is None else rows.indexes[0]
    shape = (*lead.draws[:2], len(obs))
    require_room_to_read(8.0 * np.prod(shape) * len(parts), f"A copy of {name}", "Pass fewer rows.")
    values, weights = np.empty((*shape, len(parts))), lead.weights("sampled", None, obs)
    for j, (label, part) in enumerate(parts.items()):
        own, where = part.values, f"{name} of {label!r}"
        if part.draws.n_sample > 1:
            own = part.paired_with(lead.draws, weights, where).reshape(*shape[:2], -1)
        if part.dims != (None,):
            own = own[..., row_order(part.indexes[0], own.shape[2], obs, where)]
        values[..., j] = own
    return replace(lead, values=values, indexes=(obs, label_index(given)))


def _has_draws(value: Any) -> bool:
    return bool(sample_dims(value) if isinstance(value, xr.DataArray) else np.ndim(value))


def _of_action(value: object, name: str) -> DrawArray:
    """Read one action's losses as (chain, draw, obs)."""
    if isinstance(value, xr.DataArray):
        value = value if sample_dims(value) else value.expand_dims("draw")
        _require_rows(_other_dims(value, name), name)
        return _with_rows(read_draws(value, name), n_other=0)
    values = as_floats(value, name)
    if not values.size or values.ndim > 2 or values.shape != tuple(sorted(values.shape)):
        raise InputError(
            f"{name} has shape {values.shape}. Give a number, (draw,), (chain, draw), or a "
            "DataArray that names its rows."
        )
    if values.ndim == 2 and _disagreement(values[None])[0] > 0.1 + 10 / values.shape[1]:
        raise InputError(
            f"{name} has shape {values.shape}, which is (chain, draw), but those chains disagree. "
            "Pass a DataArray with the dimensions obs and draw if they are rows, or with chain "
            "and draw if they are chains."
        )
    value = value if isinstance(value, pd.Series) else values
    return _with_rows(read_draws(value, name, by_chain=values.ndim == 2), n_other=0)


def _are_hypotheses(given: object) -> bool:
    arrays = given.values() if isinstance(given, Mapping) else [given]
    return any(
        set(sample_dims(a)) & set(_EXACT_DIMS) for a in arrays if isinstance(a, xr.DataArray)
    )


def _disagreement(series: np.ndarray) -> np.ndarray:
    """Divide the variance between chains by that within, in an array (any, chain, draw)."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(series.mean(axis=2).var(axis=1) / series.var(axis=2).mean(axis=1))


def _warn_about_chains(series: np.ndarray) -> None:
    """Check the losses whose chains disagree most, and an even choice of the others."""
    blocks = row_blocks(len(series), series.shape[1] * series.shape[2])
    ratios = np.concatenate([np.empty(0), *(_disagreement(series[rows]) for rows in blocks)])
    even = np.arange(0, len(series), 1 + len(series) // _MOST_CHECKED)
    picked = series[np.union1d(np.argsort(-ratios)[:_MOST_CHECKED], even)]
    r_hat, ess = r_hat_and_ess(picked[np.isfinite(picked).all(axis=(1, 2))])
    if faults := mixing_faults(r_hat, ess, lambda _: "the losses"):
        warn(
            f"The draws may not represent the posterior: {'; '.join(faults)}. Sample longer, or "
            "reparametrise."
        )
