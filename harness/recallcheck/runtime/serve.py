"""Provides a running engine for as long as it is needed, on whichever runtime applies."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from recallcheck.driver.address import Address
from recallcheck.driver.engine import Engine
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.runtime.choice import Choice, ServerOptions, choose
from recallcheck.runtime.cleanup import fingerprint, holding, sweep
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.registry import require_packages, why_unusable
from recallcheck.runtime.server import Server, in_process, started
from recallcheck.runtime.up import reusable
from recallcheck.runtime.versions import embedded_at


@contextmanager
def serve(
    engine: Engine,
    options: ServerOptions,
    collection_name: str | None = None,
    *,
    for_store: bool = False,
) -> Iterator[Server]:
    """With `collection_name` the data stays, and everyone who gives that name shares one server."""
    options.check(engine)
    require_packages(engine, engine.packages)
    # A volatile engine keeps nothing on disk, so a named store needs no folder.
    if collection_name is None or options.url is not None or engine.is_volatile:
        lease = Lease.temporary()
    else:
        lease = Lease.named(engine.name, collection_name)
    with holding(lease):
        if options.url is not None:
            server = _at_url(engine, options.url, lease)
            sweep(server)
        elif collection_name is None and (background := reusable(engine, options, for_store)):
            server = _borrowed(background, lease)
            sweep(server)
        else:
            sweep()
            # Of those who open one named store at once, the first starts it and the rest join.
            with lease.gate() if lease.persistent else ExitStack():
                choice = _choose_for(lease, engine, options)
                if options.version is not None:
                    engine = at_version(engine, choice, options.version)
                server = started(engine, choice, lease, hurried=not for_store)
        yield server


@contextmanager
def serve_for_store(engine: Engine, options: ServerOptions) -> Iterator[Server]:
    """For a user's store alone. It brings its own client, so a container needs none of ours."""
    clientless = engine.container.clientless if engine.container else None
    lack = why_unusable(engine, engine.packages)
    if lack is None or clientless is None or options.url is not None:
        with serve(engine, options, for_store=True) as server:
            yield server
        return
    options.check(engine)
    if (choice := choose(engine, options)).image is None:
        raise EngineUnavailable(f"without a container ({choice.reason}), {lack}")
    with holding(Lease.temporary()) as lease:
        sweep()
        yield started(engine, choice, lease, clientless)


@contextmanager
def twin_of(server: Server) -> Iterator[Server]:
    """Another server like this one, which the run started for a store, with nothing in it."""
    choice = Choice(server.runtime, server.reason, server.image)
    with holding(Lease.temporary()) as lease:
        yield started(server.engine, choice, lease, server.clientless)


def at_version(engine: Engine, choice: Choice, version: str, after: str | None = None) -> Engine:
    """Ready to be started on the chosen runtime. `after` is the version whose data it gets."""
    if choice.image is not None:
        return engine
    with explaining(engine, choice, version):
        return embedded_at(engine, version, after)


@contextmanager
def explaining(engine: Engine, choice: Choice, version: str) -> Iterator[None]:
    """Says of a version that cannot be installed why it is not in a container either."""
    try:
        yield
    except EngineUnavailable as error:
        aside = "" if choice.reason == "as asked" else f"\nNor as a container: {choice.reason}"
        raise EngineUnavailable(f"found no {engine.name} {version}: {error}{aside}") from None


def _at_url(engine: Engine, url: str, lease: Lease) -> Server:
    if engine.remote is None:
        return in_process(engine, Choice("embedded", "a fake"), lease, Path(url))
    address = Address(url, engine.remote.schemes)
    return _attached(Server(engine, "url", "as asked", lease, address))


def _borrowed(background: Server, lease: Lease) -> Server:
    """Without its host and its own lease, nothing in this run can stop it."""
    name = background.engine.name
    try:
        server = _attached(replace(background, runtime="url", lease=lease, host=None))
    except EngineUnavailable as error:
        raise EngineUnavailable(
            f"{error}. `recallcheck up` started it, and `recallcheck down {name}` removes it"
        ) from None
    _say_once(f"recallcheck: using the {name} server at {server.address!r}, {server.reason}")
    return server


@cache
def _say_once(message: str) -> None:
    # A warning, since no lower level shows in a program that has not set up logging.
    logging.getLogger("recallcheck").warning(message)


def _attached(server: Server) -> Server:
    server.probe()
    server.lease.record(server=fingerprint(server))
    return server


def _choose_for(lease: Lease, engine: Engine, options: ServerOptions) -> Choice:
    """A named store stays on its first runtime, since another would find none of its data."""
    ledger = lease.read()
    if engine.is_fake or "runtime" not in ledger:
        return choose(engine, options)
    if options.runtime not in ("auto", ledger["runtime"]):
        raise InvalidInput(
            f"this name's data is in runtime={ledger['runtime']!r}, "
            f"and cannot be opened with runtime={options.runtime!r}"
        )
    return choose(
        engine, ServerOptions(ledger["runtime"], image=ledger["image"], pull=options.pull)
    )
