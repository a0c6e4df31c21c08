"""One handle on a store file: it keeps an index in step with the file, and commits changes.

Every call compares the file's header and status with those last seen. File times tick too slowly
to show an edit just after a write, so a writer ends by setting the time to the one in the header.
While the two agree only writers have touched the file, and reading the new records is enough.
"""

import json
import os
import threading
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from recallcheck.driver.interface import Point, Row
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.stores import file_system as files
from recallcheck.stores.file_format import (
    HEADER_BYTES,
    Changes,
    Damage,
    Header,
    is_torn_or_blank,
    pack_record,
    parse_header,
    read_records,
    starts_as_a_store,
)
from recallcheck.stores.file_recovery import restored, whole_entries
from recallcheck.stores.memory import Rows

RowKey = tuple[bytes, bytes]


@dataclass
class Table:
    label: str | None = None
    rows: Rows = field(default_factory=Rows)
    offsets: dict[RowKey | None, int] = field(default_factory=dict)  # None is the label's


def label_entry(name: str, label: str) -> bytes:
    return f"{json.dumps([name])}\n{label}".encode()


def row_entry(name: str, point: Point) -> bytes:
    row = point.row
    head = [name, row.owner.decode(), row.key.decode(), row.micros, row.session, row.stamp]
    return f"{json.dumps([*head, point.length])}\n{row.body}".encode()


class Index:
    """The live entries, as the labels and rows of their collections."""

    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.sizes: dict[int, int] = {}  # by offset
        self.live_bytes = 0
        self._places: dict[int, tuple[str, RowKey | None]] = {}

    def table(self, name: str) -> Table:
        """An absent collection reads as an empty one with no label."""
        return self.tables.get(name) or Table()

    def apply(self, changes: Changes) -> None:
        for offset in changes.retired:
            self._remove(offset)
        for offset, entry in changes.added.items():
            self._add(offset, entry)

    def _add(self, offset: int, entry: bytes) -> None:
        head, _, text = entry.decode().partition("\n")
        name, *columns = json.loads(head)
        table = self.tables[name] = self.table(name)
        row_key = None
        if columns:
            owner, key, micros, session, stamp, length = columns
            row_key = owner.encode(), key.encode()
            text, vector = Row.split_body(text, exact=True)
            table.rows.put(Row(*row_key, micros, text, session, stamp, vector=vector), length)
        else:
            table.label = text
        table.offsets[row_key] = offset
        self._places[offset], self.sizes[offset] = (name, row_key), len(entry)
        self.live_bytes += len(entry)

    def _remove(self, offset: int) -> None:
        name, row_key = self._places.pop(offset)
        table = self.tables[name]
        del table.offsets[row_key]
        if row_key is not None:
            table.rows.remove(row_key[0], [row_key[1]])
        if not table.offsets:
            del self.tables[name]
        self.live_bytes -= self.sizes.pop(offset)


_SLACK_BYTES = 1024 * 1024  # so that a small file is not rewritten every few writes


class _FileState(NamedTuple):
    header: bytes
    size: int
    modified: int
    changed: int
    inode: int


def _state_of(file: BinaryIO) -> _FileState:
    status = os.fstat(file.fileno())
    header = file.read(HEADER_BYTES)
    return _FileState(header, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class Log:
    _seen: _FileState | None  # the file as the index reflects it; None if absent or not known
    _index: Index
    _header: Header
    _unerased: dict[int, int]

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mutex = threading.Lock()
        self._closed = False
        self._reset()

    def check_format(self) -> None:
        """Raise for a file that cannot be used. Damage is left to the first real call."""
        with self._entered():
            if (file := files.open_regular(self.path)) is None:
                return
            with file, suppress(Damage):
                if start := file.read(HEADER_BYTES):  # an empty one may yet be borrowed
                    self._require_ours(file)
                    parse_header(start, self.path)

    def borrow_if_empty(self) -> None:
        """Take an empty file as one that the user made for us, rather than one cut to nothing."""
        with self._entered(), files.locked(self.path):
            if self._seen is not None or (file := files.open_regular(self.path)) is None:
                return
            with file:
                if not file.read(1) and not self._is_ours(file):
                    self._replace([Header(borrowed=True).pack()])

    @contextmanager
    def reading(self) -> Iterator[Index]:
        with self._entered():
            if self._seen is None or self._look() != self._seen:
                with files.locked(self.path):
                    self._catch_up()
            yield self._index

    @contextmanager
    def writing(self) -> Iterator[Index]:
        """No one else writes until the block ends. Call `commit` inside it, at most once."""
        with self._entered(), files.locked(self.path):
            self._catch_up()
            self._tidy()
            yield self._index

    def commit(self, entries: Sequence[bytes], retired: Sequence[int]) -> None:
        """Add entries and retire those at these offsets: all of it, durably, or none."""
        if not entries and not retired:
            return
        # Until the file and the index agree again, an error must lead to a fresh read.
        exists, self._seen = self._seen is not None, None
        if not exists:
            self._rewrite(entries)
        elif not entries and len(retired) == len(self._index.sizes):
            self._give_back()
        else:
            self._append(entries, retired)
            if self._header.end > 2 * self._index.live_bytes + _SLACK_BYTES:
                # The write has landed. A full disk or damage here is the next call's to report.
                with suppress(OSError, Damage):
                    self._compact()

    def close(self) -> None:
        with self._mutex:
            self._closed = True
            self._reset()
            files.discard_lock(self.path)

    @contextmanager
    def _entered(self) -> Iterator[None]:
        with self._mutex, files.plain_errors(self.path):
            if self._closed:
                raise EngineUnavailable(f"this handle on {self.path} is closed")
            yield

    def _reset(self) -> None:
        self._seen = None
        self._index, self._header = Index(), Header()
        self._unerased = {}

    def _look(self) -> _FileState | None:
        if (file := files.open_regular(self.path)) is None:
            return None
        with file:
            return _state_of(file)

    def _catch_up(self) -> None:
        if (file := files.open_regular(self.path)) is None:
            self._reset()
            return
        with file:
            try:
                if (state := _state_of(file)) != self._seen:
                    self._read(file, state)
            except Damage as damage:
                self._reset()
                self._require_ours(file)
                file.seek(0)
                self._recover(file.read(), damage)

    def _is_ours(self, file: BinaryIO) -> bool:
        file.seek(0)
        return (
            starts_as_a_store(file.read(HEADER_BYTES))
            or files.is_marked(file, self.path)
            or self.path.is_relative_to(os.path.realpath(files.home() / "stores" / "file"))
        )

    def _require_ours(self, file: BinaryIO) -> None:
        if not self._is_ours(file):
            raise InvalidInput(
                f"{self.path} is not a recallcheck store; it was left untouched. "
                "Give a path where there is no file yet, or a directory"
            ) from None

    def _recover(self, data: bytes, damage: Damage) -> None:
        # With nothing lost there is no copy, which would keep what is forgotten later.
        if (original := restored(data, self.path)) is not None:
            self._replace([original])
            self._catch_up()
            return
        aside = files.keep_aside(self.path, data)
        if entries := whole_entries(data):
            self._rewrite(entries)
        else:
            files.remove(self.path)
        left = f"with the {len(entries):,} entries that are whole" if entries else "empty"
        warnings.warn(
            f"{self.path} is damaged: {damage}. "
            f"It was moved to {aside.name}, and the store carries on {left}",
            stacklevel=1,
        )

    def _read(self, file: BinaryIO, state: _FileState) -> None:
        known, self._seen = self._seen is not None, None
        header = parse_header(state.header, self.path)
        changes = None
        if known and header.seal == state.modified and header.end > self._header.end:
            with suppress(Damage):  # a file that was compacted or restored does not continue ours
                changes = read_records(file, self._header, header)
        if changes is None:
            self._reset()
            changes = read_records(file, Header(), header)
            files.mark(self.path)  # a copy has no mark, nor has the file of an earlier release
        self._index.apply(changes)
        self._header, self._unerased, self._seen = header, changes.unerased, state

    def _tidy(self) -> None:
        """Clear what a killed writer left, so that a repeated `forget` leaves no text either."""
        files.discard_draft(self.path)
        if self._seen is not None and (self._unerased or self._seen.size > self._header.end):
            self._seen = None
            with self.path.open("r+b") as file:
                file.seek(self._header.end)
                tail = file.read()
                aside = None if is_torn_or_blank(tail) else files.keep_aside(self.path, tail)
                files.sync(file)  # its commit must be on disk before anything is erased
                _erase(file, self._unerased)
                file.truncate(self._header.end)
                files.sync(file)
            self._catch_up()
            if aside is not None:
                warnings.warn(
                    f"what was appended to {self.path} was moved to {aside.name}. Nothing is lost",
                    stacklevel=1,
                )

    def _append(self, entries: Sequence[bytes], retired: Sequence[int]) -> None:
        table, header, changes = pack_record(self._header, entries, retired)
        header = _sealed(header)
        with self.path.open("r+b") as file:
            file.seek(self._header.end)
            file.writelines([table, *entries])
            files.sync(file)
            # This is the commit. The header lies within one sector, so it is never torn.
            file.seek(0)
            file.write(header.pack())
            files.sync(file)
            _erase(file, {offset: self._index.sizes[offset] for offset in retired})
            if not entries:  # a replaced entry's zeros can wait for the next sync
                files.sync(file)
        self._settle(header, changes)

    def _compact(self) -> None:
        self._seen = None
        with self.path.open("rb") as file:
            live = read_records(file, Header(), self._header).added
        self._rewrite(list(live.values()))

    def _rewrite(self, entries: Sequence[bytes]) -> None:
        table, header, changes = pack_record(Header(borrowed=self._header.borrowed), entries, [])
        header = _sealed(header)
        self._replace([header.pack(), table, *entries])
        self._reset()
        self._settle(header, changes)

    def _replace(self, parts: Sequence[bytes]) -> None:
        files.replace(self.path, parts)
        files.mark(self.path)

    def _give_back(self) -> None:
        if self._header.borrowed:
            files.replace(self.path, [])
        else:
            files.remove(self.path)
        self._reset()

    def _settle(self, header: Header, changes: Changes) -> None:
        with suppress(PermissionError):  # only the owner may; other handles then read it all
            os.utime(self.path, ns=(header.seal, header.seal))
        state = self._look()
        self._index.apply(changes)
        self._header, self._unerased = header, {}
        # What another program wrote meanwhile must not pass for our own write.
        if state and (state.header, state.size) == (header.pack(), header.end):
            self._seen = state


def _sealed(header: Header) -> Header:
    return header._replace(seal=time.time_ns() // 1000 * 1000)  # not every system keeps nanoseconds


def _erase(file: BinaryIO, sizes: Mapping[int, int]) -> None:
    for offset, size in sizes.items():
        file.seek(offset)
        file.write(bytes(size))
