"""Searching for a MAP or an MLE, and saying why there is none."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from bayesdec._core.blocks import progress
from bayesdec._core.errors import NoEstimateError, first_line, listing
from bayesdec._core.numerics.newton import Run, is_large_likelihood, leads_to, minimize
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.optimize.laplace import LaplaceObjective
from bayesdec._models.optimize.objective import ModelObjective

Point = dict[str, np.ndarray]
Objective = ModelObjective | LaplaceObjective

_RESTARTS = 6  # random starts, once the first two disagree
_SAME = 1e-7  # log-densities this close belong to one optimum
_NEAR = 1e-4  # and these to one slope that never ends
_KINK_WIDTHS = 10.0 ** -np.arange(1, 11)
_FUNNEL_DEPTH = 10.0  # of a start, in the logarithm of a hierarchy's scale
_ASTRAY = 15.0  # a stuck run whose log scale moved this far was heading for zero or infinity
_MOVING = 1e-4  # the least step in a warped coordinate that counts as heading for its edge
_GROWING = 1e-3  # the least step in any other, in units of its curvature, that counts as a drift
_FAR_STEPS = 30  # along a drift, after which a parameter with a limit has all but reached it

SEPARATION = (
    "This happens when the features separate the classes, completely or for some rows, or when a "
    "class never occurs. A proper prior gives a MAP and a posterior all the same."
)


class Optimum(NamedTuple):
    """The best points found, all of one density; they differ if it is not identified."""

    points: list[Point]
    logp: float
    several_modes: bool


def find_optimum(
    model: Snapshot, *, prior: bool, restarts: int | None, effects: Collection[str]
) -> Optimum:
    """Descend from several starts, and return the best end if it is a verified optimum.

    The `effects` are integrated out, and then set to their mode.
    """
    if trees := model.trees():
        raise NoEstimateError(f"{listing(trees)} is BART, which has no parameters to optimise.")
    try:
        f: Objective = (
            LaplaceObjective(model, effects, prior=prior)
            if effects
            else ModelObjective(model, prior=prior)
        )
    except (NotImplementedError, RuntimeError, TypeError, ValueError) as error:
        raise NoEstimateError(f"the density cannot be derived ({first_line(error)}).") from error
    if not len(f.origin):
        return Optimum([{}], -f.value(f.origin), several_modes=False)
    with progress(None, "Finding the MAP" if prior else "Finding the MLE", "step") as bar:
        search = _Search(f, bar.update)
        runs = [search.run(f.origin)]
        for i, start in enumerate(_random_starts(f, runs[0], restarts or _RESTARTS)):
            is_second = i == 0 and restarts is None
            if is_second and search.rounded is None and leads_to(f, start, runs[0]):
                break
            runs.append(search.run(start))
            if (is_second and _agree(*runs)) or _is_hopeless(f, runs):
                break
        if prior and not effects:
            runs += map(search.run, _funnel_starts(model, f))

    ends = [(run, _end_point(f, run)) for run in runs]
    best = min(run.value for run in runs)
    tied = [(run, point) for run, point in ends if run.value <= best + _SAME]
    unbounded = [run for run in runs if run.status == "unbounded"]
    endless = [run for run, point in ends if point is None and run.status == "drift"]
    failed = unbounded or [run for run in endless if run.value <= best + _NEAR]
    points = [point | f.integrated(run.x) for run, point in tied if point is not None]
    if failed or not points:
        raise NoEstimateError(_cause(model, f, (failed or [tied[0][0]])[0]))
    lesser = [run for run, point in ends if point is not None and run.value > best + _NEAR]
    return Optimum(points, -best, several_modes=bool(lesser))


class _Search:
    """Runs descents, rounding off any kinks once one of them is stuck."""

    def __init__(self, f: Objective, on_step: Callable[[], object]) -> None:
        self.f, self.on_step = f, on_step
        self.rounded: ModelObjective | None = None

    def run(self, start: np.ndarray) -> Run:
        if self.rounded is None:
            run = minimize(self.f, start, on_step=self.on_step, is_costly=self.f.is_costly)
            if run.status == "stuck":
                self.rounded = self.f.without_kinks()
            if self.rounded is None:
                return run
        for width in _KINK_WIDTHS:
            run = minimize(self.rounded.smoothed(width), start, on_step=self.on_step)
            start = run.x
            if run.status != "minimum":
                break
        return run


def _agree(first: Run, second: Run) -> bool:
    if first.status != second.status or first.status == "stuck":
        return False
    tolerance = {"minimum": _SAME, "drift": _NEAR, "unbounded": np.inf}[first.status]
    return abs(first.value - second.value) <= tolerance


def _is_hopeless(f: Objective, runs: list[Run]) -> bool:
    """Tell from the two best descents of a large likelihood that it has no maximum."""
    if not is_large_likelihood(f):
        return False
    best = sorted(runs, key=lambda run: run.value)[:2]
    if best[1].value - best[0].value <= _NEAR:
        return any(run.status == "drift" and _diverging(f, run) for run in best)
    return all(run.is_exhausted for run in best)


def _random_starts(f: Objective, first: Run, count: int) -> Iterator[np.ndarray]:
    """Scatter starts so that each moves the scores by about 1, whatever the features' units."""
    rng = np.random.default_rng(0)
    cost = f.value(f.origin)
    reach = np.sqrt(np.clip(abs(cost), 1, 1e4) / len(f.origin)) if np.isfinite(cost) else 1.0
    with np.errstate(divide="ignore"):
        spread = np.minimum(1.0, reach / first.scale)
    for i in range(count):
        # The origin itself may saturate the link, so some starts lie around zero instead.
        centre = f.origin if i % 2 == 0 else np.where(f.warped, f.origin, 0.0)
        yield centre + rng.standard_normal(len(centre)) * (spread if i < 2 else np.sqrt(spread))


def _funnel_starts(model: Snapshot, f: Objective) -> Iterator[np.ndarray]:
    """Start deep in each hierarchy's funnel, where the density may exceed any local mode."""
    for name in model.parents([v for rv in model.free.values() for v in rv.owner.inputs]):
        scale = f.warped & (f.owner == name)
        if scale.any():
            # It may be a scale or a precision.
            starts = [f.origin + depth * scale for depth in (-_FUNNEL_DEPTH, _FUNNEL_DEPTH)]
            start = min(starts, key=f.value)
            if f.value(start) < f.value((start + f.origin) / 2):
                yield start


def _end_point(f: Objective, run: Run) -> Point | None:
    """Return the optimum that a run found, which may be its limit on the edge of the support."""
    if run.status == "minimum":
        return f.natural(run.x)
    if run.status != "drift" or _diverging(f, run):
        return None
    near, far, beyond = (f.natural(run.x + k * _edgeward(f, run)) for k in (_FAR_STEPS, 2000, 4000))
    return {name: np.where(far[name] == beyond[name], far[name], near[name]) for name in near}


def _edgeward(f: Objective, run: Run) -> np.ndarray:
    return np.where(f.warped & (np.abs(run.step) > _MOVING), run.step, 0.0)


def _diverging(f: Objective, run: Run) -> list[str]:
    """Name the parameters that a drift carries to infinity."""
    names = set(f.owner[~f.warped & (np.abs(run.step) * run.scale > _GROWING)])
    now, later, last = (
        f.natural(run.x + k * _edgeward(f, run)) for k in (0, _FAR_STEPS, 2 * _FAR_STEPS)
    )
    for name in now:
        first, second = (np.abs(b[name] - a[name]).max() for a, b in [(now, later), (later, last)])
        if not second <= 0.01 * first:
            names.add(name)
    if not names and not _edgeward(f, run).any():
        names.add(f.owner[np.argmax(np.abs(run.step) * run.scale)])
    return sorted(map(str, names))


def _cause(model: Snapshot, f: Objective, run: Run) -> str:
    if run.status == "drift":
        growing = listing(_diverging(f, run))
        return f"the fit keeps improving as {growing} grow without limit. {SEPARATION}"
    if run.value == np.inf:
        return (
            "the model's density is zero or undefined at every start. Check the data for NaN and "
            "for labels outside the classes, and look at model.debug()."
        )
    moved = np.where(f.warped, run.x - f.origin, 0.0)
    if run.status == "unbounded":
        return _collapse(model, f, run.step != 0)
    if run.value == -np.inf and moved.min() < 0:  # a scale was rounded to zero on its way there
        return _collapse(model, f, moved == moved.min())
    if (moved < -_ASTRAY).any():
        return _collapse(model, f, moved < -_ASTRAY)
    if (moved > _ASTRAY).any():
        return (
            f"the fit improves ever more slowly as {listing(np.unique(f.owner[moved > _ASTRAY]))} "
            "grows, until rounding hides its limit. A negative binomial's alpha does so when the "
            "counts vary no more than a Poisson's, and a Student's nu when the tails are Normal. "
            "Use that simpler family, the MAP or the posterior."
        )
    return (
        "the optimiser got stuck at a point that is not a verified optimum, such as a saddle, a "
        "kink or a jump in the density. Use the posterior, or pass your own estimate as `using`."
    )


def _collapse(model: Snapshot, f: Objective, at_edge: np.ndarray) -> str:
    names = list(map(str, np.unique(f.owner[at_edge])))
    cause = (
        f"the density grows without limit as {listing(names)} collapses to the edge of its support"
    )
    governed = [child for name in names for child in model.children(name)]
    if f.penalized and governed:
        return (
            f"{cause}, as a scale does at zero when the effects that it governs, "
            f"{listing(governed)}, can all sit at their prior mean. Use the posterior, fix that "
            'scale or, for Normal effects, integrate them out with using="marginal_map".'
        )
    cause += ". Give it a prior whose density is bounded there, or use the posterior."
    if f.penalized and isinstance(f, ModelObjective):
        return f'{cause} If it spreads Normal group effects, try using="marginal_map".'
    return cause
