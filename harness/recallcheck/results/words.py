"""A finding's words, where no more is known than the anomaly. A {name} is one of its facts."""

from collections import defaultdict
from typing import NamedTuple

from recallcheck.results.evidence import Anomaly, Evidence

_TITLES: dict[str, str] = {
    Anomaly.FOREIGN: "One user reads another's data",
    Anomaly.OVERREACH: "One user's call changes another's data",
    Anomaly.PROMPTED: "One user's facts are sent to the model with another's",
    Anomaly.RESENT: "Erased text is still sent to the provider",
    Anomaly.EMPTIED: "All of a user's data is gone",
    Anomaly.MISSING: "Acknowledged data is missing",
    Anomaly.ALTERED: "{field} comes back altered",
    Anomaly.UNFINDABLE: "A memory is stored, and search can never find it again",
    Anomaly.LOST_UPDATE: "A write that should conflict is acknowledged, so an update is lost",
    Anomaly.UNDEAD: "Deleted or expired data is still served",
    Anomaly.STALE: "Replaced data is still served",
    Anomaly.PHANTOM: "A read gives something that was never written",
    Anomaly.LATE: "An acknowledged write shows only later",
    Anomaly.UNSEEN: "A handle does not see what another one wrote",
    Anomaly.REPEATED: "The same memory comes twice",
    Anomaly.SKIPPED: "A walk skips memories that are stored",
    Anomaly.MISSED: "Search misses memories that are stored",
    Anomaly.MISRANKED: "A clearly worse memory outranks a better one",
    Anomaly.MISORDERED: "Pages do not follow created_at",
    Anomaly.FILTER: "A filter lets through memories that do not match",
    Anomaly.THRESHOLD: "min_score does not cut where it says",
    Anomaly.SCORE: "Scores are not what the store declares",
    Anomaly.UNSTEADY: "The same call gives another answer, with no write between",
    Anomaly.OVERFULL: "A read gives more than was asked for",
    Anomaly.VERSION: "Versions do not tell one write from the next",
    Anomaly.MALFORMED: "A result has the wrong shape",
    Anomaly.SILENT_OUTAGE: (
        "The store answers as if all were well, though what is under it has failed"
    ),
    Anomaly.UNSERIAL: "Two calls that overlap end as neither order would",
    Anomaly.HUNG: "{method} does not return in time",
    Anomaly.TEXT_TAKEN: "A text is refused because another user has it",
    Anomaly.RAISED: "{method} raises {error} on a valid call",
    Anomaly.STORM: "A failing request is tried again and again, with no pause",
    Anomaly.REMAINS: "Erased data is still kept in {place}",
    Anomaly.MIXED_MODELS: "Old vectors are searched with another model, and nothing says so",
    Anomaly.TIE_ORDER: "Equal scores do not come in id order",
    Anomaly.STRICT_THRESHOLD: "A memory exactly at min_score is dropped",
    Anomaly.FLOOR: "A negative cosine is dropped, or reported as zero",
    Anomaly.TIME_TIE_ORDER: "Equal times do not come in id order",
    Anomaly.LOOSE_FILTER: "Filters have their own rules for types, lists and missing keys",
    Anomaly.DEFAULT: "A default differs from the protocol's",
    Anomaly.VERSION_NUMBERS: "Versions are numbered another way",
    Anomaly.NO_ANSWER: "update does not say whether the memory existed",
    Anomaly.KEY_ORDER: "keys is not sorted by code point",
    Anomaly.UNCHECKED: "Bad input is accepted, or its batch is written in part",
    Anomaly.REFUSED: "Unusual input is cleanly refused",
    Anomaly.REPEAT_REFUSED: "A text that the user already has is refused",
    Anomaly.ERROR_TYPE: "An error is not of the documented type",
    Anomaly.NARROW_TYPE: "A number or a time comes back in a narrower type",
    Anomaly.CHANGED_ARGUMENT: "{method} changes an argument that it was given",
    Anomaly.NEEDLESS_EXCUSE: "A pattern in Traits.known excuses nothing",
}
# These anomalies are their own cause: the oracle names one only if it explains the whole answer.
_FIXES: dict[str, str] = {
    Anomaly.LATE: "Wait for the write. If it is late by design, declare Traits(settle=SECONDS).",
    Anomaly.MALFORMED: "Return the values that docs/api.md gives for the method.",
    Anomaly.SILENT_OUTAGE: "Let the client's error through. Never turn it into an empty result.",
    Anomaly.HUNG: "Give the client a time-out. If the call is only slow, raise --call-timeout.",
    Anomaly.STORM: "Wait longer after each failure, and give up after a few.",
    Anomaly.MIXED_MODELS: "Store the model's name with the data. Refuse another, or embed again.",
    Anomaly.TIE_ORDER: "Fetch past the end of the tie, and sort by score and then by id.",
    Anomaly.STRICT_THRESHOLD: "Ask the engine for a little more, and compare with >= yourself.",
    Anomaly.FLOOR: "Turn off the default threshold and the clamp.",
    Anomaly.TIME_TIE_ORDER: "Order by (created_at, memory_id), with ids compared by code point.",
    Anomaly.LOOSE_FILTER: "Keep to one type for each metadata key, or compare types too.",
    Anomaly.DEFAULT: "Default to top_k=3 and to newest first.",
    Anomaly.VERSION_NUMBERS: "Add one on every write. Start at 1 whenever the key is absent.",
    Anomaly.NO_ANSWER: "Return a bool.",
    Anomaly.KEY_ORDER: "Sort the keys before returning.",
    Anomaly.UNCHECKED: "Check arguments, vectors and the whole batch before any write, and raise.",
    Anomaly.REFUSED: "Encode or skip what the engine does not take, if your users may send it.",
    Anomaly.REPEAT_REFUSED: "Identify a memory by its id, if your users may say a thing twice.",
    Anomaly.ERROR_TYPE: "Raise the error that docs/api.md gives, and name the field.",
    Anomaly.NARROW_TYPE: "Store it as text, if its type or its last digits matter.",
    Anomaly.CHANGED_ARGUMENT: "Copy a dict or a list before you change it.",
    Anomaly.NEEDLESS_EXCUSE: "Remove or correct it, or it will hide the next real failure.",
}


class Words(NamedTuple):
    cause: str  # a stable name, the same for the same cause on any target
    title: str
    fix: str


def describe(evidence: Evidence, fallback: str) -> Words:
    """`fallback` is the title for evidence from a release that recorded no anomaly, or another."""
    # A partial batch is unchecked input that the engine then refused.
    kind = Anomaly.UNCHECKED if evidence.anomaly == Anomaly.PARTIAL_BATCH else evidence.anomaly
    facts = defaultdict(lambda: "?", {name: str(fact) for name, fact in evidence.facts.items()})
    title = evidence.title or _TITLES.get(kind, "").format_map(facts) or fallback
    fix = facts.get("remedy") or evidence.fix or _FIXES.get(kind, "")
    return Words(evidence.cause or (str(kind) if kind in _TITLES else fallback), title, fix)
