"""An experiment for where tracing had to guess: whether rows score alone as they do together."""

import numpy as np

from bayesdec._predictive.source import ALL, Draws
from bayesdec._program.source import ProgramSource

_FEW_DRAWS = 16
_COLUMNS = 32  # of each input, whose extreme rows are tried alone

COUPLED = (
    "A row's predictions depend on the other rows, as with `X - X.mean(0)` inside the model, so "
    "the answer would depend on which rows are scored together. Compute such statistics once from "
    "the training data, in NumPy, and use them in the model as constants."
)


def rows_are_independent(source: ProgramSource) -> bool:
    """Check that rows score alone as they do together: many under a few draws, a few under all.

    Alone, a row is its own minimum, mean and maximum, so the extreme rows tell most.
    """
    if source.n_obs < 2:
        return True
    picks = [0, source.n_obs - 1]
    for value, array in source.inputs.items():
        by_row = np.moveaxis(array[..., 0], source.layout.axes[value], 0)
        columns = by_row.reshape(source.n_obs, -1)[:, :_COLUMNS]
        picks += [*columns.argmin(axis=0), *columns.argmax(axis=0)]
    rows = np.unique(picks)
    few = np.unique(np.linspace(0, source.n_sample - 1, _FEW_DRAWS).astype(int))
    spread = rows[[0, len(rows) // 2, -1]]
    return _same_alone(source, rows, few) and _same_alone(source, spread, ALL)


def _same_alone(source: ProgramSource, rows: np.ndarray, draws: Draws) -> bool:
    together = source.scores(rows, draws)
    alone = np.concatenate([source.scores(row, draws) for row in rows[:, None]])
    return bool(np.allclose(alone, together, rtol=1e-9, atol=1e-9, equal_nan=True))
