"""Running a scan for many draws at once."""

from functools import partial
from itertools import islice

import numpy as np
from pytensor.graph import Apply, Constant, graph_inputs

from bayesdec._models.graph import compat
from bayesdec._models.graph.builder import Builder, Unsupported
from bayesdec._models.graph.translation import translate
from bayesdec._scoring.program.program import Program


def scanned(builder: Builder, node: Apply) -> list[int]:
    """Add a step for each output of a plain loop: one with no stopping rule or random numbers."""
    op, info = node.op, node.op.info
    sequences, shared = op.outer_seqs(node.inputs), op.outer_non_seqs(node.inputs)
    states = [*op.outer_mitsot(node.inputs), *op.outer_sitsot(node.inputs)]
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    if info.as_while or len(states) + info.n_nit_sot != len(node.outputs):
        raise Unsupported
    inputs, outputs = compat.graph_within(node)
    held = [v for v in graph_inputs(outputs) if isinstance(v, Constant) and np.ndim(v.data)]
    values = [builder.value(each) for each in (*sequences, *states, *shared, *held)]

    body, variables, leaves = Builder(), iter([*inputs, *held]), []
    for i, value in enumerate(values):
        is_state = 0 <= i - len(sequences) < len(states)
        shape = builder.shape(value)[i < len(sequences) + len(states) :]
        for variable in islice(variables, len(taps[i - len(sequences)]) if is_state else 1):
            if is_state or builder.is_drawn(value):
                body.scope[variable] = body.drawn_leaf(np.zeros(shape))
            else:
                known = builder.measured[value][..., 0]
                body.add_data(str(i), variable, known[0] if i < len(sequences) else known)
            leaves.append(body.scope[variable])
    results = translate(body, outputs)
    program = Program.of(body.draft.steps, body.draft.known, results)
    n_steps = builder.fixed(node.inputs[0])
    shapes = [builder.shape(builder.value(state)) for state in states]
    shapes += [(n_steps, *body.shape(result)) for result in results[len(states) :]]

    def run(which: int, *arrays: np.ndarray) -> np.ndarray:
        (n_sample,) = np.broadcast_shapes((1,), *(array.shape[-1:] for array in arrays))
        filled = [np.empty((*shape, n_sample)) for shape in shapes]
        for own, start in zip(filled, arrays[len(sequences) :][: len(states)], strict=False):
            own[:] = start
        lags = [-min(own) for own in taps] + [0] * info.n_nit_sot
        for t in range(n_steps):
            now = [array[t] for array in arrays[: len(sequences)]]
            now += [filled[k][t + lags[k] + tap] for k, own in enumerate(taps) for tap in own]
            now += arrays[len(sequences) + len(states) :]
            found = program.run(dict(zip(leaves, now, strict=True)), body.lent)
            for own, lag, result in zip(filled, lags, found, strict=True):
                own[t + lag] = result
        return filled[which]

    return [builder.lend("Scan", partial(run, k), values, shape) for k, shape in enumerate(shapes)]
