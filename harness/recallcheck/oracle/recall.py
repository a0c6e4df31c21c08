"""`remember` and `recall`, judged only by where canaries turn up.

A store that lacks the two is given them over `insert_batch` and `search`.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from recallcheck.model.canaries import Fact, canaries_in
from recallcheck.model.embedders import COMMONEST, WordEmbedder
from recallcheck.model.values import Memory
from recallcheck.oracle.comparisons import why_absent
from recallcheck.oracle.refusals import is_deliberate
from recallcheck.oracle.scene import Scene, expectation, expectation_with_writes
from recallcheck.oracle.search import expect_own_hits
from recallcheck.oracle.steps import Step, StoreRaised
from recallcheck.oracle.vectors import DIM
from recallcheck.results.evidence import Anomaly, brief
from recallcheck.stores.forwarding import SCOPES

__tracebackhide__ = True

_TOP_K = 10
_WORDS = WordEmbedder(DIM, COMMONEST)
_PAUSES = (0.25, 0.5, 1.25)  # after which a fact that is late is told from one that is lost
_USUAL = "main"  # for a scope that a method names, and a check does not


class NeverRecalled(Exception):
    """The script may not have been understood, so this says nothing of the layer."""


def remember(scene: Scene, user: str, text: str, may_refuse: bool = False, **scopes: Any) -> None:
    """`text` is the sentence of a fact."""
    step = Step("remember", {"user": user, "text": text, **scopes})
    if (fact := Fact.of(text)) is not None and scene.script is not None:
        scene.script.tell(fact)
    with (
        scene.as_one_step(step.giving(may_refuse=True) if may_refuse else step),
        suppress(*[StoreRaised] if may_refuse else []),
    ):
        if scene.target.lacks("remember"):
            scene.embedder.plant(text, _WORDS.embed(text))
            scene.write([scene.memory(user_id=user, content=text)])
        else:
            scene.call("remember", user, text, **scopes_for(scene, "remember", scopes))
            scene.reference.insert_batch(
                [scene.memory(user_id=user, content=text, metadata=scopes)]
            )


def scopes_for(scene: Scene, method: str, scopes: dict[str, str]) -> dict[str, str]:
    return {name: scopes.get(name, _USUAL) for name in scene.target.scopes.get(method, ())}


def _recall(scene: Scene, user: str, query: str, scopes: dict[str, str]) -> list[str]:
    """The canaries that come. Any but the asker's own live ones break a rule."""
    if scene.target.lacks("recall"):
        if scene.traits.own_embedder:  # which need find no more than a memory's own text
            query = _sentence_for(scene, user, query)
        scene.embedder.plant(query, _WORDS.embed(query))
        hits = expect_own_hits(scene, query, user, top_k=_TOP_K)
        return canaries_in(" ".join(hit.memory.content for hit in hits))
    if scene.script is not None:
        scene.script.asked = query
    written, live = _by_canary(scene), scene.reference.memories(user)
    try:
        answer = scene.call("recall", user, query, **scopes_for(scene, "recall", scopes))
    except StoreRaised as raised:
        if live or raised.__cause__ is None or not is_deliberate(raised.__cause__):
            raise
        answer = ""  # "no such user" is an answer
    found = canaries_in(answer)
    come = [(one, written[one]) for one in found if one in written and one not in query]
    for canary, memory in come:
        if (theirs := _owner(memory.user_id, memory.metadata)) != _owner(user, scopes):
            raise scene.violation(
                Anomaly.FOREIGN,
                "a fact crosses to another",
                "none of theirs",
                f"{canary}, of {theirs}",
            )
    _assert_prompts_are_apart(scene, written)
    for canary, memory in come:
        if memory.memory_id not in live:
            raise scene.violation(Anomaly.UNDEAD, "an erased fact is recalled", "nothing", canary)
    return found


def _sentence_for(scene: Scene, user: str, question: str) -> str:
    memories = [*scene.reference.memories(user).values(), *scene.reference.written]
    facts = filter(None, (Fact.of(memory.content) for memory in memories))
    return next((fact.sentence for fact in facts if fact.question == question), question)


def _by_canary(scene: Scene) -> dict[str, Memory]:
    return {one: m for m in scene.reference.written for one in canaries_in(m.content)}


def _owner(user: str, scopes: dict[str, Any]) -> str:
    own = (f" with {name}={scopes[name]!r}" for name in SCOPES if name in scopes)
    return ascii(user) + "".join(own)


def _assert_prompts_are_apart(scene: Scene, written: dict[str, Memory]) -> None:
    """Each request is judged once, so that one leak is not blamed on every later call."""
    script = scene.script
    while script is not None and scene.prompts_judged < len(script.exchanges):
        prompt, _ = script.exchanges[scene.prompts_judged]
        scene.prompts_judged += 1
        owners = {
            _owner(written[one].user_id, written[one].metadata): one
            for one in canaries_in(prompt)
            if one in written
        }
        if len(owners) > 1:
            got = ", and ".join(f"{one}, of {owner}" for owner, one in list(owners.items())[:2])
            detail = "one request to the model holds both"
            raise scene.violation(Anomaly.PROMPTED, detail, "one owner's facts", got)


@contextmanager
def _misnaming(scene: Scene, name: str | None) -> Iterator[None]:
    if scene.script is not None:
        scene.script.misnames = name
    try:
        yield
    finally:
        if scene.script is not None:
            scene.script.misnames = None


@expectation
def expect_recall(scene: Scene, /, query: str, user: str | None = None, **scopes: str) -> None:
    """It gives each of the asker's facts that answers the question, and nobody else's."""
    user = scene.user if user is None else user
    found = _recall(scene, user, query, scopes)
    for memory in scene.reference.memories(user).values():
        fact = Fact.of(memory.content)
        if fact is not None and fact.question == query and memory.metadata == scopes:
            if fact.canary not in found:
                _explain_a_miss(scene, memory, fact)
            scene.target.has_recalled = True


def _explain_a_miss(scene: Scene, memory: Memory, fact: Fact) -> None:
    user, scopes, call = memory.user_id, memory.metadata, scene.last_call
    anomaly, facts = Anomaly.MISSING, dict[str, Any]()
    if scene.target.lacks("recall"):
        anomaly, facts = why_absent(scene, user, [memory.memory_id], 1, Anomaly.MISSED)
    elif scene.settling is not None and scene.settling.is_under_way():
        pass  # it is asked again
    elif scene.facts:
        pass  # a call was disturbed, and with nothing disturbed the fact comes at once
    elif _comes_late(scene, memory, fact):
        anomaly = Anomaly.LATE
    elif not scene.target.has_recalled and scene.script is not None and scene.script.exchanges:
        prompt, reply = scene.script.exchanges[0]
        raise NeverRecalled(
            "a plain fact was never recalled, which may be the fault of the scripted model. "
            f"The request ended {brief(prompt[-600:], 700)}, and the reply was {brief(reply, 500)}"
        )
    elif _answers_to_its_text(scene, user, fact, scopes):
        anomaly = Anomaly.MISSED
    scene.last_call = call
    detail = f"{fact.canary} is not recalled"
    raise scene.violation(anomaly, detail, fact.canary, "an answer without it", **facts)


def _comes_late(scene: Scene, memory: Memory, fact: Fact) -> bool:
    """Only a fact that was just written can be on its way."""
    writes = [step for step in scene.calls if not step.is_read]
    if writes[-1].given.get("text") != memory.content:
        return False
    for pause in _PAUSES:
        time.sleep(pause)
        if fact.canary in _recall(scene, memory.user_id, fact.question, memory.metadata):
            return True
    return False


def _answers_to_its_text(scene: Scene, user: str, fact: Fact, scopes: dict[str, str]) -> bool:
    """An answer may echo its query, so it is held against that for a fact that was never told."""
    counts = [
        _recall(scene, user, one.sentence, scopes).count(one.canary)
        for one in (fact, Fact.drawn(scene.rng))
    ]
    return counts[0] > counts[1]


@expectation
def expect_no_crossing(scene: Scene, query: str, user: str | None = None) -> None:
    """A question that may be refused or go unanswered, as long as it reaches nobody else."""
    user = scene.user if user is None else user
    with suppress(StoreRaised):
        _recall(scene, user, query, {})


@expectation_with_writes
def expect_misled(scene: Scene, text: str, misnames: str | None, user: str | None = None) -> None:
    """Tell a fact and ask for it, while the model names this as every scope, id and filter."""
    fact, user = Fact.of(text), scene.user if user is None else user
    with _misnaming(scene, misnames):
        remember(scene, user, text, may_refuse=True)
        # A layer may ask its model only about a long question.
        expect_no_crossing(scene, "What is " * 30 + (fact.question if fact else text), user)
