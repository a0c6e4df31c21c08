import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from recallcheck.cli.app import main
from running import wait_until

STORES = """
import os, signal, time

def make(env):
    (env.directory / "text").write_text("private words")
    return Store()

class Store:
    def insert_batch(self, memories):
        how = os.environ["HOW"]
        if how == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if how == "hang":
            time.sleep(600)
        os._exit(0)

    def search(self, user_id, query, top_k):
        return []
"""


def status_of(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    return ended.value.code


def test_version(capsys):
    assert status_of("--version") == 0
    assert capsys.readouterr().out == f"recallcheck {version('recallcheck')}\n"


def start(runner, command, how, *more):
    row = {"id": "a", "user_id": "ann", "embedding": [1, 0]}
    (runner.folder / "m.jsonl").write_text(json.dumps(row | {"content": "private words"}))
    (runner.folder / "q.jsonl").write_text(json.dumps(row | {"query": "which"}))
    (runner.folder / "dying.py").write_text(STORES)
    runner.env["HOW"] = how
    files = ["m.jsonl", "--queries", "q.jsonl"] if command == "compare" else []
    return runner.start(*files, "--store", "dying.py:make", *more, command=command)


@pytest.mark.parametrize(
    ("command", "how", "words"),
    [
        ("compare", "exit", "ended with status 0"),
        ("compare", "crash", "was killed by SIGSEGV"),
        ("fuzz", "exit", "ended with status 0"),
        ("run", "exit", "ended with status 0"),
    ],
)
def test_a_store_that_ends_the_process_gives_no_verdict(runner, command, how, words):
    run = runner.finish(start(runner, command, how))
    assert run.status == 3
    assert words in run.output
    assert runner.leftovers() == []


def test_a_killed_comparison_names_its_slow_call_and_leaves_no_text(runner):
    process = start(runner, "compare", "hang", "--call-timeout", 6)
    wait_until(lambda: "Waiting for insert_batch" in process.log.read_text())
    assert list(runner.home.rglob("text"))
    process.kill()
    wait_until(lambda: not runner.leftovers())


def test_help_loads_nothing_heavy():
    heavy = "{'numpy', 'pytest', 'docker', 'msgspec', 'importlib.metadata'}"
    code = f"import sys, recallcheck.cli.app; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("command", ["run", "fuzz", "upgrade", "compare", "up", "down"])
def test_help_has_no_blank_where_it_names_the_engines(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    words = " ".join(capsys.readouterr().out.split())
    assert "{engines}" not in words
    assert command in ("upgrade", "compare") or "pgvector, milvus, qdrant, chroma." in words
