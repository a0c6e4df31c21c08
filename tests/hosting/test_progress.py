"""A call that is making progress, or keeping its store's pace, has not hung."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from mutants.store import CorrectStore

from recallcheck.hosting import calls
from recallcheck.hosting.calls import Caller, Hung
from recallcheck.oracle.scene import Scene
from recallcheck.targets.custom import CustomTarget

LIMIT = 0.4


@pytest.fixture
def slow():
    """Gives a scene on a store that does something before it writes each memory."""
    with ExitStack() as stack:

        def slow(before):
            class Slow(CorrectStore):
                def insert_batch(self, memories):
                    for memory in (memories := list(memories)):
                        before(self.env, memory)
                    return super().insert_batch(memories)

            target = stack.enter_context(closing(CustomTarget(Slow)))
            target.host._caller.seconds = LIMIT
            return Scene(target, "cosine", "seed", 0, stack)

        yield slow


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_new_texts_are_progress_and_the_same_one_is_not(slow, on_a_thread):
    numbers = itertools.count()

    def embed(env, memory):
        for _ in range(16 if memory.content in ("new", "same") else 0):
            env.embedder.embed(f"part {next(numbers) if memory.content == 'new' else ''}")
            time.sleep(LIMIT / 10)

    scene = slow(embed)
    with ThreadPoolExecutor(1) as pool:

        def write(text):
            batch = [scene.memory(content=text)]
            return pool.submit(scene.write, batch).result() if on_a_thread else scene.write(batch)

        assert write("new")
        with pytest.raises(Hung):
            write("same")


def test_a_batch_gets_the_time_of_the_stores_pace_and_no_more(slow):
    scene = slow(lambda env, memory: time.sleep(5 if memory.content == "hangs" else 0.02))
    assert len(scene.write(scene.memories(30))) == 30
    with pytest.raises(Hung, match="insert_batch did not return"):
        scene.write([scene.memory(), scene.memory(content="hangs")])


def test_progress_without_end_is_a_hang(monkeypatch):
    monkeypatch.setattr(calls, "last_progress", time.monotonic)
    said = []
    with closing(Caller(0.05, said.append)) as caller, pytest.raises(Hung):
        caller.call("remember", lambda: threading.Event().wait(5))
    assert said[0].startswith("Waiting for remember")
    assert said[0].endswith("of 0.05 s with no progress")
