"""Experiments on a leak: what must two users have in common for it to show?"""

from itertools import permutations

from recallcheck.diagnosis.case import QUOTES, Case, Confirmed, confirmed
from recallcheck.oracle.filter_readings import operators_of
from recallcheck.oracle.steps import REMOVALS, Program
from recallcheck.programs import editing as edit
from recallcheck.programs.conditions import plain_users
from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.stores.forwarding import SCOPES

# Pairs of users that are alike in one way only. LIKE 'a%' is a prefix, and blind to case too, so
# the first that shows it is the cause.
_ALIKE = [
    (("1", "12"), confirmed("user_prefix")),
    (("a%", "ab"), confirmed("user_wildcard")),
    (("a_b", "axb"), confirmed("user_wildcard")),
    (("ann", "Ann"), confirmed("user_case")),
    (("007", "7"), confirmed("user_number")),
    (("ann", "ann "), confirmed("user_folded", difference="outer spaces")),
    (("\u00e9", "e\u0301"), confirmed("user_folded", difference="their Unicode form")),
    (("\u00e9", "e"), confirmed("user_folded", difference="an accent")),
    *(((f"a{mark}b", "a_b"), confirmed("user_folded", difference="punctuation")) for mark in "-. "),
    (("x" * 255 + "a", "x" * 255 + "b"), confirmed("user_length")),
]
_NARROWING = ("where", "session_id", "since", "until")


def of_a_leak(case: Case) -> Confirmed | None:
    needs = case.needs
    if (of_a_layer := _of_a_layer(case)) is not None:
        return of_a_layer
    if "user_names" in needs:
        return _of_user_names(case)
    if "shared_id" in needs:
        return confirmed("global_ids")
    if "reserved_key" in needs:
        return confirmed("reserved_key")
    if needs & {"odd_value", "ids", "odd_text"}:
        return case.unescaped()
    if case.anomaly is Anomaly.OVERREACH or case.violation.harm is Harm.LOSS:
        if case.removal is None or not case.only("other_user", *REMOVALS):
            return None
        if case.removal.given.get("ids") == [] or case.removal.given.get("where") == {}:
            return confirmed("empty_means_all")
        return confirmed("unscoped_delete")
    if narrowing := [name for name in _NARROWING if name in needs]:
        subject = ", ".join(sorted(operators_of(case.where))) or " and ".join(narrowing)
        is_all = case.only("other_user", *narrowing)
        return confirmed("filter_widens_scope", subject=subject) if is_all else None
    if "batch" in needs and case.only("other_user", "batch"):
        return confirmed("batch_owner")
    if "earlier_read" in needs and case.only("other_user", "earlier_read"):
        return confirmed("shared_cache") if _is_right_on_a_new_handle(case) else None
    if case.only("other_user", "equal_times", "equal_scores", "many", "oldest_first"):
        if case.anomaly is Anomaly.PROMPTED:
            return confirmed("unscoped_context")
        # If its owner lacks it, the write put it in the wrong place, and the read is not at fault.
        return (
            None if "landed_with" in case.violation.evidence.facts else confirmed("unscoped_read")
        )
    return None


def without_names_of(cause: str, program: Program) -> Program:
    """With plain names for the users who could meet that cause. A quote is a fault of its own."""
    plain = plain_users(program)
    quoted = {user for user in plain if not set(QUOTES).isdisjoint(user)}
    if cause in {alike.cause for _, alike in _ALIKE}:
        plain = {old: new for old, new in plain.items() if old not in quoted}
    return edit.with_users(program, plain)


def _of_a_layer(case: Case) -> Confirmed | None:
    steps = case.program.steps
    if any(step.action == "expect_misled" for step in steps):
        behaving = [s.giving(misnames=None) if "misnames" in s.given else s for s in steps]
        if case.passes(edit.with_steps(case.program, behaving)):
            return confirmed("model_chooses")
    named = [name for name in SCOPES if any(name in step.given for step in steps)]
    if case.target.is_layer and len(case.program.users) == len(named) == 1:
        return confirmed("scope_ignored", subject=named[0])
    return None


def _is_right_on_a_new_handle(case: Case) -> bool:
    return case.target.lacks("second_handle") is not None or case.passes(case.on_a_new_handle())


def _of_user_names(case: Case) -> Confirmed | None:
    program = case.program
    if program.last.users == [""] and case.violation.harm is Harm.LOSS:
        return None  # it is what has no user that suffers
    if "" in program.users:  # which is a prefix of every id, too
        return confirmed("user_prefix" if _reads_by_prefix(case) else "empty_user")
    if "ids" in case.needs and _keys_run_together(program):
        return confirmed("joined_key")
    strangers = {old: new for old, new in plain_users(program).items() if old != "*"}
    if "*" in program.users and case.fails(edit.with_users(program, strangers)):
        return confirmed("star_user")
    if len(users := program.users) == 2:
        for quoted, other in permutations(users):
            renamed = edit.with_users(program, {other: edit.in_place_of(other, "zoe")})
            if not set(QUOTES).isdisjoint(quoted) and case.fails(renamed):
                return case.unescaped()  # it reaches any user, however unlike
        for pair, cause in _ALIKE:
            for names in permutations(pair):
                if case.adopt(edit.with_users(program, dict(zip(users, names, strict=True)))):
                    return cause
    return case.unescaped()


def _reads_by_prefix(case: Case) -> bool:
    [owner, *_] = [user for user in case.program.users if user] or [""]
    alike = Case(case.target, edit.with_users(case.program, {"": "1", owner: "12"}), case.violation)
    plain = alike.read_by(case.read) if case.read.startswith(("search", "recall")) else None
    found = None if plain is None else case.play(plain)
    return found is not None and found.harm is Harm.LEAK


def _keys_run_together(program: Program) -> bool:
    """Whether two keys are one text once user and id are joined, as (a_b, c) and (a, b_c) are."""
    return any(
        user != other and f"{user}{mark}{one}" == f"{other}{mark}{theirs}"
        for (one, user), (theirs, other) in permutations(edit.ids_of(program), 2)
        for mark in (other[len(user) :][:length] for length in range(3))
    )
