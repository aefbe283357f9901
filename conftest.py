"""Settings for the tests and the docstring examples."""

import gc
import os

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
    import matplotlib.pyplot as plt

    plt.close("all")
