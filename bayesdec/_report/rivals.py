"""The other candidates of a comparison, in totals over its rows."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from bayesdec._decision.amounts import Amounts
from bayesdec._evaluation.comparison import Compared
from bayesdec._evaluation.verdicts import Verdict

_ONE_RULE = "the best rule that treats every row alike"
_SHORTCUT = "a shortcut that ignores how uncertain the model is, and trusts only"
_KNOWN = {
    "map": ("MAP", f"{_SHORTCUT} its single most plausible version"),
    "mle": ("MLE", f"{_SHORTCUT} the version that fits past data best"),
    "mean": ("The average model", f"{_SHORTCUT} its average version"),
    "marginal_map": ("Marginal MAP", f"{_SHORTCUT} one plausible version"),
    "marginal_mle": ("Marginal MLE", f"{_SHORTCUT} one version that fits past data well"),
}


class Rival(NamedTuple):
    """Another way to choose. Its costs are those beyond the recommendation's."""

    name: str
    meaning: str
    n_differ: int
    distance: float | None  # the median one between amounts that differ
    expected: float
    realized: float | None
    verdict: Verdict | None


def rivals_of(compared: Compared, *, has_limits: bool) -> list[Rival]:
    """List the candidates but the reference, and the one action for all rows."""
    cases, lines = compared.cases, dict(compared.table.iterrows())
    size = compared.lead.prediction.n_obs if cases is None else cases.total
    verdicts = {} if cases is None else compared.verdicts(cases)
    own = lines.pop(compared.reference)["expected_loss"]
    one_rule = _ONE_RULE + (", were there no limits" if has_limits else "")
    return [
        Rival(
            *(_introduced(name) if name in compared.decisions else (f"“{name}”", one_rule)),
            int(line["n_differ"]),
            _distance(compared, name),
            size * (line["expected_loss"] - own),
            None if cases is None else size * line["loss_diff"],
            verdicts.get(name),
        )
        for name, line in lines.items()
    ]


def _introduced(name: Hashable) -> tuple[str, str]:
    return _KNOWN.get(name, (f"“{name}”", ""))  # type: ignore[call-overload]


def _distance(compared: Compared, name: Hashable) -> float | None:
    if not isinstance(compared.lead, Amounts):
        return None
    gaps = np.abs(compared.choices[name] - compared.lead.choice)
    return float(np.median(gaps[gaps > 0])) if gaps.any() else None
