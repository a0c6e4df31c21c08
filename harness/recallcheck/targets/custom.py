"""A user's own store as a target. What it can do is read from its methods and its traits."""

import difflib
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from recallcheck.diagnosis.shapes import shape_shown_by
from recallcheck.diagnosis.traits import shows_floor
from recallcheck.hosting.calls import say_on_stderr
from recallcheck.hosting.endpoint import NotCarried
from recallcheck.hosting.factory import Factory
from recallcheck.hosting.host import (
    KEYWORDS,
    Description,
    Handle,
    Launched,
    Launcher,
    Source,
    StoreHost,
)
from recallcheck.hosting.host import UnusableStore as UnusableStore
from recallcheck.hosting.pipe import CommandFailed
from recallcheck.hosting.provider import model_provider
from recallcheck.hosting.sharing import Sharing, Stakes, find_sharing
from recallcheck.model.environment import StoreEnv, Traits
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.steps import Violation
from recallcheck.oracle.target import EITHER, Opened, Target
from recallcheck.oracle.vectors import DIM
from recallcheck.runtime.server import Server
from recallcheck.stores.forwarding import ALL_METHODS, LAYER_METHODS, METHODS

# Methods that remove or change data, and what could make any write or open do so.
_DESTRUCTIVE = (
    *("forget", "forget_user", "forget_where", "update", "delete"),
    *("text_users", "text_ids", "other_model"),
)
_READS = ("search", "recall_page", "recall_after")


class CustomTarget(Target):
    view = "custom"

    def __init__(
        self,
        make_store: Source,
        server: Server | None = None,
        portable: Source | str | None = None,
        call_timeout: float | None = None,
        say: Callable[[str], None] = say_on_stderr,
        disposable: bool = False,
        flag: str = "--disposable",
    ) -> None:
        """`portable` is the same factory in a form that pickles, or why there is none."""
        self.server, self.traits = server, Traits()
        self._stack, self._call_timeout = ExitStack(), call_timeout
        self._portable = make_store if portable is None or isinstance(portable, str) else portable
        self.has_only_doubles = isinstance(make_store, Launcher)
        self._reasons: dict[str, str] = {}
        self.store_name = ""
        self._other_names: tuple[str, ...] = ()
        try:
            # Before the user's module is imported, which may make a client of a vendor at once.
            self.provider = self._stack.enter_context(model_provider())
            source = make_store.load() if isinstance(make_store, Factory) else make_store
            self.host = StoreHost(source, server, call_timeout, say, self.provider)
            self._stack.callback(self.host.close)
            sharing = find_sharing(self.host, server, DIM, Stakes(disposable, flag=flag))
            self.keeps_old_data = sharing not in (Sharing.NONE, Sharing.FORGETS)
            with ExitStack() as stack:
                self._examine(Scene(self, "cosine", "first look", 0, stack))
            if sharing in (Sharing.UNKNOWN, Sharing.FORGETS):
                self.withheld = f"not sent without {flag}: {sharing.value}"
                self._reasons = dict.fromkeys(_DESTRUCTIVE, self.withheld) | self._reasons
            if isinstance(self.host.source, Launched):
                self._reasons |= self.host.source.lacks
            self.shape = shape_shown_by(self)
            self.host.forgive_hangs()
            self.has_floor = shows_floor(self)
            if self.failure is not None:
                raise UnusableStore(self.failure)
            if isinstance(portable, str):
                self._reasons["new_process"] = portable
        except (CommandFailed, NotCarried) as error:
            self.close()
            raise UnusableStore(str(error)) from None
        except BaseException:
            self.close()
            raise

    def _examine(self, scene: Scene) -> None:
        store = scene.store.describe()
        self.store_name, self._other_names = store.name, store.other_names
        self.traits = scene.traits = store.traits
        self._reasons, self.open_ended = _missing(store), store.open_ended
        if not _pickles(self._portable):
            self._reasons["new_process"] = "the factory is not at the top level of a module"
        if self._is_a_layer(store):
            return
        if not store.traits.users:
            raise UnusableStore("only a layer, with remember and recall, can declare users=False")
        readable = self.lacks("timeline") is None or "search" not in self._reasons
        guesses = "".join(f". Is {a} meant to be {b}?" for a, b in self._misspelt.items())
        if self.lacks("facts") and (self.lacks("insert_batch") or not readable):
            raise UnusableStore(
                f"the factory returned a {self.store_name}, which cannot be both written and read. "
                "It needs insert_batch with search, recall_page or recall_after; "
                f"or save and load; or put and get; or remember and recall{guesses}"
            )
        if scene.has("insert_batch") != readable:
            # Its facts alone could pass, and that would be taken for the whole store's verdict.
            own = ", ".join(name for name in ("insert_batch", *_READS) if name in store.methods)
            needed = "search, recall_page or recall_after" if scene.has("insert_batch") else ""
            raise UnusableStore(
                f"{self.store_name} has {own}, which cannot be judged without "
                f"{needed or 'insert_batch(memories)'}{guesses}"
            )
        if scene.has("search") and "top_k" not in store.methods["search"]:
            raise UnusableStore(f"{self.store_name}.search must take the keyword top_k")
        if scene.has("insert_batch", "vectors"):
            self._confirm_embedder_is_used(scene)

    def _is_a_layer(self, store: Description) -> bool:
        """A store with `insert_batch` may well have a `remember` that means something else."""
        has_both = all(method in store.methods for method in LAYER_METHODS)
        self.is_layer = has_both and "insert_batch" not in store.methods
        if self.is_layer:
            self.scopes = {method: store.methods[method] for method in LAYER_METHODS}
        else:
            self._reasons |= {method: f"the store has no `{method}`" for method in LAYER_METHODS}
        return self.is_layer

    def _confirm_embedder_is_used(self, scene: Scene) -> None:
        scene.user = scene.user_named("ann")  # again, now that the traits are known
        with suppress(Violation):  # the checks will say what is wrong
            scene.write([scene.memory()])
            if not scene.has("search"):
                if not scene.embedder.used:
                    self._reasons["vectors"] = "the store neither searches nor embeds"
                return
            scene.call("search", scene.user, scene.query)
            if not scene.embedder.used:
                for refusal in scene.endpoint.refusals:
                    raise UnusableStore(f"env.embeddings_url refused: {refusal}")
                raise UnusableStore(
                    f"{self.store_name} never called env.embedder, so no score can be planted. "
                    "Give it env.embedder or env.embeddings_url, "
                    "or declare traits = Traits(own_embedder=True)"
                )

    @property
    def failure(self) -> str | None:
        return self.host.failure

    def summary(self) -> dict[str, Any]:
        """What the report says of the store itself."""
        usual, own = asdict(Traits()), asdict(replace(self.traits, known=dict(self.traits.known)))
        declared = {name: value for name, value in own.items() if value != usual[name]}
        summary = {"name": self.store_name, "traits": declared, "misspelt": self._misspelt}
        return summary | {"layer": True} if self.lacks("protocol") else summary

    @cached_property
    def _misspelt(self) -> dict[str, str]:
        """The store's own names that look like a method that it lacks."""
        return {
            match: method
            for method in (("forget_user",) if self.is_layer else ALL_METHODS)
            if self.lacks(method)
            for match in difflib.get_close_matches(method, self._other_names, n=1, cutoff=0.8)
        }

    def wants(self, features: Iterable[str]) -> list[str]:
        names: set[str] = set()
        for feature in features:
            if feature in KEYWORDS and all(map(self.lacks, KEYWORDS[feature])):
                names.add(feature)  # of a method that is missing too
            elif self.lacks(feature) is None:
                continue
            elif feature in EITHER:
                names.update(filter(self.lacks, EITHER[feature][0]))
            elif self.lacks(feature) == self.withheld:
                return []  # it has the method
            elif feature in METHODS or feature in KEYWORDS:
                names.add(feature)
            else:
                return []
        return sorted(names, key=[*METHODS, *KEYWORDS].index)

    def _lacks(self, feature: str) -> str | None:
        return self._reasons.get(feature)

    def url(self) -> AbstractContextManager[str | None]:
        return self.host.url()

    @contextmanager
    def directory(self) -> Iterator[Path]:
        with self.host.directory() as folder:
            yield folder

    def clean_up(self, function: Callable[[], object]) -> None:
        self.host.clean_up(function)

    @contextmanager
    def open(self, env: StoreEnv) -> Iterator[Opened]:
        with ExitStack() as handles:

            def again(timeout: float = 0) -> Handle:
                return handles.enter_context(closing(self.host.open(env)))

            elsewhere = partial(_open_elsewhere, self._portable, self._call_timeout)
            yield Opened(again(), again, handles.close, elsewhere)

    def close(self) -> None:
        self._stack.close()


@contextmanager
def _open_elsewhere(source: Source, call_timeout: float | None, env: StoreEnv) -> Iterator[Handle]:
    with closing(StoreHost(source, None, call_timeout)) as host, closing(host.open(env)) as store:
        yield store


def _pickles(factory: object) -> bool:
    try:
        pickle.dumps(factory)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _missing(store: Description) -> dict[str, str]:
    reasons = {name: f"the store has no `{name}`" for name in METHODS if name not in store.methods}
    for keyword, methods in KEYWORDS.items():
        for method in methods:
            if method in store.methods and keyword not in store.methods[method]:
                reasons[keyword] = f"the store's {method} has no `{keyword}`"
    for method in "recall_page", "recall_after":
        if method in store.methods and "where" not in store.methods[method]:
            reasons["timeline_where"] = f"the store's {method} has no `where`"
    return reasons
