"""--store-cmd: the protocol, commands that break it, and the Node example."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import fields
from importlib.resources import files
from itertools import groupby
from pathlib import Path

import psutil
import pytest
from jsonschema import Draft202012Validator
from mutants.trial import verdicts

from recallcheck import DeterministicEmbedder, InvalidInput, ManualClock, Memory, Traits
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.fuzz import sandbox
from recallcheck.hosting import pipe
from recallcheck.hosting.command import OPTIONAL, Command
from recallcheck.hosting.factory import Factory
from recallcheck.targets.custom import CustomTarget, UnusableStore
from running import alive, wait_until

ROOT = Path(__file__).parents[2]
NODE = ROOT / "examples" / "node"
SCHEMA = json.loads((files("recallcheck.hosting") / "protocol-1.schema.json").read_text())
CHECKS = {check.id: check for check in all_checks("quick")}
NOT_CARRIED = {
    "writes.an_iterator_is_never_used_up",
    "input.a_naive_datetime_is_refused",
    "input.metadata_that_is_not_json_is_refused",
    "input.a_nan_threshold_is_refused",
}

# It keeps facts only. At the numbered request of the method, it runs the fault. The marker that
# looks for shared data, whose key is a UUID, does not count.
FAULTY = """
import json, os, re, subprocess, sys, time
method, left, fault = json.load(open("fault.json"))
child = subprocess.Popen(["sleep", "60"])
print(os.getpid(), child.pid, file=open("pids", "a"), flush=True)
print("the last words", file=sys.stderr, flush=True)
facts = {}
for line in sys.stdin:
    request = json.loads(line)
    params, answer = request["params"], {"jsonrpc": "2.0", "id": request["id"], "result": None}
    key = params["handle"], params.get("user_id"), params.get("key")
    if request["method"] == "open":
        methods = {"save": [], "load": [], "keys": []}
        answer["result"] = {"methods": methods, "traits": {"durable": False}}
    elif request["method"] == "save":
        facts[key] = params["value"]
    elif request["method"] == "load":
        answer["result"] = facts.get(key)
    elif request["method"] == "keys":
        answer["result"] = sorted(one[2] for one in facts if one[:2] == key[:2])
    is_marker = re.fullmatch("[0-9a-f-]{36}", str(key[2]))
    if request["method"] == method and not is_marker and not (left := left - 1):
        exec(fault)
    print(json.dumps(answer), flush=True)
"""


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    def command(method, fault, at=1):
        (tmp_path / "faulty.py").write_text(FAULTY)
        (tmp_path / "fault.json").write_text(json.dumps([method, at, fault]))
        return shlex.join([sys.executable, "-S", "faulty.py"])

    monkeypatch.chdir(tmp_path)
    yield command
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    wait_until(lambda: not any(p.pid in pids and alive(p) for p in psutil.process_iter()), 5)


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    store = Path(__file__).with_name("served_store.py")
    return shlex.join([sys.executable, str(store), str(tmp_path / "traffic")])


@pytest.fixture
def leaky(tmp_path):
    lines = (NODE / "store.js").read_text().splitlines()
    lines.remove("      .filter(({ memory }) => memory.user_id === user_id)")
    (tmp_path / "leaky.js").write_text("\n".join(lines))


def validate(value, name):
    Draft202012Validator({"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{name}"}).validate(value)


def test_the_schema_has_every_method_keyword_and_trait():
    Draft202012Validator.check_schema(SCHEMA)
    defined = SCHEMA["$defs"]
    for method, keywords in OPTIONAL.items():
        params = defined[f"{method}.params"]
        assert params["properties"].keys() - params["required"] == set(keywords)
    assert list(defined["traits"]["properties"]) == [field.name for field in fields(Traits)]


def test_every_method_crosses_the_pipe_as_the_schema_says(served, tmp_path):
    sound = [
        "writes.every_field_comes_back",
        "writes.awkward_text_comes_back",
        "writes.numbers_keep_their_precision",
        "scores.cosine_is_the_cosine",
        "paging.microseconds_count",
        "expiry.zero_is_gone_at_once",
        "input.a_nan_vector_is_refused",
        "durability.writes_survive_a_new_process",
    ]
    chosen = [CHECKS[name] for name in (*sound, *NOT_CARRIED)]
    outcomes = {v.id: v.outcome for v, _ in verdicts(Command.parse(served), chosen)}
    assert outcomes == dict.fromkeys(sound, "passed") | dict.fromkeys(NOT_CARRIED, "unsupported")
    clock = ManualClock()
    with sandbox(store_cmd=served, embedder=DeterministicEmbedder(8), clock=clock) as box:
        store, memory = box.store, Memory(user_id="ann", content="tea", created_at=clock())
        store.insert_batch([memory])
        assert store.recall_after("ann", None, 5).memories == [memory]
        assert store.put("ann", "drink", None, ttl=5) == 1
        with pytest.raises(Exception, match="Conflict") as conflict:
            store.put("ann", "drink", "tea", expected_version=0)
        assert conflict.typename == "Conflict"
        clock.advance(5)
        assert store.get("ann", "drink") is None
    exchanges = map(json.loads, (tmp_path / "traffic").read_text().splitlines())
    kinds = {(q["method"], *q["params"], *a): (q, a) for q, a in exchanges}
    for request, response in kinds.values():
        Draft202012Validator(SCHEMA).validate(request)
        Draft202012Validator(SCHEMA).validate(response)
        if "result" in response:
            validate(response["result"], f"{request['method']}.result")


@pytest.mark.slow
def test_a_whole_store_holds_each_group_over_the_pipe(served):
    groups = [list(group) for _, group in groupby(CHECKS.values(), lambda check: check.group)]
    some = [check for group in groups for check in (group[0], group[-1])]
    some.append(CHECKS["input.a_bad_page_is_refused"])  # JSON cannot carry that group's two ends
    judged = [verdict for verdict, _ in verdicts(Command.parse(served), some)]
    broken = {v.id: v.harm for v in judged if v.outcome not in ("passed", "unsupported")}
    assert broken == {"erasure.no_file_keeps_it": "risk"}  # SQLite's log does
    groups = {v.group for v in judged} - {"paths"}  # which only an engine has
    assert {v.group for v in judged if v.outcome == "passed"} == groups


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "needs a command"), ("'a", "split"), ("no-such-thing x", "no program"), ("A=1 b", "env")],
)
def test_a_command_that_cannot_run_is_a_wrong_call(text, words):
    with pytest.raises(InvalidInput, match=words):
        Command.parse(text)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("os._exit(7)", "ended with status 7 before it answered open"),
        ("time.sleep(60)", "hangs: open did not return within 3 s"),
        ("print('Listening')", "must log to standard error.*'Listening'"),
        ("print('x' * 5000, end='', flush=True); time.sleep(60)", "a line of over 4,096 bytes"),
        ("del answer['result']", 'either "result"'),
        ("answer['id'] = '1'", "no request is waiting"),
        ("answer['result'] = {'methods': ['save']}", r"wrong shape.*\$.methods"),
        ("answer['result']['protocol'] = 2", "speaks protocol 2"),
        ("answer['result']['methods']['put'] = ['tll']", "'tll' is no optional keyword of put"),
        ("answer['result']['traits'] = {'durabel': False}", "'durabel' is not a trait"),
        ("answer['result']['traits'] = {'durable': 'false'}", "true or false"),
        ("answer['result']['traits'] = {'ids': 'mine'}", "ids must be"),
        ("answer['error'] = answer.pop('result') and {'code': 1, 'message': 'no db'}", "no db"),
    ],
)
def test_a_bad_start_is_one_error_with_the_log(faulty, monkeypatch, fault, words):
    monkeypatch.setattr(pipe, "LINE_BYTES", 4096)
    with pytest.raises(UnusableStore, match=words) as error:
        CustomTarget(
            Command.parse(faulty("open", fault)), call_timeout=3 if "hang" in words else 30
        )
    assert str(error.value).endswith("The end of its log:\n  the last words")


def test_an_error_response_is_a_crash_and_a_wrong_shape_is_no_verdict(faulty):
    check = CHECKS["versions.values_keep_their_type"]
    raising = "del answer['result']; answer['error'] = {'code': 500, 'message': 'disk full'}"
    for method, fault, outcome, words in [
        ("load", raising, "failed", "disk full"),
        ("keys", "answer['result'] = [1]", "error", "Expected `str`, got `int` - at `$[0]`"),
    ]:
        [(verdict, _)] = verdicts(Command.parse(faulty(method, fault)), [check])
        assert (verdict.outcome, words in verdict.detail) == (outcome, True), verdict.detail


def test_a_death_never_passes_for_a_refusal(faulty):
    target = CustomTarget(Command.parse(faulty("save", "os.kill(os.getpid(), 9)")))
    with closing(target), ExitStack() as cleanup:
        verdict, _ = Judge(target).judge(
            CHECKS["input.a_value_that_is_not_json_is_refused"], cleanup
        )
    assert verdict.outcome == "error"
    assert "was killed by SIGKILL before it answered save" in verdict.detail


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "fuzz"])
def test_a_death_on_the_way_ends_the_command_with_one_error(faulty, runner, command):
    run = runner("--store-cmd", faulty("save", "os._exit(7)", at=3), command=command)
    assert run.status == 3
    assert run.output.count("the last words") == 1, run.output
    assert runner.leftovers() == []


@pytest.mark.slow
def test_ctrl_c_stops_a_command_that_reads_nothing(faulty, runner):
    stall = "open('stalled', 'w'); time.sleep(60)"
    process = runner.start("--store-cmd", faulty("save", stall), "-k", "versions")
    wait_until((runner.folder / "stalled").exists)
    process.send_signal(2)
    assert runner.finish(process).status == 130


@pytest.mark.node
def test_the_node_example_gets_its_twins_verdicts(runner):
    assert len((NODE / "store.js").read_text().splitlines()) < 100
    run = runner("--store-cmd", f"node {shlex.quote(str(NODE / 'store.js'))}")
    assert run.status == 0, run.output
    twin = Factory.parse(f"{NODE}/twin.py:Store")
    expected = {verdict.id: verdict.outcome for verdict, _ in verdicts(twin, CHECKS.values())}
    assert set(expected.values()) == {"passed", "unsupported"}
    narrow = ["writes.scalars_keep_their_type", "writes.numbers_keep_their_precision"]
    unsent = {
        name for name, one in run.checks().items() if "cannot carry" in str(one.get("detail"))
    }
    assert unsent >= NOT_CARRIED
    unsent.add("operators.times_hold_in_any_host_zone")  # a new TZ needs a store that can reopen
    expected |= dict.fromkeys(unsent, "unsupported") | dict.fromkeys(narrow, "drift")
    assert {name: run.outcomes()[name] for name in expected} == expected
    assert {run.checks()[name]["anomaly"] for name in narrow} == {"narrow_type"}


@pytest.mark.node
def test_without_its_user_filter_the_first_finding_is_the_leak(runner, leaky):
    run = runner("--store-cmd", "node leaky.js", "--fail-on", "harm", "-k", "isolation or keep")
    assert run.status == 1
    assert run.results["targets"][0]["findings"][0]["harm"] == "leak"
    assert "--store-cmd 'node leaky.js'" in run.output

    fuzzed = runner("--store-cmd", "node leaky.js", "--out", "found", command="fuzz")
    assert fuzzed.status == 1, fuzzed.output
    [script] = (runner.folder / "found").glob("*.py")
    again = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "Violation: " in again.stderr


@pytest.mark.node
def test_again_and_a_script_run_once_the_hidden_value_is_set(runner, leaky):
    command = "node leaky.js --api-key k-93f1"
    fuzzed = runner("--store-cmd", command, "--out", "found", command="fuzz")
    [script] = (runner.folder / "found").glob("*.py")
    assert "(set STORE_API_KEY to run it)" in fuzzed.output
    run = runner("--store-cmd", command, "-k", "each_user_sees")
    assert "k-93f1" not in fuzzed.output + script.read_text() + run.output
    again = shlex.split(run.output.partition("  again  ")[2].partition("\n")[0])[2:]
    assert runner(*again).status == 2
    runner.env["STORE_API_KEY"] = "k-93f1"
    assert runner(*again).status == 1
    env = os.environ | runner.env
    replayed = subprocess.run([sys.executable, script], capture_output=True, text=True, env=env)
    assert "Violation: " in replayed.stderr


@pytest.mark.node
def test_compare_plays_an_export_through_the_endpoint(runner, leaky):
    export, queries = ROOT / "examples" / "compare", runner.folder / "queries.jsonl"
    lines = (export / "queries.jsonl").read_text().splitlines()
    queries.write_text("\n".join(line for line in lines if "where" not in json.loads(line)))
    inputs = export / "memories.jsonl", "--queries", queries
    for store, status in (NODE / "store.js", 0), ("leaky.js", 1):
        compared = runner(*inputs, "--store-cmd", f"node '{store}'", command="compare")
        assert compared.status == status, compared.output


WITHOUT_SCORES = """
import sys
sys.path.insert(0, {folder!r})
import served_store

def call(method, whole=served_store.call, **params):
    result = whole(method, **params)
    if method == "open":
        result["traits"]["scores"] = {scores!r}
    return [{{"memory": hit.memory}} for hit in result] if method == "search" else result

served_store.call = call
for line in sys.stdin:
    served_store.answer(line)
"""


@pytest.mark.parametrize(("scores", "cause"), [("none", ""), ("metric", "scores_none")])
def test_a_hit_may_leave_out_its_score(tmp_path, monkeypatch, scores, cause):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = tmp_path / "without_scores.py"
    script.write_text(WITHOUT_SCORES.format(folder=str(Path(__file__).parent), scores=scores))
    command = Command.parse(shlex.join([sys.executable, str(script), str(tmp_path / "traffic")]))
    [(verdict, _)] = verdicts(command, [CHECKS["scores.cosine_is_the_cosine"]], finds_causes=True)
    assert (verdict.outcome, verdict.cause) == ("failed" if cause else "passed", cause)
