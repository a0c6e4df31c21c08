"""An engine that cannot be had, or dies, is one clear error and never drift or a pass."""

import socket
import sys
from dataclasses import replace

import psutil
import pytest

from recallcheck import EngineUnavailable
from recallcheck.contract.checks import all_checks
from recallcheck.driver.engine import Command, ProcessRecipe
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.serve import serve
from running import ENGINES, wait_until

pytestmark = [pytest.mark.integration, pytest.mark.slow]


def assert_one_error(run, complaint):
    assert run.status == 3, run.output
    assert run.output.count("error: ") == 1
    assert complaint in run.output
    assert "Traceback" not in run.output
    assert set(run.outcomes().values()) == {"error"}
    assert "hunter2" not in run.output + str(run.results)


@pytest.mark.parametrize("listening", [False, True], ids=["closed", "silent"])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_wrong_url(runner, engine, listening):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        where = f"127.0.0.1:{ours.getsockname()[1]}"
        scheme = find_engine(engine).remote.schemes[0]
        run = runner("--engine", engine, "--url", f"{scheme}://ann:hunter2@{where}")
    assert_one_error(run, f"{scheme}://{where} does not answer")


@pytest.mark.parametrize("embedded_server", ["pgvector"], indirect=True)
def test_a_password_stays_out_of_everything(runner, embedded_server):
    address = embedded_server.address
    wrong = address.url.replace(address.password, "hunter2")
    assert_one_error(runner("--engine", "pgvector", "--url", wrong), "authentication failed")
    process = runner.start("--engine", "pgvector", "--url", address.url, "-k", "ties", "--", "-rA")
    run = runner.finish(process)
    written = [path.read_text() for path in process.out.rglob("*") if path.is_file()]
    assert run.status == 0
    assert address.password not in run.output + "".join(written)


def test_a_server_that_dies_is_an_error_and_not_drift(runner):
    process = runner.start("--engine", "chroma", "--runtime", "embedded", "--view", "native")
    wait_until(lambda: "chroma native, " in process.log.read_text())
    [pid] = [ledger["process"]["pid"] for ledger in runner.ledgers() if "process" in ledger]
    psutil.Process(pid).kill()
    run = runner.finish(process)
    listed = run.outcomes()
    outcomes = [listed[check.id] for check in sorted(all_checks("quick"), key=lambda c: c.turn)]
    assert run.status == 3
    assert set(outcomes[outcomes.index("error") :]) == {"error"}
    assert "chroma (embedded) stopped. Its last log lines:" in run.output


def test_a_failed_start_shows_the_log_without_the_password():
    def prepare(data, port, password):
        return Command([sys.executable, "-c", f"print('disk is full, {password}')"])

    engine = replace(find_engine("pgvector"), embedded=ProcessRecipe(prepare))
    complaint = pytest.raises(EngineUnavailable, match=r"last log lines:\n  disk is full, \*\*\*$")
    with complaint, serve(engine, ServerOptions("embedded")):
        pass


@pytest.mark.parametrize(
    "module",
    ["recallcheck_adapters.chroma.connection", "chromadb.api.fastapi"],
    ids=["early", "late"],
)
def test_a_client_that_lacks_a_module_fails_at_once(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr("recallcheck.runtime.server._START_SECONDS", 5)
    words = f"^the client of chroma cannot be imported .*{module}"
    complaint = pytest.raises(EngineUnavailable, match=words)
    with complaint, serve(find_engine("chroma"), ServerOptions("embedded")):
        pass


@pytest.mark.docker
def test_a_container_that_fails_to_start_does_not_fall_back(runner):
    wrong = find_engine("chroma").container.images.local
    run = runner("--engine", "milvus", "--image", wrong)
    assert run.status == 3
    assert "Its last log lines" in run.output
    assert not runner.leftovers()


@pytest.mark.docker
def test_an_absent_image_is_named(runner):
    assert_one_error(runner("--engine", "qdrant", "--image", "absent:1"), "absent:1 is not here")


def test_without_docker_auto_goes_embedded_and_says_why(runner):
    runner.env["DOCKER_HOST"] = f"unix://{runner.folder}/absent.sock"
    run = runner("-k", "equal_scores_order_by_id or edge_is_inclusive")
    assert run.status == 0, run.output
    products = {target["product"] for target in run.results["targets"]}
    assert products == {"pgvector", "Milvus Lite", "Qdrant local mode", "Chroma"}
    assert run.output.count("embedded (Docker does not answer") == 4
    closing = run.output[run.output.index("\nThe same tie") :].partition("Drift:")[0]
    assert max(map(len, closing.splitlines())) <= 100
    words = " ".join(closing.split())
    assert "all 4, normalized m01 m02 m03 m04 m05" in words
    for finding in "pgvector, native keeps it", "Milvus Lite, native drops it", "has no threshold":
        assert finding in words


def test_pdb_stops_in_the_check_with_the_engine_up(runner):
    (runner.folder / "typed").write_text("p ('alive', scene.target.server.outage())\nq\n")
    with (runner.folder / "typed").open() as typed:
        arguments = ("--engine", "chroma", "--runtime", "embedded", "-k", "ties", "--", "--pdb")
        run = runner(*arguments, stdin=typed)
    assert "test_equal_scores_order_by_id()" in run.output
    assert "('alive', None)" in run.output
    assert not runner.leftovers()
