"""The server that `recallcheck up` leaves running, which only `recallcheck down` removes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from recallcheck.driver.engine import Engine, InProcess
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.runtime.choice import Choice, ServerOptions, choose
from recallcheck.runtime.cleanup import destroy, fingerprint, remove_dead_leases, writing_home
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.registry import require_packages
from recallcheck.runtime.server import Server, recorded, started

_REASON = "kept running by `recallcheck up`"


def bring_up(engine: Engine, options: ServerOptions) -> Server:
    """Start the server, unless it runs. One that has died comes back with its URL and data."""
    options.check(engine)
    if engine.is_fake:
        raise InvalidInput(f"{engine.name} is a fake, and has no server to keep running")
    if options.runtime == "embedded" and isinstance(engine.embedded, InProcess):
        raise InvalidInput(f"{_no_server(engine)}; use --runtime container")
    require_packages(engine, engine.packages)
    lease = Lease.background(engine.name)
    with _gate(lease):
        if (server := find_background(engine)) is None:
            return _first_start(engine, choose(engine, options), lease)
        if not _fits(server, options):
            raise InvalidInput(
                f"{engine.name} is already up ({server.image or server.runtime}); "
                f"run `recallcheck down {engine.name}` first"
            )
        assert server.host is not None
        server.reason = "already up" if server.host.running() else "it had stopped: started again"
        server.start()
        return server


def _first_start(engine: Engine, choice: Choice, lease: Lease) -> Server:
    if choice.image is None and isinstance(engine.embedded, InProcess):
        raise EngineUnavailable(f"{_no_server(engine)}, and it has no container: {choice.reason}")
    with writing_home():
        lease.create()
    try:
        server = started(engine, choice, lease)
        lease.record(server=fingerprint(server))
    except BaseException:
        with suppress(EngineUnavailable):  # the first error says more, and `down` can finish
            destroy(lease)
        raise
    return server


def _no_server(engine: Engine) -> str:
    return f"embedded {engine.name} runs inside its client, so there is no server to keep running"


def take_down(engine: Engine) -> bool:
    """Whether there was anything to remove."""
    lease = Lease.background(engine.name)
    if not lease.directory.is_dir():
        return False
    with _gate(lease):
        if not lease.directory.is_dir():  # another `down` was first
            return False
        gone = lease.read().get("server")
        with writing_home():
            destroy(lease)
    if gone is not None:
        remove_dead_leases(gone)
    return True


def find_background(engine: Engine) -> Server | None:
    """The server on record, which may have died or still be starting."""
    lease = Lease.background(engine.name)
    return recorded(engine, lease, _REASON) if "port" in lease.read() else None


def reusable(engine: Engine, options: ServerOptions, for_store: bool = False) -> Server | None:
    """The background server, if it is what was asked for. Raises if it has died."""
    lease = Lease.background(engine.name)
    if not lease.directory.is_dir():
        return None
    with _gate(lease):  # waits for an `up` or a `down` that is under way
        server = find_background(engine)
    if server is None or not _fits(server, options) or (for_store and _is_hurried(server)):
        return None
    if (trouble := why_dead(server)) is not None:
        raise EngineUnavailable(
            f"the {engine.name} server that `recallcheck up` started {trouble}. "
            f"`recallcheck up {engine.name}` starts it again, and "
            f"`recallcheck down {engine.name}` removes it"
        )
    return server


def why_dead(server: Server) -> str | None:
    """Asked of the host and not of the port, on which a stranger may be listening by now."""
    assert server.host is not None
    try:
        return None if server.host.running() else "has stopped"
    except EngineUnavailable as error:
        return f"is out of reach: {error}"


def _fits(server: Server, asked: ServerOptions) -> bool:
    if asked.version is not None:
        return False
    return asked.runtime in ("auto", server.runtime) and asked.image in (None, server.image)


def _is_hurried(server: Server) -> bool:
    """`up` hurries no server, but one whose ledger does not say so was started before that."""
    recipe = server.engine.container
    if server.image is None or recipe is None or not recipe.hurried_env:
        return False
    return bool(server.lease.read().get("hurried", True))


@contextmanager
def _gate(lease: Lease) -> Iterator[None]:
    with ExitStack() as stack:
        with writing_home():
            stack.enter_context(lease.gate())
        yield
