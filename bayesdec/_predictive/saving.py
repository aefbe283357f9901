"""A source's draws in a saved file."""

import numpy as np

from bayesdec._base.blocks import for_each_block
from bayesdec._base.errors import InputError
from bayesdec._base.options import require_memory
from bayesdec._io.record import Record
from bayesdec._predictive.source import Block, Source

_TRAITS = ("n_obs", "n_outcome", "n_chain", "n_draw", "rounding")
_FLAGS = ("row_weighted", "closed_form", "shared_effects")


def store_source(source: Source, record: Record, *, draws: bool) -> None:
    """Record a source's sizes and shared weights and, if asked, all its scores."""
    record.meta |= {name: np.asarray(getattr(source, name)).item() for name in _TRAITS + _FLAGS}
    if source.log_weights is not None and not source.row_weighted:
        record.put("log_weight", source.log_weights[0], "sample")
    if not draws:
        return
    require_memory(
        8.0 * source.n_obs * source.n_sample * (source.n_outcome + source.row_weighted),
        f"Saving {source.n_sample:,} draws of {source.n_obs:,} rows",
        "Pass draws=False to save the means alone.",
    )
    first = source.block(slice(0, 1)) if source.n_obs else Block("log", np.empty((0, 1, 0)))
    scores = np.empty((source.n_obs, first.scores.shape[1], source.n_sample))
    log_weights = np.empty((source.n_obs * source.row_weighted, source.n_sample))

    def work(rows: slice) -> None:
        block = source.block(rows)
        scores[rows] = block.scores
        if source.row_weighted:
            log_weights[rows] = block.log_weights

    for_each_block(source, work, "Computing draws")
    record.meta["link"] = first.link
    record.put("scores", scores, "obs", "score", "sample")
    if source.row_weighted:
        record.put("log_weight", log_weights, "obs", "sample")


class StoredSource(Source):
    """What `store_source` recorded."""

    def __init__(self, record: Record) -> None:
        for name in _TRAITS + _FLAGS:
            setattr(self, name, record.meta[name])
        self.has_draws = "scores" in record
        if self.has_draws:
            self.link, self.scores = record.meta["link"], record["scores"]
        if "log_weight" in record:
            self.log_weights = np.atleast_2d(record["log_weight"])

    def block(self, rows: slice) -> Block:
        if not self.has_draws:
            raise InputError(
                "This needs the posterior draws, but the result was saved without them. Save it "
                "with to_netcdf(path, draws=True), or compute it again from the Fit."
            )
        return Block(self.link, self.scores[rows], self._log_weights_of(rows))

    def joint_block(self, rows: slice, seed: int) -> Block:
        if self.shared_effects:
            raise InputError(
                "The effects that rows of a new group share are not saved, so a joint total would "
                "be too narrow. Compute it from the Fit."
            )
        return self.block(rows)
