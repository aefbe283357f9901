"""A pytest plug-in that keeps to the test modules which need no model: `make test-core`."""

import re
import sys

import pytest


def needs_a_model(path):
    modules = r"pymc|pytensor|bambi|tests\.(fits|scoring|trials)"
    imports = rf'(import |from |as bd, |importorskip\(")({modules})\b'
    return re.search(imports, path.read_text("utf8")) is not None


def pytest_ignore_collect(collection_path):
    if collection_path.suffix == ".py" and needs_a_model(collection_path):
        return True


@pytest.fixture(autouse=True)
def _without_pymc():
    yield
    assert "pymc" not in sys.modules
