"""Calls on facts, each made on the reference too and judged against it."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from recallcheck.model.errors import ConflictError
from recallcheck.oracle.comparisons import is_narrowed, same_json
from recallcheck.oracle.scene import Scene, expectation
from recallcheck.oracle.steps import Step, StoreRaised
from recallcheck.results.evidence import Anomaly, brief

__tracebackhide__ = True


def is_conflict(scene: Scene, raised: StoreRaised) -> bool:
    """A custom store may have a conflict error of its own."""
    kinds = type(raised.__cause__).__mro__
    custom = scene.target.view == "custom"
    return ConflictError in kinds or (custom and any("Conflict" in k.__name__ for k in kinds))


def put(scene: Scene, key: str, value: Any, user: str | None = None, **keywords: Any) -> None:
    """It returns the reference's next version, or raises a conflict just when that has one."""
    user = scene.user if user is None else user
    with scene.as_one_step(Step.of_call("put", (user, key, value), keywords)):
        _put(scene, key, value, user, keywords)


def _put(scene: Scene, key: str, value: Any, user: str, keywords: Mapping[str, Any]) -> None:
    before, gap = scene.reference.get(user, key), scene.versions.get((user, key), 0)
    theirs = dict(keywords)
    if before is not None and keywords.get("expected_version"):
        theirs["expected_version"] += gap  # so that another numbering hides no lost update
    try:
        got = scene.call("put", user, key, copy.deepcopy(value), **theirs)
    except StoreRaised as raised:
        if not is_conflict(scene, raised):
            raise
        got = ConflictError
    expected = scene.reference.put(user, key, value, **keywords) or ConflictError
    if isinstance(expected, int) and type(got) is int:
        scene.versions[user, key] = got - expected
    if same_json(got, expected):
        return
    if expected is ConflictError:
        # Under another numbering, a version that is ahead of ours may be the store's current one.
        is_ahead = before is not None and gap < 0 and keywords["expected_version"] > before.version
        anomaly = Anomaly.VERSION if before is None or is_ahead else Anomaly.LOST_UPDATE
    elif type(got) is not int:
        anomaly = Anomaly.VERSION if got is ConflictError else Anomaly.MALFORMED
    else:
        rose = before is None or got > before.version + gap
        # As with an ETag, a write that changes nothing need not take a new version.
        idle = before is not None and got == before.version + gap and same_json(before.value, value)
        anomaly = Anomaly.VERSION_NUMBERS if rose or idle else Anomaly.VERSION
    words = ["ConflictError" if v is ConflictError else f"version {v!r}" for v in (expected, got)]
    scene.broke(scene.violation(anomaly, f"expected {words[0]}, got {words[1]}", *words))


def save(scene: Scene, key: str, value: Any, user: str | None = None) -> None:
    scene.call("save", user or scene.user, key, copy.deepcopy(value))
    scene.reference.put(user or scene.user, key, value)


def set_fact(scene: Scene, key: str, value: Any, user: str | None = None) -> None:
    """By whichever method the store has."""
    (put if scene.has("put", "get") else save)(scene, key, value, user)


def delete(scene: Scene, key: str, user: str | None = None) -> None:
    user = scene.user if user is None else user
    scene.call("delete", user, key)
    scene.reference.delete(user, key)


def expect_facts(scene: Scene, *users: str) -> None:
    """Every read agrees with the reference, on every key that anyone has ever used.

    Where a sample will do, that is the user's own keys and one of someone else's.
    The reads take turns at going first, since one may clear out what another would have shown.
    """
    reads = [read for read in ("keys", "load", "get") if scene.has(read)]
    if scene.sizes.takes_turns and {"load", "get"} <= set(
        reads
    ):  # ours differ only in what they return
        reads.remove("load" if len(scene.calls) % 4 else "get")
    first = scene.trial % len(reads)
    judged: list[Callable[[], None]] = []
    for user in users or scene.reference.fact_users() or [scene.user]:
        keys = [*scene.reference.keys_ever_used(), "never-used"]
        if scene.sizes.samples and (own := scene.reference.keys_ever_used(by=user)):
            keys = [*own, *[key for key in keys[:-1] if key not in own][:1]]
        for read in reads[first:] + reads[:first]:
            if read == "keys":
                judged.append(partial(expect_keys, scene, user))
                continue
            judged += [partial(expect_fact, scene, read, user, key) for key in keys]
    scene.each(judged, lambda judge: judge())


@expectation
def expect_keys(scene: Scene, user: str) -> None:
    got, expected = scene.call("keys", user), scene.reference.keys(user)
    if not isinstance(got, list | tuple) or not all(isinstance(key, str) for key in got):
        anomaly = Anomaly.MALFORMED
    elif list(got) == expected:
        return
    else:
        anomaly = _why_other_keys(scene, user, set(expected), got)
    detail = "keys is not the sorted live keys"
    scene.broke(scene.violation(anomaly, detail, brief(expected), brief(got), field="A key"))


def _why_other_keys(scene: Scene, user: str, live: set[str], got: Sequence[str]) -> Anomaly:
    written, extra, missing = scene.reference.facts_written, set(got) - live, live - set(got)
    own = {key for owner, key, _ in written if owner == user}
    if (extra - own) & {key for _, key, _ in written}:
        return Anomaly.FOREIGN
    if missing:
        read = scene.store.get if scene.has("get") else scene.store.load
        if extra - own:
            return Anomaly.ALTERED
        return Anomaly.MISSING if read(user, min(missing)) is None else Anomaly.SKIPPED
    if extra:
        return Anomaly.UNDEAD if extra <= own else Anomaly.PHANTOM
    return Anomaly.KEY_ORDER if len(got) == len(live) else Anomaly.REPEATED


@expectation
def expect_fact(scene: Scene, read: str, user: str, key: str) -> None:
    entry, returned = scene.reference.get(user, key), scene.call(read, user, key)
    expected, got, value = None if entry is None else entry.value, returned, returned
    if read == "get":
        expected = None if entry is None else {"value": entry.value, "version": entry.version}
        if hasattr(returned, "value") and hasattr(returned, "version"):
            got, value = {"value": returned.value, "version": returned.version}, returned.value
    if same_json(got, expected):
        return
    if returned is None:
        anomaly = Anomaly.MISSING
    elif read == "get" and got is returned:
        anomaly = Anomaly.MALFORMED
    elif entry is None or not is_narrowed(scene, entry.value, value):
        anomaly = _source_of(scene, user, key, value, is_live=entry is not None)
    elif not same_json(entry.value, value):
        anomaly = Anomaly.NARROW_TYPE
    elif (gap := scene.versions.get((user, key))) is None or got["version"] == entry.version + gap:
        anomaly = Anomaly.VERSION_NUMBERS
    else:
        anomaly = Anomaly.VERSION  # it is not the one that put returned
    state = "should be absent" if entry is None else "is not as it was last written"
    texts = f"{brief(key, 40)} {state}", brief(expected), brief(got)
    scene.broke(scene.violation(anomaly, *texts, field="A fact's value"))


def _source_of(scene: Scene, user: str, key: str, value: Any, is_live: bool) -> Anomaly:
    """Where a wrong value came from."""
    written = scene.reference.facts_written
    sources = [(owner, name) for owner, name, old in written if same_json(old, value)]
    if (user, key) in sources:
        return Anomaly.STALE if is_live else Anomaly.UNDEAD
    if sources and all(owner != user for owner, _ in sources):
        return Anomaly.FOREIGN
    last = [old for owner, name, old in written if (owner, name) == (user, key)][-2:]
    if is_live and list(map(type, last)) == [dict, dict] and same_json(last[0] | last[1], value):
        return Anomaly.STALE  # it was merged, so what the last write left out is still served
    return Anomaly.ALTERED if is_live else Anomaly.PHANTOM
