"""Reworded questions, each with the memory that it should recall or with none."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from recallcheck.model import validation as valid
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Embedder, Search, Vector, Writable
from recallcheck.model.scoring import Scorer
from recallcheck.model.validation import unique_keys
from recallcheck.model.values import Hit, Memory

TOP_K = 3
_FORMAT = 1
_SHIPPED = {name: Path(__file__).with_name("probes") / f"{name}.json" for name in ("en", "zh")}


@dataclass(frozen=True)
class Probe:
    """`memory` is the text that `question` should recall, or None if it should recall nothing."""

    question: str
    memory: str | None
    kind: str = "other"

    def __post_init__(self) -> None:
        _check_text(self.question, "question")
        _check_text(self.kind, "kind")
        if self.memory is not None:
            _check_text(self.memory, "memory")
        if self.question == self.memory:
            raise InvalidInput("question is its memory's own text, which proves nothing; reword it")

    def check(self, store: Search, user_id: str, min_score: float, top_k: int = TOP_K) -> None:
        """Assert that a search gives this memory with at least `min_score`, or gives nothing."""
        __tracebackhide__ = True
        hits = store.search(user_id, self.question, top_k, valid.number(min_score, "min_score"))
        if self.memory is None:
            if hits:
                raise AssertionError(self._failure(f"nothing at {min_score:g} or more", hits))
        elif not any(hit.memory.content == self.memory and hit.score >= min_score for hit in hits):
            expected = f"{self.memory!r} in the top {top_k}, at {min_score:g} or more"
            raise AssertionError(
                self._failure(expected, store.search(user_id, self.question, top_k))
            )

    def _failure(self, expected: str, hits: list[Hit]) -> str:
        found = [f"{hit.score:.4f} {hit.memory.content!r:.200}" for hit in hits] or ["nothing"]
        lines = "".join(f"\n  nearest   {line}" for line in found)
        return f"{self.question!r} ({self.kind})\n  expected  {expected}{lines}"


@dataclass(frozen=True)
class ProbeSet:
    """One user's memories and the probes of them. `labels` says who or what made the probes."""

    memories: tuple[str, ...]
    probes: tuple[Probe, ...]
    labels: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "memories", tuple(valid.batch(self.memories, "memories")))
        object.__setattr__(self, "probes", tuple(valid.batch(self.probes, "probes")))
        valid.text(self.labels, "labels")
        if not self.memories or not self.probes:
            raise InvalidInput("a probe set needs at least one memory and one probe")
        for number, memory in enumerate(self.memories, 1):
            _check_text(memory, f"memory {number}")
        known = {None, *self.memories}
        for number, probe in enumerate(self.probes, 1):
            if not isinstance(probe, Probe):
                raise InvalidInput(f"probe {number} must be a Probe, not {type(probe).__name__}")
            if probe.memory not in known:
                raise InvalidInput(f"probe {number} expects a text that is not among the memories")
        questions = [probe.question for probe in self.probes]
        for what, texts in ("memory", self.memories), ("question", questions):
            [(text, count)] = Counter(texts).most_common(1)
            if count > 1:
                raise InvalidInput(f"the {what} {text!r:.80} is there {count} times")

    @classmethod
    def load(cls, source: str | os.PathLike[str] = "en") -> "ProbeSet":
        """A shipped set, "en" or "zh", or a JSON file."""
        path = _SHIPPED[source] if isinstance(source, str) and source in _SHIPPED else Path(source)
        try:
            file = _read(path)
            return cls(tuple(file.memories.values()), tuple(file.read_probes()), file.labels)
        except (InvalidInput, msgspec.ValidationError) as error:
            raise InvalidInput(f"{path}: {error}") from None

    def insert_into(self, store: Writable, user_id: str) -> None:
        """Write the memories, with ids in the set's order."""
        store.insert_batch(
            [
                Memory(memory_id=f"m{number:06}", user_id=user_id, content=content)
                for number, content in enumerate(self.memories, 1)
            ]
        )


class _FileProbe(msgspec.Struct, forbid_unknown_fields=True):
    question: str
    memory: str | None  # an id
    kind: str = "other"


class _File(msgspec.Struct, forbid_unknown_fields=True):
    """A field that it does not know is refused, as a likely typo."""

    memories: dict[str, Any]
    probes: list[Any]
    labels: str = ""

    def read_probes(self) -> Iterator[Probe]:
        for name, text in self.memories.items():
            _check_text(text, f"the memory {name!r:.60}")
        for number, row in enumerate(self.probes, 1):
            try:
                probe = msgspec.convert(row, _FileProbe)
                text = None if probe.memory is None else self.memories[probe.memory]
                yield Probe(probe.question, text, probe.kind)
            except KeyError as name:
                cause = f"names the memory {name!s:.60}; give an id from memories, or null"
                raise InvalidInput(f"probe {number} {cause}") from None
            except (InvalidInput, msgspec.ValidationError) as error:
                raise InvalidInput(f"probe {number}: {error}") from None


def _read(path: Path) -> _File:
    try:  # not msgspec's decoder, which takes only UTF-8 and keeps the last of a repeated key
        document = json.loads(path.read_bytes(), object_pairs_hook=unique_keys)
    except FileNotFoundError:
        raise InvalidInput("no such file; the shipped sets are en and zh") from None
    except OSError as error:
        raise InvalidInput(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidInput(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except InvalidInput:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"it is not JSON: {error}") from None
    if not isinstance(document, dict) or "format" not in document:
        raise InvalidInput(f'a probe set is a JSON object with "format": {_FORMAT}')
    if (found := document.pop("format")) != _FORMAT or found is True:
        raise InvalidInput(f"it has format {found!r:.20}, and this release reads format {_FORMAT}")
    return msgspec.convert(document, _File)


def _check_text(value: str, field: str) -> None:
    valid.text(value, field)
    if not value.strip():
        raise InvalidInput(f"{field} must not be blank")


class EmbeddedSet:
    """A probe set as vectors, ranked exactly as a normalized store ranks it by cosine."""

    def __init__(self, embedder: Embedder, probes: ProbeSet) -> None:
        if not isinstance(probes, ProbeSet):
            raise InvalidInput(f"probes must be a ProbeSet, not {type(probes).__name__}")
        self.set = probes
        # As a store does it: a batch's padding can change the last bits of a vector.
        texts = list(probes.memories)
        self.memories = _checked(list(embedder.embed_batch(texts)), texts, embedder.dim)
        texts = [probe.question for probe in probes.probes]
        self.questions = _checked([embedder.embed(text) for text in texts], texts, embedder.dim)

    @cached_property
    def rankings(self) -> list[list[tuple[int, float]]]:
        """For each probe, every memory's index and score, best first."""
        scores = (map(Scorer("cosine", question), self.memories) for question in self.questions)
        return [sorted(enumerate(row), key=lambda pair: -pair[1]) for row in scores]

    @property
    def has_unit_vectors(self) -> bool:
        lengths = np.linalg.norm([*self.memories, *self.questions], axis=1)
        return bool(np.allclose(lengths, 1, rtol=0, atol=1e-5))


def _checked(vectors: Sequence[Vector], texts: Sequence[str], dim: int) -> list[Vector]:
    if len(vectors) != len(texts):
        raise InvalidInput(f"the embedder gave {len(vectors)} vectors for {len(texts)} texts")
    pairs = zip(vectors, texts, strict=True)
    return [valid.vector(vector, dim, f"the vector of {text!r:.60}") for vector, text in pairs]
