"""Experiments on a read that is wrong with no change before it: its keywords, order and cut."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from recallcheck.diagnosis.case import GONE, OF_PAGES, UNREAD, Case, Confirmed, confirmed
from recallcheck.diagnosis.causes import RULES
from recallcheck.model.values import Memory
from recallcheck.oracle.filter_readings import operators_of, tests_of
from recallcheck.oracle.reference import admits
from recallcheck.oracle.steps import Program
from recallcheck.programs import editing as edit
from recallcheck.results.evidence import Anomaly

KEYWORDS = ("where", "min_score", "offset", "half_life", "session_id", "since", "until")
_LEFT_OUT = {*UNREAD, *GONE, Anomaly.MISRANKED}
_OF_THRESHOLDS = ("expect_search", "expect_matches", "expect_cuts")
_MOST_ALONE = 12
_LONG = timedelta(days=4000)


def of_two_answers(case: Case) -> Confirmed | None:
    """These steps are experiments by themselves: one search, with and without one thing."""
    last, facts = case.program.last, case.violation.evidence.facts
    if last.action == "expect_cuts" and case.anomaly is Anomaly.THRESHOLD:
        how = "is not applied" if facts.get("uncut") else "gives the wrong memories"
        cause = confirmed("min_score", how=how, rule=RULES["min_score"])
        return None if _has_wrong_scores(case) else cause
    if last.action == "expect_pages" and case.anomaly is Anomaly.SKIPPED:
        if case.passes(edit.with_last(case.program, last._replace(action="expect_prefixes"))):
            return confirmed("offset", how="gives the wrong memories", rule=RULES["offset"])
    elif facts.get("moved_by") == "reopen":
        return confirmed("not_durable")
    elif last.action == "expect_unmoved" and case.anomaly is Anomaly.MISSED:
        # It is their number that does it, and not that there are any.
        one = last.giving(crowd=last.given["crowd"][:1])
        if case.passes(edit.with_last(case.program, one)):
            return confirmed("user_after_cut" if last.given["by"] == "others" else "dead_after_cut")
    return None


def of_a_crowd(case: Case) -> Confirmed | None:
    """Memories that are not to come at all take the places, but only while they are the nearer."""
    program, last = case.program, case.program.last
    if case.anomaly not in _LEFT_OUT or not last.users:
        return None
    forgotten = {one for step in case.writes for one in step.given.get("ids", ())}
    latest = max((memory.created_at for memory in program.memories), default=None)
    crowds: dict[str, tuple[str, Any]] = {
        "user_after_cut": ("other_user", lambda m: m.user_id != last.users[0]),
        "filter_after_cut": ("where", lambda m: not admits(case.where, m.metadata)),
        "dead_after_cut": ("forget", lambda m: m.memory_id in forgotten),
        "decay_after_cut": ("half_life", lambda m: m.created_at != latest),
    }
    for cause, (need, is_crowd) in crowds.items():
        if need not in case.needs or not case.only(need, "many", "batch"):
            continue
        crowd = [memory for memory in program.memories if is_crowd(memory)]
        if not crowd or len(crowd) == len(program.memories):
            return None
        if need == "half_life" and "many" not in case.needs:
            return None  # among a few, any wrong decay would pass as well
        if case.read == "search":
            return confirmed(cause) if case.passes(_far_away(program, crowd)) else None
        if need == "where":
            return confirmed(cause) if case.passes(_in_one_page(program)) else None
    return None


def _far_away(program: Program, memories: list[Memory]) -> Program:
    query = edit.vector_of(program, edit.query_of(program))
    away = {m.content: edit.vector_of(program, m.content) / 100 - query for m in memories}
    return edit.with_vectors(program, away)


def _in_one_page(program: Program) -> Program:
    last = program.last.giving(size=len(program.memories) + 5)
    return edit.with_last(program, last.giving(page=1) if "page" in last.given else last)


def of_many(case: Case) -> Confirmed | None:
    """No memory in particular matters, only their number: either half of them passes."""
    tolerated = ("many", "batch", "offset", "oldest_first", "forget", "forget_user", "forget_where")
    if not case.only(*tolerated, "other_user") or case.anomaly not in {
        *_LEFT_OUT,
        *OF_PAGES,
        Anomaly.UNDEAD,
    }:
        return None
    program, steps = case.program, case.program.steps
    keys = [key for step in steps for key in edit.keys_written(step)]
    if len(set(keys)) < len(steps) - 3:
        return None  # it takes many calls, and not many memories
    for half in keys[: len(keys) // 2], keys[len(keys) // 2 :]:
        if not case.passes(_with_keys(program, set(half))):
            return None
    subject = case.removal.action if case.removal else case.read
    if case.anomaly in GONE and case.removal is None:
        subject = f"A write, or the {case.read} after it,"
    return confirmed("cap", subject=subject, count=f"{len(set(keys)):,}")


def _with_keys(program: Program, keys: set[tuple[str, str, str]]) -> Program:
    some = edit.with_memories(
        program, lambda m: m if ("memory", m.user_id, m.memory_id) in keys else None
    )
    ids = {one for *_, one in keys}
    steps = [
        step.giving(ids=[one for one in step.given["ids"] if one in ids] or step.given["ids"][:1])
        if step.action == "forget"
        else step
        for step in some.steps
        if step.action not in ("put", "save") or keys.issuperset(edit.keys_written(step))
    ]
    return edit.with_steps(program, steps)


def of_keywords(case: Case) -> Confirmed | None:
    """Each that is needed is at fault, since the read is right without it."""
    keywords = [name for name in KEYWORDS if name in case.needs]
    if not case.only(*keywords, "metric", "odd_value", "equal_scores", "many", "oldest_first"):
        return None
    if "equal_scores" in case.needs:
        return confirmed("unsteady_ties") if keywords == ["offset"] else None
    if "many" in case.needs and keywords != ["half_life"] and case.target.lacks("ranking") is None:
        return None
    if "min_score" in keywords and _has_wrong_scores(case):
        return None
    if (late := _after_the_cut(case, keywords)) is not None:
        return late
    if case.read != "search" and case.passes(_in_one_page(case.program)):
        return confirmed("keyword_pair", subject="where and paging", rule="")
    if not _shows_on_one_memory(case, keywords):
        return None
    if keywords in (["since"], ["until"]):
        return confirmed("window", subject=keywords[0], **_misread(case, keywords[0]))
    if len(keywords) > 1:
        rule = " ".join(dict.fromkeys(RULES[name] for name in keywords))
        return confirmed("keyword_pair", subject=" and ".join(keywords), rule=rule)
    if keywords != ["where"]:
        return confirmed(keywords[0], **_misread(case, keywords[0]))
    return case.unescaped() or _of_a_filter(case)


def _has_wrong_scores(case: Case) -> bool:
    """Then a threshold that is rightly applied cuts in the wrong place too."""
    last = case.program.last.without("min_score")
    if case.target.lacks("metric_scores") or last.action not in _OF_THRESHOLDS:
        return False
    scored = last._replace(action="expect_search").giving(scores=True)
    return not case.passes(edit.with_last(case.program, scored))


def _shows_on_one_memory(case: Case, keywords: list[str]) -> bool:
    """Each keyword but `offset` has a rule for one memory. If that is kept, it is not the fault."""
    program = case.program
    if case.is_of_one_key or "offset" in keywords:
        return True
    if "half_life" in keywords and program.last.action == "expect_search":
        program = edit.with_last(program, program.last.giving(scores=True))
    return any(not case.passes(one) for one in _each_alone(program))


def _each_alone(program: Program) -> Iterator[Program]:
    for memory in program.memories[:_MOST_ALONE]:
        yield edit.with_memories(program, lambda m, one=memory: m if m is one else None)  # type: ignore[misc]


def _after_the_cut(case: Case, keywords: list[str]) -> Confirmed | None:
    """With room for every memory it is right, scores and all. So the rule is kept, but too late."""
    last = case.program.last
    is_of_a_cut = case.anomaly in _LEFT_OUT and "top_k" in last.given
    if not is_of_a_cut or not {"offset", "min_score"}.isdisjoint(keywords):
        return None
    roomy = last.giving(top_k=len(case.program.memories) + 1)
    if "half_life" in keywords and last.action == "expect_search":
        roomy = roomy.giving(scores=True)
    if roomy.given["top_k"] <= last.given["top_k"] or not case.passes(
        edit.with_last(case.program, roomy)
    ):
        return None
    return confirmed("decay_after_cut" if "half_life" in keywords else "filter_after_cut")


def _of_a_filter(case: Case) -> Confirmed:
    """Shrinking has left only the operators that the fault needs."""
    operators = sorted(operators_of(case.where))
    logic = [name for name in operators if name in ("$and", "$or", "$not")]
    if len(logic) == 1 or (not logic and len(list(tests_of(case.where))) == len(operators) == 1):
        [name] = logic or operators
        return confirmed(
            "operator", subject=name, **_misread(case, "where") | {"rule": RULES[name]}
        )
    if len(list(tests_of(case.where))) <= 1:
        return confirmed("where", **_misread(case, "where"))
    subject = f": {', '.join(operators)}" if operators else ""
    rule = " ".join(dict.fromkeys(RULES[name] for name in logic))
    return confirmed("several_conditions", subject=subject, rule=rule)


def _misread(case: Case, keyword: str) -> dict[str, str]:
    """If a memory that plainly does not qualify comes as well, it is not applied at all."""
    program, given = case.program, case.program.last.given
    intruders = case.violation.evidence.facts.get("ids", ())
    blatant: dict[str, Any] = {
        "where": {"metadata": {"other": "other"}},
        "session_id": {"session_id": "another"},
        "since": {"created_at": given["since"] - _LONG} if given.get("since") else None,
        "until": {"created_at": given["until"] + _LONG} if given.get("until") else None,
    }
    other = program
    if case.anomaly is Anomaly.THRESHOLD:
        other = _far_away(program, [m for m in program.memories if m.memory_id in intruders])
    elif case.anomaly is Anomaly.FILTER and (fields := blatant.get(keyword)):
        other = edit.with_memories(
            program, lambda m: replace(m, **fields) if m.memory_id in intruders else m
        )
    found = case.play(other) if other is not program else None
    is_ignored = found is not None and found.anomaly is case.anomaly
    value = given.get(keyword)
    shown = value.isoformat() if isinstance(value, datetime) else f"{value!r:.60}"
    how = f"is not applied when it is {shown}" if is_ignored else "gives the wrong memories"
    return {
        "how": "gives wrong scores" if case.anomaly is Anomaly.SCORE else how,
        "rule": RULES[keyword],
    }


def of_a_search(case: Case) -> Confirmed | None:
    program, anomaly = case.program, case.anomaly
    if "equal_scores" in case.needs and case.only("equal_scores", "many"):
        if anomaly in (Anomaly.UNSTEADY, Anomaly.REPEATED):
            return confirmed("unsteady_ties")
        return (
            confirmed("same_text")
            if anomaly is Anomaly.MISSED and "many" not in case.needs
            else None
        )
    if not case.only("metric") or program.last.action != "expect_search":
        return None
    if case.target.lacks("metric_scores"):
        return None
    formula = confirmed("score_formula", metric=program.metric, rule=RULES[program.metric])
    if anomaly is Anomaly.SCORE:
        return formula
    if anomaly is not Anomaly.MISRANKED:
        return None
    # With no other memory beside it, only its score can be wrong.
    scored = edit.with_last(program, program.last.giving(scores=True))
    alone = [case.play(one) for one in _each_alone(scored)]
    if any(found and found.anomaly is Anomaly.SCORE for found in alone):
        return formula
    return None if any(alone) else confirmed("sort_order")


def of_a_timeline(case: Case) -> Confirmed | None:
    program = case.program
    if case.anomaly not in OF_PAGES:
        return None
    if program.last.action == "expect_walk_despite":
        given = {name: one for name, one in program.last.given.items() if name != "change"}
        still = program.last._replace(action="expect_walk", given=given)
        is_plain = case.adopt(edit.with_last(program, still.giving(by="recall_after")))
        if not is_plain:
            return confirmed("cursor_position") if case.only("many", "oldest_first") else None
    if "equal_times" in case.needs:
        is_all = case.only("equal_times", "oldest_first", "many")
        return confirmed("equal_times") if is_all else _of_cursor_ids(case)
    if "ids" in case.needs:
        return _of_cursor_ids(case)
    if not case.only("oldest_first", "rewrite", "batch"):
        return None
    is_right_in_one = case.passes(_in_one_page(case.program))
    if case.anomaly is Anomaly.MISORDERED and not (
        is_right_in_one and "page" in program.last.given
    ):
        return confirmed(
            "time_order", subject=", oldest first" if "oldest_first" in case.needs else ""
        )
    return confirmed("page_bounds") if is_right_in_one and "rewrite" not in case.needs else None


def _of_cursor_ids(case: Case) -> Confirmed | None:
    is_all = "ids" in case.needs and case.only("ids", "equal_times", "oldest_first")
    return case.unescaped() or confirmed("inexact_ids") if is_all else None
