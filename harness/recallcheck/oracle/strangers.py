"""Evidence quotes only what the run wrote. A stranger's row is counted, and never shown."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from recallcheck.model.values import Entry, Hit, Memory, Page
from recallcheck.oracle.reference import Reference
from recallcheck.oracle.steps import Step

STRANGER = "(a stranger)"
_HIDDEN = "(not written by this run)"
_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


class Strangers:
    """Replaces what a store returns and was never sent, before anything can quote it.

    What comes back changed under a key of ours is shown, since the change is the finding. That
    does not hold where the store's data is `shared`, and a real row may have the same key.
    """

    def __init__(self, shared: bool) -> None:
        self._shared = shared
        self._sent: set[str] = set()  # users, ids, keys and texts
        self._stand_ins: dict[str, str] = {}

    def note(self, memories: Iterable[Memory], arguments: Iterable[object]) -> None:
        for memory in memories:
            if isinstance(memory, Memory):
                self._add([memory.user_id, memory.memory_id, memory.content])
        self._add(arguments)

    def _add(self, values: Iterable[object]) -> None:
        self._sent.update(value for value in values if isinstance(value, str))

    def hidden(self, call: Step, returned: Any, reference: Reference) -> Any:
        method, arguments = call.action, call.arguments
        if method in ("search", "recall_page") and isinstance(returned, list | tuple):
            return [self._row(one) for one in returned]
        if method == "recall_after" and isinstance(getattr(returned, "memories", 0), list | tuple):
            rows = [self._row(one) for one in returned.memories]
            return Page(rows, returned.next_cursor) if hasattr(returned, "next_cursor") else rows
        if method == "keys" and isinstance(returned, list | tuple):
            may_be_changed = not self._shared and len(returned) == len(reference.keys(arguments[0]))
            return returned if may_be_changed else [self._name(key) for key in returned]
        if method in ("get", "load") and returned is not None:
            return self._fact(method, arguments, returned, reference)
        return returned

    def _is_ours(self, value: object) -> bool:
        return isinstance(value, str) and value in self._sent

    def _name(self, value: object) -> object:
        if self._is_ours(value) or not isinstance(value, str):
            return value
        return self._stand_ins.setdefault(value, f"stranger{len(self._stand_ins) + 1}")

    def _row(self, found: Any) -> Any:
        memory = getattr(found, "memory", found)
        if not hasattr(memory, "content") or self._is_ours(memory.content):
            return found
        user, one = getattr(memory, "user_id", None), getattr(memory, "memory_id", None)
        if self._is_ours(user) and self._is_ours(one) and not self._shared:
            return found
        stand_in = Memory(
            user_id=str(user) if self._is_ours(user) else STRANGER,
            memory_id=str(self._name(str(one))),
            content=_HIDDEN,
            created_at=_NO_TIME,
        )
        return stand_in if memory is found else Hit(stand_in, getattr(found, "score", 0))

    def _fact(self, method: str, arguments: Any, returned: Any, reference: Reference) -> Any:
        value = getattr(returned, "value", returned) if method == "get" else returned
        is_ours = any(value == written for *_, written in reference.facts_written)
        if is_ours or (not self._shared and reference.get(*arguments[:2]) is not None):
            return returned
        return _HIDDEN if value is returned else Entry(_HIDDEN, getattr(returned, "version", 0))


def shape_of(returned: object) -> str:
    """For an answer that cannot be read, and so may hold anyone's data."""
    if isinstance(returned, list | tuple) and returned:
        kinds = " and ".join(sorted({type(one).__name__ for one in returned}))
        return f"a {type(returned).__name__} of {len(returned):,} {kinds}"
    is_plain = returned is None or isinstance(returned, int | float | list | tuple)
    return repr(returned) if is_plain else f"a {type(returned).__name__}"
