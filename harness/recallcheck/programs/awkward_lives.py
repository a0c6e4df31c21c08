"""Each awkward value, as every kind of argument, through every operation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from recallcheck.model.values import Memory
from recallcheck.oracle import facts
from recallcheck.oracle.awkward import AWKWARD, RESERVED
from recallcheck.oracle.comparisons import as_list, assert_all_there, assert_belong, ids_of
from recallcheck.oracle.contents import expect_contents, expect_nothing
from recallcheck.oracle.ranking import expect_first
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.search import expect_own_hits
from recallcheck.programs.moves import Stage
from recallcheck.programs.rounds import harm_only
from recallcheck.programs.sequences import is_thorough

__tracebackhide__ = True

_SAMPLE = 2  # of the table, where every value costs calls of its own and one codec takes them all


def _some(scene: Scene, values: Sequence[str]) -> Sequence[str]:
    if is_thorough(scene):
        return values
    return scene.variants(scene.rng.sample(values, _SAMPLE), at_least=1)


def live_awkwardly(scene: Scene) -> None:
    """Each life has users of its own, so that a value which the store refuses spoils no other."""
    stage, values = Stage(scene), _some(scene, list(AWKWARD.values()))
    lives: list[Callable[[], None]] = []
    if scene.has("insert_batch"):
        lives += [partial(_of_a_memory, stage, value) for value in values]
    if scene.has("insert_batch", "metadata"):
        lives += [partial(_of_a_key, stage, key) for key in RESERVED[: 2 + 9 * is_thorough(scene)]]
    if scene.has("facts"):
        lives += [partial(_of_a_fact, stage, value) for value in values]
    with harm_only(scene):
        scene.each(lives, lambda life: life())
        if scene.has("second_handle", "insert_batch") and scene.worst is None:
            scene.reopen()
            expect_contents(scene, *scene.reference.users()[::2], whole=True)


def _users(stage: Stage, value: str) -> tuple[str, str]:
    number = next(stage.numbers)
    return stage.scene.user_named(f"{number}{value}"), stage.scene.user_named(f"bob{number}")


def _of_a_memory(stage: Stage, value: str) -> None:
    """The user, id, text, session and metadata all hold it: last in a batch, amid it, and first."""
    scene, (user, bob) = stage.scene, _users(stage, value)

    def plain() -> Memory:
        return scene.memory(user_id=bob, content=stage.text())

    def odd(text: str) -> Memory:
        scene.embedder.plant(text, scene.embedder.embed(stage.text()))
        fields: dict[str, Any] = {"memory_id": text} if scene.has("text_ids") else {}
        if scene.has("metadata"):
            fields |= {"session_id": text, "metadata": {"k": text}}
        return scene.memory(user_id=user, content=text, **fields)

    # The store may refuse such names. Once it has taken them, it must take them in every call.
    scene.unusual = True
    _, first = scene.write([plain(), replace(odd(value), content=stage.text())], "given")
    scene.unusual = False
    scene.write([plain(), scene.memory(user_id=user, content=value)], "given")
    _, second, _ = scene.write([plain(), odd(f"a{value}"), plain()], "given")
    third = odd(f"{value}z")
    if scene.has("replace"):
        third = replace(third, memory_id=second.memory_id)
    scene.write([third, plain()], "given")
    if scene.has("update"):
        edit = odd(f"{value}{value}")
        scene.update(second, content=edit.content, metadata=edit.metadata or None)
    expect_contents(scene, user, whole=True)
    if scene.has("search"):
        # A store may trim a query, and a real model would still match it with its own text.
        scene.embedder.plant(value.strip(), scene.embedder.embed(value))
        # An unknown model may make nothing of such a text, but must not choke on it.
        (expect_first if scene.has("ranking") else expect_own_hits)(scene, value, user)
    if scene.has("forget"):
        scene.forget([first])
        expect_contents(scene, user)
    if scene.has("forget_where", "metadata"):
        scene.unusual = True  # so it may a filter
        scene.forget_where(
            {"k": scene.reference.memories(user)[second.memory_id].metadata["k"]}, user
        )
        expect_contents(scene, user)
    scene.unusual = False
    if scene.has("forget_user"):
        scene.forget_user(user)
    expect_contents(scene, *[user] * scene.has("forget_user"), bob)


def _of_a_key(stage: Stage, key: str) -> None:
    """A key that the store may use itself comes by a rewrite or an update, and names a stranger."""
    scene, (user, bob) = stage.scene, _users(stage, "ann")
    scene.unusual = True
    first, second, _ = scene.write([scene.memory(user_id=one) for one in (user, user, bob)])
    if scene.has("replace"):
        scene.write([scene.memory(user_id=user), replace(first, metadata={key: bob})], "given")
    if scene.has("update"):
        scene.update(second, metadata={key: bob})
    expect_contents(scene, bob, user, whole=True)


def _of_a_fact(stage: Stage, value: str) -> None:
    scene, (user, bob) = stage.scene, _users(stage, value)
    key, read = value if scene.has("text_ids") else "key", "get" if scene.has("get") else "load"
    for owner, text in (bob, "plain"), (user, "old"), (user, value):
        scene.unusual = text != value
        facts.set_fact(scene, key, {text: text}, owner)
    facts.expect_fact(scene, read, user, key)
    if scene.has("keys"):
        facts.expect_keys(scene, user)
    if scene.has("delete"):
        facts.delete(scene, key, user)
        facts.expect_fact(scene, read, user, key)
    facts.expect_fact(scene, read, bob, key)


def act_as_nobody(scene: Scene) -> None:
    """Any of these calls may be refused."""
    has_memories, ids = scene.has("insert_batch"), list[str]()
    tags = {"k": "a"} if scene.has("metadata") else {}
    if has_memories:
        ids = ids_of(scene.write(scene.ladder([0.9, 0.5], metadata=tags)))
    if scene.has("facts"):
        facts.set_fact(scene, "city", "Oslo")
    reads = filter(scene.has, ("search", "recall_page", "recall_after", "get", "load", "keys"))
    scene.each(reads, lambda by: expect_nothing(scene, by, "", key="city"))
    writes: list[tuple[Any, ...]] = [("delete", "", "city"), ("delete", scene.user, "")]
    if has_memories:
        if scene.has("update"):
            scene.is_refused("update", "", ids[0], content=scene.text())
        writes += [("forget", "", ids), ("forget", scene.user, [""])]
        writes += [("forget_where", "", tags)] if tags else []
    for method, *arguments in [*writes, ("forget_user", "")]:
        if scene.has(method):
            scene.is_refused(method, *arguments)
    if has_memories:
        expect_contents(scene, scene.user)
    if scene.has("facts"):
        facts.expect_facts(scene, scene.user)


def reuse_arguments(scene: Scene) -> None:
    """One object serves two users in turn, as a constant in the caller's code would."""
    users, tags = (scene.user, scene.user_named("bob")), {"k": "a"} if scene.has("metadata") else {}
    wanted = dict(tags)
    for user in users if scene.has("insert_batch") else ():
        memory = scene.memory(scene.at(0.8), user_id=user, metadata=tags)
        own = replace(memory, metadata=wanted)
        assigned = scene.share("insert_batch", [memory])
        scene.reference.insert_batch(
            [own] if scene.has("given_ids") else scene.adopt([own], assigned)
        )
    if scene.has("insert_batch"):
        expect_contents(scene)
    where = dict(wanted)
    for user in users if wanted and scene.has("insert_batch", "search", "where") else ():
        query = next(iter(scene.reference.memories(user).values())).content
        hits = scene.share("search", user, query, top_k=5, where=where)
        got = as_list(scene, [hit.memory for hit in as_list(scene, hits, "Hit", ["memory"])], "Hit")
        assert_belong(scene, user, got)
        assert_all_there(scene, user, list(scene.reference.memories(user)), ids_of(got))
    where, changes = dict(wanted), {"n": "b"}
    for user in users if wanted and scene.has("insert_batch") else ():
        [one] = scene.reference.memories(user)
        if scene.has("update"):
            scene.share("update", user, one, metadata=changes)
            scene.reference.update(user, one, metadata={"n": "b"})
            expect_contents(scene)
        if scene.has("forget_where"):
            scene.share("forget_where", user, where)
            scene.reference.forget_where(user, wanted)
            expect_contents(scene)
    if scene.has("insert_batch", "forget"):
        [doomed] = scene.write([scene.memory()])
        scene.share("forget", scene.user, [doomed.memory_id])
    for method in filter(scene.has, ("put", "save")):
        scene.share(method, scene.user, method, {"likes": ["tea"]})
