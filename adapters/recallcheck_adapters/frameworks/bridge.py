"""What every bridge needs: its framework, a memory's fields as metadata, and its traits."""

import importlib
import inspect
import json
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import version
from types import ModuleType
from typing import Any

from packaging.version import Version

from recallcheck import Hit, InvalidInput, Memory, Traits
from recallcheck_adapters.frameworks.filters import operators_in


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed: pip install 'recallcheck[{extra}]'", name=error.name
        ) from error


def require_instance(given: object, module: str, name: str, extra: str) -> None:
    if not isinstance(given, getattr(require(module, extra), name)):
        raise InvalidInput(f"from_{extra} takes a {module}.{name}, not {type(given).__name__}")


def require_release(package: str, oldest: str) -> None:
    if Version(found := version(package)) < Version(oldest):
        raise InvalidInput(f"the bridge needs {package} {oldest} or later, and this is {found}")


def class_names(given: object) -> list[str]:
    """Its classes, each with its top package, so that no other package need be imported."""
    return [f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(given).__mro__]


OURS = "recallcheck_"
USER, _MEMORY_ID = f"{OURS}user_id", f"{OURS}memory_id"
_CREATED_AT, _SESSION = f"{OURS}created_at", f"{OURS}session_id"
_INSTANT = f"{OURS}instant"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONLY_IF_STRICT = ("session_id", "since", "until", "update", "forget_where")


class Bridge(ABC):
    """Sessions and times are metadata, so a search by them is the framework's own filter."""

    _times_as_text = False

    def __init__(
        self,
        traits: Traits,
        changes: Mapping[str, Any],
        lacks: Collection[str],
        strict: bool = True,
    ) -> None:
        """The contract asks for what it sees, so the methods and keywords in `lacks` are hidden."""
        offered = traits
        if not strict:
            offered, lacks = replace(traits, filters=("$eq",)), [*lacks, *_ONLY_IF_STRICT]
        self.traits, self._has_window = overridden(offered, changes), "since" not in lacks
        self._operators = {*traits.filters, *self.traits.filters}
        whole, search = inspect.signature(self.search), partial(self.search)
        kept = [one for one in whole.parameters.values() if one.name not in lacks]
        vars(search)["__signature__"] = whole.replace(parameters=kept)
        vars(self).update({"search": search} | {one: None for one in lacks if hasattr(self, one)})

    def search(
        self,
        user_id: str,
        query: str,
        top_k: int = 3,
        min_score: float | None = None,
        *,
        offset: int = 0,
        where: Mapping[str, Any] | None = None,
        session_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Hit]:
        wanted = {**self._spellable(where or {})}
        if session_id is not None:
            wanted[_SESSION] = f"={session_id}"
        for operator, moment in ("$gte", since), ("$lt", until):
            if moment is not None:
                wanted.setdefault(_INSTANT, {})[operator] = self._instant(moment)
        return self._search(user_id, query, wanted, top_k, min_score, offset)

    @abstractmethod
    def _search(
        self,
        user_id: str,
        query: str,
        where: Mapping[str, Any],
        top_k: int,
        min_score: float | None,
        offset: int,
    ) -> list[Hit]: ...

    def _spellable(self, where: Mapping[str, Any]) -> Mapping[str, Any]:
        """Any other operator would reach the framework as something that it never documented."""
        for operator in operators_in(where):
            if operator not in self._operators:
                raise InvalidInput(f"this framework's filter has no {operator}")
        return where

    def _fields(self, memory: Memory) -> dict[str, Any]:
        instant = {_INSTANT: self._instant(memory.created_at)} if self._has_window else {}
        return memory.metadata | _time_and_session(memory) | instant

    def _instant(self, moment: datetime) -> str | int:
        moment = moment.astimezone(UTC)
        if self._times_as_text:
            return moment.isoformat(timespec="microseconds")
        return (moment - _EPOCH) // timedelta(microseconds=1)


def _time_and_session(memory: Memory) -> dict[str, Any]:
    """Always the same keys, as text: some engines merge on a rewrite, or fix their columns."""
    session = "" if memory.session_id is None else f"={memory.session_id}"
    return {_CREATED_AT: memory.created_at.isoformat(), _SESSION: session}


def document_id(user_id: str, memory_id: str) -> str:
    """A framework's ids are one space for all users, and Qdrant's must be UUIDs."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([user_id, memory_id])))


def key_fields(memory: Memory) -> dict[str, str]:
    """The id is metadata by the bridge's choice, so it must not bring a NUL there."""
    return {USER: memory.user_id, _MEMORY_ID: escape(memory.memory_id, r"\x00")}


def keyed_memory(fields: Mapping[str, Any], content: str) -> Memory:
    """From metadata that holds the `key_fields`."""
    memory_id = unescape(fields[_MEMORY_ID])
    return memory_from(fields, memory_id=memory_id, user_id=fields[USER], content=content)


def memory_from(fields: Mapping[str, Any], *, memory_id: str, user_id: str, content: str) -> Memory:
    """Fields that the framework dropped come back blank, so that the check sees a loss."""
    created_at, session = fields.get(_CREATED_AT), fields.get(_SESSION)
    return Memory(
        memory_id=memory_id,
        user_id=user_id,
        content=content,
        created_at=datetime.fromisoformat(created_at) if created_at else _EPOCH,
        session_id=session[1:] if session else None,
        metadata={key: value for key, value in fields.items() if not key.startswith(OURS)},
    )


def escape(name: str, forbidden: str) -> str:
    """Hide a class of characters that the framework forbids, and let all others reach it."""
    return re.sub(f"[~{forbidden}]", lambda match: f"~{ord(match[0]):04x}", name)


def unescape(escaped: str) -> str:
    return re.sub("~([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), escaped)


def framework_traits(filters: tuple[str, ...], **traits: Any) -> Traits:
    """Traits that excuse every convention, and no harm."""
    known = {"*": ("convention", "the framework does not promise this")}
    return Traits(known=known, filters=filters, **traits)


def overridden(traits: Traits, changes: Mapping[str, Any]) -> Traits:
    """`known` adds to the bridge's patterns, and a reason of None takes one out."""
    names = [field.name for field in fields(Traits)]
    for name in changes.keys() - names:
        raise InvalidInput(f"{name} is not a trait; the traits are {', '.join(names)}")
    if not isinstance(added := changes.get("known", {}), Mapping):
        raise InvalidInput(f"known must map patterns to reasons, not be a {type(added).__name__}")
    known = {pattern: why for pattern, why in {**traits.known, **added}.items() if why is not None}
    return replace(traits, **{**changes, "known": known})


def is_local_qdrant(client: Any) -> bool:
    """Local mode locks its folder, so there is no second handle."""
    options = client.init_options
    return options.get("location") == ":memory:" or options.get("path") is not None
