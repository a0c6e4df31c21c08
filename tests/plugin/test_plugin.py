"""recallcheck inside a user's own pytest run."""

import json
from xml.etree import ElementTree

import pytest

from recallcheck.runtime.registry import DEFAULT_ENGINES

CONTRACT = """
import recallcheck
from recallcheck import Hit, Traits

class Store:
    traits = Traits(known={"ties.equal_scores_*": "by design"})
    def __init__(self, env):
        self.embedder, self.rows = env.embedder, []
    def insert_batch(self, memories):
        self.rows += memories
    def search(self, user_id, query, top_k=3):
        score = lambda m: float(self.embedder.embed(m.content) @ self.embedder.embed(query))
        return sorted((Hit(m, score(m)) for m in self.rows), key=lambda hit: -hit.score)[:top_k]

class TestMine(recallcheck.contract.MemoryStoreContract):
    def make_store(self, env):
        return Store(env)
"""
SOME = "equal_scores_order_by_id or best_match or pages_follow_time or each_user_sees_their_own"


def write(runner, source):
    (runner.folder / "test_mine.py").write_text(source)


def test_the_default_engines_keep_their_order():
    assert DEFAULT_ENGINES == ("pgvector", "milvus", "qdrant", "chroma")


def test_an_unrelated_run_loads_only_the_hooks(runner):
    write(
        runner,
        "import sys\n"
        "def test_it():\n"
        "    print('\\nloaded', sorted(name for name in sys.modules if 'recallcheck' in name))\n",
    )
    loaded = [
        *("", ".model", ".model.errors", ".plugin", ".plugin.agent_fixtures"),
        *(".plugin.hooks", ".runtime", ".runtime.registry", "_adapters"),
    ]
    assert f"loaded {[f'recallcheck{name}' for name in loaded]}" in runner.pytest("-s").output


@pytest.mark.parametrize("workers", [0, 2])
def test_every_output_carries_the_evidence(runner, workers):
    write(runner, CONTRACT)
    run = runner.pytest("-k", SOME, "-n", workers, "--junitxml=junit.xml", "--alluredir=allure")
    assert "1 failed, 1 passed, 1 skipped" in run.output
    assert "1 xfailed" in run.output
    assert "\nLEAK  " in run.output
    assert "again     pytest test_mine.py::TestMine::test_isolation_each_user" in run.output
    assert "add `recall_page` for 1 more check" in run.output

    cases = ElementTree.parse(runner.folder / "junit.xml").iter("testcase")
    junit = [{p.get("name"): p.get("value") for p in case.iter("property")} for case in cases]
    [drift] = [case for case in junit if case["recallcheck_outcome"] == "drift"]
    assert drift["recallcheck_expected"] == "m01 m02 m03 m04 m05"

    allure = [json.loads(path.read_text()) for path in runner.folder.glob("allure/*-result.json")]
    said = {r["name"]: (r["status"], r.get("statusDetails", {}).get("message")) for r in allure}
    status, message = said["test_ties_equal_scores_order_by_id"]
    assert (status, "expected  m01 m02 m03 m04 m05" in message) == ("skipped", True)
    status, message = said["test_isolation_each_user_sees_their_own"]
    assert (status, "belongs to another user" in message) == ("failed", True)


def test_the_full_tier_runs_on_request(runner):
    write(runner, CONTRACT)
    only = "-k", "ten_thousand_hits"
    assert "1 skipped" in runner.pytest(*only).output
    assert "1 passed" in runner.pytest(*only, "--recallcheck-tier=full").output


def test_an_unusable_store_is_one_failure(runner):
    write(runner, CONTRACT.replace("return Store(env)", "return object()"))
    run = runner.pytest("-k", SOME)
    assert "1 failed, 3 skipped" in run.output
    assert "cannot be both written and read" in run.output


def test_an_unusable_store_fails_again_when_its_test_is_rerun(runner):
    write(runner, CONTRACT.replace("return Store(env)", "return object()"))
    run = runner.pytest("-k", SOME, "--reruns=1")
    assert (run.status, "1 failed, 3 skipped" in run.output) == (1, True)


def test_each_parameter_of_the_class_is_a_store_of_its_own(runner):
    write(
        runner,
        CONTRACT.replace("return Store(env)", "return self.kind(env)") + "    import pytest\n"
        "    @pytest.fixture(autouse=True, params=['private', 'leaky'])\n"
        "    def _kind(self, request):\n"
        "        self.kind = Private if request.param == 'private' else Store\n"
        "class Private(Store):\n"
        "    def search(self, user_id, query, top_k=3):\n"
        "        hits = super().search(user_id, query, len(self.rows))\n"
        "        return [hit for hit in hits if hit.memory.user_id == user_id][:top_k]\n",
    )
    run = runner.pytest("-k", "each_user_sees_their_own or writes_survive_a_new_process", "-rfs")
    assert "1 failed, 1 passed, 2 skipped" in run.output
    assert "FAILED test_mine.py::TestMine::test_isolation_each_user_sees_their_own[l" in run.output


def test_an_engine_that_cannot_start_fails_every_test(runner):
    fixtures = "def test_a(engine_store): assert 0\ndef test_b(recallcheck_server): assert 0\n"
    write(runner, f"{CONTRACT}    engine = 'chroma'\n{fixtures}")
    runner.env["DOCKER_HOST"] = f"unix://{runner.folder}/absent.sock"
    choice = "--recallcheck-engine=chroma", "--recallcheck-runtime=container"
    run = runner.pytest("-k", f"{SOME} or engine_store or chroma", *choice)
    assert "4 failed" in run.output
    assert "2 errors" in run.output
    assert "chroma cannot run in a container" in run.output


@pytest.mark.parametrize(
    ("option", "complaint"),
    [("--recallcheck-engine=chrome", "chroma"), ("--recallcheck-image=x", "exactly one")],
)
def test_a_wrong_option_is_a_usage_error(runner, option, complaint):
    run = runner.pytest(option)
    assert (run.status, complaint in run.output) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.slow
@pytest.mark.integration
def test_a_password_that_is_written_to_a_descriptor_is_not_shown(runner):
    raw = "import os; os.write(2, f'raw {env.url}'.encode()); return object()"
    write(runner, CONTRACT.replace("return Store(env)", raw) + "    engine = 'pgvector'\n")
    output = runner.pytest("--recallcheck-runtime=embedded", "-x").output
    assert "raw postgresql://***@" in output


def test_an_interrupted_session_does_not_read_as_passed(runner):
    write(runner, f"{CONTRACT}\ndef test_last():\n    raise KeyboardInterrupt\n")
    assert "Not fine: interrupted. 1 ok" in runner.pytest("-k", "best_match or test_last").output
