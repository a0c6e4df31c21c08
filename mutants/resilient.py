"""Sound stores and layers that retry, lock, queue or re-embed. No check may fail one."""

import asyncio
import functools
import json
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mutants.guarded import Guarded, GuardedLayer, file_lock
from recallcheck import InvalidInput, StoreEnv, Traits
from recallcheck.model.protocol import Vector


class BacksOff(Guarded):
    """It tries the embedder four times, and doubles the pause."""

    def vector(self, text: str, field: str) -> Vector:
        for pause in 0.1, 0.2, 0.4:
            try:
                return super().vector(text, field)
            except InvalidInput:
                raise
            except Exception:
                time.sleep(pause)
        return super().vector(text, field)


class UsesTheOpenaiClient(Guarded):
    """It embeds over HTTP, with the client's default retries."""

    def opened(self) -> None:
        import openai

        direct = openai.DefaultHttpxClient(trust_env=False)
        self.client = openai.OpenAI(
            base_url=self.env.embeddings_url, api_key="none", http_client=direct
        )
        super().opened()

    def vector(self, text: str, field: str) -> Vector:
        self.check_text(text, field)
        [one] = self.client.embeddings.create(model=self.env.embedder.model, input=[text]).data
        return self.check_vector(np.asarray(one.embedding, np.float32), field)

    def close(self) -> None:
        self.client.close()
        super().close()


def _locked(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def call(self: Guarded, *arguments: Any, **keywords: Any) -> Any:
        with self.lock:
            return method(self, *arguments, **keywords)

    return call


class LocksEachCall(Guarded):
    """The handle's lock is held across the embedder too. Its other calls take it already."""

    insert_batch = _locked(Guarded.insert_batch)
    search = _locked(Guarded.search)
    forget = _locked(Guarded.forget)
    forget_where = _locked(Guarded.forget_where)
    forget_user = _locked(Guarded.forget_user)


class Reembeds(Guarded):
    """Under another model it embeds every memory again, all or none."""

    def model_changed(self, stored: str) -> None:
        try:
            with self.transaction():
                self.write_rows([self.row(self.memory(row)) for row in self.select("1")])
                self.sql("UPDATE model SET name = ?", self.model_name())
        except Exception:
            self.close()
            raise


class ComparesAndRetries(Guarded):
    """An update embeds with no lock, and starts again if its row has changed."""

    def update(
        self,
        user_id: str,
        memory_id: str,
        content: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> bool:
        while found := self.to_update(user_id, memory_id):
            edited = [self.edited(row, content, metadata) for row in found]
            with self.transaction():
                if self.to_update(user_id, memory_id) == found:
                    self.write_rows(edited)
                    return True
        return False


class QueuesAndRetries(GuardedLayer):
    """Texts wait in a table until a thread has landed them, so a close in an outage loses none."""

    traits = Traits(settle=20)

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        self.sql("CREATE TABLE IF NOT EXISTS waiting (owner TEXT, text TEXT)")
        self.woken, self.closed = threading.Event(), threading.Event()
        self.worker = threading.Thread(target=self.work, daemon=True)
        self.worker.start()

    def work(self) -> None:
        pause = 0.1
        while not self.closed.is_set():
            self.woken.clear()
            try:
                self.drain()
            except Exception:
                self.closed.wait(pause)
                pause = min(2 * pause, 2)
            else:
                pause = 0.1
                self.woken.wait(1)  # another handle may close and leave some

    def drain(self) -> None:
        while self.land_one():
            pass

    def land_one(self) -> bool:
        with file_lock(self.env.directory):
            first = self.sql("SELECT rowid, owner, text FROM waiting ORDER BY rowid LIMIT 1")
            for rowid, owner, text in first:
                facts = self.extract(owner, text)
                rows = [(owner, fact, json.dumps(self.embed(fact))) for fact in facts]
                with self.transaction() as database:
                    database.executemany("INSERT INTO facts VALUES (?, ?, ?)", rows)
                    database.execute("DELETE FROM waiting WHERE rowid = ?", [rowid])
        return bool(first)

    def remember(self, user_id: str, text: str) -> None:
        self.sql("INSERT INTO waiting VALUES (?, ?)", user_id, text)
        self.woken.set()

    def forget_user(self, user_id: str) -> None:
        with suppress(Exception):  # what cannot land now is erased where it waits
            self.drain()
        with file_lock(self.env.directory), self.transaction() as database:
            database.execute("DELETE FROM waiting WHERE owner = ?", [user_id])
            database.execute("DELETE FROM facts WHERE owner = ?", [user_id])

    def close(self) -> None:
        self.closed.set()
        self.woken.set()
        self.worker.join()
        with suppress(Exception):  # the next handle lands the rest
            self.drain()


class AwaitsALock:
    """Its tasks take turns, and each call runs in a thread."""

    def __init__(self, env: StoreEnv) -> None:
        self.layer, self.lock = GuardedLayer(env), asyncio.Lock()

    async def remember(self, user_id: str, text: str) -> None:
        async with self.lock:
            await asyncio.to_thread(self.layer.remember, user_id, text)

    async def recall(self, user_id: str, query: str) -> Any:
        async with self.lock:
            return await asyncio.to_thread(self.layer.recall, user_id, query)

    async def forget_user(self, user_id: str) -> None:
        async with self.lock:
            await asyncio.to_thread(self.layer.forget_user, user_id)


SOUND = (
    BacksOff,
    UsesTheOpenaiClient,
    LocksEachCall,
    GuardedLayer,  # a file lock across processes
    QueuesAndRetries,
    AwaitsALock,
    Reembeds,
    Guarded,  # refuses another model
    ComparesAndRetries,
)
