"""Rules of the code's layout. `lint-imports` checks the direction of the imports."""

import ast
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import ctp_engine as ctp

ROOT = Path(__file__).parent.parent


def nodes(*folders):
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    return [node for file in files for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))]


def test_no_two_classes_share_a_name():
    names = Counter(node.name for node in nodes("ctp_engine", "dashboard") if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_dashboard_imports_only_public_names():
    public = {"ctp_engine", *(f"ctp_engine.{name}" for name in ctp.__all__)}
    imports = [node for node in nodes("dashboard") if isinstance(node, ast.ImportFrom)]
    used = {(node.module, name.name) for node in imports if "ctp_engine" in (node.module or "") for name in node.names}
    assert used
    assert {
        (module, name) for module, name in used if module not in public or name not in import_module(module).__all__
    } == set()


def test_every_public_name_exists():
    assert all(hasattr(ctp, name) for name in ctp.__all__)


@pytest.mark.slow
def test_the_named_axes_hold_through_fits_and_questions():
    """In a process of its own, because the checks are added as the engine is imported, and slow it."""
    done = subprocess.run([sys.executable, Path(__file__).with_name("checked_axes.py")], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
