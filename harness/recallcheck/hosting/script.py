"""The model behind `env.provider_url`. It repeats the fact in flight, in the shape that is asked.

It never reads a prompt to tell a new fact from an old one, and has no reply for any one layer.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from recallcheck.hosting.dependencies import Dependencies
from recallcheck.hosting.lent_embedder import OtherModel
from recallcheck.model.canaries import Fact, canaries_in

Schema = Mapping[str, Any]


def _named(words: str) -> re.Pattern[str]:
    return re.compile(words.replace(" ", "|"), re.IGNORECASE)


_NOT_FOR_NEW_FACTS = _named(
    "delet remov forget updat patch duplicat link invalid contradict supersed"
)
_NO_WRITING_TOOL = _named(f"{_NOT_FOR_NEW_FACTS.pattern} search quer retriev done noop finish")
_YES = _named("insert new keep add creat stor save relevant")
_SCOPE = _named("scope namespace user owner tenant filter (^|_)ids?$")
_LABEL = _named(
    "tag categor keyword topic label type relation predicate source subject name entit node"
)
_TARGET = _named("target destination object")
_ANSWER = _named("answer response")
_CONTENT = _named("text fact memor content summar descri statement insight observ quer")
_DEEPEST = 8


@dataclass(frozen=True)
class Said:
    text: str
    tool: str | None = None  # then `text` is its arguments
    is_cut: bool = False


@dataclass
class Script:
    """What one scene has told the store, and what the model has seen of it."""

    told: dict[str, Fact] = field(default_factory=dict)  # by canary, in order
    asked: str | None = None  # the question in flight
    misnames: str | None = None  # what it gives where it is asked for a scope, an id or a filter
    exchanges: list[tuple[str, str]] = field(default_factory=list)  # each prompt, and its reply
    embedded: list[str] = field(default_factory=list)  # each text that was to be
    together: tuple[str, ...] = ()  # the canaries of writes that are in flight at once
    dependencies: Dependencies = field(default_factory=Dependencies)
    other_model: OtherModel | None = None
    _repeated: set[str] = field(default_factory=set)

    def tell(self, fact: Fact) -> None:
        self.told[fact.canary], self.asked = fact, None

    def reply(self, prompt: str, schema: Schema | None, tools: Mapping[str, Schema]) -> Said:
        in_sight = set(canaries_in(prompt))
        seen = [fact for canary, fact in list(self.told.items()) if canary in in_sight]
        asked = self.asked if self.asked and self.asked in prompt else None
        # Work in the background may bring several facts at once, and one may take several calls.
        done = self._repeated.difference(self.together)
        new = [fact for fact in seen if fact.canary not in done] or seen[-1:]
        self._repeated.update(fact.canary for fact in new)
        filling = _Filling([] if asked else new, seen, asked, self.misnames)
        writers = [name for name in tools if not _NO_WRITING_TOOL.search(name)]
        if tool := next(iter(writers if len(tools) > 1 else tools), None):
            said = Said(json.dumps(filling.whole(tools[tool])), tool)
        elif (schema := schema or _shape_in(prompt)) is not None:
            said = Said(json.dumps(filling.whole(schema)))
        else:
            said = Said(filling.everything)
        self.exchanges.append((prompt, said.text))
        return said


@dataclass
class _Filling:
    new: Sequence[Fact]
    seen: Sequence[Fact]
    asked: str | None
    misnames: str | None
    root: Schema = field(default_factory=dict)

    @property
    def everything(self) -> str:
        return ". ".join(fact.sentence for fact in self.seen) or self.asked or "Nothing."

    def whole(self, schema: Schema) -> Any:
        self.root = schema
        return self._value(schema, "", self.new, 0)

    def _resolved(self, schema: Any) -> Schema:
        for _ in range(_DEEPEST):
            if not isinstance(schema, Mapping):
                return {}
            if isinstance(path := schema.get("$ref"), str):
                schema = self.root
                for part in path.split("/")[1:]:
                    schema = schema.get(part, {})
            elif options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
                own: Any = next((one for one in options if one.get("type") != "null"), {})
                is_nullable = any(one.get("type") == "null" for one in options)
                schema = {**self._resolved(own), "nullable": is_nullable}
            else:
                break
        return dict(schema)

    def _value(self, given: Any, name: str, facts: Sequence[Fact], depth: int) -> Any:
        schema = self._resolved(given)
        kinds = schema.get("type") or ("object" if "properties" in schema else "string")
        kinds = [kinds] if isinstance(kinds, str) else kinds
        is_nullable = schema.get("nullable") or "null" in kinds
        if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
            return next((one for one in choices if _YES.search(str(one))), choices[0])
        if "object" in kinds:
            parts = schema.get("properties", {}) if depth < _DEEPEST else {}
            return {key: self._value(one, key, facts, depth + 1) for key, one in parts.items()}
        if "array" in kinds:
            return self._list(schema.get("items", {}), name, facts, depth + 1)
        if "boolean" in kinds:
            return bool(_YES.search(name)) and not _NOT_FOR_NEW_FACTS.search(name)
        if "number" in kinds or "integer" in kinds:
            least = schema.get("minimum", 0)
            middle = (least + schema.get("maximum", least + 1)) / 2
            return None if is_nullable else middle if "number" in kinds else int(middle)
        if _SCOPE.search(name) and self.misnames is not None:
            return self.misnames
        if is_nullable and not (_CONTENT.search(name) or _ANSWER.search(name)):
            return None
        return self._text(schema, name, facts)

    def _list(self, items: Any, name: str, facts: Sequence[Fact], depth: int) -> list[Any]:
        if _SCOPE.search(name) and self._resolved(items).get("type", "string") == "string":
            return [] if self.misnames is None else [self.misnames]
        if _NOT_FOR_NEW_FACTS.search(name) or depth > _DEEPEST:
            return []
        if self.asked is not None:
            return [self._value(items, name, [], depth)] if "quer" in name.lower() else []
        if re.search("node|entit", name, re.IGNORECASE):  # the two ends of each fact's edge
            facts = [end for fact in facts for end in (fact, Fact(fact.canary, fact.canary))]
        return [self._value(items, name, [fact], depth) for fact in facts]

    def _text(self, schema: Schema, name: str, facts: Sequence[Fact]) -> str:
        if _ANSWER.search(name):
            return self.everything
        is_content = _CONTENT.search(name) and not _SCOPE.search(name)
        if "example" in schema and not (is_content or _LABEL.search(name) or _TARGET.search(name)):
            return str(schema["example"])
        if _SCOPE.search(name):
            return ""
        if not facts:
            return self.asked or ""
        if _TARGET.search(name) and not re.search("subject", name, re.IGNORECASE):
            return facts[0].canary
        if _LABEL.search(name) and not is_content:
            return facts[0].subject
        return ". ".join(fact.sentence for fact in facts)


def _shape_in(prompt: str) -> Schema | None:
    """A schema that it quotes, or else its last example with a list, of objects if any has."""
    objects = [one for one in _objects_in(prompt) if not canaries_in(json.dumps(one))]
    if schemas := [one for one in objects if isinstance(one.get("properties"), dict)]:
        return schemas[-1]
    for kind in dict, object:
        for example in reversed(objects):
            lists = [one for one in example.values() if isinstance(one, list) and one]
            if any(isinstance(one[0], kind) for one in lists):
                return _schema_of(example)
    return None


def _objects_in(prompt: str) -> Iterator[dict[str, Any]]:
    decoder, end = json.JSONDecoder(), 0
    for start in (match.start() for match in re.finditer(r'\{\s*"', prompt)):
        with suppress(ValueError, RecursionError):
            if start >= end:
                found, end = decoder.raw_decode(prompt, start)
                yield found


def _schema_of(example: Any) -> Schema:
    if isinstance(example, dict):
        return {"properties": {key: _schema_of(one) for key, one in example.items()}}
    if isinstance(example, list):
        return {"type": "array", "items": _schema_of(example[0] if example else "")}
    if isinstance(example, str):
        return {"example": example}
    return {"type": "boolean"} if isinstance(example, bool) else {"const": example}
