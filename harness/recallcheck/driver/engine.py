"""What an adapter tells the harness about its engine. Describing one imports no client."""

import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from recallcheck.driver.address import Address
from recallcheck.driver.interface import SCORE_UNITS, Connection, Unit


@dataclass(frozen=True)
class Images:
    pinned: str  # the vendor's, used by default
    previous: str
    latest: str
    local: str | None = None  # built by `nox -s images`, and started like the vendor's
    upgrade_from: str | None = None  # for the nightly, where `pinned` cannot open `previous`'s data


# Runs a command inside the container and gives its output, or raises EngineUnavailable.
Execute = Callable[[Sequence[str]], str]


@dataclass(frozen=True)
class Clientless:
    """Stands in for the client when a container serves only a user's own store.

    These do what `Connection.identify`, with a time-out, and `Remote.sandbox` do.
    """

    identify: Callable[[Address, Execute, float], tuple[str, str | None]]
    sandbox: Callable[[Address, Execute, str], AbstractContextManager[str]] | None = None


@dataclass(frozen=True)
class ContainerRecipe:
    """`{password}` in a value of `env` is filled in."""

    images: Images
    port: int
    data_path: str
    env: Mapping[str, str] = field(default_factory=dict)
    command: Sequence[str] | None = None
    start_races: Sequence[str] = ()  # words in the log of a failed start that is worth another
    clientless: Clientless | None = None
    # Added to `env` where only our own views use the server. It may change what other clients see.
    hurried_env: Mapping[str, str] = field(default_factory=dict)
    # Whether the vendor's own scripts give the data to the image's user before they start it.
    chown_data: bool = False


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    user: tuple[int, int] | None = None  # uid and gid, for a server that refuses to run as root

    def popen_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"cwd": self.cwd, "env": os.environ | dict(self.env)}
        if self.user is not None:
            options |= {"user": self.user[0], "group": self.user[1], "extra_groups": []}
        return options


@dataclass(frozen=True)
class ProcessRecipe:
    """A server as a child process. `prepare(data, port, password)` installs what it needs."""

    prepare: Callable[[Path, int, str], Command]
    packages: Sequence[str] = ()
    stop_signal: int = signal.SIGTERM
    version_from: str | None = None  # the package, where the server does not tell its version
    platforms: Sequence[str] | None = None  # those with builds, as in "Linux x86-64"; None for all
    is_cached: Callable[[], bool] | None = None  # for a server that `prepare` downloads to cache()
    version: str | None = None  # in place of `version_from`, for one that is not the installed one


@dataclass(frozen=True)
class InProcess:
    """No server: the client keeps its data under a path, or, for a fake, wherever it likes."""

    connect: Callable[[Path], Connection]
    url_is_path: bool = False
    volatile: bool = False  # the data is in this process's memory, and no other process sees it
    native: bool = False  # a real engine, whose driver serves the native view, and so not a fake


@dataclass(frozen=True)
class Versions:
    """How to get the engine at another version. An image needs nothing here: it goes by its tag."""

    package: str | None = None  # the distribution that holds the embedded engine
    # In place of `package`: installs a version, given also the one whose data it will get, if any.
    install: Callable[[str, str | None], ProcessRecipe] | None = None
    oldest: str | None = None  # that the driver can speak to
    oldest_package: str | None = None  # where it is another for packages than for images
    # The steps that the vendor asks for once the new server runs on the old data.
    migrate: Callable[[Address], None] | None = None
    if_refused: str | None = None  # what to do when a version does not open the old data
    # What is wrong with the versions before `oldest`, and with those before `oldest_package`.
    why_oldest: str | None = None
    why_oldest_package: str | None = None

    def floor(self, embedded: bool) -> tuple[str | None, str | None]:
        """The oldest version that runs, and why no older one does."""
        if embedded and self.oldest_package is not None:
            return self.oldest_package, self.why_oldest_package
        return self.oldest, self.why_oldest


@dataclass(frozen=True)
class Remote:
    """How to reach a server. `url` is filled in with `{port}` and `{password}`."""

    connect: Callable[[Address, float], Connection]
    schemes: Sequence[str]
    url: str
    # Creates a database of this name unless it exists, gives its URL, and drops it at the end.
    # It raises EngineRefused if the role may not, and then leaves nothing.
    sandbox: Callable[[Address, str], AbstractContextManager[str]] | None = None
    # Whether to use `sandbox` on a server that the run started too, where nothing is at stake.
    always_sandbox: bool = True
    # The names of the tables or collections in the address's database.
    contents: Callable[[Address], Sequence[str]] | None = None
    # The values of each row in one of those, vectors as lists. It is only asked of a database that
    # the run made, to find what a user's store has left there after a delete.
    rows: Callable[[Address, str], Iterable[Iterable[object]]] | None = None


@dataclass(frozen=True)
class BareClient:
    """The part of a bug report's script that knows the engine. It imports nothing of ours.

    `source` defines `collection(dim)`, a context manager that makes a collection called `NAME`,
    drops it at the end, and gives two functions: `write(rows)` upserts (int id, vector) pairs, and
    `search(query, k, offset=0, threshold=None)` returns (id, score) pairs. A threshold is a cosine,
    an inner product or a distance. The script imports contextlib, os and tempfile for it.
    """

    source: str  # each $name in it is filled in from `metrics`
    metrics: Mapping[str, Mapping[str, str]]
    packages: Sequence[str]  # what to install; the client comes first
    example_url: str | None = None  # None if it needs no server; otherwise `source` reads `URL`


@dataclass(frozen=True)
class Cutoff:
    """How the engine's own API takes a threshold under one metric."""

    unit: Unit
    quantity: str  # in the engine's words
    keep: str  # the comparison that a hit must pass, such as "<="


@dataclass(frozen=True)
class Remedy:
    """What to do about one cause of drift, in the engine's own terms."""

    text: str
    promised: bool = True  # if the engine never promised the rule, breaking it is a convention


@dataclass(frozen=True)
class Engine:
    """Register one under the entry-point group `recallcheck.engines`."""

    name: str
    packages: Sequence[str]  # distributions that the driver imports; the client comes first
    embedded: ProcessRecipe | InProcess
    remote: Remote | None = None
    container: ContainerRecipe | None = None
    baselines: Path | None = None  # a folder of the drift that is known, by product and version
    bare_clients: Mapping[str, BareClient] = field(default_factory=dict)  # by product
    cutoffs: Mapping[str, Cutoff] = field(default_factory=dict)  # by metric
    remedies: Mapping[str, Remedy] = field(default_factory=dict)  # by a finding's `cause`
    versions: Versions = Versions()
    is_slow: bool = False  # a run of several engines starts these first

    @property
    def units(self) -> dict[str, Unit]:
        return SCORE_UNITS | {metric: cutoff.unit for metric, cutoff in self.cutoffs.items()}

    @property
    def is_fake(self) -> bool:
        return self.remote is None and not (
            isinstance(self.embedded, InProcess) and self.embedded.native
        )

    @property
    def is_volatile(self) -> bool:
        return isinstance(self.embedded, InProcess) and self.embedded.volatile

    def connect(self, place: Address | Path, timeout: float) -> Connection:
        if isinstance(place, Address):
            assert self.remote is not None
            return self.remote.connect(place, timeout)
        assert isinstance(self.embedded, InProcess)
        return self.embedded.connect(place)


def cache() -> Path:
    """Installed servers. Root's are not under its home, which their user could not enter."""
    if chosen := os.environ.get("RECALLCHECK_CACHE"):
        return Path(chosen).expanduser().absolute()
    if is_root():
        return platformdirs.site_cache_path("recallcheck")
    return platformdirs.user_cache_path("recallcheck")


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0
