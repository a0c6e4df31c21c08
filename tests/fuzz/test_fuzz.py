"""`recallcheck fuzz`: what it finds, how far it shrinks, and that its scripts tell the truth."""

import ast
import os
import re
import runpy
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from recallcheck.cli.app import main
from running import ENGINES, alive, wait_until

# FAULT picks the fault, so that the same script can meet a broken store and a mended one.
STORES = """
import itertools, os, random, signal, uuid
from dataclasses import replace

import psutil
from recallcheck import Traits
from recallcheck.driver.interface import Collection
from recallcheck.stores.labels import open_collection
from recallcheck.stores.memory import MemoryConnection
from recallcheck.stores.normalized import view_of

METHODS = '''insert_batch recall_page recall_after search forget forget_user
             save load get put delete keys'''.split()
TURNS, LUCK = itertools.count(), random.Random(0)

def has(fault):
    return os.environ.get("FAULT") == fault

class Store:
    traits = Traits(metrics=("cosine", "dot", "l2"))

    def __init__(self, env):
        collection = Collection(env.name, env.embedder.dim, env.metric, "normalized")
        driver = open_collection(MemoryConnection(), collection)
        self.env, self.inner = env, view_of(driver, env.embedder, env.clock)
        env.on_cleanup(lambda: MemoryConnection().drop(env.name))

    def __getattr__(self, name):
        if name not in METHODS:
            raise AttributeError(name)
        return getattr(self.inner, name)

    def insert_batch(self, memories):
        if has("strips_nul"):
            memories = [replace(m, content=m.content.replace("\\0", "")) for m in memories]
        elif any("\\0" in m.content for m in memories):
            raise ValueError("no NUL")
        self.inner.insert_batch(memories)

    def search(self, user, query, top_k=3, min_score=None, **keywords):
        hits = self.inner.search(user, query, top_k, min_score, **keywords)
        if has("ties") or (has("ties_at_times") and LUCK.random() < 0.35):
            hits = sorted(hits[::-1], key=lambda hit: -hit.score)
        return [hit for hit in hits if not (has("strict_edge") and hit.score == min_score)]

    def recall_after(self, user, cursor, size, sort_order="desc"):
        if not has("cursor_is_a_page"):
            return self.inner.recall_after(user, cursor, size, sort_order)
        page = self.inner.recall_after(user, None, size, sort_order)
        got = self.inner.recall_page(user, int(cursor or 1), size, sort_order)
        return replace(page, memories=got, next_cursor=str(int(cursor or 1) + 1) if got else None)

    def put(self, user, key, value, expected_version=None, ttl=None):
        late = ttl + 0.25 if ttl and has("late_expiry") else ttl
        return self.inner.put(user, key, value, expected_version, late)

    def forget_user(self, user):
        if has("raises"):
            raise RuntimeError(f"cannot reach {self.env.url}")
        if has("kills_the_server"):
            for child in psutil.Process().children(recursive=True):
                child.send_signal(signal.SIGKILL)
            raise ConnectionError("connection lost")
        self.inner.forget_user(user)

class Unshared(Store):
    def __init__(self, env):
        super().__init__(env)
        self.first = not (env.directory / "opened").exists()
        (env.directory / "opened").touch()

    def keys(self, user):
        return self.inner.keys(user) if self.first or not has("unshared") else []

class Narrow:
    traits = Traits(ids="assigned", timestamps="assigned", metadata="none", durable=False)

    def __init__(self, env):
        self.store, self.clock = Store(env), env.clock

    async def insert_batch(self, memories):
        named = [replace(m, memory_id=uuid.uuid4().hex, created_at=self.clock()) for m in memories]
        self.store.insert_batch(named)
        return [memory.memory_id for memory in named]

    async def search(self, user, query, top_k):
        return self.store.search(user, query, top_k)

    async def recall_page(self, user, page, size):
        return self.store.recall_page(user, page, size)

    async def forget(self, user, ids):
        self.store.forget(user, ids[:1] if has("forgets_one") else ids)

class KnowsItsTies(Store):
    traits = Traits(known={"ties.*": "the index has no tie-break"})

class KnowsAConvention(Store):
    traits = Traits(known={"ties.*": ("convention", "the index has no tie-break")})

class Log(Store):
    traits = Traits(rewrites="refuse")

    def insert_batch(self, memories):
        for m in memories:
            if m.memory_id in [one.memory_id for one in self.inner.recall_page(m.user_id, 1, 99)]:
                raise KeyError("a known id")
        super().insert_batch(memories)

class Late(Store):
    traits = Traits(settle=30)

    def recall_page(self, user, page, size):
        return self.inner.recall_page(user, page, size) if next(TURNS) % 3 else []

class Ordered(Store):
    traits = Traits(scores="ordered")

    def search(self, user, query, top_k=3, min_score=None):
        hits = self.inner.search(user, query, top_k)
        return [replace(hit, score=hit.score + 5) for hit in hits]
"""


@dataclass
class Fuzzed:
    status: int
    output: str
    scripts: list[Path]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    path = tmp_path_factory.mktemp("stores") / "fuzzed_stores.py"
    path.write_text(STORES)
    return path


@pytest.fixture
def fuzz(tmp_path, monkeypatch, capsys):
    """The command, in this process and in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("no_proxy", os.environ.get("no_proxy", ""))

    def fuzz(*arguments, fault=""):
        monkeypatch.setenv("FAULT", fault)
        with pytest.raises(SystemExit) as ended:
            main(["fuzz", *map(str, arguments)])
        scripts = sorted(tmp_path.glob("recallcheck-results/*.py"))
        return Fuzzed(ended.value.code, "".join(capsys.readouterr()), scripts)

    return fuzz


def run_here(script):
    runpy.run_path(str(script), run_name="__main__")


def run_alone(script, **variables):
    command = [sys.executable, script]
    return subprocess.run(command, cwd="/", env=os.environ | variables, capture_output=True)


def test_the_memory_fake_passes_and_nothing_is_written(fuzz, tmp_path):
    run = fuzz("--engine", "memory", "--examples", 20)
    assert run.status == 0, run.output
    assert "No divergence in 20 examples" in run.output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("store", ["Store", "Narrow"])
def test_a_right_store_passes(fuzz, stores, store):
    run = fuzz("--store", f"{stores}:{store}", "--examples", 8)
    assert run.status == 0, run.output


@pytest.mark.parametrize(
    ("store", "fault", "most_calls", "shows"),
    [
        ("Store", "ties", 3, "store.expect_search("),
        ("Store", "strict_edge", 2, "min_score="),
        ("Store", "strips_nul", 2, r"nul\x00inside"),
        ("Store", "cursor_is_a_page", 4, "expect_walk_despite("),
        ("Store", "late_expiry", 4, "store.wait("),
        ("Store", "ties_at_times", 4, "does not show every time"),
        ("Unshared", "unshared", 3, "expect_keys("),
        ("Narrow", "forgets_one", 3, "store.forget("),
    ],
)
def test_a_fault_shrinks_to_a_script_that_fails_until_it_is_mended(
    fuzz, stores, monkeypatch, store, fault, most_calls, shows
):
    run = fuzz("--store", f"{stores}:{store}", "--examples", 200, "--fail-on", "any", fault=fault)
    assert run.status == 1, run.output
    assert int(re.search(r"Divergence in (\d+) step", run.output)[1]) <= most_calls
    [script] = run.scripts
    assert shows in script.read_text()
    assert script.read_text().count("Memory(") <= 3
    with pytest.raises(AssertionError):
        run_here(script)
    monkeypatch.delenv("FAULT")
    run_here(script)


def test_a_script_runs_alone_on_public_names(fuzz, stores):
    [script] = fuzz("--store", f"{stores}:Store", "--fail-on", "any", fault="ties").scripts
    for node in ast.walk(ast.parse(script.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("recallcheck"):
            assert node.module in ("recallcheck", "recallcheck.fuzz")
            assert {alias.name for alias in node.names} <= set(sys.modules[node.module].__all__)
    assert run_alone(script, FAULT="ties").returncode == 1
    assert run_alone(script, FAULT="").returncode == 0


def test_a_seed_gives_the_same_script(fuzz, stores):
    def found(seed):
        run = fuzz(
            "--store", f"{stores}:Store", "--seed", seed, "--fail-on", "any", fault="strict_edge"
        )
        return re.search(r"after (.* calls)", run.output)[1], run.scripts[0].read_text()

    assert found(1) == found(1)
    assert found(1)[0] != found(2)[0]


def test_a_bare_reason_covers_a_convention(fuzz, stores):
    run = fuzz(
        "--store", f"{stores}:KnowsItsTies", "--examples", 15, "--fail-on", "any", fault="ties"
    )
    assert run.status == 0, run.output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--engine", "memory", "--examples", "0"], "--examples"),
        (["--engine", "memory", "--view", "native"], "no native view"),
        (["--engine", "memory", "--out", "{stores}/below"], "cannot be written"),
        (["--engine", "memory", "--", "-x"], "no arguments after --"),
        (["--store", "{stores}:Missing"], "has no Missing"),
        (["--store", "{stores}:Narrow", "--metric", "l2"], "no l2 metric"),
    ],
)
def test_a_wrong_call_is_named(fuzz, stores, arguments, words):
    run = fuzz(*(argument.format(stores=stores) for argument in arguments))
    assert run.status == 2
    assert words in run.output


def test_fail_on_harm_goes_past_a_convention_and_stops_at_harm(fuzz, stores):
    arguments = "--store", f"{stores}:Store", "--examples", 8
    assert "harm      convention" in fuzz(*arguments, "--fail-on", "any", fault="ties").output
    assert fuzz(*arguments, fault="ties").status == 0
    run = fuzz(*arguments, fault="raises")
    assert (run.status, "harm      crash" in run.output) == (1, True)


def test_a_known_convention_covers_nothing_worse(fuzz, stores):
    arguments = "--store", f"{stores}:KnowsAConvention", "--examples", 8, "--fail-on", "any"
    assert fuzz(*arguments, fault="ties").status == 0
    assert fuzz(*arguments, fault="raises").status == 1


@pytest.mark.parametrize("store", ["Log", "Late", "Ordered"])
def test_a_store_is_held_only_to_its_traits(fuzz, stores, store):
    run = fuzz("--store", f"{stores}:{store}", "--examples", 3, "--steps", 10)
    assert run.status == 0, run.output


@pytest.mark.parametrize(
    ("store", "shows"),
    [
        ("TombstonesAreReplayedLast", "store.reopen()"),
        ("FailedRewriteLosesTheOld", ".unjudged.insert_batch("),
        ("UpdateStartsFromACachedRow", ".update("),
    ],
)
def test_a_fault_of_several_calls_gets_a_true_script(fuzz, tmp_path, store, shows):
    path = tmp_path / f"{store}.py"
    path.write_text(
        "import os\nfrom mutants.catalogue import sequences as s\n"
        f"def make(env):\n    return (s.{store} if os.environ['FAULT'] else s.RichStore)(env)\n"
    )
    [script] = fuzz("--store", f"{path}:make", fault="yes").scripts
    assert shows in script.read_text()
    with pytest.raises(AssertionError):
        run_here(script)
    os.environ["FAULT"] = ""  # the fixture restores it
    run_here(script)


@pytest.mark.integration
@pytest.mark.parametrize("engine", ENGINES)
def test_a_normalized_view_passes(fuzz, engine):
    run = fuzz("--engine", engine, "--runtime", "embedded", "--examples", 4, "--steps", 10)
    assert run.status == 0, run.output


@pytest.mark.integration
def test_drift_is_called_drift_and_gets_a_script(fuzz):
    run = fuzz("--engine", "qdrant", "--runtime", "embedded", "--view", "native")
    assert run.status == 1, run.output
    assert "Drift in" in run.output
    assert 'view="native"' in run.scripts[0].read_text()
    with pytest.raises(AssertionError):
        run_here(run.scripts[0])


@pytest.mark.integration
@pytest.mark.parametrize("embedded_server", ["pgvector"], indirect=True)
def test_no_password_is_shown_or_written(fuzz, stores, embedded_server, monkeypatch):
    url, password = embedded_server.address.url, embedded_server.address.password
    run = fuzz("--store", f"{stores}:Store", "--on", "pgvector", "--url", url, fault="raises")
    [script] = run.scripts
    assert "cannot reach" in script.read_text()
    assert password not in run.output + script.read_text()
    with pytest.raises(KeyError, match="RECALLCHECK_URL"):
        run_here(script)
    monkeypatch.setenv("RECALLCHECK_URL", url)
    with pytest.raises(AssertionError, match="cannot reach"):
        run_here(script)


@pytest.mark.integration
@pytest.mark.slow
def test_a_dead_server_is_no_divergence(runner, stores):
    runner.env["FAULT"] = "kills_the_server"
    store = f"{stores}:Store"
    run = runner("--store", store, "--on", "chroma", "--runtime", "embedded", command="fuzz")
    assert run.status == 3, run.output
    assert not (runner.folder / "recallcheck-results").exists()


@pytest.mark.integration
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_leaves_nothing(runner, number):
    scratch = runner.folder / "scratch"
    scratch.mkdir()
    runner.env["TMPDIR"] = str(scratch)
    arguments = ["--engine", "chroma", "--runtime", "embedded", "--examples", 100_000]
    process = runner.start(*arguments, command="fuzz")
    # An example has begun once Chroma has made a folder for a collection's vectors.
    wait_until(lambda: any(path.is_dir() for path in runner.home.glob("runs/*/data/*")))
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert runner.finish(process).status == 128 + number
    assert children
    assert not any(map(alive, children))
    assert runner.leftovers() == list(scratch.glob("recallcheck-*")) == []
    assert not (runner.folder / ".hypothesis").exists()
