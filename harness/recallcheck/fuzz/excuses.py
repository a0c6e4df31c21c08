"""What the search goes past: a store's `known` failures, and conventions under `--fail-on harm`."""

from functools import cache

from recallcheck.contract.history import Violation
from recallcheck.contract.target import Target
from recallcheck.results.excuses import Excuse, excuses_of

# The part of the protocol that a group has to itself. Other groups have none.
_FEATURES = {
    "ties": ("ties",),
    "scores": ("scores", "half_life"),
    "threshold": ("min_score",),
    "filters": ("where",),
    "operators": ("operators", "session_id", "since", "until"),
    "edits": ("update", "forget_where"),
    "paging": ("recall_page", "recall_after"),
    "versions": ("expected_version",),
    "expiry": ("ttl",),
}
# What a group's checks see, where no method or keyword tells that it is theirs.
_ANOMALIES = {
    "ties": ("tie_order", "unsteady"),
    "scores": ("floor", "score"),
    "threshold": ("floor",),
    "operators": ("loose_filter",),
    "versions": ("version_numbers", "key_order", "narrow_type"),
    "expiry": ("version_numbers",),
    "writes": ("narrow_type", "refused"),
    "isolation": ("refused",),
    "sequences": ("changed_argument",),
}


@cache
def _groups(excuse: Excuse) -> set[str]:
    from recallcheck.contract.checks import all_checks  # slow to import

    return {check.group for check in all_checks() if excuse.names(check.id)}


def is_excused(violation: Violation, target: Target) -> bool:
    """An excuse leaves its feature in, to be searched for worse."""
    if target.fail_on == "harm" and not violation.harm.gates:
        return True
    last = violation.steps[-1]
    used = {last.method, *last.keywords}
    return any(
        violation.anomaly in _ANOMALIES.get(group, ()) or used & set(_FEATURES.get(group, ()))
        for excuse in excuses_of(target.traits)
        if violation.harm.rank >= excuse.harm.rank
        for group in _groups(excuse)
    )
