"""A pytest plug-in that keeps to the test modules which need no model: `make test-core`."""

import re
import sys

import pytest

NEEDS_A_MODEL = re.compile(r"\b(import|from) (pymc|pytensor|bambi|tests\.fits|tests\.scoring)\b")


def pytest_ignore_collect(collection_path):
    if collection_path.suffix == ".py" and NEEDS_A_MODEL.search(collection_path.read_text("utf8")):
        return True


@pytest.fixture(autouse=True)
def _without_pymc():
    yield
    assert "pymc" not in sys.modules
