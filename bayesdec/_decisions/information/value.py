"""value_of_information: what the choices would save, if they could wait for some knowledge."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.blocks import progress
from bayesdec._core.draws import read_draws
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import label_index
from bayesdec._core.numerics.convergence import mean_mcse
from bayesdec._core.options import require_memory
from bayesdec._core.tables import to_pandas
from bayesdec._decisions.allocation.budget import total
from bayesdec._decisions.allocation.state import AllocationState
from bayesdec._decisions.decision import Decision, read_decision
from bayesdec._decisions.information.regression import CellMeans, Regression, Smoother
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.loss.loss import FEW_HYPOTHESES
from bayesdec._predictions.state import Part, PredictionState

_FEWEST_DRAWS = 100
_COPIES = 6  # of a block's losses that the regression holds
_MOST_INPUTS = 8


def value_of_information(decision: Decision, information: Mapping[Any, Any]) -> pd.DataFrame:
    """Estimate the expected loss that learning something before deciding would save.

    If you would learn some parameters, this is the expected value of partial perfect information
    (EVPPI). If you would learn a study's result, simulated once from each draw, it is the expected
    value of sample information (EVSI). Each action's loss is regressed on what would be learnt,
    with curves and interactions. For a test of a row's own outcome, such as a patient's scan, use
    `Decision.value_of_test`.

    Parameters
    ----------
    decision : Decision
        With listed actions, and a posterior that all rows share. An `Allocation` is solved again
        with the knowledge, under the same limits.
    information : mapping of name to array_like, DataArray, Dataset or DataFrame
        Each entry has a value for each draw, (draw,) or (chain, draw), matched by any labels.
        Up to 8 values that are learnt together go on a last axis, in a Dataset or in a list.

    Returns
    -------
    DataFrame
        By name: ``value``, summed over the rows; its Monte Carlo ``standard_error``; and its
        ``share`` of the value of perfect information, which is 0 if that has none.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> rate = rng.beta(2, 3, 10_000)
    >>> launch = bd.decide_draws(utility={"stop": 0, "launch": 100 * rate - 50})
    >>> studies = {"rate": rate, "20 trials": rng.binomial(20, rate)}
    >>> bd.value_of_information(launch, studies)["share"].round(1).to_dict()
    {'rate': 1.0, '20 trials': 0.8}
    """
    state = read_decision(decision).require_listed("value_of_information")
    prediction, information = state.prediction, to_pandas(information)
    prediction.require_posterior("value_of_information")
    weights = prediction.weights.shared("value_of_information")
    if state.is_overruled and state.limits is None:
        raise InputError("A threshold overruled these choices. Pass a decision from bd.decide.")
    if state.limits and state.limits.caution:
        raise InputError(
            "The value of information is a saving in expected loss, which a cautious plan does "
            "not minimise. Pass the plan without `cvar`."
        )
    if not isinstance(information, Mapping | pd.DataFrame) or not len(information.keys()):
        raise InputError(
            "`information` must map names to values for each draw, as in {'slope': "
            f"posterior['slope']}}; got {type(information).__name__}."
        )
    inputs = {
        name: read_inputs(given, prediction, f"information[{name!r}]")
        for name, given in information.items()
    }
    perfect, lines = max(0.0, float(state.spread().value_of_parameters.sum())), []
    for name, x in inputs.items():
        smoother = _smoother(prediction, x, weights, name)
        value, error = (
            _of_plan(state, smoother)
            if isinstance(state, AllocationState)
            else _of_rows(state, smoother)
        )
        value = 0.0 + float(np.clip(value, 0, perfect))
        error = error if prediction.weights.kind == "sampled" else 0.0
        lines.append((value, error, value / perfect if perfect else 0.0))
    index = label_index(inputs).rename("information")
    return pd.DataFrame(lines, index, ["value", "standard_error", "share"])


def _smoother(
    prediction: PredictionState, x: np.ndarray, weights: np.ndarray, name: object
) -> Smoother:
    if prediction.weights.kind == "sampled":
        if (size := round(1 / (weights @ weights))) < _FEWEST_DRAWS:
            raise InputError(
                f"The regression needs at least {_FEWEST_DRAWS} draws, and these count for {size} "
                "(their effective number, given any weights). Sample more draws."
            )
        return Regression.on(x, weights, partial(_mcse, prediction))
    labels = prediction.hypotheses
    axes = [] if labels is None else [labels.get_level_values(i) for i in range(labels.nlevels)]
    are_axes = all(any(np.array_equal(column, axis) for axis in axes) for column in x.T)
    if len(x) > FEW_HYPOTHESES and not are_axes:
        warn(
            f"On an exact posterior, {name!r} is taken as a fixed function of the hypothesis. If "
            "it is a simulated study, its value comes out too high: use sampled draws."
        )
    return CellMeans.on(x, weights)


def _n_chain(prediction: PredictionState) -> int | None:
    return prediction.weights.n_chain if prediction.draws.are_chains else None


def _mcse(prediction: PredictionState, values: np.ndarray) -> np.ndarray:
    """Return the Monte Carlo errors of the means of (any, sample)."""
    weights = prediction.weights
    if weights.strata:
        return weights.mcse(values)
    return mean_mcse(values, weights.values(), _n_chain(prediction))


def _extra_losses(state: ListedDecision, rows: slice) -> np.ndarray:
    """Return each action's loss beyond the choice's, (obs, action, sample); 0 where forbidden."""
    part = Part(state.prediction, rows)
    losses = state.loss.per_draw(part)
    is_finite = np.isfinite(losses) & (part.weights.values() > 0)
    refuse_rows(
        is_finite.any(axis=2) & np.isinf(state.expected[rows]),
        state.prediction.obs[rows],
        "An action is forbidden under some draws only",
        "The value of information is estimated by a regression, which cannot tell when that "
        "action is safe. Give it a large, finite loss in place of inf.",
    )
    losses = np.where(is_finite, losses, 0.0)
    chosen = np.take_along_axis(losses, state.choice[rows, None, None], axis=1)
    return np.where(is_finite, losses - chosen, 0.0)


def _of_rows(state: ListedDecision, smoother: Smoother) -> tuple[float, float]:
    """Let each row choose again under each value of the inputs."""
    prediction = state.prediction
    weights, ceiling = prediction.weights.values(), state.spread().value_of_parameters
    values, influence = np.zeros(prediction.n_obs), np.zeros(prediction.n_sample)

    def work(rows: slice) -> None:
        extra = _extra_losses(state, rows)
        curves = extra.reshape(-1, extra.shape[2])
        fitted, models = smoother.fit(curves)
        by_action = fitted.reshape(extra.shape)
        saving = -by_action.min(axis=1)
        values[rows] = np.minimum(saving @ weights[0], ceiling[rows])
        # A draw moves the estimate by its own saving, and by its residual's pull on the fit.
        is_taken = by_action.argmin(axis=1)[:, None] == np.arange(extra.shape[1])[:, None]
        is_taken &= saving[:, None] > 0
        pull = smoother.project(1.0 * is_taken.reshape(curves.shape), models)
        influence[:] += saving.sum(axis=0) - (pull * (curves - fitted)).sum(axis=0)

    prediction.for_each_block(work, "Regressing", width=_COPIES * state.loss.width, in_order=True)
    return values.sum(), _mcse(prediction, influence[None])[0]


def _of_plan(state: AllocationState, smoother: Smoother) -> tuple[float, float]:
    """Solve the whole allocation again under each value of the inputs."""
    prediction, (draws, weights) = state.prediction, state.draws_to_solve("value_of_information")
    shape = (len(draws), *state.expected.shape)
    require_memory(
        16.0 * np.prod(shape, dtype=float), f"Losses of shape {shape}", "Pass fewer rows."
    )
    actual, fitted = np.empty(shape), np.empty(shape)

    def work(rows: slice) -> None:
        extra = _extra_losses(state, rows)
        means = smoother.fit(extra.reshape(-1, extra.shape[2]))[0].reshape(extra.shape)
        means[np.isinf(state.expected[rows])] = np.inf
        actual[:, rows], fitted[:, rows] = (
            np.moveaxis(x[..., draws], 2, 0) for x in (extra, means)
        )

    prediction.for_each_block(work, "Regressing", width=_COPIES * state.loss.width)
    expected, realized = np.empty((2, len(draws)))
    with progress(len(draws), "Allocating again", "draw") as bar:
        for i, cost in enumerate(fitted):
            best = state.solved_again(cost)
            expected[i], realized[i] = -total(cost, best), -total(actual[i], best)
            bar.update()
    # The regression's own error is that of all the draws, even where only some are solved.
    own, residual = mean_mcse(
        np.array([expected, realized - expected]), weights[None], _n_chain(prediction) and 1
    )
    solved = len(draws) / np.count_nonzero(prediction.weights.values())
    return weights @ expected, np.hypot(own, residual * np.sqrt(solved))


def read_inputs(given: object, prediction: PredictionState, name: str) -> np.ndarray:
    """Return the inputs that vary, (sample, input)."""
    weights = prediction.weights
    arrays = [_by_draw(part, prediction, name) for part in _parts(given, weights.n_sample)]
    size = sum(x.shape[1] for x in arrays)
    if not size:
        raise InputError(f"{name} is empty. Give a value for each draw.")
    if weights.kind == "sampled" and size > _MOST_INPUTS:
        raise InputError(
            f"{name} has {size:,} values for each draw, but the regression takes at most "
            f"{_MOST_INPUTS}. Pass fewer, or a summary of them such as a study's estimate."
        )
    x = np.column_stack(arrays).astype(float)
    if not np.isfinite(x).all():
        draws = listing(np.flatnonzero(~np.isfinite(x).all(axis=1)))
        raise InputError(f"{name} is missing (NaN) or infinite in draws {draws}.")
    return x[:, np.ptp(x[weights.values()[0] > 0], axis=0) > 0]


def _parts(given: object, n_sample: int) -> list[object]:
    given = to_pandas(given)
    if isinstance(given, Mapping):
        return list(given.values())
    if isinstance(given, list | tuple) and all(
        isinstance(part, xr.DataArray) or np.size(part) >= n_sample for part in given
    ):
        return list(given)
    return [given]


def _by_draw(value: Any, prediction: PredictionState, name: str) -> np.ndarray:
    """Put the draws first, in the decision's order, and everything else second."""
    draws, shape = prediction.draws, np.shape(value)[:2]
    # A decision of one chain may have been made from several, laid end to end.
    by_chain = len(shape) == 2 and np.prod(shape) == draws.n_sample
    by_chain &= shape == draws[:2] or (by_chain and shape[0] < shape[1])
    array = read_draws(value, name, by_chain=bool(by_chain))
    return array.paired_with(draws, prediction.weights, name).reshape(draws.n_sample, -1)
