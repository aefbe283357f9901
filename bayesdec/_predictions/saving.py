"""A prediction in a saved file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesdec._core.arrays import read_only
from bayesdec._core.errors import InputError, NoTotalError
from bayesdec._core.io.record import Record
from bayesdec._core.weights import Weights
from bayesdec._distributions.family import Family
from bayesdec._predictions.source import ALL, Average, Draws, Facts, Shortcuts, Source
from bayesdec._predictions.state import PredictionState

_FACTS = ("rounding", "has_exact_mean", "shares_effects", "is_simulated", "prevalence")
_METADATA = {"pareto_k": ("obs",), "groups": ("obs",), "censoring": ("obs", "bound")}


def store_rows(record: Record, prediction: PredictionState, *, draws: bool) -> bool:
    """Record the rows and the weights, and tell whether the draws are to be saved."""
    facts, weights = prediction.source.facts, prediction.weights
    record.meta |= {
        "prediction": prediction.name,
        "kind": weights.kind,
        "n_obs": prediction.n_obs,
        "n_chain": int(weights.n_chain),
        "n_draw": int(weights.n_draw),
        "strata": [[each.kind, each.n_chain, each.n_draw] for each in weights.strata],
        "row_weighted": not weights.are_shared,
        "facts": {name: getattr(facts, name) for name in _FACTS},
        "warnings": prediction.warnings,
    }
    record.put_axis("obs", prediction.obs)
    record.put_axis("sample", prediction.draw_labels if draws else prediction.hypotheses)
    if weights.are_shared and not weights.are_equal:
        record.put("log_weight", weights.logs()[0], "sample")
    elif not weights.of_all.are_equal:
        record.put("shared_log_weight", weights.of_all.logs()[0], "sample")
    for name, dims in _METADATA.items():
        if (values := getattr(prediction, name)) is not None:
            record.put(name, values, *dims)
    return facts.has_draws and (draws or weights.n_sample == 1)


def store_scores(
    record: Record,
    prediction: PredictionState,
    scores_of: Callable[[slice], np.ndarray],
    width: int,
) -> None:
    """Record every draw of every row, if they fit."""
    copies = 2 * max(1, width // prediction.n_value)  # the file is a copy too
    prediction.require_room(
        "Save fewer rows, or a Predictive or Decision with draws=False.", copies=copies
    )
    record.put(
        "scores",
        prediction.collect(scores_of, width, prediction.n_sample),
        "obs",
        "score",
        "sample",
    )
    if not prediction.weights.are_shared:
        record.put("log_weight", prediction.all_log_weights(), "obs", "sample")


def _restore_weights(record: Record) -> Weights:
    meta = record.meta
    strata = tuple(Weights(*each) for each in meta["strata"])
    weights = Weights(meta["kind"], meta["n_chain"], meta["n_draw"], strata)
    if "shared_log_weight" in record:
        weights = weights.reweighted(record["shared_log_weight"])
    if "log_weight" in record:
        return weights.reweighted(record["log_weight"])
    return weights.by_row(_refuse_draws) if meta["row_weighted"] else weights


def restore_rows(record: Record) -> dict[str, Any]:
    """Return the fields that all predictions have, but for the source."""
    return {name: read_only(record[name]) for name in _METADATA if name in record} | {
        "weights": _restore_weights(record),
        "obs": record.axis("obs"),
        "draw_labels": record.axis("sample"),
        "warnings": tuple(record.meta["warnings"]),
    }


@dataclass(frozen=True, eq=False)
class SavedSource(Source, Shortcuts):
    """Any mean and draws that a file holds."""

    record: Record
    family: Callable[[np.ndarray], Family] | None  # if it holds the draws
    mean: Average | None = None

    @cached_property
    def facts(self) -> Facts:
        return Facts(**self.record.meta["facts"], has_draws=self.family is not None)

    def known_mean(self) -> Average | None:
        return self.mean

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        if self.family is None:
            raise without_draws()
        return self.family(self.record["scores"][rows][..., draws])

    def simulating(self, seed: int) -> Source:
        if self.facts.shares_effects:
            raise NoTotalError(
                "What rows share, as a new group's effect or a latent path, is not saved, so a "
                "joint total would be too narrow. Predict these rows again from the Fit, and take "
                "the total of that prediction."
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
