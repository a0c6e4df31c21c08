"""The whole protocol, routed through one method, for stores that wrap another."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime
from typing import Any, cast

from recallcheck.model import validation as valid
from recallcheck.model.errors import AccessDenied, InvalidInput
from recallcheck.model.protocol import MemoryStore, ScopableStore, SortOrder, Where
from recallcheck.model.values import Entry, Hit, Memory, Page


def given(**keywords: Any) -> dict[str, Any]:
    """Those that are not None: a plain `MemoryStore` does not take them at all."""
    return {name: value for name, value in keywords.items() if value is not None}


class Forwarding(ABC):
    @abstractmethod
    def _call(self, method: str, first: Any, *rest: Any, **keywords: Any) -> Any:
        """`first` is the memories for `insert_batch`, and the user's id for every other method."""

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        # A store that assigns its own ids returns them.
        return cast(None, self._call("insert_batch", memories))

    def recall_page(
        self,
        user_id: str,
        page: int,
        page_size: int,
        sort_order: SortOrder = "desc",
        *,
        where: Where | None = None,
    ) -> list[Memory]:
        arguments = user_id, page, page_size, sort_order
        return cast(list[Memory], self._call("recall_page", *arguments, **given(where=where)))

    def recall_after(
        self,
        user_id: str,
        cursor: str | None,
        page_size: int,
        sort_order: SortOrder = "desc",
        *,
        where: Where | None = None,
    ) -> Page:
        arguments = user_id, cursor, page_size, sort_order
        return cast(Page, self._call("recall_after", *arguments, **given(where=where)))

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
        keywords = {"offset": offset, "where": where, "half_life": half_life}
        keywords |= given(session_id=session_id, since=since, until=until)
        return cast(list[Hit], self._call("search", user_id, query, top_k, min_score, **keywords))

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> bool:
        return cast(bool, self._call("update", user_id, memory_id, content, metadata))

    def forget_where(self, user_id: str, where: Where) -> None:
        self._call("forget_where", user_id, where)

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        self._call("forget", user_id, memory_ids)

    def forget_user(self, user_id: str) -> None:
        self._call("forget_user", user_id)

    def save(self, user_id: str, key: str, value: Any) -> None:
        self._call("save", user_id, key, value)

    def load(self, user_id: str, key: str) -> Any:
        return self._call("load", user_id, key)

    def get(self, user_id: str, key: str) -> Entry | None:
        return cast(Entry | None, self._call("get", user_id, key))

    def put(
        self,
        user_id: str,
        key: str,
        value: Any,
        expected_version: int | None = None,
        ttl: float | None = None,
    ) -> int:
        return cast(int, self._call("put", user_id, key, value, expected_version, ttl))

    def delete(self, user_id: str, key: str) -> None:
        self._call("delete", user_id, key)

    def keys(self, user_id: str) -> list[str]:
        return cast(list[str], self._call("keys", user_id))


METHODS = tuple(name for name in vars(Forwarding) if not name.startswith("_"))
# A layer has these two in place of the protocol, and each may name any of these scopes.
LAYER_METHODS, SCOPES = ("remember", "recall"), ("agent_id", "session_id", "app_id")
ALL_METHODS = (*METHODS, *LAYER_METHODS)


class ScopedStore(Forwarding):
    """`for_user`: a handle that reaches one user's data and no one else's."""

    def __init__(self, store: MemoryStore, user_id: str) -> None:
        self._store = store
        self._user = valid.identifier(user_id, "user_id")

    def for_user(self, user_id: str) -> ScopableStore:
        self._admit(user_id, "user_id")
        return self

    def _call(self, method: str, first: Any, *rest: Any, **keywords: Any) -> Any:
        if method == "insert_batch":
            # Read once, so that the store gets exactly what was checked.
            first = valid.batch(first, "memories")
            for index, memory in enumerate(first):
                field = f"memories[{index}]"
                if not isinstance(memory, Memory):
                    raise InvalidInput(f"{field} must be a Memory, not {type(memory).__name__}")
                self._admit(memory.user_id, f"{field}.user_id")
        else:
            self._admit(first, "user_id")
        return getattr(self._store, method)(first, *rest, **keywords)

    def _admit(self, user_id: str, field: str) -> None:
        if valid.identifier(user_id, field) != self._user:
            raise AccessDenied(
                f"{field} is {user_id!r:.80}, but this handle is for {self._user.decode()!r:.80}"
            )
