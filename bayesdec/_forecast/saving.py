"""A forecast in a saved file."""

import numpy as np

from bayesdec._base.errors import InputError
from bayesdec._families.numbers.forms import SCIPY, Form, flattened
from bayesdec._forecast.forecasting import Forecasting
from bayesdec._io.record import Record
from bayesdec._predictive.saving import (
    Saved,
    restore_carried,
    restore_weights,
    store_scored,
    store_scores,
)


def store_forecasting(record: Record, forecasting: Forecasting, *, draws: bool) -> None:
    """Record the labels and any shared weights and, if asked, all the parameters."""
    record.meta["family"] = forecasting.family
    if not store_scored(record, forecasting, draws=draws) or not forecasting.n_obs:
        return

    def flat(rows: slice) -> tuple[Form, np.ndarray]:
        if (found := flattened(forecasting.averaged(rows).family)) is None:
            raise InputError(
                "A forecast for new groups is an integral over their effects, which a file of "
                "draws cannot hold. Save a decision on it without draws, or its cut()."
            )
        return found

    try:
        form, first = flat(slice(0, 1))
        _require_named(form)
        store_scores(record, forecasting, lambda rows: flat(rows)[1], first.shape[1])
    except InputError:
        if draws:
            raise
    else:
        record.meta["layers"] = list(form.layers)


def restore_forecasting(record: Record) -> Forecasting:
    """Return what `store_forecasting` was given."""
    form = Form.named(record.meta["layers"]) if "scores" in record else None
    labels = (record.axis("obs"), record.meta["family"], record.axis("sample"))
    return Forecasting(
        Saved.of(record, form),
        restore_weights(record),
        *labels,
        **restore_carried(record),
    )


def _require_named(form: Form) -> None:
    """Refuse a distribution that its name would not bring back."""
    from scipy import stats

    own = form.distribution
    if form.layers[-1].startswith(SCIPY) and type(own) is not type(getattr(stats, own.name, None)):
        raise InputError(
            f"The distribution {own.name!r} is not one of SciPy's own, and a file holds no code. "
            "Save a decision on it without draws, or its cut()."
        )
