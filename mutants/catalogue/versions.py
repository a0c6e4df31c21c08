"""Stores that miscount versions, or alter facts."""

import json
from contextlib import suppress
from typing import Any

from mutants.mutant import Capped, mutant
from mutants.narrow import (
    FACTS,
)
from mutants.store import CorrectStore, Fact
from recallcheck import ConflictError, Entry, Memory


@mutant(harm="wrong", cause="version_numbers")
class VersionsStartAtZero(CorrectStore):
    """Every version is reported one too low."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        return super().swap(user_id, key, text, expected, ttl) - 1


@mutant(harm="convention")
class UnchangedValueKeepsItsVersion(CorrectStore):
    """A put of the same value is skipped."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        old = self.live_fact(user_id, key)
        if (
            old
            and (old.value, old.deadline, ttl) == (text, None, None)
            and not self.conflicts(expected, old.version)
        ):
            return old.version
        return super().swap(user_id, key, text, expected, ttl)


@mutant(harm="wrong", cause="remnant")
class VersionsContinueAfterDelete(CorrectStore):
    """A delete only marks the row."""

    def delete(self, user_id: str, key: str) -> None:
        self.sql("UPDATE facts SET deadline = -1 WHERE user = ? AND key = ?", user_id, key)

    def replaced(self, user_id: str, key: str) -> Fact | None:
        fact = self.stored_fact(user_id, key)
        return fact if fact and fact.deadline == -1 else super().replaced(user_id, key)


@mutant(harm="loss", cause="conditional_write")
class ExpectedVersionIsIgnored(CorrectStore):
    """The last writer wins."""

    def conflicts(self, expected: int | None, version: int) -> bool:
        return False


@mutant(harm="loss", cause="conditional_write")
class ExpectingZeroMeansNone(CorrectStore):
    """`if expected_version:`."""

    def conflicts(self, expected: int | None, version: int) -> bool:
        return super().conflicts(expected or None, version)


@mutant(harm="loss", cause="conditional_write")
class FutureVersionsAreAccepted(CorrectStore):
    """Only an older version conflicts."""

    def conflicts(self, expected: int | None, version: int) -> bool:
        return expected is not None and expected < version


@mutant(harm="wrong", cause="conditional_write")
class AbsentKeysNeverConflict(CorrectStore):
    """An upsert checks the version only on its update branch."""

    def conflicts(self, expected: int | None, version: int) -> bool:
        return version > 0 and super().conflicts(expected, version)


@mutant(harm="wrong", cause="conditional_write", full_from=0)
class VersionsAreComparedByIdentity(CorrectStore):
    """`is not`, which works for the integers that Python interns."""

    def conflicts(self, expected: int | None, version: int) -> bool:
        return expected is not None and expected is not version


@mutant(harm="loss", cause="conditional_write refusal_has_effects")
class ConflictStillWrites(CorrectStore):
    """It raises after the write."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        try:
            return super().swap(user_id, key, text, expected, ttl)
        except ConflictError:
            super().swap(user_id, key, text, None, ttl)
            raise


@mutant(harm="loss", cause="conditional_write")
class ConflictIsSilent(CorrectStore):
    """It returns the current version, and raises nothing."""

    def swap(
        self, user_id: str, key: str, text: str, expected: int | None, ttl: float | None
    ) -> int:
        with suppress(ConflictError):
            return super().swap(user_id, key, text, expected, ttl)
        return fact.version if (fact := self.live_fact(user_id, key)) else 0


@mutant(harm="wrong", cause="version_numbers")
class SaveResetsTheVersion(CorrectStore):
    """`save` replaces the row."""

    def save(self, user_id: str, key: str, value: Any) -> None:
        text = self.encode(value)
        self.write_fact(user_id, Fact(key, text, 1, None))


@mutant(harm="loss")
class SaveHasItsOwnKeys(CorrectStore):
    """`get` does not see what `save` wrote."""

    def save(self, user_id: str, key: str, value: Any) -> None:
        super().save(f"saved {user_id}", key, value)

    def load(self, user_id: str, key: str) -> Any:
        return super().load(f"saved {user_id}", key)


@mutant(harm="loss", cause="empty_value altered_value", methods=FACTS)
class FalsyFactsAreAbsent(CorrectStore):
    """`value or None`."""

    def load(self, user_id: str, key: str) -> Any:
        return super().load(user_id, key) or None


@mutant(harm="loss", cause="empty_value")
class NullFactsAreAbsent(CorrectStore):
    """`get` cannot tell a stored None from no key."""

    def get(self, user_id: str, key: str) -> Entry | None:
        entry = super().get(user_id, key)
        return None if entry is None or entry.value is None else entry


@mutant(harm="loss", cause="altered_value")
class TextFactsAreParsed(CorrectStore):
    """The text "7" comes back as 7."""

    def encode(self, value: Any) -> str:
        with suppress(ValueError):
            value = json.loads(value) if isinstance(value, str) else value
        return super().encode(value)


@mutant(harm="wrong", cause="rewrite_keeps_old")
class PutMergesObjects(CorrectStore):
    """Keys that the new value lacks survive."""

    def write_fact(self, user_id: str, fact: Fact) -> None:
        old, new = self.load(user_id, fact.key), json.loads(fact.value)
        if isinstance(old, dict) and isinstance(new, dict):
            fact = fact._replace(value=json.dumps(old | new))
        super().write_fact(user_id, fact)


@mutant(harm="loss")
class FactsShareOneObject(CorrectStore):
    """A caller who edits a value edits the store."""

    def opened(self) -> None:
        self.decoded: dict[tuple[str, Fact | None], Entry | None] = {}

    def get(self, user_id: str, key: str) -> Entry | None:
        return self.decoded.setdefault(
            (user_id, self.live_fact(user_id, key)), super().get(user_id, key)
        )


@mutant(harm="loss", cause="inexact_ids")
class FactKeysFoldCase(CorrectStore):
    """`Name` is `name`."""

    def fact_key(self, key: str) -> str:
        return key.lower()


@mutant(harm="convention")
class KeysAreUnsorted(CorrectStore):
    """They come in the order of writing."""

    def keys(self, user_id: str) -> list[str]:
        return [fact.key for fact in self.facts(user_id) if self.alive(fact)]


@mutant(harm="convention")
class KeysSortByLocale(CorrectStore):
    """Case is ignored."""

    def keys(self, user_id: str) -> list[str]:
        return sorted(super().keys(user_id), key=str.casefold)


@mutant(harm="wrong", cause="cap", caps=(100, 1000), full_from=1000)
class KeysStop(Capped):
    """Only the first page is listed."""

    def keys(self, user_id: str) -> list[str]:
        return super().keys(user_id)[: self.cap]


@mutant(harm="loss", cause="inexact_ids delete_too_wide")
class DeleteTakesLongerKeys(CorrectStore):
    """A delete by prefix."""

    def delete(self, user_id: str, key: str) -> None:
        self.sql("DELETE FROM facts WHERE user = ? AND instr(key, ?) = 1", user_id, key)


@mutant(harm="crash", cause="absent_raises", raises=KeyError)
class DeletingTheAbsentRaises(CorrectStore):
    """`del facts[key]`."""

    def delete(self, user_id: str, key: str) -> None:
        if self.stored_fact(user_id, key) is None:
            raise KeyError(key)
        super().delete(user_id, key)


@mutant(harm="wrong", cause="delete_incomplete")
class ForgetUserKeepsFacts(CorrectStore):
    """Only memories are erased."""

    def erase_facts(self, user: str) -> None:
        pass


@mutant(harm="wrong", cause="cap delete_incomplete", caps=(100, 1000), full_from=0)
class ForgetUserKeepsLaterFacts(Capped):
    """It lists one page of keys, and deletes those."""

    def erase_facts(self, user: str) -> None:
        for fact in self.facts(user)[: self.cap]:
            self.delete(user, fact.key)


@mutant(harm="leak", cause="global_ids unscoped_read")
class FactsAreShared(CorrectStore):
    """A fact's key has no user in it."""

    def fact_owner(self, user_id: str) -> str:
        return ""


@mutant(harm="leak", cause="user_case", methods=FACTS)
class FactsFoldUserCase(CorrectStore):
    """`A` loads what `a` saved."""

    def fact_owner(self, user_id: str) -> str:
        return user_id.lower()


@mutant(harm="leak", cause="unscoped_delete")
class ForgetsEveryonesFacts(CorrectStore):
    """`forget_user` empties the table of facts."""

    def erase_facts(self, user: str) -> None:
        self.sql("DELETE FROM facts")


@mutant(harm="leak", cause="unscoped_delete global_ids")
class DeletesTheKeyForEveryone(CorrectStore):
    """`delete` has no condition on the user."""

    def delete(self, user_id: str, key: str) -> None:
        self.sql("DELETE FROM facts WHERE key = ?", key)


@mutant(harm="leak", cause="user_prefix")
class ListsKeysByUserPrefix(CorrectStore):
    """A scan of `user*`."""

    def facts(self, user_id: str) -> list[Fact]:
        query = "SELECT key, value, version, deadline FROM facts WHERE instr(user, ?) = 1"
        return list(map(Fact._make, self.sql(query, user_id)))


@mutant(harm="loss", cause="stale_reader")
class FactsAreCachedInEachHandle(CorrectStore):
    """Only this handle's own writes clear the cache."""

    def opened(self) -> None:
        self.cache: dict[tuple[str, str, int], Fact | None] = {}

    def stored_fact(self, user_id: str, key: str) -> Fact | None:
        return self.cache.setdefault(
            (user_id, key, self.db.total_changes), super().stored_fact(user_id, key)
        )


@mutant(harm="wrong")
class FactsAreRecalledAsMemories(CorrectStore):
    """They share one collection, and reads do not tell them apart."""

    def write_fact(self, user_id: str, fact: Fact) -> None:
        super().write_fact(user_id, fact)
        self.insert_batch([Memory(user_id=user_id, content=fact.value)])


@mutant(harm="leak", first="belong_to_one_user")
class DefaultUserIsAFallback(CorrectStore):
    """A user who lacks a key reads that of the user "default"."""

    def get(self, user_id: str, key: str) -> Entry | None:
        return super().get(user_id, key) or super().get("default", key)


@mutant(harm="loss", cause="inexact_ids delete_too_wide", first="keys_match")
class DeleteTakesTheKeysBelow(CorrectStore):
    """A key is taken for a path, so `a/b` goes with `a`."""

    def delete(self, user_id: str, key: str) -> None:
        with self.transaction():
            for other in self.keys(user_id):
                if other.startswith(f"{key}/"):
                    super().delete(user_id, other)
            super().delete(user_id, key)
