"""What a graph tells of its rows: their inputs, and where they meet."""

from dataclasses import replace

import numpy as np

from bayesdec._core.errors import InputError
from bayesdec._models.graph import compat, random
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.snapshot import Snapshot
from bayesdec._models.pymc.joint.latents import process_of
from bayesdec._models.pymc.joint.stretching import JointGraph, Stretched
from bayesdec._models.pymc.plan import Plan, describe_inputs
from bayesdec._models.pymc.target import ScoreGraph, Target
from bayesdec._models.theta import Theta
from bayesdec._scoring.program.analysis.layout import described
from bayesdec._scoring.program.analysis.tracing import Trace, open_arrays, trace
from bayesdec._scoring.program.new_groups import NoHyperparametersError
from bayesdec._scoring.program.scorer import COUPLED
from bayesdec._scoring.rows.input import Input

YOURSELF = "simulate the new rows with PyMC, and use Forecast.from_draws or Predictive.from_draws"


def is_clock(spec: Input) -> bool:
    """Tell whether an input gives each row the next entry of a vector."""
    return bool(spec.groups and spec.trained.size > 2 and (np.diff(1.0 * spec.trained) == 1).all())


def needs_appending(model: Snapshot, plan: Plan, *, is_ahead: bool) -> bool:
    """Tell whether new rows depend on the training rows, or go on from them."""
    if plan.refusal is not None:
        return plan.refusal.startswith(COUPLED)
    priors = [model.free[name] for name in plan.row_effects if name in model.free]
    if any(random.distribution_name(rv) == random.MULTIVARIATE and rv.ndim == 1 for rv in priors):
        return True
    return is_ahead and any(is_clock(spec) for spec in plan.inputs.values())


def looks_up_series(model: Snapshot, plan: Plan) -> bool:
    """Tell whether the rows index a series, so that they may be known steps or further ones."""
    return any(
        not factor.is_separable
        or any(
            random.distribution_name(model.free[effect]) in (random.WALK, random.AUTOREGRESSION)
            for effect in factor.effects
            if effect in model.free
        )
        for name, factor in plan.scorer.layout.factors.items()
        if is_clock(plan.inputs[name])
    )


def joint_graph(target: Target, scored: ScoreGraph | None, theta: Theta) -> JointGraph:
    """Take the graph of the scores or, without one, that of a target which is a process."""
    model = target.model
    others = {name: rv for name, rv in model.observed.items() if name != target.name}
    variables = model.free | model.data | others
    pairs = {name: compat.stand_in(variable) for name, variable in variables.items()}
    names = {pair[0]: name for name, pair in pairs.items()}
    data = {name: model.data_value(name) for name in model.data}
    data |= {name: model.observed_value(name) for name in others}
    if scored is not None:
        names |= {v: name for name, v in (scored.parameters | scored.data).items()}
        data |= scored.trained

    def frozen(rv: Variable) -> Variable:
        swaps = {variables[n]: pair[1] for n, pair in pairs.items() if variables[n] is not rv}
        return random.unwrapped(model.frozen(rv, swaps))

    def prior(name: str) -> Variable | None:
        if name not in model.free or name in model.parents(model.potentials):
            return None
        is_sorted = "Ordered" in type(model.transforms[model.free[name]]).__name__
        return None if is_sorted else frozen(model.free[name])

    def draws(name: str) -> np.ndarray:
        if name not in theta.names:
            raise NoHyperparametersError(
                f"A latent vector cannot be extended to new rows without {name!r}, which the "
                "parameter values lack (an MLE has no hyperparameters)."
            )
        return model.read(theta, name)

    if scored is not None:
        return JointGraph(
            scored.scores, None, names, data, draws, prior, scored.n_rows, target.n_train
        )
    process = process_of(frozen(target.rv), 0)
    if process is None or process.form is None:
        raise InputError(f"The steps of {target.name!r} have no known family, so {YOURSELF}.")
    return JointGraph(
        None, (process, target.values), names, data, draws, prior, None, target.n_train
    )


def inputs_of(
    target: Target, builder: Stretched, scored: ScoreGraph | None
) -> tuple[dict[str, Input], frozenset[str], list[int]]:
    """Describe the inputs; name those that count a long table's entries, and return the tables."""
    draft, n_train = builder.draft.copy(), target.n_train
    draft.outputs += tuple(v for _, given in builder.processes.values() for v in given)
    own = {draft.outputs[0]} if scored is None else set()  # the outcome's known part
    arrays = (draft.program.leaves - draft.ranges - own) - set(draft.parameters.values())
    axes = {
        v: draft.shapes[v].index(n_train) for v in arrays if draft.shapes[v].count(n_train) == 1
    }
    rows = Trace(-1, axes)
    draft.data = {name: value for name, value in draft.data.items() if value in axes}
    held = open_arrays(draft, rows)
    layout = described(draft, builder.measured, rows)
    inputs = describe_inputs(
        target.model, builder, layout, builder.graph.data, scored.gaps if scored else {}, held
    )
    clocks = frozenset(name for name, spec in inputs.items() if is_clock(spec))
    inputs |= {name: replace(inputs[name], groups=None, ranges=None) for name in clocks}
    return inputs, clocks, [table for name in clocks for table in layout.factors[name].tables]


def meetings(builder: Stretched) -> list[int]:
    """List the values in which rows meet, other than through a covariance."""
    draft, n_train = builder.draft.copy(), builder.graph.n_train
    starts = dict.fromkeys((*draft.outputs, *(own for _, own in builder.kernels.values())), 0)
    found: list[int] = []
    for process, given in builder.processes.values():
        found += given if process.is_ordered else ()
        starts |= {v: a for v, a in zip(given, process.along, strict=True) if a is not None}
    draft.steps = {
        value: step for value, step in draft.steps.items() if value not in builder.kernels
    }
    rows = trace(draft, {v: a for v, a in starts.items() if draft.shapes[v][a] == n_train}, n_train)
    return found + rows.mixing + rows.guessed
