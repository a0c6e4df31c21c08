"""A view of an engine or a user's store, by name, and how it is started outside a run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recallcheck.hosting.command import Command, named_store
from recallcheck.hosting.endpoint import Endpoint
from recallcheck.hosting.factory import Factory
from recallcheck.hosting.service import Service
from recallcheck.hosting.surroundings import surroundings
from recallcheck.model import validation as valid
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import METRICS, Clock, Embedder
from recallcheck.oracle.target import Opened, Target
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.serve import serve, serve_for_store
from recallcheck.runtime.server import CALL_SECONDS
from recallcheck.runtime.signals import whole_cleanup
from recallcheck.stores.normalized import VIEWS
from recallcheck.targets.custom import CustomTarget
from recallcheck.targets.engine import EngineTarget


@dataclass(frozen=True)
class TargetSpec:
    engine: str | None  # None for a user's store that needs no server
    view: str
    server_options: ServerOptions
    factory: Factory | Command | Service | None = None
    call_timeout: float | None = None

    @classmethod
    def named(
        cls,
        engine: str | None,
        *,
        store: str | None = None,
        store_cmd: str | None = None,
        service: str | Path | None = None,
        view: str = "normalized",
        runtime: str = "auto",
        url: str | None = None,
        image: str | None = None,
        version: str | None = None,
        disposable: bool = False,
    ) -> "TargetSpec":
        if store is not None and store_cmd is not None:
            raise InvalidInput("give a store or a store_cmd, not both")
        store = store if store_cmd is None else store_cmd
        if service is not None and (store is not None or engine is not None):
            raise InvalidInput("a service goes with no store, store_cmd or engine")
        if engine is None and store is None and service is None:
            raise InvalidInput("give an engine, a store, or both")
        if valid.choice(view, "view", VIEWS) == "native" and engine and find_engine(engine).is_fake:
            raise InvalidInput(f"view must be normalized for {engine}: a fake has no native view")
        factory = None if store is None else named_store(store, store_cmd is not None)
        options = ServerOptions(runtime, url, image, version=version, disposable=disposable)
        return cls(engine, view, options, factory if service is None else Service.parse(service))

    @contextmanager
    def running(self) -> Iterator[Target]:
        with whole_cleanup() as stack:
            server = None
            if self.engine is not None:
                serving = serve if self.factory is None else serve_for_store
                server = stack.enter_context(serving(find_engine(self.engine), self.server_options))
            if self.factory is not None:
                target = CustomTarget(
                    self.factory,
                    server,
                    self.factory,
                    self.call_timeout,
                    disposable=self.server_options.disposable,
                )
                yield stack.enter_context(closing(target))
            else:
                assert server is not None
                yield stack.enter_context(closing(EngineTarget(server, self.view)))


class Sandbox:
    """Handles on one set of data. Their methods block, even if the store's are async."""

    def __init__(self, opened: Opened) -> None:
        self._opened = opened
        self.store: Any = opened.store

    def another(self) -> Any:
        """One more handle."""
        return self._opened.again(CALL_SECONDS)

    def reopen(self) -> Any:
        """Close every handle, and give a new one."""
        self._opened.close_all()
        self.store = self.another()
        return self.store


@contextmanager
def sandbox(
    engine: str | None = None,
    *,
    embedder: Embedder,
    clock: Clock,
    metric: str = "cosine",
    **where: Any,
) -> Iterator[Sandbox]:
    """An empty store, removed at exit with any server that was started for it.

    `store` or `store_cmd` names your own, as the flags do, and `engine` is then what it runs on.
    `service`, `view`, `runtime`, `url`, `image`, `version` and `disposable` are as the flags.
    """
    valid.choice(metric, "metric", METRICS)
    spec = TargetSpec.named(engine, **where)
    with spec.running() as target, whole_cleanup() as stack:
        env = stack.enter_context(surroundings(target, Endpoint(embedder), clock, metric))
        yield Sandbox(stack.enter_context(target.open(env)))
