"""Every code block of the README and the manual, and every example, runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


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
    # Draws differ between the two stacks; the MAP does not.
    np.testing.assert_allclose(np.delete(found, 1, 1), np.delete(shown, 1, 1), atol=0.03)
    np.testing.assert_array_equal(found[1, [2, 5, 6]], shown[1, [2, 5, 6]])


@pytest.mark.slow
@pytest.mark.parametrize("page", [p.name for p in sorted(ROOT.glob("docs/*.md")) if blocks(p)])
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(ROOT / "docs" / page):
        exec(compile(block, page, "exec"), namespace)
    assert "bd" in namespace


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
