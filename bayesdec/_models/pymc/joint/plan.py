"""JointPlan: what appending rows to a model takes, as learned by trying it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import BayesdecError, InputError, first_line
from bayesdec._core.options import require_memory
from bayesdec._models.pymc.joint.latents import Gaussian
from bayesdec._models.pymc.joint.paths import Paths
from bayesdec._models.pymc.joint.source import JointSource
from bayesdec._models.pymc.joint.stretching import JointGraph, Mode, Stretched, continued
from bayesdec._models.pymc.joint.structure import YOURSELF, inputs_of, joint_graph, meetings
from bayesdec._models.pymc.target import ScoreGraph, Target
from bayesdec._models.theta import Theta
from bayesdec._scoring.program.new_groups import NoHyperparametersError
from bayesdec._scoring.program.program import Program
from bayesdec._scoring.program.scorer import COUPLED, Arrays
from bayesdec._scoring.rows.input import Input
from bayesdec._scoring.rows.reader import Rows

_MARGINS = (0, 1, 2, 4, 8, 16, 32, 64)  # by which a lag or a start may change a length
_TRIED = 3  # rows that are appended at first
_COPIES = 8  # of a covariance, that are held while it is computed


class CoupledError(InputError):
    """New rows would change the answers of the training rows."""


@dataclass(frozen=True, eq=False)
class JointPlan:
    """A graph, and its inputs with a value per row."""

    family: Any
    graph: JointGraph
    trained: Stretched  # by no rows
    inputs: dict[str, Input]  # that new rows supply
    patterns: dict[str, Input]  # that go on by themselves
    clocks: frozenset[str]  # inputs that number the steps of a latent vector
    carried: frozenset[str]  # inputs that reach later rows
    is_ordered: bool
    n_sample: int

    def source(self, rows: Rows, family: Any, seed: int) -> JointSource:
        """Check some new rows, and append them."""
        arrays, obs = rows.arrays, rows.obs
        for name, spec in self.inputs.items():
            if name in self.clocks:
                problem = f"With ahead=True, {spec.describe()}, must count on by one, but does not"
                expected = _further(spec, len(obs))
                refuse_rows(arrays[name] != expected, obs, problem, "Give every step, in order.")
            elif spec.groups is not None:
                _require_known(arrays[name], spec.groups.size, obs)

        def paths_of(own: slice, mode: Mode) -> Paths:
            part = {
                n: arrays[n].take(range(own.start, own.stop), s.axis)
                for n, s in self.inputs.items()
            }
            return self.paths(part, own.stop - own.start, mode)

        if not len(obs):
            source = JointSource.of(family, lambda *_: self.probed(), 1, seed, is_ordered=True)
            return replace(source, n_obs=0)
        return JointSource.of(family, paths_of, len(obs), seed, is_ordered=self.is_ordered)

    def paths(self, arrays: Arrays, n_new: int, mode: Mode) -> Paths:
        """Append rows, with the least margin that serves."""
        if self.trained.kernels or any(
            isinstance(p, Gaussian) for p, _ in self.trained.processes.values()
        ):
            size = self.graph.n_train + n_new
            what = f"The covariance of {size:,} rows together"
            require_memory(8.0 * _COPIES * size**2, what, "Pass fewer rows.")
        arrays = {**arrays, **{name: _further(spec, n_new) for name, spec in self.patterns.items()}}
        pairs = [
            (spec.trained, np.concatenate([spec.trained, arrays[name]], spec.axis))
            for name, spec in (self.inputs | self.patterns).items()
        ]
        margins = (each for each in _margins(self.graph) if each >= self.trained.margin)
        return _first_of(
            margins, lambda m: self._checked(Stretched(self.graph, m, n_new, pairs, mode))
        )

    def probed(self) -> Paths:
        """Append rows beyond the training range, which move any statistic of an input."""
        mode: Mode = "ordered" if self.is_ordered else "apart"
        usual = {
            name: _further(spec, _TRIED)
            if name in self.clocks
            else spec.trained.take(range(_TRIED), spec.axis, mode="wrap")
            for name, spec in self.inputs.items()
        }
        odd = {
            n: _beyond(s) for n, s in self.inputs.items() if not s.groups and n not in self.clocks
        }
        try:
            return self.paths(usual | odd, _TRIED, mode)
        except CoupledError:
            raise
        except InputError:  # such values may be none that the model takes
            return self.paths(usual, _TRIED, mode)

    def _checked(self, builder: Stretched) -> Paths:
        n_rows = builder.n_new + (self.graph.n_train if self.graph.outcome is None else 0)
        with _explaining(builder):
            scores, outcome = builder.outputs()
            if builder.shape(scores)[0] != n_rows:
                raise ValueError("its result keeps its length")
            for name in builder.processes.keys() & self.trained.processes.keys():
                (process, now), (_, then) = builder.processes[name], self.trained.processes[name]
                for axis, ours, theirs in zip(process.along, now, then, strict=True):
                    if axis == 0 and builder.shape(ours)[0] == self.trained.shape(theirs)[0] > 1:
                        raise ValueError(f"the prior of {name!r} keeps its length")
            answers = _answers(builder, scores)
        for key in answers.keys() & self._reference.keys():
            before = self._reference[key]
            after = answers[key][tuple(slice(length) for length in before.shape)]
            scale = np.abs(before[np.isfinite(before)]).max(initial=0)
            if (np.abs(after - before) > 1e-7 * scale).any():
                raise CoupledError(COUPLED)
        fields = builder.draft, builder.lent, _parameters(builder), builder.normals, scores, outcome
        return Paths(*fields, builder.n_new, self.n_sample)

    @cached_property
    def _reference(self) -> dict[Any, np.ndarray]:
        return _answers(self.trained, self.trained.draft.outputs[0])


def joint_plan(
    target: Target, scored: ScoreGraph | None, theta: Theta, is_read: Callable[[Input], bool]
) -> JointPlan:
    """Find out how to append rows. `is_read` tells whether new rows will supply an input."""
    graph = joint_graph(target, scored, theta)
    family = scored.family if scored else graph.outcome and graph.outcome[0].form

    def tried(margin: int) -> JointPlan:
        builder = Stretched(graph, margin)
        with _explaining(builder):
            builder.draft.outputs = builder.outputs()[:1]
        inputs, clocks, tables = inputs_of(target, builder, scored)
        patterns = {
            name: spec
            for name, spec in inputs.items()
            if not is_read(spec) and continued(spec.trained, spec.axis or 0, 1) is not None
        }
        mixing = meetings(builder) + tables
        is_ordered = bool(mixing) or any(
            np.ptp(spec.trained.astype(float), axis=spec.axis).any() for spec in patterns.values()
        )
        behind = Program.of(builder.draft.steps, builder.draft.known, mixing).leaves
        arrays = [builder.measured[v][..., 0] for v in behind if not builder.is_drawn(v)]
        carried = {
            n for n, s in inputs.items() if any(np.array_equal(s.trained, a) for a in arrays)
        }
        read = {name: spec for name, spec in inputs.items() if name not in patterns}
        n_sample = theta.weights.n_sample
        plan = JointPlan(
            family, graph, builder, read, patterns, clocks, frozenset(carried), is_ordered, n_sample
        )
        plan.probed()
        if not (is_ordered or builder.processes):  # so only their number enters
            raise CoupledError(COUPLED)
        return plan

    return _first_of(_margins(graph), tried)


def _answers(builder: Stretched, scores: int) -> dict[Any, np.ndarray]:
    """Compute, under two telling draws, what new rows must leave as it is for the training rows."""
    values: dict[Any, int] = {
        (name, i): value
        for name, (_, given) in builder.processes.items()
        for i, value in enumerate(given)
    }
    values |= {"scores": scores} if builder.graph.outcome is None else {}
    draft = builder.draft
    given = {value: _telling(draws) for value, draws in _parameters(builder).items()}
    given |= {value: np.ones((*draft.shapes[value], 1)) for value in builder.normals}
    given |= {value: builder.measured[value] for value in draft.data.values()}
    found = Program.of(draft.steps, draft.known, values.values()).run(given, builder.lent)
    return {key: array.astype(float) for key, array in zip(values, found, strict=True)}


def _telling(draws: np.ndarray) -> np.ndarray:
    """Return a real draw, and a summary in which a term counts that only a few draws switch on."""
    summary = draws.mean(axis=-1) if (draws % 1).any() else draws.max(axis=-1)
    return np.stack([draws[..., draws.shape[-1] // 2], summary], axis=-1)


def _parameters(builder: Stretched) -> dict[int, np.ndarray]:
    return {
        value: np.moveaxis(np.asarray(builder.graph.draws(name), float), 0, -1)
        for name, value in builder.draft.parameters.items()
    }


def _margins(graph: JointGraph) -> list[int]:
    return sorted({min(margin, (graph.n_train - 1) // 2) for margin in _MARGINS})


def _first_of(margins: Iterable[int], attempt: Callable[[int], Any]) -> Any:
    """Return the first attempt that works, or raise the error that tells most."""
    errors: list[InputError] = []
    for margin in margins:
        try:
            return attempt(margin)
        except NoHyperparametersError:
            raise
        except InputError as error:
            errors.append(error)
    raise next((each for each in errors if isinstance(each, CoupledError)), errors[0])


@contextlib.contextmanager
def _explaining(builder: Stretched) -> Iterator[None]:
    try:
        yield
    except BayesdecError:
        raise
    except Exception as error:  # a borrowed operation may raise anything
        if builder.obstacles:
            raise InputError(
                f"{', '.join(builder.obstacles)} has a value per training row, and its prior does "
                "not say how it goes on. New rows can extend independent values, pm.RandomWalk, "
                "pm.AR, an MvNormal and gp.Latent, unless a Potential or an ordering shapes them. "
                f"Write it as one of those; or {YOURSELF}."
            ) from error
        raise InputError(
            f"Part of the model is fixed to its {builder.graph.n_train} training rows "
            f"({first_line(error).strip()}), as a matrix of distances between them is. Compute "
            f"that inside the model, from inputs with a value per row; or {YOURSELF}."
        ) from error


def _further(spec: Input, n_new: int) -> np.ndarray:
    longer = continued(spec.trained, spec.axis or 0, n_new)
    assert longer is not None
    return longer.take(range(-n_new, 0), spec.axis)


def _beyond(spec: Input) -> np.ndarray:
    values = spec.trained.astype(float)
    low, high = values.min(spec.axis, keepdims=True), values.max(spec.axis, keepdims=True)
    rows = [2 * high - low, np.where(low > 0, low / 2, 2 * low - high), high + 1e6 * (high - low)]
    return np.concatenate(rows, spec.axis).astype(bool if spec.trained.dtype == bool else float)


def _require_known(index: np.ndarray, size: int, obs: pd.Index) -> None:
    refuse_rows(
        ~np.isin(index, np.arange(size)),
        obs,
        "The group is none that the model knows",
        "Where rows depend on each other, new groups cannot be marginalised, and a latent vector "
        "can be extended only if it has one entry for each row. Pass only rows of groups that "
        "were in the training data.",
    )
