"""A prediction in a saved file."""

from dataclasses import dataclass

import numpy as np

from bayesdec._base.arrays import read_only
from bayesdec._base.errors import InputError
from bayesdec._families.categorical import Categorical, Log, family_of_link
from bayesdec._io.record import Record
from bayesdec._predictive.prediction import LeftOut, Prediction
from bayesdec._predictive.source import ALL, Average, Draws, Source
from bayesdec._predictive.weights import Weights


def store_prediction(record: Record, prediction: Prediction, *, draws: bool) -> None:
    """Record the labels, the mean and any shared weights and, if asked, all the scores."""
    source, weights = prediction.source, prediction.weights
    record.meta |= {
        "kind": weights.kind,
        "n_obs": prediction.n_obs,
        "n_outcome": prediction.n_outcome,
        "n_chain": int(weights.n_chain),
        "n_draw": int(weights.n_draw),
        "rounding": source.rounding,
        "row_weighted": not weights.are_shared,
        "closed_form": source.has_exact_mean,
        "shared_effects": source.shares_effects,
    }
    record.put_axis("obs", prediction.obs)
    record.put_axis("outcome", prediction.outcomes)
    record.put_axis("sample", prediction.hypotheses)
    if source.has_draws and (draws or weights.n_sample == 1):
        _store_draws(record, prediction)
    for name, values in zip(Average._fields, prediction.average(), strict=True):
        record.put(name, values, "obs", "outcome")
    if weights.are_shared and not weights.are_equal:
        record.put("log_weight", weights.logs()[0], "sample")
    if isinstance(prediction, LeftOut):
        record.put("pareto_k", prediction.pareto_k, "obs")


def restore_prediction(record: Record) -> Prediction:
    """Return what `store_prediction` was given."""
    meta = record.meta
    weights = Weights(meta["kind"], meta["n_chain"], meta["n_draw"])
    if "log_weight" in record:
        weights = weights.reweighted(record["log_weight"])
    elif meta["row_weighted"]:
        weights = weights.by_row(_refuse_draws)
    block = family_of_link(meta["link"])(record["scores"]) if "scores" in record else None
    source = _Saved(Average(*(record[name] for name in Average._fields)), block, meta)
    labels = [record.axis(dim) for dim in ("outcome", "obs", "sample")]
    if "pareto_k" in record:
        return LeftOut(source, weights, *labels, pareto_k=read_only(record["pareto_k"]))
    return Prediction(source, weights, *labels)


def _store_draws(record: Record, prediction: Prediction) -> None:
    prediction.require_room("Pass draws=False to save the means alone.", copies=2)  # and the file
    source = prediction.source
    first = source.block(slice(0, 1)) if prediction.n_obs else Log(np.empty((0, 1, 0)))
    shape = (first.scores.shape[1], prediction.n_sample)
    scores = prediction.collect(lambda rows: source.block(rows).scores, *shape)
    record.meta["link"] = first.link
    record.put("scores", scores, "obs", "score", "sample")
    if not prediction.weights.are_shared:
        record.put("log_weight", prediction.all_log_weights(), "obs", "sample")


@dataclass(frozen=True, eq=False)
class _Saved(Source):
    """The mean and any draws that a file holds, and what it says of their source."""

    mean: Average
    whole: Categorical | None
    meta: dict

    @property
    def rounding(self) -> float:
        return self.meta["rounding"]

    @property
    def has_draws(self) -> bool:
        return self.whole is not None

    @property
    def has_exact_mean(self) -> bool:
        return self.meta["closed_form"]

    @property
    def shares_effects(self) -> bool:
        return self.meta["shared_effects"]

    def known_mean(self) -> Average:
        return self.mean

    def block(self, rows: slice, draws: Draws = ALL) -> Categorical:
        if self.whole is None:
            raise _without_draws()
        return self.whole.select(lambda scores: scores[rows][..., draws])

    def simulating(self, seed: int) -> Source:
        if self.shares_effects:
            raise InputError(
                "The effects that rows of a new group share are not saved, so a joint total would "
                "be too narrow. Compute it from the Fit."
            )
        return self


def _refuse_draws(rows: slice) -> np.ndarray:
    raise _without_draws()


def _without_draws() -> InputError:
    return InputError(
        "This needs the posterior draws, but the result was saved without them. Save it "
        "with to_netcdf(path, draws=True), or compute it again from the Fit."
    )
