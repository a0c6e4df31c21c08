"""Searches files, and the tables of the SQLite databases among them, for patterns of bytes.

It imports only the standard library, since `places.in_folder` runs it in a process of its own.
"""

import json
import os
import re
import sqlite3
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

MOST_BYTES = 512 << 20  # in one search, runs of zeros aside
_MOST_FILES = 20_000
_CHUNK = 1 << 18
_OVERLAP = 1024  # more than any pattern spans
_ZEROS = bytes(_CHUNK)
_SQLITE, _GZIP = b"SQLite format 3\0", b"\x1f\x8b\x08"
_LOGS = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")  # how SQLite's write-ahead log starts
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"


class Needle(NamedTuple):
    """`start` and then the pattern `rest`. Both are bytes, as Latin-1 so that JSON carries them."""

    label: str
    start: str
    rest: str = ""
    any_case: bool = False  # then `start` is in lower case


class Trace(NamedTuple):
    label: str
    file: str  # empty for a server's table
    table: str = ""  # empty for bytes that no live row explains
    in_sqlite: bool = False


class TooLarge(Exception):
    pass


class Search:
    def __init__(self, needles: Sequence[Needle]) -> None:
        self.needles = needles
        self.traces: set[Trace] = set()
        self.gaps: list[str] = []  # why something was not searched
        self._left = MOST_BYTES

    def labels_in(self, chunks: Iterable[bytes]) -> set[str]:
        found, tail = set[str](), b""
        for chunk in chunks:
            is_blank = chunk == _ZEROS  # as is most of a file that was made ahead at its full size
            self._left -= _OVERLAP if is_blank else len(chunk)
            if self._left < 0:
                raise TooLarge(f"there is more than {MOST_BYTES >> 20} MB to search")
            if is_blank and not any(tail):
                continue
            data = tail + chunk
            lower, tail = data.lower(), data[-_OVERLAP:]
            for label, start, rest, any_case in self.needles:
                within, first = lower if any_case else data, start.encode("latin-1")
                if label not in found and first in within:
                    pattern = re.escape(first) + rest.encode("latin-1")
                    found.update([label] if re.search(pattern, within, re.DOTALL) else [])
        return found

    def table(self, file: str, table: str, rows: Iterable[Iterable[object]]) -> None:
        labels = self.labels_in(_joined(rows))
        self.traces.update(Trace(label, file, table) for label in labels)

    def files(self, files: Iterable[tuple[str, IO[bytes]]], only_tables: bool) -> None:
        """A database is read from a copy, since even a reader writes beside it and takes locks."""
        with tempfile.TemporaryDirectory(prefix="recallcheck-") as folder:
            copies: dict[str, str] = {}
            try:
                for count, (name, file) in enumerate(files):
                    if count == _MOST_FILES:
                        raise TooLarge(f"there are more than {_MOST_FILES:,} files to search")
                    head = file.read(len(_SQLITE))
                    chunks: Iterable[bytes] = chain([head], _chunks_of(file))
                    if head == _SQLITE or head.startswith(_LOGS):
                        database = name if head == _SQLITE else name.removesuffix("-wal")
                        copy = copies.setdefault(database, f"{folder}/{count}")
                        chunks = _copying(chunks, copy if head == _SQLITE else f"{copy}-wal")
                    elif only_tables:
                        continue
                    elif head.startswith(_GZIP):
                        chunks = _unpacked(chunks)
                    labels = self.labels_in(chain([os.fsencode(name)], chunks))
                    self.traces.update(Trace(label, name) for label in labels)
                for name, copy in copies.items():
                    self._database(name, copy)
            except TooLarge as error:
                self.gaps.append(str(error))
                # Their tables were not all read, so a live row could pass for leftover bytes.
                self.traces -= self._unexplained(*copies)

    def _unexplained(self, *databases: str) -> set[Trace]:
        names = {name + end for name in databases for end in ("", "-wal", "-journal")}
        return {t for t in self.traces if t.file in names and not t.table and not t.in_sqlite}

    def _database(self, name: str, copy: str) -> None:
        try:
            with closing(sqlite3.connect(copy)) as database:
                tables = [table for [table] in database.execute(_TABLES)]
                database.text_factory = bytes
                for table in tables:
                    quoted = table.replace('"', '""')
                    self.table(name, table, database.execute(f'SELECT * FROM "{quoted}"'))
        except sqlite3.Error:
            self.gaps.append("a SQLite file's tables could not be read")
            return
        live = {trace.label for trace in self.traces if trace.file == name and trace.table}
        self.traces -= (raw := self._unexplained(name))
        self.traces |= {one._replace(in_sqlite=True) for one in raw if one.label not in live}


def _chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK):
        yield chunk


def _joined(rows: Iterable[Iterable[object]]) -> Iterator[bytes]:
    chunk = bytearray()
    for cell in chain.from_iterable(rows):
        chunk += cell if isinstance(cell, bytes) else str(cell).encode(errors="replace")
        chunk += b"\n"
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _copying(chunks: Iterable[bytes], path: str) -> Iterator[bytes]:
    with Path(path).open("wb") as copy:
        for chunk in chunks:
            copy.write(chunk)
            yield chunk


def _unpacked(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each append to a gzip file is a stream of its own, and the last may be unfinished."""
    stream = zlib.decompressobj(wbits=31)
    with suppress(zlib.error):
        for chunk in chunks:
            while (plain := stream.decompress(chunk, _CHUNK)) or stream.eof:
                yield plain
                chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
                stream = zlib.decompressobj(wbits=31) if stream.eof else stream


def _files_under(root: str, since: float, gaps: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """Plain files alone: a link may lead to anyone's data, and a pipe would block."""

    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):  # what is gone holds nothing
            gaps.append(f"a file could not be read ({error.strerror})")

    for folder, _, names in os.walk(root, onerror=note):
        for path in (Path(folder, name) for name in sorted(names)):
            try:
                about = path.lstat()
                # A database whose log is new may itself be old.
                is_new = about.st_mtime >= since or os.path.lexists(f"{path}-wal")
                if stat.S_ISREG(about.st_mode) and is_new:
                    with path.open("rb") as file:
                        yield path.relative_to(root).as_posix(), file
            except OSError as error:
                note(error)


if __name__ == "__main__":
    given, root, since, only_tables = json.load(sys.stdin)
    search = Search([Needle(*needle) for needle in given])
    search.files(_files_under(root, since, search.gaps), only_tables)
    json.dump([sorted(search.traces), search.gaps], sys.stdout)
