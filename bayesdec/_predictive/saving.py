"""A prediction in a saved file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdec._base.arrays import read_only
from bayesdec._base.errors import InputError, NoTotalError
from bayesdec._families.categorical import Log, family_of_link
from bayesdec._families.family import Family
from bayesdec._io.record import Record
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.source import ALL, Average, Draws, Source
from bayesdec._predictive.weights import Weights

_CARRIED = {"pareto_k": ("obs",), "groups": ("obs",), "censoring": ("obs", "bound")}


def store_scored(record: Record, scored: Scored, *, draws: bool) -> bool:
    """Record the rows and the weights, and tell whether the draws are to be saved."""
    source, weights = scored.source, scored.weights
    record.meta |= {
        "kind": weights.kind,
        "n_obs": scored.n_obs,
        "n_chain": int(weights.n_chain),
        "n_draw": int(weights.n_draw),
        "rounding": source.rounding,
        "row_weighted": not weights.are_shared,
        "closed_form": source.has_exact_mean,
        "shared_effects": source.shares_effects,
    }
    if source.is_simulated:
        record.meta["simulated"] = True
    if scored.doubts:
        record.meta["doubts"] = list(scored.doubts)
    record.put_axis("obs", scored.obs)
    record.put_axis("sample", scored.draw_labels if draws else scored.hypotheses)
    if weights.are_shared and not weights.are_equal:
        record.put("log_weight", weights.logs()[0], "sample")
    elif not weights.of_all.are_equal:
        record.put("shared_log_weight", weights.of_all.logs()[0], "sample")
    for name, dims in _CARRIED.items():
        if (values := getattr(scored, name)) is not None:
            record.put(name, values, *dims)
    return source.has_draws and (draws or weights.n_sample == 1)


def store_scores(
    record: Record, scored: Scored, scores_of: Callable[[slice], np.ndarray], width: int
) -> None:
    """Record every draw of every row, if they fit."""
    copies = 2 * max(1, width // scored.n_value)  # the file is a copy too
    scored.require_room(
        "Save fewer rows, or a Predictive or Decision with draws=False.", copies=copies
    )
    record.put(
        "scores", scored.collect(scores_of, width, scored.n_sample), "obs", "score", "sample"
    )
    if not scored.weights.are_shared:
        record.put("log_weight", scored.all_log_weights(), "obs", "sample")


def restore_weights(record: Record) -> Weights:
    """Return the weights that were recorded."""
    meta = record.meta
    weights = Weights(meta["kind"], meta["n_chain"], meta["n_draw"])
    if "shared_log_weight" in record:
        weights = weights.reweighted(record["shared_log_weight"])
    if "log_weight" in record:
        return weights.reweighted(record["log_weight"])
    return weights.by_row(_refuse_draws) if meta["row_weighted"] else weights


def restore_carried(record: Record) -> dict[str, Any]:
    """Return what was known about the predictions."""
    arrays = {name: read_only(record[name]) for name in _CARRIED if name in record}
    return {**arrays, "doubts": tuple(record.meta.get("doubts", ()))}


def store_prediction(record: Record, prediction: Prediction, *, draws: bool) -> None:
    """Record the labels, the mean and any shared weights and, if asked, all the scores."""
    source = prediction.source
    if store_scored(record, prediction, draws=draws):
        first = source.block(slice(0, 1)) if prediction.n_obs else Log(np.empty((0, 1, 0)))
        store_scores(
            record, prediction, lambda rows: source.block(rows).scores, first.scores.shape[1]
        )
        record.meta["link"] = first.link
    if source.prevalence is not None:
        record.meta["prevalence"] = source.prevalence.tolist()
    record.meta["n_outcome"] = prediction.n_outcome
    record.put_axis("outcome", prediction.outcomes)
    for name, values in zip(Average._fields, prediction.average(), strict=True):
        record.put(name, values, "obs", "outcome")


def restore_prediction(record: Record) -> Prediction:
    """Return what `store_prediction` was given."""
    family = family_of_link(record.meta["link"]) if "scores" in record else None
    mean = Average(*(record[name] for name in Average._fields))
    fields = (Saved.of(record, family, mean), restore_weights(record))
    labels = [record.axis(dim) for dim in ("outcome", "obs", "sample")]
    return Prediction(*fields, *labels, **restore_carried(record))


@dataclass(frozen=True, eq=False)
class Saved(Source):
    """Any mean and draws that a file holds, and what it says of their source."""

    family: Callable[[np.ndarray], Family] | None
    scores: np.ndarray | None
    mean: Average | None
    meta: dict

    @staticmethod
    def of(
        record: Record, family: Callable[[np.ndarray], Family] | None, mean: Average | None = None
    ) -> "Saved":
        return Saved(family, record["scores"] if family else None, mean, record.meta)

    @property
    def is_simulated(self) -> bool:
        return self.meta.get("simulated", False)

    @property
    def prevalence(self) -> np.ndarray | None:
        return np.array(self.meta["prevalence"]) if "prevalence" in self.meta else None

    @property
    def rounding(self) -> float:
        return self.meta["rounding"]

    @property
    def has_draws(self) -> bool:
        return self.scores is not None

    @property
    def has_exact_mean(self) -> bool:
        return self.meta["closed_form"]

    @property
    def shares_effects(self) -> bool:
        return self.meta["shared_effects"]

    def known_mean(self) -> Average | None:
        return self.mean

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        if self.family is None or self.scores is None:
            raise without_draws()
        return self.family(self.scores[rows][..., draws])

    def simulating(self, seed: int) -> Source:
        if self.shares_effects:
            raise NoTotalError(
                "The effects that rows of a new group share are not saved, so a joint total would "
                "be too narrow. Compute it from the Fit."
            )
        return self


def _refuse_draws(rows: slice) -> np.ndarray:
    raise without_draws()


def without_draws() -> InputError:
    """Say that a file lacks what is needed."""
    return InputError(
        "This needs the posterior draws, but the result was saved without them. Save that "
        "result with to_netcdf(path, draws=True), or compute it again from the Fit."
    )
