"""The `file` fake: rows in one file, under the same normalized view as the real engines."""

import os
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from recallcheck.driver.engine import Engine, InProcess
from recallcheck.driver.interface import (
    TEMPORARY_PREFIX,
    Collection,
    Connection,
    Driver,
    Point,
    Row,
    SortKey,
)
from recallcheck.model.errors import EngineRefused, InvalidInput
from recallcheck.stores.file_log import Index, Log, RowKey, Table, label_entry, row_entry
from recallcheck.stores.file_system import plain_errors
from recallcheck.stores.memory import FAKE_ABILITIES

_NAME_IN_DIRECTORY = "recallcheck.store"


class FileDriver(Driver):
    abilities = FAKE_ABILITIES

    def __init__(self, collection: Collection, label: str, log: Log) -> None:
        self.collection = collection
        self._label = label
        self._log = log

    def upsert(self, points: Sequence[Point]) -> None:
        entries = self._entries(points)
        with self._log.writing() as index:
            self._write(self._table(index), entries)

    def swap(self, point: Point, expected_stamp: str | None) -> bool:
        entries = self._entries([point])
        with self._log.writing() as index:
            table = self._table(index)
            if won := table.rows.stamp(point.row.owner, point.row.key) == expected_stamp:
                self._write(table, entries)
            return won

    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None:
        with self._log.writing() as index:
            self._remove(self._table(index), owner, keys)

    def delete_unchanged(self, owner: bytes, stamps: Mapping[bytes, str]) -> int:
        with self._log.writing() as index:
            table = self._table(index)
            keys = table.rows.unchanged(owner, stamps)
            self._remove(table, owner, keys)
            return len(keys)

    def owners_of_expired(self, now: int) -> list[bytes]:
        with self._log.reading() as index:
            return self._table(index).rows.owners_of_expired(now)

    def delete_owner(self, owner: bytes) -> None:
        with self._log.writing() as index:
            table = self._table(index)
            self._remove(table, owner, table.rows.keys(owner))

    def listing(self, owner: bytes, longer_than: float | None = None) -> list[SortKey]:
        with self._log.reading() as index:
            return self._table(index).rows.listing(owner, longer_than)

    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        with self._log.reading() as index:
            return self._table(index).rows.fetch(owner, keys)

    def _table(self, index: Index) -> Table:
        table = index.table(self.collection.name)
        if table.label not in (None, self._label):
            raise InvalidInput(
                f"{self.collection.name} in {self._log.path} was created anew with another "
                "dim or metric while this handle was open"
            )
        return table

    def _entries(self, points: Sequence[Point]) -> dict[RowKey, bytes]:
        name = self.collection.name
        return {(point.row.owner, point.row.key): row_entry(name, point) for point in points}

    def _write(self, table: Table, entries: dict[RowKey, bytes]) -> None:
        # The label is gone if the file was moved aside or removed since this handle opened.
        label = [label_entry(self.collection.name, self._label)] if table.label is None else []
        self._log.commit([*label, *entries.values()], _offsets(table, entries))

    def _remove(self, table: Table, owner: bytes, keys: Sequence[bytes]) -> None:
        self._log.commit([], _offsets(table, ((owner, key) for key in keys)))


def _offsets(table: Table, row_keys: Iterable[RowKey]) -> list[int]:
    return sorted({table.offsets[key] for key in row_keys if key in table.offsets})


class FileConnection(Connection):
    abilities = FAKE_ABILITIES

    def __init__(self, path: Path) -> None:
        path = path.expanduser()
        with plain_errors(path):
            if path.is_dir():
                path /= _NAME_IN_DIRECTORY
            # Every spelling of a path must lead to one lock, and a rename must not replace a link.
            self._log = Log(Path(os.path.realpath(path)))
        self._labels: dict[str, str] = {}

    def identify(self) -> tuple[str, str]:
        self._log.check_format()
        return "file fake", version("recallcheck")

    def label(self, name: str) -> str | None:
        if name.startswith(
            TEMPORARY_PREFIX
        ):  # it expects no data, so an empty file is no loss to it
            self._log.borrow_if_empty()
        with self._log.reading() as index:
            if (label := index.table(name).label) is not None:
                self._labels[name] = label
            return label

    def create(self, collection: Collection, label: str) -> None:
        with self._log.writing() as index:
            if collection.name in index.tables:
                raise EngineRefused(f"{collection.name} already exists")
            self._log.commit([label_entry(collection.name, label)], [])
            self._labels[collection.name] = label

    def driver(self, collection: Collection) -> Driver:
        label = self._labels.get(collection.name) or self.label(collection.name)
        if label is None:
            raise EngineRefused(f"{collection.name} is not in {self._log.path}")
        return FileDriver(collection, label, self._log)

    def drop(self, name: str) -> None:
        with self._log.writing() as index:
            self._log.commit([], list(index.table(name).offsets.values()))
            self._labels.pop(name, None)

    def close(self) -> None:
        self._log.close()


ENGINE = Engine("file", ["recallcheck"], InProcess(FileConnection, url_is_path=True))
