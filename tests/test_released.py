"""What each release stored or pickled opens whole today. The releases come from the git history."""

import json
import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from recallcheck.results.baselines import read_baselines
from running import ENGINES, RELEASES

pytestmark = pytest.mark.history

# Run by both sides, so outside the step `read` they use only what the first release had.
STORES = """
import json, sys
from datetime import UTC, datetime, timedelta
import recallcheck as rc

step, engine, *names = sys.argv[1:]
for name in names:
    view = name.partition("-")[0]
    start, exact = datetime(2025, 1, 1, tzinfo=UTC), view == "normalized"
    memories = [
        rc.Memory(
            user_id="änn",
            memory_id=f"m{n:02}",
            content=f"note {n} 'é'" + "\\0" * exact,
            created_at=start + timedelta(microseconds=n),
            session_id="s" if n % 2 else None,
            metadata={"kind": "ab"[n % 2], "n": n},
        )
        for n in range(30)
    ]
    with rc.open_store(
        engine, runtime="embedded", view=view, name=name, clock=rc.ManualClock(start)
    ) as store:
        if step == "write":
            store.insert_batch(memories[:1])
            store.insert_batch(memories[1:])
            store.forget("änn", ["m07"])
        hits = store.search("änn", memories[3].content, 3, where={"kind": "b"})
        assert hits[0].memory == memories[3]
        answers = [hits if exact else [hit.memory.memory_id for hit in hits]]
        if exact and step == "write":
            store.put("änn", "city", {"name": "Oslo"})
            store.put("änn", "city", {"name": "Bodø"}, expected_version=1, ttl=60)
            json.dump(store.recall_after("änn", None, 9).next_cursor, open(name, "w"))
        if exact:
            answers += [store.recall_page("änn", 1, 50), store.get("änn", "city")]
            answers += [store.recall_after("änn", json.load(open(name)), 9).memories]
        if step == "read":  # before any row of today's is there
            other = {"$nin": ["a"]} if exact else {"$ne": "a"}  # Milvus Lite has no $nin
            wanted = {"n": {"$gt": 5, "$lte": 11}, "kind": other}
            window = {"session_id": "s", "since": start, "until": memories[11].created_at}
            for more, numbers in ({}, {9, 11}), (window, {9}):
                found = store.search("änn", "note", 9, where=wanted, **more)
                assert {hit.memory.metadata["n"] for hit in found} == numbers
            store.insert_batch([memories[7]])
            assert store.search("änn", memories[7].content)[0].memory == memories[7]
        if exact and step == "read":
            assert store.recall_page("änn", 1, 50, "asc") == memories
            assert store.put("änn", "city", "Oslo", expected_version=2) == 3
            assert store.recall_page("änn", 1, 9, "asc", where=wanted) == memories[7:12:2]
            assert store.update("änn", "m00", metadata={"n": 99})
            store.forget_where("änn", {"$not": {"n": {"$lt": 2}}})
            assert store.recall_page("änn", 1, 50) == [memories[1]]
    print(*map(ascii, answers), sep="\\n")
"""

VALUES = """
from datetime import UTC, datetime
import recallcheck as rc

moment = datetime(2025, 3, 4, 5, 6, 7, 8, tzinfo=UTC)
memory = rc.Memory(
    user_id="änn", content="é", memory_id="m", created_at=moment, session_id="s", metadata={"n": 1}
)
values = [memory, rc.Hit(memory, 0.5), rc.Page([memory], "cursor"), rc.Entry({"a": [1]}, 2)]
"""

PICKLE = """
import pickle
for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
    print(pickle.dumps(values, protocol).hex())
"""


@pytest.fixture(scope="session")
def path_of(tmp_path_factory):
    """Gives the PYTHONPATH that puts a release, with its entry points, before the checkout."""

    @cache
    def install(release):
        source, folder = tmp_path_factory.mktemp("source"), str(tmp_path_factory.mktemp("release"))
        tree = subprocess.check_output(["git", "archive", release], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x"], input=tree, cwd=source, check=True)
        options = ["-q", "-p", sys.executable, "--no-deps", "--target", folder]
        subprocess.run(["uv", "pip", "install", *options, source], check=True)
        where = [sys.executable, "-c", "import recallcheck; print(recallcheck.__file__)"]
        found = subprocess.check_output(where, env=os.environ | {"PYTHONPATH": folder}, text=True)
        assert Path(found.strip()).is_relative_to(folder)
        return folder

    return install


def python(runner, *arguments, **variables):
    command, env = [sys.executable, "-c", *arguments], os.environ | runner.env | variables
    return subprocess.check_output(command, cwd=runner.folder, env=env, text=True).splitlines()


@pytest.mark.parametrize(
    "engine",
    [
        "file",
        *(pytest.param(e, marks=[pytest.mark.integration, pytest.mark.slow]) for e in ENGINES),
    ],
)
def test_stores(runner, path_of, engine):
    views = ["normalized"] if engine == "file" else ["normalized", "native"]
    then, names = [], []
    for release in RELEASES:
        its = [f"{view}-{release}" for view in views]
        then += python(runner, STORES, "write", engine, *its, PYTHONPATH=path_of(release))
        names += its
    assert len(then) > len(names)
    assert python(runner, STORES, "read", engine, *names) == then


@pytest.mark.parametrize("release", RELEASES)
def test_pickles(runner, path_of, release):
    pickles = python(runner, VALUES + PICKLE, PYTHONPATH=path_of(release))
    today = {}
    exec(VALUES, today)
    loaded = [pickle.loads(bytes.fromhex(one)) for one in pickles]
    assert loaded == [today["values"]] * (pickle.HIGHEST_PROTOCOL + 1)


@pytest.mark.integration
@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_results_and_a_baseline(runner, path_of, release):
    run = "--engine", "qdrant", "--runtime", "embedded", "-k", "ties.", "--baseline", "known"
    runner.env["PYTHONPATH"] = path_of(release)
    then = runner(*run, "--update-baseline")
    assert then.status == 0, then.output
    assert "drift" in then.outcomes("native").values()
    del runner.env["PYTHONPATH"]
    merged = runner(runner.folder / "out0", command="report")
    for view in "native", "normalized":
        for check_id, check in then.checks(view).items():
            # These two say how that release judged a check, and not what it found.
            found = {key: value for key, value in check.items() if key not in ("fitted", "since")}
            now = merged.checks(view)[check_id]
            if not found.get("cause"):  # it now has that of its finding
                found.pop("cause", None)
            assert found == {key: now[key] for key in found}
    for old, new in zip(then.results["targets"], merged.results["targets"], strict=True):
        for was, now in zip(old.get("findings", ()), new["findings"], strict="findings" in old):
            assert sorted(now["checks"]) == sorted(was["checks"])
            assert all(now[key] == was[key] for key in ("harm", "title", "fix", "cause"))

    [baseline] = read_baselines(runner.folder / "known")
    written = json.loads(baseline.path.read_text())
    assert "drift" in written["checks"].values()
    for field in "product", "version", "checks", "harms", "anomalies":
        assert getattr(baseline, field) == written.get(field, {})
    again = runner(*run)
    [native] = (target for target in again.results["targets"] if target["view"] == "native")
    assert native["baseline"]["version"] == written["version"]
