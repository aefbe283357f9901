"""A pytest plug-in that keeps to the test modules which need a model: `make test-models`."""

from tests.without_models import needs_a_model


def pytest_ignore_collect(collection_path):
    if collection_path.suffix == ".py" and not needs_a_model(collection_path):
        return True
