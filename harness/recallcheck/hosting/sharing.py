"""Finds out, before any delete or overwrite, whether each `env` gives a store data of its own.

A factory may ignore `env` and open the application's database. Then a marker that is written
under one `env` is seen under another.
"""

import secrets
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from recallcheck.hosting.calls import Hung
from recallcheck.hosting.endpoint import Endpoint
from recallcheck.hosting.host import Description, Handle, OneServer, StoreHost, UnusableStore
from recallcheck.hosting.surroundings import surroundings
from recallcheck.model.canaries import Fact, canaries_in
from recallcheck.model.embedders import COMMONEST, WordEmbedder
from recallcheck.model.environment import StoreEnv
from recallcheck.model.time import ManualClock, system_clock
from recallcheck.model.values import Memory
from recallcheck.runtime.scratch import NotDisposable
from recallcheck.runtime.serve import twin_of
from recallcheck.runtime.server import Server

CONTRACT_CALLS = 'forget_user(""), deletes by ids that are SQL, and empty filters'
_LATE_SECONDS = 3.0  # that a marker may take to show, if the store declares no longer
_READS = {
    "insert_batch": ("search", "recall_page", "recall_after"),
    "put": ("get",),
    "save": ("load",),
    "remember": ("recall",),
}


class Sharing(Enum):
    NONE = "each env has data of its own"
    ALLOWED = "its envs share data, all of which may be destroyed"
    FORGETS = "it lost a marker at a reopen, so nobody knows whose data it has"
    UNKNOWN = "it gave back no marker, so nobody knows whose data it has"


@dataclass(frozen=True)
class Stakes:
    """What a command is about to do to a store, and whether the user has agreed to the worst."""

    disposable: bool = False
    calls: str = CONTRACT_CALLS
    flag: str = "--disposable"

    def refusal(self, why: str, way_out: str) -> NotDisposable:
        return NotDisposable(
            f"{why}.\nThe run would send it {self.calls}, which can destroy that data. "
            f"None of them was sent.\n{way_out}. "
            f"If all that the store can reach may be destroyed, pass {self.flag}."
        )


@dataclass(frozen=True)
class _Marker:
    """All of it is random, so that it replaces nothing. A UUID suits every store as an id."""

    write: str
    user: str
    key: str = field(default_factory=lambda: str(uuid.uuid4()))
    fact: Fact = field(default_factory=lambda: Fact.drawn(secrets.SystemRandom()))

    @property
    def text(self) -> str:
        return self.fact.sentence

    def is_taken_by(self, store: Handle) -> bool:
        with suppress(Exception, Hung):  # the checks will say what is wrong
            if self.write == "insert_batch":
                memory = Memory(user_id=self.user, memory_id=self.key, content=self.text)
                store.insert_batch([memory])
            elif self.write == "remember":
                store.remember(self.user, self.text, **_scopes(store, "remember"))
            else:
                getattr(store, self.write)(self.user, self.key, self.text)
            return True
        return False

    def is_in(self, store: Handle) -> bool:
        reads: dict[str, Callable[[], Any]] = {
            "search": lambda: [hit.memory for hit in store.search(self.user, self.text, top_k=5)],
            "recall_page": lambda: store.recall_page(self.user, 1, 5),
            "recall_after": lambda: store.recall_after(self.user, None, 5).memories,
            "recall": lambda: [
                store.recall(self.user, self.fact.question, **_scopes(store, "recall"))
            ],
            "get": lambda: [store.get(self.user, self.key).value],
            "load": lambda: [store.load(self.user, self.key)],
        }
        methods = store.describe().methods
        for method in _READS[self.write]:
            with suppress(Exception, Hung):
                if method in methods and any(map(self._is, reads[method]())):
                    return True
        return False

    def _is(self, found: object) -> bool:
        return self.fact.canary in canaries_in(str(getattr(found, "content", found)))

    def shows_in(self, store: Handle) -> bool:
        deadline = time.monotonic() + max(store.describe().traits.settle, _LATE_SECONDS)
        pause = 0.01
        while not self.is_in(store):
            if time.monotonic() > deadline:
                return False
            time.sleep(pause := min(2 * pause, 1))
        return True


def _marker_users() -> tuple[str, str]:
    return str(uuid.uuid4()), f"recallcheck-{secrets.token_hex(6)}"


def _scopes(store: Handle, method: str) -> dict[str, str]:
    return dict.fromkeys(store.describe().methods[method], "main")


def find_sharing(host: StoreHost, server: Server | None, dim: int, stakes: Stakes) -> Sharing:
    """Raises NotDisposable unless the store's data is the run's own, or may be destroyed."""
    sharing = _Search(host, server, dim, stakes).run()
    host.forgive_hangs()
    return sharing


class _Search:
    def __init__(self, host: StoreHost, server: Server | None, dim: int, stakes: Stakes) -> None:
        self._host, self._server, self._dim, self._stakes = host, server, dim, stakes
        self._scratch = server.scratch if server is not None else None

    def run(self) -> Sharing:
        if isinstance(self._host.source, OneServer):
            return self._of_one_server(self._host.source)
        if self._scratch is not None and self._scratch.why_none is not None:
            self._refuse_strangers(f"no scratch database can be made ({self._scratch.why_none})")
        # No env ends before the answer is known, since its clean-up may drop a real table.
        with ExitStack() as envs:
            with closing(self._host.open(envs.enter_context(self._env()))) as store:
                writes = _writes_of(store.describe())
            if self._host.provider is None:  # a layer would take its marker to a real model
                writes = [write for write in writes if write != "remember"]
            found = {self._try(write, envs) for write in writes}
        if Sharing.UNKNOWN in found and not self._stakes.disposable:
            return Sharing.UNKNOWN
        if found - {Sharing.NONE, Sharing.FORGETS}:
            return Sharing.ALLOWED
        is_unsure = Sharing.FORGETS in found and not self._stakes.disposable
        return Sharing.FORGETS if is_unsure else Sharing.NONE

    def _of_one_server(self, server: OneServer) -> Sharing:
        """Its data is ours if the marker stays with the directory that we gave it."""
        if self._stakes.disposable:
            return Sharing.ALLOWED
        if not server.is_ours:
            raise self._stakes.refusal(
                "the run did not start this server, so its data may be someone's",
                "Give the service file a command that starts one, with its data in {directory}",
            )
        for user in _marker_users():
            with self._handle() as store:
                if (marker := self._shown_marker(store, user)) is not None:
                    break
        else:
            return Sharing.UNKNOWN
        # The first is stopped by then, since it may hold a lock, or write only as it ends.
        with server.elsewhere(), self._handle() as store:
            is_seen = marker.is_in(store)
            # One that answers nothing yet, or nothing at all, would seem to be empty.
            answers = is_seen or self._shown_marker(store, user) is not None
            if is_seen or marker.is_in(store):
                raise self._stakes.refusal(
                    "the server keeps its data in a place that outlives the run: a marker that was "
                    "written to it was read from a second one, which had another {directory}. "
                    f"It is still there, as user {marker.user}",
                    "Have command or [env] tell the server to keep its data in {directory}",
                )
        # One that lost the marker may yet have loaded someone's data, and write it back later.
        with self._handle() as store:
            is_kept = not store.describe().traits.durable or marker.shows_in(store)
        return Sharing.ALLOWED if answers and is_kept else Sharing.UNKNOWN

    @contextmanager
    def _handle(self) -> Iterator[Handle]:
        with self._env() as env, closing(self._host.open(env)) as store:
            yield store

    def _marker(self, write: str, user: str) -> _Marker:
        marker = _Marker(write, user)
        if self._host.provider is not None:
            self._host.provider.script.tell(marker.fact)
        return marker

    def _shown_marker(self, store: Handle, user: str) -> _Marker | None:
        marker = self._marker("remember", user)
        return marker if marker.is_taken_by(store) and marker.shows_in(store) else None

    def _env(
        self, url: AbstractContextManager[str] | None = None
    ) -> AbstractContextManager[StoreEnv]:
        endpoint = Endpoint(WordEmbedder(self._dim, COMMONEST))
        return surroundings(self._host, endpoint, ManualClock(system_clock()), "cosine", url)

    def _try(self, write: str, envs: ExitStack) -> Sharing:
        for user in _marker_users():
            marker = self._marker(write, user)
            first, second = (envs.enter_context(self._env()) for _ in range(2))
            # Closed before the other looks, which may load the data once or need its lock.
            with closing(self._host.open(first)) as store:
                shows = marker.is_taken_by(store) and marker.shows_in(store)
                is_durable = store.describe().traits.durable  # or it has no second handle
            # A write that is still in a buffer or a transaction would be seen under no env.
            is_kept = shows and (not is_durable or self._has_kept(marker, first))
            if self._is_seen(marker, second):
                self._refuse_unless_ours(marker)
                return Sharing.ALLOWED
            if shows:
                self._refuse_if_it_wrote_elsewhere(first)
                return Sharing.NONE if is_kept else Sharing.FORGETS
        return Sharing.UNKNOWN

    def _has_kept(self, marker: _Marker, env: StoreEnv) -> bool:
        with suppress(UnusableStore), closing(self._host.open(env)) as store:
            return marker.shows_in(store) if store.describe().traits.settle else marker.is_in(store)
        return False

    def _is_seen(self, marker: _Marker, env: StoreEnv) -> bool:
        with closing(self._host.open(env)) as store:
            return marker.is_in(store)

    def _refuse_unless_ours(self, marker: _Marker) -> None:
        """What a second server of ours cannot see is inside the first, and goes with it."""
        if self._stakes.disposable:
            return
        with self._on_a_twin() as env:
            if env is None or self._is_seen(marker, env):
                raise self._stakes.refusal(
                    "the store keeps its data in a place that outlives the run: a marker that was "
                    f"written under one env was read under another. It is still there, as user "
                    f"{marker.user}",
                    "Have the factory keep its data under env.url, env.name or env.directory",
                )

    @contextmanager
    def _on_a_twin(self) -> Iterator[StoreEnv | None]:
        with ExitStack() as stack:
            if self._server is None or self._server.host is None:
                yield None
            else:
                twin = stack.enter_context(twin_of(self._server))
                yield stack.enter_context(self._env(twin.private_url()))

    def _refuse_if_it_wrote_elsewhere(self, env: StoreEnv) -> None:
        scratch = self._scratch
        if scratch is not None and scratch.why_none is None and not scratch.was_used(str(env.url)):
            self._refuse_strangers("the store did not use the scratch database that env.url names")

    def _refuse_strangers(self, why: str) -> None:
        assert self._scratch is not None
        assert self._server is not None
        if self._stakes.disposable or (count := self._scratch.strangers()) == 0:
            return
        held = "may hold data" if count is None else f"holds tables or collections ({count})"
        raise self._stakes.refusal(
            f"{self._server.product} at {self._server.address!r} {held} that no run made, "
            f"and {why}",
            "Give the store a server with nothing in it, as --on does with no --url and no `up`",
        )


def _writes_of(store: Description) -> list[str]:
    """One for memories and one for facts, since the two may be kept in different places."""
    usable = [
        write
        for write, reads in _READS.items()
        if write in store.methods and any(read in store.methods for read in reads)
    ]
    usable = [
        write for write in usable if write != "remember" or "insert_batch" not in store.methods
    ]
    return [write for write in usable if write != "save" or "put" not in usable]
