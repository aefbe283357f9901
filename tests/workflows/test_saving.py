import datetime as dt
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from xarray.testing import assert_identical

import bayesdec as bd
from tests.fits import coin_model, fit_with
from tests.helpers import LOPSIDED, binary, point, refuses

rng = np.random.default_rng(0)
P = rng.dirichlet([1, 1], (2, 20, 3))
FORMAT_1 = Path(__file__).with_name("format_1")


@pytest.fixture
def reload(tmp_path):
    def save_and_load(result, **options):
        result.to_netcdf(tmp_path / "saved.nc", **options)
        xr.load_dataset(tmp_path / "saved.nc", engine="h5netcdf")
        loaded = bd.load(tmp_path / "saved.nc")
        assert type(loaded) is type(result) and repr(loaded) == repr(result)
        return loaded

    return save_and_load


@pytest.mark.parametrize(
    "labels",
    [
        ["良性", "злокачественная"],
        ["", "a\0b"],
        [False, True],
        [-3, 2**70],
        [1, "1"],
        [0.5, 2.0],
        [dt.date(2024, 2, 29), dt.date(1500, 1, 1)],
        list(pd.to_datetime(["2020-01-01", "2021-06-01"])),
        [("a", 1), pd.Interval(0, 1)],
    ],
)
def test_labels_keep_their_types(reload, labels):
    decision = reload(bd.decide(point([0.1, 0.9], labels)))
    loss = reload(bd.LossMatrix(LOPSIDED, labels).with_reject(1))
    for found in (decision.predictive.outcomes, decision.loss.actions, loss.outcomes):
        assert found == labels and list(map(type, found)) == list(map(type, labels))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", "a"], name="id"),
        pd.RangeIndex(10, 6, -2),
        pd.date_range("2020-03-29", periods=2, tz="Europe/Paris")._with_freq(None),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["obs", "visit"]),
        pd.CategoricalIndex(["z", "y"], ["z", "y", "x"], ordered=True),
        pd.Index([1, None], dtype="Int64"),
    ],
)
def test_row_labels_come_back(reload, index):
    decision = bd.decide(bd.Predictive.from_point(pd.DataFrame(binary([0.1, 0.9]), index)))
    assert_frame_equal(reload(decision).to_dataframe(), decision.to_dataframe())


@pytest.mark.parametrize("weights", [None, rng.random((2, 20)), rng.random((2, 20, 3))])
def test_a_decision_with_and_without_its_draws(reload, weights):
    loss = bd.LossMatrix.from_actions({"go": {0: 0, 1: [np.inf, 1, 9]}, "stay": 2}).with_reject(1.5)
    decision = bd.decide(bd.Predictive.from_draws(P, weights=weights), loss)
    whole, bare = reload(decision, draws=True), reload(decision)
    assert_identical(whole.predictive.draws(), decision.predictive.draws())
    assert_frame_equal(whole.summary(), decision.summary())
    assert_identical(bare.uncertainty(z=1), decision.uncertainty(z=1))
    assert_identical(reload(bare).loss.values, decision.loss.values)
    assert repr(bd.evaluate(bare, [0, 1, 1])) == repr(bd.evaluate(decision, [0, 1, 1]))
    assert "hdi_low" not in bare.summary()
    with refuses("saved without them"):
        bare.to_datatree()


def test_other_results(reload):
    rng = np.random.default_rng(1)
    queue = bd.allocate(bd.Predictive.from_draws(P), bd.LossMatrix(LOPSIDED), {1: 1})
    assert_series_equal(reload(queue).shadow_price, queue.shadow_price)
    assert_identical(reload(queue).uncertainty(), queue.uncertainty())
    left_out = fit_with(coin_model(9, 9, [0, 1]), p=rng.beta(10, 10, 500)).loo_predictive()
    assert_identical(reload(left_out).pareto_k, left_out.pareto_k)
    fit = bd.fit_grid(coin_model(2, 2, [0, 1]), bd.grid(p=np.linspace(0, 1, 9)))
    table = bd.procedure_risk(fit, "brier", max_enumerated=0, random_seed=0)
    assert_frame_equal(reload(table).standard_error, table.standard_error)
    assert_series_equal(reload(table).bayes_risk(reload(fit.predictive())), table.bayes_risk(fit))
    assert reload(bd.decide(point([]))).choice.shape == (0,)
    unnamed = reload(bd.LossMatrix(LOPSIDED))
    assert bd.decide(point([0.3], ["a", "b"]), unnamed).choice.item() == "b"


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_save_interrupted_midway_leaves_the_old_file_whole(tmp_path, monkeypatch, failure):
    path = tmp_path / "loss.nc"
    bd.LossMatrix(LOPSIDED).to_netcdf(path)

    def half_written(descriptor):
        os.truncate(descriptor, 100)
        raise failure

    monkeypatch.setattr(os, "fsync", half_written)
    with pytest.raises(
        KeyboardInterrupt if isinstance(failure, KeyboardInterrupt) else bd.BayesdecError
    ):
        bd.LossMatrix.zero_one([0, 1]).to_netcdf(path)
    assert_allclose(bd.load(path).values, LOPSIDED)
    assert list(tmp_path.iterdir()) == [path]


def test_damaged_foreign_and_newer_files(tmp_path):
    path = tmp_path / "file.nc"
    bd.LossMatrix([[0, 12345.0], [1, 0]]).to_netcdf(path)
    whole = path.read_bytes()
    for content in (b"", whole[:500], whole.replace(np.float64(12345).tobytes(), bytes(8))):
        path.write_bytes(content)
        with refuses("damaged"):
            bd.load(path)
    for attrs, match in [({}, "not saved by bayesdec"), ({"bayesdec_format": 2}, "newer.*Upgrade")]:
        xr.Dataset(attrs=attrs).to_netcdf(path, engine="h5netcdf")
        with refuses(match):
            bd.load(path)
    with pytest.raises(FileNotFoundError):
        bd.load(tmp_path / "absent.nc")


def test_files_of_format_1_open():
    """These files stay for good; never write them again."""
    loss = bd.load(FORMAT_1 / "loss.nc")
    assert (loss.outcomes, loss.actions) == ([False, True], ["pay", "審査", "reject"])
    predictive = bd.load(FORMAT_1 / "predictive.nc")
    assert_allclose(predictive.draws()[0, ..., 1], [[0.1, 0.5], [0.3, 0.9]])
    assert list(predictive.obs) == [pd.Timestamp("2026-01-01"), pd.Timestamp("2026-01-02")]
    queue = bd.load(FORMAT_1 / "decision.nc")
    assert_allclose(queue.expected_loss, [[1.5, 1, 4], [12, 1, 4]])
    assert_allclose(bd.decide(predictive, loss).expected_loss, queue.expected_loss)
    assert queue.choice.values.tolist() == ["pay", "審査"]
    assert_allclose([queue.shadow_price["審査"], queue.uncertainty().p_optimal[1, 1]], [0.5, 1])
    assert bd.load(FORMAT_1 / "risk.nc").values.loc["storm"].tolist() == [8, 0]
