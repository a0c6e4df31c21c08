"""Compares what a store returned with the reference, and says what kind of difference it is."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import zip_longest
from operator import attrgetter
from typing import Any

from recallcheck.model.values import Memory
from recallcheck.oracle.lookups import are_stored, fate_of
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import Violation, worse
from recallcheck.oracle.strangers import shape_of
from recallcheck.results.evidence import Anomaly, brief, show_id, show_ids

__tracebackhide__ = True

_FIELDS = ("memory_id", "user_id", "content", "created_at", "session_id", "metadata")


def ids_of(memories: Iterable[Memory]) -> list[str]:
    return [memory.memory_id for memory in memories]


def same_json(a: object, b: object) -> bool:
    """Equal, and of the same type all the way down: to Python, 1 == 1.0 == True."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_json(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_json, a, b))
    return type(a) is type(b) and a == b


def as_list(scene: Scene, returned: Any, kind: str, fields: Sequence[str] = _FIELDS) -> list[Any]:
    """The result, once it is known to be a list of objects with these fields."""
    if isinstance(returned, list | tuple):
        with suppress(AttributeError):
            deque(map(attrgetter(*fields), returned), maxlen=0)
            return list(returned)
    raise scene.violation(
        Anomaly.MALFORMED, f"the result is not a list of {kind}", got=shape_of(returned)
    )


def assert_belong(scene: Scene, user: str, got: Sequence[Memory], whole: bool = False) -> None:
    """Each one is a live memory of this user, given once, with its own text or all its fields."""
    live, ids = scene.reference.memories(user), ids_of(got)
    worst, sources = None, dict[str, list[Memory]]()
    for place, memory in enumerate(got):
        found, written = None, live.get(memory.memory_id)
        if memory.user_id != user or written is None or written.content != memory.content:
            for earlier in () if sources else scene.reference.written:
                sources.setdefault(earlier.content, []).append(earlier)
            same_text = sources.get(memory.content, []) if isinstance(memory.content, str) else []
            found = _stranger(scene, user, memory, live, same_text, show_ids(ids, place))
        elif _identical(written, memory):
            continue
        if found is None and written and not (worst and worst.anomaly is Anomaly.ALTERED):
            found = _changed(scene, written, memory, whole or scene.exact)
        worst = worst if found is None else worse(worst, found)
        if worst is not None and worst.anomaly is Anomaly.FOREIGN:
            break
    if worst is not None:
        scene.broke(worst)
    assert_each_id_once(scene, ids)


def _stranger(
    scene: Scene,
    user: str,
    memory: Memory,
    live: Mapping[str, Memory],
    same_text: list[Memory],
    got: str,
) -> Violation | None:
    """What is wrong if this is not one of the user's live memories. Its text shows its source."""
    one, own = show_id(memory.memory_id), [m for m in same_text if m.user_id == user]
    is_own = any(m.memory_id == memory.memory_id for m in own)
    # Glue code often stamps the asker on whatever it found, so the user_id is not to be trusted.
    others = [
        m for m in same_text if m.user_id != user and (not own or m.memory_id == memory.memory_id)
    ]
    if not is_own and (others or (memory.user_id != user and not own)):
        owner = others[0].user_id if others else str(memory.user_id)
        facts = {"folded_case": True} if owner.casefold() == user.casefold() else {}
        detail = f"{one} belongs to another user, {show_id(owner)}"
        got = f"{one}, which belongs to {brief(owner, 60)}"
        expected = show_ids(sorted(live))
        return scene.violation(Anomaly.FOREIGN, detail, expected, got, owner=owner, **facts)
    if memory.user_id != user:
        if any(m.user_id == memory.user_id for m in others):
            detail = f"{one} belongs to another user, {show_id(memory.user_id)}"
            return scene.violation(Anomaly.FOREIGN, detail, got=got, owner=memory.user_id)
        detail = f"user_id of {one} is not what was written"
        texts = brief(user), brief(memory.user_id)
        return scene.violation(Anomaly.ALTERED, detail, *texts, field="user_id")
    if memory.memory_id in live:
        return None
    if not is_own and (source := next((m for m in own if m.memory_id in live), None)):
        detail = f"{show_id(source.memory_id)} came back as {one}"
        texts = brief(source.memory_id), brief(memory.memory_id)
        return scene.violation(Anomaly.ALTERED, detail, *texts, field="memory_id")
    anomaly, why = (Anomaly.UNDEAD, "forgotten") if own else (Anomaly.PHANTOM, "never written")
    detail = f"{one} is not one of this user's memories: it was {why}"
    return scene.violation(
        anomaly, detail, show_ids(sorted(live)), got, ids=[str(memory.memory_id)]
    )


def assert_each_id_once(scene: Scene, ids: list[str]) -> None:
    if len(set(ids)) < len(ids):
        [(one, times)] = Counter(ids).most_common(1)
        detail = f"{show_id(one)} came {times} times; {len(set(ids))} of {len(ids)} are distinct"
        got = show_ids(ids, ids.index(one, ids.index(one) + 1))
        raise scene.violation(Anomaly.REPEATED, detail, "each once", got, ids=[one])


def _identical(a: Memory, b: Memory) -> bool:
    """The usual case, told quickly. `_changed` judges the rest, and accepts all of these."""
    return (
        type(a.content) is type(b.content)
        and a.content == b.content
        and type(b.created_at) is datetime
        and a.created_at.tzinfo is b.created_at.tzinfo is UTC
        and a.created_at == b.created_at
        and type(a.session_id) is type(b.session_id)
        and a.session_id == b.session_id
        and type(b.metadata) is dict
        and (same_json(a.metadata, b.metadata) if a.metadata else not b.metadata)
    )


def _fields(scene: Scene, memory: Memory, whole: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"content": memory.content}
    if whole and scene.has("given_times"):
        fields["created_at"] = _instant(memory.created_at)
    if whole and scene.has("metadata"):
        fields |= {"session_id": memory.session_id, "metadata": memory.metadata}
    return fields


def _changed(scene: Scene, expected: Memory, got: Memory, whole: bool) -> Violation | None:
    """The worst difference in a field."""
    worst, given = None, _fields(scene, got, whole)
    for field, written in _fields(scene, expected, whole).items():
        pairs = {field: (written, read := given[field])}
        if field == "metadata" and isinstance(read, dict) and read.keys() == written.keys():
            pairs = {f"metadata[{brief(key)}]": (written[key], read[key]) for key in written}
        for name, (ours, theirs) in pairs.items():
            if same_json(ours, theirs) or _respelt(scene, ours, theirs):
                continue
            anomaly, facts = Anomaly.NARROW_TYPE, dict[str, Any](field=field, ids=[got.memory_id])
            is_time = field == "created_at"
            if not (
                is_narrowed_time(ours, theirs) if is_time else is_narrowed(scene, ours, theirs)
            ):
                anomaly = _source_of(scene, expected, field, read, facts)
            detail = f"{name} of {show_id(expected.memory_id)} is not what was last written"
            found = scene.violation(anomaly, detail, _sized(ours), _sized(theirs), **facts)
            worst = worse(worst, found)
    return worst


def _source_of(scene: Scene, live: Memory, field: str, read: Any, facts: dict[str, Any]) -> Anomaly:
    """Whether a wrong value is left from an earlier write, is another user's, or is just wrong."""
    earlier, others = list[Any](), list[Any]()
    for memory in scene.reference.written:
        if memory.user_id != live.user_id:
            others.append(_fields(scene, memory, True)[field])
        elif memory.memory_id == live.memory_id:
            earlier.append(_fields(scene, memory, True)[field])
    if read in earlier[:-1] and read != earlier[-1]:
        return Anomaly.STALE
    if field == "metadata" and isinstance(read, dict):
        extra = [item for item in read.items() if item not in live.metadata.items()]
        if extra and all(any(item in old.items() for old in earlier) for item in extra):
            facts["merged"] = True
            return Anomaly.STALE
        if extra and all(any(item in other.items() for other in others) for item in extra):
            return Anomaly.FOREIGN
    elif field == "session_id" and read and read in others:
        return Anomaly.FOREIGN
    return Anomaly.ALTERED


def is_narrowed(scene: Scene, written: object, read: object) -> bool:
    """Whether the two differ only as they must in a language with one number type."""
    if isinstance(written, dict) and isinstance(read, dict) and written.keys() == read.keys():
        return all(is_narrowed(scene, written[key], read[key]) for key in written)
    if isinstance(written, list) and isinstance(read, list) and len(written) == len(read):
        return all(is_narrowed(scene, a, b) for a, b in zip(written, read, strict=True))
    if {type(written), type(read)} <= {int, float}:
        rounded = scene.target.has_only_doubles and float(written) == float(read)  # type: ignore[arg-type]
        return written == read or rounded
    return same_json(written, read)


def is_narrowed_time(written: object, read: object) -> bool:
    """Whether it was cut or rounded to milliseconds, at which JavaScript's Date stops."""
    with suppress(TypeError, ValueError):
        ours, theirs = (datetime.fromisoformat(str(one)) for one in (written, read))
        return theirs.microsecond % 1000 == 0 and abs((ours - theirs).total_seconds()) < 0.001
    return False


def _respelt(scene: Scene, written: object, read: object) -> bool:
    """JSON has one number type, so a custom store may give 1e22 back in full, as jsonb does."""
    is_huge = isinstance(written, float) and abs(written) >= 1e16
    return scene.target.view == "custom" and is_huge and type(read) is int and read == written


def _sized(value: object) -> str:
    long = isinstance(value, str) and len(value) > 70
    return brief(value) + (f" ({len(str(value)):,} characters)" if long else "")


def _instant(moment: object) -> object:
    if isinstance(moment, datetime) and moment.utcoffset() is not None:
        return moment.astimezone(UTC).isoformat()
    return moment


def assert_all_there(
    scene: Scene,
    user: str,
    expected: Sequence[str],
    got: Sequence[str],
    if_stored: Anomaly = Anomaly.SKIPPED,
    recall: float = 1.0,
) -> None:
    given = set(got)
    missing = [one for one in expected if one not in given]
    if len(missing) > math.floor((1 - recall) * len(expected) + 1e-9):
        anomaly, facts = why_absent(scene, user, missing, len(got), if_stored)
        detail = f"{len(missing):,} of {len(expected):,} are missing: {show_ids(missing)}"
        raise scene.violation(anomaly, detail, show_ids(expected), show_ids(got), **facts)


def why_absent(
    scene: Scene, user: str, missing: Sequence[str], came: int, if_stored: Anomaly
) -> tuple[Anomaly, dict[str, Any]]:
    """Memories that a read left out are lost, unless another read gives them."""
    live, facts = scene.reference.memories(user), dict[str, Any](ids=list(missing[:10]))
    if not are_stored(scene, absent := [live[one] for one in missing if one in live]):
        if (fate := fate_of(scene, absent)) is not None:
            return fate[0], facts | fate[1]
        return Anomaly.EMPTIED if came == 0 and len(missing) > 1 else Anomaly.MISSING, facts
    if came >= 10 and (came % 10 == 0 or came.bit_count() == 1):
        facts["round"] = True  # as many came as a cap would let through
    elif len(scene.reference.written) > came + len(missing):
        facts["crowd"] = True  # of rows that were not asked for, and may have taken their places
    return if_stored, facts


def assert_sequence(
    scene: Scene,
    expected: Sequence[str],
    got: Sequence[str],
    anomaly: Anomaly | Callable[[], tuple[Anomaly, dict[str, Any]]],
    unit: str = "rank",
    alike: Callable[[str, str], bool] = lambda a, b: False,
) -> None:
    """The same ids in the same order, but for those that `alike` lets stand in for each other."""
    for place, (wanted, given) in enumerate(zip_longest(expected, got)):
        if wanted != given and (wanted is None or given is None or not alike(wanted, given)):
            words = ["nothing" if one is None else show_id(one) for one in (wanted, given)]
            detail = f"{unit} {place + 1}: expected {words[0]}, got {words[1]}"
            seen, facts = (anomaly, {}) if isinstance(anomaly, Anomaly) else anomaly()
            texts = show_ids(expected, place), show_ids(got, place)
            return scene.broke(scene.violation(seen, detail, *texts, **facts))
    return None
