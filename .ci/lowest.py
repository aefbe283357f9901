"""Print pip constraints that pin every dependency to its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf8"))["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["bambi"] + extras["dask"]:
    if found := re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        print(f"{found[1]}=={found[2]}")
# The lowest Bambi and PyMC allow later versions of these, but fail on them.
print("formulae==0.5.4", "cachetools==6.2.4", sep="\n")
