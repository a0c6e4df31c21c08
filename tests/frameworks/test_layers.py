"""The layers of docs/frameworks.md. `nox -s layers` runs this once in each one's environment."""

import ast
import os
import re
import subprocess
import sys
from collections import Counter
from importlib.metadata import entry_points, version
from pathlib import Path

import pytest

from recallcheck.contract.smoke import SMOKE
from recallcheck.results.evidence import Harm
from recallcheck.results.reading import read_results
from recallcheck.results.verdict import JUDGED

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "frameworks.md").read_text()
LAYER = os.environ.get("RECALLCHECK_LAYER", "")
SCRIPTS = sorted((ROOT / "examples" / "frameworks").glob(f"{LAYER.replace('-', '_')}_*.py"))

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.skipif(not LAYER, reason="`nox -s layers` gives each layer its environment"),
]


@pytest.fixture
def python(tmp_path):
    """Runs Python with an empty home, in which only recallcheck may keep anything."""
    (home := tmp_path / "home").mkdir()
    variables = {name: one for name, one in os.environ.items() if not name.startswith("XDG_")}

    def run(*arguments):
        options = {"cwd": tmp_path, "env": variables | {"HOME": str(home)}, "timeout": 900}
        return subprocess.run(
            [sys.executable, *arguments], capture_output=True, text=True, **options
        )

    yield run
    kept = [str(path.relative_to(home)) for path in home.rglob("*")]
    assert [path for path in kept if re.search("mem0|crewai|lang", path, re.I)] == []


def test_the_run_finds_what_the_scoreboard_says(python, tmp_path):
    lines = re.findall(rf"^\| `{LAYER}` \| (.*) \|$", PAGE, re.M)
    (packages, _, judged, *counts), *harms = (line.split(" | ") for line in lines)
    layer = entry_points(group="recallcheck.frameworks")[LAYER].load()
    assert packages == ", ".join(f"`{one}` {version(one)}" for one in layer.packages)

    run = python("-m", "recallcheck", "run", "--framework", LAYER, "--out", "out")
    assert run.returncode == (1 if harms else 0), run.stdout + run.stderr
    [target] = read_results(tmp_path / "out" / "results.json").targets
    assert [check.id for check in target.checks if check.outcome == "error"] == []
    assert sum(check.outcome in JUDGED for check in target.checks) == int(judged)
    found = Counter(finding.harm for finding in target.findings)
    assert [found[harm] for harm in Harm] == list(map(int, counts)), run.stdout
    verdicts = {check.id: (check.outcome, check.harm) for check in target.checks}
    for harm, _, checks in harms:
        assert verdicts[checks.split("`")[1]] == ("failed", harm)
    leaks = [finding for finding in target.findings if finding.harm is Harm.LEAK]
    for finding in leaks:  # so `--tier smoke`, which is the first part of this run, shows it
        assert any(one.id in SMOKE and one.harm is Harm.LEAK for one in finding.checks)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_a_script_prints_what_it_says(script, python):
    said = ast.get_docstring(ast.parse(script.read_text())).partition("It prints:\n")[2]
    run = python(script)
    assert run.returncode == 0, run.stderr
    # CrewAI draws a box around each of its own events.
    printed = [line for line in run.stdout.splitlines() if line and line[0] not in "╭│╰"]
    assert printed == [line.strip() for line in said.strip().splitlines()]
