"""A user's own store, with the export fitted to its traits."""

import copy
import secrets
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import count

from recallcheck.compare.export import Export
from recallcheck.compare.queries import Query
from recallcheck.compare.sides import Build, Key, Playback, Request, Side, flat, searched_lists
from recallcheck.compare.specs import StoreSpec
from recallcheck.driver.interface import SCORE_UNITS, IndexUse
from recallcheck.hosting.endpoint import Endpoint
from recallcheck.hosting.host import Description, Handle, StoreHost
from recallcheck.hosting.pipe import CommandFailed
from recallcheck.hosting.sharing import Sharing, Stakes, find_sharing
from recallcheck.hosting.surroundings import surroundings
from recallcheck.model.errors import Unsupported
from recallcheck.model.filters import operators
from recallcheck.model.time import system_clock
from recallcheck.model.values import Memory
from recallcheck.oracle.strangers import STRANGER
from recallcheck.runtime.serve import serve_for_store


class StoreTarget(Side):
    is_store = True
    altered: set[Key]

    def __init__(
        self, spec: StoreSpec, export: Export, embedder: Playback, stack: ExitStack
    ) -> None:
        self.name, self.metric = spec.name, "cosine"
        self.server = (
            None
            if spec.on is None
            else stack.enter_context(serve_for_store(spec.on, spec.server_options))
        )
        self.altered, self._lists = set(), searched_lists(export)
        host = StoreHost(spec.factory.load(), self.server, spec.call_timeout)
        self._host = stack.enter_context(closing(host))
        if self.server is not None:
            self.reimplementation = self.server.reimplementation
        stakes = Stakes(spec.server_options.disposable, "every row of the export, under its own id")
        self._sharing = find_sharing(self._host, self.server, embedder.dim, stakes)
        self._prefix = ""
        with self._opened(embedder) as store:
            self._examine(store.describe(), export.queries)

    def _examine(self, store: Description, queries: Sequence[Query]) -> None:
        self.product = store.name
        self._traits = traits = store.traits
        for method in "insert_batch", "search":
            if method not in store.methods:
                raise Unsupported(f"the factory returned a {self.product}, which has no {method}")
        if any(query.where for query in queries) and (
            traits.metadata == "none" or "where" not in store.methods["search"]
        ):
            raise Unsupported("some queries have a filter, and the store takes no `where`")
        for keyword in dict.fromkeys(word for query in queries for word in query.narrowing):
            if keyword not in store.methods["search"]:
                raise Unsupported(f"the store takes no `{keyword}`, which queries use")
        used = {name for query in queries for name in operators(query.tree)}
        if lacking := ", ".join(sorted(used - {"$eq", *traits.filters})):
            raise Unsupported(f"the store's Traits.filters lacks {lacking}, which queries use")
        self.metric = "cosine" if "cosine" in traits.metrics else traits.metrics[0]
        self.unit = SCORE_UNITS[self.metric]
        self.has_threshold = "min_score" in store.methods["search"]
        if traits.own_embedder:
            self.notes = [
                f"{self.name} embeds for itself. If its model is not the export's, "
                "its recall and the causes given for it mean little."
            ]

    @contextmanager
    def _opened(self, embedder: Playback) -> Iterator[Handle]:
        with (
            surroundings(self._host, Endpoint(embedder, ()), system_clock, self.metric) as env,
            closing(self._host.open(env)) as store,
        ):
            yield store

    @contextmanager
    def build(self, embedder: Playback) -> Iterator[Build]:
        originals: dict[Key, Key] = {}  # by the store's key
        texts: dict[Key, str] = {}  # likewise
        known_users, known_ids, strangers = dict[str, str](), dict[str, str](), count(1)
        embedder.used = False
        if self._sharing not in (Sharing.NONE, Sharing.FORGETS):
            # It must neither replace a row that is there nor be credited with one.
            self._prefix = f"{secrets.token_hex(4)}-"
        with self._opened(embedder) as store:

            def insert(memories: Sequence[Memory]) -> None:
                fitted = [self._fitted(memory) for memory in memories]
                returned = store.insert_batch(list(fitted))
                ids = [memory.memory_id for memory in fitted]
                if self._traits.ids == "assigned":
                    ids = [str(assigned) for assigned in returned or ()]
                if len(ids) != len(memories):
                    raise Unsupported("the store assigns ids, so insert_batch must return one each")
                for memory, stored, new_id in zip(memories, fitted, ids, strict=True):
                    originals[stored.user_id, new_id] = memory.user_id, memory.memory_id
                    texts[stored.user_id, new_id] = memory.content
                    known_users[stored.user_id] = memory.user_id
                    known_ids[new_id] = memory.memory_id

            def search(request: Request) -> list[Key]:
                known_users[asker := self._id(request.user)] = request.user
                hits = self._hits(store, request._replace(user=asker))
                keys = [(str(hit.memory.user_id), str(hit.memory.memory_id)) for hit in hits]
                for key, hit in zip(keys, hits, strict=True):
                    if key in texts and str(hit.memory.content).split() != texts[key].split():
                        self.altered.add(originals[key])
                return [originals.get(key) or stand_in(key) for key in keys]

            def stand_in(key: Key) -> Key:
                """A row that this build did not write is counted, and never shown."""
                user, one = key
                if one not in known_ids:
                    known_ids[one] = f"stranger{next(strangers)}"
                return known_users.get(user, STRANGER), known_ids[one]

            yield Build(insert, lambda *_: IndexUse(None, "a store does not say"), search)
        if self._host.failure is not None:
            raise CommandFailed(self._host.failure)
        if not (embedder.used or self._traits.own_embedder):
            raise Unsupported(
                f"{self.product} never called env.embedder, and so ignored the export's vectors. "
                "Give it env.embedder or env.embeddings_url, "
                "or declare traits = Traits(own_embedder=True)"
            )

    def _fitted(self, memory: Memory) -> Memory:
        """A copy, so that nothing the store does to it reaches the reference."""
        kind = self._traits.metadata
        metadata = (
            copy.deepcopy(memory.metadata) if kind == "json" else flat(memory.metadata, self._lists)
        )
        return replace(
            memory,
            user_id=self._id(memory.user_id),
            memory_id=self._id(memory.memory_id),
            metadata={} if kind == "none" else metadata,
        )

    def _id(self, text: str) -> str:
        text = self._prefix + text
        if self._traits.ids != "uuid" or _is_uuid(text):
            return text
        return str(uuid.uuid5(uuid.NAMESPACE_OID, text))


def _is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False
