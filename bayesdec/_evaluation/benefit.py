"""Decision curves: the net benefit of treating above a probability."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._base.arrays import as_floats, as_number
from bayesdec._base.errors import InputError, listing
from bayesdec._base.options import require_memory
from bayesdec._evaluation.score import read_event, read_observed
from bayesdec._numerics import stats
from bayesdec._predictive.predictive import Predictive, read_predictive


def decision_curve(
    predictive: Predictive,
    observed: ArrayLike,
    thresholds: ArrayLike | None = None,
    event: Hashable | None = None,
    *,
    hdi_prob: float = stats.HDI_PROB,
) -> pd.DataFrame:
    """Compute the net benefit of treating every row whose probability is at least a threshold.

    At threshold t it is (true positives - false positives × t / (1 - t)) / rows.

    Parameters
    ----------
    predictive : Predictive
        Class probabilities.
    observed : array_like of shape (obs,), or DataFrame
        Outcome labels, or a table of their counts, as in `evaluate`.
    thresholds : array_like, optional
        In [0, 1); by default 0.01, 0.02 … 0.99.
    event : label, optional
        The outcome that calls for treatment. With two outcomes, by default the second.
    hdi_prob : float, default 0.94
        Mass of the posterior band.

    Returns
    -------
    DataFrame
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
    prediction = read_predictive(predictive)
    hdi_prob = as_number(hdi_prob, "hdi_prob", low=0, high=1, strict=True)
    k = read_event(prediction, event)
    cases = read_observed(prediction, observed)
    trials, happened = (
        cases.sum_by_row(prediction.n_obs, own) for own in (True, cases.outcome == k)
    )
    t = np.arange(1, 100) / 100 if thresholds is None else as_floats(thresholds, "`thresholds`")
    t = np.atleast_1d(t).astype(float)
    if t.ndim != 1 or not ((t >= 0) & (t < 1)).all():
        raise InputError(f"`thresholds` must be probabilities in [0, 1), got {listing(t)}.")
    p, source, n = prediction.average().probability[:, k], prediction.source, cases.total
    cutoffs, odds = t * (1 - min(2 * source.rounding, 1e-6) - 1e-14), t / (1 - t)
    order = np.argsort(-p)
    ends = np.searchsorted(-p[order], -cutoffs, side="right")
    treated, hits, expected_hits = (
        np.append(0, np.cumsum(x[order]))[ends] for x in (trials, happened, p * trials)
    )

    def benefit(hits: np.ndarray, treated: np.ndarray | int = treated) -> np.ndarray:
        return (hits - (treated - hits) * odds) / n

    net, everyone = benefit(hits), benefit(happened.sum(), n)
    variance = ((hits + (treated - hits) * odds**2) / n - net**2).clip(0)
    columns = {
        "net_benefit": net,
        "net_benefit_se": np.sqrt(variance / (n - 1)) if n > 1 else np.inf,
        "treat_all": everyone,
        "treat_none": 0.0,
        "interventions_avoided": (net - everyone) / np.where(t > 0, odds, np.nan),
        "expected_net_benefit": benefit(expected_hits),
    }
    weights = prediction.weights
    if weights.kind != "point" and weights.are_shared and not source.is_simulated:
        n_sample = int(np.prod(weights.even_shape))
        what = f"The band at {len(t):,} thresholds"
        require_memory(32.0 * len(t) * n_sample, what, "Use fewer thresholds.")
        by_draw = np.zeros((len(t), n_sample))

        def work(rows: slice) -> None:
            chances = prediction.source.block(rows).probabilities()[:, k : k + 1]
            chances = weights.of(rows).resampled(chances)[:, 0]
            by_draw[:] += ((p[rows] >= cutoffs[:, None]) * trials[rows]) @ chances

        prediction.for_each_block(work, "Computing bands", n_sample=n_sample, in_order=True)
        band = stats.hdi(benefit(by_draw.T).T[:, None], hdi_prob)
        columns["hdi_low"], columns["hdi_high"] = band.T
    return pd.DataFrame(columns, pd.Index(t, name="threshold"))
