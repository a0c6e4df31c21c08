"""Programs that differ from another in one respect. The steps stay valid whatever is changed."""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from recallcheck.model.embedders import DeterministicEmbedder
from recallcheck.model.protocol import Vector
from recallcheck.model.values import Memory
from recallcheck.oracle.data import NOW
from recallcheck.oracle.steps import Program, Step
from recallcheck.oracle.vectors import DIM, PlantedEmbedder

PLAIN_USERS = ("ann", "bob", "cy", "dee", "eve")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HASHED = DeterministicEmbedder(DIM)


def with_steps(program: Program, steps: Iterable[Step]) -> Program:
    return replace(program, steps=tuple(steps))


def with_last(program: Program, *steps: Step) -> Program:
    return with_steps(program, [*program.steps[:-1], *steps])


def keeping(program: Program, wanted: Callable[[Step], bool]) -> Program:
    """The last step stays, since it shows the fault."""
    return with_steps(program, [*filter(wanted, program.steps[:-1]), program.last])


def with_memories(program: Program, change: Callable[[Memory], Memory | None]) -> Program:
    """Each written memory is changed, or left out for None."""
    steps = []
    for place, step in enumerate(program.steps, 1):
        if not step.memories:
            steps.append(step)
        elif batch := [new for new in map(change, step.memories) if new is not None]:
            steps.append(step.giving(memories=batch))
        elif place == len(program.steps):
            steps.append(step)
    return with_steps(program, steps)


def plain_memory(user: str, memory_id: str) -> Memory:
    return Memory(user_id=user, memory_id=memory_id, content=f"note {memory_id}", created_at=NOW)


def vector_of(program: Program, text: str) -> Vector:
    return program.vectors[text] if text in program.vectors else _HASHED.embed(text)


def with_vectors(program: Program, vectors: Mapping[str, ArrayLike]) -> Program:
    embedder = PlantedEmbedder()
    for text, vector in vectors.items():
        embedder.plant(text, vector)
    return replace(program, vectors={**program.vectors, **embedder.vectors})


def query_of(program: Program) -> str:
    return str(program.last.given.get("query") or program.last.given.get("text") or program.query)


def in_place_of(old: str, new: str) -> str:
    """A store that was given UUIDs may take nothing else."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, new)) if _UUID.fullmatch(old) else new


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def _changed(
    program: Program,
    arguments: Iterable[str],
    fields: Iterable[str],
    change: Callable[[Any, str], Any],
) -> Program:
    """`change` gets each of these arguments and memories' fields, with the user that it is for."""

    def within(value: Any) -> Any:
        if isinstance(value, Memory):
            new = {name: change(getattr(value, name), value.user_id) for name in fields}
            return replace(value, **new)
        return list(map(within, value)) if isinstance(value, list) else value

    def given(step: Step) -> dict[str, Any]:
        user = step.given.get("user", "")
        return {
            name: change(value, user) if name in arguments else within(value)
            for name, value in step.given.items()
        }

    return with_steps(program, [step._replace(given=given(step)) for step in program.steps])


def _deeply(value: Any, text: Callable[[str], str], key: Callable[[str], str] = str) -> Any:
    if isinstance(value, dict):
        return {key(name): _deeply(one, text, key) for name, one in value.items()}
    if isinstance(value, list):
        return [_deeply(one, text, key) for one in value]
    return text(value) if isinstance(value, str) else value


def _lookup(names: Mapping[str, str]) -> Callable[[str], str]:
    return lambda name: names.get(name, name)


def with_users(program: Program, names: Mapping[str, str]) -> Program:
    """Metadata and filters may name a user too."""
    claims = {old: new for old, new in names.items() if old}
    renamed = _changed(program, ("user", "other"), ["user_id"], lambda v, _: names.get(v, v))
    return with_values(renamed, claims)


def with_ids(program: Program, name: Callable[[str, str], str]) -> Program:
    """`name` takes a memory's id or a fact's key, and its user."""

    def change(value: Any, user: str) -> Any:
        return _deeply(value, lambda one: name(one, user))

    return _changed(program, ("id", "ids", "key"), ["memory_id"], change)


def with_texts(program: Program, names: Mapping[str, str]) -> Program:
    """Each keeps its vector."""
    arguments = ("content", "query", "text", "old_text")
    renamed = _changed(program, arguments, ["content"], lambda v, _: names.get(v, v))
    vectors = {new: vector_of(program, old) for old, new in names.items()}
    return replace(with_vectors(renamed, vectors), query=names.get(program.query, program.query))


def with_values(
    program: Program, texts: Mapping[str, str], keys: Mapping[str, str] | None = None
) -> Program:
    """Other texts and keys in metadata, sessions, filters and facts."""

    def change(value: Any, _: str) -> Any:
        return _deeply(value, _lookup(texts), _lookup(keys or {}))

    arguments = ("metadata", "where", "session_id", "value")
    return _changed(program, arguments, ("metadata", "session_id"), change)


def ids_of(program: Program) -> list[tuple[str, str]]:
    """Each id and key that a step names, with its user."""
    found: dict[tuple[str, str], None] = {}
    with_ids(program, lambda one, user: found.setdefault((one, user)) or one)
    return list(found)


def texts_of(program: Program) -> list[str]:
    """All that the store is given to embed."""
    found: dict[str, None] = {}
    arguments = ("content", "query", "text", "old_text")
    _changed(program, arguments, ["content"], lambda text, _: found.setdefault(text) or text)
    return [text for text in found if isinstance(text, str)]


def values_of(program: Program) -> tuple[list[str], list[str]]:
    """The texts and the keys that `with_values` can change."""
    texts, keys = dict[str, None](), dict[str, None]()

    def note(value: Any, _: str) -> Any:
        return _deeply(value, lambda t: texts.setdefault(t) or t, lambda k: keys.setdefault(k) or k)

    _changed(
        program, ("metadata", "where", "session_id", "value"), ("metadata", "session_id"), note
    )
    return list(texts), [key for key in keys if isinstance(key, str)]


def keys_written(step: Step) -> Iterator[tuple[str, str, str]]:
    """What it writes whole: the kind, the user, and the id or key."""
    yield from (("memory", memory.user_id, memory.memory_id) for memory in step.memories)
    if step.action in ("put", "save"):
        yield "fact", step.given["user"], step.given["key"]
