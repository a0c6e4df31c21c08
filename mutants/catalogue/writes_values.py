"""Stores that give back something other than what was written."""

import json
import re
import unicodedata
from dataclasses import replace
from datetime import UTC
from typing import Any

import numpy as np

from mutants.mutant import Capped, mutant
from mutants.narrow import (
    FlatMetadata,
    InMemory,
    NoMetadata,
)
from mutants.store import CorrectStore, Row
from recallcheck import Hit, InvalidInput, Memory


class AltersValues(CorrectStore):
    """Passes each top-level metadata value through `altered`."""

    def body(self, memory: Memory) -> dict[str, Any]:
        body = super().body(memory)
        return body | {
            "metadata": {key: self.altered(value) for key, value in body["metadata"].items()}
        }

    def altered(self, value: Any) -> Any:
        raise NotImplementedError


@mutant(harm="loss", cause="altered_value")
class NumbersBecomeText(AltersValues):
    """7 comes back as "7"."""

    def altered(self, value: Any) -> Any:
        return str(value) if type(value) in (int, float) else value


@mutant(harm="loss", cause="altered_value")
class IntegersBecomeFloats(AltersValues, FlatMetadata):
    """7 comes back as 7.0."""

    def altered(self, value: Any) -> Any:
        return float(value) if type(value) is int else value


@mutant(harm="loss", cause="altered_value")
class LargeIntegersAreRounded(AltersValues):
    """They pass through a double."""

    def altered(self, value: Any) -> Any:
        return int(float(value)) if type(value) is int else value


@mutant(harm="loss", cause="altered_value")
class FloatsAreSinglePrecision(AltersValues):
    """0.1 comes back as 0.10000000149."""

    def altered(self, value: Any) -> Any:
        return float(np.float32(value)) if type(value) is float and abs(value) < 1e38 else value


@mutant(harm="loss", cause="altered_value")
class DigitsBecomeNumbers(AltersValues):
    """ "007" comes back as 7."""

    def altered(self, value: Any) -> Any:
        return int(value) if isinstance(value, str) and value.isdecimal() else value


@mutant(harm="loss", cause="altered_value")
class BooleansBecomeIntegers(AltersValues):
    """True comes back as 1."""

    def altered(self, value: Any) -> Any:
        return int(value) if isinstance(value, bool) else value


@mutant(harm="loss", cause="altered_value metadata_flat")
class NestedValuesBecomeText(AltersValues):
    """They are encoded for a flat engine, and never decoded."""

    def altered(self, value: Any) -> Any:
        return json.dumps(value) if isinstance(value, dict | list) else value


@mutant(harm="loss", cause="altered_value")
class NoneIsDropped(CorrectStore):
    """The engine has no null."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(memory) | {
            "metadata": {key: value for key, value in memory.metadata.items() if value is not None}
        }


@mutant(harm="loss", cause="reserved_key altered_value")
class ReservedKeysAreDropped(CorrectStore):
    """Metadata shares one payload with the store's own fields."""

    def body(self, memory: Memory) -> dict[str, Any]:
        body = super().body(memory)
        return body | {
            "metadata": {key: value for key, value in memory.metadata.items() if key not in body}
        }


@mutant(harm="loss", cause="altered_value")
class SessionIsDropped(CorrectStore):
    """It has no column."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(replace(memory, session_id=None))


@mutant(harm="loss", cause="altered_value")
class NoSessionBecomesEmptyText(CorrectStore):
    """The engine has no null."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(replace(memory, session_id=memory.session_id or ""))


@mutant(harm="loss", cause="altered_value")
class ContentIsStripped(NoMetadata):
    """White space at either end is lost."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(replace(memory, content=memory.content.strip()))


@mutant(harm="loss", cause="altered_value")
class ContentIsNormalized(CorrectStore):
    """Decomposed accents come back composed."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(replace(memory, content=unicodedata.normalize("NFC", memory.content)))


@mutant(harm="loss", cause="altered_value")
class ContentLosesEmoji(CorrectStore):
    """A three-byte UTF-8 column."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(
            replace(memory, content=re.sub("[\U00010000-\U0010ffff]", "?", memory.content))
        )


@mutant(harm="loss", cause="altered_value")
class ContentLosesCarriageReturns(CorrectStore):
    """It passes through a file in text mode."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(replace(memory, content=memory.content.replace("\r\n", "\n")))


@mutant(harm="loss", cause="altered_value")
class TimesAreRoundedToSeconds(CorrectStore):
    """An integer column of epoch seconds."""

    def row(self, memory: Memory) -> Row:
        return super().row(replace(memory, created_at=memory.created_at.replace(microsecond=0)))


@mutant(harm="loss", cause="altered_value")
class TimeZoneIsDropped(CorrectStore):
    """10:00+09:00 is stored as 10:00Z."""

    def row(self, memory: Memory) -> Row:
        return super().row(
            replace(memory, created_at=self.check_time(memory.created_at).replace(tzinfo=UTC))
        )


@mutant(harm="loss", cause="altered_value")
class TimesComeBackNaive(CorrectStore):
    """The instant is in UTC, and does not say so."""

    def memory(self, row: Row) -> Memory:
        memory = super().memory(row)
        return replace(memory, created_at=memory.created_at.replace(tzinfo=None))


@mutant(harm="loss", cause="altered_value metadata_none")
class HitsHaveNoMetadata(CorrectStore):
    """Search does not ask the engine for the payload."""

    def search(self, *arguments: Any, **keywords: Any) -> list[Hit]:
        return [
            Hit(replace(hit.memory, metadata={}), hit.score)
            for hit in super().search(*arguments, **keywords)
        ]


@mutant(harm="loss")
class ReadsShareOneObject(InMemory):
    """A caller who edits a result edits the store."""

    def opened(self) -> None:
        self.decoded: dict[Row, Memory] = {}

    def memory(self, row: Row) -> Memory:
        return self.decoded.setdefault(row, super().memory(row))


@mutant(harm="loss")
class CopiesAreShallow(ReadsShareOneObject):
    """Nested values are still shared with the caller."""

    def memory(self, row: Row) -> Memory:
        shared = super().memory(row)
        return replace(shared, metadata=dict(shared.metadata))


@mutant(harm="loss", cause="refusal_has_effects")
class KeepsTheCallersMetadata(InMemory):
    """A caller who edits what was written edits the store."""

    def opened(self) -> None:
        self.given: dict[tuple[str, str], dict[str, Any]] = {}

    def row(self, memory: Memory) -> Row:
        self.given[memory.user_id, memory.memory_id] = memory.metadata
        return super().row(memory)

    def memory(self, row: Row) -> Memory:
        return replace(super().memory(row), metadata=json.loads(json.dumps(self.given[row[:2]])))


@mutant(harm="loss", cause="altered_value", caps=(1000, 8192, 65_535))
class ContentIsTruncated(Capped):
    """A column of fixed width."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(replace(memory, content=memory.content[: self.cap]))


@mutant(harm="loss", cause="altered_value")
class ContentEndsAtNul(CorrectStore):
    """A C string."""

    def body(self, memory: Memory) -> dict[str, Any]:
        return super().body(replace(memory, content=memory.content.partition("\0")[0]))


@mutant(harm="loss", cause="inexact_ids altered_value")
class IdsLoseNul(CorrectStore):
    """Postgres cannot hold it, so it is stripped."""

    def row(self, memory: Memory) -> Row:
        return super().row(replace(memory, memory_id=memory.memory_id.replace("\0", "")))


@mutant(harm="convention", caps=(255,), raises=InvalidInput)
class RefusesLongIds(Capped):
    """Ids of 256 characters must be accepted."""

    def id_key(self, memory_id: str) -> str:
        if len(memory_id) > self.cap:
            raise InvalidInput("memory_id is too long")
        return memory_id


@mutant(harm="leak", cause="user_length", caps=(64, 255))
class TruncatesUsers(Capped):
    """Long names that start alike are one user."""

    def user_key(self, user_id: str) -> str:
        return user_id[: self.cap]


@mutant(harm="loss", cause="inexact_ids", caps=(64, 255))
class TruncatesIds(Capped):
    """Long ids that start alike are one memory."""

    def id_key(self, memory_id: str) -> str:
        return memory_id[: self.cap]
