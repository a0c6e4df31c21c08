"""An engine whose version can be changed under its data, and the targets on it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from recallcheck.driver.address import Address
from recallcheck.driver.engine import Engine, InProcess
from recallcheck.driver.interface import Collection, Nearest
from recallcheck.hosting.other_process import Opener, handle_in_another_process
from recallcheck.model.environment import StoreEnv
from recallcheck.model.errors import EngineUnavailable
from recallcheck.model.protocol import MemoryStore
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.target import Opened, Target
from recallcheck.runtime.choice import Choice, ServerOptions, choose
from recallcheck.runtime.cleanup import holding, sweep
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.registry import find_engine, require_packages
from recallcheck.runtime.serve import at_version, explaining
from recallcheck.runtime.server import CALL_SECONDS, Server, started
from recallcheck.runtime.versions import import_from, package_at
from recallcheck.stores.codec import memory_owner
from recallcheck.stores.labels import open_collection
from recallcheck.stores.normalized import view_of
from recallcheck.targets.engine import EngineTarget


@dataclass(frozen=True)
class Release:
    """One version, pulled or installed."""

    tag: str
    engine: Engine
    choice: Choice
    package: Path | None = None  # of an engine that runs inside its client


def fetch(engine: Engine, options: ServerOptions, old: str, new: str) -> tuple[Release, Release]:
    """Both on one runtime, since another would not find the data."""
    require_packages(engine, engine.packages)
    choices = [choose(engine, replace(options, version=tag)) for tag in (old, new)]
    if embedded := [choice for choice in choices if choice.image is None]:
        choices = [choice if choice.image is None else embedded[0] for choice in choices]

    def release(tag: str, choice: Choice, after: str | None) -> Release:
        if choice.image is None and isinstance(engine.embedded, InProcess):
            with explaining(engine, choice, tag):
                return Release(tag, engine, choice, package_at(engine, tag))
        return Release(tag, at_version(engine, choice, tag, after), choice)

    return release(old, choices[0], None), release(new, choices[1], old)


@contextmanager
def deployed(release: Release, for_store: bool = False) -> Iterator["Deployment"]:
    with holding(Lease.temporary()) as lease:
        sweep()
        try:
            server = started(release.engine, release.choice, lease, hurried=not for_store)
        except EngineUnavailable as error:
            raise EngineUnavailable(f"version {release.tag}, on empty data: {error}") from None
        yield Deployment(release, server)


@dataclass
class Deployment:
    release: Release
    server: Server

    @property
    def version(self) -> str:
        # This process holds the installed package, and only the handles hold the one under test.
        return (None if self.release.package else self.server.version) or self.release.tag

    def upgrade(self, release: Release) -> None:
        """Every handle must be closed. Raises EngineUnavailable or EngineRefused if it fails."""
        self.release, server = release, self.server
        if server.address is not None:
            server.become(release.engine, release.choice.image)
            if (migrate := release.engine.versions.migrate) is not None:
                migrate(server.address)
                server.probe()

    def restart(self) -> None:
        """An engine with no server starts anew with each handle."""
        if (host := self.server.host) is not None:
            before = host.instance()
            host.stop()
            self.server.start()
            if host.instance() == before:
                raise RuntimeError("the same server ran on after the stop, so nothing was tested")

    def engine_target(self, view: str) -> Target:
        with closing(EngineTarget(self.server, view)) as described:
            place = self.server.address or self.server.lease.directory / view
            return _Hosted(self, described, partial(_open, self.server.engine.name, place, view))

    def store_target(self, store: Target) -> Target:
        if self.release.package is None:
            return store
        store.need("new_process")
        with ExitStack() as stack:
            return _Hosted(self, store, Scene(store, "cosine", "", 0, stack).opened.elsewhere)

    def settle(self, scene: Scene, searches: list[dict[str, Any]]) -> str:
        """Let the native view's index catch up, so that the old version leaves one on disk."""
        if self.server.address is None:
            return "not waited for, since the engine runs inside its client"
        requests = [
            Nearest(
                memory_owner(one["user"].encode()),
                scene.embedder.embed(one.get("query", scene.query)),
                one["top_k"],
            )
            for one in searches
            if "where" not in one
        ]
        rows = sum(len(scene.reference.memories(user)) for user in scene.reference.users())
        with closing(self.server.connect()) as connection:
            driver = connection.driver(_collection(scene.env, "native"))
            return driver.settle(requests, rows).evidence


class _Hosted(Target):
    """Another target, whose handles are on the version that is deployed when they are opened."""

    def __init__(self, deployment: Deployment, described: Target, opener: Opener) -> None:
        self._deployment, self._described, self._opener = deployment, described, opener
        self.view, self.traits, self.server = described.view, described.traits, described.server
        self.keeps_old_data = described.keeps_old_data
        self.shape = described.shape
        self.has_floor, self.has_only_doubles = described.has_floor, described.has_only_doubles

    def _lacks(self, feature: str) -> str | None:
        if self.view == "native" and feature in ("recall_page", "recall_after"):
            return "native paging drifts on any version, so rows are read by a plain filter"
        return self._described._lacks(feature)

    @property
    def failure(self) -> str | None:
        return self._described.failure

    def url(self) -> AbstractContextManager[str | None]:
        return self._described.url()

    @contextmanager
    def open(self, env: StoreEnv) -> Iterator[Opened]:
        with ExitStack() as handles:

            def again(timeout: float = 0) -> Any:
                if (package := self._deployment.release.package) is None:
                    return handles.enter_context(self._opener(env))
                opener = partial(_with_package, package, self._opener)
                return handles.enter_context(handle_in_another_process(opener, env))

            yield Opened(again(), again, handles.close, self._opener)

    def close(self) -> None:
        pass


def _with_package(
    package: Path, opener: Callable[[StoreEnv], AbstractContextManager[Any]], env: StoreEnv
) -> AbstractContextManager[Any]:
    import_from(package)
    return opener(env)


def _collection(env: StoreEnv, view: str) -> Collection:
    # Not a temporary name, under which an adapter may skip its syncs to disk.
    return Collection(f"recallcheck_upgrade_{view}", env.embedder.dim, env.metric, view)


@contextmanager
def _open(engine: str, place: Address | Path, view: str, env: StoreEnv) -> Iterator[MemoryStore]:
    """As an application would, it creates a collection that is gone, which then shows as a loss."""
    with closing(find_engine(engine).connect(place, CALL_SECONDS)) as connection:
        yield view_of(open_collection(connection, _collection(env, view)), env.embedder, env.clock)
