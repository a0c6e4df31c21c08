"""`recallcheck.driver` is enough for our adapters, and for one from elsewhere."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import recallcheck
from recallcheck import driver

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "adding-an-engine.md").read_text()


def names_of_ours(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from (name for name in names if name.split(".")[0] == "recallcheck")


def test_adapters_import_only_public_names():
    public = {f"{one.__name__}.{name}" for one in (recallcheck, driver) for name in one.__all__}
    used = {(path, name) for path in ROOT.glob("adapters/**/*.py") for name in names_of_ours(path)}
    assert used
    assert {(path, name) for path, name in used if name not in public} == set()


def test_the_page_lists_every_name():
    assert [name for name in driver.__all__ if f"`{name}`" not in PAGE] == []


def test_the_pages_engine_passes_checks_once_it_is_registered(tmp_path):
    [source] = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    source += "from recallcheck.driver import Tuning\n"
    source += "TinyConnection.tuning = Tuning(reimplementation=True)\n"
    (tmp_path / "tiny_adapter.py").write_text(source)
    (info := tmp_path / "tiny_adapter-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tiny-adapter\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[recallcheck.engines]\ntiny = tiny_adapter:ENGINE\n")
    some = "equal_scores_order_by_id or pages_follow_time or each_user_sees_their_own"
    done = subprocess.run(
        [sys.executable, "-m", "recallcheck", "run", "--engine", "tiny", "-k", some],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    [target] = json.loads((tmp_path / "recallcheck-results/results.json").read_text())["targets"]
    assert {check["outcome"] for check in target["checks"]} == {"passed"}
    assert (target["product"], target["reimplementation"]) == ("TinyDB", True)
