"""What `engine_store` and `recallcheck_server` give. Tests share a server and nothing in it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing

import pytest

from recallcheck.model.embedders import DeterministicEmbedder
from recallcheck.model.protocol import ScopableStore
from recallcheck.model.time import system_clock
from recallcheck.oracle.target import why_no_restart
from recallcheck.plugin.session import UserSession
from recallcheck.runtime.server import Host, Server
from recallcheck.stores.normalized import view_of


class ServerHandle:
    """A server that a test leaves dead or paused is brought back for the next one."""

    def __init__(self, server: Server, url: str) -> None:
        self._server = server
        self.url, self.product = url, server.product

    def __repr__(self) -> str:  # pytest shows it, and the URL may hold a password
        return f"<{self.product}, {self._server.runtime}>"

    def kill(self) -> None:
        """End it with SIGKILL."""
        host = self._host()
        if host.running():
            host.kill()

    def pause(self) -> AbstractContextManager[object]:
        """Freeze it until `start()`, or, in a `with`, until the block ends."""
        self._host().pause()
        resuming = ExitStack()
        resuming.callback(self.start)
        return resuming

    def start(self) -> None:
        """Bring it back on the same data and URL, and wait until it answers."""
        _bring_back(self._server)

    def _host(self) -> Host:
        if (reason := why_no_restart(self._server)) is not None:
            pytest.skip(f"unsupported: {reason}")
        assert self._server.host is not None
        return self._server.host


def _bring_back(server: Server) -> None:
    if server.host is not None:
        if server.host.running():
            server.host.resume()
        server.start()


def handle_on(config: pytest.Config, engine: str) -> Iterator[ServerHandle]:
    server = UserSession.of(config).server(engine, for_store=True)
    if server.engine.is_fake:
        pytest.fail(f"recallcheck_server needs a real engine, and {engine} is a fake", False)
    with server.private_url() as url:
        yield ServerHandle(server, url)
        _bring_back(server)


def store_on(config: pytest.Config, engine: str) -> Iterator[ScopableStore]:
    server, embedder = UserSession.of(config).server(engine), DeterministicEmbedder()
    with (
        closing(server.connect()) as connection,
        server.temporary_collection(connection, embedder.dim, "cosine", "normalized") as driver,
    ):
        yield view_of(driver, embedder, system_clock)
        _bring_back(server)
