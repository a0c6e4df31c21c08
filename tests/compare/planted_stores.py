"""A correct store, and others that each differ from it in one way."""

import itertools
import json
import uuid
from dataclasses import replace

import numpy as np

from recallcheck import Hit, Traits


class Exact:
    def __init__(self, env):
        self.env, self.rows = env, []

    def insert_batch(self, memories):
        self.rows += [(memory, self.env.embedder.embed(memory.content)) for memory in memories]

    def search(self, user_id, query, top_k=3, min_score=None, *, where=None):
        vector = self.env.embedder.embed(query).astype(float)
        hits = [
            Hit(memory, self.score(vector, own.astype(float)))
            for memory, own in self.rows
            if self.sees(memory, user_id, where or {})
        ]
        kept = [hit for hit in hits if min_score is None or self.passes(hit.score, min_score)]
        return self.ordered(kept)[:top_k]

    def score(self, query, vector):
        return query @ vector / np.linalg.norm(query) / np.linalg.norm(vector)

    def sees(self, memory, user_id, where):
        return memory.user_id == user_id and where.items() <= memory.metadata.items()

    def passes(self, score, min_score):
        return score >= min_score

    def ordered(self, hits):
        return sorted(hits, key=lambda hit: (-hit.score, hit.memory.memory_id))


class NewestFirst(Exact):
    def ordered(self, hits):
        return sorted(hits, key=lambda hit: hit.score)[::-1]


class Exclusive(Exact):
    def passes(self, score, min_score):
        return score > min_score


class Rescaled(Exact):
    def score(self, query, vector):
        return (1 + super().score(query, vector)) / 2


class SecretlyDot(Exact):
    def score(self, query, vector):
        return query @ vector


class Dot(SecretlyDot):
    traits = Traits(metrics=("dot",))


class MissesB(Exact):
    def ordered(self, hits):
        return [hit for hit in super().ordered(hits) if hit.memory.memory_id[0] != "b"]


class DotMissesB(Dot, MissesB):
    pass


class Reversed(Exact):
    def search(self, *arguments, **keywords):
        return super().search(*arguments, **keywords)[::-1]


class Stutters(Exact):
    def ordered(self, hits):
        return super().ordered(hits)[:1] + super().ordered(hits)


class FiltersLast(Exact):
    def search(self, user_id, query, top_k=3, min_score=None, *, where=None):
        hits = super().search(user_id, query, top_k, min_score)
        return [hit for hit in hits if self.sees(hit.memory, user_id, where or {})]


class FiltersOnlyText(Exact):
    def sees(self, memory, user_id, where):
        return super().sees(memory, user_id, {key: str(value) for key, value in where.items()})


class IgnoresFilter(Exact):
    def sees(self, memory, user_id, where):
        return memory.user_id == user_id


class Leaks(Exact):
    def sees(self, memory, user_id, where):
        return True


class Truncates(Exact):
    def ordered(self, hits):
        return [self.altered(hit) for hit in super().ordered(hits)]

    def altered(self, hit):
        return replace(hit, memory=replace(hit.memory, content=hit.memory.content[:9]))


class Pads(Truncates):
    def altered(self, hit):
        return replace(hit, memory=replace(hit.memory, content=hit.memory.content + "  "))


class Empty(Exact):
    def ordered(self, hits):
        return []


class Unsteady(Exact):
    """Of two builds in a row, one misses a memory."""

    builds = itertools.count()

    def insert_batch(self, memories):
        super().insert_batch(memories[next(self.builds) % 2 :])


class Narrow:
    """Async, with ids of its own and no threshold."""

    traits = Traits(ids="assigned", metadata="none")

    def __init__(self, env):
        self.inner = Exact(env)

    async def insert_batch(self, memories):
        assert not any(memory.metadata for memory in memories)
        renamed = [replace(memory, memory_id=uuid.uuid4().hex) for memory in memories]
        self.inner.insert_batch(renamed)
        return [memory.memory_id for memory in renamed]

    async def search(self, user_id, query, top_k=3):
        return self.inner.search(user_id, query, top_k)


class Uuids(Exact):
    traits = Traits(ids="uuid")

    def insert_batch(self, memories):
        assert all(uuid.UUID(memory.memory_id) and uuid.UUID(memory.user_id) for memory in memories)
        super().insert_batch(memories)


class Quotes(Exact):
    def insert_batch(self, memories):
        raise RuntimeError(f"no room for {memories[0].content[:15]}... at http://u:hunter2@db")


class QuotesAHit(Exact):
    def search(self, *arguments, **keywords):
        memory = self.rows[0][0]
        raise ValueError(f"bad row {memory.content[:30]!r}, {memory.metadata}")


class QuotesAsJson(Exact):
    def insert_batch(self, memories):
        raise ValueError(f"bad row {json.dumps(memories[0].content)}")


class QuotesAWord(Exact):
    def insert_batch(self, memories):
        raise ValueError(f"bad row {memories[0].content.split()[-1]}")


class NeverEmbeds(Exact):
    def insert_batch(self, memories):
        pass

    def search(self, user_id, query, top_k=3):
        return []
