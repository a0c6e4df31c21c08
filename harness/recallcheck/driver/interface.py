"""The few row operations that an engine provides. Everything else is written once, above them."""

from abc import ABC, abstractmethod
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from recallcheck.model.errors import Unsupported
from recallcheck.model.filters import EVERYTHING, Condition, Group
from recallcheck.model.protocol import Scalar, Vector

NO_FIELDS: Mapping[str, Any] = MappingProxyType({})
TEMPORARY_PREFIX = "recallcheck_tmp_"


@dataclass(frozen=True)
class Collection:
    """A table or collection. The normalized view's is searched exactly, the native by its index."""

    name: str
    dim: int
    metric: str
    view: str
    # A user's own index and search parameters, as `Tuning.parameters` names them.
    settings: Mapping[str, int | str] = field(default_factory=dict, hash=False)
    # Under `Abilities.second_vector`: another indexed vector field comes before the searched one,
    # and holds the opposite of each row's vector.
    second_vector: bool = False

    @property
    def exact(self) -> bool:
        return self.view == "normalized"

    @property
    def temporary(self) -> bool:
        """It is dropped when its run ends."""
        return self.name.startswith(TEMPORARY_PREFIX)


class Row(NamedTuple):
    """What an engine stores under `(owner, key)`."""

    owner: bytes
    key: bytes
    micros: int
    text: str
    session: str = "null"  # JSON, since not every engine has a null
    stamp: str = ""  # differs on every write
    fields: Mapping[str, Any] = NO_FIELDS  # what `where` is matched against
    # A normalized memory's own vector as little-endian float32, which must come back to the bit.
    # `ordered` may leave it out.
    vector: bytes = b""

    @property
    def body(self) -> str:
        """The vector and the text as one text, for an engine that alters the vectors it keeps."""
        return b2a_base64(self.vector, newline=False).decode() + self.text

    @staticmethod
    def split_body(body: str, exact: bool) -> tuple[str, bytes]:
        """The text and the vector. In an exact collection the text is a JSON object."""
        if not exact:
            return body, b""
        start = body.index("{")
        return body[start:], a2b_base64(body[:start])


class Point(NamedTuple):
    """A row on its way in, with the vector for the engine to search by, and to alter if it will."""

    row: Row
    vector: Vector
    length: float


class SortKey(NamedTuple):
    """Enough of a row to order it. Stubs sort in timeline order."""

    micros: int
    key: bytes


class Position(NamedTuple):
    """Where a walk stopped. `seen` holds the keys already given at `micros` (native view only)."""

    micros: int
    key: bytes
    seen: tuple[bytes, ...] = ()
    span: int = 0  # the microseconds that the last page covered: a hint of where the next one ends


@dataclass(frozen=True)
class Selection:
    """Some of an owner's rows: `fields` match `where`, and since <= micros < until."""

    where: Group = EVERYTHING  # always an `$and`
    session: str | None = None  # as `Row.session` has it
    since: int | None = None
    until: int | None = None


@dataclass(frozen=True)
class Nearest:
    """One nearest-neighbour call. `min_score` is in the protocol's units."""

    owner: bytes
    vector: Vector
    limit: int
    offset: int = 0
    selection: Selection = Selection()
    min_score: float | None = None

    @property
    def where(self) -> Mapping[str, Scalar]:
        """The selection's equalities: all that a driver with no `Abilities.filters` must heed."""
        parts = (part for part in self.selection.where.parts if isinstance(part, Condition))
        return {part.key: part.value for part in parts if part.operator == "$eq"}


@dataclass(frozen=True)
class Hybrid:
    """One search for each vector, each `depth` rows deep, fused by reciprocal rank."""

    owner: bytes
    vectors: Sequence[Vector]
    depth: int
    limit: int
    offset: int = 0
    selection: Selection = Selection()
    # These two are not asked of an engine that lacks `fused_filter`.
    filters_once: bool = False  # the owner and the selection go on the query, not on each search
    min_score: float | None = None  # of the fused score


@dataclass(frozen=True)
class Abilities:
    """A driver's limits."""

    exact_search: bool = False  # `nearest` compares every row of an exact collection
    score_slack: float = 0.0  # `nearest` may misorder scores this close, with l2's squared
    exact_order: bool = False  # `ordered` follows (micros, key) to the letter
    keeps_vectors: bool = False  # it searches by `Row.vector` itself, whatever its length
    parallel_writes: bool = False  # two writes at once are done sooner than one after the other
    nested_fields: bool = True  # `Row.fields` may hold None, lists and objects
    slow_to_open: bool = False  # a new collection needs seconds in the background before use
    silent_swap: bool = False  # `swap` returns None: the engine does not say whether it wrote
    conditional_delete: bool = False  # it has `delete_unchanged`, and `swap` too
    # The operators that it translates. With any, it heeds a whole `Selection`, and has
    # `ordered_where`, `delete_where` and `patch` unless it lacks them.
    filters: tuple[str, ...] = ()
    # Reasons by feature: recall_page, recall_after, min_score, offset, swap, index, update,
    # forget_where, timeline_where, session_id, since, until, hybrid, fused_filter, and deep_pages
    # for an engine whose numbered pages end at row 16,384.
    lacks: Mapping[str, str] = field(default_factory=dict)
    # Its rows are stored and filtered as under `exact_search`, which another handle may have.
    always_tagged: bool = False
    second_vector: bool = False  # it heeds `Collection.second_vector`

    @property
    def tagged(self) -> bool:
        """Whether a normalized row's `fields` stand for its metadata, for the engine to filter."""
        return self.exact_search or self.always_tagged


class Unit(StrEnum):
    """What the number is that an engine gives with a hit, and takes as a threshold."""

    COSINE = "cosine similarity"
    COSINE_DISTANCE = "cosine distance"
    DOT = "inner product"
    NEGATIVE_DOT = "negative inner product"
    DOT_DISTANCE = "1 - inner product"
    DISTANCE = "Euclidean distance"
    NEGATIVE_DISTANCE = "negative Euclidean distance"
    SQUARED_DISTANCE = "squared Euclidean distance"


SCORE_UNITS = {"cosine": Unit.COSINE, "dot": Unit.DOT, "l2": Unit.NEGATIVE_DISTANCE}  # of `Hit`


@dataclass(frozen=True)
class Parameter:
    """An index or search parameter: one of `choices`, or without them a whole number."""

    choices: Sequence[str] = ()
    indexes: Sequence[str] = ()  # the values of the parameter `index` that it suits; none for all
    default: int | str | None = None  # the native view's, where it does not leave it to the engine


@dataclass(frozen=True)
class Tuning:
    """What a user may set on an engine's native view."""

    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    reimplementation: bool = False  # it copies a server's API, and says nothing of that server


class IndexUse(NamedTuple):
    """Whether a vector index serves any of some calls (None: no telling), and how that is known."""

    used: bool | None
    evidence: str


class Driver(ABC):
    """One collection. Methods are thread-safe, and a write shows in the very next read."""

    collection: Collection
    abilities: Abilities
    _rows_a_turn = 1000  # of a large write that two threads share

    @abstractmethod
    def upsert(self, points: Sequence[Point]) -> None: ...

    def _upsert_stream(self, points: Iterator[Point]) -> None:
        """`upsert` of one turn's rows, which are encoded as they are asked for."""
        self.upsert(list(points))

    @abstractmethod
    def delete(self, owner: bytes, keys: Sequence[bytes]) -> None: ...

    @abstractmethod
    def delete_owner(self, owner: bytes) -> None: ...

    @abstractmethod
    def listing(self, owner: bytes, longer_than: float | None = None) -> list[SortKey]:
        """All of the owner's rows, or those with a vector longer than this, in any order."""

    def listing_between(self, owner: bytes, first: int, last: int) -> list[SortKey]:
        """At least the rows with first <= micros <= last. A driver narrows it to save traffic."""
        return self.listing(owner)

    def listing_where(self, owner: bytes, selection: Selection) -> list[SortKey]:
        """At least the selected rows. A driver narrows it to save traffic."""
        if selection.since is None or selection.until is None:
            return self.listing(owner)
        return self.listing_between(owner, selection.since, selection.until)

    @abstractmethod
    def fetch(self, owner: bytes, keys: Sequence[bytes]) -> list[Row]:
        """Those of up to 1,000 rows that exist, in any order."""

    def nearest(self, request: Nearest) -> list[tuple[Row, float]]:
        """Rows in the engine's order, with its scores converted to the protocol's units."""
        raise Unsupported("this engine has no vector search")

    def nearest_of_all(self, vector: Vector, limit: int) -> list[tuple[Row, float]]:
        """`nearest` with no filter at all, not even the owner's."""
        raise Unsupported("this driver has no search without a filter")

    def fused(self, request: Hybrid) -> list[tuple[Row, float]]:
        """The engine's own hybrid query, with its fused scores as they are."""
        raise Unsupported("this driver has no hybrid query")

    def scan(self, owner: bytes | None, page_size: int) -> Iterator[Row]:
        """An owner's rows, or all, by the engine's own iterator, scroll or cursor."""
        raise Unsupported("this driver has no iterator")

    def containing(self, owner: bytes, part: str) -> list[Row]:
        """An owner's rows whose text has just these characters in it, by the engine's filter."""
        raise Unsupported("this driver has no filter on text")

    def ordered(
        self, owner: bytes, descending: bool, limit: int, offset: int, after: Position | None
    ) -> list[Row]:
        """Rows by time, as the engine orders and pages them."""
        raise Unsupported(self.abilities.lacks["recall_page"])

    def ordered_where(
        self,
        owner: bytes,
        descending: bool,
        limit: int,
        offset: int,
        after: Position | None,
        where: Group,
    ) -> list[Row]:
        """`ordered`, of the rows whose fields match."""
        raise Unsupported("this engine cannot filter ordered rows")

    def delete_where(self, owner: bytes, where: Group) -> None:
        """The engine's own delete by filter."""
        raise Unsupported("this engine has no delete by filter")

    def patch(
        self,
        owner: bytes,
        key: bytes,
        content: tuple[str, Vector] | None,
        fields: Mapping[str, Any],
    ) -> None:
        """The engine's own partial update of a native row: a new text and vector, and some keys."""
        raise Unsupported("this engine has no partial update")

    def swap(self, point: Point, expected_stamp: str | None) -> bool | None:
        """Atomically write the row if its stamp is the expected one (None: if it is absent).

        Returns whether it was written, or None under `Abilities.silent_swap`.
        """
        raise Unsupported(self.abilities.lacks["swap"])

    def delete_unchanged(self, owner: bytes, stamps: Mapping[bytes, str]) -> int:
        """Remove each of up to 1,000 keys, atomically if it has its stamp. Returns how many."""
        raise Unsupported("this driver has no conditional delete")

    def owners_of_expired(self, now: int) -> list[bytes]:
        """Those with a fact whose `micros` is at most `now`, if the driver knows at no cost."""
        return []

    def build_index(self, usual: Nearest, rows: int) -> str:
        """Wait until the vector index covers all rows and would serve this call. Says how it knows.

        On an exact collection that proves that its search stays exact beside an index.
        """
        raise Unsupported(self.abilities.lacks["index"])

    def settle(self, requests: Sequence[Nearest], rows: int) -> IndexUse:
        """Finish indexing after a load. Unlike `build_index`, it presses no index to serve."""
        return IndexUse(None, "the driver does not say")


class RevisionDriver(Driver):
    """A driver for which these three are much cheaper than reading rows, so rows are cached."""

    @abstractmethod
    def revision(self, owner: bytes) -> str | None:
        """A text that is new once any memory of the owner's was written. None promises nothing.

        It never changes before the write shows. A delete may leave it as it was.
        """

    @abstractmethod
    def keys(self, owner: bytes) -> list[bytes]: ...

    @abstractmethod
    def stamped(self, owner: bytes, stamps: Sequence[str]) -> list[bytes]:
        """The keys of the owner's rows that have one of these stamps."""

    def few(self, owner: bytes, most: int) -> list[Row] | None:
        """All of the owner's rows by one request, or None if there may be more than `most`."""
        return None


class Connection(ABC):
    """One client. Its calls raise EngineUnavailable or EngineRefused, never the client's errors."""

    abilities: Abilities
    tuning = Tuning()

    @abstractmethod
    def identify(self) -> tuple[str, str | None]:
        """The product's name and version, by a real request. This is the readiness probe."""

    @abstractmethod
    def label(self, name: str) -> str | None:
        """The label that a collection was created with: "" if it has none, None if it is absent."""

    @abstractmethod
    def create(self, collection: Collection, label: str) -> None: ...

    @abstractmethod
    def driver(self, collection: Collection) -> Driver:
        """A driver for a collection that exists."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Remove a collection, if it exists."""

    @abstractmethod
    def close(self) -> None: ...
