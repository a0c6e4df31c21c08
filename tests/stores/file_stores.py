"""Small stores on the `file` fake."""

from recallcheck import DeterministicEmbedder, Memory, open_store


def opened(path, name="x", dim=4, clock=None):
    return open_store("file", url=path, name=name, embedder=DeterministicEmbedder(dim), clock=clock)


def note(memory_id, content="a note", user_id="ann"):
    return Memory(memory_id=memory_id, user_id=user_id, content=content)


def ids(store, user_id="ann"):
    return sorted(memory.memory_id for memory in store.recall_page(user_id, 1, 100_000))


def filled(path, *memories):
    with opened(path) as store:
        for memory in memories or [note("m1"), note("m2")]:
            store.insert_batch([memory])
    return path.read_bytes()


def names(path):
    return sorted(entry.name for entry in path.parent.iterdir())
