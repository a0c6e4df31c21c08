"""What a run was asked to do. A worker gets the same plan, cut down to its own engines."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from recallcheck.hosting.command import Command, named_store, shown_store
from recallcheck.hosting.factory import Factory
from recallcheck.hosting.service import Service
from recallcheck.model.errors import InvalidInput
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import DEFAULT_ENGINES, find_engine
from recallcheck.stores.normalized import VIEWS

NO_ENGINE = "custom"  # stands in for the engine of a store that needs none


@dataclass(frozen=True)
class Plan:
    targets: list[tuple[str, str]]  # engine and view, with an engine's views next to each other
    server_options: ServerOptions
    tier: str
    seed: int
    keyword: str | None
    pytest_arguments: list[str]
    store: str | None = None
    is_command: bool = False  # whether `store` is that of --store-cmd
    is_service: bool = False  # or that of --service
    framework: str | None = None  # the name that `store` was found by
    fail_on: str = "any"
    call_timeout: float | None = None
    jobs: int = 1  # workers for the user's store
    split: bool = False  # another worker has the same plan, and each takes the next free check
    backwards: bool = False  # it starts from the last, so that both end among the short ones

    def __post_init__(self) -> None:
        if self.jobs == 1:
            return
        if self.store is None:
            raise InvalidInput(
                "--jobs is for a store of your own; engines already run side by side"
            )
        if self.tier == "full":
            raise InvalidInput(
                "--jobs is not for the full tier, whose races and crashes must run alone"
            )
        if self.pytest_arguments:
            raise InvalidInput("--jobs cannot go with arguments for pytest, which need one session")
        if self.server_options.disposable:
            raise InvalidInput(
                "--jobs cannot go with --disposable: checks that meet in one table change verdicts"
            )

    @property
    def engines(self) -> list[str]:
        return list(dict.fromkeys(engine for engine, _ in self.targets))

    def factory(self) -> Factory | Command | Service:
        store = str(self.store)
        return Service.parse(store) if self.is_service else named_store(store, self.is_command)

    @cached_property
    def store_shown(self) -> str:
        return self.framework or shown_store(str(self.store), self.is_command)

    def repeat(self, engine: str, view: str, runtime: str | None, image: str | None) -> str:
        """The command that runs one target again."""
        words = ["--engine", engine, "--view", view]
        if view == "custom":
            words = ["--store-cmd" if self.is_command else "--store", self.store_shown]
            words = ["--service", self.store_shown] if self.is_service else words
            words = ["--framework", self.framework] if self.framework else words
            words += ["--on", engine] if engine != NO_ENGINE else []
        if self.server_options.url is not None:
            words += ["--url", "URL"]
        elif self.server_options.version is not None:
            words += ["--engine-version", self.server_options.version]
            words += ["--runtime", runtime or self.server_options.runtime]
        elif image is not None:
            words += ["--image", image]
        elif runtime not in (None, "url") and not find_engine(engine).is_fake:
            words += ["--runtime", str(runtime)]
        if view == "custom":
            words += store_flags(self.call_timeout, self.server_options, self.fail_on)
        elif self.store is None and self.fail_on != "any":
            words += ["--fail-on", self.fail_on]
        words += ["--pull", self.server_options.pull] if self.server_options.pull else []
        words += ["--tier", self.tier] if self.tier != "quick" else []
        return shlex.join(["recallcheck", "run", *words, "--seed", str(self.seed)])

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        fields = json.loads(text)
        targets = [(engine, view) for engine, view in fields["targets"]]
        return cls(
            **fields
            | {"server_options": ServerOptions(**fields["server_options"]), "targets": targets}
        )


def store_flags(call_timeout: float | None, options: ServerOptions, fail_on: str) -> list[str]:
    """What a command needs, beside the name of a user's store, to come to the same verdict."""
    words = [] if call_timeout is None else ["--call-timeout", f"{call_timeout:g}"]
    words += ["--disposable"] if options.disposable else []
    words += ["--fail-on", fail_on] if fail_on != "harm" else []
    return words


def choose_targets(
    engines: Sequence[str],
    view: str,
    store: str | None,
    on: str | None,
    server_options: ServerOptions,
    is_command: bool = False,
    is_service: bool = False,
) -> list[tuple[str, str]]:
    """Raises InvalidInput for a wrong call, before anything is started."""
    if on is not None and store is None:
        raise InvalidInput("--on names the engine for a --store; did you mean --engine?")
    views: dict[str, list[str]] = {}
    for name in engines or (() if store else DEFAULT_ENGINES):
        views[name] = list(VIEWS) if view == "both" else [view]
        if find_engine(name).is_fake:
            if view == "native":
                raise InvalidInput(f"{name} is a fake, and has no native view")
            views[name] = ["normalized"]
    if store is not None:
        if not is_service:
            named_store(store, is_command)
        elif on is not None:
            raise InvalidInput("--on cannot go with --service, whose server brings its own engine")
        else:
            Service.parse(store)
        if on is not None and find_engine(on).is_fake:
            raise InvalidInput(f"--on needs a real engine, and {on} is a fake")
        views.setdefault(on or NO_ENGINE, []).append("custom")
    started = [name for name in views if name != NO_ENGINE]
    if len(started) != 1 and (server_options.url is not None or server_options.image is not None):
        raise InvalidInput("--url and --image need exactly one engine, by --engine or --on")
    if len(started) != 1 and server_options.version is not None:
        raise InvalidInput("--engine-version needs exactly one engine, by --engine or --on")
    for name in started:
        server_options.check(find_engine(name))
    return [(name, one) for name, its_views in views.items() for one in its_views]
