"""`env.provider_url`: chat completions, responses and embeddings of any text, for a whole run."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from recallcheck.hosting.endpoint import Endpoint
from recallcheck.hosting.loopback import LoopbackServer, Response
from recallcheck.hosting.script import Said, Schema, Script
from recallcheck.model import limits
from recallcheck.model import validation as valid
from recallcheck.model.canaries import text_of
from recallcheck.model.embedders import COMMONEST, WordEmbedder
from recallcheck.model.protocol import Vector

OWN_PROVIDER = "RECALLCHECK_OWN_PROVIDER"

_DUMMY_KEY = "recallcheck-has-no-key"
_URLS = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
# Their keys are emptied. A `.env` file would bring back one that is absent, and a layer may turn
# to any vendor whose key is set, as mem0 does to OpenRouter.
_VENDORS = (
    *("OPENAI", "AZURE_OPENAI", "AZURE", "ANTHROPIC", "GOOGLE", "GEMINI", "GROQ", "MISTRAL"),
    *("COHERE", "CO", "OPENROUTER", "TOGETHER", "DEEPSEEK", "XAI", "VOYAGE", "JINA", "FIREWORKS"),
)
_WIDTH, _WIDTHS = 1536, {"text-embedding-3-large": 3072}  # as OpenAI's
_USAGE = dict.fromkeys(
    ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "total_tokens"), 1
)


class _AnyText(Endpoint):
    """Texts with a word in common are near, at whatever width is asked."""

    def __init__(self, provider: "ModelProvider") -> None:
        super().__init__(WordEmbedder(_WIDTH))
        self._provider = provider

    def _meet(self, texts: list[Any]) -> str | None:
        script, texts = self._provider.script, [text for text in texts if isinstance(text, str)]
        script.embedded += texts
        return script.dependencies.meet("embedder", texts)

    def _inputs(self, request: dict[str, Any]) -> list[str]:
        match request.get("input"):
            case [int(), *_] as tokens:
                return [" ".join(map(str, tokens))]
            case [list(), *_] as texts:
                return [" ".join(map(str, tokens)) for tokens in texts]
        return super()._inputs(request)

    def _vectors(self, texts: list[str], request: dict[str, Any]) -> list[Vector]:
        model, other = str(request.get("model")), self._provider.script.other_model
        other = other if other is not None and other.name == model else None
        usual = _WIDTHS.get(model, _WIDTH) if other is None else round(_WIDTH * other.scale)
        width = valid.integer(request.get("dimensions") or usual, "dimensions", 1, limits.MAX_DIM)
        vectors = [np.asarray(WordEmbedder(width, COMMONEST).embed(text)) for text in texts]
        return vectors if other is None else [other.vector(one, width) for one in vectors]


class ModelProvider:
    def __init__(self) -> None:
        self.script, self._embeddings = Script(), _AnyText(self)
        self._server = LoopbackServer(self._answer)
        self.url = f"{self._server.url}/v1"

    def close(self) -> None:
        self._server.close()

    def _answer(self, path: str, body: bytes) -> Response:
        route = path.removeprefix("/v1").rstrip("/")
        if route in ("", "/models", "/health") or route.startswith("/models/"):
            model = {"id": route[8:] or "recallcheck", "object": "model", "created": 0}
            return _json(model | {"data": [model]})
        if route not in ("/chat/completions", "/responses"):
            return self._embeddings.answer(path, body)
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            request = json.loads(body)
            how = self.script.dependencies.meet("model", [body.decode(errors="replace")])
            if how not in (None, "cut"):
                return Response.of_an_outage(str(how))
            said = self._reply(request)
            if how == "cut":  # as at the limit of tokens
                said = replace(said, text=said.text[: len(said.text) // 2], is_cut=True)
            return (_response if route == "/responses" else _completion)(request, said)
        return Response.error(400, "invalid_request", "recallcheck cannot read this request")

    def _reply(self, request: dict[str, Any]) -> Said:
        messages = request.get("messages") or request["input"]
        form = request.get("response_format") or (request.get("text") or {}).get("format") or {}
        schema: Schema | None = (form.get("json_schema") or form).get("schema")
        functions = [tool.get("function", tool) for tool in request.get("tools") or ()]
        tools = {one["name"]: one.get("parameters") or {} for one in functions if "name" in one}
        if isinstance(choice := request.get("tool_choice"), Mapping):
            name = choice.get("function", choice)["name"]
            tools = {name: tools[name]}
        elif choice == "none" or (_ends_in_a_result(messages) and choice != "required"):
            tools = {}
        return self.script.reply(text_of([request.get("instructions"), messages]), schema, tools)


@contextmanager
def model_provider() -> Iterator[ModelProvider]:
    """Meanwhile this process and its children find it, and no key, where they look for a vendor."""
    with closing(ModelProvider()) as provider:
        keys = (f"{vendor}_API_KEY" for vendor in _VENDORS)
        variables = dict.fromkeys(keys, "") | dict.fromkeys(_URLS, provider.url)
        variables["OPENAI_API_KEY"] = _DUMMY_KEY
        variables = {} if os.environ.get(OWN_PROVIDER) == "1" else variables
        before = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)
        try:
            yield provider
        finally:
            for name, value in before.items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})


def _ends_in_a_result(messages: Any) -> bool:
    last = messages[-1] if isinstance(messages, list) else {}
    return last.get("role") == "tool" or last.get("type") == "function_call_output"


def _json(body: object) -> Response:
    return Response(200, json.dumps(body).encode())


def _stream(events: list[Any], end: str = "") -> Response:
    lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Response(200, (lines + end).encode(), "text/event-stream")


def _completion(request: dict[str, Any], said: Said) -> Response:
    message: dict[str, Any] = {"role": "assistant", "content": said.text}
    if said.tool is not None:
        function = {"name": said.tool, "arguments": said.text}
        call = {"index": 0, "id": f"call_{os.urandom(6).hex()}", "type": "function"}
        message |= {"content": None, "tool_calls": [call | {"function": function}]}
    head = {"id": "chatcmpl-script", "created": 0, "model": request.get("model"), "usage": _USAGE}
    choice = {"index": 0, "finish_reason": "stop" if said.tool is None else "tool_calls"}
    choice |= {"finish_reason": "length"} if said.is_cut else {}
    if not request.get("stream"):
        return _json(
            head | {"object": "chat.completion", "choices": [choice | {"message": message}]}
        )
    chunk = head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    return _stream([chunk], "data: [DONE]\n\n")


def _response(request: dict[str, Any], said: Said) -> Response:
    item: dict[str, Any] = {"id": f"item_{os.urandom(6).hex()}", "status": "completed"}
    if said.tool is None:
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        item |= {"type": "message", "role": "assistant", "content": content}
    else:
        item |= {"type": "function_call", "call_id": item["id"]}
        item |= {"name": said.tool, "arguments": said.text}
    details = {"input_tokens_details": {"cached_tokens": 0}}
    usage = _USAGE | details | {"output_tokens_details": {"reasoning_tokens": 0}}
    whole = {"id": "resp_script", "object": "response", "created_at": 0, "status": "completed"}
    whole |= {"model": request.get("model"), "output": [item], "usage": usage, "tools": []}
    if said.is_cut:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if not request.get("stream"):
        return _json(whole)
    events = [
        {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}},
        *_events_of(item),
        {"type": f"response.{whole['status']}", "response": whole},
    ]
    return _stream([event | {"sequence_number": n} for n, event in enumerate(events)])


def _events_of(item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A client may read the deltas alone, and each must follow the part that it adds to."""
    at = {"output_index": 0, "item_id": item["id"]}
    if item["type"] == "message":
        [part], within = item["content"], at | {"content_index": 0}
        yield at | {"type": "response.output_item.added", "item": item | {"content": []}}
        yield within | {"type": "response.content_part.added", "part": part | {"text": ""}}
        within |= {"logprobs": []}
        yield within | {"type": "response.output_text.delta", "delta": part["text"]}
        yield within | {"type": "response.output_text.done", "text": part["text"]}
    else:
        yield at | {"type": "response.output_item.added", "item": item | {"arguments": ""}}
        yield at | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
    yield at | {"type": "response.output_item.done", "item": item}
