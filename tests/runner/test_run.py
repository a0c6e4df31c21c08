"""`recallcheck run` as a user calls it: arguments, exit status, output and results."""

import io
import os
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from recallcheck.contract import samplers
from recallcheck.contract.check import Check
from recallcheck.contract.checks import GROUPS, all_checks
from recallcheck.runner import workers
from recallcheck.runner.plan import Plan
from recallcheck.runner.workers import EVENTS_FILE, Worker
from recallcheck.runtime.choice import ServerOptions
from running import wait_until

ONE = ("-k", "ties.equal_scores_order_by_id")


def test_the_fake_passes_every_quick_check_that_it_can_run(runner):
    run = runner("--engine", "memory")
    outcomes = run.outcomes()
    assert run.status == 0, run.output
    assert list(outcomes) == [check.id for check in all_checks("quick")]
    assert outcomes.pop("durability.writes_survive_a_new_process") == "unsupported"
    assert outcomes.pop("recall.it_survives_a_new_process") == "unsupported"
    assert outcomes.pop("erasure.no_file_keeps_it") == "unsupported"
    of_others = {"remember", "scopes", "engine_paths"}  # a layer's, or native
    of_others |= {"database", "own_files", "model_names", "sampled"}  # a server's, or a user's
    for check in all_checks("quick"):
        if of_others & set(check.needs):
            assert outcomes.pop(check.id) == "unsupported"
    assert set(outcomes.values()) == {"passed"}
    assert {key: run.results[key] for key in ("format", "seed", "tier", "deselected")} == {
        "format": 1,
        "seed": 0,
        "tier": "quick",
        "deselected": 0,
    }
    assert not runner.leftovers()


def test_a_killed_worker_is_no_pass_though_the_other_goes_on(runner):
    process = runner.start("--engine", "memory")
    wait_until(
        lambda: list(runner.home.glob("runs/*/memory-*")) or "paging" in process.log.read_text()
    )
    psutil.Process(process.pid).children()[0].kill()
    run = runner.finish(process)
    assert run.status == 3
    assert "killed by SIGKILL" in run.results["targets"][0]["error"]
    assert list(run.outcomes()) == [check.id for check in all_checks("quick")]
    assert not runner.leftovers()


@pytest.mark.parametrize(
    ("engine", "url", "changes", "count"),
    [
        ("memory", None, {}, 2),
        ("chroma", "http://127.0.0.1:1", {}, 2),
        ("chroma", None, {}, 1),
        ("memory", None, {"tier": "full"}, 1),
        ("memory", None, {"pytest_arguments": ["--pdb"]}, 1),
        ("chroma", "http://127.0.0.1:1", {"store": "a:b"}, 1),
    ],
)
def test_only_a_running_engines_quick_tier_is_split(monkeypatch, engine, url, changes, count):
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    plan = Plan([(engine, "normalized")], ServerOptions(url=url), "quick", 0, None, [])
    shares = [(one.split, one.backwards) for one in workers.shares(replace(plan, **changes))]
    assert shares == ([(True, False), (True, True)] if count > 1 else [(False, False)])


@pytest.mark.parametrize(
    ("flags", "first", "forks"),
    [
        (["-P"], "pass", 2),
        ([], "pass", 0),
        (["-P"], "signal.signal(signal.SIGCHLD, signal.SIG_IGN)", 0),
        (["-P"], "threading.Thread(target=threading.Event().wait, daemon=True).start()", 0),
    ],
)
@pytest.mark.slow
def test_workers_are_forked_only_where_that_is_safe(runner, flags, first, forks):
    code = (
        f"import os, signal, threading; {first}\n"
        "from recallcheck.cli import app\n"
        "from recallcheck.runner import workers\n"
        "workers._cores = lambda: 2\n"
        "os.register_at_fork(after_in_parent=lambda: print('<fork>'))\n"
        "app.main(['run', '--engine', 'memory'])"
    )
    env = os.environ | runner.env | {"TTY_COMPATIBLE": "1"}  # so that the progress bar has a thread
    command = [sys.executable, *flags, "-c", code]
    output = subprocess.check_output(command, cwd=runner.folder, env=env, text=True, timeout=120)
    assert output.count("<fork>") == (forks if sys.platform == "linux" else 0)
    assert output.count("Checking ") == 1


def test_no_check_is_lost_or_without_a_rule():
    groups = (*GROUPS, *samplers.GROUPS)
    declared = [c for group in groups for c in vars(group).values() if isinstance(c, Check)]
    assert sorted(c.id for c in all_checks()) == sorted({c.id for c in declared})
    assert all(check.rule for check in declared)


def test_deselected_checks_are_counted(runner):
    run = runner("--engine", "memory", *ONE)
    assert list(run.outcomes()) == [ONE[1]]
    assert run.results["deselected"] == len(all_checks("quick")) - 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--engine", "pinecone"], "unknown engine 'pinecone'; choose from chroma"),
        (["--view", "raw"], "--view"),
        (["--url", "http://u:hunter2@127.0.0.1:1"], "exactly one engine"),
        (["--engine", "pgvector", "--url", "http://u:hunter2@127.0.0.1:1"], "postgresql://"),
        (["postgresql://u:hunter2@127.0.0.1:1/db"], "argument"),
        (["--engine", "chroma", "--runtime", "embedded", "--image", "x"], "image"),
        (["--engine", "memory", "--view", "native"], "no native view"),
        (["--engine", "memory", "--require", "tys"], "--require must be one of paging"),
        (["--engine", "memory", "-k", "ties and"], "-k"),
        (["--engine", "memory", "--out", "/dev/null/x"], "--out"),
        (["--on", "pgvector"], "--store"),
        (["--store", "absent.py:make"], "does not exist"),
    ],
)
def test_a_wrong_call_is_one_message_and_status_2(runner, arguments, complaint):
    run = runner(*arguments)
    assert run.status == 2
    assert complaint in run.output
    assert run.output.count("error:") == 1
    assert "Traceback" not in run.output
    assert "hunter2" not in run.output


def test_a_wrong_pull_default_is_named(runner):
    runner.env["RECALLCHECK_PULL"] = "no"
    run = runner("--engine", "chroma")
    assert (run.status, "RECALLCHECK_PULL" in run.output) == (2, True)


@pytest.mark.parametrize(
    "arguments", [["-k", "no_such_check"], ["-k", "new_process"], ["--", "--collect-only"]]
)
def test_a_run_that_judges_nothing_is_not_green(runner, arguments):
    run = runner("--engine", "memory", *arguments)
    assert run.status == 3
    assert "passed" not in run.outcomes().values()


def test_a_required_group_must_be_judged(runner):
    assert runner("--engine", "memory", *ONE, "--require", "ties").status == 0
    run = runner("--engine", "memory", "-k", "new_process or own_text", "--require", "durability")
    assert (run.status, "required group durability" in run.output) == (1, True)


def test_the_folders_own_pytest_setup_is_ignored(runner):
    (runner.folder / "conftest.py").write_text("raise SystemExit(9)")
    (runner.folder / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    (runner.folder / "numpy.py").write_text("raise SystemExit(9)")
    runner.env |= {"PYTEST_ADDOPTS": "--collect-only", "PYTEST_PLUGINS": "no_such_plugin"}
    assert runner("--engine", "memory", *ONE).outcomes() == {ONE[1]: "passed"}


def test_arguments_after_two_dashes_reach_pytest(runner):
    run = runner("--engine", "memory", *ONE, "--", "--junitxml=junit.xml")
    assert "1 passed" in run.output
    assert "equal_scores_order_by_id" in (runner.folder / "junit.xml").read_text()


def test_a_stopped_docker_is_no_reason_to_fall_back_when_asked_for(runner):
    runner.env["DOCKER_HOST"] = f"unix://{runner.folder}/absent.sock"
    run = runner("--engine", "qdrant", "--runtime", "container")
    assert run.status == 3
    assert run.output.count("Docker does not answer") == 1
    assert set(run.outcomes().values()) == {"error"}


def test_an_event_that_is_finished_during_a_read_comes_whole(tmp_path, monkeypatch):
    class Growing(io.BytesIO):
        def __iter__(self):
            return iter([b'{"event": 1}\n', b'{"eve', b'nt": 2}\n'])

    worker = object.__new__(Worker)
    worker._folder, worker._read = tmp_path, 0
    (tmp_path / EVENTS_FILE).write_bytes(b"".join(Growing()))
    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "open", lambda *_: Growing())
        assert list(worker.new_events()) == [{"event": 1}]
    assert list(worker.new_events()) == [{"event": 2}]
