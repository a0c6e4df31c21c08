"""What a filter asks of a store, and where filter languages disagree about it in good faith."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from recallcheck.oracle.reference import ORDERS, is_logic, passes

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def tests_of(where: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each key with its operator and operand. `$and`, `$or` and `$not` come with no key."""
    for key, condition in where.items():
        if is_logic(key, condition):
            yield "", key, None
            for part in [condition] if isinstance(condition, dict) else condition:
                yield from tests_of(part) if isinstance(part, dict) else ()
        elif isinstance(condition, dict):
            yield from ((key, operator, wanted) for operator, wanted in condition.items())
        else:
            yield key, "", condition


def operators_of(where: Mapping[str, Any]) -> set[str]:
    """A bare value needs none, so it is all that a store with no declared `filters` is asked."""
    return {operator for _, operator, _ in tests_of(where) if operator}


def is_debatable(where: Mapping[str, Any], metadata: Mapping[str, Any], only_doubles: bool) -> bool:
    return _Reader(metadata, only_doubles).of(where, negated=False) is None


class _Reader:
    """Gives True or False where every language agrees, and None where they do not."""

    def __init__(self, metadata: Mapping[str, Any], only_doubles: bool) -> None:
        self._metadata, self._only_doubles = metadata, only_doubles

    def of(self, where: Mapping[str, Any], negated: bool) -> bool | None:
        return _all(self._condition(key, condition, negated) for key, condition in where.items())

    def _condition(self, key: str, condition: Any, negated: bool) -> bool | None:
        if not is_logic(key, condition):
            tests = condition if isinstance(condition, dict) else {"$eq": condition}
            return _all(self._test(key, *test, negated) for test in tests.items())
        if key == "$not":
            return _not(self.of(condition, negated=True))
        return (_all if key == "$and" else _any)(self.of(part, negated) for part in condition)

    def _test(self, key: str, operator: str, wanted: Any, negated: bool) -> bool | None:
        if operator == "$exists":
            is_null = key in self._metadata and self._metadata[key] is None
            return None if is_null else (key in self._metadata) == wanted
        choices = wanted if operator in ("$in", "$nin") else [wanted]
        if key not in self._metadata:
            # In SQL a missing key is null, which matches neither a test nor its negation.
            return None if negated or operator in ("$ne", "$nin") or None in choices else False
        found = self._metadata[key]
        if operator in ORDERS:
            reading = _order(found, operator, wanted)
        elif operator == "$contains" and isinstance(found, list):
            reading = _any(self._equal(member, wanted) for member in found)
        elif operator == "$contains":  # which some read as "is, or is part of"
            reading = None if str(wanted) in str(found) else False
        else:
            reading = _any(self._equal(found, choice) for choice in choices)
            if operator in ("$ne", "$nin"):
                reading = None if choices and _kinds([found]) != _kinds(choices) else _not(reading)
        # A key with a dot or a bracket is a path in most.
        return None if reading and not key.replace("_", "a").isalnum() else reading

    def _equal(self, found: Any, wanted: Any) -> bool | None:
        if type(found) is type(wanted):
            if found == wanted:
                return None if wanted is None else True
            rounds = self._only_doubles and type(found) is int and float(found) == float(wanted)
            return None if rounds else False
        if isinstance(found, list):
            return None if wanted in found else False
        spellings = [{str(one).lower(), *["null"] * (one is None)} for one in (found, wanted)]
        return None if found == wanted or spellings[0] & spellings[1] else False


def _kinds(values: Iterable[Any]) -> set[type]:
    return {float if type(value) is int else type(value) for value in values}


def _order(found: Any, operator: str, wanted: Any) -> bool | None:
    if _kinds([found]) != _kinds([wanted]):
        return None
    if isinstance(found, str) and bool(_DATE.match(found)) != bool(_DATE.match(wanted)):
        return None  # some give a date a type of its own
    by_code_point = passes(found, operator, wanted)
    if (
        isinstance(found, str)
        and passes(found.casefold(), operator, wanted.casefold()) != by_code_point
    ):
        return None  # a locale's collation
    return by_code_point


def _not(reading: bool | None) -> bool | None:
    return None if reading is None else not reading


def _all(readings: Iterable[bool | None]) -> bool | None:
    found = set(readings)
    return False if False in found else None if None in found else True


def _any(readings: Iterable[bool | None]) -> bool | None:
    return _not(_all(map(_not, readings)))
