"""Run the examples of README.md and docs/: each ```python block, and each `ctp` line of a ```sh block.

A page runs from top to bottom in a new folder that holds part of the PBC table as `visits.csv`. Fits get a tiny effort
and few members, and `ctp app` is only parsed. Above a block, `<!-- file NAME -->` saves it as a file, and
`<!-- not run -->` only parses it.
"""

import re
import shlex
import sys
import tempfile
import traceback
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import wraps
from inspect import signature
from pathlib import Path

import ctp_engine as ctp
from ctp_engine.commands.main import build_parser, main
from models.build import pbc_visits

ROOT = Path(__file__).resolve().parent.parent
ROWS = 800  # about a third of the patients
BLOCK = re.compile(r"^(?:<!-- (?P<mark>[^\n]*) -->\n+)?```(?P<language>\w*)\n(?P<code>.*?)^```", re.M | re.S)


def brief(fit):
    @wraps(fit)
    def run(*arguments, **options):
        call = signature(fit).bind(*arguments, **options)
        by_name = {name: value for name, value in call.arguments.items() if name != "options"}
        return fit(**by_name | call.kwargs | {"effort": 0.02, "members": 3})

    return run


def run_block(block, namespace):
    """Give the number of examples in it."""
    mark, code = block["mark"] or "", block["code"]
    if mark.startswith("file "):
        Path(mark.removeprefix("file ")).write_text(code, encoding="utf-8")
        return 0
    if block["language"] == "python":
        compiled = compile(code, "example", "exec")
        if mark != "not run":
            exec(compiled, namespace)
        return 1
    lines = code.replace("\\\n", " ").splitlines() if block["language"] in ("sh", "bash") else []
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ctp ")]
    for words in commands:
        if mark == "not run" or words[0] == "app":
            build_parser().parse_args(words)
        elif status := main(words):
            raise RuntimeError(f"`ctp {shlex.join(words)}` ended with status {status}")
    return len(commands)


def run_page(page):
    """Give whether every example worked."""
    namespace, count = {}, 0
    with tempfile.TemporaryDirectory() as folder, chdir(folder), tempfile.TemporaryFile("w+") as output:
        pbc_visits()[0].head(ROWS).rename(columns={"time": "years"}).to_csv("visits.csv", index=False)
        for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
            try:
                with redirect_stdout(output), redirect_stderr(output):
                    count += run_block(block, namespace)
            except Exception:
                output.seek(0)
                print(f"{page.name} fails in:\n{block['code']}\n{output.read()[-500:]}\n{traceback.format_exc()}")
                return False
    print(f"{page.name}: {count} examples work")
    return True


ctp.fit, ctp.fit_effects, ctp.cross_validate = map(brief, (ctp.fit, ctp.fit_effects, ctp.cross_validate))
pages = [Path(name).resolve() for name in sys.argv[1:]] or sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
sys.exit([run_page(page) for page in pages].count(False))
