"""Saved fits of every release and stack still open, and bad files get a clear error."""

import json
from pathlib import Path

import h5netcdf
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayesdec as bd
from bayesdec._core.io.record import Record
from tests.helpers import quietly, refuses
from tests.scoring import models

KEPT = Path(__file__).parent
STACKS = ["format_2/pymc5", "format_2/pymc6", "format_3/pymc5", "format_3/pymc6"]
FUZZED = [models.hierarchical, models.formula, models.counts, models.named]
FUZZ = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def kept(model, stack="format_3/pymc6"):
    return KEPT / stack / f"{model.__name__}.nc"


@pytest.mark.parametrize("model", models.MODELS)
def test_fits_of_each_format_and_stack_give_their_answers(model):
    expected = model()[1]
    for stack in STACKS:
        found = models.probabilities(bd.load(kept(model, stack)), model)
        assert_allclose(found, expected, rtol=models.tolerance(model))


@pytest.mark.parametrize("stack", STACKS[2:])
def test_what_format_3_added_opens_whole(stack):
    with quietly():
        results = models.newer_results()
    for name, result in results.items():
        loaded = bd.load(KEPT / stack / f"{name}.nc")
        assert_frame_equal(loaded.summary(), result.summary(), check_index_type=False, atol=1e-5)
        assert repr(loaded) == repr(result)


@pytest.mark.parametrize("stack", STACKS[2:])
def test_a_prepared_fit_in_units_gives_its_answers(stack):
    _, rows, expected = models.prepared()
    saved = bd.load(kept(models.prepared, stack), prepare=models.wave)
    assert_allclose(saved.forecast(rows).mean(), expected)


@pytest.mark.parametrize("stack", STACKS)
def test_the_other_types_open_whole(stack):
    with quietly():
        results = models.results()
    forecast = bd.load(KEPT / stack / "forecast.nc")
    xr.testing.assert_allclose(forecast.quantile(0.9), results.pop("forecast").quantile(0.9))
    for name, result in results.items():
        loaded = bd.load(KEPT / stack / f"{name}.nc")
        assert_frame_equal(loaded.summary(), result.summary(), check_index_type=False)
    assert loaded.spent == 2


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("edited") / "fit.nc"


def forge(source, path, edit):
    """Edit a file, and mend its checksum."""
    old, new = Record.read(source), Record("SavedFit")
    new.meta, numbers = old.meta, old["numbers"].copy()
    edit(new.meta["fit"], numbers)
    new.put("numbers", numbers, "position")
    new.write(path)


def replacing(old, new):
    def edit(fit, numbers):
        assert old in json.dumps(fit)
        fit.update(json.loads(json.dumps(fit).replace(old, new)))

    return edit


@pytest.mark.parametrize(
    ("old", "new"),
    [('["repaid", "default"]', '["default", "repaid"]'), ('"centre": 4', '"centre": 5')],
)
def test_reversed_outcomes_and_edited_constants_break_the_checksum(path, old, new):
    dataset = xr.load_dataset(kept(models.linear), engine="h5netcdf")
    assert old in dataset.attrs["bayesdec_meta"]
    dataset.attrs["bayesdec_meta"] = dataset.attrs["bayesdec_meta"].replace(old, new)
    dataset.to_netcdf(path, engine="h5netcdf")
    with refuses("damaged or was edited"):
        bd.load(path)


@pytest.mark.parametrize(
    ("edit", "match"),
    [
        (replacing('"centre": 4', '"centre": 5'), "check rows"),
        (replacing('["repaid", "default"]', '["default", "repaid"]'), "check rows"),
        (lambda fit, numbers: np.multiply(numbers, 1.001, out=numbers), "edited"),
        (replacing('"logit"', '"probit"'), "check rows"),
        (replacing('["dot"', '["eval"'), "'eval' is none of"),
        (replacing('"function": "ge"', '"function": "load"'), "'load' is not allowed"),
        (replacing('"n_sample": 8', '"n_sample": 8000000000000'), "numbers of draws"),
    ],
)
def test_an_edit_with_a_mended_checksum_is_found_too(path, edit, match):
    forge(kept(models.linear), path, edit)
    with refuses(match):
        bd.load(path)


def test_a_newer_file_a_cut_one_and_large_ones(path):
    dataset = xr.load_dataset(kept(models.linear), engine="h5netcdf")
    dataset.assign_attrs(bayesdec_format=4).to_netcdf(path, engine="h5netcdf")
    with refuses("format 4.*Upgrade"):
        bd.load(path)
    path.write_bytes(kept(models.linear).read_bytes()[:-100])
    with refuses("damaged"):
        bd.load(path)
    with bd.set_options(max_memory=100), refuses("max_memory"):
        bd.load(kept(models.linear))
    with h5netcdf.File(path, "w") as file:  # which declares 8 PB, and holds nothing
        file.dimensions = {"position": 10**15}
        file.create_variable("numbers", ("position",), float, chunks=(10,))
    with refuses("max_memory"):
        bd.load(path)
    step = ["broadcast", {"shape": [-1, 10**14]}]

    def inflate(fit, numbers):
        fit["routes"][0]["predictor"]["scorer"]["layout"]["program"]["steps"][-1][1].update(
            operation=step
        )

    forge(kept(models.linear), path, inflate)
    with refuses("max_memory"):
        bd.load(path)


@FUZZ
@given(st.sampled_from(FUZZED), st.randoms(use_true_random=False))
def test_damaged_bytes_give_an_error_or_change_nothing(path, model, random):
    content = bytearray(kept(model).read_bytes())
    for _ in range(random.randint(1, 4)):
        content[random.randrange(len(content))] = random.randrange(256)
    path.write_bytes(content)
    try:
        saved = bd.load(path)
    except bd.BayesdecError as error:
        assert isinstance(error, ValueError)
    else:
        expected = models.probabilities(bd.load(kept(model)), model)
        assert np.array_equal(models.probabilities(saved, model), expected)


def places(node):
    """Yield (container, key) for every value in some JSON."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


ODD = [None, True, -1, 0, 1, 2, 10**9, 10**30, 0.5, float("nan"), "", "__import__('os')", [], {}]


@FUZZ
@given(st.sampled_from(FUZZED), st.integers(0, 10**6), st.sampled_from(ODD))
def test_any_forged_value_gives_the_packages_error_or_a_fit_that_answers(path, model, at, value):
    def edit(fit, numbers):
        found = list(places(fit))
        container, key = found[at % len(found)]
        container[key] = value

    forge(kept(model), path, edit)
    try:
        with quietly():
            found = models.probabilities(bd.load(path), model)
    except bd.BayesdecError as error:
        assert isinstance(error, ValueError)
    else:
        assert_allclose(found.sum(axis=-1), 1)
