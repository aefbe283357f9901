"""Decision curves: the net benefit of treating above a probability."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.blocks import rows_per_block
from bayesdec._core.errors import InputError, listing
from bayesdec._core.numerics import stats
from bayesdec._core.options import require_memory
from bayesdec._core.result import state_of
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.state import DecisionState
from bayesdec._distributions.kernels.dispatch import link_and_scores
from bayesdec._evaluation.comparison import read_candidates
from bayesdec._evaluation.score import read_observed
from bayesdec._predictions.cases import Cases, one_each
from bayesdec._predictions.classes.events import Cutoffs, read_event, read_thresholds
from bayesdec._predictions.classes.predictive import Predictive, read_predictive
from bayesdec._predictions.classes.prevalence import Shares, warn_if_misplaced
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.state import order_like

_ROWS_PER_SUM = 16  # for each threshold, so that adding up the sums costs little


def decision_curve(
    predictive: Predictive | Decision | Mapping[Any, Predictive | Decision],
    observed: ArrayLike,
    thresholds: ArrayLike | None = None,
    event: Hashable | None = None,
    *,
    hdi_prob: float = stats.HDI_PROB,
    prevalence: Shares | None = None,
) -> Any:
    """Compute the net benefit of treating every row whose probability is at least a threshold.

    At threshold t it is (true positives - false positives × t / (1 - t)) / rows.

    Parameters
    ----------
    predictive : Predictive, Decision, or mapping of name to either
        Class probabilities, or several candidates as in `compare`. A Decision between two actions
        treats the same rows at every threshold: those given the action that suits the event.
    observed : array_like of shape (obs,), or DataFrame
        Outcome labels, or a table of their counts, as in `evaluate`.
    thresholds : array_like, optional
        In [0, 1); by default 0.01, 0.02 … 0.99.
    event : label, optional
        The outcome that calls for treatment. With two outcomes, by default the second.
    hdi_prob : float, default 0.94
        Mass of the posterior band.
    prevalence : mapping of outcome to share, optional
        As in `evaluate`.

    Returns
    -------
    DataFrame, or dict of name to DataFrame
        By threshold: ``net_benefit``, its sampling error ``net_benefit_se``, ``treat_all``,
        ``treat_none``, and net ``interventions_avoided`` per row (NaN at threshold 0).
        ``expected_net_benefit`` is what the model expects of the same treatments. If the rows
        share a posterior, ``hdi_low`` and ``hdi_high`` give that expectation's band.

    Examples
    --------
    >>> import bayesdec as bd
    >>> risks = bd.Predictive.from_point([0.1, 0.3, 0.6, 0.8])
    >>> bd.decision_curve(risks, [0, 0, 1, 1], [0.2, 0.5])[["net_benefit", "treat_all"]]
               net_benefit  treat_all
    threshold
    0.2             0.4375      0.375
    0.5             0.5000      0.000
    """
    hdi_prob = stats.read_hdi_prob(hdi_prob)
    t = (
        np.arange(1, 100) / 100
        if thresholds is None
        else read_thresholds(thresholds, below_one=True)
    )
    given: Mapping = predictive if isinstance(predictive, Mapping) else {"model": predictive}
    found = read_candidates(given) if isinstance(predictive, Mapping | Decision) else given
    predictions = {name: read_predictive(one) for name, one in found.items()}
    lead = predictions.get("bayes") or next(iter(predictions.values()))
    k, cases, curves = read_event(lead, event), read_observed(lead, observed, prevalence), {}
    for name, prediction in predictions.items():
        own, own_k = cases, k
        if prediction is not lead:
            rows, outcomes = order_like(prediction, lead, f"Candidate {name!r}")
            own, own_k = cases.reordered(rows, outcomes), outcomes[k]
            warn_if_misplaced(prediction, own, f"Candidate {name!r}")
        cutoffs = Cutoffs.of(prediction, own_k, t)
        if isinstance(made := given[name], Decision):
            cutoffs = Cutoffs(_treated(state_of(made), own_k, name), np.ones(len(t)))
        curves[name] = _curve(prediction, own_k, own, t, cutoffs, hdi_prob)
    return curves if isinstance(predictive, Mapping) else curves["model"]


def _treated(state: DecisionState, k: int, name: Hashable) -> np.ndarray:
    """Mark with 1 the rows that got the one of two actions which suits the event."""
    actions, n_obs = state.require_listed("decision_curve").loss.actions, len(state.choice)
    if len(actions) != 2:
        raise InputError(
            f"Candidate {name!r} has the actions {listing(actions)}, but a decision curve knows "
            "only treating and not treating. Pass its .predictive, or use bd.compare."
        )

    # Treating may pay for a few rows only, so the actions are told apart by what the event adds.
    def extra(c: int) -> np.ndarray:
        first, second = (
            state.realized(one_each(np.full(n_obs, c)), np.full(n_obs, a)) for a in (0, 1)
        )
        return second - first

    with np.errstate(invalid="ignore"):
        others = [extra(c) for c in range(state.prediction.n_outcome) if c != k]
        votes = np.nansum(np.sign(np.mean(others, axis=0) - extra(k)))
    if not votes:
        raise InputError(
            f"Neither action of candidate {name!r} suits the event more than the other, so a "
            "decision curve cannot tell which one is the treatment. Check the loss and `event`, "
            "or pass the candidate's .predictive."
        )
    return 1.0 * (state.choice == (votes > 0))


def _curve(
    prediction: PredictiveState,
    k: int,
    cases: Cases,
    t: np.ndarray,
    cutoffs: Cutoffs,
    hdi_prob: float,
) -> pd.DataFrame:
    n, odds, p = cases.total, t / (1 - t), prediction.average().probability[:, k]
    trials, happened = (cases.sum_by_row(len(p), own) for own in (True, cases.outcome == k))
    treated, hits, expected_hits = map(cutoffs.sum_above, (trials, happened, p * trials))

    def benefit(hits: np.ndarray, treated: np.ndarray | int = treated) -> np.ndarray:
        return (hits - (treated - hits) * odds) / n

    net, everyone = benefit(hits), benefit(happened.sum(), n)
    if cases.weight is None:
        variance = ((hits + (treated - hits) * odds**2) / n - net**2).clip(0)
        error = np.sqrt(variance / (n - 1)) if n > 1 else np.inf
    else:
        error = _error_by_class(cases, cases.weight, k, odds, cutoffs)
    columns = {
        "net_benefit": net,
        "net_benefit_se": error,
        "treat_all": everyone,
        "treat_none": 0.0,
        "interventions_avoided": (net - everyone) / np.where(t > 0, odds, np.nan),
        "expected_net_benefit": benefit(expected_hits),
    }
    if prediction.has_uncertainty and prediction.weights.are_shared:
        by_draw = benefit(_hits_by_draw(prediction, k, trials, cutoffs).T).T
        columns["hdi_low"], columns["hdi_high"] = stats.hdi(by_draw[:, None], hdi_prob).T
    return pd.DataFrame(columns, pd.Index(t, name="threshold"))


def _error_by_class(
    cases: Cases, weight: np.ndarray, k: int, odds: np.ndarray, cutoffs: Cutoffs
) -> np.ndarray | float:
    """Return the standard error where each class's number of rows was fixed beforehand."""
    variance = np.zeros(len(odds))
    for c in np.flatnonzero(weight):
        counts = np.bincount(cases.row, cases.count * (cases.outcome == c), len(cutoffs.score))
        if (n := counts.sum()) == 1:
            return np.inf
        share, stake = cutoffs.sum_above(counts) / n, 1.0 if c == k else odds
        variance += (stake * weight[c] * n / cases.total) ** 2 * share * (1 - share) / (n - 1)
    return np.sqrt(variance)


def _hits_by_draw(
    prediction: PredictiveState, k: int, trials: np.ndarray, cutoffs: Cutoffs
) -> np.ndarray:
    """Return the expected number of treated events, (threshold, sample)."""
    weights, size, kernels = prediction.weights, len(cutoffs.at), prediction.kernels()
    n_rows = max(_ROWS_PER_SUM * size, rows_per_block(weights.n_sample))
    require_memory(
        8.0 * size * np.prod(weights.even_shape) * (4 + min(prediction.n_obs // n_rows, 8)),
        f"The band at {size:,} thresholds",
        "Use fewer thresholds.",
    )
    ascending, trials = np.sort(cutoffs.at), trials.astype(float)
    reached = np.searchsorted(ascending, cutoffs.score, side="right")  # cutoffs, by each row
    hits = np.zeros((size + 1, weights.n_sample))

    def work(blocks: list[slice]) -> np.ndarray:
        sums = np.zeros(hits.shape)
        for rows in blocks:
            block = prediction.source.block(rows)
            if kernels is None:
                np.add.at(sums, reached[rows], trials[rows, None] * block.probabilities()[:, k])
            else:
                arguments = (*link_and_scores(kernels, block), prediction.n_outcome, k)
                kernels.add_chances(*arguments, trials[rows], reached[rows], sums)
        return sums

    prediction.add_up(hits, work, "Computing bands", n_rows)
    at_least = hits[::-1].cumsum(axis=0)[::-1]
    return weights.resampled(at_least[None, np.searchsorted(ascending, cutoffs.at) + 1])[0]
