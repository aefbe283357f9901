"""The format of a saved fit: all that a file can hold.

Every name here is in users' files. To rename a field of a class, keep its old name here with a
`Via`, and to add one, raise the format's version.
"""

from typing import Any, get_args

import numpy as np
import pandas as pd

from bayesdec._families.categorical import family_of_link
from bayesdec._families.numbers.forms import Form
from bayesdec._io.schema import (
    ARRAY,
    BOOL,
    FLOAT,
    INDEX,
    INT,
    LABEL,
    TEXT,
    Either,
    Fields,
    Many,
    Maybe,
    Pairs,
    Plain,
    Schema,
    Via,
)
from bayesdec._predictive import weights
from bayesdec._program import operations as op
from bayesdec._program.elementwise import FUNCTIONS, Elementwise, Precision
from bayesdec._program.indexing import Index, Update
from bayesdec._program.layout import Factor, Layout, Lookup
from bayesdec._program.new_groups import DISTRIBUTIONS, Effect
from bayesdec._program.program import Program, Step
from bayesdec._program.scorer import Scorer
from bayesdec._rows.applying import Explained
from bayesdec._rows.formula import Formula, FormulaReader, Grouping, Product
from bayesdec._rows.group_labels import Groups
from bayesdec._rows.input import Input, Origin
from bayesdec._rows.named import NamedReader
from bayesdec._rows.ranges import Ranges
from bayesdec._rows.raw import TableReader
from bayesdec._rows.readings import Coded, Constant, Scaled
from bayesdec._serving.determined import ESTIMATES
from bayesdec._serving.predictor import Kind, Predictor
from bayesdec._serving.served import Priors, Route, SavedPriors, Served


def _one_of(kind: Any, /, **fields: Schema) -> tuple[Any, Schema]:
    return kind, Fields(kind, **fields)


_INTS, _TEXTS, _TEXT_LIST = Many(INT), Many(TEXT), Many(TEXT, list)

# Programs

_SLICE = Via(Many(Maybe(INT)), lambda s: (s.start, s.stop, s.step), lambda ends: slice(*ends))
_ENTRIES = Many(
    Either(at=(int | np.integer, INT), slice=(slice, _SLICE), input=(str, Plain(str, ["array"])))
)
_OPERATION = Either(
    elementwise=_one_of(
        Elementwise, function=Plain(str, FUNCTIONS), precision=Plain(str, get_args(Precision))
    ),
    transpose=_one_of(op.Transpose, order=Many(Maybe(INT))),
    reshape=_one_of(op.Reshape, shape=_INTS),
    broadcast=_one_of(op.Broadcast, shape=_INTS),
    join=_one_of(op.Join, axis=INT),
    reduce=_one_of(op.Reduce, function=Plain(str, op.REDUCTIONS), axes=_INTS),
    sweep=_one_of(op.Sweep, function=Plain(str, op.SWEEPS), axis=INT),
    einsum=_one_of(op.Einsum, inputs=Many(_INTS), output=_INTS),
    dot=_one_of(op.Dot),
    shape_of=_one_of(op.ShapeOf),
    check=_one_of(op.Check, message=TEXT),
    index=_one_of(Index, entries=_ENTRIES),
    update=_one_of(Update, entries=_ENTRIES, adds=BOOL),
)
_PROGRAM = Fields(
    Program,
    steps=Pairs(INT, Fields(Step, operation=_OPERATION, inputs=_INTS)),
    known=Pairs(INT, ARRAY),
    outputs=_INTS,
)
_FACTOR = Fields(
    lambda **fields: Factor(**fields, tables=[], axes={}, is_separable=True, is_scaled=True),
    size=INT,
    positions=INT,
    effects=Pairs(TEXT, INT),
)
_LAYOUT = Fields(
    Layout,
    program=_PROGRAM,
    parameters=Pairs(TEXT, INT),
    data=Pairs(TEXT, INT),
    n_scores=INT,
    positions=INT,
    axes=Pairs(INT, INT),
    width=INT,
    table_size=INT,
    lookups=Many(Fields(Lookup, inputs=_TEXT_LIST, index=_PROGRAM, size=INT, whole=BOOL)),
    factors=Pairs(TEXT, _FACTOR),
)

# Predictors

_FAMILY = Either(
    link=(type, Via(TEXT, lambda family: family.link, family_of_link)),
    layers=(Form, Via(_TEXT_LIST, lambda form: form.layers, Form.named)),
)
_SCORER = Fields(
    lambda **fields: Scorer(**fields, lent={}),
    family=_FAMILY,
    layout=_LAYOUT,
    draws=Pairs(TEXT, ARRAY),
    n_sample=INT,
)
_DRAWS: dict[str, Schema] = {
    "kind": Plain(str, get_args(weights.Kind)),
    "n_chain": INT,
    "n_draw": INT,
}
_WEIGHTS = Either(
    unequal=_one_of(weights.UnequalWeights, **_DRAWS, log=ARRAY),
    equal=_one_of(weights.Weights, **_DRAWS),
)
_EFFECT = Fields(
    Effect,
    name=TEXT,
    axis=INT,
    shape=_INTS,
    distribution=Plain(str, DISTRIBUTIONS),
    parameters=Many(ARRAY, list),
)
_PRIORS = Fields(
    Priors, effects=Many(_EFFECT, list), doubts=_TEXTS, refusal=Maybe(TEXT), lacks_estimate=BOOL
)
_PREDICTOR = Fields(
    Predictor,
    scorer=_SCORER,
    weights=_WEIGHTS,
    labels=Either(family=(str, TEXT), classes=(pd.Index, INDEX)),
    effects_of=Fields(SavedPriors, by_input=Pairs(TEXT, _PRIORS)),
    standardized=_TEXTS,
)

# Readers

_RANGES = Fields(Ranges, low=ARRAY, high=ARRAY, is_flag=ARRAY)
_INPUT = Fields(
    Input,
    name=TEXT,
    trained=ARRAY,
    axis=Maybe(INT),
    dims=Many(LABEL),
    coords=Many(Maybe(INDEX)),
    groups=Maybe(Fields(Groups, size=INT, dim=Maybe(TEXT), labels=Maybe(INDEX), effects=_TEXTS)),
    ranges=Maybe(_RANGES),
    origin=Plain(str, get_args(Origin)),
)
_READING = Either(
    constant=_one_of(Constant, value=FLOAT),
    scaled=_one_of(Scaled, column=LABEL, centre=FLOAT, scale=FLOAT),
    coded=_one_of(Coded, column=LABEL, labels=INDEX, values=ARRAY),
)
_EXPLAINED = Many(Fields(Explained, spec=_INPUT, columns=Many(Many(_READING), list)), list)
_FORMULA = Fields(
    Formula,
    variables=_TEXT_LIST,
    numbers=Pairs(TEXT, Plain(str, ["int", "float32", "float64"])),
    ranges=_RANGES,
    terms=Pairs(TEXT, Fields(Product, readings=Many(_READING, list))),
    factors=Pairs(TEXT, Many(Fields(Grouping, levels=INDEX, column=TEXT), list)),
)


def _reader(kind: Any, /, **fields: Schema) -> tuple[Any, Schema]:
    shared = {"inputs": Pairs(TEXT, _INPUT), "of_priors": Pairs(TEXT, ARRAY)}
    return kind, Fields(lambda **own: kind(**own, training=None), **shared, **fields)


_READER = Either(
    named=_reader(NamedReader, unread=_TEXT_LIST),
    formula=_reader(FormulaReader, formula=_FORMULA),
    table=_reader(
        TableReader,
        explained=_EXPLAINED,
        checks=_EXPLAINED,
        measured=Many(LABEL, list),
        ranges=_RANGES,
        known_columns=Many(LABEL, list),
        matrices=Pairs(LABEL, _TEXT_LIST),
        lone=LABEL,
    ),
)

# The whole

ROUTE = Fields(
    Route,
    kind=Plain(str, get_args(Kind)),
    using=Plain(str, ["bayes", "mean", *ESTIMATES]),
    reader=_READER,
    predictor=_PREDICTOR,
    equals=Maybe(_PREDICTOR),
    hypotheses=Maybe(INDEX),
    doubts=_TEXTS,
    check_rows=Pairs(LABEL, Either(labels=(pd.Index, INDEX), numbers=(np.ndarray, ARRAY))),
    check_answers=ARRAY,
    check_labels=_TEXTS,
)
SERVED = Fields(Served, target=TEXT, gives_numbers=BOOL, routes=Many(ROUTE, list))
