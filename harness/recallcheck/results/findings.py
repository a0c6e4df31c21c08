"""Groups a target's broken checks by cause, from their evidence alone."""

from collections.abc import Iterable
from dataclasses import dataclass

from recallcheck.results.causes import Words, describe, kind_of
from recallcheck.results.evidence import Anomaly, Evidence, Harm
from recallcheck.results.verdict import Verdict, severity

_ANSWERS = (Harm.LOSS, Harm.WRONG)  # one stale cache both loses a write and serves a deleted row
_PATHS = {"memories", "facts", "search", "timeline"}
_PLAIN = {*_PATHS, "metadata", "many"}
_UNESCAPED = ("unescaped_user", "unescaped_filter")
_CHANGES = {"rewrite", "forget", "forget_user", "delete"}
# A fault that needs one of these serves an old state, which can be wrong in any way.
_OF_STATE = {"earlier_read", "handle", "reopen", "process", "restart", "threads", "ttl"}
# Anomalies that one fault gives by turns, as the data happens to fall.
_KIN = [
    {Anomaly.SCORE, Anomaly.MISRANKED, Anomaly.THRESHOLD},
    {Anomaly.MISSED, Anomaly.MISRANKED},
    {Anomaly.SKIPPED, Anomaly.REPEATED, Anomaly.MISORDERED, Anomaly.OVERFULL},
    {Anomaly.LOST_UPDATE, Anomaly.VERSION},
]
# The condition under which an altered field makes a read wrong too.
_READ_BY = {"metadata": "typed_filter", "created_at": "timeline"}


@dataclass
class Finding:
    """One cause, and every check that it breaks."""

    checks: list[Verdict]

    @property
    def example(self) -> Verdict:
        """The plainest showing of the worst harm."""
        return min(
            self.checks,
            key=lambda check: (severity(check)[:3], check.needs is None, len(_needs(check))),
        )

    @property
    def harm(self) -> Harm:
        return self.example.harm or Harm.WRONG

    @property
    def outcome(self) -> str:
        """`failed` or `drift`. The two never share a finding, so `known` cannot hide a failure."""
        return self.checks[0].outcome

    @property
    def words(self) -> Words:
        return describe(self.example, fallback=self.example.rule or self.example.id)

    def as_json(self) -> dict[str, object]:
        return {
            "harm": self.harm,
            "title": self.words.title,
            "checks": [check.id for check in self.checks],
            "fix": self.words.fix,
            "cause": self.words.cause,
            "example": self.example.id,
        }


def findings_of(checks: Iterable[Verdict]) -> list[Finding]:
    """Worst first. Every broken check is in exactly one."""

    def plainest(check: Verdict) -> tuple[bool, bool, int]:
        return check.harm is not Harm.LEAK, check.harm is Harm.CRASH, len(_needs(check))

    found: list[Finding] = []
    for check in sorted((check for check in checks if check.is_broken), key=plainest):
        for finding in found:
            roots = [finding.checks[0], *(one for one in finding.checks if one.needs is not None)]
            if finding.outcome == check.outcome and any(explains(root, check) for root in roots):
                finding.checks.append(check)
                break
        else:
            found.append(Finding([check]))
    return sorted(found, key=lambda finding: (severity(finding.example), -len(finding.checks)))


def explains(root: Evidence, other: Evidence) -> bool:
    """Whether the cause of `root` would have broken `other` too.

    It would if `other` has all the conditions that `root` needs. A lesser harm never explains a
    leak, and no harm explains a convention, so neither can hide behind the other.
    """
    if root.cause or other.cause or not other.anomaly:
        return bool(root.cause) and root.cause == other.cause
    if Harm.CRASH is root.harm is other.harm:
        same = all(root.facts.get(name) == other.facts.get(name) for name in ("error", "origin"))
        return same or root.detail == other.detail  # from another process it has no traceback
    if "origin" in other.facts and root.facts.get("origin") == other.facts["origin"]:
        return True  # one line raises on plain input and on exotic input alike
    if Harm.CONVENTION in (root.harm, other.harm):
        # A remedy can make a convention of one cause, and not of another with the same anomaly.
        is_alike = root.facts.get("remedy") == other.facts.get("remedy")
        return is_alike and kind_of(root) == kind_of(other)
    if root.harm is Harm.LEAK:
        return _needs(root) - _PATHS <= set(other.conditions) or _shares_a_leak(root, other)
    if root.harm in _ANSWERS and other.harm is not Harm.LEAK:
        return _needs(root) <= set(other.conditions) and _may_show_as(root, other)
    return False


def _shares_a_leak(leak: Evidence, other: Evidence) -> bool:
    """Where the user is one more value in the filter, what mangles it mangles the others."""
    cause, its_cause = (describe(one, "").cause for one in (leak, other))
    if {cause, its_cause} == {
        "global_ids",
        "overreach",
    }:  # an update follows the id as a delete does
        return "update" in _needs(leak) | _needs(other)
    if cause == "cast_users":
        is_plain = _needs(other) & {"where", "empty_list", "odd_filter"} == {"where"}
        return its_cause in ("filter", "raised") and is_plain
    return cause in _UNESCAPED and its_cause in _UNESCAPED


def _may_show_as(root: Evidence, other: Evidence) -> bool:
    """Nearly every check has the plain conditions, so it takes a like anomaly as well."""
    needs, seen = _needs(root), {root.anomaly, other.anomaly}
    if other.harm is Harm.CRASH:
        return False
    if seen == {Anomaly.ALTERED}:
        return root.facts.get("field") == other.facts.get("field")
    if len(seen) == 1 or needs & _OF_STATE or seen == {Anomaly.EMPTIED, Anomaly.MISSING}:
        return True
    if any(seen <= kin for kin in _KIN):
        return _needs(other) & _CHANGES <= needs  # or it is a fault of that change
    if root.anomaly == Anomaly.ALTERED:
        return _READ_BY.get(root.facts.get("field", "")) in other.conditions
    return bool(needs - _PLAIN) and (root.harm is Harm.LOSS or other.harm is not Harm.LOSS)


def _needs(evidence: Evidence) -> set[str]:
    return set(evidence.conditions if evidence.needs is None else evidence.needs)
