"""Stores in which one user's data, or one id's, reaches another."""

import json
import re
import sqlite3
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mutants.mutant import Capped, mutant
from mutants.narrow import (
    SEARCH,
    Approximate,
    AssignedIds,
    OwnEmbedder,
    RefusesRepeats,
    UuidIds,
)
from mutants.store import CorrectStore, Request, Row
from mutants.store.edits import RichStore
from recallcheck import InvalidInput, Memory, Page


@mutant(harm="leak", cause="global_ids")
class KeysOnIdAlone(CorrectStore):
    """A write takes the id away from whoever had it."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                self.sql("DELETE FROM memories WHERE id = ?", row.id)
                super().write_rows([row])


@mutant(harm="leak", cause="global_ids")
class UuidKeysOnIdAlone(KeysOnIdAlone, UuidIds):
    """The same, where ids are UUIDs."""


@mutant(harm="leak", cause="user_wildcard")
class ReadsUsersWithLike(CorrectStore):
    """`%` and `_` in a user's name match other users."""

    def rows(self, user_id: str) -> list[Row]:
        pattern = re.escape(user_id).replace("%", ".*").replace("_", ".")
        return [
            row for row in self.select("user LIKE ?", user_id) if re.fullmatch(pattern, row.user)
        ]


@mutant(harm="leak", cause="user_prefix")
class ReadsUsersByPrefix(CorrectStore):
    """A scan of a key range: `a` sees `a-b`."""

    def rows(self, user_id: str) -> list[Row]:
        return self.select("instr(user, ?) = 1", user_id)


@mutant(harm="leak", cause="user_case")
class FoldsUserCase(CorrectStore):
    """`A` is `a`."""

    def user_key(self, user_id: str) -> str:
        return user_id.lower()


@mutant(harm="leak", cause="user_case")
class OnlySearchFoldsUserCase(CorrectStore):
    """Ids are stored as given, and a search for `A` gets the memories of `a`."""

    def searchable(self, user_id: str) -> list[Row]:
        return super().searchable(user_id.lower())


@mutant(harm="leak", cause="user_case", methods=SEARCH)
class AssignedIdsFoldUserCase(FoldsUserCase, AssignedIds):
    """The same, where the store chooses the ids."""


@mutant(harm="leak", cause="user_case")
class OwnEmbedderFoldsUserCase(FoldsUserCase, OwnEmbedder):
    """The same, where no vector can be planted."""


@mutant(harm="leak", cause="user_folded")
class TrimsUsers(CorrectStore):
    """Trailing spaces do not count, as in SQL's PAD SPACE."""

    def user_key(self, user_id: str) -> str:
        return user_id.rstrip(" ")


@mutant(harm="leak", cause="user_folded")
class NormalizesUsers(CorrectStore):
    """Composed and decomposed accents are one user."""

    def user_key(self, user_id: str) -> str:
        return unicodedata.normalize("NFC", user_id)


@mutant(harm="leak", cause="user_folded")
class MakesUsersSafeForTableNames(CorrectStore):
    """`a-b` is `a_b`."""

    def user_key(self, user_id: str) -> str:
        return user_id.replace("-", "_")


@mutant(harm="leak", cause="user_number")
class ReadsUsersAsNumbers(CorrectStore):
    """`007` is `7`, as in a column with numeric affinity."""

    def user_key(self, user_id: str) -> str:
        return str(int(user_id)) if user_id.isdecimal() else user_id


@mutant(harm="loss", cause="inexact_ids")
class FoldsIdCase(CorrectStore):
    """`M1` replaces `m1`."""

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                self.sql("DELETE FROM memories WHERE user = ? AND id = ? COLLATE NOCASE", *row[:2])
                super().write_rows([row])


@mutant(harm="loss", cause="inexact_ids")
class NormalizesIds(CorrectStore):
    """Composed and decomposed accents are one id."""

    def id_key(self, memory_id: str) -> str:
        return unicodedata.normalize("NFC", memory_id)


class JoinsUserAndId(CorrectStore):
    """The key is one string, so the boundary between its parts can move."""

    separator: str

    def write_rows(self, rows: Sequence[Row]) -> None:
        with self.transaction():
            for row in rows:
                joined = f"{row.user}{self.separator}{row.id}"
                self.sql("DELETE FROM memories WHERE user || ? || id = ?", self.separator, joined)
                super().write_rows([row])


@mutant(harm="leak", cause="joined_key")
class JoinsKeyWithAColon(JoinsUserAndId):
    """(`a:b`, `c`) is (`a`, `b:c`)."""

    separator = ":"


@mutant(harm="leak", cause="joined_key")
class JoinsKeyWithAnUnderscore(JoinsUserAndId):
    """(`a_b`, `c`) is (`a`, `b_c`)."""

    separator = "_"


@mutant(harm="leak", cause="joined_key")
class JoinsKeyWithNothing(JoinsUserAndId):
    """(`ab`, `c`) is (`a`, `bc`)."""

    separator = ""


@mutant(harm="leak", cause="unscoped_read")
class SearchesEveryone(CorrectStore):
    """Search has no condition on the user."""

    def searchable(self, user_id: str) -> list[Row]:
        return self.select("true")


@mutant(harm="leak", cause="unscoped_read", methods=SEARCH)
class ApproximateSearchesEveryone(SearchesEveryone, Approximate):
    """The same, behind `min_recall`."""


@mutant(harm="leak", cause="unscoped_read")
class OwnEmbedderSearchesEveryone(SearchesEveryone, OwnEmbedder):
    """The same, where no vector can be planted."""


@mutant(harm="leak", cause="filter_widens_scope unscoped_read")
class FilterReplacesTheUserCondition(CorrectStore):
    """`where` overwrites the filter that held the user."""

    def candidates(self, request: Request) -> list[Row]:
        return (
            self.filtered(self.select("true"), request.where)
            if request.where
            else super().candidates(request)
        )


@mutant(harm="leak", cause="unscoped_read")
class UnknownUserSeesEveryone(CorrectStore):
    """A missing partition falls back on the whole collection."""

    def searchable(self, user_id: str) -> list[Row]:
        return self.rows(user_id) or self.select("true")


@mutant(harm="wrong", cause="user_after_cut")
class PicksTheUserAfterTheCut(CorrectStore):
    """Other users' near rows use up the top k."""

    def candidates(self, request: Request) -> list[Row]:
        nearest = self.cut(
            self.scored(self.select("true"), request.query), 0, request.offset + request.top_k
        )
        return self.filtered(
            [hit.row for hit in nearest if hit.row.user == request.user_id], request.where
        )


@mutant(harm="wrong", cause="user_after_cut cap", caps=(10, 20, 40, 100, 250, 256))
class PicksTheUserAmongTheNearest(Capped):
    """The index yields a fixed number of other users' neighbours, and then gives up."""

    def candidates(self, request: Request) -> list[Row]:
        found, others = [], 0
        for hit in sorted(self.scored(self.select("true"), request.query), key=self.rank):
            others += hit.row.user != request.user_id
            if hit.row.user == request.user_id and others < self.cap:
                found.append(hit.row)
        return self.filtered(found, request.where)


@mutant(harm="leak", cause="unscoped_read filter_widens_scope")
class LaterCursorPagesLeak(CorrectStore):
    """`user = u AND time < t OR time = t AND id < i` lacks its brackets."""

    def after(self, rows: list[Row], mark: list[Any], order: str) -> list[Row]:
        leaked = self.select("micros = ?", mark[0])
        merged = sorted({*rows, *leaked}, key=self.position, reverse=order == "desc")
        return super().after(merged, mark, order)


@mutant(harm="leak", cause="unscoped_delete global_ids")
class ForgetsTheIdForEveryone(CorrectStore):
    """`forget` has no condition on the user."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        for memory_id in ids:
            self.sql("DELETE FROM memories WHERE id = ?", memory_id)


@mutant(harm="leak", cause="unscoped_delete")
class ForgetUserEmptiesTheStore(CorrectStore):
    """It resets the whole collection."""

    def erase_memories(self, user: str) -> None:
        self.sql("DELETE FROM memories")


@mutant(harm="leak", cause="user_wildcard user_case")
class ForgetsUsersWithLike(CorrectStore):
    """`forget_user("a%")` takes others with it."""

    def erase_memories(self, user: str) -> None:
        self.sql("DELETE FROM memories WHERE user LIKE ?", user)


@mutant(harm="wrong", cause="reserved_key")
class FilterSharesNamesWithColumns(CorrectStore):
    """Metadata named `user_id` or `content` is hidden by the store's own fields."""

    def filtered(self, rows: list[Row], where: Mapping[str, Any]) -> list[Row]:
        bodies = [json.loads(row.body) for row in rows]
        return [
            row
            for row, body in zip(rows, bodies, strict=True)
            if self.matches(body["metadata"] | body, where)
        ]


@mutant(harm="loss", cause="inexact_ids delete_too_wide")
class ForgetMatchesIdsWithLike(CorrectStore):
    """`a%` forgets every id that starts with `a`."""

    def delete_rows(self, user: str, ids: Sequence[str]) -> None:
        for memory_id in ids:
            self.sql("DELETE FROM memories WHERE user = ? AND id LIKE ?", user, memory_id)


@mutant(harm="leak", cause="filter_widens_scope")
class CursorNamesTheUser(CorrectStore):
    """The user in the cursor is trusted over the caller."""

    def cursor(self, last: Row) -> str:
        return json.dumps({"after": self.position(last), "user": last.user})

    def recall_after(
        self, user_id: str, cursor: str | None, page_size: int, sort_order: str = "desc"
    ) -> Page:
        owner = (
            user_id
            if cursor is None or not self.read_cursor(cursor)
            else json.loads(cursor)["user"]
        )
        return super().recall_after(owner, cursor, page_size, sort_order)


@mutant(harm="leak", cause="unescaped")
class UserIsPastedIntoSql(CorrectStore):
    """`x' OR '1'='1` reads everyone's rows."""

    def rows(self, user_id: str) -> list[Row]:
        with suppress(sqlite3.Error):
            return self.select(f"user = '{user_id}'")
        return super().rows(user_id)


@mutant(harm="crash", cause="joined_key inexact_ids", raises=ValueError, first="two_halves")
class SplitsAJoinedKey(CorrectStore):
    """`user, id = key.split(":")`, which a colon in either half breaks."""

    def row(self, memory: Memory) -> Row:
        _user, _id = f"{memory.user_id}:{memory.memory_id}".split(":")
        return super().row(memory)


@mutant(harm="leak", cause="shared_cache", first="later_pages")
class NextPageIsReadAheadForAnyone(CorrectStore):
    """The page after the last one given is kept under its number, with no user."""

    _ahead: tuple[object, list[Memory]] = (None, [])

    def recall_page(
        self, user_id: str, page: int, page_size: int, sort_order: str = "desc"
    ) -> list[Memory]:
        own = super().recall_page(user_id, page, page_size, sort_order)
        with self.lock:
            rest = page_size, sort_order, self.sql("PRAGMA data_version"), self.db.total_changes
            key, kept = self._ahead
            self._ahead = (
                (page + 1, rest),
                super().recall_page(user_id, page + 1, page_size, sort_order),
            )
        return kept if kept and key == (page, rest) else own


@mutant(harm="leak", first="lookalike_users")
class GlobalUserIsSearchedToo(CorrectStore):
    """The memories of the user "global" count as everyone's."""

    def searchable(self, user_id: str) -> list[Row]:
        return [row for user in {user_id, "global"} for row in self.rows(user)]


@mutant(harm="crash", cause="text_taken", raises=InvalidInput, first="share_a_text")
class TextIsUniqueAcrossUsers(RefusesRepeats):
    """The test for a repeated text has no condition on the user."""

    def rivals(self, user: str) -> list[Row]:
        return self.select("true")

    def claim(self, row: Row) -> object:
        return self.memory(row).content


@mutant(harm="leak", cause="unescaped", first="quote")
class UserIsPastedIntoAList(CorrectStore):
    """`user IN ('...')`, which only an id that closes the bracket too can leave."""

    def rows(self, user_id: str) -> list[Row]:
        with suppress(sqlite3.Error):
            return self.select(f"user IN ('{user_id}')") or super().rows(user_id)
        return super().rows(user_id)


class PastesAFiltersKey(CorrectStore):
    """The value is a parameter, and the key is not."""

    lookup: str

    def candidates(self, request: Request) -> list[Row]:
        if [type(value) for value in request.where.values()] == [str]:
            [(key, value)] = request.where.items()
            with suppress(sqlite3.Error):
                condition = f"user = ? AND {self.lookup.format(key)} = ?"
                return self.select(condition, request.user_id, value)
        return super().candidates(request)


@mutant(harm="leak", cause="unescaped", first="quote")
class KeyIsPastedIntoAFunction(PastesAFiltersKey):
    """A quote and a bracket end the key."""

    lookup = "json_extract(body, '$.metadata.{}')"


@mutant(harm="leak", cause="unescaped", first="quote")
class KeyIsPastedAfterAnArrow(PastesAFiltersKey):
    """A quote ends the key."""

    lookup = "body -> 'metadata' ->> '{}'"


@mutant(harm="leak", cause="reserved_key", first="an_update")
class UpdateMergesMetadataOverTheOwner(RichStore):
    """The owner lies among the metadata, where a new memory's is set last and an edit's is not."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        owner = (metadata or {}).get("user_id", row.user)
        return super().edited(row, content, metadata)._replace(user=owner)
