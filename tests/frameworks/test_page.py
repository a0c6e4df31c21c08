"""docs/frameworks.md: its examples run, and its versions are those that were tested."""

import re
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from recallcheck import TableEmbedder
from recallcheck_adapters import frameworks

PAGE = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text()


def example(heading):
    return re.search(rf"## {heading}\n.*?```python\n(.*?)```", PAGE, re.S)[1]


def test_it_lists_every_public_name():
    assert [name for name in frameworks.__all__ if f"| `{name}(" not in PAGE] == []


@pytest.mark.frameworks
def test_its_versions_are_those_installed():
    listed = dict(re.findall(r"^\| `([a-z0-9-]+)` \| ([\d.]+) \|", PAGE, re.M))
    assert len(listed) == 7
    assert listed == {package: version(package) for package in listed}


@pytest.mark.frameworks
@pytest.mark.parametrize("heading", ["LangChain", "mem0", "LangGraph"])
def test_a_factory_runs_from_the_command_line(heading, runner):
    (runner.folder / "my_store.py").write_text(example(heading))
    run = runner("--store", "my_store.py:make_store", "-k", "sees_their_own or a_whole_tie")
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
