"""Which experiments a case gets. Each gives a cause only if it has told it from its rivals."""

from dataclasses import replace

from recallcheck.diagnosis import changes, leaks, reads, troubles
from recallcheck.diagnosis.case import GONE, OF_RANKING, Case, Confirmed, confirmed
from recallcheck.oracle.steps import REMOVALS, Program
from recallcheck.programs import editing as edit
from recallcheck.programs.conditions import BY_NAME, own_ids, plain_users
from recallcheck.results.evidence import Anomaly, Harm

_OF_FACTS = ("get", "load", "keys", "put")
# These steps are experiments themselves: each has seen a plain reopen keep the data.
_SELF_EVIDENT = ("expect_damage_to_show", "expect_another_model")
# What a replay lacks, and so what a fault needs if its replay passes.
_BY_MARK = {"threads": "race", "process": "per_process", "reused_argument": "changed_argument"}


def cause_of(case: Case) -> Confirmed | None:
    """The widest need comes first: a fault that needs a reopen is one of reopening."""
    needs, harm = case.needs, case.violation.harm
    if case.program.last.action in _SELF_EVIDENT:
        return confirmed(cause) if (cause := case.violation.evidence.cause) else None
    if "outage" in needs:
        return troubles.of_an_outage(case)
    if "overlap" in needs:
        return confirmed("race")
    if "zone" in needs:
        zones = [step.given["zone"] for step in case.program.steps if "zone" in step.given]
        return confirmed("host_zone", subject=" and then ".join(zones))
    if harm is Harm.CRASH:
        return _of_a_crash(case)
    if harm is Harm.LEAK or case.is_leak:
        return leaks.of_a_leak(case)
    if "refusal" in needs:
        return confirmed("refusal_has_effects")
    if "handle" in needs:
        return changes.of_handles(case)
    if "reopen" in needs:
        return changes.of_a_reopen(case)
    if "earlier_read" in needs:
        return changes.of_an_earlier_read(case)
    if "reserved_key" in needs:
        return confirmed("reserved_key")
    if (relation := reads.of_two_answers(case)) is not None:
        return relation
    if (crowd := reads.of_a_crowd(case)) is not None:
        return crowd
    if "many" in needs and (cap := reads.of_many(case)) is not None:
        return cap
    if needs & set(REMOVALS):
        return troubles.of_a_queue(case) or changes.of_a_removal(case)
    if case.anomaly is Anomaly.MISORDERED:
        return reads.of_a_timeline(case)
    if case.read in _OF_FACTS and (of_facts := changes.of_facts(case)) is not None:
        return of_facts
    if needs & {"rewrite", "update"}:
        return changes.of_an_edit(case)
    if needs & set(reads.KEYWORDS):
        return reads.of_keywords(case)
    is_of_a_batch = needs >= {"odd_text", "batch"} and case.only("odd_text", "batch")
    if is_of_a_batch and case.anomaly in GONE | OF_RANKING:
        return confirmed("odd_text_in_batch")
    if case.anomaly in {*GONE, Anomaly.ALTERED, Anomaly.STALE, Anomaly.PHANTOM}:
        return _of_a_value(case)
    return reads.of_a_search(case) if case.read == "search" else reads.of_a_timeline(case)


def _of_a_crash(case: Case) -> Confirmed | None:
    if case.anomaly is Anomaly.TEXT_TAKEN:
        return confirmed("text_taken") if "other_user" in case.needs else None
    is_lone = case.program.last.action in ("forget", "delete") and len(case.program.steps) == 1
    if is_lone and case.only() and _is_right_if_there(case):
        return confirmed("absent_raises")
    return case.unescaped()


def _is_right_if_there(case: Case) -> bool:
    last = case.program.last
    if last.action == "delete":
        write = last._replace(action="put" if case.target.lacks("save") else "save").giving(value=1)
    elif ids := last.given["ids"]:
        memories = [edit.plain_memory(last.given["user"], one) for one in ids]
        write = last._replace(action="insert_batch", given={"memories": memories})
    else:
        return False
    return case.passes(edit.with_steps(case.program, [write, last]))


def _of_a_value(case: Case) -> Confirmed | None:
    """One or two writes and a read, with nothing between."""
    if "ids" in case.needs and case.only("ids"):
        return case.unescaped() or confirmed("inexact_ids")
    if "same_text" in case.needs and case.only("same_text", "equal_scores", "other_user", "batch"):
        return confirmed("same_text")
    is_plain = case.only("odd_value", "odd_text") and len(case.writes) == 1 and case.is_of_one_key
    return confirmed("altered_value") if is_plain and case.anomaly is Anomaly.ALTERED else None


def cause_by_mark(case: Case) -> Confirmed | None:
    """For a fault whose replay passes, though the replay judges what showed it."""
    marks, last = case.violation.marks, case.program.last
    is_judged = last.action.startswith("expect_") or last.action == "put"
    if len(marks) == 1 and (cause := _BY_MARK.get(min(marks))) and (is_judged or cause != "race"):
        return confirmed(cause)
    return None


def of_a_reused_argument(case: Case) -> Confirmed | None:
    """The store changed a filter that it was lent, and with the first one the read is right."""
    last = case.program.last
    if "reused_argument" not in case.violation.marks or "where" not in last.given:
        return None
    first = next(step.given["where"] for step in case.program.steps if "where" in step.given)
    is_right = case.passes(edit.with_last(case.program, last.giving(where=first)))
    return confirmed("changed_argument") if is_right else None


def is_lost_to_search(case: Case) -> bool:
    """Whether an update or an unusual text keeps a memory out of the index for good."""
    program, target = case.program, case.target
    is_edited = any(step.action == "update" for step in program.steps)
    if not (is_edited or BY_NAME["odd_text"].taken_out(program)) or target.traits.min_recall < 1:
        return False
    if (plain := case.read_by("search")) is None:
        return False
    case.program = plain
    if not case.fails(plain if target.lacks("second_handle") else case.after_a_reopen()):
        return False
    unedited = [edit.keeping(plain, lambda step: step.action != "update")] if is_edited else []
    return any(map(case.passes, [*unedited, *BY_NAME["odd_text"].taken_out(plain)]))


def _among_strangers(program: Program) -> Program:
    """All but the last step's user keep their calls, under unrelated names and ids."""
    own = program.last.users[0]
    names = {old: new for old, new in plain_users(program).items() if old != own}
    # That user comes first, and so keeps its ids.
    apart = next(own_ids(edit.with_steps(program, [program.last, *program.steps])))
    return edit.with_users(replace(apart, steps=apart.steps[1:]), names)


def is_anothers_fact(case: Case) -> bool:
    """A fact has no owner written on it, so another's can pass for one's own that was removed."""
    program = case.program
    if case.read not in _OF_FACTS or len(program.users) < 2 or not program.last.users:
        return False
    return case.fails(program) and case.passes(_among_strangers(program))


def is_anothers_doing(case: Case) -> bool:
    """Whether another user's call destroyed the data. It takes at most five replays, unshrunk.

    First the others keep all their calls, so that a cap on the amount of data is not taken for a
    leak. Then their removals are tried one at a time.
    """
    program, victims = case.program, case.program.last.users[:1]
    if len(program.users) < 2 or not victims or not case.fails(program):
        return False
    if case.passes(_among_strangers(program)):
        return True
    removals = {s.action: s for s in program.steps if s.action in REMOVALS and s.users != victims}
    spared = edit.keeping(program, lambda s: s.action not in REMOVALS or s.users == victims)
    if not removals or not case.passes(spared):
        return False
    return any(
        case.fails(
            edit.keeping(
                program,
                lambda s, one=one: s is one or s.action not in REMOVALS or s.users == victims,  # type: ignore[misc]
            )
        )
        for one in removals.values()
    )
