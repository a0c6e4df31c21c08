import re
import shlex
import subprocess
import sys

import pytest

import recallcheck.agent
from agent.pages import DOCS, examples
from recallcheck.agent import AgentProbes, ProbeSet

PROBES = [name for name in vars(AgentProbes) if not name.startswith("_")]


@pytest.mark.slow
def test_the_page_leads_to_a_failing_test_and_then_to_its_fix(tmp_path):
    forgetful, test, mended, *_ = examples("agent.md", "python")
    [command] = examples("agent.md", "sh")[0].splitlines()

    def run(agent, tests):
        (tmp_path / "my_agent.py").write_text(agent)
        (tmp_path / "test_memory.py").write_text(tests)
        argv = [sys.executable, "-m", *shlex.split(command)]
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout

    output = run(forgetful, test)
    assert "1 failed" in output
    for line in examples("agent.md", "text")[0].splitlines():
        assert re.sub(r"code is \w+", "", line) in re.sub(r"code is \w+", "", output)
    every_probe = "".join(
        f"def test_{probe}(recallcheck_probes):\n    recallcheck_probes(make_agent).{probe}()\n"
        for probe in PROBES
    )
    assert "8 passed, 1 skipped" in run(mended, test + every_probe)


def test_the_pages_other_example_runs():
    names = {}
    exec(examples("agent.md", "python")[-2], names)
    assert {"provider", "policy"} <= names.keys()


def test_the_probe_file_in_the_docs_is_read(tmp_path):
    (tmp_path / "mine.json").write_text(examples("agent.md", "json")[0])
    assert ProbeSet.load(tmp_path / "mine.json").probes[-1].memory is None


def test_every_public_name_loads_and_is_documented():
    page = (DOCS / "agent.md").read_text()
    assert [n for n in [*recallcheck.agent.__all__, *PROBES] if f"`{n}" not in page] == []
    for name in recallcheck.agent.__all__:
        assert getattr(recallcheck.agent, name).__name__ == name
    with pytest.raises(AttributeError):
        _ = recallcheck.agent.Absent


def test_the_plugin_loads_nothing_else():
    script = (
        "import sys, pytest; before = set(sys.modules); import recallcheck.plugin.agent_fixtures; "
        "print(*sorted(set(sys.modules) - before))"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert loaded.split() == [
        "recallcheck",
        "recallcheck.plugin",
        "recallcheck.plugin.agent_fixtures",
    ]
