"""A store that might reach real data ends each command as a wrong call does."""

import json

import pytest

STORE = """
from recallcheck import Hit

ROWS = []  # whatever the env, as in an application's own database

class Store:
    def __init__(self, env):
        self.embed = env.embedder.embed
    def insert_batch(self, memories):
        ROWS.extend(memories)
    def search(self, user_id, query, top_k=3):
        own = [memory for memory in ROWS if memory.user_id == user_id]
        return [Hit(m, float(self.embed(m.content) @ self.embed(query))) for m in own][:top_k]
"""


@pytest.mark.parametrize(
    "call",
    [
        "run --engine memory",
        "run --jobs 2",
        "fuzz",
        "compare m.jsonl --queries q.jsonl",
    ],
)
def test_a_store_that_shares_its_data_is_refused(runner, call):
    row = {"id": "a", "user_id": "ann", "embedding": [1, 0]}
    (runner.folder / "m.jsonl").write_text(json.dumps(row | {"content": "tea"}))
    (runner.folder / "q.jsonl").write_text(json.dumps(row | {"query": "which"}))
    (runner.folder / "shared.py").write_text(STORE)
    command, *rest = call.split()
    run = runner(*rest, "--store", "shared.py:Store", command=command)
    assert (run.status, run.results) == (2, None), run.output
    assert run.output.count("error:") == 1
    assert "--disposable" in run.output
    assert runner.leftovers() == []
