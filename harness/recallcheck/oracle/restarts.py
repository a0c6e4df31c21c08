"""Stops, kills and pauses a check's server, and confirms that each fault really happened."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from recallcheck.model.errors import EngineUnavailable
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import StoreRaised
from recallcheck.results.evidence import Anomaly
from recallcheck.runtime.server import Host, Server

__tracebackhide__ = True

_RECOVERY_SECONDS = 180


def _controls(scene: Scene) -> tuple[Server, Host]:
    scene.need("restart")
    scene.marks.add("restart")
    server = scene.target.server
    assert server is not None
    assert server.host is not None
    return server, server.host


def _confirm_silent(server: Server, fault: str) -> None:
    try:
        server.probe(timeout=1)
    except EngineUnavailable:
        return
    raise RuntimeError(f"the server still answered after the {fault}, so nothing was tested")


@contextmanager
def server_down(scene: Scene, how: str) -> Iterator[None]:
    """`how` is stop, kill or discard. At the end a server runs on the same data and port."""
    server, host = _controls(scene)
    before = host.instance()
    try:
        getattr(host, how)()
        _confirm_silent(server, how)
        yield
    finally:
        server.start()
    if host.instance() == before:
        raise RuntimeError(f"the same server ran on after the {how}, so nothing was tested")


@contextmanager
def server_paused(scene: Scene) -> Iterator[None]:
    server, host = _controls(scene)
    host.pause()
    try:
        _confirm_silent(server, "pause")
        yield
    finally:
        host.resume()


def once_it_answers(scene: Scene, attempt: Callable[[], object]) -> None:
    """Try again while the store says it is unavailable. The first answer is the one judged."""
    # Any error may be an outage in a custom store, and one that never reconnects raises for ever.
    seconds = 45 if scene.target.view == "custom" else _RECOVERY_SECONDS
    deadline = time.monotonic() + seconds
    while True:
        try:
            attempt()
            return
        except (EngineUnavailable, StoreRaised) as error:
            may_be_an_outage = scene.target.view == "custom" and scene.has("restart")
            if scene.target.failure or (isinstance(error, StoreRaised) and not may_be_an_outage):
                raise
            if time.monotonic() > deadline:
                detail = f"the store still failed {seconds:.0f} s after the server was back"
                got, facts = str(error).partition("\n")[0], {"error": "an error, after an outage,"}
                raise scene.violation(
                    Anomaly.RAISED, detail, got=got, method="A read", **facts
                ) from error
        time.sleep(0.2)
