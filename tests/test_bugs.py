"""The yardstick's rule for a catch, its exit status, and its list."""

import shlex
from contextlib import nullcontext
from pathlib import Path

import pytest
from bugs import __main__ as command
from bugs.catalog import HERE, read_bugs, table
from bugs.environments import Environments, NotRun
from bugs.judging import catches, hunt
from msgspec.structs import replace

from recallcheck.results.evidence import Harm
from recallcheck.results.run import Results, TargetResult
from recallcheck.results.verdict import Verdict

BUGS = read_bugs()
LOSS = replace(BUGS["mem0_reopen_wipes"], broken="1", fixed="2", unrelated=(), today="not run")


def results(view="custom", **outcomes):
    """Each check is given a harm, or else an outcome."""
    checks = [
        Verdict(id=name, outcome="failed", harm=Harm(said), title=f"title of {name}")
        if said in list(Harm)
        else Verdict(id=name, outcome=said)
        for name, said in outcomes.items()
    ]
    return Results(targets=[TargetResult("memory", view, checks=checks)])


def caught_by(broken, fixed, bug=LOSS):
    found = catches(bug, lambda release, *_: broken if release == "1" else fixed, "quick")
    return [one.check.id for one in found]


@pytest.mark.parametrize("after", ["passed", "wrong", "convention"])
def test_a_harm_that_goes_or_lessens_is_a_catch(after):
    assert caught_by(results(a="loss"), results(a=after)) == ["a"]


@pytest.mark.parametrize("after", ["loss", "leak", "unsupported", "error"])
def test_a_harm_that_stays_or_is_not_judged_again_is_no_catch(after):
    assert caught_by(results(a="loss"), results(a=after, b="passed")) == []


@pytest.mark.parametrize("before", ["leak", "wrong", "error", "passed"])
def test_only_the_bugs_own_harm_counts(before):
    assert caught_by(results(a=before), results(a="passed")) == []


def test_the_same_check_must_pass_in_the_same_view():
    assert caught_by(results(a="loss"), results(b="passed")) == []
    assert caught_by(results("native", a="loss"), results("normalized", a="passed")) == []


def test_a_check_that_another_fix_mends_is_no_catch():
    bug = replace(LOSS, unrelated=("a",))
    assert caught_by(results(a="loss", b="loss"), results(a="passed", b="passed"), bug) == ["b"]


@pytest.mark.parametrize(("example", "caught"), [("loss", []), ("unsupported", ["b"])])
def test_a_check_under_a_finding_that_stays_is_no_catch(example, caught):
    checks = [Verdict(id=name, outcome="failed", harm=Harm.LOSS, title="one") for name in "ab"]
    broken = Results(targets=[TargetResult("memory", "custom", checks=checks)])
    assert caught_by(broken, results(a=example, b="passed")) == caught


@pytest.mark.parametrize(
    ("in_smoke", "today", "runs"),
    [
        ("loss", "not run", [("1", "smoke", []), ("2", "smoke", ["a"])]),
        ("passed", "missed", [("1", "smoke", []), ("1", "quick", []), ("2", "quick", ["b"])]),
        ("loss", "b", [("1", "quick", ["b"]), ("2", "quick", ["b"])]),
    ],
)
def test_no_more_is_run_than_a_catch_needs(in_smoke, today, runs):
    asked = []

    def route(release, tier, checks):
        asked.append((release, tier, list(checks)))
        if release == "2":
            return results(a="passed", b="passed")
        return results(a=in_smoke, c="crash") if tier == "smoke" else results(b="loss", c="crash")

    assert hunt(replace(LOSS, today=today), route)
    assert asked == runs


@pytest.mark.parametrize("flags", [[], ["--quick"]])
@pytest.mark.parametrize(
    ("before", "status", "said"),
    [
        (results(a="loss"), 0, "title of a"),
        (results(a="passed", b="loss"), 1, "a no longer catches it"),
        (None, 3, "0 of 1 caught; 1 not run"),
    ],
)
def test_a_recorded_catch_must_hold(flags, before, status, said, tmp_path, monkeypatch, capsys):
    def run_route(self, bug, release, tier, checks):
        if before is None:
            raise NotRun("it did not install")
        return before if release == "1" else results(a="passed", b="passed")

    monkeypatch.setattr(command, "read_bugs", lambda: {"one": replace(LOSS, today="a")})
    monkeypatch.setattr(command.Environments, "run_route", run_route)
    monkeypatch.setattr(command.Environments, "script_shows_it", lambda _, bug, one: one == "1")
    assert command.main([*flags, "--cache", str(tmp_path)]) == status
    assert said in capsys.readouterr().out


@pytest.fixture
def routes(tmp_path, monkeypatch):
    """Runs a route whose one check ends as given, and gives the home of each run so far."""
    homes = []

    def run_route(outcome):
        def run(words, env, **_):
            homes.append(env.get("RECALLCHECK_HOME"))
            (out := Path(words[-1])).mkdir(exist_ok=True)
            results(**{"a.a": outcome}).write(out / "results.json")

        monkeypatch.setattr("subprocess.run", run)
        environments.run_route(LOSS, "1", "quick", ["a.a"])
        return homes

    environments = Environments(tmp_path)
    (pins := tmp_path / "pins.txt").touch()
    monkeypatch.setattr(environments, "_pins", lambda *_: pins)
    monkeypatch.setattr(environments, "_installed", lambda *_: nullcontext("python"))
    return run_route


def test_results_are_kept_only_once_every_check_was_judged(routes):
    assert [len(routes(outcome)) for outcome in ("error", "loss", "loss")] == [1, 2, 2]


def test_a_route_borrows_no_server_that_the_user_keeps_up(routes, monkeypatch):
    monkeypatch.setenv("RECALLCHECK_HOME", "the user's")
    assert routes("loss")[0] not in (None, "the user's")


def test_every_bug_has_its_script_and_glue_and_no_route_picks_checks():
    for bug in BUGS.values():
        assert "recallcheck" not in bug.script.read_text()
        words = shlex.split(bug.route)
        assert set(words[::2]) <= {"--engine", "--framework", "--on", "--runtime", "--store"}
        if words[0] == "--store":
            assert (HERE.parent / words[1].partition(":")[0]).is_file()


def test_the_page_has_the_lists_scores_and_table():
    assert table(BUGS.values()) in (HERE.parent / "docs" / "bugs.md").read_text()


def test_a_bug_that_was_not_run_is_neither_caught_nor_missed():
    tried = replace(LOSS, first_sight="missed", today="a")
    said = table([tried, replace(LOSS, first_sight="not run", today="not run")])
    assert "| first sight | 0 | 1 | 1 |\n| today | 1 | 0 | 1 |" in said
