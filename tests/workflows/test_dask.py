import os
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pandas.testing import assert_frame_equal

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import LOPSIDED, refuses

distributed = pytest.importorskip("distributed")
da, dd = (pytest.importorskip(f"dask.{name}") for name in ("array", "dataframe"))

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.normal(size=(600, 2)), np.arange(600) * 2, ["u", "v"]).assign(cost=3.0)


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(1)
    with pm.Model(coords={"feature": ["u", "v"]}) as model:
        X = pm.Data("X", ROWS[["u", "v"]][:9].to_numpy(), dims=("row", "feature"))
        pm.Bernoulli("y", logit_p=X @ pm.Normal("b", dims="feature"), observed=np.arange(9) % 2)
    return fit_with(model, ["no", "yes"], b=rng.normal(1, 0.3, (200, 2)))


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_answer(fit, tmp_path):
    marker = str(tmp_path / "crashed")

    def loss(rows):
        if 600 in rows.index and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return bd.LossMatrix.from_actions({"wait": {"no": 0, "yes": rows["cost"]}, "act": 1})

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with distributed.Client(cluster):
            lazy = bd.decide_dask(fit, dd.from_pandas(ROWS, npartitions=6), loss)
            assert not Path(marker).exists()
            lazy.to_parquet(tmp_path / "out")
    assert Path(marker).exists()
    local = bd.decide(fit.predictive(ROWS), loss(ROWS)).to_dataframe()
    found = pd.read_parquet(tmp_path / "out").rename_axis(None)
    assert_frame_equal(found, local, check_dtype=False, rtol=1e-12)


def test_a_chunked_array_with_uncertainty_and_mixed_actions(fit):
    rows, loss = ROWS[["u", "v"]].to_numpy(), bd.LossMatrix(LOPSIDED, actions=[0, 1]).with_reject(1)
    lazy = bd.decide_dask(fit, da.from_array(rows, (250, 1)), loss, uncertainty=True)
    found, local = lazy.compute(), bd.decide(fit.predictive(rows), loss)
    assert list(found.index) == list(range(600))
    assert found["choice"].tolist() == [str(choice) for choice in local.choice.values]
    np.testing.assert_allclose(found["p_optimal[reject]"], local.uncertainty().p_optimal[:, 2])
    assert sum("bayesdec-" in str(key) for key in lazy.optimize().dask) == 1


def test_mistakes_show_before_any_work(fit):
    frame = dd.from_pandas(ROWS, npartitions=2)
    with refuses(r"lacks the columns \['v'\]"):
        bd.decide_dask(fit, frame[["u"]])
    with refuses("function from a partition"):
        bd.decide_dask(fit, frame, bd.LossMatrix.from_actions({"act": ROWS["cost"]}))
