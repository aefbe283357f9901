"""Which of a model's data run along its rows, and whether rows can be answered separately.

This is settled by experiment: a sample of the training rows, evaluated on its own, must give
the scores that those rows have among all the others.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from bayesdec._base.errors import InputError, first_line, listing
from bayesdec._inference.graph.evaluator import Arrays, Evaluator
from bayesdec._inference.graph.snapshot import Snapshot

_PROBE_DRAWS = 16
_MOST_GUESSES = 256

COUPLED = (
    "A row's probabilities depend on the other rows, as with `X - X.mean(0)` inside the model, so "
    "the answer would depend on which rows are scored together. Compute such statistics once from "
    "the training data, in NumPy, and use them in the model as constants."
)


@dataclass(frozen=True)
class Layout:
    """The row axis of each per-row input, or else why only the training rows can be answered."""

    axes: dict[str, int]
    width: int
    refusal: str | None = None


def probe_draws(theta: Arrays) -> dict[str, np.ndarray]:
    """Pick a few draws, spread over the chains."""
    n_sample = max(map(len, theta.values()), default=1)
    picks = np.unique(np.linspace(0, n_sample - 1, _PROBE_DRAWS).astype(int))
    return {name: values[picks] for name, values in theta.items()}


def take_rows(data: Arrays, axes: Mapping[str, int], rows: slice | np.ndarray) -> Arrays:
    """Select rows from the per-row inputs."""
    return {
        name: values[(slice(None),) * axes[name] + (rows,)] if name in axes else values
        for name, values in data.items()
    }


def find_layout(model: Snapshot, evaluate: Evaluator, theta: Arrays, n_train: int) -> Layout:
    """Probe the graph with the training data."""
    data = {name: model.data_value(name) for name in evaluate.graph.data}
    theta = probe_draws(theta)
    try:
        whole = evaluate(theta, data, n_train)
    except Exception as error:
        raise InputError(
            f"The model cannot be evaluated on its own data with these parameter values "
            f"({first_line(error)}). Check that they come from this model, and that its pm.Data "
            "still hold the training rows."
        ) from None
    width = whole.shape[1]
    if len(whole) not in (1, n_train):
        raise InputError(
            f"The model's inputs have {len(whole)} rows but its labels have {n_train}, probably "
            "after pm.set_data. Restore the training data; new rows go to fit.predictive(data)."
        )
    if evaluate.graph.observed_parents:
        return Layout({}, width, _observed_parent(evaluate.graph.observed_parents))
    if len(whole) == 1 < n_train and not any(n_train in v.shape for v in data.values()):
        return Layout({}, width)

    sizes = {size for v in (*theta.values(), *data.values()) for size in v.shape} | {n_train}
    size = next(size for size in range(7, 10**6) if size not in sizes)
    rng = np.random.default_rng(0)
    # Alone, a row is its own minimum, mean and maximum, so the extremes tell most.
    tables = [whole[..., 0], *(v for v in data.values() if v.shape[:1] == (n_train,))]
    lines = np.hstack(
        [t.reshape(len(t), -1)[:, :32] for t in tables if len(t) == n_train] or [np.zeros((1, 1))]
    )
    alone = np.unique(
        [*lines.argmin(axis=0), *lines.argmax(axis=0), *rng.integers(n_train, size=4)]
    )
    samples = [rng.integers(n_train, size=size), np.array([0, 0]), *alone[:, None]]
    coupled = False
    for axes in islice(_guesses(model, data, n_train), _MOST_GUESSES):
        try:
            parts = [evaluate(theta, take_rows(data, axes, rows), len(rows)) for rows in samples]
        except Exception:
            continue
        if len(parts[0]) != size and (axes or len(whole) != 1):
            continue
        full = np.broadcast_to(whole, (n_train, *whole.shape[1:]))
        if all(agree(part, full[rows]) for part, rows in zip(parts, samples, strict=True)):
            return Layout(axes, width)
        coupled = True
    return Layout({}, width, COUPLED if coupled else _fixed_length(model, theta, n_train))


def require_independent(evaluate: Evaluator, theta: Arrays, data: Arrays, layout: Layout) -> None:
    """Repeat the experiment on new rows, whose extremes may show what training data did not."""
    n_obs = next((data[name].shape[axis] for name, axis in layout.axes.items()), 0)
    if n_obs < 2:
        return
    picks = [np.array([0, n_obs - 1])]
    for name, axis in layout.axes.items():
        others = tuple(i for i in range(data[name].ndim) if i != axis)
        picks.append(np.array([data[name].max(others).argmax(), data[name].min(others).argmin()]))
    rows, theta = np.unique(np.concatenate(picks)), probe_draws(theta)
    together = evaluate(theta, take_rows(data, layout.axes, rows), len(rows))
    for i in range(len(rows)):
        alone = evaluate(theta, take_rows(data, layout.axes, rows[i : i + 1]), 1)
        if not agree(alone, together[i : i + 1]):
            raise InputError(COUPLED)


def agree(part: np.ndarray, whole: np.ndarray) -> bool:
    if len(part) not in (1, len(whole)) or part.shape[1:] != whole.shape[1:]:
        return False
    return bool(np.allclose(part, whole, rtol=1e-9, atol=1e-9, equal_nan=True))


def _guesses(model: Snapshot, data: Arrays, n_train: int) -> Iterator[dict[str, int]]:
    """List the ways in which the inputs could run along the rows, the likeliest first."""
    row_dims = {model.dims[name][0] for name in model.observed if model.dims.get(name)}
    options: list[list] = []
    for name, values in data.items():
        axes = [axis for axis, size in enumerate(values.shape) if size == n_train]
        dims = model.dims.get(name, ())
        declared = [axis for axis in axes if axis < len(dims) and dims[axis] in row_dims]
        options.append(declared or [*axes, None])
    for guess in product(*options):
        yield {name: axis for name, axis in zip(data, guess, strict=True) if axis is not None}


def _observed_parent(names: list[str]) -> str:
    return (
        f"The classes depend on the observed variables {listing(names)}, whose values for new "
        "rows the model does not know. Put those values in a pm.Data, and use that as the input."
    )


def _fixed_length(model: Snapshot, theta: Arrays, n_train: int) -> str:
    latent = [name for name, values in theta.items() if n_train in values.shape[1:]]
    latent += [name for name in theta if name.endswith("_unobserved") and name not in latent]
    message = (
        f"Part of the model is fixed to its {n_train} training rows. Every input that has a value "
        'per row must be a pm.Data, as in X = pm.Data("X", X_train), and no shape may be written '
        "as the number of training rows."
    )
    if latent:
        message += (
            f" {listing(latent)} may hold a latent value per training row (a row effect, an "
            "imputed covariate, gp.Latent, BART), which says nothing about new rows: remove it, "
            "impute beforehand, or use pm.gp.HSGP."
        )
    return message
