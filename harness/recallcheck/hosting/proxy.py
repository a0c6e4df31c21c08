"""A loopback proxy in front of a database, which can refuse or cut a request, or lose its reply.

It knows no protocol. A request is what a client sends until it is next answered.
"""

import select
import socket
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from socketserver import BaseRequestHandler
from urllib.parse import urlsplit

from recallcheck.hosting.dependencies import Dependencies
from recallcheck.hosting.loopback import Listener

_CHUNK = 1 << 20
_RESET = struct.pack("ii", 1, 0)  # as SO_LINGER


def why_no_proxy(url: str) -> str | None:
    parts = urlsplit(url)
    if parts.hostname is None or parts.port is None or "host=" in parts.query:
        return "the database's URL names no host and port to put a proxy in front of"
    if parts.hostname not in ("127.0.0.1", "localhost"):
        # A client may take only the host from its URL, and would then reach another server here.
        return "a proxy stands only in front of a database on this machine"
    if parts.scheme == "https" or "verify-full" in parts.query:
        return "a proxy cannot stand in for a server whose certificate is checked"
    return None


@contextmanager
def behind_a_proxy(
    source: AbstractContextManager[str | None], dependencies: Dependencies
) -> Iterator[str]:
    with source as url:
        parts = urlsplit(url or "")
        assert parts.hostname is not None
        assert parts.port is not None
        with closing(_Proxy((parts.hostname, parts.port), dependencies)) as proxy:
            user, at, _ = parts.netloc.rpartition("@")
            yield parts._replace(netloc=f"{user}{at}127.0.0.1:{proxy.port}").geturl()


class _Proxy(Listener):
    def __init__(self, upstream: tuple[str, int], dependencies: Dependencies) -> None:
        self.upstream, self.dependencies = upstream, dependencies
        super().__init__(_Relay)


class _Relay(BaseRequestHandler):
    server: _Proxy

    def handle(self) -> None:
        client = self.request
        with suppress(OSError), socket.create_connection(self.server.upstream, 30) as database:
            database.settimeout(None)
            for end in client, database:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._relay(client, database):
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)

    def _relay(self, client: socket.socket, database: socket.socket) -> bool:
        """Until either end hangs up, or a fault ends it. Says whether one did."""
        is_answered, how = True, None
        ends = select.poll()
        for end in client, database:
            ends.register(end, select.POLLIN)
        while True:
            source = client if ends.poll()[0][0] == client.fileno() else database
            if not (data := source.recv(_CHUNK)):
                return False
            if source is database:
                if how == "lost":
                    return True
                is_answered = True
                client.sendall(data)
                continue
            if is_answered:
                is_answered, how = False, self.server.dependencies.meet("database")
            if how in ("refused", "cut"):
                database.sendall(data[: len(data) // 2] if how == "cut" else b"")
                return True
            database.sendall(data)
