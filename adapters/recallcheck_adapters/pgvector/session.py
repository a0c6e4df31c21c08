"""Pooled Postgres connections, on which no call outlasts its time-out."""

import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

import psycopg
from pgvector.psycopg.vector import register_vector_info
from psycopg.rows import TupleRow
from psycopg.types import TypeInfo
from psycopg_pool import ConnectionPool

from recallcheck.driver import Address
from recallcheck_adapters.calls import refused, unavailable

Client = psycopg.Connection[TupleRow]

_PRODUCT = "Postgres"
_USES_TO_PREPARE = 5
# Connection lost, shutting down or starting up, and too many clients.
_OUTAGES = ("08", "57P", "53300")
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # the cheapest to set up


class _Pooled(Client):
    """The pool takes over the connection that showed the server to be there."""

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        opened: list[Self] = options.pop("opened", [])
        try:
            return opened.pop()
        except IndexError:
            return super().connect(conninfo, **options)


class Sessions:
    def __init__(self, address: Address, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._options: dict[str, Any] = {
            "autocommit": True,
            "connect_timeout": max(2, round(timeout)),
            "prepare_threshold": None,
            # A spare connection may idle for minutes, which a NAT would take for its end.
            "keepalives_idle": address.query.get("keepalives_idle", 60),
        }
        self._pool: ConnectionPool[Client] | None = None
        self._lock, self._watchdog = threading.Lock(), Watchdog()

    @contextmanager
    def direct(self) -> Iterator[Client]:
        """A connection of its own, which needs no extension."""
        with (
            self._translated(),
            psycopg.connect(self._address.url, **self._options) as client,
            self._watchdog.watching(client.fileno(), self._timeout),
        ):
            yield client

    @contextmanager
    def pooled(self, timeout: float | None = None) -> Iterator[Client]:
        with self._translated():
            pool = self._open_pool()
            try:
                with (
                    pool.connection() as client,
                    self._watchdog.watching(client.fileno(), timeout or self._timeout),
                ):
                    yield client
            except psycopg.OperationalError as error:
                if _is_outage(error):
                    self._discard(pool)  # its other connections are as dead as this one
                raise

    def _open_pool(self) -> ConnectionPool[Client]:
        with self._lock:
            if self._pool is None:
                self._pool = ConnectionPool(
                    self._address.url,
                    connection_class=_Pooled,
                    kwargs=self._options | {"opened": [self._first()]},
                    min_size=0,
                    max_size=8,
                    timeout=self._timeout,
                    configure=self._configure,
                    check=_check_still_open,
                    open=True,
                )
            return self._pool

    def _first(self) -> Client:
        """Unlike the pool, this says why connecting failed."""
        with ExitStack() as on_error:
            client = on_error.enter_context(_Pooled.connect(self._address.url, **self._options))
            with (
                self._watchdog.watching(client.fileno(), self._timeout),
                suppress(psycopg.errors.UniqueViolation),
            ):
                client.execute("CREATE EXTENSION IF NOT EXISTS vector")
            on_error.pop_all()
        return client

    def _configure(self, client: Client) -> None:
        with self._watchdog.watching(client.fileno(), self._timeout):
            # A pooler makes up the process id, and may not keep a prepared statement for us.
            if client.execute("SELECT pg_backend_pid()").fetchone() == (client.info.backend_pid,):
                client.prepare_threshold = _USES_TO_PREPARE
            # Only this type is used, and a new backend takes milliseconds to look each one up.
            register_vector_info(client, TypeInfo.fetch(client, "vector"))
            # pgvector's documented way to get k rows from a filtered index scan, from 0.8 on.
            client.execute("SELECT '[1]'::vector")  # loads the library that defines the setting
            client.execute(
                "SELECT set_config('hnsw.iterative_scan', 'strict_order', false)"
                " WHERE current_setting('hnsw.iterative_scan', true) IS NOT NULL"
            )

    def _discard(self, pool: ConnectionPool[Client]) -> None:
        with self._lock:
            if self._pool is pool:
                self._pool = None
        # Closing waits for connection attempts, and the caller's time is already up.
        threading.Thread(target=pool.close, args=[2 * self._timeout + 5], daemon=True).start()

    def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            words = unavailable if _is_outage(error) else refused
            raise words(_PRODUCT, self._address, error) from None


def _is_outage(error: psycopg.Error) -> bool:
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_OUTAGES)


def _check_still_open(client: Client) -> None:
    """An idle connection has nothing to read unless the server hung up. This costs no request."""
    with _Selector() as selector:
        selector.register(client.fileno(), selectors.EVENT_READ)
        if selector.select(timeout=0):
            client.close()
            raise psycopg.OperationalError("the server closed an idle connection")


_ROUND_SECONDS = 0.1


class Watchdog:
    """Hangs up on calls that outlast their time. A paused server enforces no statement_timeout.

    One thread serves all calls, since starting a timer takes as long as a short query.
    """

    def __init__(self) -> None:
        self._deadlines: dict[socket.socket, float] = {}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @contextmanager
    def watching(self, descriptor: int, seconds: float) -> Iterator[None]:
        # A copy, since the client may close its own and the number then go to another socket.
        with socket.socket(fileno=socket.dup(descriptor)) as line:
            with self._lock:
                self._deadlines[line] = time.monotonic() + seconds
                if self._thread is None or not self._thread.is_alive():  # as after a fork
                    self._thread = threading.Thread(target=self._patrol, daemon=True)
                    self._thread.start()
            try:
                yield
            finally:
                with self._lock:
                    del self._deadlines[line]

    def _patrol(self) -> None:
        while True:
            time.sleep(_ROUND_SECONDS)
            with self._lock:
                if not self._deadlines:
                    self._thread = None
                    return
                for line, deadline in self._deadlines.items():
                    if time.monotonic() >= deadline:
                        with suppress(OSError):
                            line.shutdown(socket.SHUT_RDWR)
