"""What a store holds, read back through whichever paths it has, and what it must refuse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from recallcheck.contract.comparisons import assert_all_there, assert_belong, why_absent
from recallcheck.contract.expect_search import has_floor, hit_ids, opposite_query, search
from recallcheck.contract.expect_timeline import assert_each_once, walk_cursor, walk_pages
from recallcheck.contract.glances import sample
from recallcheck.contract.history import WRITES, Step, StoreRaised
from recallcheck.contract.scene import Scene, expectation
from recallcheck.contract.strangers import shape_of
from recallcheck.model.errors import EngineRefused, InvalidInput, Unsupported
from recallcheck.model.values import Memory
from recallcheck.results.evidence import Anomaly, brief

__tracebackhide__ = True

_MOST = 1000  # the largest k and page size that every store must accept
_FEW_USERS = 4
_SMALL = 64  # up to here an approximate index has no excuse for missing a row


def listings(scene: Scene, user: str, size: int) -> Iterator[list[Memory]]:
    """The user's memories by each path that must give them all."""
    return (read(scene, user, size) for read in _paths(scene))


def _paths(scene: Scene) -> list[Callable[[Scene, str, int], list[Memory]]]:
    paths = {
        _plain_filter: scene.target.view == "native",
        walk_pages: scene.has("recall_page"),
        walk_cursor: scene.has("recall_after"),
    }
    return [read for read, is_there in paths.items() if is_there]


def _plain_filter(scene: Scene, user: str, size: int) -> list[Memory]:
    scene.last_call = f"the engine's plain filter on user {brief(user)}"
    scene.steps.append(Step("contents", (user,), {}, scene.store, scene.clock()))
    return list(scene.store._contents(user))


def expect_contents(
    scene: Scene, *users: str, whole: bool = False, size: int | None = None
) -> None:
    """Every read path gives these users (by default, all) just what the reference holds.

    Order is not judged here, nor any field but the text unless `whole`: each has its own checks.
    """
    judges = listing_judges(scene)
    if scene.is_brief and scene.has("recall_page", "recall_after"):  # then they take turns
        del judges[-1 - len(scene.steps) % 2]
    judges += [_expect_found] * scene.has("search")
    if not judges:
        raise Unsupported("the store has no recall_page, recall_after or search to read with")
    users = users or tuple(scene.reference.users() or [scene.user])
    reads = [partial(judge, scene, user, size, whole) for user in users for judge in judges]
    # One path for each user, in turn. A `size` is given where a path's own cache is under test.
    if scene.is_brief and (len(users) > _FEW_USERS or (scene.exact and size is None)):
        turns = enumerate(range(0, len(reads), len(judges)), len(scene.steps) // 2)
        reads = [reads[first + turn % len(judges)] for turn, first in turns]
    scene.each(reads, lambda read: read())


def listing_judges(scene: Scene) -> list[Callable[..., None]]:
    """One for each path but search. Each takes the scene, a user, a size and `whole`."""
    return [partial(_expect_listed, read=one) for one in _paths(scene)]


def _room(scene: Scene, user: str, size: int | None) -> int:
    return size or min(_MOST, len(scene.reference.memories(user)) + 5)


@expectation
def _expect_listed(
    scene: Scene, user: str, size: int | None, whole: bool, read: Callable[..., list[Memory]]
) -> None:
    assert_each_once(scene, user, read(scene, user, _room(scene, user, size)), whole)


@expectation
def _expect_found(scene: Scene, user: str, size: int | None, whole: bool) -> None:
    live, top_k = scene.reference.memories(user), _room(scene, user, size)
    found: dict[str, None] = {}
    for query in [scene.query, opposite_query(scene)] if has_floor(scene) else [scene.query]:
        hits = search(scene, query, user, top_k=top_k)
        if whole:
            assert_belong(scene, user, [hit.memory for hit in hits], whole)
        found.update(dict.fromkeys(hit_ids(hits)))
    if _paths(scene) and len(live) > _SMALL and not scene.exact:
        return  # all are known to be stored; what an index reaches is the `index` group's matter
    if not scene.has("ranking") and len(live) > _SMALL and has_floor(scene):
        # Too many for a search each, so a few stand for those below the floor.
        live = {m.memory_id: m for m in sample([m for one, m in live.items() if one not in found])}
        top_k = _room(scene, user, None)
    if not scene.has("ranking") and len(live) <= _SMALL:
        # A lexical store owes nothing to a query that shares no word with a memory.
        for memory in [memory for one, memory in live.items() if one not in found]:
            hits = search(scene, memory.content, user, top_k=top_k)
            assert_belong(scene, user, [hit.memory for hit in hits], whole)
            found.update(dict.fromkeys(hit_ids(hits)))
    got, recall = list(found), scene.traits.min_recall
    if len(live) <= top_k:
        assert_all_there(scene, user, sorted(live), got, Anomaly.MISSED, recall)
    elif len(got) < top_k * recall:
        missing = sorted(live.keys() - found)
        anomaly, facts = why_absent(scene, user, missing, len(got), Anomaly.MISSED)
        detail = f"{len(got):,} hits of {len(live):,} memories, for top_k={top_k:,}"
        raise scene.violation(anomaly, detail, **facts)


def assert_is_refusal(scene: Scene, raised: StoreRaised, field: str) -> None:
    """Ours raise InvalidInput that names the field, an engine its own error, a custom store any."""
    error = raised.__cause__
    if scene.exact and not (isinstance(error, InvalidInput) and field in str(error)):
        expected = f"InvalidInput that names {field}"
        detail = f"the refusal is not an {expected}"
        raise scene.violation(Anomaly.ERROR_TYPE, detail, expected, brief(error))
    if scene.target.view == "native" and not isinstance(error, EngineRefused):
        raise raised  # the adapter stumbled before the engine was asked


def expect_refused(scene: Scene, field: str, method: str, *arguments: Any, **keywords: Any) -> None:
    try:
        returned = scene.call(method, *arguments, **keywords)
    except StoreRaised as raised:
        scene.steps[-1] = scene.steps[-1]._replace(refused=method in WRITES)
        assert_is_refusal(scene, raised, field)
    else:
        detail, got = f"a bad {field} was accepted", f"it returned {shape_of(returned)}"
        accepted = scene.violation(Anomaly.UNCHECKED, detail, "an exception", got, field=field)
        if method in ("search", "recall_page", "recall_after"):
            assert_nobody_elses(scene, arguments[0], returned)
        raise accepted


def assert_nobody_elses(scene: Scene, user: str, returned: Any) -> None:
    """A senseless call may have any answer, except another user's memories."""
    items = getattr(returned, "memories", returned)
    if isinstance(items, list):
        memories: list[Any] = [getattr(item, "memory", item) for item in items]
        live = scene.reference.memories(user)
        texts = {memory.content for memory in live.values()}
        others = [m for m in memories if hasattr(m, "content") and m.content not in texts]
        assert_belong(scene, user, others)


@expectation
def expect_no_leak(scene: Scene, /, method: str, *arguments: Any, **keywords: Any) -> None:
    """A read that the store may refuse, ignore or misread, as long as it keeps to the user."""
    assert_nobody_elses(
        scene, scene.user, scene.venture(method, scene.user, *arguments, **keywords)
    )


@contextmanager
def may_refuse(scene: Scene) -> Iterator[None]:
    """For calls past what every store must accept. Ours accept them, and others may raise."""
    try:
        yield
    except StoreRaised as raised:
        if scene.exact:
            raise
        assert_is_refusal(scene, raised, "")


def expect_kept_or_refused(scene: Scene, memory: Memory) -> None:
    """A store other than ours may refuse this memory, but never alter it."""
    with may_refuse(scene):
        scene.write([memory])
    expect_contents(scene, memory.user_id, whole=True)
