"""docs/frameworks.md: its scoreboard is true of the pinned versions, and its examples run.

Each harm's check and script run by default. RECALLCHECK_FRAMEWORKS_TIER=smoke or quick runs that
whole tier.
"""

import ast
import os
import re
import runpy
import sys
from collections import Counter
from contextlib import ExitStack, closing
from importlib.metadata import entry_points, version
from pathlib import Path
from types import SimpleNamespace

import pytest

from recallcheck import Memory, TableEmbedder
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.contract.smoke import SMOKE
from recallcheck.results.evidence import Harm
from recallcheck.results.findings import findings_of
from recallcheck.targets.custom import CustomTarget
from recallcheck_adapters import frameworks

pytestmark = [
    pytest.mark.filterwarnings("ignore:Relevance scores must be between"),
    pytest.mark.filterwarnings("ignore:Payload indexes have no effect"),
]

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "frameworks.md").read_text()
SCRIPTS = {path.name: path for path in sorted((ROOT / "examples" / "frameworks").glob("*.py"))}
STORES = {point.name: point for point in entry_points(group="recallcheck.frameworks")}
# test_layers.py runs these, and their scripts, each in its own environment.
LAYERS = tuple(path.stem for path in (ROOT / "tests" / "frameworks" / "layers").glob("*.txt"))
OF_LAYERS = tuple(name.replace("-", "_") for name in LAYERS)
TIER = os.environ.get("RECALLCHECK_FRAMEWORKS_TIER", "")
WHOLE = {"": False, "smoke": True, "quick": True}[TIER]
# An index is built by chance, and a planner chooses by its size. LangGraph's unsteady ties on
# pgvector stay hidden on about one new table in seven.
TRIES = 8
HOLD_EVERYWHERE = {"scores.best_match_comes_first", "writes.every_field_comes_back"}
[LARGE] = [words.split(" or ") for words in re.findall(r'-k "not \((.*)\)"', PAGE)]


def rows(name):
    """Its line of counts, and then a line for each harm."""
    lines = re.findall(rf"^\| `{re.escape(name)}` \| (.*) \|$", PAGE, re.M)
    return [line.split(" | ") for line in lines]


def target_of(name, server_of):
    engine = name.partition(".")[2]
    return closing(CustomTarget(STORES[name].load(), server_of(engine) if engine else None))


def example(heading):
    return re.search(rf"## {heading}\n.*?```python\n(.*?)```", PAGE, re.S)[1]


def test_it_lists_every_public_name_store_and_script():
    assert [name for name in frameworks.__all__ if f"| `{name}(" not in PAGE] == []
    assert set(re.findall(r"\(\.\./examples/frameworks/(\w+\.py)\)", PAGE)) == set(SCRIPTS)
    for name in STORES:
        (_, _, _, *counts), *harms = rows(name)
        listed = Counter(harm for harm, _, _ in harms)
        counted = {harm: int(count) for harm, count in zip(Harm, counts, strict=True) if harm.gates}
        assert listed == Counter(counted), name


def test_no_script_knows_recallcheck():
    assert [name for name, path in SCRIPTS.items() if "recallcheck" in path.read_text()] == []


@pytest.mark.frameworks
@pytest.mark.parametrize("name", [name for name in SCRIPTS if not name.startswith(OF_LAYERS)])
def test_a_script_prints_what_it_says(name, server_of, capsys, monkeypatch, tmp_path):
    """In this process, so that a framework is imported once."""
    source = SCRIPTS[name].read_text()
    said = ast.get_docstring(ast.parse(source)).partition("It prints:\n")[2]
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        if "sys.argv" in source:
            url = stack.enter_context(server_of(name.split("_")[1]).private_url())
            monkeypatch.setattr(sys, "argv", [name, url])
        runpy.run_path(str(SCRIPTS[name]))
    printed = capsys.readouterr().out.splitlines()
    assert printed == [line.strip() for line in said.strip().splitlines()]
    assert printed


@pytest.mark.frameworks
@pytest.mark.parametrize("name", [name for name in STORES if name not in LAYERS])
def test_the_contract_finds_what_the_scoreboard_says(name, server_of):
    (packages, *_), *harms = rows(name)
    assert packages == ", ".join(f"`{one}` {version(one)}" for one in STORES[name].load().packages)
    listed = {checks.split("`")[1]: harm for harm, _, checks in harms}
    leaks = {one for one, harm in listed.items() if harm == "leak"}
    checks = sorted(all_checks(TIER or "quick"), key=lambda check: check.turn)
    if not WHOLE:  # each of the sequences makes hundreds of calls
        chosen = [one for one in checks if one.id in HOLD_EVERYWHERE | listed.keys()]
        chosen = [one for one in chosen if one.group != "sequences"]
    else:
        large = LARGE if name.startswith("mem0") else ()
        chosen = [one for one in checks if not any(word in one.id for word in large)]
    if TIER != "quick":
        listed = {one.id: listed[one.id] for one in chosen if one.id in listed}
    with target_of(name, server_of) as target:
        target.tier = TIER or "smoke"
        judge = Judge(target, finds_causes=WHOLE)
        for check in chosen:
            judge.verdict_of(check)
        verdicts = judge.verdicts
        for check in [one for one in chosen if one.id in listed] * (TRIES - 1):
            if not verdicts[check.id].is_broken:
                with ExitStack() as cleanup:
                    judge.judge(check, cleanup)
    assert {one: (verdicts[one].outcome, verdicts[one].harm) for one in listed} == {
        one: ("failed", harm) for one, harm in listed.items()
    }
    assert leaks <= listed.keys() & set(SMOKE)
    assert {verdicts[one].outcome for one in HOLD_EVERYWHERE & verdicts.keys()} == {"passed"}
    assert [one.id for one in verdicts.values() if one.outcome == "error"] == []
    if TIER == "quick":
        found = [one for one in findings_of(verdicts.values()) if one.harm.gates]
        assert [
            one.example for one in found if not listed.keys() & {c.id for c in one.checks}
        ] == []


@pytest.mark.frameworks
@pytest.mark.parametrize("framework", ["LangChain", "mem0"])
def test_the_scores_on_the_page_are_those_given(framework, shipped):
    [row] = re.findall(rf"^\| {framework} \|( 0.*)\|$", PAGE, re.M)
    embedder = TableEmbedder({"note": [0.8, 0.6], "query": [1, 0], "dummy_text": [0, 1]})
    for engine, listed in zip(
        ["pgvector", "milvus", "qdrant", "chroma"], row.split("|"), strict=True
    ):
        store = shipped(f"{framework.lower()}.{engine}", embedder=embedder)
        store.insert_batch([Memory(user_id="ann", content="note")])
        [hit] = store.search("ann", "query")
        assert f"{hit.score:.3f}" == listed.strip(), engine


@pytest.mark.frameworks
def test_the_factory_and_the_flag_run_from_the_command_line(runner):
    (runner.folder / "my_store.py").write_text(example("Your own settings"))
    for store in ("--store", "my_store.py:make_store"), ("--framework", "langgraph"):
        run = runner(*store, "-k", "sees_their_own or a_whole_tie")
        assert run.status == 0, run.output
        assert run.outcomes() == {
            "ties.a_whole_tie_is_listed_by_id": "drift",
            "isolation.each_user_sees_their_own": "passed",
        }


@pytest.mark.frameworks
@pytest.mark.filterwarnings("error:.*[Ee]mbedding ?[Ff]unction")
def test_chromas_own_client_embeds_with_ours():
    names = {}
    exec(example("Chroma's own client"), names)
    embedder = TableEmbedder({"near": [1, 1], "far": [4, 0], "query": [1, 0]})
    env = SimpleNamespace(name="from-the-page", embedder=embedder)
    names["make_collection"](env).add(ids=["a", "b"], documents=["far", "near"])
    found = names["make_collection"](env).query(query_texts=["query"])
    assert (found["ids"], found["distances"]) == ([["b", "a"]], [[1, 9]])
