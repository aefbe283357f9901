"""Writing the page."""

import unicodedata
from collections.abc import Hashable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bayesdec._base.errors import InputError, require_type
from bayesdec._base.wording import counted, percent
from bayesdec._decision.decision import Decision
from bayesdec._evaluation.comparison import Comparison
from bayesdec._io.files import FilePath, replace_file


def report(
    result: Decision | Comparison,
    path: FilePath,
    *,
    baseline: Decision | Hashable | ArrayLike | None = None,
    unit: str = "",
) -> None:
    """Write one self-contained HTML page, for a reader who has never heard of a posterior.

    It gives the recommendation, its gain over a baseline with an interval and the chance of a
    loss, figures, the closest calls with their rows' labels, and every warning that was given on
    the way. A comparison adds how the other candidates differ, and how all did on any observed
    outcomes. The simulation is seeded, so a result always gives the same page.

    Parameters
    ----------
    result : Decision, Allocation or Comparison
        A comparison's reference is the recommendation.
    path : str or path
        The file to write or replace. A failure leaves any old one whole.
    baseline : action, action for each row, Decision, or a candidate's name, optional
        What would be done otherwise, as `over` is in `Decision.gain`: give today's practice. By
        default the best other plan that gives all rows one action, within any capacity and budget.
    unit : str, optional
        That of the loss. A currency sign goes before a number, and anything else after it.

    Examples
    --------
    >>> import bayesdec as bd, pathlib, tempfile
    >>> loss = bd.LossMatrix.from_actions({"leave": {0: 0, 1: 30}, "cover": 2})
    >>> decision = bd.decide(bd.Predictive.from_point([0.2, 0.01]), loss)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bd.report(decision, f"{folder}/frost.html", baseline="leave", unit="€")
    ...     "€4" in pathlib.Path(folder, "frost.html").read_text("utf-8")
    True
    """
    import jinja2

    from bayesdec._report.contents import contents_of

    if not isinstance(result, Decision | Comparison):
        raise InputError(
            f"`result` must be a Decision or a Comparison, got {type(result).__name__}. Make one "
            "with bd.decide, bd.allocate or bd.compare."
        )
    require_type(unit, str, "unit", "Give a sign or a word, such as '€' or 'hours'.")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesdec._report", "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        cost=partial(_in_unit, unit=unit.strip()), counted=counted, number=_number, percent=percent
    )
    contents = contents_of(result, baseline)
    page = templates.get_template("page.html").render(contents, unit=unit.strip())
    replace_file(path, page.encode(errors="replace"))


def _in_unit(value: float, unit: str) -> str:
    if not abs(value) < float("inf"):
        return "unbounded"
    sign, size = "−" if value < 0 else "", _size(abs(value))
    if unit and unicodedata.category(unit[-1]) == "Sc":
        return f"{sign}{unit}{size}"
    return f"{sign}{size} {unit}".rstrip()


def _size(value: float) -> str:
    """Write no exponent, and cents where they matter."""
    if value < 1:
        return np.format_float_positional(round(value, 12), 2, fractional=False, trim="-")
    return f"{value:.2f}".removesuffix(".00") if value < 100 else f"{value:,.0f}"


def _number(value: float) -> str:
    """Write an action or a sum of actions, which may need more digits than a cost."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
