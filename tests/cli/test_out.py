"""`--out`: only what we wrote is removed or overwritten, and one command writes at a time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from recallcheck.cli.app import main
from recallcheck.report.files import write_reports
from reporting import passed, run, target
from running import RELEASES, wait_until

ROOT = Path(__file__).parents[2]
RUN = ["results.json", "summary.md", "report.html"]
COMPARISON = ["compare.json", "report.html"]
CALIBRATION = ["calibration.json", "calibration.html"]
FUZZ = "fuzz-memory-normalized-seed0.py"
ONE = "run --engine memory -k ties.equal_scores_order_by_id"
COMPARE = "compare m.jsonl --queries q.jsonl --engine memory"
WAITING = """
import os, time

def make(env):
    open("started", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.05)
    raise OSError("no store")
"""


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")  # the commands add to it
    row = {"id": "a", "user_id": "ann", "embedding": [1, 0]}
    Path("m.jsonl").write_text(json.dumps(row | {"content": "tea"}))
    Path("q.jsonl").write_text(json.dumps(row | {"query": "which"}))
    write_reports(run(target(passed())), Path("fine"))
    Path("out").mkdir()
    return Path("out")


def status_of(call):
    command, *rest = call.split()
    with pytest.raises(SystemExit) as ended:
        main([command, *rest, "--out", "out"])
    return ended.value.code


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def earlier(out, names):
    if names == RUN:
        write_reports(run(target(passed())), out)
    elif names == COMPARISON:
        assert status_of(COMPARE) == 0
    elif names == CALIBRATION:
        (out / names[0]).write_text('{"format": 1, "model": "m", "probe_set": "en"}')
        (out / names[1]).write_text("<!doctype html><title>recallcheck: x</title>")
    else:
        (out / FUZZ).write_text("# Found by `recallcheck fuzz --seed 0` in memory.\n")


@pytest.mark.parametrize(
    ("call", "name"),
    [
        *((ONE, name) for name in RUN),
        ("run --no-such-flag", "summary.md"),
        ("run --engine qdrant --view native", "scripts/qdrant_ties_cut.py"),
        ("run --engine qdrant --view native", "scripts"),
        ("run --engine qdrant --view native", "baselines/qdrant-1.0.json"),
        ("upgrade --engine chroma --from 1.0.0 --to 1.1.0", "report.html"),
        ("report fine", "results.json"),
        *((COMPARE, name) for name in COMPARISON),
        *(("calibrate --model absent/", name) for name in CALIBRATION),
        ("fuzz --engine memory --examples 1", FUZZ),
    ],
)
def test_a_file_of_the_users_is_refused_before_the_work(out, capsys, call, name):
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text('{"format": 1, "about": "recallcheck: my notes"}')
    before = contents(out)
    assert status_of(call) == 2
    assert contents(out) == before
    said = capsys.readouterr()
    assert said.out == ""
    assert name in said.err or "no-such-flag" in said.err


def test_a_link_is_the_users_whatever_it_leads_to(out):
    (out / "summary.md").symlink_to("../fine/summary.md")
    assert status_of("report fine") == 2
    assert (out / "summary.md").is_symlink()


@pytest.mark.parametrize(
    ("call", "names", "goes"),
    [
        ("run --engine nothing", RUN, True),
        ("run --tier nothing", RUN, True),
        ("run --no-such-flag", RUN, True),
        ("run --disposable=yes", RUN, True),
        ("run --call-timeout nan", RUN, True),
        ("run --engine memory --baseline absent", RUN, True),
        ("run --engine nothing", CALIBRATION, False),
        ("upgrade", RUN, True),
        ("report --no-such-flag absent", RUN, True),
        ("report --no-such-flag out", RUN, False),
        ("report out", RUN, False),
        ("report out/results.json", RUN, False),
        ("compare absent --queries q", COMPARISON, True),
        ("calibrate --noise 0", CALIBRATION, True),
        ("calibrate --noise 0", RUN, False),
        ("fuzz --engine memory --store absent:make", [FUZZ], True),
        ("fuzz --engine memory --store absent:make --seed 1", [FUZZ], False),
        # Two commands have a report.html, and neither takes the other's.
        (COMPARE, RUN, False),
        (ONE, COMPARISON, False),
    ],
)
def test_a_wrong_call_leaves_no_old_verdict_of_its_own(out, call, names, goes):
    earlier(out, names)
    before = contents(out)
    assert status_of(call) == 2
    assert contents(out) == ({} if goes else before)


def test_a_refusal_too_leaves_no_old_verdict(out):
    earlier(out, RUN)
    (out / "summary.md").write_text("mine")
    assert status_of(ONE) == 2
    assert contents(out) == {"summary.md": b"mine"}


def test_a_wrong_call_makes_no_folder(out):
    out.rmdir()
    assert status_of("run --engine nothing") == 2
    assert not out.exists()


def test_a_candidate_never_replaces_the_baseline_that_it_is_compared_with(out, capsys):
    (out / "baselines").mkdir()
    assert status_of("run --store absent:make --baseline out/baselines") == 2
    assert "would overwrite the baselines" in capsys.readouterr().err


def test_a_second_command_is_refused_while_the_first_runs(runner):
    Path("waiting.py").write_text(WAITING)
    first = runner.start("--store", "waiting.py:make", "--out", "out")
    wait_until(lambda: Path("started").exists() or first.poll() is not None)
    second = runner("fine", "--out", "out", command="report")
    Path("go").touch()
    assert (second.status, "is in use" in second.output) == (2, True)
    assert runner.finish(first).status == 3
    assert "Not fine" in Path("out/summary.md").read_text("utf-8")
    assert status_of("report fine") == 0


@pytest.mark.slow
@pytest.mark.history
@pytest.mark.parametrize("release", [RELEASES[0], "40d35ce416ff"])
@pytest.mark.parametrize("call", ["report fine", COMPARE])
def test_what_a_release_wrote_is_ours(out, monkeypatch, release, call):
    archive = subprocess.check_output(
        ["git", "-C", ROOT, "archive", release, "harness", "adapters"]
    )
    subprocess.run(["tar", "-x"], input=archive, check=True)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", "harness:adapters")
        old = [sys.executable, "-m", "recallcheck", *call.replace("fine", "absent").split()]
        subprocess.run([*old, "--out", "out"], capture_output=True)
    assert "report.html" in contents(out)
    assert status_of(call) == 0
