"""Plan: how a PyMC model scores rows, for one set of parameter values."""

from dataclasses import dataclass

from bayesdec._base.errors import BayesdecError, InputError, first_line, listing
from bayesdec._inference.graph.builder import Builder
from bayesdec._inference.graph.translation import translate
from bayesdec._inference.pymc.extraction import ScoreGraph
from bayesdec._inference.pymc.inputs import describe_inputs
from bayesdec._inference.pymc.target import Target
from bayesdec._inference.pymc.verification import verified
from bayesdec._program.independence import COUPLED
from bayesdec._program.layout import Layout, find_layout
from bayesdec._program.scorer import Arrays, Scorer
from bayesdec._program.tracing import Draft
from bayesdec._rows.input import Input


@dataclass(frozen=True, eq=False)
class Plan:
    """A scorer, and the inputs that it takes."""

    scorer: Scorer
    inputs: dict[str, Input]
    trained: Arrays  # their values, as the scorer takes them
    refusal: str | None  # why only the training rows can be answered
    hint: str  # at parameters that may be the real obstacle, where an array seems to be
    has_rows: bool  # the training rows are told apart; without inputs they are all alike
    standardized: tuple[str, ...]  # parameters that stand for standard normal ones


def make_plan(target: Target, graph: ScoreGraph, draws: Arrays, n_sample: int) -> Plan:
    """Translate the graph, trace its rows and groups, and check the result against PyTensor."""
    model, n_train = target.model, target.n_train
    builder = _translated(graph, draws, n_train)
    n_rows = builder.shape(builder.draft.outputs[0])[0]
    if n_rows not in (1, n_train):
        raise InputError(
            f"The model's inputs have {n_rows} rows but its labels have {n_train}, probably "
            "after pm.set_data. Restore the training data; new rows go to fit.predictive(data)."
        )
    layout, held = find_layout(builder.draft, builder.measured, n_train)
    trained = {name: builder.measured[value][..., 0] for name, value in builder.draft.data.items()}
    layout = verified(layout, builder, graph, draws, trained | held, n_train)
    hint = _hint(builder.draft, layout, n_train)
    refusal = _refusal(target, layout, hint)
    trained |= held
    has_rows = refusal is not None or any(n_train in array.shape for array in trained.values())
    return Plan(
        scorer=Scorer(graph.family, layout, builder.lent, draws, n_sample),
        inputs=describe_inputs(model, builder, layout, graph, held),
        trained=trained,
        refusal=refusal,
        hint=hint,
        has_rows=has_rows and n_rows == n_train,
        standardized=graph.standardized,
    )


def _translated(graph: ScoreGraph, draws: Arrays, n_train: int) -> Builder:
    builder = Builder()
    builder.scope[graph.n_rows] = builder.constant(n_train)
    for name, variable in graph.parameters.items():
        builder.add_parameter(name, variable, draws[name][0])
    for name, variable in graph.data.items():
        builder.add_data(name, variable, graph.trained[name])
    try:
        builder.draft.outputs = translate(builder, [graph.scores])
    except BayesdecError:
        raise
    except Exception as error:  # a borrowed operation may raise anything
        raise InputError(
            f"The model cannot be evaluated on its own data with these parameter values "
            f"({first_line(error)}). Check that they come from this model, and that its pm.Data "
            "still hold the training rows."
        ) from error
    return builder


def _hint(draft: Draft, layout: Layout, n_train: int) -> str:
    in_groups = {name for factor in layout.factors.values() for name in factor.effects}
    latents = [
        name
        for name, value in draft.parameters.items()
        if name not in in_groups
        and (n_train in draft.shapes[value] or name.endswith("_unobserved"))
    ]
    if not latents:
        return ""
    return (
        f" {listing(latents)} may hold a latent value per training row, as gp.Latent does, which "
        "says nothing about new rows: remove it, or use pm.gp.HSGP."
    )


def _refusal(target: Target, layout: Layout, hint: str) -> str | None:
    if trees := [name for name in target.model.trees() if name in layout.parameters]:
        return (
            f"{listing(trees)} is BART, whose draws hold its values on the training rows and not "
            "its trees. Call pm.set_data, then pm.sample_posterior_predictive with the probability "
            f"in `var_names` and, on PyMC 6, sample_vars={trees}. Pass that to from_draws."
        )
    if layout.obstacle is None:
        return None
    if target.is_matrix:
        return (
            f"Its labels are a matrix of shape {target.shape}, so its rows are that matrix's "
            "cells. For other rows, write it with one label per row and an index for each axis."
        )
    if layout.obstacle.inputs:
        return f"{COUPLED} The rows of {listing(layout.obstacle.inputs)} meet in this way."
    return (
        f"Part of the model is fixed to its {target.n_train} training rows, in an operation that "
        "takes all of them together, such as a running sum, a slice, or a statistic of an array "
        f"that also serves as an input. Compute that in NumPy, as a column of its own.{hint}"
    )
