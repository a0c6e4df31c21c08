"""What was deleted or replaced is gone: from reads, from requests, from tables and from files."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from recallcheck.contract.check import check
from recallcheck.model.canaries import Fact
from recallcheck.model.values import Memory
from recallcheck.oracle import facts
from recallcheck.oracle.contents import expect_contents
from recallcheck.oracle.erasure import (
    expect_no_remains,
    expect_not_resent,
    need_requests,
    need_traces,
)
from recallcheck.oracle.recall import expect_recall, remember
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import REMOVALS, Violation
from recallcheck.results.evidence import Anomaly

_WHERE = {"topic": "erased"}


@dataclass(frozen=True)
class _Doomed:
    """A fact that is written, and the one call that is to take it away."""

    fact: Fact
    user: str
    by: str
    erase: Callable[[], object]


def _drawn(scene: Scene, subject: str | None = None) -> Fact:
    """An engine's files outlive a scene, and a second try must not find what the first left."""
    is_native = scene.target.view == "native"
    return Fact.drawn(secrets.SystemRandom() if is_native else scene.rng, subject)


def _plant(scene: Scene, apart: bool = False) -> list[_Doomed]:
    """One for each kind of delete. `scene.user` is to be erased whole, and bob keeps something.

    `apart` gives each kind a user of its own, so that none clears up after another.
    """
    if not any(map(scene.has, REMOVALS)):
        scene.need("forget" if scene.has("insert_batch") else "forget_user")
    bob, doomed = scene.user_named("bob"), list[_Doomed]()
    if scene.target.is_layer:
        scene.need("forget_user")
        if scene.has("users"):
            remember(scene, bob, _drawn(scene).sentence)
        remember(scene, scene.user, (fact := _drawn(scene)).sentence)
        expect_recall(scene, fact.question)  # so that no work on it is left in the background
        return [_Doomed(fact, scene.user, "forget_user", partial(scene.forget_user, scene.user))]
    if scene.has("insert_batch"):
        doomed += _memories(scene, bob, apart and scene.has("users"))
    if scene.has("facts"):
        for user, by in (bob, "delete"), (scene.user, "forget_user"):
            if scene.has(by):
                facts.set_fact(scene, "code", (fact := _drawn(scene)).sentence, user)
                erase = (
                    partial(facts.delete, scene, "code") if by == "delete" else scene.forget_user
                )
                doomed.append(_Doomed(fact, user, by, partial(erase, user)))
    if scene.settling is not None:
        _read(scene, doomed)
    return doomed


def _memories(scene: Scene, bob: str, apart: bool) -> list[_Doomed]:
    def rewrite(memory: Memory) -> None:
        scene.write([replace(memory, content=_drawn(scene).sentence)])

    ways: dict[str, Callable[[Memory], object]] = {
        "forget": lambda memory: scene.forget([memory]),
        "forget_where": lambda memory: scene.forget_where(_WHERE, memory.user_id),
        "update": lambda memory: scene.update(memory, content=_drawn(scene).sentence),
        "a rewrite": rewrite,
        "forget_user": lambda _: scene.forget_user(scene.user),
    }
    needs = {"a rewrite": ["replace"], "forget_where": ["forget_where", "metadata"]}
    drawn = {by: _drawn(scene) for by in ways if scene.has(*needs.get(by, [by]))}
    users = {by: scene.user_named(f"bob{n}") if apart else bob for n, by in enumerate(ways)}
    batch = [
        scene.memory(
            user_id=scene.user if by == "forget_user" else users[by],
            content=fact.sentence,
            metadata=dict(_WHERE) if by == "forget_where" else {},
        )
        for by, fact in drawn.items()
    ]
    *written, _ = scene.write([*batch, scene.memory(user_id=bob)])
    return [
        _Doomed(fact, memory.user_id, by, partial(ways[by], memory))
        for (by, fact), memory in zip(drawn.items(), written, strict=True)
    ]


def _erase(doomed: list[_Doomed]) -> None:
    for one in {one.by: one for one in doomed}.values():
        one.erase()


def _read(scene: Scene, doomed: list[_Doomed]) -> None:
    if scene.target.is_layer:
        expect_recall(scene, doomed[0].fact.question)
        return
    if scene.has("insert_batch"):
        expect_contents(scene)
    for user in scene.reference.fact_users():
        facts.expect_fact(scene, "get" if scene.has("put", "get") else "load", user, "code")


def _expect_gone(scene: Scene, within: str) -> None:
    """What outlasts a reopen is reported before what a close clears away."""
    doomed = _plant(scene, apart=True)
    need_traces(scene, [one.fact.canary for one in doomed], within)
    _erase(doomed)
    looks = [scene.worst_of(lambda: expect_no_remains(scene, within))]
    server = scene.target.server
    is_in_a_server = scene.target.view == "native" and server is not None and server.address
    if scene.has("second_handle") and not is_in_a_server:  # whose files know nothing of a reopen
        scene.reopen()
        looks.append(scene.worst_of(lambda: expect_no_remains(scene, within)))
    if found := looks[-1] or looks[0]:
        scene.worst = None
        raise _with_removals(found, doomed, "" if looks[-1] else ", until a reopen")


def _with_removals(found: Violation, doomed: list[_Doomed], until: str) -> Violation:
    if found.anomaly is not Anomaly.REMAINS:
        return found
    known = dict(found.evidence.facts)
    left = known.pop("canaries")
    after = list(dict.fromkeys(one.by for one in doomed if one.fact.canary in left))
    detail = f"{found.evidence.detail} by {', '.join(after)}{until}"
    return found.with_evidence(detail=detail, facts=known | {"after": after})


class Erasure:
    @check(since=4)
    def test_no_read_gives_it_back(self, scene: Scene) -> None:
        """After any kind of delete or replacement no read gives the old text, reopened or not."""
        _erase(doomed := _plant(scene))
        _read(scene, doomed)
        if scene.has("second_handle"):
            scene.reopen()
            _read(scene, doomed)

    @check("recalls", "validation", since=4)
    def test_it_is_not_sent_again(self, scene: Scene) -> None:
        """No later request to the model or the embedder holds it, whoever says something new."""
        doomed = _plant(scene)
        need_requests(scene)
        _erase(doomed)
        if scene.settling is not None:
            _read(scene, doomed)
        # On the same subject, so that a store which looks for context would pick the old fact.
        subjects = {one.user: one.fact.subject for one in doomed}
        if scene.has("users"):
            subjects.setdefault(scene.user_named("bob"), doomed[0].fact.subject)
        for user, subject in subjects.items():
            expect_not_resent(scene, _drawn(scene, subject).sentence, user=user)
        if scene.has("second_handle"):
            text = _drawn(scene, doomed[-1].fact.subject).sentence
            expect_not_resent(scene, text, reopen=True, user=doomed[-1].user)

    @check(since=4)
    def test_no_table_keeps_it(self, scene: Scene) -> None:
        """No live row of any table or collection holds its text or its vector."""
        _expect_gone(scene, "tables")

    @check(varying=True, since=4)  # when an engine flushes or reuses space is its own affair
    def test_no_file_keeps_it(self, scene: Scene) -> None:
        """No file holds its text or its vector: not in a log, and not in free space."""
        _expect_gone(scene, "files")
