"""Stores whose `update` or `forget_where` does too much or too little."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mutants.mutant import mutant
from mutants.store import Row
from mutants.store.edits import RichStore
from recallcheck import Memory


@mutant(harm="loss", cause="update_wipes")
class NewTextWipesMetadata(RichStore):
    """It writes the metadata that it was given, even none."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        old = self.memory(row)
        kept = row if metadata else self.row(replace(old, metadata={}))
        return super().edited(kept, content, metadata)


@mutant(harm="loss", cause="update_wipes")
class NewMetadataReplacesTheOld(RichStore):
    """Keys that were not given are lost."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        kept = self.row(replace(self.memory(row), metadata={})) if metadata else row
        return super().edited(kept, content, metadata)


@mutant(harm="loss", cause="update_wipes")
class UpdateStampsTheTime(RichStore):
    """created_at becomes the time of the edit."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        return super().edited(row, content, metadata)._replace(micros=self.now())


@mutant(harm="wrong", cause="update_skips")
class EmptyValuesAreNotSet(RichStore):
    """`if value:` skips 0 and the empty text, so the old value stays."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        old = self.memory(row).metadata
        given = {key: one for key, one in (metadata or {}).items() if one or key not in old}
        return super().edited(row, content, given)


@mutant(harm="wrong", cause="old_vector update_skips")
class UpdateKeepsTheVector(RichStore):
    """The new text is never embedded."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        return super().edited(row, content, metadata)._replace(vector=row.vector)


@mutant(harm="loss", cause="vector_lost update_wipes")
class NewMetadataWipesTheVector(RichStore):
    """With no text to embed, it writes no vector, and search no longer finds the memory."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        new = super().edited(row, content, metadata)
        return new._replace(vector=b"") if content is None else new

    def searchable(self, user_id: str) -> list[Row]:
        return [row for row in super().searchable(user_id) if row.vector]


@mutant(harm="wrong", cause="update_creates")
class UpdateIsAnUpsert(RichStore):
    """An unknown id becomes a memory."""

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> bool:
        if not (existed := super().update(user_id, memory_id, content, metadata)):
            self.insert_batch([Memory(user_id=user_id, memory_id=memory_id, content=content or "")])
        return existed


@mutant(harm="leak", cause="global_ids")
class UpdateFindsAnyUsersId(RichStore):
    """It looks the id up without its user."""

    def to_update(self, user_id: str, memory_id: str) -> list[Row]:
        return super().to_update(user_id, memory_id) or self.select("id = ?", memory_id)


@mutant(harm="convention")
class UpdateReturnsNothing(RichStore):
    """It does not say whether the memory existed."""

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Any:
        super().update(user_id, memory_id, content, metadata)


@mutant(harm="wrong", cause="delete_misses_index")
class DeleteMissesTheIndex(RichStore):
    """The row goes, and its vector stays searchable."""

    def opened(self) -> None:
        self.orphans: list[Row] = []

    def to_forget(self, user_id: str, where: Mapping[str, Any]) -> list[Row]:
        self.orphans += (rows := super().to_forget(user_id, where))
        return rows

    def searchable(self, user_id: str) -> list[Row]:
        return super().searchable(user_id) + [row for row in self.orphans if row.user == user_id]


@mutant(harm="leak", cause="unscoped_delete")
class FilterDeletesEveryonesMatches(RichStore):
    """The delete has the filter, and not the user."""

    def to_forget(self, user_id: str, where: Mapping[str, Any]) -> list[Row]:
        return self.filtered(self.select("1"), where)


@mutant(harm="loss", cause="delete_too_wide several_conditions")
class DeleteTakesAnyKey(RichStore):
    """OR, for AND, in deletes alone."""

    def to_forget(self, user_id: str, where: Mapping[str, Any]) -> list[Row]:
        return super().to_forget(user_id, {"$or": [{key: one} for key, one in where.items()]})


@mutant(harm="loss", cause="empty_means_all")
class EmptyFilterDeletesAll(RichStore):
    """No condition means every row."""

    def forget_where(self, user_id: str, where: Mapping[str, Any]) -> None:
        super().forget_where(user_id, where or {"$and": []})


@mutant(harm="convention")
class EmptyFilterIsANoOp(RichStore):
    """It is neither refused nor harmful."""

    def forget_where(self, user_id: str, where: Mapping[str, Any]) -> None:
        if where:
            super().forget_where(user_id, where)


@mutant(harm="wrong", cause="delete_incomplete")
class DeleteStopsAtTheFirstMatch(RichStore):
    """`delete_one`, for `delete_many`."""

    def to_forget(self, user_id: str, where: Mapping[str, Any]) -> list[Row]:
        return super().to_forget(user_id, where)[:1]


@mutant(harm="wrong", cause="cap delete_incomplete", first="large", full_from=0)
class DeleteStopsAtAThousand(RichStore):
    """It lists one page of matches, and deletes those."""

    def to_forget(self, user_id: str, where: Mapping[str, Any]) -> list[Row]:
        return super().to_forget(user_id, where)[:1000]


@mutant(harm="wrong", cause="not_durable")
class UpdatesStayInTheHandle(RichStore):
    """An edit is laid over what is read, and never written."""

    def opened(self) -> None:
        self.edits: dict[int, Row] = {}

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> bool:
        for row in (found := self.to_update(user_id, memory_id)):
            self.edits[row.serial] = self.edited(row, content, metadata)._replace(serial=row.serial)
        self._sorted = None, []
        return bool(found)

    def select(self, condition: str, *arguments: object) -> list[Row]:
        return [self.edits.get(row.serial, row) for row in super().select(condition, *arguments)]


@mutant(harm="wrong", cause="cap delete_incomplete")
class DeleteStopsAtAHundred(RichStore):
    """It finds its matches with the client's default limit."""

    def to_forget(self, user_id: str, where: Mapping[str, Any]) -> list[Row]:
        return super().to_forget(user_id, where)[:100]


@mutant(harm="wrong", cause="old_vector", first="embedded_again")
class TextWithMetadataKeepsTheVector(RichStore):
    """Whenever metadata is given, it takes the way that embeds nothing."""

    def edited(self, row: Row, content: str | None, metadata: Mapping[str, Any] | None) -> Row:
        new = super().edited(row, content, metadata)
        return new._replace(vector=row.vector) if metadata else new
