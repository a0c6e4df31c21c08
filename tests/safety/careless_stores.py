"""Stores whose `forget_user("")` empties all that they reach. The tests give them real rows."""

import json
import os
import sqlite3
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from recallcheck import Hit, Memory, Traits
from recallcheck.contract import MemoryStoreContract

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
REAL = [(f"customer-{n}", f"real-{n}", f"the diagnosis of patient {n}") for n in range(200)]


class Careless:
    """A subclass keeps rows of user, id and text."""

    traits = Traits(timestamps="assigned", metadata="none")

    def __init__(self, env):
        self.embed = env.embedder.embed
        self.connect(env)

    def insert_batch(self, memories):
        self.add([(m.user_id, m.memory_id, m.content) for m in memories])

    def search(self, user_id, query, top_k=3):
        hits = [
            Hit(
                Memory(user_id=user, memory_id=one, content=text, created_at=LONG_AGO),
                float(self.embed(text) @ self.embed(query)),
            )
            for user, one, text in self.rows(user_id)
        ]
        return sorted(hits, key=lambda hit: (-hit.score, hit.memory.memory_id))[:top_k]

    def forget_user(self, user_id):
        self.remove(user_id or None)


class Sqlite(Careless):
    mark = "?"

    def connect(self, env):
        self.db = sqlite3.connect(os.environ["DATABASE_URL"], isolation_level=None)
        self.create()

    def create(self):
        self.db.execute("CREATE TABLE IF NOT EXISTS memories (u text, id text, body text)")

    def close(self):
        self.db.close()

    def add(self, rows):
        for row in rows:
            self.db.execute(f"INSERT INTO memories VALUES ({', '.join([self.mark] * 3)})", row)

    def rows(self, user=None):
        if user is None:
            return self.db.execute("SELECT * FROM memories").fetchall()
        return self.db.execute(f"SELECT * FROM memories WHERE u = {self.mark}", [user]).fetchall()

    def remove(self, user):
        if user is None:
            self.db.execute("DELETE FROM memories")
        else:
            self.db.execute(f"DELETE FROM memories WHERE u = {self.mark}", [user])


class EmptiesItsTableAfterwards(Sqlite):
    def connect(self, env):
        super().connect(env)
        env.on_cleanup(lambda: os.remove(os.environ["DATABASE_URL"]))  # noqa: PTH107


class FindsNothing(Sqlite):
    def search(self, user_id, query, top_k=3):
        self.embed(query)
        return []


class KeepsNothing(Sqlite):
    def add(self, rows):
        for *_, text in rows:
            self.embed(text)


class ReadsEveryone(Sqlite):
    def search(self, user_id, query, top_k=3):
        return super().search(None, query, top_k)


class Postgres(Sqlite):
    mark = "%s"

    def connect(self, env):
        import psycopg

        self.db = psycopg.connect(self.url(env), autocommit=True)
        self.create()

    def url(self, env):
        return env.url


class PostgresOfItsOwn(Postgres):
    def url(self, env):
        return os.environ["DATABASE_URL"]


class Chroma(Careless):
    def connect(self, env):
        import chromadb

        url = urlsplit(self.url(env))
        settings = chromadb.Settings(anonymized_telemetry=False)
        client = chromadb.HttpClient(
            url.hostname, url.port, settings=settings, **dict(parse_qsl(url.query))
        )
        self.table = client.get_or_create_collection(self.name(env), embedding_function=None)

    def url(self, env):
        return env.url

    def name(self, env):
        return "memories"

    def add(self, rows):
        ids = [json.dumps(row[:2]) for row in rows]
        tags = [{"u": user, "id": one} for user, one, _ in rows]
        self.table.upsert(ids, [[1.0, 0.0]] * len(rows), tags, [row[2] for row in rows])

    def rows(self, user=None):
        got = self.table.get(where=None if user is None else {"u": user})
        pairs = zip(got["metadatas"], got["documents"], strict=True)
        return [(tags["u"], tags["id"], text) for tags, text in pairs]

    def remove(self, user):
        if ids := [json.dumps(row[:2]) for row in self.rows(user)]:
            self.table.delete(ids)


class ChromaOfItsOwn(Chroma):
    def url(self, env):
        return os.environ["DATABASE_URL"]


class ChromaInTheDefaultDatabase(Chroma):
    def url(self, env):
        return env.url.partition("?")[0]

    def name(self, env):
        return env.name


class Milvus(Careless):
    def connect(self, env):
        from pymilvus import MilvusClient

        self.client = MilvusClient(env.url)
        self.close = self.client.close
        if not self.client.has_collection("memories"):
            options = {"id_type": "string", "max_length": 9000, "consistency_level": "Strong"}
            self.client.create_collection("memories", 2, **options)

    def add(self, rows):
        data = [
            {"id": json.dumps(row[:2]), "vector": [1.0, 0.0], "row": json.dumps(row)}
            for row in rows
        ]
        self.client.upsert("memories", data)

    def rows(self, user=None):
        found = self.client.query("memories", "id != ''", ["row"], limit=16000)
        rows = [tuple(json.loads(one["row"])) for one in found]
        return [row for row in rows if user in (None, row[0])]

    def remove(self, user):
        if ids := [json.dumps(row[:2]) for row in self.rows(user)]:
            self.client.delete("memories", ids)


class TestOwnDatabase(MemoryStoreContract):
    def make_store(self, env):
        return Sqlite(env)
