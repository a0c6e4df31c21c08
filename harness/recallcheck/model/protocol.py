"""The store protocol, and the parts of it that some callers make do with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from recallcheck.model.values import Entry, Hit, Memory, Page

Vector: TypeAlias = NDArray[np.float32]
Clock: TypeAlias = Callable[[], datetime]
Scalar: TypeAlias = str | int | float | bool | None
Where: TypeAlias = Mapping[str, Any]
SortOrder: TypeAlias = Literal["asc", "desc"]

METRICS = ("cosine", "dot", "l2")


class Embedder(Protocol):
    @property
    def dim(self) -> int: ...

    def embed(self, text: str) -> Vector: ...

    def embed_batch(self, texts: Sequence[str]) -> Vector | Sequence[Vector]: ...


class NamedEmbedder(Embedder, Protocol):
    @property
    def model(self) -> str: ...


class Writable(Protocol):
    def insert_batch(self, memories: Iterable[Memory]) -> None:
        """Write memories. A known key is replaced whole; in one batch the last wins."""


class Search(Writable, Protocol):
    def search(
        self,
        user_id: str,
        query: str,
        top_k: int = 3,
        min_score: float | None = None,
        *,
        offset: int = 0,
        where: Mapping[str, Scalar] | None = None,
        half_life: float | None = None,
    ) -> list[Hit]:
        """The best matches, by score descending and then `memory_id` ascending."""


class Versions(Protocol):
    def get(self, user_id: str, key: str) -> Entry | None:
        """A fact with its version, or None when it is absent or has expired."""

    def put(
        self,
        user_id: str,
        key: str,
        value: Any,
        expected_version: int | None = None,
        ttl: float | None = None,
    ) -> int:
        """Set a fact and return its new version. `expected_version=0` means "must not exist"."""

    def delete(self, user_id: str, key: str) -> None:
        """Remove a fact. An absent one is ignored."""

    def keys(self, user_id: str) -> list[str]:
        """The user's live fact keys, sorted by code point."""


@runtime_checkable
class MemoryStore(Search, Versions, Protocol):
    """An agent's long-term memory."""

    def recall_page(
        self, user_id: str, page: int, page_size: int, sort_order: SortOrder = "desc"
    ) -> list[Memory]:
        """One page, counted from 1, in `(created_at, memory_id)` order."""

    def recall_after(
        self, user_id: str, cursor: str | None, page_size: int, sort_order: SortOrder = "desc"
    ) -> Page:
        """The page after `cursor`. Unlike page numbers, a walk is safe while others write."""

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        """Remove these memories. Absent ones are ignored."""

    def forget_user(self, user_id: str) -> None:
        """Remove all of a user's memories and facts."""

    def save(self, user_id: str, key: str, value: Any) -> None:
        """Set a fact, as an unconditional `put` does."""

    def load(self, user_id: str, key: str) -> Any:
        """A fact's value, or None when it is absent."""


class Filters(Protocol):
    """The reads of `MemoryStore`, with operators in `where`, a session and a time window."""

    def search(
        self,
        user_id: str,
        query: str,
        top_k: int = 3,
        min_score: float | None = None,
        *,
        offset: int = 0,
        where: Where | None = None,
        half_life: float | None = None,
        session_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Hit]:
        """The best matches among the memories with `since <= created_at < until`."""

    def recall_page(
        self,
        user_id: str,
        page: int,
        page_size: int,
        sort_order: SortOrder = "desc",
        *,
        where: Where | None = None,
    ) -> list[Memory]:
        """One page of the memories that match."""

    def recall_after(
        self,
        user_id: str,
        cursor: str | None,
        page_size: int,
        sort_order: SortOrder = "desc",
        *,
        where: Where | None = None,
    ) -> Page:
        """The next page of the memories that match."""


class Edits(Protocol):
    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> bool:
        """Replace the content and merge the metadata's keys. Returns whether it existed."""

    def forget_where(self, user_id: str, where: Where) -> None:
        """Remove the memories that match. An empty filter is refused."""


class ScopableStore(Filters, Edits, MemoryStore, Protocol):
    """What `open_store` gives. A user's own store need only be a `MemoryStore`."""

    def for_user(self, user_id: str) -> "ScopableStore":
        """A handle with the same methods, which raises AccessDenied for any other user."""
