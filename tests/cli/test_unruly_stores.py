"""Whatever a store prints, raises or leaves running, and wherever our own output goes."""

import json
import os
import shlex
import subprocess
import sys

import pytest

PASSWORD = "hunter2-Xq7"
STORE = f"""
import atexit, itertools, os, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from recallcheck import Hit
from recallcheck.hosting.host import StoreHost
from contextlib import nullcontext

HOW = os.environ["HOW"].split()
if "tell" in HOW:  # in place of a server
    StoreHost.url = lambda host: nullcontext("postgresql://ann:{PASSWORD}@127.0.0.1:1/db")
if "thread" in HOW:
    threading.Thread(target=time.sleep, args=[600]).start()
    ThreadPoolExecutor().submit(time.sleep, 600)
if "atexit" in HOW:
    atexit.register(time.sleep, 600)
if "exit" in HOW:
    atexit.register(os._exit, 9)

class Store:
    def __init__(self, env):
        self.env, self.embed, self.rows = env, env.embedder.embed, []
    def insert_batch(self, memories):
        self.rows += [(m, self.embed(m.content)) for m in memories]
    def search(self, user_id, query, top_k=3):
        vector = self.embed(query)
        hits = [Hit(m, float(v @ vector)) for m, v in self.rows if m.user_id == user_id]
        if "print" in HOW:
            print("searching", flush=True)
        if "raise" in HOW:
            raise OSError("x" * 20_000_000)
        if "long" in HOW:
            return [Hit(replace(h.memory, memory_id="x" * 20_000_000), h.score) for h in hits]
        if "endless" in HOW:
            return itertools.cycle(hits or [None])
        if "tell" in HOW:
            word = self.env.url.split(":")[2].split("@")[0]
            os.write(2, f"raw {{word}}\\n".encode())
            told = lambda m: replace(m, memory_id=word, content=self.env.url)
            return [Hit(told(h.memory), h.score) for h in hits]
        return sorted(hits, key=lambda hit: -hit.score)[:top_k]
"""
ECHO = """
import os, sys
print("connecting with", os.environ["DB_PASS"], *sys.argv[1:], file=sys.stderr)
"""
OURS = ["--store", "unruly.py:Store"]
CALLS = {
    "run": ["run", "-k", "each_user_sees"],
    "pytest": ["run", "-k", "each_user_sees", "--", "--junitxml=out/junit.xml"],
    "fuzz": ["fuzz", "--examples", "3"],
    "compare": ["compare", "m.jsonl", "--queries", "q.jsonl"],
}


@pytest.fixture
def call(runner):
    """The status, and all that was printed or written."""
    row = {"id": "a", "user_id": "ann", "embedding": [1, 0]}
    (runner.folder / "m.jsonl").write_text(json.dumps(row | {"content": "tea"}))
    (runner.folder / "q.jsonl").write_text(json.dumps(row | {"query": "which"}))
    (runner.folder / "unruly.py").write_text(STORE)
    (runner.folder / "echo.py").write_text(ECHO)

    def call(name, how="", store=OURS, shell="", stdout=subprocess.PIPE):
        command, *rest = CALLS[name]
        words = [sys.executable, "-m", "recallcheck", command, "--out", "out", *store, *rest]
        done = subprocess.run(
            f"exec {shlex.join(words)} {shell}",
            shell=True,
            cwd=runner.folder,
            env=os.environ | runner.env | {"HOW": how},
            stdout=stdout,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=60,
        )
        files = [path.read_text("utf-8") for path in runner.folder.glob("out/*.*")]
        return done.returncode, "\n".join([done.stdout or "", *files])

    return call


@pytest.mark.parametrize("shell", ["", ">&- 2>&- <&-"], ids=["pipe", "closed"])
@pytest.mark.parametrize("name", ["run", "pytest", "compare"])
def test_a_closed_output_changes_neither_the_status_nor_the_files(call, name, shell):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as nobody_reads:
        status, written = call(name, "print", shell=shell, stdout=nobody_reads)
    assert (status, '"format": 1' in written, "<html" in written) == (0, True, True)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["thread", "atexit", "exit"])
@pytest.mark.parametrize("name", ["run", "compare"])
def test_what_a_store_leaves_for_the_exit_changes_nothing(call, name, how):
    assert call(name, how)[0] == 0


@pytest.mark.parametrize(("name", "status"), [("run", 1), ("compare", 3)])
def test_an_endless_answer_is_the_stores_crash(call, name, status):
    got, shown = call(name, "endless")
    assert (got, "does not end" in shown) == (status, True)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["raise", "long"])
@pytest.mark.parametrize("name", CALLS)
def test_a_stores_text_is_bounded(call, name, how):
    status, shown = call(name, how)
    assert status in (1, 3)
    assert len(shown) < 300_000


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_the_password_is_not_shown_as_data_or_from_a_descriptor(call, name):
    status, shown = call(name, "tell")
    assert status == 1
    assert PASSWORD[:6] not in shown
    assert name == "run" or "raw ***" in shown


@pytest.mark.parametrize("name", CALLS)
def test_no_value_of_a_command_is_shown(call, name):
    command = f"env DB_PASS={PASSWORD} {sys.executable} echo.py --whatever k-93f1 swordfish"
    status, shown = call(name, store=["--store-cmd", command])
    assert (status, "connecting with *** --whatever *** ***" in shown) == (3, True)
    assert [word for word in (PASSWORD, "k-93f1", "swordfish") if word in shown] == []


def test_a_command_that_was_not_quoted_is_not_quoted_back(call):
    status, shown = call("run", store=["--store-cmd", "env", f"DB_PASS={PASSWORD}", "node"])
    assert (status, PASSWORD in shown) == (2, False)
