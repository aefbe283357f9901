"""MkDocs hooks that run the manual's code and the examples, and show what they print and draw.

Each page and each example runs in a process and a folder of its own, under build/docs. It runs
again only if its code or the package has changed. If one raises, the build fails.
"""

import ast
import hashlib
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
RUNS = ROOT / "build" / "docs"
BLOCK = re.compile(r"```python\n(.*?)```\n", re.S)
END = "--- end of a block ---\n"
BEFORE_A_PAGE = f"""
import functools, glob, os, warnings
import bayesdec, matplotlib.pyplot, numpy, pandas, pymc

warnings.simplefilter("error", bayesdec.BayesdecWarning)
warnings.filterwarnings("default", "The draws may not represent")  # a seed's draws vary by machine
pandas.set_option("display.width", 140, "display.max_columns", 12, "display.precision", 3)
numpy.set_printoptions(precision=3)
pymc.sample = functools.wraps(pymc.sample)(functools.partial(pymc.sample, progressbar=False))
os.mkdir("output")

def _show(block):
    for number in matplotlib.pyplot.get_fignums():
        figure = matplotlib.pyplot.figure(number)
        figure.savefig(f"output/{{block}}-{{number}}.png", dpi=100, bbox_inches="tight")
    matplotlib.pyplot.close("all")
    for page in glob.glob("*.html"):
        os.rename(page, f"output/{{block}}-{{page}}")
    print(end={END!r})
"""


def on_files(files, config):
    scripts = {
        f"gallery/{path.stem}": path.read_text("utf8")
        for path in sorted(ROOT.glob("examples/*.py"))
    }
    examples = dict(scripts)
    for page in files.documentation_pages():
        blocks = BLOCK.findall(page.content_string)
        if blocks and page.name != "architecture":  # whose recipes change the package
            steps = (f"{block}\n_show({i})\n" for i, block in enumerate(blocks))
            scripts[page.name] = BEFORE_A_PAGE + "".join(steps)
    package = b"".join(
        map(
            Path.read_bytes,
            sorted([*ROOT.glob("bayesdec/**/*.py"), *ROOT.glob("bayesdec/**/templates/*")]),
        )
    )
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: _run(name, scripts[name], package), scripts))
    for name in scripts:
        for path in _made_by(name, ".png", ".html"):
            uri = f"results/{name}/{path.name}"
            files.append(File.generated(config, uri, abs_src_path=str(path)))
    for name, code in examples.items():
        files.append(File.generated(config, f"{name}.md", content=_example(name, code)))
    return files


def on_page_markdown(markdown, page, config, files):
    name = page.file.src_uri.removesuffix(".md")
    if name == "gallery":
        return markdown + "".join(map(_entry, sorted(ROOT.glob("examples/*.py"))))
    if name.startswith("gallery/") or not (RUNS / name).exists():
        return markdown
    outputs = enumerate((RUNS / name / "printed.txt").read_text("utf8").split(END))

    def with_output(match):
        i, printed = next(outputs)
        return match[0] + _as_text(printed) + _links(name, prefix=f"{i}-")

    return BLOCK.sub(with_output, markdown)


def _run(name, code, package):
    folder, stamp = RUNS / name, hashlib.sha256(package + code.encode()).hexdigest()
    if (folder / stamp).exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "script.py").write_text(code, "utf8")
    settings = {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"}
    run = subprocess.run(
        [sys.executable, "script.py"],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        encoding="utf8",
    )
    if run.returncode:
        raise PluginError(f"The code of {name} failed:\n{run.stderr[-3000:]}")
    warnings = dict.fromkeys(re.findall("BayesdecWarning: (.*)", run.stderr))
    warned = "".join(f"Warning: {text}\n" for text in warnings)
    (folder / "printed.txt").write_text(run.stdout + warned, "utf8")
    (folder / stamp).touch()


def _made_by(name, *suffixes):
    return sorted(path for path in (RUNS / name).glob("output/*") if path.suffix in suffixes)


def _as_text(printed):
    return f"\n```text\n{printed.strip(chr(10))}\n```\n" if printed.strip() else ""


def _links(name, prefix=""):
    """Show the figures that a run made, and link to its reports."""
    folder = "../" * name.count("/") + f"results/{name}"
    words = {".png": "![What this code draws]", ".html": "[Open the page that this code writes]"}
    made = (path for path in _made_by(name, *words) if path.name.startswith(prefix))
    return "".join(f"\n{words[path.suffix]}({folder}/{path.name})\n" for path in made)


def _example(name, code):
    """Lay out a script's question, data and costs, findings, pitfall and code."""
    module = ast.parse(code)
    question, *setting, pitfall = ast.get_docstring(module).split("\n\n")
    body = "".join(code.splitlines(keepends=True)[module.body[0].end_lineno :])
    parts = [
        f"# {question}",
        *setting,
        "## The decision, and how it did",
        _as_text((RUNS / name / "printed.txt").read_text("utf8")),
        _links(name),
        "## The pitfall",
        pitfall.removeprefix("Pitfall: "),
        f"## The code\n\nRun it as `python examples/{Path(name).name}.py`.",
        f"```python\n{body.strip()}\n```\n",
    ]
    return "\n\n".join(parts)


def _entry(path):
    question = ast.get_docstring(ast.parse(path.read_text("utf8"))).partition("\n")[0]
    link, figure = f"gallery/{path.stem}.md", _made_by(f"gallery/{path.stem}", ".png")[0]
    return (
        f"\n**[{question}]({link})**\n\n[![](results/gallery/{path.stem}/{figure.name})]({link})\n"
    )
