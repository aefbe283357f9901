"""Settings for the tests and the docstring examples."""

import gc
import os
import sys

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("PYTENSOR_FLAGS", "traceback__limit=0")  # or each node records its stack


def pytest_collection_finish():
    """Keep the garbage collector off the imported libraries, which it would scan at every turn."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def kernels_for_any_job(monkeypatch):
    monkeypatch.setattr("bayesdec._distributions.kernels.dispatch._WORTHWHILE", 0)
