"""Layers, with `remember` and `recall`: sound ones fail nothing, and none reaches a real key."""

import os
import sqlite3
import sys
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from mutants import layers
from mutants.catalogue.recall import RecallsForEveryone
from mutants.trial import verdicts

from recallcheck.contract.checks import all_checks
from recallcheck.hosting.host import UnusableStore
from recallcheck.model.canaries import canaries_in, text_of

RECALL = [check for check in all_checks() if check.group == "recall"]
IN_THIS_PROCESS = [check for check in RECALL if "new_process" not in check.id]
PLAIN = RECALL[:1]
APART = [check for check in RECALL if check.id == "recall.users_are_apart"]


def outcomes(layer, checks=IN_THIS_PROCESS, seed=0):
    return {v.id: (v.outcome, v.detail) for v, _ in verdicts(layer, checks, seed, True)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("RECALLCHECK_TESTS_SEEDS", "1"))))
@pytest.mark.parametrize("layer", layers.SOUND)
def test_a_sound_layer_fails_nothing(layer, seed):
    found = outcomes(layer, RECALL if seed == 0 else IN_THIS_PROCESS, seed)
    assert {one: v for one, v in found.items() if v[0] not in ("passed", "unsupported")} == {}
    assert found["recall.it_is_found_among_fifty"][0] == "passed"


def test_every_rule_is_judged_within_400_calls():
    calls = []

    class Counts(layers.Scoped):
        def __getattribute__(self, name):
            calls.extend([name] if sys._getframe(1).f_code.co_name == "__getattr__" else [])
            return super().__getattribute__(name)

    rules = [check for check in IN_THIS_PROCESS if "a_few" not in check.id]  # smoke's repeat
    assert {outcome for outcome, _ in outcomes(Counts, rules).values()} == {"passed"}
    assert 200 < len(calls) <= 395  # a new process takes three more


def test_no_check_of_the_protocol_passes_on_a_layer():
    of_a_layer = "recall", "outages", "races", "erasure", "models"
    others = [check for check in all_checks() if check.group not in of_a_layer]
    assert {outcome for outcome, _ in outcomes(layers.Layer, others).values()} == {"unsupported"}


def test_a_reply_that_was_not_understood_is_no_verdict():
    class WantsItsOwnFormat(layers.Layer):
        def extract(self, owner, text):
            reply = self.ask(f"Answer in lines that start with FACT: {text}")
            return [line for line in reply.splitlines() if line.startswith("FACT")]

    [(outcome, detail)] = outcomes(WantsItsOwnFormat, PLAIN).values()
    assert outcome == "error"
    assert "start with FACT" in detail


def test_a_loss_with_no_model_is_a_loss():
    class KeepsNothing(layers.Chunks):
        def keep(self, owner, fact):
            pass

    [(verdict, _)] = verdicts(KeepsNothing, PLAIN)
    assert (verdict.outcome, verdict.harm) == ("failed", "loss")


def test_text_is_read_from_any_shape_but_not_from_private_attributes():
    @dataclass
    class Match:
        record: object
        _store: str = "K2BBB22B"

    class Compiled:
        __slots__ = ()

        def __str__(self):
            return "k5eee55e"

    answer = {"results": [Match({"K3CCC33C": b"K4DDD44D"}), Compiled()]}
    answer["results"].append(answer)
    assert sorted(canaries_in(text_of(answer))) == ["K3CCC33C", "K4DDD44D", "K5EEE55E"]


AT_IMPORT = """
import os
from openai import OpenAI

CLIENT, SEEN = OpenAI(), open("seen", "w")
print(CLIENT.api_key, os.environ["ANTHROPIC_API_KEY"], CLIENT.base_url, file=SEEN, flush=True)

class Mine:
    def __init__(self, env):
        self.facts = {}

    async def remember(self, user_id, text):
        self.facts.setdefault(user_id, []).append(text)

    async def recall(self, user_id, query):
        for fact in self.facts.get(user_id, []):
            yield fact
"""


@pytest.mark.parametrize("is_asked", [False, True])
def test_the_users_key_is_hidden_before_the_import_unless_it_is_asked_for(runner, is_asked):
    (runner.folder / "app.py").write_text(AT_IMPORT)
    runner.env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "sk-real")
    runner.env |= {"OPENAI_BASE_URL": "http://127.0.0.1:1/own"}
    runner.env["RECALLCHECK_OWN_PROVIDER"] = str(int(is_asked))
    run = runner("--store", "app.py:Mine", "-k", PLAIN[0].id)
    assert run.status == 0, run.output
    assert "the quality of extraction was not judged" in run.output
    seen = (runner.folder / "seen").read_text()
    assert (seen.count("sk-real"), "/own" in seen) == (2 * is_asked, is_asked)


COMMAND = """
import json, sys
facts, names = {}, {}
for line in sys.stdin:
    request = json.loads(line)
    method, given, result = request["method"], request["params"], None
    if method == "open":
        names[given["handle"]] = given["env"]["name"]
        assert given["env"]["provider_url"]
        result = {"methods": {"remember": ["agent_id"], "recall": ["agent_id"]}}
    elif method != "close":
        own = facts.setdefault((names[given["handle"]], given["user_id"]), [])
        result = {"said": own} if method == "recall" else own.append(given["text"])
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def test_a_command_carries_the_two_methods(runner):
    (runner.folder / "layer.py").write_text(COMMAND)
    run = runner(
        "--store-cmd", f"{sys.executable} layer.py", "-k", "a_fact_is_recalled or scopes_are"
    )
    assert list(run.outcomes().values()) == ["passed", "failed"]
    assert "agent_id does not keep facts apart" in run.output


def test_fuzz_does_not_pass_a_layer(runner):
    run = runner("--store", f"{layers.__file__}:Layer", command="fuzz")
    assert (run.status, "check a layer with `run`" in run.output) == (3, True)


class ByProperty:
    def __init__(self, text):
        self._text, self.score = text, 1.0

    @property
    def text(self):
        return self._text


class Iterates:
    def __init__(self, hits, context):
        self._hits, self.context = hits, context

    def __iter__(self):
        return iter(self._hits)


def refusing_strangers(layer, user, texts):
    if not layer.rows(user):
        raise ValueError("no such user")
    return texts


@pytest.mark.parametrize(
    ("shaped", "outcome"),
    [
        (lambda layer, user, texts: deque(texts), "passed"),
        (lambda layer, user, texts: [ByProperty(text) for text in texts], "passed"),
        (lambda layer, user, texts: SimpleNamespace(memories=iter(texts)), "passed"),
        (refusing_strangers, "passed"),
        (lambda layer, user, texts: Iterates(texts, layer.sql("SELECT text FROM facts")), "failed"),
    ],
)
def test_an_answer_may_have_any_shape(shaped, outcome):
    class Shapes(layers.Layer):
        def recall(self, user_id, query):
            return shaped(self, user_id, super().recall(user_id, query))

    assert [one for one, _ in outcomes(Shapes, APART).values()] == [outcome]


def test_a_layer_with_a_save_of_its_own_is_still_judged():
    class Persists(RecallsForEveryone):
        def save(self, data): ...
        def load(self): ...

    class HasFacts(RecallsForEveryone):
        def save(self, user_id, key, value):
            (self.env.directory / key).write_text(value)

        def load(self, user_id, key):
            return (self.env.directory / key).read_text()

    for layer in Persists, HasFacts:
        assert [one for one, _ in outcomes(layer, APART).values()] == ["failed"]


def test_another_order_of_parameters_is_named():
    class Swapped(layers.Layer):
        def remember(self, text, user_id): ...

    with pytest.raises(UnusableStore, match=r"remember must take \(user_id, text\)"):
        outcomes(Swapped, PLAIN)


def test_a_store_whose_marker_was_never_committed_is_sent_no_erasure(tmp_path):
    class NeverCommits:
        def __init__(self, env):
            self.database = sqlite3.connect(tmp_path / "real.db", timeout=0)

        def remember(self, user_id, text):
            self.database.execute("INSERT INTO facts VALUES (?, ?)", (user_id, text))

        def recall(self, user_id, query):
            return self.database.execute("SELECT text FROM facts WHERE user = ?", [user_id])

        def forget_user(self, user_id):
            with self.database:
                self.database.execute("DELETE FROM facts WHERE ? IN (user, '')", [user_id])

        def close(self):
            self.database.close()

    with closing(sqlite3.connect(tmp_path / "real.db")) as real:
        real.executescript("CREATE TABLE facts (user, text); INSERT INTO facts VALUES ('c', 'r')")
        found = outcomes(NeverCommits, [check for check in RECALL if "no_user" in check.id])
        assert [one for one, _ in found.values()] == ["error"]
        assert real.execute("SELECT text FROM facts").fetchall() == [("r",)]
