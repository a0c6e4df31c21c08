"""Stores that misread `ttl`."""

import json
from datetime import UTC, datetime
from typing import Any

from mutants.mutant import mutant
from mutants.narrow import (
    VERSIONS,
)
from mutants.store import CorrectStore, Fact, to_micros
from recallcheck import ConflictError, Entry


@mutant(harm="wrong", cause="ttl")
class TtlIsIgnored(CorrectStore):
    """The keyword is accepted and does nothing."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return None


@mutant(harm="wrong", cause="ttl")
class KeysListsTheExpired(CorrectStore):
    """Only `get` looks at the deadline."""

    def keys(self, user_id: str) -> list[str]:
        return sorted(fact.key for fact in self.facts(user_id))


@mutant(harm="wrong", cause="ttl")
class LoadReturnsTheExpired(CorrectStore):
    """Only `get` looks at the deadline."""

    def load(self, user_id: str, key: str) -> Any:
        return json.loads(fact.value) if (fact := self.stored_fact(user_id, key)) else None


@mutant(harm="wrong", cause="ttl")
class PutSeesTheExpired(CorrectStore):
    """An expired key still conflicts, and its versions go on."""

    def replaced(self, user_id: str, key: str) -> Fact | None:
        return self.stored_fact(user_id, key)


@mutant(harm="wrong", cause="ttl", methods=VERSIONS)
class KeysWaitsForAGet(CorrectStore):
    """Expired keys are listed until a `get` removes them."""

    def get(self, user_id: str, key: str) -> Entry | None:
        if (entry := super().get(user_id, key)) is None:
            self.delete(user_id, key)
        return entry

    def keys(self, user_id: str) -> list[str]:
        return sorted(fact.key for fact in self.facts(user_id))


@mutant(harm="wrong", cause="ttl")
class AliveAtTheDeadline(CorrectStore):
    """`<=`."""

    def alive(self, fact: Fact) -> bool:
        return fact.deadline is None or self.now() <= fact.deadline


@mutant(harm="wrong", cause="ttl")
class ZeroTtlMeansForever(CorrectStore):
    """`if ttl:`."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return super().deadline(ttl or None, old)


@mutant(harm="loss", cause="ttl")
class TtlIsWholeSeconds(CorrectStore):
    """`int(ttl)`."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return super().deadline(None if ttl is None else int(ttl), old)


@mutant(harm="wrong", cause="ttl")
class TtlIsMinutes(CorrectStore):
    """The engine's unit."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return super().deadline(None if ttl is None else ttl * 60, old)


@mutant(harm="loss", cause="ttl")
class TtlIsMilliseconds(CorrectStore):
    """The engine's unit."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return super().deadline(None if ttl is None else ttl / 1000, old)


@mutant(harm="loss", cause="ttl")
class TtlDropsWholeDays(CorrectStore):
    """`timedelta.seconds`, for `total_seconds()`."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return super().deadline(None if ttl is None else ttl % 86_400, old)


@mutant(harm="loss", cause="deadline_kept rewrite_keeps_old")
class PutKeepsTheDeadline(CorrectStore):
    """A put without `ttl` does not clear it."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return old.deadline if old and ttl is None else super().deadline(ttl, old)


@mutant(harm="loss", cause="deadline_kept rewrite_keeps_old")
class SaveKeepsTheDeadline(CorrectStore):
    """`save` updates only the value and the version."""

    def save(self, user_id: str, key: str, value: Any) -> None:
        old = self.live_fact(user_id, key)
        self.put(
            user_id,
            key,
            value,
            ttl=(old.deadline - self.now()) / 1e6 if old and old.deadline else None,
        )


@mutant(harm="wrong", cause="deadline_kept rewrite_keeps_old")
class DeadlineIsNeverShortened(CorrectStore):
    """The later of the two deadlines stands."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        new = super().deadline(ttl, old)
        return max(new, old.deadline) if new and old and old.deadline else new


@mutant(harm="loss", cause="deadline_kept rewrite_keeps_old")
class FirstDeadlineStands(CorrectStore):
    """A second `ttl` does not move it."""

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return (
            old.deadline if old and old.deadline and ttl is not None else super().deadline(ttl, old)
        )


@mutant(harm="wrong", cause="ttl")
class ReadingExtendsTheDeadline(CorrectStore):
    """A sliding expiry, as in a session cache."""

    def opened(self) -> None:
        self.ttls: dict[tuple[str, str], float | None] = {}

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        version = super().swap(user_id, key, text, expected, ttl)
        self.ttls[user_id, key] = ttl
        return version

    def get(self, user_id: str, key: str) -> Entry | None:
        if (fact := self.live_fact(user_id, key)) and (ttl := self.ttls.get((user_id, key))):
            self.write_fact(user_id, fact._replace(deadline=self.deadline(ttl, fact)))
        return super().get(user_id, key)


@mutant(harm="loss", cause="deadline_kept conditional_write refusal_has_effects")
class ConflictSetsTheDeadline(CorrectStore):
    """The expiry is a second command, sent whatever the first answered."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        try:
            return super().swap(user_id, key, text, expected, ttl)
        except ConflictError:
            if fact := self.live_fact(user_id, key):
                self.write_fact(user_id, fact._replace(deadline=self.deadline(ttl, fact)))
            raise


@mutant(harm="wrong", cause="ttl")
class ExpiryReadsTheWallClock(CorrectStore):
    """The injected clock is ignored."""

    def alive(self, fact: Fact) -> bool:
        return fact.deadline is None or to_micros(datetime.now(UTC)) < fact.deadline

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        return None if ttl is None else to_micros(datetime.now(UTC)) + round(ttl * 1e6)


@mutant(harm="wrong", cause="not_durable")
class DeadlinesLiveInTheHandle(CorrectStore):
    """Only the handle that set a deadline keeps to it."""

    def opened(self) -> None:
        self.own: set[int | None] = set()

    def deadline(self, ttl: float | None, old: Fact | None) -> int | None:
        self.own.add(deadline := super().deadline(ttl, old))
        return deadline

    def alive(self, fact: Fact) -> bool:
        return fact.deadline not in self.own or super().alive(fact)
