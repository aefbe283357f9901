"""Writing the page."""

import math
import re
import unicodedata
from collections.abc import Hashable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bayesdec._core.errors import InputError, counted, percent, require_type
from bayesdec._core.io.files import FilePath, replace_file
from bayesdec._decisions.decision import Decision
from bayesdec._evaluation.comparison import Comparison

# What comes before, and how the singular and the plural then end.
_ENDINGS = [
    ("", "person", "people"),
    ("child", "", "ren"),
    (r"\b(?:wo)?", "man", "men"),
    ("[^aeiou]", "y", "ies"),
    ("(?:diagno|analy|hypothe)s", "is", "es"),
    (r"(?:ss|x|ch|sh|\bbus|bonus|campus|status|virus)", "", "es"),
]


def report(
    result: Decision | Comparison,
    path: FilePath,
    *,
    baseline: Decision | Hashable | ArrayLike | None = None,
    title: str = "",
    noun: str | tuple[str, str] = "row",
    unit: str = "",
    budget_unit: str | None = None,
    row_labels: bool = False,
) -> None:
    """Write one self-contained HTML page, for a reader who has never heard of a posterior.

    It gives the recommendation, its gain over a baseline with an interval and the chance of a
    loss, figures, the closest calls, and every warning that was given on the way, in plain words.
    A comparison adds how the other candidates differ, and how all did on any observed
    outcomes. Where a policy was judged on logged rows, that gain comes before the model's own
    claim. The simulation is seeded, so a result always gives the same page.

    Parameters
    ----------
    result : Decision, Allocation or Comparison
        A comparison's reference is the recommendation.
    path : str or path
        The file to write or replace. A failure leaves any old one whole.
    baseline : action, action for each row, Decision, or a candidate's name, optional
        What would be done otherwise, as `over` is in `Decision.gain`: give today's practice. By
        default the best other plan that gives all rows one action, within any capacity and budget.
    title : str, optional
        The page's heading.
    noun : str or pair of str, default "row"
        What one row is, such as "patient". For an unusual plural, give both forms.
    unit : str, optional
        That of the loss. A currency sign goes before a number, and anything else after it.
    budget_unit : str, optional
        That of a budget. By default it is `unit`, but for orders, whose limit is often not money.
    row_labels : bool, default False
        Show rows by their labels, which may name people. Otherwise they are numbered from 1.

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
    for name, text in {"title": title, "unit": unit, "budget_unit": budget_unit or ""}.items():
        require_type(text, str, name, "Give it as text.")
    one, many = _forms_of(noun)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesdec._report", "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    contents = contents_of(result, baseline, row_labels=row_labels)
    if budget_unit is None:
        budget_unit = unit if contents.get("is_money") else ""
    templates.filters.update(
        spending=partial(_in_unit, unit=budget_unit.strip()),
        cases=lambda number: f"{number:,} {one if number == 1 else many}",
        cost=partial(_in_unit, unit=unit.strip()),
        counted=counted,
        number=_number,
        amount=partial(_number, resolution=contents["resolution"]),
        percent=percent,
    )
    page = templates.get_template("page.html").render(
        contents, unit=unit.strip(), title=title.strip(), noun=one, nouns=many
    )
    replace_file(path, page.encode(errors="replace"))


def _forms_of(noun: object) -> tuple[str, str]:
    """Return the singular and the plural, from either or both."""
    forms = [noun] if isinstance(noun, str) else noun if isinstance(noun, tuple | list) else []
    if len(forms) not in (1, 2) or not all(isinstance(f, str) and f.strip() for f in forms):
        raise InputError(f"`noun` must be a word, or a pair such as ('ox', 'oxen'); got {noun!r}.")
    word = forms[0].strip()
    if len(forms) == 2:
        return word, forms[1].strip()
    for before, one, many in _ENDINGS:
        if match := re.fullmatch(f"(.*{before})(?:{one}|{many})", word):
            return match[1] + one, match[1] + many
    return word.removesuffix("s"), word.removesuffix("s") + "s"


def _in_unit(value: float, unit: str) -> str:
    from markupsafe import Markup  # which comes with Jinja

    if not abs(value) < float("inf"):
        return "unbounded"
    size = _size(abs(value))
    is_currency = unit and unicodedata.category(unit[-1]) == "Sc"
    number, after = (unit + size, "") if is_currency else (size, f" {unit}".rstrip())
    if value < 0:  # a line may break between a minus and a currency sign
        return Markup('<span class="whole">−{}</span>{}').format(number, after)
    return number + after


def _size(value: float) -> str:
    """Write no exponent, and cents where they matter."""
    if value < 0.1:
        return np.format_float_positional(round(value, 12), 2, fractional=False, trim="-")
    return f"{value:.2f}".removesuffix(".00") if value < 100 else f"{value:,.0f}"


def _number(value: float, resolution: float = np.inf) -> str:
    """Write four digits, any more that `resolution` asks for, or all of a number that has few."""
    if not value:
        return "0"
    magnitude = math.floor(math.log10(abs(value)))
    decimals = max(0, 3 - magnitude)
    if math.isclose(value, round(value, 6 - magnitude), rel_tol=1e-10):
        decimals = max(0, 6 - magnitude)
    if resolution < np.inf:
        finest = math.ceil(-math.log10(resolution)) if resolution else 15
        decimals = max(decimals, min(finest, 11 - magnitude))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
