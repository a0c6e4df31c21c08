"""Data that passes a store's hidden caps, and that several checks can share."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from recallcheck.model.values import Memory
from recallcheck.oracle.data import NOW
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.vectors import spread

MICROSECOND = timedelta(microseconds=1)


def at_times(scene: Scene, times: Sequence[datetime]) -> list[Memory]:
    pairs = zip(scene.memories(len(times)), times, strict=True)
    return [replace(memory, created_at=moment) for memory, moment in pairs]


def one_session(scene: Scene) -> str | None:
    """For many memories to share, since a chat buffer has a cap for each session."""
    return "long" if scene.has("validation", "metadata") else None


def chat_history(scene: Scene, count: int) -> list[Memory]:
    """Bursts of messages that share an instant or lie a microsecond or a millisecond apart."""
    from faker import Faker  # slow to import

    faker, times = Faker("en_US", providers=["faker.providers.lorem"]), list[datetime]()
    faker.seed_instance(scene.rng.getrandbits(32))
    while len(times) < count:
        start, gap = scene.moment(), scene.rng.choice([0, 0, 1, 1000]) * MICROSECOND
        times += [start + step * gap for step in range(scene.rng.randint(1, 60))]
    return [
        replace(memory, content=scene.text(words=faker.sentence()))
        for memory in at_times(scene, times[:count])
    ]


def long_history(scene: Scene) -> list[Memory]:
    """A chat history that is a month old and near the query, and three recent, weak matches."""
    count = scene.reported(scene.sizes.history) - 3
    old = [
        replace(memory, created_at=memory.created_at - timedelta(days=30))
        for memory in chat_history(scene, count)
    ]
    for memory, cosine in zip(scene.shuffled(old), spread(count, 0.95, 0.6), strict=True):
        scene.embedder.plant(memory.content, scene.at(cosine))
    return scene.shuffled(old + scene.ladder([0.4, 0.25, 0.1], created_at=NOW))


def large_tie(scene: Scene) -> list[Memory]:
    """The five winners run from the first place to the last, so no fetch from one end has them."""
    count = scene.large(1100)
    twins = scene.memories([scene.at(0.8)] * count, session_id=one_session(scene))
    twins.sort(key=lambda memory: memory.memory_id)
    batch, places = scene.shuffled(twins[5:]), [*range(0, count, -(-count // 4)), count - 1]
    for place, winner in zip(places, scene.shuffled(twins[:5]), strict=True):
        batch.insert(place, winner)
    return batch
