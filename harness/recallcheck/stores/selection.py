"""Which memories a call of the normalized view is about, and how much of that an engine can judge.

An engine sees only a row's tags. It is given a filter that surely holds for every selected row,
in operators on which engines agree, and the client then tests the rows that come back.
"""

from collections.abc import Iterable
from dataclasses import replace

from recallcheck.driver.interface import Driver, Row, Selection
from recallcheck.model.filters import (
    EVERYTHING,
    NOTHING,
    ORDERS,
    Condition,
    Filter,
    Group,
    kind_of,
    nodes,
)
from recallcheck.stores import codec

_NEEDED = {"$eq", "$ne", "$gte", "$lte", "$exists", "$and", "$or"}
_WHOLE = Selection()
_MOST_NODES, _VALUES_A_NODE = 64, 32  # engines limit the depth and the length of a filter
_FLOAT_SLACK = 1024  # microseconds, for an engine that compares them as float64


def selects(selection: Selection, row: Row) -> bool:
    return (
        selection.session in (None, row.session)
        and (selection.since is None or selection.since <= row.micros)
        and (selection.until is None or row.micros < selection.until)
        and (not selection.where.parts or selection.where.matches(codec.metadata_of(row)))
    )


def pushed_down(selection: Selection, driver: Driver) -> Selection | None:
    """What to ask the engine for. None if no row can match."""
    if selection == _WHOLE:
        return selection
    where = _on_tags(selection.where, wanted=True)
    if where == NOTHING:
        return None
    abilities, kept, room = driver.abilities, [], _MOST_NODES
    for part in _flat("$and", [where]) if abilities.tagged else ():
        if not {"$in", "$nin"}.issubset(abilities.filters):
            part = _without_lists(part)
        size = sum(
            1 + len(n.values) // _VALUES_A_NODE if isinstance(n, Condition) else 1
            for n in nodes(part)
        )
        if size <= room and (part.operator == "$eq" or _NEEDED.issubset(abilities.filters)):
            kept.append(part)
            room -= size
    session = selection.session
    return Selection(
        Group("$and", tuple(kept)),
        # Engines differ on escapes and on what is not ASCII in a literal.
        session if session and session.isascii() and "\\" not in session else None,
        None if selection.since is None else selection.since - _FLOAT_SLACK,
        None if selection.until is None else selection.until + _FLOAT_SLACK,
    )


def between(selection: Selection, first: int, last: int) -> Selection:
    """It takes in at least the rows with first <= micros <= last."""
    return replace(selection, since=first - _FLOAT_SLACK, until=last + _FLOAT_SLACK)


def _on_tags(tree: Filter, wanted: bool) -> Filter:
    """Holds for every row on which `tree` gives `wanted`.

    It has no `$not`, since engines differ on the negation of a test of a missing key.
    """
    if isinstance(tree, Condition):
        return _condition(tree, wanted)
    if tree.operator == "$not":
        return _on_tags(tree.parts[0], not wanted)
    operator = "$and" if (tree.operator == "$and") == wanted else "$or"
    return _joined(operator, (_on_tags(part, wanted) for part in tree.parts))


def _condition(condition: Condition, wanted: bool) -> Filter:
    operator, tag = condition.operator, codec.value_tag(condition.key)
    scalar, no_scalar = Condition(tag, "$exists", True), Condition(tag, "$exists", False)
    if operator == "$exists":
        return EVERYTHING if condition.value == wanted else no_scalar
    if operator == "$contains":
        return no_scalar if wanted else EVERYTHING
    if operator in ORDERS:
        kind = kind_of(condition.value)
        if kind != "number":
            return EVERYTHING if not wanted else scalar if kind == "text" else NOTHING
        ranks = codec.rank_tag(condition.key)
        above = operator.startswith("$gt") == wanted
        bound = Condition(ranks, "$gte" if above else "$lte", codec.rank(condition.value))
        # A row of an earlier release has no ranks, so only the client can judge it.
        unranked: Filter = Condition(ranks, "$exists", False)
        return Group("$or", (bound, Group("$and", (unranked, scalar)) if wanted else unranked))
    digests = tuple(codec.value_digest(condition.key, value) for value in condition.values)
    if (operator in ("$eq", "$in")) != wanted:
        return Group("$or", (no_scalar, Condition(tag, "$nin", digests))) if digests else EVERYTHING
    if len(digests) == 1:
        return Condition(tag, "$eq", digests[0])
    return Condition(tag, "$in", digests) if digests else NOTHING


def _without_lists(tree: Filter) -> Filter:
    if isinstance(tree, Group):
        return _joined(tree.operator, map(_without_lists, tree.parts))
    if tree.operator not in ("$in", "$nin"):
        return tree
    group, test = ("$or", "$eq") if tree.operator == "$in" else ("$and", "$ne")
    return _joined(group, (Condition(tree.key, test, value) for value in tree.values))


def _joined(operator: str, parts: Iterable[Filter]) -> Filter:
    """With no empty group inside, which engines read in opposite ways."""
    flat = _flat(operator, parts)
    if (decisive := NOTHING if operator == "$and" else EVERYTHING) in flat:
        return decisive
    return flat[0] if len(flat) == 1 else Group(operator, tuple(flat))


def _flat(operator: str, parts: Iterable[Filter]) -> list[Filter]:
    flat: list[Filter] = []
    for part in parts:
        flat += part.parts if isinstance(part, Group) and part.operator == operator else [part]
    return flat
