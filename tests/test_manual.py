"""Every code block of the README and the manual, and every example, runs."""

import os
import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import bayesdec as bd

ROOT = Path(__file__).parents[1]
# The recipes in architecture.md extend the package, so test_recipes.py runs them apart.
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if page.name != "architecture.md"]
OF_OTHER_LIBRARIES = {"dist", "get_feature_names_out", "sep", "sort_index", "to_numpy"}


def blocks(path, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text("utf8"), re.S)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
def test_the_quick_start_prints_what_the_readme_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "README.md")[0], {})
    texts = capsys.readouterr().out, blocks(ROOT / "README.md", "text")[0]
    found, shown = (np.array([line.split() for line in t.splitlines()[-3:]]) for t in texts)
    np.testing.assert_array_equal(found[:, :2], shown[:, :2])
    # Draws differ between the stacks.
    np.testing.assert_allclose(found[:, 2:].astype(float), shown[:, 2:].astype(float), atol=0.06)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
@pytest.mark.parametrize("page", [page.name for page in PAGES if blocks(page)])
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(ROOT / "docs" / page):
        exec(compile(block, page, "exec"), namespace)
    results = [made for made in namespace.values() if type(made).__module__.startswith("bayesdec")]
    assert results and all(map(repr, results))
    for decision in (made for made in results if type(made) is bd.Decision):
        if "action" in decision.expected_loss.dims:
            chosen = decision.expected_loss.sel(action=decision.choice)
            np.testing.assert_allclose(chosen, decision.expected_loss.min("action"))


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_the_names_that_the_manual_mentions_exist(page):
    for name in re.findall(r"\bbd\.([\w.]*\w)", page.read_text("utf8")):
        assert attrgetter(name)(bd) is not None


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_the_methods_and_options_that_the_manual_mentions_exist(page):
    public = set(re.findall(r"\w+", (ROOT / "tests" / "public_api.txt").read_text("utf8")))
    prose = re.sub(r"```.*?```", "", page.read_text("utf8"), flags=re.S)
    ours = r"(?:(?:fit|decision|forecast|predictive|response|result|table|loss)?\.)?"
    named = re.findall(rf"`{ours}([a-z_]+)(?:\(\)|=)`|`(?:fit|decision|forecast)\.(\w+)", prose)
    assert {one or other for one, other in named} - public <= OF_OTHER_LIBRARIES


@pytest.mark.slow
@pytest.mark.parametrize("script", [path.name for path in sorted(ROOT.glob("examples/*.py"))])
def test_the_examples_run(script, tmp_path):
    run = subprocess.run(
        [sys.executable, ROOT / "examples" / script],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0 and run.stdout, run.stderr
    assert list(tmp_path.glob("output/*.png"))
