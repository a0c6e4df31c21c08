"""An MCP or HTTP server as a layer, named by `--service`. One server serves the whole run."""

import os
import socket
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from recallcheck.hosting.command import ErrorResponse
from recallcheck.hosting.host import Description, Launcher, OneServer, UnusableStore
from recallcheck.hosting.pipe import Child, CommandFailed
from recallcheck.hosting.secrets import Secrets
from recallcheck.hosting.service_clients import Broken, Connection, http_client, mcp_client
from recallcheck.hosting.service_file import ServiceFile
from recallcheck.model.environment import StoreEnv
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.runtime.cleanup import holding
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.process import bypass_proxy
from recallcheck.runtime.server import free_port
from recallcheck.runtime.signals import uninterrupted
from recallcheck.stores.forwarding import SCOPES

__tracebackhide__ = True

_STOP_SECONDS = 15.0  # to write out its data, or we would be the cause of the loss that we report


@dataclass(frozen=True)
class Service(Launcher):
    file: ServiceFile

    @classmethod
    def parse(cls, path: str | Path) -> "Service":
        file = ServiceFile.read(path)
        for package in {"mcp" if call.tool else "httpx" for call in file.calls.values()}:
            if find_spec(package) is None:
                raise InvalidInput(f"{path} needs {package}: pip install 'recallcheck[service]'")
        return cls(file)

    def __str__(self) -> str:
        return str(self.file.path)

    def load(self) -> "Service":
        return self

    def launch(self) -> "_Running":
        return _Running(self.file)


class _Server:
    """From one start to its stop. Of a server that the run did not start, only the connections."""

    def __init__(self, file: ServiceFile, run: Mapping[str, str], secrets: Secrets) -> None:
        self._file, self._run, self._secrets = file, run, secrets
        self._name = f"the server of {file.path.name}"
        self._connections: dict[tuple[object, bool], Connection] = {}
        self._child: Child | None = None
        self._failure: str | None = None
        self._failed = Future[None]()
        self._url: str | None = file.fill(file.url, run)
        secrets.learn(self._url)

    def start(self) -> None:
        if (command := self._file.fill(self._file.command, self._run)) is None:
            return
        if self._url is not None and _listens(self._url):
            raise self.fail(
                "was not started, since another already listens at its url. That one was sent "
                "nothing. Put {port} in the url, and in command or [env]"
            )
        env = os.environ | self._file.fill(self._file.env, self._run)
        with uninterrupted():
            self._child = child = Child(
                command,
                str(self._file.path.parent),
                self._name,
                self._secrets.scrub,
                env,
                logs_output=self._url is not None,
            )
        self._failed = child.failed
        while self._url is not None and not _listens(self._url):
            if wait([child.failed], 0.05).done:
                raise self.fail("did not start")

    @property
    def failure(self) -> str | None:
        return self._failure if self._child is None else self._child.failure

    def fail(self, what: str) -> CommandFailed:
        if self._child is not None:
            return self._child.fail(what)
        if self._failure is None:
            self._failure = f"{self._name} {what}"
            self._failed.set_result(None)
        return CommandFailed(self._failure)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        if self.failure is not None:
            raise CommandFailed(self.failure)
        try:
            yield
        except Broken as broken:
            if self._child is not None:
                wait([self._failed], 1)  # if it has died, how it did says more
            raise self.fail(self._secrets.shown(str(broken))) from None
        except KeyboardInterrupt:  # or the clean-up would wait behind the same call
            self.fail("was interrupted")
            raise

    def _connection(self, handle: object, is_mcp: bool) -> Connection:
        key = (handle if self._url else None), is_mcp
        if key not in self._connections:
            file, run = self._file, self._run
            client = mcp_client(file, run, self._child) if is_mcp else http_client(file, run)
            self._connections[key] = Connection(client, self._failed)
        return self._connections[key]

    def connect(self, handle: object) -> None:
        with self._watched():
            if self._child is None and not _listens(str(self._url), 10):
                raise Broken("cannot be reached: nothing listens at its url")
            for call in self._file.calls.values():
                self._connection(handle, call.tool is not None).wait_until_open()

    def ask(self, handle: object, method: str, values: Mapping[str, str]) -> Any:
        with self._watched():
            connection = self._connection(handle, self._file.calls[method].tool is not None)
            try:
                return connection.ask(method, {**self._run, **values})
            except ErrorResponse as error:
                error.args = (self._secrets.shown(str(error)),)
                raise

    def disconnect(self, handle: object) -> None:
        for key in [key for key in self._connections if key[0] is handle]:
            self._connections.pop(key).close()

    def stop(self) -> None:
        with uninterrupted():
            while self._connections:
                self._connections.popitem()[1].close()
            if self._child is not None:
                self._child.close(_STOP_SECONDS)


def _listens(url: str, seconds: float = 1) -> bool:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    with suppress(OSError), socket.create_connection((parts.hostname, port), seconds):
        return True
    return False


class _Running(OneServer):
    def __init__(self, file: ServiceFile) -> None:
        self._file, self.secrets = file, Secrets(file.secrets())
        self.is_ours = file.command is not None
        self._server: _Server | None = None
        self._open = Counter[str]()  # handles, by the name of each env that has had one
        scopes = {name: frozenset(SCOPES) & file.placeholders(name) for name in file.calls}
        self._description = Description(file.path.stem, file.traits, scopes)
        if self.is_ours:
            self.lacks = {"new_process": "a reopen judges this: it restarts the server"}
        else:
            why = "the run did not start the server, so it cannot restart it"
            self.lacks = dict.fromkeys(("second_handle", "new_process"), why)
        bypass_proxy()
        self._stack, home = ExitStack(), None
        with suppress(EngineUnavailable):  # as a store needs no home that it can write
            home = self._stack.enter_context(holding(Lease.temporary())).directory
        folder = tempfile.TemporaryDirectory("", "service-", home, True)
        self._folder = self._stack.enter_context(folder)
        self._directory = self._new_directory()
        self._stack.callback(self._stop)

    def _new_directory(self) -> str:
        """Each has a parent of its own, since a server may keep files beside its directory."""
        (directory := Path(tempfile.mkdtemp(dir=self._folder), "data")).mkdir()
        return str(directory)

    @property
    def failure(self) -> str | None:
        return None if self._server is None else self._server.failure

    def give_up(self, reason: str) -> Exception:
        return self._server.fail(f"hangs: {reason}") if self._server else CommandFailed(reason)

    def close(self) -> None:
        with uninterrupted():
            self._stack.close()

    def _stop(self) -> None:
        """One that has failed stays, so that it is not started again."""
        if self._server is not None:
            has_failed = self.failure is not None
            self._server.stop()
            self._server = self._server if has_failed else None

    @contextmanager
    def elsewhere(self) -> Iterator[None]:
        self._stop()
        usual, self._directory = self._directory, self._new_directory()
        try:
            yield
        finally:
            self._stop()
            self._directory = usual

    def __call__(self, env: StoreEnv) -> "_Proxy":
        if self._open[env.name] and self._file.url is None:
            raise UnusableStore("an MCP server on stdio has one client")
        if self.is_ours and self._open.get(env.name) == 0:  # a reopen
            self._stop()
        if self._server is None:
            run = {"port": str(free_port()), "directory": self._directory}
            run["provider_url"] = env.provider_url
            self._server = _Server(self._file, run, self.secrets)
            self._server.start()
        proxy = _Proxy(self, env.name, self._description)
        self._server.connect(proxy)
        self._open[env.name] += 1
        return proxy

    def ask(self, proxy: "_Proxy", method: str, values: Mapping[str, str]) -> Any:
        assert self._server is not None
        return self._server.ask(proxy, method, values)

    def release(self, proxy: "_Proxy", name: str) -> None:
        self._open[name] -= 1
        if self._server is not None:
            self._server.disconnect(proxy)


def folder_of(source: object) -> Path | None:
    """If it is a running service, the folder that holds its `{directory}` and nothing else."""
    return Path(source._directory).parent if isinstance(source, _Running) else None


class _Proxy:
    def __init__(self, service: _Running, name: str, about: Description) -> None:
        self._service, self._name, self._is_open = service, name, True
        self.__description__ = about
        vars(self).update({method: partial(self._call, method) for method in about.methods})

    def _call(self, method: str, /, user_id: str, words: str = "", **scopes: str) -> Any:
        values = {"user_id": user_id, "text": words, "query": words}
        return self._service.ask(self, method, values | dict.fromkeys(SCOPES, "main") | scopes)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._service.release(self, self._name)
