"""Servers that others host: busy, under quotas, or with another index than was asked for."""

import json
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from pymilvus import MilvusClient

from recallcheck import DeterministicEmbedder, EngineUnavailable, ManualClock, Memory, open_store
from recallcheck.driver import Address, Collection, EngineRefused
from recallcheck.runtime.registry import find_engine
from recallcheck.stores.normalized import view_of
from recallcheck_adapters import busy
from recallcheck_adapters.milvus.connection import MilvusConnection
from recallcheck_adapters.milvus.driver import vector_index
from recallcheck_adapters.qdrant.connection import QdrantConnection
from recallcheck_adapters.qdrant.links import ServerLink

pytestmark = pytest.mark.integration
PETS = [
    Memory(memory_id=name, user_id="ann", content=name, metadata={"pet": name != "car"})
    for name in ("dog", "cat", "car")
]


@contextmanager
def front(answer, upstream=None):
    """`answer(path, body)` gives a status, headers and a message, or None to ask `upstream`."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if staged := answer(self.path, body):
                status, headers, message = staged
                data = json.dumps({"error": "ChromaError", "message": message}).encode()
            else:
                with closing(HTTPConnection(upstream.host, upstream.port)) as connection:
                    connection.request(self.command, self.path, body, dict(self.headers))
                    real = connection.getresponse()
                    status, headers, data = real.status, {}, real.read()
            self.send_response(status)
            for header in (headers | {"Content-Length": len(data)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_DELETE = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def waits(monkeypatch):
    """They take no time. The clock starts at the epoch."""
    waits = []
    clock = SimpleNamespace(
        sleep=waits.append, monotonic=lambda: sum(waits), time=lambda: sum(waits)
    )
    monkeypatch.setattr(busy, "time", clock)
    return waits


@pytest.mark.parametrize("engine", ["qdrant", "chroma"])
@pytest.mark.parametrize(
    ("status", "retry_after", "expected"),
    [
        (429, "2", [2, 2]),
        (503, "Thu, 01 Jan 1970 00:00:04 GMT", [4, 0.1, 0.2, 0.4]),
        (503, None, [0.05, 0.1, 0.2, 0.4, 0.8, 1.6]),
        (429, "soon", [0.05, 0.1, 0.2, 0.4, 0.8, 1.6]),
        (429, "3600", []),
        (504, None, []),
        (403, "1", []),
    ],
)
def test_a_busy_server_is_waited_for_and_then_an_outage(
    engine, status, retry_after, expected, waits
):
    headers = {"Retry-After": retry_after} if retry_after else {}
    error = EngineRefused if status == 403 else EngineUnavailable

    def identify(url):
        with closing(find_engine(engine).connect(Address(url, ["http"]), 5)) as connection:
            connection.identify()

    with front(lambda *_: (status, headers, "later")) as url, pytest.raises(error, match="later"):
        identify(url)
    assert waits == expected


@pytest.mark.parametrize("status", [429, 503])
def test_chroma_works_when_every_request_is_turned_away_once(status, server_of, waits):
    seen, upserts = set(), []

    def once(path, body):
        if path.endswith("upsert"):
            upserts.append(body)
        is_new = path not in seen
        seen.add(path)
        return (status, {"Retry-After": "1"}, "busy") if is_new else None

    with front(once, server_of("chroma").address) as url, open_store("chroma", url=url) as store:
        store.insert_batch(PETS[:2])
        store.forget("ann", ["dog"])
        assert [hit.memory.content for hit in store.search("ann", "cat")] == ["cat"]
    assert waits == [1] * len(seen)
    assert upserts[0] != upserts[1]  # a revision is never written twice


@pytest.mark.parametrize("view", ["native", "normalized"])
@pytest.mark.parametrize("limited", ["collections?", "/get"])
def test_chroma_under_quotas_is_refused_before_any_row(view, limited, server_of):
    paths = []

    def quota(path, body):
        paths.append(path)
        if limited in path and ("limit=" in path or json.loads(body)["limit"] > 300):
            return 422, {}, "Quota exceeded: 'Limit value' exceeded quota limit for action 'Get'"
        return None

    chroma = server_of("chroma")
    before = chroma.engine.remote.contents(chroma.address)
    refusal = pytest.raises(EngineRefused, match=r"Chroma Cloud's.* 300 rows.*'Limit value'")
    with front(quota, chroma.address) as url, refusal, open_store("chroma", url=url, view=view):
        pass
    assert not any(path.endswith("upsert") for path in paths)
    assert chroma.engine.remote.contents(chroma.address) == before


ANY_FILTER = {"unindexed_filtering_retrieve": True, "unindexed_filtering_update": True}
STRICT = {"enabled": True} | dict.fromkeys(ANY_FILTER, False)


@pytest.mark.parametrize(
    ("strict", "metadata", "is_changed"),
    [
        (STRICT, {"recallcheck": "{}"}, True),
        (STRICT, None, False),
        (STRICT | ANY_FILTER, {"recallcheck": "{}"}, False),
        (STRICT | {"enabled": False}, {"recallcheck": "{}"}, False),
        (None, {"recallcheck": "{}"}, False),
    ],
)
def test_only_our_own_strict_qdrant_collection_is_eased(strict, metadata, is_changed):
    """No package has a Qdrant server. This one's key may read, and change nothing."""
    changes = []

    def request(method, path, body=None):
        if method == "GET":
            return {"config": {"strict_mode_config": strict, "metadata": metadata}}
        changes.append((method, body["strict_mode_config"]))
        raise EngineRefused("forbidden")

    collection = Collection("notes", 2, "cosine", "native")
    link = ServerLink(Address("http://127.0.0.1:1", ["http"]), 1)
    link.request, link.version = request, lambda: "1.18.3"
    with closing(QdrantConnection(link)) as connection:
        connection.driver(collection)
        assert changes == ([("PATCH", ANY_FILTER)] if is_changed else [])
        with pytest.raises(EngineRefused):
            connection.create(collection, "{}")
        assert changes[-1] == ("PUT", ANY_FILTER)


def _reindex(connection, name, kind):
    link, index = connection._link, MilvusClient.prepare_index_params()
    link.call("release_collection", name)
    link.call("drop_index", name, vector_index(link, name)["index_name"])
    index.add_index("embedding", kind, metric_type="COSINE")
    link.call("create_index", name, index)


@pytest.mark.parametrize("cause", ["reindexed", "cloud"])
def test_milvus_is_trusted_to_search_exactly_only_by_a_flat_index(cause, server_of, monkeypatch):
    server, embedder = server_of("milvus"), DeterministicEmbedder()

    def found(driver):
        hits = view_of(driver, embedder, ManualClock()).search("ann", "cat", where={"pet": True})
        return [hit.memory.memory_id for hit in hits]

    with (
        closing(server.connect()) as connection,
        closing(MilvusConnection(server.address, 60)) as other,
        server.temporary_collection(connection, embedder.dim, "cosine", "normalized") as flat,
    ):
        assert flat.abilities.exact_search
        if cause == "cloud":  # whose describe_index says FLAT too
            other._identity = "Zilliz Cloud", "2.6"
            other.abilities = replace(other.abilities, filters=flat.abilities.filters)
        else:
            _reindex(connection, flat.collection.name, "HNSW")
        approximate = other.driver(flat.collection)
        monkeypatch.setattr(approximate, "nearest", lambda _: pytest.fail("it asked the index"))
        view_of(approximate, embedder, ManualClock()).insert_batch(PETS)
        assert found(approximate) == ["cat", "dog"]
        _reindex(connection, flat.collection.name, "FLAT")
        assert found(connection.driver(flat.collection)) == ["cat", "dog"]
