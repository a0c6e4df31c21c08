"""Removes what a lease records: at the end of its own run, or in the next after a SIGKILL."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from recallcheck.model.errors import EngineRefused, EngineUnavailable, InvalidInput
from recallcheck.runtime.lease import Lease, home
from recallcheck.runtime.process import stop_process
from recallcheck.runtime.server import Server
from recallcheck.runtime.signals import uninterrupted


def fingerprint(server: Server) -> str:
    """Tells one server from another without keeping its password."""
    return hashlib.sha256(f"{server.engine.name} {server.address!r}".encode()).hexdigest()


@contextmanager
def writing_home() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EngineUnavailable(
            f"cannot write under {home()} ({error.strerror}); set RECALLCHECK_HOME"
        ) from None


@contextmanager
def holding(lease: Lease) -> Iterator[Lease]:
    with ExitStack() as stack:
        with writing_home(), lease.gate(), uninterrupted():
            lease.hold()
            stack.callback(_leave, lease)
        yield lease


def _leave(lease: Lease, server: Server | None = None) -> None:
    """Give a lease up. The last holder stops the server; only a named store's data stays."""
    with uninterrupted():
        if lease.persistent:
            with lease.gate():
                _leave_persistent(lease)
            return
        try:
            _stop_server(lease)
            if _drop_collections(lease, server):
                shutil.rmtree(lease.directory, ignore_errors=True)
        finally:
            lease.release()


def _leave_persistent(lease: Lease) -> None:
    try:
        if not lease.held_by_others():
            _stop_server(lease)
    finally:
        lease.release()


def _stop_server(lease: Lease) -> None:
    stop_process(lease)
    ledger = lease.read()
    if "container" in ledger and not (lease.persistent and ledger.get("idle")):
        from recallcheck.runtime import docker  # slow to import

        with docker.daemon() as client:
            if lease.persistent:
                docker.stop(client, ledger["container"])
            docker.remove(client, ledger["container"], volume=not lease.persistent)
    if lease.persistent and ledger.get("idle") is False:
        lease.record(idle=True, process=None)


def destroy(lease: Lease) -> None:
    """Remove a persistent lease with its server and data. If that fails, the record stays."""
    with uninterrupted():
        stop_process(lease)
        ledger = lease.read()
        if "container" in ledger:
            from recallcheck.runtime import docker  # slow to import

            with docker.daemon() as client:
                docker.remove(client, ledger["container"], volume=True)
        shutil.rmtree(lease.directory)


def _drop_collections(lease: Lease, server: Server | None) -> bool:
    """Whether none is left, and no database. They wait for a run that is given the same URL."""
    ledger = lease.read()
    if not ledger.get("collections") and not ledger.get("databases"):
        return True
    if server is not None and ledger.get("server") == fingerprint(server):
        with suppress(EngineUnavailable, EngineRefused):
            server.probe()
            with closing(server.connect()) as connection:
                for name in ledger.get("collections", ()):
                    connection.drop(name)
            for name in ledger.get("databases", ()):
                _drop_database(server, name)
            return True
    return False


def _drop_database(server: Server, name: str) -> None:
    remote = server.engine.remote
    if remote is not None and remote.sandbox is not None and server.address is not None:
        with remote.sandbox(server.address, name):
            pass


def remove_dead_leases(gone: str) -> None:
    """Let go of dead runs that wait to drop collections on the server of this fingerprint."""
    for lease in Lease.existing():
        with suppress(InvalidInput, OSError):
            if not lease.persistent and lease.read().get("server") == gone:
                with lease.gate():
                    if not lease.held_by_others():
                        shutil.rmtree(lease.directory)


def sweep(server: Server | None = None) -> None:
    """Clean up after every run that has died, including its collections on `server`."""
    for lease in Lease.existing():
        # What cannot be removed now, say because Docker is down, waits for the next sweep.
        with suppress(EngineUnavailable, InvalidInput, OSError):
            if lease.persistent:
                if lease.read().get("idle") is False:
                    with lease.gate(wait=False):
                        _leave_persistent(lease)
                continue
            with lease.gate():
                if not lease.directory.is_dir() or lease.held_by_others():
                    continue
                lease.hold()
            _leave(lease, server)
