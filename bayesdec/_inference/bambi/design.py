"""A Bambi formula's design matrices and group indices, for any DataFrame."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_floats, refuse_rows
from bayesdec._base.errors import InputError, first_line, listing
from bayesdec._base.labels import label_index
from bayesdec._base.tables import to_pandas
from bayesdec._inference.bambi.compat import parts_of
from bayesdec._inference.graph.interpreter import Interpreter
from bayesdec._rows.group_labels import index_by_label
from bayesdec._rows.named import require_columns, require_distinct


def public_name(term: Any) -> str:
    """Return the name that a term has in the posterior."""
    return term.alias or term.name


class Design:
    """Inputs named ``x:<term>`` hold a term's columns, and ``g:<factor>`` a row's group."""

    def __init__(self, spec: Any) -> None:
        components, self.response = parts_of(spec)
        self.component = component = components[spec.family.likelihood.parent]
        self.threshold = getattr(components.get("threshold"), "alias", None) or "threshold"
        self.columns = {**component.common_terms, **component.offset_terms, **component.hsgp_terms}
        self.grouped = dict(component.group_specific_terms)
        terms = [term.term for term in (*self.columns.values(), *self.grouped.values())]
        read = {name for term in terms for name in term.var_names}
        self.variables = [name for name in spec.data.columns if name in read]
        self.labels = [name for name in spec.data.columns if name in self.response.term.var_names]
        self.frame = spec.data[list(dict.fromkeys(self.variables + self.labels))].dropna().copy()
        if any(term.by_levels is not None for term in component.hsgp_terms.values()):
            raise InputError("hsgp(..., by=...) is not supported. Write that model in PyMC.")

    def trained(self) -> dict[str, np.ndarray]:
        """Return the inputs that Bambi fitted with."""
        inputs = {}
        for term in self.columns.values():
            inputs[f"x:{term.name}"] = self._basis(term, term.term.data)
        for term in self.grouped.values():
            inputs[f"x:{term.name}"] = self._basis(term, term.predictor)
            inputs[f"g:{term.term.factor.name}"] = np.array(term.group_index)
        return inputs

    def read(self, data: Any) -> pd.DataFrame:
        """Validate new rows; return the columns that the formula reads."""
        frame = to_pandas(pd.DataFrame(data) if isinstance(data, dict) else data)
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"A Bambi model takes a DataFrame, got {type(data).__name__}.")
        require_columns(
            [name for name in self.variables if name not in frame], frame.columns, "`data`"
        )
        frame = frame[self.variables].copy()
        require_distinct(frame, "`data`")
        problem = (
            f"`data` has missing values (NaN) for {listing(frame.columns[frame.isna().any()])}"
        )
        refuse_rows(frame.isna().to_numpy(), frame.index, problem, "Fill or drop those rows.")
        factors = {name for term in self.grouped.values() for name in term.term.factor.var_names}
        for name in frame:
            if self.frame[name].dtype.kind in "iuf" and name not in factors:
                numbers = as_floats(frame[name], f"Column {name!r}").astype(float)
                whole = self.frame[name].dtype.kind != "f" and not (numbers % 1).any()
                frame[name] = numbers.astype(int) if whole else numbers
        return frame

    def inputs(self, frame: pd.DataFrame, new_groups: str) -> dict[str, np.ndarray]:
        """Evaluate the formula on validated rows."""
        if not len(frame):
            return {name: values[:0] for name, values in self.trained().items()}
        inputs = {}
        for term in self.columns.values():
            inputs[f"x:{term.name}"] = self._basis(term, _evaluate(term.term, frame))
        for term in self.grouped.values():
            inputs[f"x:{term.name}"] = self._basis(term, _evaluate(term.term.expr, frame))
            factor = term.term.factor
            if f"g:{factor.name}" not in inputs:
                inputs[f"g:{factor.name}"] = self._group_index(factor, frame, new_groups)
        return inputs

    def is_coupled(self) -> bool:
        """Tell whether a transform reads other rows, as ``I(x - np.mean(x))`` does."""
        trained, n_train = self.trained(), len(self.frame)
        # Alone, a row is its own minimum, mean and maximum, so the extremes tell most.
        alone = {
            int(end)
            for v in trained.values()
            for end in (v.T.argmin(-1).flat[0], v.T.argmax(-1).flat[0])
        }
        for rows in (np.random.default_rng(0).integers(n_train, size=7), *np.c_[list(alone)]):
            part = self.inputs(self.frame.iloc[rows].reset_index(drop=True), "error")
            if not all(np.allclose(part[name], trained[name][rows], rtol=1e-9) for name in part):
                return True
        return False

    def _basis(self, term: Any, values: Any) -> np.ndarray:
        matrix = np.array(as_floats(values, f"Term {term.name!r}"), dtype=float)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if term.name not in self.component.hsgp_terms:
            return matrix
        centred = (matrix - term.mean) / (term.maximum_distance if term.scale_predictors else 1)
        return Interpreter([], [term.hsgp.prior_linearized(centred)[0]])()[0]

    def _group_index(self, factor: Any, frame: pd.DataFrame, new_groups: str) -> np.ndarray:
        codes, sizes = [], []
        for part in factor.components:
            levels, names = label_index(part.levels), [n for n in part.var_names if n in frame]
            if len(names) == 1 and set(self.frame[names[0]]) <= set(levels):
                name = f"Column {names[0]!r}"
                codes.append(index_by_label(frame[names[0]], frame.index, levels, name, new_groups))
            else:  # a computed factor
                codes.append(_evaluate(part, frame).argmax(axis=1))
            sizes.append(len(levels))
        index = np.ravel_multi_index(tuple(codes), sizes, mode="clip")
        combinations = np.column_stack(codes)
        unseen = (combinations >= sizes).any(axis=1)
        index[unseen] = (
            np.prod(sizes) + np.unique(combinations[unseen], axis=0, return_inverse=True)[1]
        )
        return index


def _evaluate(term: Any, frame: pd.DataFrame) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            return np.asarray(term.eval_new_data(frame))
    except Exception as error:
        raise InputError(
            f"The term {term.name!r} cannot be evaluated on these rows: {first_line(error)}"
        ) from error
