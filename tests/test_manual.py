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


def blocks(path, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text("utf8"), re.S)


def numbers(table):
    return np.array([line.split()[-7:] for line in table.splitlines()[2:5]], dtype=float)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
def test_the_quick_start_prints_what_the_readme_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(blocks(ROOT / "README.md")[0], namespace)
    found, shown = (
        numbers(t) for t in (repr(namespace["result"]), blocks(ROOT / "README.md", "text")[0])
    )
    # Draws differ between the stacks. One row that changes sides moves a realised loss by 1/285.
    tolerances = [0.02, 6, 0.012, 0.012, 0.002, 0.004, 0.002]
    np.testing.assert_array_equal(np.isnan(found), np.isnan(shown))
    np.testing.assert_array_less(np.nan_to_num(abs(found - shown)), np.tile(tolerances, (3, 1)))
    np.testing.assert_array_equal(found[1, [2, 5, 6]], shown[1, [2, 5, 6]])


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


@pytest.mark.slow
@pytest.mark.parametrize("script", [path.name for path in sorted(ROOT.glob("examples/*.py"))])
def test_the_examples_run_and_are_listed(script, tmp_path):
    run = subprocess.run(
        [sys.executable, ROOT / "examples" / script],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0 and run.stdout, run.stderr
    assert script in (ROOT / "docs" / "index.md").read_text("utf8")
