"""A broken rule as data. Whatever compared expected with got makes it, and the rest read it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

_SHOWN_IDS = 10


class Harm(StrEnum):
    """What was seen does this to a user. Worst first."""

    LEAK = "leak"
    LOSS = "loss"
    WRONG = "wrong"
    CRASH = "crash"
    RISK = "risk"  # no call shows it, and most stores run it
    CONVENTION = "convention"

    @property
    def rank(self) -> int:
        return list(Harm).index(self)

    @property
    def is_grave(self) -> bool:
        return self in (Harm.LEAK, Harm.LOSS)

    @property
    def gates(self) -> bool:
        """Whether it fails a run under `--fail-on harm`."""
        return self.fails("harm")

    def fails(self, fail_on: str) -> bool:
        return self.rank <= FAIL_ON[fail_on].rank


# The least harm that fails a run, for each value of `--fail-on`.
FAIL_ON = {"any": Harm.CONVENTION, "risk": Harm.RISK, "harm": Harm.CRASH}


class Anomaly(StrEnum):
    """What was seen, worst first. `words` has the title for each."""

    harm: Harm

    def __new__(cls, name: str, harm: Harm) -> "Anomaly":
        member = str.__new__(cls, name)
        member._value_, member.harm = name, harm
        return member

    FOREIGN = "foreign", Harm.LEAK
    OVERREACH = "overreach", Harm.LEAK
    PROMPTED = "prompted", Harm.LEAK
    RESENT = "resent", Harm.LEAK
    EMPTIED = "emptied", Harm.LOSS
    MISSING = "missing", Harm.LOSS
    ALTERED = "altered", Harm.LOSS
    UNFINDABLE = "unfindable", Harm.LOSS
    LOST_UPDATE = "lost_update", Harm.LOSS
    UNDEAD = "undead", Harm.WRONG
    STALE = "stale", Harm.WRONG
    PHANTOM = "phantom", Harm.WRONG
    LATE = "late", Harm.WRONG
    UNSEEN = "unseen", Harm.WRONG
    REPEATED = "repeated", Harm.WRONG
    SKIPPED = "skipped", Harm.WRONG
    MISSED = "missed", Harm.WRONG
    MISRANKED = "misranked", Harm.WRONG
    MISORDERED = "misordered", Harm.WRONG
    FILTER = "filter", Harm.WRONG
    THRESHOLD = "threshold", Harm.WRONG
    SCORE = "score", Harm.WRONG
    UNSTEADY = "unsteady", Harm.WRONG
    OVERFULL = "overfull", Harm.WRONG
    VERSION = "version", Harm.WRONG
    MALFORMED = "malformed", Harm.WRONG
    SILENT_OUTAGE = "silent_outage", Harm.WRONG
    UNSERIAL = "unserial", Harm.WRONG
    HUNG = "hung", Harm.CRASH
    TEXT_TAKEN = "text_taken", Harm.CRASH
    RAISED = "raised", Harm.CRASH
    STORM = "storm", Harm.CRASH
    REMAINS = "remains", Harm.RISK
    MIXED_MODELS = "mixed_models", Harm.RISK
    TIE_ORDER = "tie_order", Harm.CONVENTION
    STRICT_THRESHOLD = "strict_threshold", Harm.CONVENTION
    FLOOR = "floor", Harm.CONVENTION
    TIME_TIE_ORDER = "time_tie_order", Harm.CONVENTION
    LOOSE_FILTER = "loose_filter", Harm.CONVENTION
    DEFAULT = "default", Harm.CONVENTION
    VERSION_NUMBERS = "version_numbers", Harm.CONVENTION
    NO_ANSWER = "no_answer", Harm.CONVENTION
    KEY_ORDER = "key_order", Harm.CONVENTION
    PARTIAL_BATCH = "partial_batch", Harm.CONVENTION
    UNCHECKED = "unchecked", Harm.CONVENTION
    REFUSED = "refused", Harm.CONVENTION
    REPEAT_REFUSED = "repeat_refused", Harm.CONVENTION
    ERROR_TYPE = "error_type", Harm.CONVENTION
    NARROW_TYPE = "narrow_type", Harm.CONVENTION
    CHANGED_ARGUMENT = "changed_argument", Harm.CONVENTION
    NEEDLESS_EXCUSE = "needless_excuse", Harm.CONVENTION

    @property
    def rank(self) -> int:
        return list(Anomaly).index(self)


OF_AN_INDEX = {"missed", "misranked"}  # what an approximate index may do to a row that it holds


@dataclass(frozen=True, kw_only=True)
class Evidence:
    anomaly: str = ""  # an Anomaly, or one that only a later release knows
    harm: Harm | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # whose memory, which ids, field or error
    detail: str = ""
    call: str = ""
    expected: str = ""
    got: str = ""
    steps: list[str] = field(default_factory=list)  # the calls that led to `call`
    conditions: list[str] = field(default_factory=list)  # what was special about those calls
    needs: list[str] | None = None  # the conditions without which it passes, if it was shrunk
    cause: str = ""  # a stable name, where more is known than the anomaly
    title: str = ""  # likewise
    fix: str = ""  # only where an experiment told the cause from its rivals
    source: list[str] = field(default_factory=list)  # the smallest program, as lines of a test

    def __str__(self) -> str:
        rows = {"call": self.call, "expected": self.expected, "got": self.got}
        return "\n".join([self.detail, *(f"{name:<9} {row}" for name, row in rows.items() if row)])


def brief(value: object, width: int = 80) -> str:
    """A value as printable ASCII, so that stored text cannot steer a terminal."""
    text = ascii(value)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def show_id(memory_id: object) -> str:
    plain = isinstance(memory_id, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,40}", memory_id)
    return str(memory_id) if plain else brief(memory_id, 40)


def show_ids(ids: Sequence[object], around: int = 0) -> str:
    """Up to ten ids, among them the one at index `around`."""
    start = 0 if around < _SHOWN_IDS else around - 2
    shown = [show_id(one) for one in ids[start : start + _SHOWN_IDS]]
    cut_short = len(ids) > start + _SHOWN_IDS
    words = ["..."] * bool(start) + shown + [f"... ({len(ids):,} in all)"] * cut_short
    return " ".join(words) or "nothing"


def show_call(method: str, arguments: Sequence[object], keywords: Mapping[str, object]) -> str:
    def short(value: object) -> str:
        if isinstance(value, datetime):
            return value.isoformat()
        return f"[{len(value):,} items]" if isinstance(value, list) and value else brief(value, 60)

    parts = [*map(short, arguments), *(f"{key}={short(value)}" for key, value in keywords.items())]
    return f"{method}({', '.join(parts)})"
