import ast
import os
import runpy
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from recallcheck.contract.checks import all_checks
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict
from recallcheck.runner.script_cases import CASES
from recallcheck.runner.scripts import write_scripts
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import DEFAULT_ENGINES, find_engine
from recallcheck.runtime.serve import serve

# No engine's own search has decay, so that check cannot drift.
CHECKS = [
    check.id
    for check in all_checks()
    if check.group in ("ties", "threshold") and "half_life" not in check.needs
]
PRODUCTS = [(name, one) for name in DEFAULT_ENGINES for one in find_engine(name).bare_clients]


def scripts(out, engine, product, checks=CHECKS, outcome="drift", view="native", **facts):
    verdicts = [Verdict(check, outcome) for check in checks]
    target = TargetResult(engine, view, product, checks=verdicts, **facts)
    return write_scripts(Results(0, "quick", targets=[target]), out)


@pytest.mark.parametrize("check", CHECKS)
def test_every_check_has_one_script_that_names_it(tmp_path, check):
    [script] = scripts(tmp_path, "qdrant", "Qdrant", [check])
    assert script.parent == tmp_path / "scripts"
    assert f"# Check: {check}\n" in script.read_text()


def test_no_case_names_a_check_that_is_gone():
    for case in CASES:
        assert sum(map(case.shows, CHECKS)) == len(case.checks), case.name


@pytest.mark.parametrize(("engine", "product"), PRODUCTS)
def test_a_script_imports_only_the_client_and_names_the_versions(tmp_path, engine, product):
    written = scripts(tmp_path, engine, product, server_version="7.1", client_version="8.2")
    assert len(written) == len(CASES)
    for text in (script.read_text() for script in written):
        nodes = list(ast.walk(ast.parse(text)))
        imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        imported |= {node.names[0].name for node in nodes if isinstance(node, ast.Import)}
        [client] = imported - sys.stdlib_module_names
        assert not client.startswith("recallcheck")
        assert text.startswith(f"# {product} 7.1\n")
        assert "==8.2" in text
        assert ("URL" in text) == (product not in ("Milvus Lite", "Qdrant local mode"))


@pytest.mark.parametrize(
    "other",
    [{"outcome": "passed"}, {"view": "custom"}, {"checks": ["paging.ids_order_by_code_point"]}],
)
def test_only_a_native_tie_or_threshold_drift_gets_one(tmp_path, other):
    assert scripts(tmp_path, "qdrant", "Qdrant", **other) == []
    assert list(tmp_path.iterdir()) == []


def test_stale_scripts_go_and_other_files_stay(tmp_path):
    scripts(tmp_path, "qdrant", "Qdrant")
    mine = tmp_path / "scripts" / "qdrant_mine.py"
    mine.write_bytes(b"# \xff\n")
    [fresh] = scripts(tmp_path, "chroma", "Chroma", CHECKS[:1])
    assert set(mine.parent.iterdir()) == {mine, fresh}


def test_a_servers_version_stays_a_comment(tmp_path):
    [script] = scripts(tmp_path, "qdrant", "Qdrant", CHECKS[:1], server_version="1\rx = 2\ny = 3")
    assert isinstance(ast.parse(script.read_bytes()).body[0], ast.Import)


EDGES = ["threshold_edge_cosine", "threshold_edge_dot", "threshold_edge_l2", "threshold_own_score"]
BETWEEN = ["threshold_between_cosine", "threshold_between_dot", "threshold_between_l2"]
CUTS = [case.name for case in CASES if case.name.startswith(("ties_cut", "ties_order"))]
STEADINESS = ["ties_prefix", "ties_offset", "ties_rewrite"]
HELD = [*BETWEEN, "threshold_with_the_cut", "ties_close", "ties_repeat"]


@pytest.mark.integration
@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "product", "drifting", "holding"),
    [
        ("pgvector", "pgvector", CUTS + STEADINESS, EDGES + HELD),
        ("qdrant", "Qdrant local mode", CUTS + EDGES, STEADINESS + HELD),
        ("milvus", "Milvus Lite", ["ties_cut", *EDGES], [*BETWEEN, "threshold_with_the_cut"]),
        ("chroma", "Chroma", ["ties_cut", "ties_cut_dot", "ties_cut_l2"], ["ties_close"]),
    ],
    ids=DEFAULT_ENGINES,
)
def test_scripts_see_the_drift(tmp_path, monkeypatch, capsys, engine, product, drifting, holding):
    """In this process, since importing the client for each script would take most of the time."""
    by_case = dict(zip((c.name for c in CASES), scripts(tmp_path, engine, product), strict=True))
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(sys, "argv", ["script"])
    with ExitStack() as stack:
        server = None
        if find_engine(engine).bare_clients[product].example_url:
            server = stack.enter_context(serve(find_engine(engine), ServerOptions("embedded")))
            monkeypatch.setenv(f"{engine.upper()}_URL", server.address.url)
        statuses = {}
        for name in drifting + holding:
            # A script makes its collection several times, which fails unless each is dropped.
            with pytest.raises(SystemExit) as ended:
                runpy.run_path(str(by_case[name]), run_name="__main__")
            statuses[name] = ended.value.code
            _, expected, got, *_ = capsys.readouterr().out.splitlines()
            same = expected.removeprefix("  expected ") == got.removeprefix("  got      ")
            assert same == (statuses[name] == 0)
    assert statuses == dict.fromkeys(drifting, 1) | dict.fromkeys(holding, 0)


@pytest.mark.integration
@pytest.mark.slow
def test_as_a_program_it_tells_the_drift_from_a_dead_server(tmp_path):
    [script] = scripts(tmp_path, "pgvector", "pgvector", ["ties.equal_scores_order_by_id"])

    def run(url):
        env = os.environ | {"PGVECTOR_URL": "the argument wins"}
        command = [sys.executable, script, url]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    with serve(find_engine("pgvector"), ServerOptions("embedded")) as server:
        done = run(server.address.url)
    assert (done.returncode, done.stderr) == (1, "")
    assert "expected [1, 2, 3, 4, 5]" in done.stdout
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert run(f"postgresql://127.0.0.1:{closed.getsockname()[1]}/none").returncode == 2


def test_a_copy_of_a_script_under_another_name_is_kept(tmp_path):
    [script] = scripts(tmp_path, "qdrant", "Qdrant", CHECKS[:1])
    (copy := script.with_name("my_report.py")).write_bytes(script.read_bytes())
    scripts(tmp_path, "qdrant", "Qdrant", [])
    assert list(script.parent.iterdir()) == [copy]
