"""Stores whose rewrites, batches or deletes are incomplete."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mutants.mutant import Capped, mutant
from mutants.narrow import (
    FORGETTING,
    SEARCH,
    Approximate,
    AssignedIds,
    FlatMetadata,
    Log,
    RefusesRepeats,
)
from mutants.own_embedders import KeywordsOnly
from mutants.store import CorrectStore, Request, Row, Scored
from mutants.store.edits import RichStore
from recallcheck import InvalidInput, Memory


class Rewrites(CorrectStore):
    """Has a say in what replaces an existing row."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                old = self.select("user = ? AND id = ?", row.user, row.id)
                super().write_rows([self.rewritten(old[0], row) if old else row])

    def rewritten(self, old: Row, new: Row) -> Row:
        raise NotImplementedError


@mutant(harm="wrong", cause="rewrite_keeps_old")
class RewriteMergesMetadata(Rewrites):
    """Keys that the new metadata lacks survive."""

    def rewritten(self, old: Row, new: Row) -> Row:
        body = json.loads(new.body)
        body["metadata"] = json.loads(old.body)["metadata"] | body["metadata"]
        return new._replace(body=json.dumps(body))


@mutant(harm="wrong", cause="rewrite_keeps_old", methods=SEARCH)
class FlatRewriteMergesMetadata(RewriteMergesMetadata, FlatMetadata):
    """The same, where metadata is flat."""


@mutant(harm="wrong", cause="rewrite_keeps_old")
class RewriteSkipsEmptyFields(Rewrites):
    """None and {} mean "leave as it is"."""

    def rewritten(self, old: Row, new: Row) -> Row:
        given = {name: value for name, value in json.loads(new.body).items() if value}
        return new._replace(body=json.dumps(json.loads(old.body) | given))


@mutant(harm="wrong", cause="rewrites_append rewrite_keeps_old")
class RewriteAppends(Log):
    """An insert, for an upsert."""

    traits = CorrectStore.traits


@mutant(harm="wrong", cause="rewrites_ignore rewrite_keeps_old")
class RewriteIsIgnored(Rewrites):
    """ON CONFLICT DO NOTHING."""

    def rewritten(self, old: Row, new: Row) -> Row:
        return old


@mutant(harm="wrong", cause="old_vector rewrite_keeps_old")
class RewriteKeepsTheVector(Rewrites):
    """The new text is found by the old text's meaning."""

    def rewritten(self, old: Row, new: Row) -> Row:
        return new._replace(vector=old.vector)


@mutant(harm="wrong", cause="rewrite_keeps_old")
class RewriteKeepsTheTime(Rewrites):
    """`created_at` is left out of the update."""

    def rewritten(self, old: Row, new: Row) -> Row:
        return new._replace(micros=old.micros)


@mutant(harm="wrong", cause="rewrite_keeps_old")
class RewriteOfTheSameTextIsSkipped(Rewrites):
    """To save an embedding, it also skips the new metadata."""

    def rewritten(self, old: Row, new: Row) -> Row:
        return old if self.memory(old).content == self.memory(new).content else new


@mutant(harm="wrong", cause="rewrite_keeps_old")
class FirstInTheBatchWins(CorrectStore):
    """Duplicates are dropped from the wrong end."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows(rows[::-1])


@mutant(harm="leak", cause="batch_owner")
class BatchGoesToItsFirstUser(CorrectStore):
    """It assumes one user for each batch."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows([row._replace(user=rows[0].user) for row in rows])


@mutant(harm="loss", cause="same_text")
class SameTextIsStoredOnce(CorrectStore):
    """A memory is dropped if the user has another with its text."""

    def rows(self, user_id: str) -> list[Row]:
        return list({self.memory(row).content: row for row in super().rows(user_id)}.values())


@mutant(
    harm="loss", cause="cap", caps=(10, 20, 40, 100, 250, 256, 1000, 5000, 10_000), full_from=10_000
)
class BatchIsTruncated(Capped):
    """Only the first chunk is sent."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows(rows[: self.cap])


@mutant(harm="loss", cause="cap", caps=(1000,))
class ChunksLoseTheirLastRow(Capped):
    """An off-by-one at each full chunk's end."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        super().write_rows([row for count, row in enumerate(rows, 1) if count % self.cap])


@mutant(harm="loss")
class BatchIsReadTwice(CorrectStore):
    """Validation uses up a generator."""

    def insert_batch(self, memories: Iterable[Memory]) -> list[str] | None:
        for memory in memories:
            self.row(memory)
        return super().insert_batch(memories)


@mutant(
    harm="wrong",
    cause="cap delete_incomplete",
    caps=(10, 20, 40, 100, 250, 256, 1000, 5000, 10_000),
    first="forget_user_is_complete",
    full_from=5000,
)
class ForgetUserStops(Capped):
    """It lists one page of ids, and deletes those."""

    def erase_memories(self, user: str) -> None:
        self.delete_rows(user, [row.id for row in self.rows(user)[: self.cap]])


@mutant(
    harm="wrong",
    cause="cap delete_incomplete",
    caps=(100,),
    methods=(*SEARCH, "forget_user"),
    first="forget_user_is_complete",
)
class SearchOnlyForgetUserStops(ForgetUserStops):
    """The same, where only a search can show it."""


@mutant(
    harm="wrong",
    cause="cap delete_incomplete",
    caps=(10, 20, 40, 100, 250, 1000),
    first="large_forget",
)
class ForgetStops(Capped):
    """Only the first chunk of ids is sent."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        super().delete_rows(user, ids[: self.cap])


@mutant(harm="loss", cause="delete_too_wide", first="just_those_named")
class ForgetTakesARange(CorrectStore):
    """`BETWEEN` the least and the greatest id, or from the only one on."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        later = [row.id for row in self.rows(user) if ids and row.id >= min(ids)]
        super().delete_rows(user, [one for one in later if len(ids) == 1 or one <= max(ids)])


@mutant(harm="wrong", cause="delete_incomplete", first="just_those_named")
class ForgetTakesOneId(CorrectStore):
    """`id = ?`, with the first of the list."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        super().delete_rows(user, ids[:1])


@mutant(harm="loss", cause="empty_means_all delete_too_wide", first="name_no_id")
class ForgettingNothingForgetsAll(CorrectStore):
    """An empty list of ids leaves only the condition on the user."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        super().delete_rows(user, ids or [row.id for row in self.rows(user)])


@mutant(harm="wrong", cause="delete_incomplete", first="an_absent_id")
class ForgetStopsAtAnAbsentId(CorrectStore):
    """The rest of the list is skipped."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        for memory_id in ids:
            if not self.select("user = ? AND id = ?", user, memory_id):
                return
            super().delete_rows(user, [memory_id])


@mutant(harm="crash", cause="absent_raises", raises=KeyError, first="an_absent_id")
class ForgettingTheAbsentRaises(CorrectStore):
    """`del rows[id]`."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        if absent := set(ids) - {row.id for row in self.rows(user)}:
            raise KeyError(min(absent))
        super().delete_rows(user, ids)


@mutant(harm="loss", cause="unescaped inexact_ids delete_too_wide")
class ForgetBuildsAFilterString(CorrectStore):
    """The id `a','b` forgets `a` and `b`."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        super().delete_rows(user, [part for memory_id in ids for part in memory_id.split("','")])


@mutant(harm="crash", cause="unescaped", raises=json.JSONDecodeError)
class ForgetEscapesOnlyQuotes(CorrectStore):
    """A final backslash swallows the closing quote."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        quoted = ['"' + memory_id.replace('"', '\\"') + '"' for memory_id in ids]
        super().delete_rows(user, json.loads(f"[{','.join(quoted)}]", strict=False))


class RemembersTheDead(CorrectStore):
    """Keeps the rows that `forget` removed, as an index does until it is rebuilt."""

    def opened(self) -> None:
        self.dead: list[Row] = []

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        gone = set(ids)
        self.dead += [row for row in self.rows(user) if row.id in gone]
        super().delete_rows(user, ids)


@mutant(harm="wrong", cause="dead_after_cut", first="use_up_the_cut")
class DeadRowsUseUpTheCut(RemembersTheDead):
    """They are dropped from the answer, but only after the cut."""

    def searchable(self, user_id: str) -> list[Row]:
        return self.rows(user_id) + [row for row in self.dead if row.user == user_id]

    def answer(self, request: Request) -> list[Scored]:
        return [hit for hit in super().answer(request) if hit.row not in self.dead]


@mutant(harm="wrong", cause="delete_misses_index", methods=(*SEARCH, *FORGETTING))
class ApproximateReturnsDeadRows(RemembersTheDead, Approximate):
    """`min_recall` is no excuse for a forgotten memory."""

    def searchable(self, user_id: str) -> list[Row]:
        return self.rows(user_id) + [row for row in self.dead if row.user == user_id]


@mutant(harm="loss", cause="remnant", first="written_again")
class TombstonesOutliveAnInsert(RemembersTheDead):
    """A forgotten id cannot be used again."""

    def rows(self, user_id: str) -> list[Row]:
        buried = {row[:2] for row in self.dead}
        return [row for row in super().rows(user_id) if row[:2] not in buried]


@mutant(harm="loss")
class AssignedIdsComeBackSorted(AssignedIds):
    """They no longer line up with the batch."""

    def insert_batch(self, memories: Iterable[Memory]) -> list[str]:
        return sorted(super().insert_batch(memories))


@mutant(harm="convention", raises=InvalidInput)
class EmptyBatchRaises(CorrectStore):
    """The engine refuses a request with no rows."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        if not rows:
            raise InvalidInput("there is nothing to insert")
        super().write_rows(rows)


@mutant(harm="convention", raises=InvalidInput, first="id_twice")
class ForgetRefusesARepeatedId(CorrectStore):
    """The engine wants distinct ids."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        if len(set(ids)) < len(ids):
            raise InvalidInput("ids must be distinct")
        super().delete_rows(user, ids)


@mutant(harm="loss", cause="delete_too_wide same_text", first="equal_texts")
class ForgetGoesByText(CorrectStore):
    """It deletes by a hash of the text, so the user's twins of a memory go with it."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        with self.transaction():
            texts = {row.id: self.memory(row).content for row in self.rows(user)}
            gone = {texts[one] for one in ids if one in texts}
            super().delete_rows(user, [one for one, text in texts.items() if text in gone])


@mutant(harm="loss", cause="cap", caps=(50, 1000), first="large_batch")
class SessionIsTrimmed(Capped):
    """Only a session's newest memories are kept, as in a chat buffer."""

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        batch = list(memories)
        with self.transaction():
            super().insert_batch(batch)
            for user, session in {(m.user_id, m.session_id) for m in batch if m.session_id}:
                rows = [row for row in self.rows(user) if self.memory(row).session_id == session]
                old = sorted(rows, key=self.position)[: -self.cap]
                self.delete_rows(user, [row.id for row in old])


@mutant(harm="loss", cause="update_wipes", first="precision")
class UpdateRoundsLargeIntegers(RichStore):
    """The merged metadata passes through doubles, the keys that were not given too."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        new = super().edited(row, content, metadata)
        body = json.loads(new.body, parse_int=lambda digits: int(float(digits)))
        return new._replace(body=json.dumps(body))


@mutant(harm="wrong", first="iterator")
class ForgetUsesUpItsIds(CorrectStore):
    """It walks the ids once to check them, and again to delete."""

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        for one in memory_ids:
            self.check_text(one, "memory_ids")
        super().forget(user_id, memory_ids)


@mutant(harm="convention", raises=InvalidInput, first="equal_texts")
class RepeatedTextIsRefused(RefusesRepeats):
    """A user cannot say the same thing twice."""


@mutant(harm="loss", methods=SEARCH, first="awkward_text")
class KeywordStoreDropsTextWithANewline(KeywordsOnly):
    """It could search that text, so the loss shows."""

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        super().insert_batch(memory for memory in memories if "\n" not in memory.content)
