"""What a store is given by the contract, and what it declares in return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from recallcheck.model import validation as valid
from recallcheck.model.embedders import Widened
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import METRICS, Clock, NamedEmbedder

OPERATORS = (
    *("$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin", "$exists", "$contains"),
    *("$and", "$or", "$not"),
)
_HARMS = ("leak", "loss", "wrong", "crash", "risk", "convention")
_MOST_SETTLE = 600


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The ways in which a store is narrower than the protocol. Checks fit their data to them."""

    ids: str = "text"
    timestamps: str = "given"
    metadata: str = "json"
    metrics: tuple[str, ...] = ("cosine",)
    score_tolerance: float = 1e-5
    min_recall: float = 1.0
    durable: bool = True
    own_embedder: bool = False
    known: Mapping[str, str | tuple[str, str]] = field(default_factory=dict, hash=False)
    rewrites: str = "replace"
    settle: float = 0
    scores: str = "metric"
    filters: tuple[str, ...] = ("$eq",)
    users: bool = True

    def __post_init__(self) -> None:
        valid.choice(self.ids, "ids", ("text", "uuid", "assigned"))
        valid.choice(self.timestamps, "timestamps", ("given", "assigned"))
        valid.choice(self.metadata, "metadata", ("json", "flat", "none"))
        if not valid.batch(self.metrics, "metrics"):
            raise InvalidInput("metrics must name at least one metric")
        for metric in self.metrics:
            valid.choice(metric, "metrics", METRICS)
        valid.choice(self.rewrites, "rewrites", ("replace", "append", "refuse", "ignore"))
        valid.choice(self.scores, "scores", ("metric", "ordered", "opaque", "none"))
        for operator in valid.batch(self.filters, "filters"):
            valid.choice(operator, "filters", OPERATORS)
        if not 0 <= valid.number(self.settle, "settle") <= _MOST_SETTLE:
            raise InvalidInput(f"settle must be from 0 to {_MOST_SETTLE} seconds")
        for pair in self.known.items() if isinstance(self.known, Mapping) else [None]:
            match pair:
                case (str(), str()):
                    pass
                case (str() as pattern, (harm, str())):
                    valid.choice(harm, f"the harm of known[{pattern!r}]", _HARMS)
                case _:
                    raise InvalidInput(
                        "known must be a dict of patterns and reasons: "
                        '{"ties.*": "why"} or {"ties.*": ("convention", "why")}'
                    )
        # Beyond this, planted scores could not stay ten tolerances apart.
        if not 0 <= valid.number(self.score_tolerance, "score_tolerance") <= 0.01:
            raise InvalidInput("score_tolerance must be from 0 to 0.01")
        if not 0 < valid.number(self.min_recall, "min_recall") <= 1:
            raise InvalidInput("min_recall must be above 0 and at most 1")


@dataclass(frozen=True, kw_only=True)
class StoreEnv:
    """One check's surroundings. Two stores made from the same env share their data."""

    embedder: NamedEmbedder
    clock: Clock
    metric: str
    name: str
    directory: Path
    url: str | None = field(default=None, repr=False)  # may hold a password
    # None in a second process, which must leave the data to the first.
    _on_cleanup: Callable[[Callable[[], object]], object] | None = field(default=None, repr=False)
    _endpoint: Callable[[], str] | None = field(default=None, repr=False)
    _provider_url: str | None = field(default=None, repr=False)

    @property
    def provider_url(self) -> str:
        """The base URL, ending in `/v1`, of a scripted model and of embeddings of any text."""
        if self._provider_url is None:
            raise InvalidInput("only a StoreEnv of the contract has a provider_url")
        return self._provider_url

    @property
    def embeddings_url(self) -> str:
        """The base URL, ending in `/v1`, at which `embedder` answers as OpenAI and Ollama do."""
        if self._endpoint is None:
            raise InvalidInput("only a StoreEnv that recallcheck made has an embeddings_url")
        return self._endpoint()

    def widen(self, dim: int) -> NamedEmbedder:
        """The same embedder, padded for a column of fixed width."""
        return Widened(self.embedder, dim)

    def on_cleanup(self, fn: Callable[[], object]) -> None:
        """Call `fn`, plain or async, when the check ends and its stores are closed."""
        if self._on_cleanup is not None:
            self._on_cleanup(fn)
