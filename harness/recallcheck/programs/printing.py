"""The one printer: a program as the lines of a test, or in words for a report."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from recallcheck.hosting.dependencies import WAYS
from recallcheck.model.values import Memory
from recallcheck.oracle.awkward import PLAIN_TEXT
from recallcheck.oracle.reference import true_score
from recallcheck.oracle.steps import CALLS, EVENTS, Program, Step
from recallcheck.oracle.vectors import DIM
from recallcheck.programs import editing as edit
from recallcheck.results.evidence import brief, show_call, show_id

_WIDTH = 92  # of a statement in a test's `with`
_SHOWN_STEPS = 8


class NoLiteral(ValueError):
    """A value cannot be written as source."""


class Code(str):
    """Source that stands for itself."""


def literal(value: object) -> str:
    """As Python source, in ASCII so that an editor neither hides nor normalises anything."""
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return ascii(value) if '"' in value else f'"{ascii(value)[1:-1]}"'
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, Memory):
        return f"Memory({', '.join(_parts([], _fields(value)))})"
    if isinstance(value, datetime):
        return f"at({literal(value.isoformat())})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or isinstance(value, int | float):
        return repr(value)
    if type(value).__name__ == "date":
        return f"at({literal(str(value))}).date()"
    raise NoLiteral(type(value).__name__)


def _fields(memory: Memory) -> dict[str, Any]:
    return {name: value for name, value in vars(memory).items() if value not in (None, {})}


def _parts(arguments: Iterable[object], keywords: Mapping[str, object]) -> list[str]:
    return [*map(literal, arguments), *(f"{k}={literal(v)}" for k, v in keywords.items())]


def call(function: str, arguments: Sequence[object], keywords: Mapping[str, object]) -> list[str]:
    parts = _parts(arguments, keywords)
    if len(line := f"{function}({', '.join(parts)})") <= _WIDTH:
        return [line]
    return [f"{function}(", *(f"    {part}," for part in parts), ")"]


def as_source(program: Program) -> list[str]:
    """Statements on `store`, which `recallcheck.fuzz.replay` gives. Raises NoLiteral."""
    texts = dict.fromkeys([program.query, *edit.texts_of(program)] if program.memories else [])
    vectors = {text: _numbers(program.vectors[text]) for text in texts if text in program.vectors}
    settings: dict[str, object] = {"query": program.query, "metric": program.metric}
    settings |= {"unusual": True} if program.unusual else {}
    settings |= {"proxied": True} if program.is_proxied else {}
    lines = [f"store.begin({', '.join(_parts([], settings))})"]
    for text, vector in vectors.items():
        is_short = len(program.vectors[text]) < DIM
        lines += call("store.plant", [text, vector], {"padded": False} if is_short else {})
    for place, step in enumerate(program.steps, 1):
        lines += _statement(step, is_last=place == len(program.steps))
    return lines


def _numbers(vector: Any) -> list[float]:
    """Without the zeros at its end, unless its length is the point."""
    numbers = [float(str(one)) for one in vector]
    return numbers if len(numbers) != DIM else np.trim_zeros(numbers, "b") or [0.0]


def _statement(step: Step, is_last: bool) -> list[str]:
    if step.action == "open":
        return [f"store.handle({step.handle})"]
    store = "store" if step.handle == 1 else f"store.handle({step.handle})"
    if step.refusable or (step.is_read and not is_last):
        store += ".unjudged"
    if step.action in ("fail", "hold"):
        return call(f"store.{step.action}", [], step.given)
    if step.action in EVENTS:
        return call(f"store.{step.action}", list(step.given.values()), {})
    if len(step.memories) > 1 or len(literal(step.memories)) > _WIDTH - 22:
        end = ", ".join(["]", *_parts([], step.keywords)])
        return [
            f"{store}.insert_batch([",
            *(f"    {literal(m)}," for m in step.memories),
            f"{end})",
        ]
    keywords = {k: v for k, v in step.keywords.items() if v is not None or step.action in CALLS}
    return call(f"{store}.{step.action}", step.arguments, keywords)


def in_words(program: Program, ranks: bool = False) -> list[str]:
    """The steps before the one that shows the fault. With `ranks`, each true score is given."""
    before = list(program.steps[:-1])
    if len(before) > _SHOWN_STEPS:
        before = [step for step in before if not step.is_read]
    lines = [f"({len(before) - _SHOWN_STEPS:,} earlier calls)"] if before[_SHOWN_STEPS:] else []
    has_handles = any(step.handle > 1 for step in program.steps)
    for step in before[-_SHOWN_STEPS:]:
        on = f"handle {step.handle}: " if has_handles and step.action not in EVENTS[1:] else ""
        lines.append(on + _words(program, step, ranks))
    return [*lines, f"then, on handle {program.last.handle}:"] if has_handles else lines


def _words(program: Program, step: Step, ranks: bool) -> str:
    if step.action in ("fail", "hold"):
        return _disturbance(step)
    if step.action in EVENTS:
        seconds = timedelta(seconds=step.given.get("seconds", 0)).total_seconds()
        events = {"open": "open it", "reopen": "close every handle, and open a new one"}
        return events.get(step.action, f"move the clock by {seconds:g} s")
    if step.action == "set_zone":
        return f"set the host's TZ to {step.given['zone']}"
    if step.action == "expect_answer":
        return f"{step.given['by']} for {brief(step.given['user'], 60)}"
    if step.action not in CALLS:
        return f"read for {brief(step.given['user'], 60)}"
    if step.action == "forget" and len(step.given["ids"]) <= 3:
        return f"forget({brief(step.given['user'], 60)}, {brief(step.given['ids'])})"
    refused = ", which raises" if step.refusable and step.memories else ""
    if not (memories := step.memories):
        return show_call(step.action, step.arguments, step.keywords)
    if len(memories) > 3:
        users = step.users
        whose = brief(users[0], 60) if len(users) == 1 else f"{len(users):,} users"
        return f"write {len(memories):,} memories for {whose}{refused}"
    each = [
        f"{show_id(memory.memory_id)} for {brief(memory.user_id, 60)}"
        + "".join(f" ({note})" for note in _notes(program, memory, ranks))
        for memory in memories
    ]
    return f"write {', '.join(each)}{refused}"


def _disturbance(step: Step) -> str:
    dependency, at = step.given["dependency"], step.given["at"]
    if step.action == "hold":
        where = " in another process" if step.given.get("elsewhere") else ""
        return (
            f"hold the next call at request {at} to the {dependency}, and make the one after{where}"
        )
    when = "from request {} on" if step.given["lasting"] else "at request {}"
    fails = WAYS[dependency][step.given["how"]]
    return f"in the next call the {dependency} {fails}, {when.format(at)}"


def _notes(program: Program, memory: Memory, ranks: bool) -> Iterator[str]:
    if not PLAIN_TEXT.fullmatch(memory.content):
        yield f"text {brief(memory.content, 30)}"
    if memory.metadata:
        yield brief(memory.metadata, 50)
    if memory.session_id is not None:
        yield f"session {brief(memory.session_id, 30)}"
    if {"order", "since", "until", "half_life"} & program.last.given.keys():
        yield memory.created_at.isoformat()
    if ranks and "order" not in program.last.given:
        a, b = (
            edit.vector_of(program, t).tolist() for t in (edit.query_of(program), memory.content)
        )
        if len(a) == len(b) and any(a) and any(b):
            yield f"true score {true_score(program.metric, a, b):.4g}"
