"""Each harm leaves a test that fails until the store is mended, and a command that repeats it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

STORE = """
import os
from mutants.catalogue import concurrency, isolation, visibility, writes
from mutants.store import CorrectStore
from mutants.narrow import AssignedIds

class Assigns(writes.ForgetTakesOneId, AssignedIds): pass

def make(env):
    return eval(os.environ["FAULT"])(env)
"""


@pytest.fixture
def run(runner):
    (runner.folder / "app.py").write_text(STORE)
    runner.env["PYTHONPATH"] = str(Path(__file__).parents[2])

    def run(fault, checks, *more):
        runner.env["FAULT"] = fault
        return runner("--store", "app.py:make", "--out", "out", "-k", checks, *more)

    return run


def harms(runner):
    return sorted((runner.folder / "out/harms").iterdir())


def status_of(runner, fault, *command):
    variables = os.environ | runner.env | {"FAULT": fault}
    ended = subprocess.run(
        [sys.executable, "-m", *command], cwd=runner.folder, env=variables, capture_output=True
    )
    return ended.returncode


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "checks", "tier", "shows"),
    [
        ("isolation.ReadsUsersByPrefix", "isolation.lookalike_users", "quick", 'user_id="12"'),
        ("visibility.ReadsItsOwnSnapshot", "a_write_shows_on_another", "quick", ".handle(2)"),
        ("Assigns", "just_those_named", "quick", 'store.forget("ann", ["m0'),
        ("concurrency.BusyWritesAreDropped", "threads_and_tasks_lose", "full", "store.check("),
    ],
)
def test_a_harm_leaves_a_test_that_fails_until_it_is_mended(
    run, runner, fault, checks, tier, shows
):
    assert run(fault, checks, "--tier", tier).status == 1
    [test] = harms(runner)
    assert shows in test.read_text()
    assert len(test.read_text().splitlines()) < 45
    assert [status_of(runner, one, "pytest", test) for one in (fault, "CorrectStore")] == [1, 0]
    assert status_of(runner, fault, "pytest", "out") == pytest.ExitCode.NO_TESTS_COLLECTED


def test_a_later_run_removes_our_tests_and_no_file_of_the_users(run, runner):
    run("writes.ForgettingNothingForgetsAll", "name_no_id")
    [test] = harms(runner)
    copy = test.with_name("kept.py")
    copy.write_text(test.read_text())
    test.write_text("# mine now\n")
    run("writes.ForgettingNothingForgetsAll", "name_no_id")
    assert len(harms(runner)) == 3
    assert run("CorrectStore", "name_no_id").status == 0
    assert (harms(runner), test.read_text()) == ([copy, test], "# mine now\n")


def test_again_covers_the_whole_finding_and_spares_the_report(run, runner):
    fault = "isolation.SearchesEveryone"
    first = run(fault, "each_user_sees or lookalike_users", "--call-timeout", "50")
    report = (runner.folder / "out/results.json").read_bytes()
    [again] = map(shlex.split, re.findall(r"again +(recallcheck run .*)", first.output))
    assert "--call-timeout" in again
    assert status_of(runner, fault, *again) == 1
    assert (runner.folder / "out/results.json").read_bytes() == report
    assert (runner.folder / "out/again/results.json").read_text().count('"outcome": "failed"') == 3


def test_a_test_does_not_keep_the_word_that_data_is_disposable(run, runner):
    run("writes.ForgettingNothingForgetsAll", "name_no_id", "--disposable")
    [test] = harms(runner)
    assert 'disposable=os.environ.get("RECALLCHECK_DISPOSABLE") == "1"' in test.read_text()
