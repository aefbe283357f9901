"""The format of a saved fit: all that a file can hold.

Every name here is in users' files. To add or rename a field, raise the format's version and
extend `migration`. A new operation needs neither.
"""

from typing import Any, get_args

import numpy as np
import pandas as pd

from bayesdec._core import weights
from bayesdec._core.io.schema import (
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
from bayesdec._core.matching import Vocabulary
from bayesdec._distributions.categorical import family_of_link
from bayesdec._distributions.numbers.numeric import Form
from bayesdec._predictions.numbers.units import UNDOING, Units
from bayesdec._scoring.program import operations as op
from bayesdec._scoring.program.analysis.layout import Factor, Layout, Lookup
from bayesdec._scoring.program.elementwise import FUNCTIONS, Elementwise, Precision
from bayesdec._scoring.program.indexing import Index, Update
from bayesdec._scoring.program.new_groups import DISTRIBUTIONS, Effect
from bayesdec._scoring.program.program import Program, Step
from bayesdec._scoring.program.scorer import Scorer
from bayesdec._scoring.route import ESTIMATES, OutcomeKind, Predictor
from bayesdec._scoring.rows import readings
from bayesdec._scoring.rows.formula import Formula, FormulaReader, Grouping, Product
from bayesdec._scoring.rows.group_labels import Groups
from bayesdec._scoring.rows.input import Input, Origin
from bayesdec._scoring.rows.named import NamedReader
from bayesdec._scoring.rows.prepare.calling import Prototype
from bayesdec._scoring.rows.prepare.preparation import Preparation
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.raw.applying import Entry, Explained
from bayesdec._scoring.rows.raw.reader import TableReader
from bayesdec._scoring.saved_fit import Priors, SavedFitState, SavedPriors, SavedRoute


def _one_of(kind: Any, /, **fields: Schema) -> tuple[Any, Schema]:
    return kind, Fields(kind, **fields)


_INTS, _TEXTS, _TEXT_LIST = Many(INT), Many(TEXT), Many(TEXT, list)
_LABEL_LIST = Many(LABEL, list)

# Programs

_SLICE = Via(Many(Maybe(INT)), lambda s: (s.start, s.stop, s.step), lambda ends: slice(*ends))
_ENTRIES = Many(
    Either(at=(int | np.integer, INT), slice=(slice, _SLICE), input=(str, Plain(str, ["array"])))
)
OPERATION = Either(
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
    steps=Pairs(INT, Fields(Step, operation=OPERATION, inputs=_INTS)),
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
    form=(Form, Via(TEXT, Form.to_json, Form.from_json)),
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
    Priors, effects=Many(_EFFECT, list), warnings=_TEXTS, refusal=Maybe(TEXT), lacks_estimate=BOOL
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
_OF_A_COLUMN = {
    "scaled": _one_of(
        readings.Scaled,
        column=LABEL,
        centre=FLOAT,
        scale=FLOAT,
        function=Plain(str, readings.FUNCTIONS),
    ),
    "coded": _one_of(
        readings.Coded,
        column=LABEL,
        known=Fields(Vocabulary, labels=INDEX, salt=Maybe(TEXT)),
        values=ARRAY,
    ),
}
_READING = Either(
    constant=_one_of(readings.Constant, value=FLOAT),
    polynomial=_one_of(readings.Polynomial, parts=Many(Either(**_OF_A_COLUMN)), coefficients=ARRAY),
    **_OF_A_COLUMN,
)
_ENTRY = Fields(Entry, readings=Many(_READING), fallbacks=Many(_READING))
_EXPLAINED = Many(Fields(Explained, spec=_INPUT, entries=Many(_ENTRY, list)), list)
_CLOCK = Fields(
    readings.Clock, kind=Plain(str, get_args(readings.Kind)), zone=Maybe(TEXT), phase=Maybe(FLOAT)
)
_PREPARATION = Fields(
    Preparation,
    columns=_LABEL_LIST,
    needs=Pairs(LABEL, Fields(Prototype, like=INDEX, kind=TEXT)),
    fillers=Pairs(LABEL, INDEX),
    adds=_LABEL_LIST,
    changes=_LABEL_LIST,
    check_rows=Pairs(LABEL, INDEX),
    check_columns=Pairs(LABEL, INDEX),
    ranges=Pairs(LABEL, _RANGES),
    codes=Pairs(LABEL, INDEX),
)
_FORMULA = Fields(
    Formula,
    variables=_TEXT_LIST,
    numbers=Pairs(TEXT, Plain(str, ["int", "float32", "float64"])),
    ranges=_RANGES,
    terms=Pairs(TEXT, Fields(Product, factors=Many(Many(_READING, list), list))),
    factors=Pairs(TEXT, Many(Fields(Grouping, levels=INDEX, column=TEXT), list)),
)


def _reader(kind: Any, /, **fields: Schema) -> tuple[Any, Schema]:
    shared = {
        "inputs": Pairs(TEXT, _INPUT),
        "of_priors": Pairs(TEXT, ARRAY),
        "preparation": Maybe(_PREPARATION),
    }
    return kind, Fields(lambda **own: kind(**own, training=None), **shared, **fields)


_READER = Either(
    named=_reader(NamedReader, unread=_TEXT_LIST),
    formula=_reader(FormulaReader, formula=_FORMULA),
    table=_reader(
        TableReader,
        explained=_EXPLAINED,
        checks=_EXPLAINED,
        constants=Pairs(LABEL, FLOAT),
        clocks=Pairs(LABEL, _CLOCK),
        measured=_LABEL_LIST,
        ranges=_RANGES,
        known_columns=_LABEL_LIST,
        matrices=Pairs(LABEL, _TEXT_LIST),
        lone=LABEL,
    ),
)

# The whole

_UNITS = Fields(
    Units,
    column=LABEL,
    intercept=FLOAT,
    slope=FLOAT,
    function=Maybe(Plain(str, UNDOING)),
    offset=FLOAT,
)
ROUTE = Fields(
    SavedRoute,
    kind=Plain(str, get_args(OutcomeKind)),
    using=Plain(str, ["bayes", "mean", *ESTIMATES]),
    reader=_READER,
    predictor=_PREDICTOR,
    equals=Maybe(_PREDICTOR),
    units=Maybe(_UNITS),
    censoring=Maybe(ARRAY),
    draw_labels=Maybe(INDEX),
    warnings=_TEXTS,
    check_rows=Pairs(LABEL, Either(labels=(pd.Index, INDEX), numbers=(np.ndarray, ARRAY))),
    check_answers=ARRAY,
    check_labels=_TEXTS,
)
SAVED_FIT = Fields(SavedFitState, target=TEXT, gives_numbers=BOOL, routes=Many(ROUTE, list))
