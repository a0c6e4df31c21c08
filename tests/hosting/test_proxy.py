"""The proxy in front of a database: what the database and the client each get of a request."""

import socket
from contextlib import closing, nullcontext, suppress
from queue import Queue
from socketserver import BaseRequestHandler
from urllib.parse import urlsplit

import anyio
import pytest

from recallcheck.hosting.dependencies import ASKED_PAUSE, STORM, Dependencies, Outage, hurried
from recallcheck.hosting.loopback import Listener
from recallcheck.hosting.proxy import behind_a_proxy, why_no_proxy


@pytest.mark.parametrize(
    ("how", "arrives", "answer"),
    [
        (None, b"ping", b"PING"),
        ("refused", b"", None),
        ("cut", b"pi", None),
        ("lost", b"ping", None),
    ],
)
def test_a_request_meets_its_fault(how, arrives, answer):
    arrived, dependencies, got = Queue(), Dependencies(), None

    class Shouts(BaseRequestHandler):
        def handle(self):
            arrived.put(data := self.request.recv(99))
            self.request.sendall(data.upper())

    dependencies.outage = how and Outage("database", how)
    with closing(Listener(Shouts)) as database:
        url = nullcontext(f"db://ann:p%40ss@127.0.0.1:{database.port}/name?x=1")
        with behind_a_proxy(url, dependencies) as proxied:
            parts = urlsplit(proxied)
            assert proxied == f"db://ann:p%40ss@127.0.0.1:{parts.port}/name?x=1"
            with socket.create_connection(("127.0.0.1", parts.port), 10) as client:
                client.sendall(b"ping")
                with suppress(ConnectionResetError):
                    got = client.recv(99) or None
            assert (arrived.get(timeout=10), got) == (arrives, answer)


@pytest.mark.parametrize(
    "url",
    [
        "http://db.invalid:1",
        "https://localhost:1",
        "postgresql:///db?host=/run",
        "postgresql://localhost:1/?sslmode=verify-full",
    ],
)
def test_some_urls_take_no_proxy(url):
    assert why_no_proxy(url)


def test_a_lasting_outage_ends_for_a_client_that_never_gives_up():
    outage = Outage("embedder", "429", at=2, lasting=True)
    assert [outage.meet() for _ in range(STORM + 2)] == [None, *["429"] * STORM, None]


@pytest.mark.parametrize("pause", [0, ASKED_PAUSE])
def test_a_client_that_pauses_by_anyio_makes_no_storm(pause):
    outage = Outage("model", "500", lasting=True)

    async def retry():
        await anyio.sleep(0)  # which loads its backend
        with hurried(outage):
            while outage.meet():
                await anyio.sleep(pause)

    anyio.run(retry)
    assert (outage.failed, outage.is_storm) == (STORM, not pause)
