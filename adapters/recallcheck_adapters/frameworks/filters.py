"""Walks a `where`, so that a bridge need only spell each part in its framework's language."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from recallcheck import InvalidInput

RANGES = ("$gt", "$gte", "$lt", "$lte")
COMPARISONS = ("$eq", "$ne", *RANGES)
LISTS_AND_LOGIC = ("$in", "$nin", "$and", "$or")
SIGNS = dict(zip(COMPARISONS, ("==", "!=", ">", ">=", "<", "<="), strict=True))


def is_logic(key: str, value: Any) -> bool:
    """A scalar is an equality, whatever its key."""
    return key in ("$and", "$or", "$not") and isinstance(value, list | tuple | Mapping)


def has_operators(value: Any) -> bool:
    return isinstance(value, Mapping) and any(str(key).startswith("$") for key in value)


def parts_of(key: str, value: Any) -> list[Any]:
    """The filters that `$and`, `$or` or `$not` holds."""
    return [value] if key == "$not" else list(value)


def operators_in(where: Mapping[str, Any]) -> Iterator[str]:
    for key, value in where.items():
        if is_logic(key, value):
            yield key
            for part in parts_of(key, value):
                yield from operators_in(part)
        elif has_operators(value):
            yield from value


def not_empty(where: Mapping[str, Any]) -> Mapping[str, Any]:
    """For a delete. Joined to the user's condition, it would be the bridge that asked for all."""
    if not where:
        raise InvalidInput("where must not be empty")
    return where


@dataclass(frozen=True)
class Language:
    condition: Callable[[str, str, Any], Any]  # from a key, an operator and its value
    group: Callable[[str, list[Any]], Any]  # from $and, $or or $not, and its parts

    def all_of(self, *wheres: Mapping[str, Any]) -> Any:
        parts = [part for where in wheres for pair in where.items() for part in self._parts(*pair)]
        return parts[0] if len(parts) == 1 else self.group("$and", parts)

    def _parts(self, key: str, value: Any) -> list[Any]:
        if is_logic(key, value):
            return [self.group(key, list(map(self.all_of, parts_of(key, value))))]
        asked = value if has_operators(value) else {"$eq": value}
        return [self.condition(key, operator, operand) for operator, operand in asked.items()]
