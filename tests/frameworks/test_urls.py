"""A factory goes where all of `env.url` says, or refuses."""

import secrets
import socketserver
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import quote, urlsplit

import pytest

from recallcheck import InvalidInput, Memory

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.filterwarnings("ignore:Relevance scores must be between"),
    pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection"),
    pytest.mark.filterwarnings("ignore:Failed to obtain server version"),
]

ON_CHROMA = ON_MILVUS = ["langchain", "mem0"]
ON_QDRANT = ["haystack", "langchain", "llamaindex", "mem0"]
ON_POSTGRES = [*ON_QDRANT, "langgraph"]
NOTE = Memory(user_id="ann", content="a cat")
TLS_HANDSHAKE = b"\x16\x03"


@pytest.fixture
def first_bytes(shipped, cleanup, monkeypatch):
    """What each connection sends to a server on loopback that turns everyone away."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    heard = []

    class Doorman(socketserver.BaseRequestHandler):
        def handle(self):
            heard.append(self.request.recv(65536))
            self.request.sendall(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n")

    def listen(name, url):
        with socketserver.TCPServer(("127.0.0.1", 0), Doorman) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            with suppress(Exception), cleanup:
                host = f"127.0.0.1:{server.server_address[1]}"
                shipped(name, url.replace("HOST", host)).insert_batch([NOTE])
            server.shutdown()
        assert heard
        return heard

    return listen


@pytest.mark.parametrize("framework", ON_QDRANT)
def test_qdrant_gets_the_key_and_the_prefix(framework, first_bytes):
    for request in first_bytes(f"{framework}.qdrant", "http://:k%2Fey@HOST/team/"):
        assert request.split()[1].startswith(b"/team")
        assert b"\r\napi-key: k/ey\r\n" in request


@pytest.mark.parametrize("framework", ON_CHROMA)
@pytest.mark.parametrize(
    ("credentials", "header"),
    [(":t%2Fk", b"Bearer t/k"), ("ann:p%40ss", b"Basic " + b64encode(b"ann:p@ss"))],
)
def test_chroma_gets_the_credentials(framework, credentials, header, first_bytes):
    for request in first_bytes(f"{framework}.chroma", f"http://{credentials}@HOST"):
        assert b"\r\nAuthorization: " + header + b"\r\n" in request


@pytest.mark.parametrize(
    "name", [f"{one}.qdrant" for one in ON_QDRANT] + [f"{one}.chroma" for one in ON_CHROMA]
)
def test_https_sends_nothing_in_the_clear(name, first_bytes):
    assert {sent[:2] for sent in first_bytes(name, "https://:key@HOST")} == {TLS_HANDSHAKE}


@pytest.mark.parametrize("framework", ON_CHROMA)
def test_chroma_writes_in_the_urls_tenant_and_database(framework, shipped, server_of):
    import chromadb

    address, name = server_of("chroma").address, f"team-{secrets.token_hex(4)}"
    with chromadb.HttpClient(address.host, address.port) as client:
        before = client.count_collections()
        client._admin_client.create_tenant(name)
        client._admin_client.create_database("notes", name)
        url = f"{address.origin}?tenant={name}&database=notes"
        shipped(f"{framework}.chroma", url).insert_batch([NOTE])
        assert client.count_collections() == before
        client.set_tenant(name, "notes")
        assert [one.count() for one in client.list_collections()] == [1]


@pytest.mark.parametrize("framework", ON_MILVUS)
def test_milvus_writes_in_the_urls_database(framework, shipped, server_of):
    from pymilvus import MilvusClient

    origin, name = server_of("milvus").address.origin, f"team_{secrets.token_hex(4)}"
    with closing(MilvusClient(origin)) as client:
        before = client.list_collections()
        client.create_database(name)
        store = shipped(f"{framework}.milvus", f"{origin}/{name}")
        store.insert_batch([NOTE])
        assert len(store.search("ann", NOTE.content)) == 1
        assert client.list_collections() == before
    with closing(MilvusClient(origin, db_name=name)) as client:
        assert len(client.list_collections()) == 1


@pytest.mark.parametrize("framework", ON_MILVUS)
@pytest.mark.parametrize(("credentials", "token"), [(":t%2Fk", "t/k"), ("ann:p%40ss", "ann:p@ss")])
def test_milvus_gets_the_credentials(framework, credentials, token, shipped):
    import grpc

    heard = []

    class Doorman(grpc.GenericRpcHandler):
        def service(self, call):
            heard.append(dict(call.invocation_metadata).get("authorization"))
            return grpc.unary_unary_rpc_method_handler(
                lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "who?")
            )

    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [Doorman()])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        with suppress(Exception):
            shipped(f"{framework}.milvus", f"http://{credentials}@127.0.0.1:{port}")
        server.stop(None).wait()
    assert set(heard) == {b64encode(token.encode()).decode()}


@pytest.mark.parametrize(
    ("name", "url", "part"),
    [
        ("langchain.chroma", "http://127.0.0.1:1/notes", "a path"),
        ("mem0.chroma", "http://127.0.0.1:1?db=secret", "the parameter db"),
        ("langchain.milvus", "http://127.0.0.1:1?db_name=secret", "the parameter db_name"),
        ("haystack.qdrant", "http://ann:secret@127.0.0.1:1", "a user name"),
    ],
)
def test_a_part_that_the_client_has_no_place_for_is_refused(name, url, part, shipped):
    with pytest.raises(InvalidInput, match=part) as caught:
        shipped(name, url)
    assert "secret" not in str(caught.value)


@pytest.fixture
def postgres(server_of):
    """A connection to an empty database whose name a URL must encode, and that URL."""
    from psycopg import connect

    url, name = server_of("pgvector").address.url, f"our notes/{secrets.token_hex(4)}"
    with connect(url, autocommit=True) as admin:
        admin.execute(f'CREATE DATABASE "{name}"')
        url = urlsplit(url)._replace(path=f"/{quote(name, safe='')}").geturl()
        with connect(url, autocommit=True) as connection:
            yield connection, url
        admin.execute(f'DROP DATABASE "{name}" WITH (FORCE)')


def tables(connection):
    asked = "SELECT tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information_schema)'"
    return sorted(name for [name] in connection.execute(asked))


@pytest.mark.parametrize("framework", ON_POSTGRES)
def test_postgres_gets_the_urls_parameters_and_keeps_no_table(
    framework, postgres, shipped, cleanup
):
    connection, url = postgres
    with cleanup:
        store = shipped(f"{framework}.pgvector", f"{url}?application_name=a+b&connect_timeout=9")
        store.insert_batch([NOTE])
        assert tables(connection)
        others = "SELECT application_name FROM pg_stat_activity WHERE pid != pg_backend_pid()"
        others += " AND datname = current_database() AND backend_type = 'client backend'"
        assert set(connection.execute(others)) == {("a+b",)}
    assert tables(connection) == []


def test_langgraph_leaves_the_applications_tables_alone(postgres, shipped, cleanup):
    from langgraph.store.postgres import PostgresStore

    connection, url = postgres
    index = {"dims": 2, "embed": lambda texts: [[1.0, 0.0] for _ in texts]}
    with PostgresStore.from_conn_string(url, index=index) as application:
        application.setup()
        application.put(("memories", "ann"), "real", {"content": "kept"})
        before = tables(connection)
        with cleanup:
            store = shipped("langgraph.pgvector", url)
            store.forget("ann", ["real"])
            store.insert_batch([NOTE])
            assert [hit.memory for hit in store.search("ann", "q")] == [NOTE]
        assert [item.key for item in application.search(("memories",), query="q")] == ["real"]
    assert tables(connection) == before


def test_langgraph_refuses_a_server_that_ignores_its_schema(
    postgres, shipped, cleanup, monkeypatch
):
    """As a pooler may, which leaves out a connection's options."""
    import psycopg

    connect, (connection, url) = psycopg.connect, postgres
    monkeypatch.setattr(
        psycopg, "connect", lambda *given, options="", **rest: connect(*given, **rest)
    )
    with cleanup, pytest.raises(InvalidInput, match="ignores a connection's search_path"):
        shipped("langgraph.pgvector", url)
    assert tables(connection) == []
