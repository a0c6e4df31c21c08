"""What the contract runs on, and what each target can be asked to do."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from recallcheck.driver.interface import Driver
from recallcheck.hosting.host import KEYWORDS
from recallcheck.hosting.other_process import Interpreter, Opener
from recallcheck.hosting.provider import ModelProvider
from recallcheck.hosting.proxy import why_no_proxy
from recallcheck.model.environment import OPERATORS, StoreEnv, Traits
from recallcheck.model.errors import Unsupported
from recallcheck.model.protocol import METRICS
from recallcheck.results.evidence import Evidence
from recallcheck.runtime.server import Server
from recallcheck.stores.forwarding import ALL_METHODS, LAYER_METHODS


class Lacking(Unsupported):
    def __init__(self, reason: str, features: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.features = features  # all that were asked for, some of which may be there


@dataclass(frozen=True)
class Opened:
    """A store with no data in it, and the ways to other handles on that data."""

    store: Any
    again: Callable[[float], Any]  # takes a time-out, and gives another handle
    close_all: Callable[[], None]  # closes every handle so far, and keeps the data
    elsewhere: Opener  # pickles, and opens a handle in another process
    driver: Driver | None = None


@dataclass(frozen=True)
class Shape:
    """What a user's store was seen to do before any check. No trait declares these."""

    newest_first_only: tuple[str, ...] = ()  # the methods that refuse "asc" on purpose
    searches_by_keyword: bool = False
    refuses_equal_texts: bool = False  # of one user, and on purpose
    refuses_unchanged_texts: bool = False  # even in a rewrite of the memory that has it
    refuses_others_texts: bool = False  # which is harm


class Target(ABC):
    view: str  # native, normalized or custom
    traits: Traits
    server: Server | None = None
    seed = 0
    tier = "quick"
    fail_on = "any"
    has_floor = False  # it was seen to drop or clamp a negative cosine
    shape = Shape()
    has_only_doubles = False  # it is written in a language that may have one number type
    keeps_old_data = False  # a new env may find what was written under earlier ones
    withheld: str | None = None  # why it is sent no call that could destroy data
    open_ended: Collection[str] = ()  # methods that take `**keywords`
    is_layer = False  # it has `remember` and `recall`, and no `insert_batch`
    scopes: Mapping[str, Collection[str]] = {}  # those that each of the two names
    has_recalled = False  # a plain fact, which shows that it understands the scripted model
    stays_broken = False  # it was seen to after an outage, and is not waited for so long again
    provider: ModelProvider | None = None
    shares = False  # whether `open_for` saves anything
    planned: Collection[str] = ()  # ids of the checks that are sure to be judged on it

    @cached_property
    def interpreter(self) -> Interpreter:
        """Where a handle in another process lives."""
        return Interpreter()

    @property
    def failure(self) -> str | None:
        """Why nothing more can be judged, if the store's own process has failed."""
        return None

    def summary(self) -> dict[str, Any]:
        """What the report says of a user's store itself."""
        return {}

    def advised(self, evidence: Evidence) -> Evidence:
        """With what is known of this engine: its remedy, or that it never promised the rule."""
        return evidence

    @property
    def usual_metric(self) -> str:
        return "cosine" if "cosine" in self.traits.metrics else self.traits.metrics[0]

    @abstractmethod
    def open(self, env: StoreEnv) -> AbstractContextManager[Opened]: ...

    def open_for(self, env: StoreEnv, tenant: str) -> AbstractContextManager[Opened]:
        """As `open`, for a scene whose users are all its own. It may find other tenants' data."""
        return self.open(env)

    def open_with_second_vector(self, env: StoreEnv) -> AbstractContextManager[Opened]:
        """As `open`, on a collection in which the searched vector field is the second of two."""
        raise Lacking("only an engine's native view has this path")

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _lacks(self, feature: str) -> str | None:
        """Why a method, a keyword, `index` or `new_process` is missing, if it is."""

    def url(self) -> AbstractContextManager[str | None]:
        """What one check's `env.url` is."""
        return nullcontext(None)

    def database_url(self) -> AbstractContextManager[str | None]:
        """As `url`, for a check that puts a proxy in front of it."""
        return self.url()

    @contextmanager
    def directory(self) -> Iterator[Path]:
        """What one check's `env.directory` is."""
        with tempfile.TemporaryDirectory(prefix="recallcheck-") as folder:
            yield Path(folder)

    def clean_up(self, function: Callable[[], object]) -> None:
        """Call what a store gave to `env.on_cleanup`, and await the result if need be."""
        function()

    def need(self, *features: str) -> None:
        for feature in features:
            if (reason := self.lacks(feature)) is not None:
                raise Lacking(reason, features)

    def wants(self, features: Iterable[str]) -> list[str]:
        """The methods and keywords to add for all of these. Empty if that would not be enough."""
        return []

    def lacks(self, feature: str) -> str | None:
        """Why a check that needs this feature cannot be judged here, or None if it can."""
        traits = self.traits
        if feature not in _FEATURES:  # or a misspelt name would count as supported
            raise KeyError(f"{feature!r} is no feature")
        if feature in METRICS:
            return None if feature in traits.metrics else f"the store has no {feature} metric"
        if feature in OPERATORS:
            return None if feature in traits.filters else f"the store's filters have no {feature}"
        if feature == "restart":
            return self._why_no_restart()
        if feature == "database":
            if self.server is None or self.server.address is None:
                return "the store runs on no server that recallcheck knows"
            return why_no_proxy(self.server.address.url)
        if feature in LAYER_METHODS and self.view != "custom":
            return f"the store has no `{feature}`"
        if feature in EITHER:
            reasons = [
                next(filter(None, map(self._lacks_method, way)), None) for way in EITHER[feature]
            ]
            return reasons[0] if all(reasons) else None
        if feature in _NARROWER:
            applies, reason = _NARROWER[feature]
            if applies(self):
                return reason
        return self._lacks(feature)

    def _lacks_method(self, name: str) -> str | None:
        return self.lacks(name) if name in LAYER_METHODS else self._lacks(name)

    def _why_no_restart(self) -> str | None:
        if self.server is None:
            return "the store runs on no engine that recallcheck started"
        return why_no_restart(self.server)


def why_no_restart(server: Server) -> str | None:
    if server.runtime == "url":
        return "a server given by URL is never stopped, killed or paused"
    if server.host is None:
        return f"{server.product} runs inside this process, with no server to stop"
    return None


# Features that any one of several sets of methods provides.
EITHER: dict[str, list[tuple[str, ...]]] = {
    "timeline": [("recall_page",), ("recall_after",)],
    "recalls": [("insert_batch", "search"), LAYER_METHODS],
    "memories": [
        *(("insert_batch", read) for read in ("search", "recall_page", "recall_after")),
        LAYER_METHODS,
    ],
    "facts": [("put", "get"), ("save", "load")],
    "matches": [("search",)],  # a check that needs `search` needs `ranking` too, and this does not
}

_NARROWER: dict[str, tuple[Callable[[Target], bool], str]] = {
    "protocol": (
        lambda t: t.is_layer and bool(t.lacks("facts")),
        "a layer is judged by `remember` and `recall` alone",
    ),
    "users": (lambda t: not t.traits.users, "the store has one user"),
    "scopes": (
        lambda t: not t.scopes or not set.intersection(*map(set, t.scopes.values())),
        "`remember` and `recall` do not both name an agent_id, a session_id or an app_id",
    ),
    "given_ids": (lambda t: t.traits.ids == "assigned", "the store assigns its own ids"),
    "text_ids": (lambda t: t.traits.ids != "text", "the store's ids are not free text"),
    "text_users": (lambda t: t.traits.ids == "uuid", "the store's users are UUIDs"),
    "given_times": (lambda t: t.traits.timestamps != "given", "the store assigns timestamps"),
    "metadata": (lambda t: t.traits.metadata == "none", "the store keeps no metadata"),
    "json_metadata": (lambda t: t.traits.metadata != "json", "metadata is flat, with no None"),
    "vectors": (lambda t: t.traits.own_embedder, "the store embeds for itself"),
    "ranking": (
        lambda t: t.traits.own_embedder or t.traits.scores == "opaque",
        "the store embeds or ranks for itself",
    ),
    "metric_scores": (
        lambda t: t.traits.own_embedder or t.traits.scores != "metric",
        "the store's scores are on a scale of its own",
    ),
    "scores": (lambda t: t.traits.scores == "none", "the store gives no scores"),
    "equal_texts": (lambda t: t.shape.refuses_equal_texts, "the store refuses a repeated text"),
    "unchanged_texts": (
        lambda t: t.shape.refuses_unchanged_texts,
        "the store refuses a rewrite that keeps its text",
    ),
    "rewrites": (lambda t: t.traits.ids == "assigned", "the store assigns its own ids"),
    "replace": (
        lambda t: t.traits.ids == "assigned" or t.traits.rewrites != "replace",
        "writing a known id does not replace the memory",
    ),
    "second_handle": (lambda t: not t.traits.durable, "the store's data lives in one handle"),
    "validation": (lambda t: t.view == "native", "this never reaches the engine as it is given"),
    "sampled": (
        lambda t: t.view != "custom" and t.tier != "full",
        "the quick tier leaves it out on our own views",
    ),
    "own_files": (lambda t: t.view != "custom", "the files are the engine's own"),
    "other_model": (lambda t: t.keeps_old_data, "another model could wipe what the checks share"),
    "model_names": (
        lambda t: t.view != "custom",
        "our stores record the width of their model, and not its name",
    ),
    "our_limits": (lambda t: t.view != "normalized", "this binds only the normalized view"),
    **dict.fromkeys(
        ("engine_paths", "hybrid", "fused_filter", "second_vector"),
        (lambda t: t.view != "native", "only an engine's native view has this path"),
    ),
}

_FEATURES = {
    *(*ALL_METHODS, *KEYWORDS, *METRICS, *EITHER, *_NARROWER),
    *(*OPERATORS, "restart", "database", "index", "new_process"),
    "deep_pages",  # numbered pages past row 16,384
    "timeline_where",  # `where` on recall_page and recall_after
}
