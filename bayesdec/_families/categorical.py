"""Links: how a model's scores become class probabilities, accurately in both tails.

Scores have shape (obs, score, sample) and probabilities (obs, outcome, sample).

==============  =====  ==================================================
link            width  score
==============  =====  ==================================================
``identity``    K      the probability
``log``         K      the log-probability
``softmax``     K      the log-probability, up to a constant
``logit``       1      log-odds of class 1
``probit``      1      normal quantile of the probability of class 1
``cumulative``  K - 1  log-odds of a class no higher than k
==============  =====  ==================================================
"""

from typing import Literal

import numpy as np

Link = Literal["identity", "log", "softmax", "logit", "probit", "cumulative"]


def n_outcomes(link: Link, width: int) -> int:
    """Return the number of classes that `width` scores describe."""
    return width + 1 if link in ("logit", "probit", "cumulative") else width


def probabilities(link: Link, scores: np.ndarray) -> np.ndarray:
    """Apply the link."""
    from scipy import special

    with np.errstate(invalid="ignore"):
        if link == "identity":
            return scores
        if link == "log":
            return np.exp(scores)
        if link == "softmax":
            return special.softmax(scores, axis=1)
        if link == "cumulative":
            below, above = special.expit(scores), special.expit(-scores)
            inner = below[:, 1:] * above[:, :-1] * _gap_factor(scores)
            return np.concatenate([below[:, :1], inner, above[:, -1:]], axis=1)
        cdf = special.expit if link == "logit" else special.ndtr
        return cdf(np.concatenate([-scores, scores], axis=1))


def log_probabilities(link: Link, scores: np.ndarray) -> np.ndarray:
    """Apply the link and take logs, without underflow in between."""
    from scipy import special

    with np.errstate(divide="ignore", invalid="ignore"):
        if link == "identity":
            return np.log(scores)
        if link == "log":
            return scores
        if link == "softmax":
            return special.log_softmax(scores, axis=1)
        if link == "cumulative":
            below, above = special.log_expit(scores), special.log_expit(-scores)
            inner = below[:, 1:] + above[:, :-1] + np.log(_gap_factor(scores))
            return np.concatenate([below[:, :1], inner, above[:, -1:]], axis=1)
        log_cdf = special.log_expit if link == "logit" else special.log_ndtr
        return log_cdf(np.concatenate([-scores, scores], axis=1))


def _gap_factor(scores: np.ndarray) -> np.ndarray:
    """σ(b) - σ(a) = σ(b) σ(-a) (1 - exp(a - b)): the last factor; NaN for unordered cuts."""
    gap = np.diff(scores, axis=1)
    return np.where(gap >= 0, -np.expm1(-np.abs(gap)), np.nan)
