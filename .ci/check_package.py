"""Run the README's quick start from a wheel and from a git install, outside the checkout.

The environment is new, and has no extras. Any warning that a user would see is a failure.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
QUICK_START = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf8"), re.S)[1]
WITHOUT_EXTRAS = """
import importlib.resources, importlib.util
assert not any(map(importlib.util.find_spec, ["bambi", "dask"]))
assert (importlib.resources.files("bayesdec") / "py.typed").is_file()
X = train.filter(like="mean")
bd.estimators.BayesianNaiveBayes().fit(X, train["diagnosis"]).predict(X)
result = bd.compare(fit.candidates(new, ["bayes", "map"]), loss, new["diagnosis"])
bd.plot.compare(result)
bd.report(result, "biopsy.html")
fit.to_netcdf("fit.nc")
result.decisions["bayes"].to_netcdf("decision.nc")
assert len(bd.load("decision.nc").summary()) == len(new)
assert bd.choose(bd.load("fit.nc").predictive(new), loss).equals(decision.choice)
"""

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    subprocess.run([sys.executable, "-m", "build", "-q", "--outdir", folder, ROOT], check=True)
    (folder / "quick_start.py").write_text(QUICK_START + WITHOUT_EXTRAS, "utf8")
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    python = folder / "env" / "bin" / "python"
    for i, source in enumerate([next(folder.glob("*.whl")), f"git+{ROOT.as_uri()}"]):
        subprocess.run([python, "-m", "pip", "install", "--quiet", source], check=True)
        run = subprocess.run(
            [python, "quick_start.py"],
            cwd=folder,
            # An empty cache, or a warning that is given once a day would stay hidden.
            env=os.environ | {"MPLBACKEND": "Agg", "XDG_CACHE_HOME": str(folder / f"cache{i}")},
            capture_output=True,
            text=True,
        )
        if run.returncode or "p_optimal" not in run.stdout or "warning" in run.stderr.lower():
            sys.exit(f"The quick start failed or warned, from {source}:\n{run.stdout}{run.stderr}")
        print(f"The quick start runs from {source}")
        subprocess.run([python, "-m", "pip", "uninstall", "--quiet", "-y", "bayesdec"], check=True)
