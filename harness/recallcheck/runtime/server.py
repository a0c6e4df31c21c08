"""A running engine: how it is started, its connections, and its throwaway collections."""

import secrets
import shutil
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from recallcheck.driver.address import Address
from recallcheck.driver.engine import Clientless, Engine, InProcess, ProcessRecipe
from recallcheck.driver.interface import Collection, Connection, Driver
from recallcheck.model.errors import EngineRefused, EngineUnavailable
from recallcheck.runtime.choice import Choice
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.process import ProcessHost, bypass_proxy
from recallcheck.runtime.registry import installed_version, require_packages
from recallcheck.runtime.scratch import Scratch
from recallcheck.runtime.signals import uninterrupted
from recallcheck.stores.labels import open_collection, temporary_name


class Host(Protocol):
    """One server's life, apart from its data. It keeps its port from one launch to the next."""

    def launch(self) -> None:
        """Start it, without waiting until it is ready."""

    def stop(self) -> None:
        """Shut it down in good order."""

    def kill(self) -> None:
        """End it with SIGKILL."""

    def discard(self) -> None:
        """Shut it down and keep nothing of it but its data."""

    def instance(self) -> str:
        """Differs from one launch to the next."""

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def running(self) -> bool: ...

    def log_tail(self) -> str: ...


CALL_SECONDS = 60.0
_PROBE_SECONDS = 5.0
_BUSY_PROBE_SECONDS = 20.0  # a server under load is not a dead one
_START_SECONDS = 180.0
_MOST_LAUNCHES = 5
_LOG_LINES = 15


class _BrokenClient(EngineUnavailable):
    """No wait for the server will mend it."""


def _import_error_behind(error: BaseException | None) -> ImportError | None:
    """A client may import late, inside a call whose errors its adapter translates."""
    while error is not None and not isinstance(error, ImportError):
        error = error.__context__
    return error


@dataclass
class Server:
    engine: Engine
    runtime: str  # container, embedded or url
    reason: str  # why this runtime was chosen
    lease: Lease
    place: Address | Path  # a path if it runs inside this process
    host: Host | None = None  # None unless we started it: nothing else is ever stopped or killed
    image: str | None = None
    product: str = ""
    version: str | None = None
    reimplementation: bool = False
    clientless: Clientless | None = None  # what stands in for a client that is not installed
    created: dict[str, float] = field(default_factory=dict)  # when, for each temporary collection

    @property
    def address(self) -> Address | None:
        return self.place if isinstance(self.place, Address) else None

    def connect(self, timeout: float = CALL_SECONDS) -> Connection:
        return self.engine.connect(self.place, timeout)

    @cached_property
    def scratch(self) -> Scratch | None:
        """None if the run started the server, and so owns all that is in it."""
        if self.runtime != "url" or self.engine.remote is None or self.address is None:
            return None
        return Scratch(self.engine.remote, self.address, self.lease)

    @contextmanager
    def private_url(self) -> Iterator[str]:
        """A URL for someone else's client, on an empty database where we may make one.

        In place of a server that runs inside the client, it is a new folder.
        """
        name, remote = temporary_name(), self.engine.remote
        if self.address is None:
            try:
                yield str(self.lease.directory / name)
            finally:
                shutil.rmtree(self.lease.directory / name, ignore_errors=True)
        elif self.scratch is not None:
            with self.scratch.database() as url:
                yield url
        elif self.clientless is not None and self.clientless.sandbox is not None:
            with self.clientless.sandbox(self.address, self._execute, name) as url:
                yield url
        elif (
            remote is None or remote.sandbox is None or not remote.always_sandbox or self.clientless
        ):
            yield self.address.url
        else:
            with _dropped_with_the_server(remote.sandbox(self.address, name)) as url:
                yield url

    def probe(self, timeout: float = _PROBE_SECONDS) -> None:
        """Make a real request on a new connection. Raises EngineUnavailable if it fails."""
        try:
            if self.clientless is not None:
                assert self.address is not None
                self.product, version = self.clientless.identify(
                    self.address, self._execute, timeout
                )
            else:
                with closing(self.connect(timeout)) as connection:
                    self.product, version = connection.identify()
                    self.reimplementation = connection.tuning.reimplementation
        except (EngineRefused, ImportError) as error:
            if (missing := _import_error_behind(error)) is not None:
                raise _BrokenClient(
                    f"the client of {self.engine.name} cannot be imported ({missing}); "
                    f"install what it lacks, or another version of {self.engine.packages[0]}"
                ) from None
            raise EngineUnavailable(str(error)) from None
        self.version = version or self.version

    def _execute(self, argv: Sequence[str]) -> str:
        from recallcheck.runtime.container import ContainerHost  # slow to import

        assert isinstance(self.host, ContainerHost)
        return self.host.execute(argv)

    def outage(self) -> str | None:
        """Why the server does not answer, or None if it does."""
        if self.host is not None and not self.host.running():
            return self.with_log("stopped")
        try:
            self.probe(timeout=_BUSY_PROBE_SECONDS)
        except EngineUnavailable as error:
            return str(error)
        return None

    def start(self) -> None:
        """Launch it unless it runs, and wait until it answers."""
        assert self.host is not None
        if not self.host.running():
            self.host.launch()
        deadline, launches = time.monotonic() + _START_SECONDS, 1
        while True:
            try:
                return self.probe(timeout=2)
            except _BrokenClient:
                raise
            except EngineUnavailable as error:
                if not self.host.running():
                    if launches == _MOST_LAUNCHES or not self._lost_a_race():
                        raise EngineUnavailable(self.with_log("stopped as it started")) from None
                    self.host.launch()
                    launches += 1
                if time.monotonic() > deadline:
                    late = f"did not answer within {_START_SECONDS:.0f} s ({error})"
                    raise EngineUnavailable(self.with_log(late)) from None
            time.sleep(1 if self.clientless else 0.1)  # a probe may start a process

    def _lost_a_race(self) -> bool:
        assert self.host is not None
        if self.image is None or self.engine.container is None:
            return False
        log = self.host.log_tail()
        return any(words in log for words in self.engine.container.start_races)

    def become(self, engine: Engine, image: str | None) -> None:
        """Stop, and start another version on the same data, port and password."""
        assert self.host is not None
        self.host.discard()
        self.lease.record(image=image)
        other = recorded(engine, self.lease, self.reason)
        self.engine, self.host, self.image, self.version = engine, other.host, image, other.version
        self.start()

    def with_log(self, what: str) -> str:
        assert self.host is not None
        assert self.address is not None
        lines = self.address.scrub(self.host.log_tail()).splitlines()[-_LOG_LINES:]
        log = "".join(f"\n  {line:.300}" for line in lines) or " none"
        where = self.image or self.runtime
        return f"{self.engine.name} ({where}) {what}. Its last log lines:{log}"

    @contextmanager
    def temporary_collection(
        self,
        connection: Connection | Callable[[], Connection],
        dim: int,
        metric: str,
        view: str,
        settings: Mapping[str, int | str] | None = None,
        second_vector: bool = False,
    ) -> Iterator[Driver]:
        """A caller that may reconnect meanwhile gives a function for its current connection."""
        current = connection if callable(connection) else lambda: connection
        collection = Collection(temporary_name(), dim, metric, view, settings or {}, second_vector)
        # Noted first, so that the next run drops it if this one is killed.
        self._note(lambda names: [*names, collection.name])
        self.created[collection.name] = time.time()
        try:
            with uninterrupted():  # a drop that overtook the creation would miss it
                driver = open_collection(current(), collection)
            yield driver
        finally:
            del self.created[collection.name]
            # On a dead server it stays noted, and the error that brought us here is not hidden.
            with uninterrupted(), suppress(EngineUnavailable):
                current().drop(collection.name)
                self._note(lambda names: [name for name in names if name != collection.name])

    def _note(self, change: Callable[[list[str]], list[str]]) -> None:
        if self.runtime == "url":  # elsewhere collections go with the server's data
            self.lease.record(collections=change(self.lease.read().get("collections", [])))


@contextmanager
def _dropped_with_the_server(sandbox: AbstractContextManager[str]) -> Iterator[str]:
    """A check may have left the server dead. Its data is removed at the end anyway."""
    stack = ExitStack()
    try:
        yield stack.enter_context(sandbox)
    finally:
        with suppress(EngineUnavailable):
            stack.close()


def in_process(engine: Engine, choice: Choice, lease: Lease, path: Path) -> Server:
    server = Server(engine, choice.runtime, choice.reason, lease, path)
    server.probe()
    return server


def started(
    engine: Engine,
    choice: Choice,
    lease: Lease,
    clientless: Clientless | None = None,
    *,
    hurried: bool = False,
) -> Server:
    """Start the engine on this runtime, or join the server that the lease already has.

    Only a server that nothing but our own views will use may be `hurried`.
    """
    if choice.image is None and isinstance(engine.embedded, ProcessRecipe):
        require_packages(engine, engine.embedded.packages)
    lease.record(runtime=choice.runtime, image=choice.image, hurried=hurried)
    if choice.image is None and isinstance(engine.embedded, InProcess):
        return in_process(engine, choice, lease, lease.directory / "data")

    ledger = lease.read()
    port = ledger["port"] if ledger.get("idle") is False else free_port()
    password = ledger.get("password") or secrets.token_hex(16)
    if choice.image is not None and ledger.get("idle") is not False:
        lease.record(route=_route())
    lease.record(port=port, password=password, idle=False)
    server = recorded(engine, lease, choice.reason)
    server.clientless = clientless
    server.start()
    return server


def recorded(engine: Engine, lease: Lease, reason: str) -> Server:
    """The server that a lease records, whether or not it runs."""
    assert engine.remote is not None
    ledger = lease.read()
    image, port, password = ledger["image"], ledger["port"], ledger["password"]
    url = engine.remote.url.format(port=port, password=password)
    if (name := ledger.get("route", {}).get("host", "127.0.0.1")) != "127.0.0.1":
        url = url.replace("127.0.0.1", name)
        bypass_proxy(name)
    address = Address(url, engine.remote.schemes)
    host, version = _host(engine, image, lease, port, password)
    return Server(engine, ledger["runtime"], reason, lease, address, host, image, version=version)


def _host(
    engine: Engine, image: str | None, lease: Lease, port: int, password: str
) -> tuple[Host, str | None]:
    """The host, and the version to report if the server will not tell its own."""
    if image is None:
        recipe = engine.embedded
        assert isinstance(recipe, ProcessRecipe)
        version = installed_version(recipe.version_from) if recipe.version_from else None
        return ProcessHost(recipe, lease, port, password), recipe.version or version

    from recallcheck.runtime.container import ContainerHost  # slow to import

    assert engine.container is not None
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2] or "latest"
    return ContainerHost(engine.container, image, lease, port, password), tag


def _route() -> dict[str, str | None]:
    from recallcheck.runtime import docker, route  # slow to import

    with docker.daemon() as client:
        return asdict(route.find_route(client))


def free_port() -> int:
    """Below the ephemeral range, so that no outgoing connection takes it during a restart."""
    for _ in range(100):
        port = 20_000 + secrets.randbelow(12_000)
        with socket.socket() as trial, suppress(OSError):
            trial.bind(("127.0.0.1", port))
            return port
    raise EngineUnavailable("no free port on 127.0.0.1 between 20000 and 32000")
