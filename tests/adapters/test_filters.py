"""Random filters and edits, held to the contract's reference on every engine."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from recallcheck import DeterministicEmbedder, ManualClock, Memory
from recallcheck.model import limits
from recallcheck.oracle.reference import Reference, by_time
from recallcheck.stores import codec
from running import ENGINES

START = datetime(2024, 12, 1, tzinfo=UTC)
KEYS = ["n", "tag", "a.b", "$or", 'q"] or 1 == 1 --\\', "%(owner)s {}", "\0", ""]
NUMBERS = [0, -0.0, 1, 1.0, 1 + 2**-52, 9, 10, -3.5, 2**53, 2**53 + 1, 5e-324, -1e308, 10**400]
SCALARS = [*NUMBERS, True, False, None, "", "1", "9", "10", "a", "B", "é", "\uffff", "😀", "'\0"]
SESSIONS = [None, "", "s", "S", "null", 'a"\\', "é' or"]
PLACES = [
    ("memory", "auto"),
    *(pytest.param(engine, "embedded", marks=pytest.mark.integration) for engine in ENGINES),
    pytest.param("milvus", "container", marks=[pytest.mark.integration, pytest.mark.docker]),
]


class Dice(Random):
    def key(self):
        return self.choice(KEYS[:2] if self.random() < 0.7 else KEYS)

    def scalars(self):
        return self.sample(SCALARS, self.choice([0, 1, 3, 9]))

    def metadata(self):
        def value():
            return self.choice([self.scalars(), {"n": 1}, *self.sample(SCALARS, 6)])

        return {self.key(): value() for _ in range(self.randrange(5))}

    def moment(self):
        return START + timedelta(microseconds=self.choice([1, 10**7]) * self.randrange(12))

    def where(self, depth=3):
        return dict(self._entry(depth) for _ in range(self.choice([1, 1, 1, 2])))

    def _entry(self, depth):
        if depth and self.random() < 0.45:
            parts = [self.where(depth - 1) for _ in range(self.choice([0, 1, 2, 2, 3]))]
            operator = self.choice(["$and", "$or", "$not"])
            return operator, (parts or [{}])[0] if operator == "$not" else parts
        if (key := self.key()) == "$or" or self.random() < 0.15:
            return key, self.choice(SCALARS)
        operands = {
            **dict.fromkeys(["$eq", "$ne", "$contains"], self.choice(SCALARS)),
            **dict.fromkeys(["$gt", "$gte", "$lt", "$lte"], self.choice(SCALARS + NUMBERS)),
            **dict.fromkeys(["$in", "$nin"], self.scalars()),
            "$exists": self.random() < 0.5,
        }
        return key, dict(self.sample(list(operands.items()), self.choice([1, 1, 1, 2])))


def walk(store, size, order, where):
    page = store.recall_after("ann", None, size, order, where=where)
    while page.next_cursor is not None:
        yield from page.memories
        page = store.recall_after("ann", page.next_cursor, size, order, where=where)
    yield from page.memories


def hold_to_the_reference(new_store, engine, runtime, rounds, seed=0):
    dice, embedder, clock = Dice(seed), DeterministicEmbedder(8), ManualClock()
    reference = Reference("cosine", lambda text: embedder.embed(text).tolist(), clock)
    memories = [
        Memory(
            user_id=user,
            memory_id=f"m{number}",
            content=f"text {number % 50}",
            created_at=dice.moment(),
            session_id=dice.choice(SESSIONS),
            metadata=dice.metadata(),
        )
        for user, count in [("ann", 80), ("bob", 20)]
        for number in range(count)
    ]
    telling = 0
    with new_store(engine, runtime, embedder, clock=clock) as store:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(codec, "_MOST_RANKS", 0)  # as earlier releases wrote them
            store.insert_batch(memories[::2])
        store.insert_batch(memories[1::2])
        reference.insert_batch(memories)
        for number in range(rounds):
            where = dice.where()
            keywords = {"session_id": dice.choice(SESSIONS), "half_life": 1e6}
            keywords |= {"since": dice.moment(), "until": dice.moment()}
            keywords = {
                "where": where,
                **{k: v for k, v in keywords.items() if dice.random() < 0.2},
            }
            top_k = dice.choice([2, 100])
            expected = reference.ranking("ann", "text 1", **keywords)[:top_k]
            assert store.search("ann", "text 1", top_k, **keywords) == expected, keywords
            order = dice.choice(["asc", "desc"])
            timeline = by_time(reference.memories("ann", where).values(), order)
            telling += 0 < len(timeline) < 80
            if number % 3 == 0:
                assert store.recall_page("ann", 2, 3, order, where=where) == timeline[3:6], where
            elif number % 3 == 1:
                assert list(walk(store, len(timeline) // 3 + 1, order, where)) == timeline, where
            else:
                change = "ann", f"m{dice.randrange(90)}", dice.choice([None, ""]), dice.metadata()
                assert store.update(*change) is reference.update(*change)
            if number % 10 == 9:
                store.forget_where("ann", where)
                reference.forget_where("ann", where)
                for user in "ann", "bob":
                    left = by_time(reference.memories(user).values(), "desc")
                    assert store.recall_page(user, 1, 100) == left, where
                store.insert_batch(timeline)
                reference.insert_batch(timeline)
        assert telling > rounds / 3  # filters that kept some, and not all
        wide = {f"key {number}": number + 0.5 for number in range(limits.METADATA_KEYS)}
        store.insert_batch([Memory(user_id="cy", content="wide", metadata=wide)])
        assert store.search("cy", "wide", where={key: {"$gt": 0} for key in wide})
        assert store.search("cy", "wide", where={"key 999": {"$gt": 999}})
        deep = {"key 0": {"$in": [0.5, *range(20_000)]}}
        for level in range(limits.FILTER_DEPTH):
            deep = {"$or": [deep, {"n": level}], "key 1": 1.5}
        assert store.search("cy", "wide", where=deep)


@pytest.mark.parametrize(("engine", "runtime"), PLACES)
def test_the_normalized_view(new_store, engine, runtime):
    hold_to_the_reference(new_store, engine, runtime, 200 if engine == "memory" else 40)


@pytest.mark.integration
@pytest.mark.parametrize("engine", ENGINES)
def test_text_stays_text_in_the_native_view(new_store, engine):
    texts = [
        '" or owner != "',
        "' OR '1'='1",
        "\\",
        '\\" or id != "',
        "%(owner)s",
        "{table}",
        "$or",
    ]
    with new_store(engine, "embedded", view="native") as store:
        store.insert_batch(
            Memory(
                user_id=user, memory_id=text, content=text, session_id=text, metadata={"k": text}
            )
            for user in ("ann", "bob")
            for text in texts
        )

        def found(user="ann", **keywords):
            hits = store.search(user, "query", 50, **keywords)
            return sorted((hit.memory.user_id, hit.memory.memory_id) for hit in hits)

        for text in texts:
            either = {"$or": [{"k": text if engine == "milvus" else {"$in": [text]}}, {"k": text}]}
            assert found(where=either) == found(session_id=text) == [("ann", text)]
            store.forget_where("ann", either)
            assert found(where={"k": {"$ne": text}}) == found()
        assert (len(found()), len(found("bob"))) == (0, len(texts))
