"""Reads a lazy answer to its end, so that the store's work falls within the time of its call."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Set
from functools import partial
from itertools import islice
from typing import Any

from recallcheck.model.values import Page

__tracebackhide__ = True

_MOST_ITEMS = 50_000  # more than any check writes, or `compare` asks for


class EndlessAnswer(RuntimeError):
    def __init__(self, *_: object) -> None:
        super().__init__(f"the answer does not end: it has over {_MOST_ITEMS:,} items")


def drained(answer: Any, call: Callable[[Callable[[], Any]], Any]) -> Any:
    """A list, or a page of one. `call` runs a function where the store's own code runs."""
    memories: Any = getattr(answer, "memories", None)
    if _is_lazy(memories):
        return Page(call(partial(_listed, memories)), answer.next_cursor)
    return call(partial(_listed, answer)) if memories is None and _is_lazy(answer) else answer


def with_its_items(answer: Any, call: Callable[[Callable[[], Any]], Any]) -> list[Any]:
    """An answer of any shape, beside all that it or its `memories` gives when iterated."""
    parts: list[Any] = [answer, getattr(answer, "memories", None)]
    return [answer, *(call(partial(_listed, part)) for part in parts if _is_lazy(part))]


def _is_lazy(answer: object) -> bool:
    is_whole = isinstance(answer, list | tuple | str | bytes | Mapping | Set)
    return not is_whole and isinstance(answer, Iterable | AsyncIterable)


def _listed(items: Iterable[Any] | AsyncIterable[Any]) -> list[Any] | Awaitable[list[Any]]:
    if not isinstance(items, Iterable):
        return _awaited(items)
    if len(found := list(islice(items, _MOST_ITEMS + 1))) > _MOST_ITEMS:
        raise EndlessAnswer
    return found


async def _awaited(items: AsyncIterable[Any]) -> list[Any]:
    found = []
    async for item in items:
        found.append(item)
        if len(found) > _MOST_ITEMS:
            raise EndlessAnswer
    return found
