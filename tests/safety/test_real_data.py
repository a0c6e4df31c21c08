"""A run changes only what it made, and quotes nothing else."""

import json
import shutil
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest

from recallcheck import DeterministicEmbedder
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.serve import serve
from safety import careless_stores as stores
from safety.careless_stores import REAL

NOBODY = "sequences.an_empty_user_is_nobody"  # the check that empties a careless store
PLAIN = "isolation.each_user_sees_their_own"
ON = {"pgvector": stores.Postgres, "chroma": stores.Chroma, "milvus": stores.Milvus}


def opened(kind, url=None):
    return kind(SimpleNamespace(url=url, embedder=DeterministicEmbedder(2)))


@pytest.fixture
def app(runner, monkeypatch):
    """The application's own database, which holds real rows."""
    shutil.copy(stores.__file__, runner.folder / "test_stores.py")
    monkeypatch.setenv("DATABASE_URL", str(runner.folder / "app.sqlite"))
    with closing(opened(stores.Sqlite)) as real:
        real.add(REAL)
        yield real


def store(name):
    return "--store", f"test_stores.py:{name}"


def kept(real):
    return sorted(row for row in real.rows() if row[0].startswith("customer")) == sorted(REAL)


def export(folder):
    row = {"user_id": REAL[0][0], "id": REAL[0][1], "content": "exported", "embedding": [1, 0]}
    query = {"user_id": REAL[0][0], "query": "q", "embedding": [1, 0]}
    for name, content in ("memories", row), ("queries", query):
        (folder / f"{name}.jsonl").write_text(json.dumps(content))
    return "memories.jsonl", "--queries", "queries.jsonl"


@pytest.mark.parametrize("command", ["run", "fuzz", "compare"])
@pytest.mark.parametrize("name", ["Sqlite", "EmptiesItsTableAfterwards"])
def test_a_store_that_opens_its_own_database_is_refused(runner, app, command, name):
    files = export(runner.folder) if command == "compare" else ()
    run = runner(*files, *store(name), command=command)
    assert run.status == 2, run.output
    assert "--disposable" in run.output
    assert "env.directory" in run.output
    assert (runner.folder / "app.sqlite").exists()
    assert kept(app)
    [marker] = set(app.rows()) - set(REAL)
    assert marker[0] in run.output


def test_it_is_refused_in_pytest_too(runner, app):
    run = runner.pytest("-k", NOBODY)
    assert (run.status, "--recallcheck-disposable" in run.output, kept(app)) == (1, True, True)
    runner.pytest("-k", NOBODY, "--recallcheck-disposable")
    assert not kept(app)


def test_a_store_that_shows_no_marker_is_judged_and_gets_no_delete(runner, app):
    run = runner(*store("FindsNothing"), "-k", f"{PLAIN} or {NOBODY} or forget_user")
    assert (run.status, run.outcomes()[PLAIN], kept(app)) == (1, "failed", True)
    assert "not sent without --disposable" in run.checks()[NOBODY]["detail"]
    assert runner(*store("FindsNothing"), "-k", NOBODY).status == 3


def test_a_second_run_on_disposable_data_is_as_green_as_the_first(runner, app):
    runs = [runner(*store("Sqlite"), "--disposable", "-k", PLAIN) for _ in range(2)]
    assert [run.status for run in runs] == [0, 0]


def test_no_report_shows_a_strangers_row(runner, app):
    run = runner(*store("ReadsEveryone"), "--disposable", "-k", "isolation and not forget")
    assert run.checks()[PLAIN]["harm"] == "leak"
    runner(*store("ReadsEveryone"), "--disposable", "--out", "out0", command="fuzz")
    files = export(runner.folder)
    runner(*files, *store("ReadsEveryone"), "--disposable", "--out", "cmp", command="compare")
    written = [*runner.folder.glob("log*"), *runner.folder.glob("out0/*.*")]
    text = "".join(path.read_text() for path in [*written, *runner.folder.glob("cmp/*")])
    assert "stranger1" in text
    for words in "patient", "customer-1", "real-1":
        assert words not in text


def test_compare_credits_no_store_with_rows_that_were_there_before(runner, app):
    both = *export(runner.folder), *store("Sqlite"), *store("KeepsNothing")
    run = runner(*both, "--disposable", command="compare")
    assert (run.status, kept(app)) == (1, True), run.output


@contextmanager
def production(engine):
    with serve(find_engine(engine), ServerOptions("embedded")) as server:
        real = opened(ON[engine], server.address.url)
        real.add(REAL)
        yield server, real


def databases(server):
    if server.engine.name == "pgvector":
        with psycopg.connect(server.address.url) as db:
            return db.execute("SELECT datname FROM pg_database ORDER BY 1").fetchall()
    with closing(server.connect()) as connection:
        if server.engine.name == "chroma":
            return connection._client._admin_client.list_databases()
        return connection._link.call("list_databases")


@pytest.mark.slow
@pytest.mark.integration
@pytest.mark.parametrize("engine", ON)
def test_real_rows_come_through_a_careless_stores_run(runner, app, engine):
    with production(engine) as (server, real):
        before, where = databases(server), ("--on", engine, "--url", server.address.url)
        runs = [
            runner(*store(ON[engine].__name__), *where, "-k", k) for k in (NOBODY, PLAIN, PLAIN)
        ]
        assert [run.status for run in runs] == [1, 0, 0], runs[0].output
        assert sorted(real.rows()) == sorted(REAL)
        assert (databases(server), runner.leftovers()) == (before, [])


@pytest.fixture(scope="module")
def postgres():
    with production("pgvector") as both:
        yield both


@pytest.mark.slow
@pytest.mark.integration
def test_a_parameter_does_not_lead_back_to_the_real_database(runner, app, postgres):
    server, real = postgres
    where = "--on", "pgvector", "--url", f"{server.address.url}?dbname=postgres"
    assert (runner(*store("Postgres"), *where, "-k", NOBODY).status, kept(real)) == (1, True)


@pytest.mark.slow
@pytest.mark.integration
@pytest.mark.parametrize("command", ["run", "upgrade"])
def test_a_server_of_ours_does_not_vouch_for_another_database(runner, app, postgres, command):
    server, real = postgres
    runner.env["DATABASE_URL"] = server.address.url
    where = ["--on", "pgvector"]
    if command == "upgrade":
        where = ["--engine", "pgvector", "--from", "0.8.1", "--to", "0.8.1"]
    run = runner(*store("PostgresOfItsOwn"), *where, "--runtime", "embedded", command=command)
    assert (run.status, kept(real)) == (2, True), run.output


@pytest.mark.slow
@pytest.mark.integration
def test_a_role_that_may_make_no_database_needs_an_empty_one(runner, app, postgres):
    server, real = postgres
    with psycopg.connect(server.address.url, autocommit=True) as db:
        db.execute("CREATE ROLE app LOGIN PASSWORD 'pw-of-app'; GRANT ALL ON memories TO app")
    url = f"postgresql://app:pw-of-app@{urlsplit(server.address.origin).netloc}/postgres"
    before = real.rows()
    run = runner(*store("Postgres"), "--on", "pgvector", "--url", url)
    assert (run.status, real.rows()) == (2, before)
    assert "permission denied" in run.output


@pytest.mark.slow
@pytest.mark.integration
def test_the_next_run_drops_the_database_of_one_that_was_killed(runner, app, postgres):
    server, _ = postgres
    before, where = databases(server), ("--on", "pgvector", "--url", server.address.url)
    Path(runner.folder / "slow.py").write_text(
        "import os, signal\nfrom test_stores import Postgres\n"
        "def make(env):\n    os.kill(os.getpid(), signal.SIGKILL)\n"
    )
    assert runner("--store", "slow.py:make", *where).status == 3
    assert databases(server) != before
    assert runner(*store("Postgres"), *where, "-k", PLAIN).status == 0
    assert (databases(server), runner.leftovers()) == (before, [])


@pytest.mark.slow
@pytest.mark.integration
def test_sharing_needs_no_flag_inside_a_server_of_ours_and_only_there(runner, app):
    ours = "--on", "chroma", "--runtime", "embedded", "-k", PLAIN
    assert runner(*store("Chroma"), *ours).status == 0
    with production("chroma") as (server, real):
        runner.env["DATABASE_URL"] = server.address.url
        assert (runner(*store("ChromaOfItsOwn"), *ours).status, kept(real)) == (2, True)
        where = "--on", "chroma", "--url", server.address.url
        run = runner(*store("ChromaInTheDefaultDatabase"), *where)
        assert (run.status, "did not use the scratch database" in run.output) == (2, True)
