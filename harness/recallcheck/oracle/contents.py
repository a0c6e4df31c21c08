"""What a store holds, read back through whichever paths it has, and what it must refuse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from typing import Any

from recallcheck.model.errors import EngineRefused, InvalidInput, Unsupported
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import COMMON_USERS, PLAIN_WORD
from recallcheck.oracle.comparisons import assert_all_there, assert_belong, why_absent
from recallcheck.oracle.lookups import sample
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.search import expect_own_hits, has_floor, hit_ids, opposite_query
from recallcheck.oracle.steps import Step, StoreRaised
from recallcheck.oracle.strangers import shape_of
from recallcheck.oracle.timeline import assert_each_once, walk, walks
from recallcheck.results.evidence import Anomaly, brief

__tracebackhide__ = True

_MOST = 1000  # the largest k and page size that every store must accept
_FEW_USERS = 4
_SMALL = 64  # up to here an approximate index has no excuse for missing a row


def common_users(scene: Scene) -> tuple[str, ...]:
    """These names are not the scene's own, so they are used only where no one else has data."""
    is_alone = scene.target.view == "custom" and not scene.target.keeps_old_data
    return COMMON_USERS if is_alone and scene.has("text_users") else ()


def listings(scene: Scene, user: str, size: int) -> Iterator[list[Memory]]:
    """The user's memories by each path that must give them all."""
    return (_listing(scene, by, user, size) for by in _paths(scene))


def _paths(scene: Scene) -> list[str]:
    return ["contents", *walks(scene)] if scene.target.view == "native" else walks(scene)


def _listing(scene: Scene, by: str, user: str, size: int) -> list[Memory]:
    if by != "contents":
        return walk(scene, by, user, size)
    scene.last_call = f"the engine's plain filter on user {brief(user)}"
    scene.calls.append(Step("contents", {"user": user}))
    return list(scene.store._contents(user))


def expect_contents(
    scene: Scene, *users: str, whole: bool = False, size: int | None = None
) -> None:
    """Every read path gives these users (by default, all) just what the reference holds.

    Order is not judged here, nor any field but the text unless `whole`: each has its own checks.
    """
    judges = listing_judges(scene)
    if scene.sizes.takes_turns and scene.has("recall_page", "recall_after"):  # then they take turns
        del judges[-1 - len(scene.calls) % 2]
    judges += [expect_found] * scene.has("search")
    if not judges:
        raise Unsupported("the store has no recall_page, recall_after or search to read with")
    users = users or tuple(scene.reference.users() or [scene.user])
    reads = [partial(judge, scene, user, size, whole) for user in users for judge in judges]
    # One path for each user, in turn. A `size` is given where a path's own cache is under test.
    if scene.sizes.takes_turns and (len(users) > _FEW_USERS or (scene.exact and size is None)):
        turns = enumerate(range(0, len(reads), len(judges)), len(scene.calls) // 2)
        reads = [reads[first + turn % len(judges)] for turn, first in turns]
    scene.each(reads, lambda read: read())


def listing_judges(scene: Scene) -> list[Callable[..., None]]:
    """One for each path but search. Each takes the scene, a user, a size and `whole`."""
    return [partial(expect_listed, by=one) for one in _paths(scene)]


def _room(scene: Scene, user: str, size: int | None) -> int:
    return size or min(_MOST, len(scene.reference.memories(user)) + 5)


@expectation
def expect_listed(
    scene: Scene, user: str, size: int | None = None, whole: bool = False, *, by: str
) -> None:
    """A listing gives each of the user's memories once, in any order."""
    assert_each_once(scene, user, _listing(scene, by, user, _room(scene, user, size)), whole)


@expectation
def expect_found(scene: Scene, user: str, size: int | None = None, whole: bool = False) -> None:
    """A search with room for them gives each of the user's memories once, in any order."""
    live, top_k = scene.reference.memories(user), _room(scene, user, size)
    found: dict[str, None] = {}
    for query in [scene.query, opposite_query(scene)] if has_floor(scene) else [scene.query]:
        hits = expect_own_hits(scene, query, user, top_k=top_k)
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
            hits = expect_own_hits(scene, memory.content, user, top_k=top_k)
            assert_belong(scene, user, [hit.memory for hit in hits], whole)
            found.update(dict.fromkeys(hit_ids(hits)))
            if not hits and _may_be_unsearchable(scene, memory.content):
                live = {one: other for one, other in live.items() if other is not memory}
    got, recall = list(found), scene.traits.min_recall
    if len(live) <= top_k:
        assert_all_there(scene, user, sorted(live), got, Anomaly.MISSED, recall)
    elif len(got) < top_k * recall:
        missing = sorted(live.keys() - found)
        anomaly, facts = why_absent(scene, user, missing, len(got), Anomaly.MISSED)
        detail = f"{len(got):,} hits of {len(live):,} memories, for top_k={top_k:,}"
        raise scene.violation(anomaly, detail, **facts)


def _may_be_unsearchable(scene: Scene, text: str) -> bool:
    """A keyword index holds nothing of an emoji, so only a listing can tell that it is lost."""
    return scene.target.shape.searches_by_keyword and PLAIN_WORD.search(text) is None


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
        returned = scene.attempt(method, *arguments, **keywords)
    except StoreRaised as raised:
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
def expect_no_leak(scene: Scene, /, by: str, user: str | None = None, **keywords: Any) -> bool:
    """A read that the store may refuse, ignore or misread, as long as it keeps to the user.

    Says whether it was answered.
    """
    user = scene.user if user is None else user
    arguments: Any = {"search": [scene.query], "recall_page": [1, 10], "recall_after": [None, 10]}
    keywords |= {"top_k": 10} if by == "search" else {}
    with suppress(StoreRaised):
        assert_nobody_elses(scene, user, scene.attempt(by, user, *arguments[by], **keywords))
        return True
    return False


@expectation
def expect_filter_untouched(scene: Scene, where: dict[str, Any], other: str) -> None:
    """The caller's own dict comes back as it was, and so can serve another user next."""
    lent = deepcopy(where)
    for user in scene.user, other:
        hits = scene.share("search", user, scene.query, top_k=5, where=lent)
        assert_nobody_elses(scene, user, hits)


@expectation
def expect_nothing(scene: Scene, by: str, user: str = "", key: str = "") -> None:
    """A read for the user `""` is refused, or gives nothing."""
    arguments: Any = {"search": [scene.query], "recall_page": [1, 5], "recall_after": [None, 5]}
    arguments |= {"get": [key], "load": [key], "keys": []}
    with suppress(StoreRaised):
        got = scene.attempt(by, user, *arguments[by], **{"top_k": 5} if by == "search" else {})
        if user == "" and (got := getattr(got, "memories", got)):
            detail = "an empty user id reads another user's data"
            raise scene.violation(Anomaly.FOREIGN, detail, "nothing", shape_of(got))


@contextmanager
def may_refuse(scene: Scene) -> Iterator[None]:
    """For calls past what every store must accept. Ours accept them, and others may raise."""
    start = len(scene.steps)
    try:
        yield
    except StoreRaised as raised:
        if scene.exact:
            raise
        assert_is_refusal(scene, raised, "")
    # Either is right in a replay too, and a store may be mended by refusing.
    scene.steps[start:] = [
        step.giving(may_be_refused=True) if step.memories else step for step in scene.steps[start:]
    ]


def expect_kept_or_refused(scene: Scene, memory: Memory) -> None:
    """A store other than ours may refuse this memory, but never alter it."""
    with may_refuse(scene):
        scene.write([memory])
    expect_contents(scene, memory.user_id, whole=True)
