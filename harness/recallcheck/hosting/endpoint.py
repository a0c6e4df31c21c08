"""`env.embeddings_url`: one check's embedder, behind OpenAI's and Ollama's APIs."""

import base64
import json
import re
import threading
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np

from recallcheck.hosting.given_texts import GivenTexts
from recallcheck.hosting.lent_embedder import LentEmbedder
from recallcheck.hosting.loopback import LoopbackServer, Response
from recallcheck.model import limits
from recallcheck.model.environment import StoreEnv
from recallcheck.model.errors import InvalidInput, Unsupported
from recallcheck.model.protocol import Embedder, Vector

__tracebackhide__ = True

_MOST_NUMBERS = 50_000_000  # in one answer
_TAKE_TEXT = ("search", "update", "put", "save")
_WIDE_MODEL = re.compile(r"dim-([0-9]{1,9})")
# Ollama's clients often look for their model, and pull it, before they embed.
_COURTESIES = {"/api/tags": {"models": []}, "/api/pull": {"status": "success"}}
_TOKENS = (
    "the input is token ids, and vectors are planted by text. Set the client to send text: "
    "in LangChain's OpenAIEmbeddings, check_embedding_ctx_length=False"
)


class NotCarried(Unsupported):
    """A value of the check's could not reach the store, so the call says nothing about it."""


class _NotFinite(InvalidInput):
    pass


class Endpoint:
    """Calling it gives the URL. Until then it has no socket and no thread.

    It embeds the texts that its store was given, and `planted`. If that is None it embeds any.
    """

    def __init__(self, embedder: Embedder, planted: Container[str] | None = None) -> None:
        self.embedder, self._planted, self._given = embedder, planted, GivenTexts()
        self._lock, self._closed = threading.Lock(), False
        self._server: LoopbackServer | None = None
        self.refusals: list[InvalidInput] = []
        self.lent = embedder if isinstance(embedder, LentEmbedder) else LentEmbedder(embedder)

    @property
    def sent(self) -> list[str]:
        """Each text that was to be embedded, here or through `env.embedder`."""
        return self.lent.sent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if self._server is not None:
            self._server.close()

    def __call__(self) -> str:
        with self._lock:
            if self._server is None:
                if self._closed:
                    raise InvalidInput("env.embeddings_url was read after its check had ended")
                self._server = LoopbackServer(self.answer)
        return f"{self._server.url}/v1"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the same URL, which the store may have saved with its data."""
        return partial, (str, self())

    def watch(
        self,
        method: str,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
    ) -> Any:
        """Make a call to the store. What our own refusal brings about is not held against it."""
        if method in _TAKE_TEXT:
            self._given.add([*arguments[1:], *keywords.values()])
        elif method == "insert_batch" and arguments:
            if isinstance(batch := arguments[0], Iterator):
                arguments = [map(self._noted, batch), *arguments[1:]]
            elif isinstance(batch, list | tuple):
                self._given.add([getattr(memory, "content", None) for memory in batch])
        before = len(self.refusals)
        try:
            returned = function(*arguments, **keywords)
        except Exception as error:
            if len(self.refusals) == before:
                raise
            raise NotCarried(f"env.embeddings_url refused: {self.refusals[-1]}") from error
        for refusal in self.refusals[before:]:
            if isinstance(refusal, _NotFinite):
                raise NotCarried(str(refusal))
        return returned

    def _noted(self, memory: object) -> object:
        self._given.add([getattr(memory, "content", None)])
        return memory

    def answer(self, path: str, body: bytes) -> Response:
        route = path.removeprefix("/v1").rstrip("/")
        if route in _COURTESIES:
            return Response(200, json.dumps(_COURTESIES[route]).encode())
        apis = {
            "/embeddings": self._openai,
            "/api/embed": self._ollama,
            "/api/embeddings": self._older_ollama,
        }
        if route not in apis:
            message = "recallcheck serves only POST /v1/embeddings and POST /api/embed"
            return _error(route, 404, message)
        try:
            request = _object(body)
            texts = request.get("input", request.get("prompt"))
            how = self._meet(texts if isinstance(texts, list) else [texts])
            if how not in (None, "cut", "short"):
                return Response.of_an_outage(str(how))
            with self._lock:  # an embedder need not bear threads
                reply = apis[route](request)
            if how == "short":
                [name] = reply.keys() & {"data", "embeddings", "embedding"}
                reply[name] = [] if name == "embedding" else reply[name][:-1]
            whole = msgspec.json.encode(reply)
            return Response(200, whole[: len(whole) // 2] if how == "cut" else whole)
        except InvalidInput as refusal:
            self.refusals.append(refusal)
            return _error(route, 400, str(refusal))
        except Exception as error:
            return _error(route, 500, f"the embedder raised {type(error).__name__}: {error}")

    def _meet(self, texts: list[Any]) -> str | None:
        if self.lent is not self.embedder:  # outside a check nothing is kept, and nothing fails
            return None
        return self.lent.meet([text for text in texts if isinstance(text, str)])

    def _inputs(self, request: dict[str, Any]) -> list[str]:
        return _texts(request, "input")

    def _openai(self, request: dict[str, Any]) -> dict[str, Any]:
        encoding = request.get("encoding_format") or "float"
        if encoding not in ("float", "base64"):
            raise InvalidInput('set encoding_format to "float" or "base64"')
        texts, encode = self._inputs(request), _floats if encoding == "float" else _base64
        data = [
            {"object": "embedding", "index": index, "embedding": encode(vector)}
            for index, vector in enumerate(self._vectors(texts, request))
        ]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), _words(texts))
        return {"object": "list", "data": data, "model": _model(request), "usage": usage}

    def _ollama(self, request: dict[str, Any]) -> dict[str, Any]:
        texts = _texts(request, "input")
        vectors = list(map(_floats, self._vectors(texts, request)))
        return {"model": _model(request), "embeddings": vectors, "prompt_eval_count": _words(texts)}

    def _older_ollama(self, request: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(prompt := request.get("prompt"), str):
            raise InvalidInput("set prompt to a string")
        return {"embedding": _floats(self._vectors([prompt], request)[0])}

    def _vectors(self, texts: list[str], request: dict[str, Any]) -> list[Vector]:
        dim, width = self.embedder.dim, request.get("dimensions")
        if width is None:
            width = int(wide[1]) if (wide := _WIDE_MODEL.fullmatch(_model(request))) else dim
        if type(width) is not int or not dim <= width <= max(dim, limits.MAX_DIM):
            raise InvalidInput(
                f"set dimensions to a whole number from {dim} to {limits.MAX_DIM}, or leave it "
                "out: zeros can be added to a vector, but a cut would change its scores"
            )
        if len(texts) * width > _MOST_NUMBERS:
            raise InvalidInput(f"set the batch size to at most {_MOST_NUMBERS // width:,} texts")
        embed, other = self.lent.undisturbed, self.lent.other
        if other is not None and other.scale == 1 and other.name != _model(request):
            embed = self.lent.inner.embed  # no store could notice a change behind a name
        vectors = [np.asarray(embed(self._source(text)), np.float32) for text in texts]
        # By as much for each, so that one of a wrong length keeps a wrong length.
        return [np.pad(one, (0, width - dim)) for one in vectors] if width > dim else vectors

    def _source(self, sent: str) -> str:
        if sent in self._given or sent in (self._planted or ()):
            return sent
        if (source := self._given.source_of(sent)) is not None:
            return source
        if self._planted is None:
            return sent
        # The text is not quoted: in a comparison it is someone's memory.
        raise InvalidInput(
            f"no vector is planted for a text of {len(sent):,} characters, which is not one memory "
            "or query that the store was given. Set the store to embed each as it is, with no "
            f"summary or rewriting, and set its dimension to {self.embedder.dim} so that it "
            "sends no probe. If it cannot, give it a real model and set the trait own_embedder"
        )


def watched(env: StoreEnv, method: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A store's method, whose texts the endpoint of its `env` then knows."""
    if not isinstance(endpoint := env._endpoint, Endpoint):
        return function
    return lambda *arguments, **keywords: endpoint.watch(method, function, arguments, keywords)


def _object(body: bytes) -> dict[str, Any]:
    try:
        if isinstance(request := json.loads(body), dict):
            return request
    except (ValueError, RecursionError):
        pass
    raise InvalidInput("the body must be a JSON object")


def _texts(request: dict[str, Any], field: str) -> list[str]:
    match request.get(field):
        case str() as text:
            return [text]
        case [int() | [int(), *_], *_]:
            raise InvalidInput(_TOKENS)
        case list() as texts if all(isinstance(text, str) for text in texts):
            return texts
    raise InvalidInput(f"set {field} to a string or a list of strings")


def _model(request: dict[str, Any]) -> str:
    return str(request.get("model") or "recallcheck")


def _words(texts: list[str]) -> int:
    return sum(len(text.split()) for text in texts)


def _floats(vector: Vector) -> Any:
    if not np.isfinite(vector).all():
        raise _NotFinite("JSON cannot carry a vector with NaN or infinity")
    return vector.tolist()


def _base64(vector: Vector) -> Any:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode()


def _error(route: str, status: int, message: str) -> Response:
    if route.startswith("/api/"):
        return Response(status, json.dumps({"error": message}).encode())
    kind = "server_error" if status == 500 else "invalid_request_error"
    return Response.error(status, kind, message)
