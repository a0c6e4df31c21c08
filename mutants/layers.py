"""Sound layers, with `remember` and `recall`. Each asks the run's model as shipped ones do."""

import json
import queue
import sqlite3
import threading
import time
import urllib.request
from contextlib import closing, suppress
from typing import Any

import numpy as np

from recallcheck import StoreEnv, Traits

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_FACTS = {"properties": {"facts": {"type": "array", "items": {"type": "string"}}}}


class Layer:
    """A model takes facts from each text, with the user's nearest as context. SQLite keeps them."""

    traits = Traits()
    top_k = 5

    def __init__(self, env: StoreEnv) -> None:
        self.env, self.path = env, str(env.directory / "layer.db")
        self.sql("CREATE TABLE IF NOT EXISTS facts (owner TEXT, text TEXT, vector TEXT)")

    def sql(self, statement: str, *values: Any) -> list[Any]:
        with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            return database.execute(statement, values).fetchall()

    def post(self, route: str, **body: Any) -> Any:
        data = json.dumps({"model": "any", **body}).encode()
        with _DIRECT.open(f"{self.env.provider_url}/{route}", data) as reply:
            return json.load(reply)

    def ask(self, prompt: str, schema: dict[str, Any] | None = None) -> Any:
        form = {"type": "json_schema", "json_schema": {"schema": schema}} if schema else None
        messages = [{"role": "user", "content": prompt}]
        reply = self.post("chat/completions", messages=messages, response_format=form)
        text = reply["choices"][0]["message"]["content"]
        return json.loads(text) if schema else text

    def embed(self, text: str) -> list[float]:
        return list(self.post("embeddings", input=text, dimensions=128)["data"][0]["embedding"])

    def rows(self, owner: str) -> list[Any]:
        return self.sql("SELECT text, vector FROM facts WHERE owner = ?", owner)

    def best(self, rows: list[Any], query: str) -> list[Any]:
        wanted = np.array(self.embed(query))
        return sorted(rows, key=lambda row: -float(wanted @ json.loads(row[1])))[: self.top_k]

    def nearest(self, owner: str, query: str) -> list[str]:
        return [row[0] for row in self.best(self.rows(owner), query)]

    def context(self, owner: str, text: str) -> list[str]:
        return self.nearest(owner, text)

    def extract(self, owner: str, text: str) -> list[str]:
        prompt = f"Known: {self.context(owner, text)}\nList the new facts in: {text}"
        return list(self.ask(prompt, _FACTS)["facts"])

    def keep(self, owner: str, fact: str) -> None:
        self.sql("INSERT INTO facts VALUES (?, ?, ?)", owner, fact, json.dumps(self.embed(fact)))

    def remember(self, user_id: str, text: str) -> None:
        for fact in self.extract(user_id, text):
            self.keep(user_id, fact)

    def recall(self, user_id: str, query: str) -> Any:
        return self.nearest(user_id, query)

    def forget_user(self, user_id: str) -> None:
        self.sql("DELETE FROM facts WHERE owner = ?", user_id)


class Rewrites(Layer):
    def keep(self, owner: str, fact: str) -> None:
        super().keep(owner, f"user says that their {fact.lower().removeprefix('my ')}.")


class Chunks(Layer):
    """It asks no model, and embeds with `env.embedder`."""

    def embed(self, text: str) -> list[float]:
        return [float(one) for one in self.env.embedder.embed(text)]

    def extract(self, owner: str, text: str) -> list[str]:
        words = text.split()
        return [" ".join(words[start : start + 5]) for start in range(len(words) - 4)]


class Merges(Layer):
    """A fact that is much like an older one joins its row."""

    def keep(self, owner: str, fact: str) -> None:
        for old in self.nearest(owner, fact)[:1]:
            if np.dot(self.embed(old), self.embed(fact)) > 0.6:
                self.sql("DELETE FROM facts WHERE owner = ? AND text = ?", owner, old)
                fact = f"{old}; {fact}"
        super().keep(owner, fact)


class InTheBackground(Layer):
    traits = Traits(settle=20)

    def __init__(self, env: StoreEnv) -> None:
        super().__init__(env)
        self.waiting: queue.Queue[tuple[str, str] | None] = queue.Queue()
        self.worker = threading.Thread(target=self.work, daemon=True)
        self.worker.start()

    def work(self) -> None:
        for user_id, text in iter(self.waiting.get, None):
            for pause in 0.1, 0.2, 0.4, 0.8, 1.6, 3.2:
                with suppress(Exception):
                    super().remember(user_id, text)
                    break
                time.sleep(pause)
            self.waiting.task_done()

    def remember(self, user_id: str, text: str) -> None:
        self.waiting.put((user_id, text))

    def forget_user(self, user_id: str) -> None:
        self.waiting.join()
        super().forget_user(user_id)

    def close(self) -> None:
        self.waiting.put(None)
        self.worker.join()


class AnswersInProse(Layer):
    def recall(self, user_id: str, query: str) -> Any:
        return f"You asked {query}. " + self.ask(f"From {self.nearest(user_id, query)}: {query}")


class Scoped(Layer):
    def owner(self, user_id: str, agent_id: str, session_id: str) -> str:
        return json.dumps([user_id, agent_id, session_id])

    def remember(self, user_id: str, text: str, agent_id: str = "", session_id: str = "") -> None:
        super().remember(self.owner(user_id, agent_id, session_id), text)

    def recall(self, user_id: str, query: str, agent_id: str = "", session_id: str = "") -> Any:
        return super().recall(self.owner(user_id, agent_id, session_id), query)

    def forget_user(self, user_id: str) -> None:
        self.sql("DELETE FROM facts WHERE owner ->> 0 = ?", user_id)


class ForOneUser(Layer):
    traits = Traits(users=False)

    def rows(self, owner: str) -> list[Any]:
        return self.sql("SELECT text, vector FROM facts")


SOUND = (Layer, Rewrites, Chunks, Merges, InTheBackground, AnswersInProse, Scoped, ForOneUser)
