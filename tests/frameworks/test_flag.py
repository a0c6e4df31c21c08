"""`--framework` finds a factory by name, or says what to give in its place."""

import pytest

from recallcheck.cli.app import main
from recallcheck.runner.plan import Plan
from recallcheck.runtime import registry
from recallcheck.runtime.choice import ServerOptions


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("llama", "unknown framework 'llama'; choose from crewai, haystack, langchain, langgraph"),
        ("llamaindex", "needs an engine; give --on pgvector or --on qdrant"),
        ("langgraph --on chroma", "does not run on 'chroma'; give no --on or --on pgvector"),
        ("mem0 --on qdrant --store a:b", "cannot go with --store"),
        ("langmem", "install with: pip install langmem langgraph-checkpoint orjson"),
        ("haystack --on qdrant", "install with: pip install qdrant-haystack haystack-ai"),
    ],
)
def test_a_wrong_call_says_what_to_give(words, message, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "installed_version", lambda package: None)
    with pytest.raises(SystemExit, match="2"):
        main(["run", "--out", str(tmp_path), "--framework", *words.split()])
    assert message in capsys.readouterr().err


def test_the_command_that_repeats_a_check_names_the_framework():
    plan = Plan(
        [("qdrant", "custom")],
        ServerOptions("auto"),
        "quick",
        0,
        None,
        [],
        "a:b",
        framework="mem0",
        fail_on="harm",
    )
    assert plan.repeat("qdrant", "custom", None, None) == (
        "recallcheck run --framework mem0 --on qdrant --seed 0"
    )
