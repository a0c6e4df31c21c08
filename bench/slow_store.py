"""A sound store that takes 10 ms for each memory that it writes, and for each other call.

It has the whole of `MemoryStore` and uses public names alone, so any release can check it.
"""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from recallcheck import Memory, StoreEnv, Traits, open_store

_SECONDS = 0.01


def _wait(units: int = 1) -> None:
    time.sleep(_SECONDS * units)


class SlowStore:
    traits = Traits(metrics=("cosine", "dot", "l2"))

    def __init__(self, env: StoreEnv) -> None:
        stack, path = ExitStack(), str(env.directory / "store")
        options: dict[str, Any] = {"embedder": env.embedder, "clock": env.clock}
        opening = open_store("file", url=path, name=env.name, metric=env.metric, **options)
        self._store, self.close = stack.enter_context(opening), stack.close

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        _wait()
        return getattr(self._store, method)(*arguments, **keywords)

    def insert_batch(self, memories: Iterable[Memory]) -> None:
        batch = list(memories)
        self._store.insert_batch(batch)
        _wait(len(batch))

    def recall_page(self, user_id: str, page: int, page_size: int, sort_order: str = "desc") -> Any:
        return self._call("recall_page", user_id, page, page_size, sort_order)

    def recall_after(self, user_id: str, cursor: Any, size: int, sort_order: str = "desc") -> Any:
        return self._call("recall_after", user_id, cursor, size, sort_order)

    def search(
        self,
        user_id: str,
        query: str,
        top_k: int = 3,
        min_score: float | None = None,
        *,
        offset: int = 0,
        where: Any = None,
        half_life: float | None = None,
    ) -> Any:
        narrower = {"offset": offset, "where": where, "half_life": half_life}
        return self._call("search", user_id, query, top_k, min_score, **narrower)

    def forget(self, user_id: str, memory_ids: Iterable[str]) -> None:
        self._call("forget", user_id, memory_ids)

    def forget_user(self, user_id: str) -> None:
        self._call("forget_user", user_id)

    def save(self, user_id: str, key: str, value: Any) -> None:
        self._call("save", user_id, key, value)

    def load(self, user_id: str, key: str) -> Any:
        return self._call("load", user_id, key)

    def get(self, user_id: str, key: str) -> Any:
        return self._call("get", user_id, key)

    def put(
        self,
        user_id: str,
        key: str,
        value: Any,
        expected_version: int | None = None,
        ttl: float | None = None,
    ) -> Any:
        return self._call("put", user_id, key, value, expected_version, ttl)

    def delete(self, user_id: str, key: str) -> None:
        self._call("delete", user_id, key)

    def keys(self, user_id: str) -> Any:
        return self._call("keys", user_id)


class SlowLeakyStore(SlowStore):
    """Its search takes the user Ann for ann. Few checks meet that, so the rest run to their end."""

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        user, *rest = arguments
        folds = method == "search" and isinstance(user, str)
        return super()._call(method, user.lower() if folds else user, *rest, **keywords)
