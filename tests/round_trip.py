"""A pytest plug-in that saves every fit that a test predicts with, and compares the copy.

Each must give the same answers to 1e-12, or be refused when it is saved. Run it with
`make test-saving`.
"""

import copy
import warnings

import numpy as np
import pytest

import bayesdec as bd
from bayesdec._core.errors import InputError, holding_warnings
from bayesdec._core.result import state_of, wrap
from bayesdec._models.state import FitState
from bayesdec._scoring.rows.reader import Rows

ROWS = 40  # that are compared, under every draw
COUNTS = ("saved", "refused", "compared")


@pytest.fixture(autouse=True)
def _round_trip(monkeypatch, tmp_path_factory, record_property):
    calls, predict = [], FitState.predict

    def noting(fitted, data, using, new_groups="error", kind="classes", do=None, **options):
        prediction = predict(fitted, data, using, new_groups, kind, do, **options)
        if do is None and isinstance(using, str) and prediction.n_obs * prediction.n_sample < 1e7:
            rows = copy.copy(data.arrays if isinstance(data, Rows) else data)
            options |= {"new_groups": new_groups, "kind": kind, "seed": 0}
            calls.append((fitted, rows, using, options))
        return prediction

    with monkeypatch.context() as patch:
        patch.setattr(FitState, "predict", noting)
        yield
    copies, counts = {}, dict.fromkeys(COUNTS, 0)
    with warnings.catch_warnings(action="ignore"), holding_warnings():
        for fitted, data, using, options in calls:
            if (fitted, using) not in copies:
                copies[fitted, using] = saved = copy_of(fitted, using, tmp_path_factory)
                counts["refused" if isinstance(saved, str) else "saved"] += 1
                if isinstance(saved, str):
                    record_property("refusal", saved)
            if not isinstance(saved := copies[fitted, using], str):
                counts["compared"] += is_compared(fitted, saved, data, using, **options)
    record_property("round_trip", counts)


def copy_of(fitted, using, folders):
    path = folders.mktemp("round_trip") / "fit.nc"
    try:
        wrap(bd.Fit, fitted).to_netcdf(path, using=[using])
    except InputError as error:
        return str(error)
    preparation = fitted.engine.reader(fitted.read_using(using).theta).preparation
    return state_of(bd.load(path, prepare=preparation and preparation.function))


def is_compared(fitted, saved, data, using, kind, **options):
    """Compare the two, unless the call needs the training rows or what was not saved."""
    try:
        with holding_warnings():
            theirs = fitted.predict(data, using, kind=kind, **options)
    except InputError:  # the test has changed its table since
        return False
    try:
        ours = saved.predict(data, using, kind=kind, **options)
    except InputError:
        is_what_if = theirs.n_obs == len(
            fitted.engine.giving(kind).predict_training(fitted.read_using(using).theta).obs
        )
        if data is None or is_what_if or kind not in [route.kind for route in saved.routes]:
            return False
        raise
    assert ours.obs.equals(theirs.obs)
    np.testing.assert_array_equal(ours.weights.logs(), theirs.weights.logs())
    np.testing.assert_allclose(values_of(ours), values_of(theirs), rtol=1e-12, atol=1e-12)
    return True


def values_of(prediction):
    if not prediction.n_obs:
        return np.empty(0)
    with np.errstate(all="ignore"):
        block = prediction.source.block(slice(0, min(ROWS, prediction.n_obs)))
        if prediction.classes is not None:
            return block.probabilities()
        return np.array(block.tails(np.array([0.3, 1.0, 7.0])[None, :, None]))


def pytest_terminal_summary(terminalreporter):
    found = [
        pair
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", "") == "teardown"
        for pair in report.user_properties
    ]
    counts = [value for name, value in found if name == "round_trip"]
    totals = {name: sum(own[name] for own in counts) for name in COUNTS}
    terminalreporter.write_line(f"Round trips: {totals}")
    refusals = [value.partition("saved. ")[2][:90] for name, value in found if name == "refusal"]
    for refusal in sorted(set(refusals)):
        terminalreporter.write_line(f"{refusals.count(refusal):4} refused: {refusal}")
