"""Experiments on a fault that needs a handle, a reopen, an earlier call or a removal."""

from dataclasses import replace

from recallcheck.diagnosis.case import GONE, OF_RANKING, Case, Confirmed, confirmed
from recallcheck.oracle.steps import REMOVALS, WRITES, Step
from recallcheck.programs import editing as edit
from recallcheck.results.evidence import Anomaly

_OF_FACTS = ("ttl", "clock", "rewrite", "expected_version")


def of_handles(case: Case) -> Confirmed | None:
    """It takes two handles that are open at once: with one after the other, it passes."""
    if "reopen" not in case.needs and case.passes(case.on_a_new_handle()):
        return confirmed("stale_reader")
    if "reopen" not in case.needs and case.passes(case.after_a_reopen()):
        return confirmed("missing_commit")
    users = {step.handle for step in case.program.steps[:-1] if step.action != "open"}
    return confirmed("handles_overwrite") if len(users) > 1 else None


def of_a_reopen(case: Case) -> Confirmed:
    """Either what was done is not kept, or what was kept is not made ready for the next call."""
    last = case.program.last._replace(handle=1)
    if last.action in WRITES:
        return confirmed("not_restored")
    calls = [step for step in case.program.steps[:-1] if step.action not in ("open", "reopen")]
    at_the_end = [*(step._replace(handle=1) for step in calls), Step("reopen"), last]
    is_lost = case.fails(edit.with_steps(case.program, at_the_end))
    return confirmed("not_durable" if is_lost else "not_restored")


def of_an_earlier_read(case: Case) -> Confirmed | None:
    """If a new handle is wrong too, the read has changed what is stored."""
    if case.target.lacks("second_handle") or not case.passes(case.on_a_new_handle()):
        return None
    return confirmed("stale_cache") if case.writes else None


def of_a_removal(case: Case) -> Confirmed | None:
    removal, steps = case.removal, case.program.steps
    assert removal is not None
    first = next(place for place, step in enumerate(steps) if step.action in REMOVALS)
    later = {key for step in steps[first:] for key in edit.keys_written(step)}
    if later:
        return confirmed("remnant") if _is_named_by(steps[first], later, case) else None
    if "ids" in case.needs:
        return case.unescaped() or confirmed("inexact_ids")
    if case.anomaly in GONE:
        return _of_a_wide_removal(case, removal)
    if case.anomaly not in (Anomaly.UNDEAD, Anomaly.STALE):
        return None
    if "rewrite" in case.needs:
        return confirmed("old_version") if case.only(*REMOVALS, "rewrite") else None
    if not case.only(*REMOVALS, "batch"):
        return None
    if case.program.memories and case.is_right_by_another_read():
        return confirmed("delete_misses_index")
    if case.read == "search" and case.target.lacks("timeline") and "batch" not in case.needs:
        return None  # no other read can tell the table from the index
    return confirmed("delete_incomplete") if not _has_operators(removal) else None


def _is_named_by(removal: Step, keys: set[tuple[str, str, str]], case: Case) -> bool:
    """Whether one of these keys is the removed one, so that their number is not the point."""
    names = {*removal.given.get("ids", ()), removal.given.get("key")}
    if removal.action in ("forget_user", "forget_where"):
        before = case.program.steps[: case.program.steps.index(removal)]
        names = {one for step in before for *_, one in edit.keys_written(step)}
    is_named = any(user == removal.given["user"] and one in names for _, user, one in keys)
    return is_named and "many" not in case.needs


def _has_operators(removal: Step) -> bool:
    return any(isinstance(one, dict | list) for one in removal.given.get("where", {}).values())


def _of_a_wide_removal(case: Case, removal: Step) -> Confirmed | None:
    if "same_text" in case.needs and case.only(*REMOVALS, "batch", "same_text", "equal_scores"):
        return confirmed("delete_too_wide")
    if not case.only(*REMOVALS, "batch"):
        return case.unescaped()
    if removal.given.get("ids") == [] or removal.given.get("where") == {}:
        return confirmed("empty_means_all")
    return None if _has_operators(removal) else confirmed("delete_too_wide")


def of_an_edit(case: Case) -> Confirmed | None:
    """A rewrite or an update of one memory or fact."""
    program, is_update = case.program, "update" in case.needs
    if program.last.action == "expect_no_trace":  # it needs a twin, to show the old text's score
        return confirmed("old_vector") if case.only("update", "rewrite", "same_text") else None
    if program.last.action == "expect_no_stale_chunk" and "odd_text" in case.needs:
        return confirmed("stale_chunks") if case.only("rewrite", "odd_text") else None
    if not case.only("update", "rewrite", "where", "batch"):
        return None
    if len(case.writes) > 2 and len({m.memory_id for m in program.memories}) < 2:
        return None  # a third write of one key is no plain rewrite
    if case.read == "search" and case.anomaly in OF_RANKING | GONE and "where" not in case.needs:
        return _of_a_vector(case)
    if not case.is_of_one_key:
        return None
    if not is_update:
        is_old = case.anomaly in (Anomaly.STALE, Anomaly.FILTER)
        return confirmed("rewrite_keeps_old") if is_old else None
    if not program.memories and case.anomaly in (Anomaly.PHANTOM, Anomaly.UNDEAD):
        return confirmed("update_creates")
    if case.anomaly is Anomaly.ALTERED:
        return confirmed("update_wipes")
    return confirmed("update_skips") if case.anomaly in (Anomaly.STALE, Anomaly.FILTER) else None


def _of_a_vector(case: Case) -> Confirmed | None:
    """If each new text had the old one's vector, a store that keeps the old one would pass."""
    program, first, vectors = case.program, dict[tuple[str, str], str](), {}
    for step in program.steps:
        texts = {(m.user_id, m.memory_id): m.content for m in step.memories}
        if step.action == "update" and step.given.get("content"):
            texts = {(step.given["user"], step.given["id"]): step.given["content"]}
        for key, text in texts.items():
            if (old := first.setdefault(key, text)) != text:
                vectors[text] = edit.vector_of(program, old)
    if not vectors:
        is_stored = case.anomaly not in GONE or case.target.lacks("timeline")
        return confirmed("vector_lost") if is_stored else None
    if case.target.lacks("vectors"):
        return confirmed("old_vector") if _ranks_as(case, first) else None
    return confirmed("old_vector") if case.passes(edit.with_vectors(program, vectors)) else None


def _ranks_as(case: Case, old_texts: dict[tuple[str, str], str]) -> bool:
    """With a model of its own: whether a memory scores as a new one that has its old text."""
    [user] = case.program.last.users
    for text in [text for (owner, _), text in old_texts.items() if owner == user][:3]:
        ids = [edit.in_place_of(min(old_texts)[1], f"new{number}") for number in range(3)]
        memories = [edit.plain_memory(user, one) for one in ids]
        write = Step(
            "insert_batch", {"memories": [replace(memories[0], content=text), *memories[1:]]}
        )
        read = Step("expect_no_trace", {"user": user, "old_text": text})
        found = case.play(edit.with_last(case.program, write, read))
        if found is not None and found.anomaly in OF_RANKING:
            return True
    return False


def of_facts(case: Case) -> Confirmed | None:
    needs = case.needs
    if not case.is_of_one_key:
        return None
    if "ttl" in needs and case.only(*_OF_FACTS):
        waited = [step.action for step in case.program.steps][1:2] == ["wait"]
        is_rewritten = len(case.writes) > 1 and not (waited and case.program.last in case.writes)
        if is_rewritten and case.anomaly is Anomaly.UNDEAD and "ttl" not in case.writes[0].given:
            return None  # it may be the earlier value that comes back, and not the deadline
        return confirmed("deadline_kept" if is_rewritten else "ttl")
    if "expected_version" in needs and case.only("expected_version", "rewrite"):
        return confirmed("conditional_write")
    if case.anomaly is Anomaly.VERSION and case.only("rewrite"):
        return confirmed("version_numbers")
    if case.anomaly is Anomaly.MISSING and case.only() and len(case.writes) == 1:
        [write] = case.writes
        truthy = edit.with_steps(case.program, [write.giving(value="x"), case.program.last])
        if not write.given["value"] and case.passes(truthy):
            return confirmed("empty_value", value=repr(write.given["value"]))
    return None
