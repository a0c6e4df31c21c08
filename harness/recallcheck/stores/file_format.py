"""The bytes of a store file, format 1.

Integers are little-endian, and a digest is 8 bytes of BLAKE2b. The header takes 52 bytes: the line
`recallcheck-file 1`, with which every format starts under its own number, then the fields of
`Header` (8, 8, 8 and 1 bytes), then a digest of all that. Records follow, one for each write:

    4           MARK
    4 + 4       the numbers of entries retired and added
    8 each      the offsets of the retired entries
    4 + 4 each  the sizes and CRC-32s of the added entries
    8           a digest of the previous record's digest (zeros for the first) and the above
    the rest    the added entries

An entry is UTF-8: a JSON array, a line feed, and text. `[collection]` precedes a collection's
label. `[collection, owner, key, microseconds, session, stamp, vector length]` precedes a row's
body, which codec.py describes.

A writer appends its record and syncs, commits by rewriting the header and syncing again, and then
zeroes the retired entries. A record's digest covers the entries' checksums and not their bytes, so
an entry can be zeroed where it lies. Once the file passes twice its live size plus 1 MiB, it is
rewritten as `PATH.recallcheck-draft` and renamed into place.
"""

import codecs
import hashlib
import re
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from recallcheck.model.errors import InvalidInput

FORMAT = 1

_FIRST_LINE = b"recallcheck-file %d\n" % FORMAT
_DIGEST_BYTES = 8
_HEADER = struct.Struct(f"<Q{_DIGEST_BYTES}sq?")
MARK = b"\x1eREC"
_COUNTS = struct.Struct("<4sII")
_RETIRED = struct.Struct("<Q")
_ADDED = struct.Struct("<II")

HEADER_BYTES = len(_FIRST_LINE) + _HEADER.size + _DIGEST_BYTES


class Damage(Exception):
    """The bytes are not what was written. The message says how."""


class Header(NamedTuple):
    """The default is that of a file with no records."""

    end: int = HEADER_BYTES  # where the last committed record ends
    chain: bytes = bytes(_DIGEST_BYTES)  # that record's checksum, which covers those before it
    seal: int = 0  # the modification time that the last writer gave the file, in nanoseconds
    borrowed: bool = False  # the user made the file, so it is emptied and never removed

    def pack(self) -> bytes:
        body = _FIRST_LINE + _HEADER.pack(*self)
        return body + _digest(body)


@dataclass
class Changes:
    """What a run of records comes to. Entries go by their offset in the file."""

    added: dict[int, bytes] = field(default_factory=dict)
    retired: list[int] = field(default_factory=list)  # of those from before the run
    unerased: dict[int, int] = field(default_factory=dict)  # sizes of what a killed writer left


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()


def starts_as_a_store(data: bytes) -> bool:
    first_line = rb"recallcheck-file \d+[\r\n]"
    return re.match(first_line, data.removeprefix(codecs.BOM_UTF8)) is not None


def is_torn_or_blank(tail: bytes) -> bool:
    """Past the last record, a killed writer leaves the start of one, and a power cut zeros."""
    return MARK.startswith(tail[: len(MARK)].rstrip(b"\0")) or tail.isspace()


def table_line(entry: bytes) -> bytes:
    return _ADDED.pack(len(entry), zlib.crc32(entry))


def parse_header(data: bytes, path: Path) -> Header:
    line = re.match(rb"recallcheck-file (\d+)\r?\n", data)
    if line is None:
        raise Damage("it does not start as a store file does" if data else "it is empty")
    if int(line[1]) > FORMAT:
        raise InvalidInput(
            f"{path} has format {int(line[1])}, and this release reads format {FORMAT}; "
            "upgrade recallcheck to open it. It was left untouched"
        )
    if len(data) < HEADER_BYTES:
        raise Damage("it is cut short in its header")
    header = Header(*_HEADER.unpack_from(data, len(_FIRST_LINE)))
    if header.pack() != data:
        raise Damage("its header fails its checksum")
    return header


def pack_record(
    after: Header, entries: Sequence[bytes], retired: Sequence[int]
) -> tuple[bytes, Header, Changes]:
    """The record's table, which the entries follow; the header that commits it; and its effect."""
    table = b"".join(
        [
            _COUNTS.pack(MARK, len(retired), len(entries)),
            *map(_RETIRED.pack, retired),
            *map(table_line, entries),
        ]
    )
    chain = _digest(after.chain + table)
    changes, offset = Changes(retired=list(retired)), after.end + len(table) + len(chain)
    for entry in entries:
        changes.added[offset] = entry
        offset += len(entry)
    return table + chain, after._replace(end=offset, chain=chain), changes


def read_records(file: BinaryIO, since: Header, until: Header) -> Changes:
    """Read and verify the records that were committed between two headers."""

    def take(size: int) -> bytes:
        if file.tell() + size > until.end:
            raise Damage(f"the record at byte {start:,} runs past the end")
        if len(data := file.read(size)) < size:
            raise Damage("it is cut short")
        return data

    changes, chain = Changes(), since.chain
    checksums: dict[int, int] = {}
    file.seek(since.end)
    while (start := file.tell()) < until.end:
        counts = take(_COUNTS.size)
        _, retired_count, added_count = _COUNTS.unpack(counts)
        retired, added = take(retired_count * _RETIRED.size), take(added_count * _ADDED.size)
        chain = _digest(chain + counts + retired + added)
        if take(_DIGEST_BYTES) != chain:
            raise Damage(f"the record at byte {start:,} fails its checksum")
        # A writer erases after it commits, so only the last record's erasing can be unfinished.
        if changes.unerased:
            raise Damage(f"the erased entry at byte {min(changes.unerased):,} is not blank")
        for (offset,) in _RETIRED.iter_unpack(retired):
            if (entry := changes.added.pop(offset, None)) is None:
                changes.retired.append(offset)
            elif entry.count(0) < len(entry):
                changes.unerased[offset] = len(entry)
        for size, checksum in _ADDED.iter_unpack(added):
            offset = file.tell()
            changes.added[offset], checksums[offset] = take(size), checksum
    if chain != until.chain:
        raise Damage("its header does not match its records")
    for offset, entry in changes.added.items():
        if zlib.crc32(entry) != checksums[offset]:
            raise Damage(f"the entry at byte {offset:,} fails its checksum")
    return changes
